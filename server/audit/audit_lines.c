#include "audit/audit_lines.h"

#include <inttypes.h>
#include <jansson.h>

#include "audit/address_script.h"
#include "audit/json_fields.h"
#include "base/amount.h"
#include "base/memory.h"

enum {
	KEYS_MAX = 16,
	ADJUSTMENTS_MAX = 4096,
	INPUT_SCRIPT_MAX = 100,
};

static constexpr int64_t AMOUNT_MAX = INT64_C(1) << 59;

/* The members of one line. After a failure, the getters do nothing. */
struct line_reader {
	const char *const *keys;
	size_t key_count;
	struct json_field fields[KEYS_MAX];
	struct error *error;
	bool has_failed;
};

#define SCAN_LINE(reader, line, keys, error) scan_line(reader, line, keys, COUNT_OF(keys), error)

static void scan_line(struct line_reader *reader, struct audit_line line, const char *const *keys, size_t key_count,
		      struct error *error)
{
	*reader = (struct line_reader){.keys = keys, .key_count = key_count, .error = error};
	if (json_scan_fields(reader->fields, keys, key_count, &line.text, line.end) != JSON_SCANNED ||
	    json_skip_space(line.text, line.end) != line.end)
		reader->has_failed = !fail(error, "it is not one JSON object");
}

/* `key` must be one of the reader's. */
static const struct json_field *get_field(const struct line_reader *reader, const char *key)
{
	size_t index = 0;

	while (index + 1 < reader->key_count && strcmp(reader->keys[index], key) != 0)
		index++;
	return &reader->fields[index];
}

static void require_field(struct line_reader *reader, bool is_valid, const char *key)
{
	if (!is_valid && !reader->has_failed)
		reader->has_failed = !fail(reader->error, "\"%s\" is missing or invalid", key);
}

static int64_t get_integer(struct line_reader *reader, const char *key, int64_t min, int64_t max)
{
	int64_t number = 0;

	require_field(reader, json_field_get_integer(get_field(reader, key), &number, min, max), key);
	return reader->has_failed ? 0 : number;
}

static double get_number(struct line_reader *reader, const char *key, double max)
{
	double number = 0;

	require_field(reader, json_field_get_number(get_field(reader, key), &number) && number <= max, key);
	return reader->has_failed ? 0 : number;
}

static bool get_choice(struct line_reader *reader, const char *key, const char *true_text, const char *false_text)
{
	bool is_true = json_field_equals(get_field(reader, key), true_text);

	require_field(reader, is_true || json_field_equals(get_field(reader, key), false_text), key);
	return is_true;
}

static bool get_boolean(struct line_reader *reader, const char *key)
{
	return get_choice(reader, key, "true", "false");
}

/* Only printable ASCII, because it is shown to the user. */
static void get_text(struct line_reader *reader, const char *key, char *text, size_t size)
{
	bool is_valid = json_field_get_text(get_field(reader, key), text, size);

	for (const char *character = text; is_valid && *character; character++)
		is_valid = *character >= ' ' && *character <= '~';
	require_field(reader, is_valid, key);
	if (!is_valid)
		*text = '\0';
}

static void get_bytes(struct line_reader *reader, const char *key, struct bytes *bytes, size_t max_size)
{
	require_field(reader, json_field_append_hex(get_field(reader, key), bytes) && bytes->size <= max_size, key);
}

static void get_merkle_branch(struct line_reader *reader, struct bytes *branch)
{
	get_bytes(reader, "merkle_branch", branch, MERKLE_BRANCH_MAX * sizeof(struct digest));
	require_field(reader, branch->size % sizeof(struct digest) == 0, "merkle_branch");
}

/* An empty script stands for the default payee. */
static void get_payee(struct line_reader *reader, const char *address_key, const char *script_key,
		      char address[ADDRESS_MAX + 1], struct script *script)
{
	const struct json_field *field = get_field(reader, script_key);

	get_text(reader, address_key, address, ADDRESS_MAX + 1);
	script->size = (uint8_t)(field->size / 2 <= SCRIPT_MAX ? field->size / 2 : 0);
	require_field(reader, json_field_get_hex(field, script->bytes, script->size), script_key);
	if (!reader->has_failed && script->size && !address_matches_script(address, script))
		reader->has_failed = !fail(reader->error, "the address \"%s\" does not encode the script %.*s", address,
					   (int)field->size, field->text);
}

static const struct algorithm *get_program(struct line_reader *reader, const struct algorithm *algorithm)
{
	const struct json_field *field = get_field(reader, "program");

	require_field(reader, field->is_string == (algorithm->load_program != nullptr), "program");
	if (reader->has_failed || !algorithm->load_program)
		return algorithm;
	json_t *text = json_loadb(field->text - 1, field->size + 2, JSON_DECODE_ANY, nullptr);

	algorithm = algorithm->load_program(text ? json_string_value(text) : "", reader->error);
	reader->has_failed = !algorithm;
	json_decref(text);
	return algorithm;
}

