#include "ledger/journal_record.h"

#include "base/memory.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are stored in host byte order");

enum { TAG_ACCOUNT_V1 = 0x8000, TAG_POOL_V1, TAG_ACCOUNT, TAG_POOL, TAG_JOB, TAG_CLAIMS };
enum { ACCOUNT_V1_FIELD_COUNT = 8, POOL_V1_FIELD_COUNT = 10 }; /* version 1 lacks the later fields */

struct record_field {
	size_t offset, size;
};

/* clang-format off */
#define FIELD(type, member) {offsetof(struct type, member), sizeof((struct type *)0)->member}
#define HEADER_FIELD(start, end) {offsetof(struct share_record, header) + (start), (end) - (start)}
/* clang-format on */

static const struct record_field share_fields[] = {
	FIELD(share_record, credit.time),
	FIELD(share_record, credit.difficulty),
	FIELD(share_record, credit.best_difficulty),
	FIELD(share_record, credit.slice),
	FIELD(share_record, credit.account),
	FIELD(share_record, credit.upstream),
	HEADER_FIELD(HEADER_VERSION, HEADER_PREVHASH),
	HEADER_FIELD(HEADER_PREVHASH, HEADER_MERKLE_ROOT),
	HEADER_FIELD(HEADER_MERKLE_ROOT, HEADER_NTIME),
	HEADER_FIELD(HEADER_NTIME, HEADER_NBITS),
	HEADER_FIELD(HEADER_NBITS, HEADER_NONCE),
	HEADER_FIELD(HEADER_NONCE, sizeof(struct header)),
	FIELD(share_record, credit.evidence.job_id),
	FIELD(share_record, credit.evidence.solution),
	FIELD(share_record, credit.evidence.aux_commitment),
};

static_assert(1 << COUNT_OF(share_fields) <= TAG_ACCOUNT_V1, "a share's tag must differ from the other tags");

/* Each is followed by `size` bytes. */
static const struct record_field job_fields[] = {FIELD(job_record, id), FIELD(job_record, size)};
static const struct record_field claims_fields[] = {FIELD(claims_record, block_id), FIELD(claims_record, size)};

/* Followed by the script, the name, the address and the index. */
static const struct record_field account_fields[] = {
	FIELD(account_record, id),
	FIELD(account_record, account.accepted),
	FIELD(account_record, account.rejected),
	FIELD(account_record, account.work),
	FIELD(account_record, account.upstream_work),
	FIELD(account_record, account.best_difficulty),
	FIELD(account_record, account.last_share_time),
	FIELD(account_record, account.script.size),
	FIELD(account_record, account.is_plain),
};

static const struct record_field pool_fields[] = {
	FIELD(pool_record, window_size),
	FIELD(pool_record, totals.accepted),
	FIELD(pool_record, totals.rejected),
	FIELD(pool_record, totals.work),
	FIELD(pool_record, totals.best_difficulty),
	FIELD(pool_record, totals.upstream_shares),
	FIELD(pool_record, totals.upstream_work),
	FIELD(pool_record, totals.upstream_accepted),
	FIELD(pool_record, totals.upstream_rejected),
	FIELD(pool_record, totals.upstream_accepted_work),
	FIELD(pool_record, window_horizon),
};

void journal_encode_share(struct bytes *out, struct share_record *previous, const struct share_credit *credit,
			  const struct header *header)
{
	uint16_t changed_mask = 0;
	uint8_t *start = bytes_extend(out, sizeof changed_mask + sizeof *previous),
		*cursor = start + sizeof changed_mask;

#pragma GCC unroll 16
	for (size_t i = 0; i < COUNT_OF(share_fields); i++) {
		size_t offset = share_fields[i].offset, size = share_fields[i].size;
		const uint8_t *value = offset < sizeof *credit ? (const uint8_t *)credit + offset
							       : header->bytes + (offset - sizeof *credit);

		if (memcmp((uint8_t *)previous + offset, value, size) != 0) {
			memcpy((uint8_t *)previous + offset, value, size);
			cursor = mempcpy(cursor, value, size);
			changed_mask |= (uint16_t)(1 << i);
		}
	}
	memcpy(start, &changed_mask, sizeof changed_mask);
	out->size = (size_t)(cursor - out->data);
}

static void encode_fields(struct bytes *out, uint16_t tag, const void *record, const struct record_field *fields,
			  size_t count)
{
	bytes_append(out, &tag, sizeof tag);
	for (size_t i = 0; i < count; i++)
		bytes_append(out, (const uint8_t *)record + fields[i].offset, fields[i].size);
}

void journal_encode_account(struct bytes *out, uint32_t index, const struct account_record *record)
{
	encode_fields(out, TAG_ACCOUNT, record, account_fields, COUNT_OF(account_fields));
	bytes_append(out, record->account.script.bytes, record->account.script.size);
	bytes_append(out, record->account.name, strlen(record->account.name) + 1);
	bytes_append(out, record->account.address, strlen(record->account.address) + 1);
	bytes_append(out, &index, sizeof index);
}

