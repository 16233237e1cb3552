/* The records of which journal frames and stored share runs consist. No I/O.
 *
 * A record starts with a 16-bit tag. A share's tag is a bit mask of the fields that differ from the previous share, and
 * only those follow: about 60 bytes. Account and pool records hold complete totals, to which the following shares add.
 * A job record holds what the following shares' coinbases have in common, and a claims record what a block's audit
 * needs. Numbers are little-endian. This is a stored format, which later releases must read. */
#ifndef ASSAY_LEDGER_JOURNAL_RECORD_H
#define ASSAY_LEDGER_JOURNAL_RECORD_H

#include "chain/job.h"
#include "ledger/store.h"

/* With its job record and its account's script, this gives a share's coinbase. */
struct share_evidence {
	uint32_t job_id; /* 0 if the share has no evidence */
	struct {
		uint8_t extranonce[16];
		int8_t level; /* floor(log2(actual difficulty)) */
	} solution;
	uint8_t aux_commitment[AUXPOW_COMMITMENT_SIZE];
};

struct share_credit {
	double time, difficulty;
	double best_difficulty; /* the share's actual difficulty if that may be its account's best; otherwise 0 */
	uint64_t slice;         /* of the PPLNS window; 0 if it is in none */
	uint32_t account;       /* in a run, the account id; in the journal, the account's index in the generation */
	uint8_t upstream;
	struct share_evidence evidence;
};

struct share_record {
	struct share_credit credit;
	struct header header;
};

/* `previous` is the preceding share, or zeroed at the start of a run or frame. It is updated. */
void journal_encode_share(struct bytes *out, struct share_record *previous, const struct share_credit *credit,
			  const struct header *header);
void journal_encode_account(struct bytes *out, uint32_t index, const struct account_record *record);
void journal_encode_pool(struct bytes *out, const struct pool_record *record);

/* A job record is in effect until another with the same id % JOB_SLOT_COUNT, or the end of its generation or run. */
enum { JOB_SLOT_COUNT = 1024 };

struct job_record {
	uint32_t id, size;
	const uint8_t *data; /* see evidence.h */
};

struct claims_record {
	struct digest block_id;
	uint32_t size;
	const uint8_t *text; /* see audit_claims.h */
};

void journal_encode_job(struct bytes *out, const struct job_record *record);
void journal_encode_claims(struct bytes *out, const struct claims_record *record);

enum record_kind { RECORD_END, RECORD_CORRUPT, RECORD_SHARE, RECORD_ACCOUNT, RECORD_POOL, RECORD_JOB, RECORD_CLAIMS };

/* Zero it, then set `cursor` and `end`. The pointers of `account`, `job` and `claims` point into the payload. */
struct record_reader {
	const uint8_t *cursor, *end;
	struct share_record share;
	struct account_record account;
	uint32_t account_index; /* of `account`; version 1 numbers the records consecutively */
	uint32_t account_record_count;
	struct pool_record pool;
	struct job_record job;
	struct claims_record claims;
};

enum record_kind journal_decode_record(struct record_reader *reader);

/* Both the running pool and the rollup use this, so their floating-point totals are bit-identical. */
static inline void apply_share_credit(struct ledger_totals *totals, struct account *account,
				      const struct share_credit *credit)
{
	totals->accepted++;
	totals->work += credit->difficulty;
	account->accepted++;
	account->work += credit->difficulty;
	account->last_share_time = credit->time;
	if (credit->best_difficulty > account->best_difficulty)
		account->best_difficulty = credit->best_difficulty;
	if (credit->best_difficulty > totals->best_difficulty)
		totals->best_difficulty = credit->best_difficulty;
	if (credit->upstream) {
		totals->upstream_shares++;
		totals->upstream_work += credit->difficulty;
		account->upstream_work += credit->difficulty;
	}
}

#endif