enum audit_line_type audit_line_get_type(struct audit_line line)
{
	static const char share_start[] = "{\"type\":\"share\",";
	static const char *const keys[] = {"type"};
	static const char *const names[] = {"audit", "block", "member", "move", "settle",
					    "payee", "job",   "share",  "end"};
	struct json_field field;
	enum audit_line_type type = LINE_AUDIT;

	static_assert(COUNT_OF(names) == LINE_UNKNOWN);
	if ((size_t)(line.end - line.text) >= strlen(share_start) &&
	    memcmp(line.text, share_start, strlen(share_start)) == 0)
		return LINE_SHARE;
	if (json_scan_fields(&field, keys, 1, &line.text, line.end) != JSON_SCANNED)
		return LINE_UNKNOWN;
	while (type < LINE_UNKNOWN && !json_field_equals(&field, names[type]))
		type++;
	return type;
}

static bool read_terms(struct audit *audit, struct audit_line line, struct error *error)
{
	static const char *const keys[] = {
		"format",          "coin",          "decimals",    "algorithm",  "mode",        "fee_percent",
		"window",          "window_size",   "window_work", "last_share", "first_slice", "first_slice_fraction",
		"default_address", "default_script"};
	struct line_reader reader;
	char algorithm[256];

	SCAN_LINE(&reader, line, keys, error);
	int64_t format = get_integer(&reader, "format", 1, INT32_MAX);

	if (format > 1)
		return fail(error, "\"format\" is %" PRId64 "; expected 1; use a newer Assay", format);
	get_text(&reader, "coin", audit->coin, sizeof audit->coin);
	get_text(&reader, "algorithm", algorithm, sizeof algorithm);
	audit->decimals = get_integer(&reader, "decimals", 0, DECIMALS_MAX);
	audit->is_pplns = get_choice(&reader, "mode", "pplns", "solo");
	audit->fee_percent = get_number(&reader, "fee_percent", 100);
	audit->window = get_number(&reader, "window", 0x1p60);
	audit->window_size = get_number(&reader, "window_size", 0x1p1000);
	audit->window_work = get_number(&reader, "window_work", 0x1p60);
	audit->last_share = get_integer(&reader, "last_share", 0, INT64_MAX);
	audit->first_slice = get_integer(&reader, "first_slice", 0, INT64_MAX);
	audit->first_slice_fraction = get_number(&reader, "first_slice_fraction", 1);
	get_payee(&reader, "default_address", "default_script", audit->default_address, &audit->default_script);
	return !reader.has_failed && (audit->algorithm = algorithm_find(algorithm, error));
}

static bool read_block(struct audit *audit, struct audit_line line, struct error *error)
{
	static const char *const keys[] = {"hash",         "height",        "reward",     "dust",
					   "output_bytes", "fee_address",   "fee_script", "header",
					   "coinbase",     "merkle_branch", "program"};
	struct line_reader reader;
	struct digest reversed_id = {};

	if (audit->block)
		return fail(error, "the file has a second block");
	struct audited_block *block = audit->block = allocate_array(1, sizeof *block);

	SCAN_LINE(&reader, line, keys, error);
	require_field(&reader, json_field_get_hex(get_field(&reader, "hash"), &reversed_id, sizeof reversed_id),
		      "hash");
	block->id = digest_reverse(&reversed_id);
	block->height = get_integer(&reader, "height", 0, UINT32_MAX);
	block->reward = get_integer(&reader, "reward", 0, AMOUNT_MAX);
	block->dust = get_integer(&reader, "dust", 0, AMOUNT_MAX);
	block->output_bytes = get_integer(&reader, "output_bytes", 0, COINBASE_MAX);
	if (get_field(&reader, "fee_script")->text)
		get_payee(&reader, "fee_address", "fee_script", block->fee_address, &block->fee_script);
	require_field(&reader, json_field_get_hex(get_field(&reader, "header"), &block->header, sizeof block->header),
		      "header");
	get_bytes(&reader, "coinbase", &block->coinbase, COINBASE_MAX);
	get_merkle_branch(&reader, &block->merkle_branch);
	block->algorithm = get_program(&reader, audit->algorithm);
	return !reader.has_failed;
}

