#include "pool/block_file.h"

#include <openssl/sha.h>

#include "base/memory.h"

#define CHECKSUM_PREFIX "{\"sha256\":\""

enum { BLOCK_FILE_FORMAT = 1 };

void found_block_clear(struct found_block *block)
{
	free(block->chain);
	free(block->worker);
	free(block->payments);
	free(block->params);
	*block = (struct found_block){};
}

const char *payload_get_method(const char *params)
{
	return memchr(params, ',', strnlen(params, sizeof("[\"\",") + 2 * sizeof(struct digest))) ? "submitauxblock"
												  : "submitblock";
}

struct ledger_block found_block_make_row(const struct found_block *block)
{
	struct ledger_block row = {.id = block->id,
				   .chain = block->chain,
				   .height = block->height,
				   .time = block->time,
				   .worker = block->worker,
				   .status = BLOCK_PENDING,
				   .mark = block->mark,
				   .coinbase_txid = block->coinbase_txid,
				   .difficulty = block->difficulty};

	for (size_t i = 0; i < block->payment_count; i++)
		row.reward += block->payments[i].amount;
	return row;
}

/* Covers `text` up to its newline or its end. */
static struct digest_text compute_checksum(const char *text)
{
	uint8_t digest[SHA256_DIGEST_LENGTH] = {};
	struct digest_text checksum;

	SHA256((const unsigned char *)text, strcspn(text, "\n"), digest);
	hex_encode(checksum.text, digest, sizeof digest);
	return checksum;
}

static json_t *serialize_script(const struct script *script)
{
	char hex[2 * SCRIPT_MAX + 1];

	hex_encode(hex, script->bytes, script->size);
	return json_string(hex);
}

static json_t *serialize_payment(const struct payment *payment)
{
	bool is_auxiliary = *payment->aux_address;

	return json_pack("{ss so sI sI sf sI sI so* ss* so*}", "address", payment->address, "script",
			 serialize_script(&payment->script), "amount", (json_int_t)payment->amount, "carried",
			 (json_int_t)payment->carried, "work", payment->work, "owed", (json_int_t)payment->balance,
			 "plain_carried", (json_int_t)payment->plain_carried, "fee",
			 payment->is_fee ? json_true() : nullptr, "aux_address",
			 is_auxiliary ? payment->aux_address : nullptr, "aux_script",
			 is_auxiliary ? serialize_script(&payment->aux_script) : nullptr);
}

static char *serialize_metadata(const struct found_block *block)
{
	json_t *payments = check_allocation(json_array()), *worker = json_string(block->worker);

	for (size_t i = 0; i < block->payment_count; i++)
		json_array_append_new(payments, serialize_payment(&block->payments[i]));
	json_t *root = check_allocation(json_pack(
		"{si ss ss ss sI sf so so s[If] ss sf ss}", "format", BLOCK_FILE_FORMAT, "chain", block->chain, "id",
		digest_format(&block->id).text, "previous", digest_format(&block->prevhash).text, "height",
		(json_int_t)block->height, "time", block->time, "worker", worker ? worker : json_string(""), "payments",
		payments, "window", (json_int_t)block->mark.last_share, block->mark.size, "coinbase_txid",
		digest_format(&block->coinbase_txid).text, "difficulty", block->difficulty, "params_sha256",
		compute_checksum(block->params).text));
	char *text = check_allocation(json_dumps(root, JSON_COMPACT));

	json_decref(root);
	return text;
}

char *block_file_format(const struct found_block *block)
{
	char *metadata = serialize_metadata(block), *members = metadata + 1;
	char *text =
		format_string(CHECKSUM_PREFIX "%s\",%s\n%s\n", compute_checksum(members).text, members, block->params);

	free(metadata);
	return text;
}

static bool parse_payment(struct payment *payment, json_t *json)
{
	const char *address, *script, *aux_address = "", *aux_script = "";
	json_int_t amount, carried, balance, plain_carried = 0;
	int is_fee = false;

	if (json_unpack(json, "{ss ss sI sI sF sI s?I s?b s?s s?s}", "address", &address, "script", &script, "amount",
			&amount, "carried", &carried, "work", &payment->work, "owed", &balance, "plain_carried",
			&plain_carried, "fee", &is_fee, "aux_address", &aux_address, "aux_script", &aux_script) != 0)
		return false;
	snprintf(payment->address, sizeof payment->address, "%s", address);
	snprintf(payment->aux_address, sizeof payment->aux_address, "%s", aux_address);
	payment->is_fee = is_fee;
	payment->amount = amount;
	payment->carried = carried;
	payment->balance = balance;
	payment->plain_carried = plain_carried;
	return script_parse(&payment->script, script) && script_parse(&payment->aux_script, aux_script);
}

static bool parse_metadata(struct found_block *block, json_t *root)
{
	const char *chain, *id, *prevhash, *worker;
	json_int_t height, last_share;
	json_t *payments;
	int format;

	if (json_unpack(root, "{si ss ss ss sI sF ss so s[IF]}", "format", &format, "chain", &chain, "id", &id,
			"previous", &prevhash, "height", &height, "time", &block->time, "worker", &worker, "payments",
			&payments, "window", &last_share, &block->mark.size) != 0 ||
	    format != BLOCK_FILE_FORMAT)
		return false;
	block->chain = check_allocation(strdup(chain));
	block->worker = check_allocation(strdup(worker));
	block->height = (uint32_t)height;
	block->mark.last_share = (uint64_t)last_share;
	block->difficulty = json_number_value(json_object_get(root, "difficulty"));
	digest_parse(&block->coinbase_txid, json_string_value(json_object_get(root, "coinbase_txid")));
	block->payment_count = json_array_size(payments);
	block->payments = allocate_array(block->payment_count, sizeof *block->payments);
	for (size_t i = 0; i < block->payment_count; i++)
		if (!parse_payment(&block->payments[i], json_array_get(payments, i)))
			return false;
	return digest_parse(&block->id, id) && digest_parse(&block->prevhash, prevhash);
}

static bool is_metadata_intact(const char *line)
{
	const size_t prefix_length = strlen(CHECKSUM_PREFIX), digit_count = 2 * (size_t)SHA256_DIGEST_LENGTH;
	const size_t members_offset = prefix_length + digit_count + strlen("\",");

	return strncmp(line, CHECKSUM_PREFIX, prefix_length) != 0 ||
	       (strlen(line) > members_offset &&
		memcmp(line + prefix_length, compute_checksum(line + members_offset).text, digit_count) == 0);
}

/* `checksum` may be NULL. */
static bool is_payload_intact(const char *line, const char *checksum)
{
	return line && strncmp(line, "[\"", 2) == 0 && strstr(line, "\"]\n") &&
	       (!checksum || strcmp(checksum, compute_checksum(line).text) == 0);
}

/* Returns NULL at the end of `file`. The caller frees the line. */
static char *read_line(FILE *file)
{
	char *line = nullptr;

	if (getline(&line, &(size_t){}, file) > 0)
		return line;
	free(line);
	return nullptr;
}

void block_file_read(struct found_block *block, FILE *file)
{
	char *metadata = read_line(file), *params = read_line(file);
	json_t *root = metadata && is_metadata_intact(metadata) ? json_loads(metadata, 0, nullptr) : nullptr;

	if (!parse_metadata(block, root))
		found_block_clear(block);
	if (is_payload_intact(params, json_string_value(json_object_get(root, "params_sha256"))))
		block->params = params;
	else
		free(params);
	json_decref(root);
	free(metadata);
}