void journal_encode_pool(struct bytes *out, const struct pool_record *record)
{
	encode_fields(out, TAG_POOL, record, pool_fields, COUNT_OF(pool_fields));
}

void journal_encode_job(struct bytes *out, const struct job_record *record)
{
	encode_fields(out, TAG_JOB, record, job_fields, COUNT_OF(job_fields));
	bytes_append(out, record->data, record->size);
}

void journal_encode_claims(struct bytes *out, const struct claims_record *record)
{
	encode_fields(out, TAG_CLAIMS, record, claims_fields, COUNT_OF(claims_fields));
	bytes_append(out, record->text, record->size);
}

static inline bool decode_bytes(struct record_reader *reader, void *out, size_t size)
{
	if (size > (size_t)(reader->end - reader->cursor))
		return false;
	memcpy(out, reader->cursor, size);
	reader->cursor += size;
	return true;
}

static bool decode_text(struct record_reader *reader, const char **text)
{
	const uint8_t *terminator = memchr(reader->cursor, 0, (size_t)(reader->end - reader->cursor));

	if (!terminator)
		return false;
	*text = (const char *)reader->cursor;
	reader->cursor = terminator + 1;
	return true;
}

__attribute__((always_inline)) static inline bool decode_fields(struct record_reader *reader, unsigned present_mask,
								void *record, const struct record_field *fields,
								size_t count)
{
#pragma GCC unroll 16
	for (size_t i = 0; i < count; i++)
		if (present_mask >> i & 1 &&
		    !decode_bytes(reader, (uint8_t *)record + fields[i].offset, fields[i].size))
			return false;
	return true;
}

static bool decode_account(struct record_reader *reader, size_t field_count)
{
	struct account *account = &reader->account.account;

	return decode_fields(reader, ~0U, &reader->account, account_fields, field_count) &&
	       account->script.size <= SCRIPT_MAX &&
	       decode_bytes(reader, account->script.bytes, account->script.size) &&
	       decode_text(reader, &account->name) && decode_text(reader, &account->address);
}

static bool decode_pool(struct record_reader *reader, size_t field_count)
{
	reader->share = (struct share_record){};
	return decode_fields(reader, ~0U, &reader->pool, pool_fields, field_count);
}

static bool borrow_bytes(struct record_reader *reader, const uint8_t **data, size_t size)
{
	if (size > (size_t)(reader->end - reader->cursor))
		return false;
	*data = reader->cursor;
	reader->cursor += size;
	return true;
}

static bool decode_job(struct record_reader *reader)
{
	return decode_fields(reader, ~0U, &reader->job, job_fields, COUNT_OF(job_fields)) &&
	       borrow_bytes(reader, &reader->job.data, reader->job.size);
}

static bool decode_claims(struct record_reader *reader)
{
	return decode_fields(reader, ~0U, &reader->claims, claims_fields, COUNT_OF(claims_fields)) &&
	       borrow_bytes(reader, &reader->claims.text, reader->claims.size);
}

static bool decode_share(struct record_reader *reader, unsigned changed_mask)
{
	return changed_mask >> COUNT_OF(share_fields) == 0 &&
	       decode_fields(reader, changed_mask, &reader->share, share_fields, COUNT_OF(share_fields));
}

enum record_kind journal_decode_record(struct record_reader *reader)
{
	uint16_t tag;

	if (!decode_bytes(reader, &tag, sizeof tag))
		return reader->cursor == reader->end ? RECORD_END : RECORD_CORRUPT;
	switch (tag) {
	case TAG_ACCOUNT_V1:
		reader->account_index = reader->account_record_count++;
		return decode_account(reader, ACCOUNT_V1_FIELD_COUNT) ? RECORD_ACCOUNT : RECORD_CORRUPT;
	case TAG_ACCOUNT:
		return decode_account(reader, COUNT_OF(account_fields)) &&
				       decode_bytes(reader, &reader->account_index, sizeof reader->account_index)
			       ? RECORD_ACCOUNT
			       : RECORD_CORRUPT;
	case TAG_POOL_V1:
		return decode_pool(reader, POOL_V1_FIELD_COUNT) ? RECORD_POOL : RECORD_CORRUPT;
	case TAG_POOL:
		return decode_pool(reader, COUNT_OF(pool_fields)) ? RECORD_POOL : RECORD_CORRUPT;
	case TAG_JOB:
		return decode_job(reader) ? RECORD_JOB : RECORD_CORRUPT;
	case TAG_CLAIMS:
		return decode_claims(reader) ? RECORD_CLAIMS : RECORD_CORRUPT;
	default:
		return decode_share(reader, tag) ? RECORD_SHARE : RECORD_CORRUPT;
	}
}