static bool read_member(struct audit *audit, struct audit_line line, struct error *error)
{
	static const char *const keys[] = {"address", "script",      "work",        "earned",
					   "balance", "queue_index", "recent_work", "unsafe"};
	struct line_reader reader;
	char address[ADDRESS_MAX + 1];
	struct script script;

	SCAN_LINE(&reader, line, keys, error);
	get_payee(&reader, "address", "script", address, &script);
	require_field(&reader, script.size || !audit->block, "script");
	if (reader.has_failed)
		return false;
	struct audited_member *member = audit_get_member(audit, address, &script);

	if (member->is_claimed)
		return fail(error, "the member %s is listed twice", member->address);
	member->is_claimed = true;
	member->claimed_work = get_number(&reader, "work", 0x1p60);
	if (audit->block) {
		member->earned = get_integer(&reader, "earned", 0, AMOUNT_MAX);
		member->balance = get_integer(&reader, "balance", -AMOUNT_MAX, AMOUNT_MAX);
		member->is_unsafe = get_field(&reader, "unsafe")->text && get_boolean(&reader, "unsafe");
		member->queue_index = get_integer(&reader, "queue_index", 0, UINT32_MAX);
		require_field(&reader,
			      json_field_get_hex(get_field(&reader, "recent_work"), &member->recent_work,
						 sizeof member->recent_work),
			      "recent_work");
	}
	return !reader.has_failed;
}

static bool read_adjustment(struct audit *audit, bool is_move, struct audit_line line, struct error *error)
{
	static const char *const keys[] = {"time",         "amount",      "last_share", "last_slice",
					   "from_address", "from_script", "to_address", "to_script"};
	struct line_reader reader;
	struct audited_adjustment adjustment = {.is_move = is_move};

	if (audit->adjustment_count == ADJUSTMENTS_MAX)
		return fail(error, "the file has over %d moves and settlements", ADJUSTMENTS_MAX);
	SCAN_LINE(&reader, line, keys, error);
	adjustment.time = get_integer(&reader, "time", 0, UINT32_MAX);
	adjustment.amount = get_integer(&reader, "amount", -AMOUNT_MAX, AMOUNT_MAX);
	adjustment.last_share = get_integer(&reader, "last_share", 0, audit->last_share);
	adjustment.last_slice = get_integer(&reader, "last_slice", 0, INT64_MAX);
	get_payee(&reader, "from_address", "from_script", adjustment.from_address, &adjustment.from_script);
	get_payee(&reader, "to_address", "to_script", adjustment.to_address, &adjustment.to_script);
	if (reader.has_failed)
		return false;
	RESERVE_ARRAY(audit->adjustments, audit->adjustment_capacity, audit->adjustment_count + 1);
	audit->adjustments[audit->adjustment_count++] = adjustment;
	return true;
}

/* With no share between a block's job and a move, the move came later if its source still has work in the split. */
static bool moves_window_work(const struct audit *audit, const struct audited_adjustment *move)
{
	const struct audited_member *source = member_map_find(&audit->members, "", &move->from_script);

	return move->is_move && move->last_slice && move->last_slice >= audit->first_slice &&
	       !(audit->block && move->last_share == audit->last_share && source && source->claimed_work > 0 &&
		 !script_equal(&move->from_script, &audit->default_script));
}

static void resolve_recipients(struct audit *audit)
{
	const struct audited_adjustment *end = audit->adjustments + audit->adjustment_count;

	for (size_t i = audit->adjustment_count; i--;) {
		struct audited_adjustment *move = &audit->adjustments[i];
		const struct audited_adjustment *later = move + 1;

		if (!moves_window_work(audit, move))
			continue;
		while (later < end && !(later->recipient && script_equal(&later->from_script, &move->to_script)))
			later++;
		move->recipient =
			later < end ? later->recipient : audit_get_member(audit, move->to_address, &move->to_script);
	}
}

static bool raise_threshold(struct audited_member *member, double threshold, struct error *error)
{
	if (threshold <= member->threshold)
		return true;
	member->threshold = threshold;
	return !member->share_count || fail(error, "the threshold of %s follows its shares", member->address);
}

static bool link_moves(struct audit *audit, struct audited_payee *payee, double threshold, struct error *error)
{
	const struct script *source = payee->is_plain ? &(struct script){} : &payee->script;
	size_t capacity = 0;

	payee->member = audit_get_member(audit, payee->address, source);
	for (size_t i = 0; i < audit->adjustment_count; i++) {
		const struct audited_adjustment *move = &audit->adjustments[i];

		if (!move->recipient || !script_equal(&move->from_script, source))
			continue;
		RESERVE_ARRAY(payee->moves, capacity, payee->move_count + 1);
		payee->moves[payee->move_count++] = move;
		if (!raise_threshold(move->recipient, threshold, error))
			return false;
	}
	return raise_threshold(payee->member, threshold, error);
}

static bool read_payee(struct audit *audit, struct audit_line line, struct error *error)
{
	static const char *const keys[] = {"address", "script", "plain", "threshold"};
	struct line_reader reader;
	char address[ADDRESS_MAX + 1];
	struct script script;

	SCAN_LINE(&reader, line, keys, error);
	get_payee(&reader, "address", "script", address, &script);
	require_field(&reader, script.size, "script");
	bool is_plain = get_boolean(&reader, "plain");
	double threshold = get_number(&reader, "threshold", 0x1p50);

	if (reader.has_failed)
		return false;
	if (string_map_find(&audit->payees[is_plain], address))
		return fail(error, "the payee %s is listed twice", address);
	if (!audit->payee_count && audit->adjustment_count)
		resolve_recipients(audit);
	struct audited_payee *payee = allocate_array(1, sizeof *payee);

	*payee =
		(struct audited_payee){.address = format_string("%s", address), .script = script, .is_plain = is_plain};
	string_map_add(&audit->payees[is_plain], payee);
	RESERVE_ARRAY(audit->payee_list, audit->payee_capacity, audit->payee_count + 1);
	audit->payee_list[audit->payee_count++] = payee;
	return link_moves(audit, payee, threshold, error);
}

static bool read_end(struct audit *audit, struct audit_line line, struct error *error)
{
	static const char *const keys[] = {"share_count", "work_without_evidence"};
	struct line_reader reader;

	SCAN_LINE(&reader, line, keys, error);
	int64_t share_count = get_integer(&reader, "share_count", 0, INT64_MAX);

	audit->work_without_evidence = get_number(&reader, "work_without_evidence", 0x1p61);
	audit->has_ended = true;
	if (!reader.has_failed && (uint64_t)share_count != audit->share_line_count)
		audit_add_failure(audit, "the file has %" PRIu64 " shares, and its last line says %" PRId64,
				  audit->share_line_count, share_count);
	return !reader.has_failed;
}

bool audit_read_line(struct audit *audit, enum audit_line_type type, struct audit_line line, struct error *error)
{
	switch (type) {
	case LINE_AUDIT:
		return read_terms(audit, line, error);
	case LINE_BLOCK:
		return read_block(audit, line, error);
	case LINE_MEMBER:
		return read_member(audit, line, error);
	case LINE_MOVE:
	case LINE_SETTLE:
		return read_adjustment(audit, type == LINE_MOVE, line, error);
	case LINE_PAYEE:
		return read_payee(audit, line, error);
	case LINE_END:
		return read_end(audit, line, error);
	default:
		return fail(error, "it is not a JSON object with a known \"type\"");
	}
}

/* If the file could choose the position, a coinbase could carry several commitments, to be chosen from after hashing.
 */
static bool has_canonical_layout(const struct job *job)
{
	size_t script_end = job->coinb1.size + job->extranonce2_size + SHARE_COMMITMENT_SIZE + job->commitments.size;

	return job->coinb1.size >= INPUT_SCRIPT_OFFSET &&
	       script_end == (size_t)INPUT_SCRIPT_OFFSET + job->coinb1.data[INPUT_SCRIPT_OFFSET - 1] &&
	       script_end <= INPUT_SCRIPT_OFFSET + INPUT_SCRIPT_MAX &&
	       job_get_coinbase_size(job, &(struct payee){.script.size = SCRIPT_MAX}) <= COINBASE_MAX;
}

struct job *audit_read_job(const struct audit *audit, struct audit_line line, struct error *error)
{
	static const char *const keys[] = {"has_payee",     "has_aux_commitment", "extranonce_size", "coinb1",
					   "coinb2_prefix", "coinb2_suffix",      "merkle_branch",   "program"};
	struct line_reader reader;
	struct job *job = job_create();
	struct bytes branch = {};

	SCAN_LINE(&reader, line, keys, error);
	job->has_share_commitment = true;
	job->has_payee = get_boolean(&reader, "has_payee");
	if (get_boolean(&reader, "has_aux_commitment"))
		bytes_append(&job->commitments, (uint8_t[AUXPOW_COMMITMENT_SIZE]){}, AUXPOW_COMMITMENT_SIZE);
	job->extranonce2_size = (size_t)get_integer(&reader, "extranonce_size", 0, EXTRANONCE_MAX);
	get_bytes(&reader, "coinb1", &job->coinb1, COINBASE_MAX);
	get_bytes(&reader, "coinb2_prefix", &job->variants->coinb2_prefix, COINBASE_MAX);
	get_bytes(&reader, "coinb2_suffix", &job->variants->coinb2_suffix, COINBASE_MAX);
	get_merkle_branch(&reader, &branch);
	job->algorithm = get_program(&reader, audit->algorithm);
	if (!reader.has_failed &&
	    (has_canonical_layout(job) || fail(error, "the share commitment is not at the end of the input script"))) {
		job->merkle_branch_length = branch.size / sizeof(struct digest);
		memcpy(job->merkle_branch, branch.data, branch.size);
	} else {
		job_unref(job);
		job = nullptr;
	}
	bytes_clear(&branch);
	return job;
}
