#include "audit/stratum_log.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "audit/fingerprint_set.h"
#include "audit/header_table.h"
#include "audit/share_diagnosis.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/target.h"
#include "sv1/codec.h"

enum { RETAINED_JOBS_MAX = 1024 };

/* Miners and pools differ by this much in their definition of difficulty 1. */
static constexpr double DIFFICULTY_TOLERANCE = 65535.0 / 65536.0;

struct logged_job {
	char *id;
	struct job *job;
	double difficulty;
	struct bytes extranonce1;
	json_int_t extranonce2_size;
};

struct stratum_log {
	struct verify_session *session;
	const struct algorithm *algorithm;
	const struct dialect *dialect;
	struct share_diagnoser diagnoser;
	uint64_t line_number;
	bool is_after_carriage_return;

	/* The connection's state. */
	bool has_subscribed;
	struct bytes extranonce1;
	json_int_t extranonce2_size;
	double difficulty;
	uint32_t version_mask;
	struct logged_job jobs[RETAINED_JOBS_MAX]; /* a ring */
	size_t job_count;
};

/* Miners assume difficulty 1 until they are told otherwise, and pools accept BIP320's bits without negotiation. */
static void reset_connection(struct stratum_log *log)
{
	log->difficulty = log->session->difficulty > 0 ? log->session->difficulty : 1;
	log->version_mask = BIP320_VERSION_MASK;
}

struct stratum_log *stratum_log_create(struct verify_session *session, const struct algorithm *algorithm)
{
	struct stratum_log *log = allocate_array(1, sizeof *log);

	log->session = session;
	log->algorithm = algorithm;
	log->dialect = dialect_select(algorithm, DIALECT_STANDARD);
	log->has_subscribed = log->dialect->no_extranonce;
	reset_connection(log);
	return log;
}

static void clear_job(struct logged_job *job)
{
	free(job->id);
	job_unref(job->job);
	bytes_clear(&job->extranonce1);
}

void stratum_log_free(struct stratum_log *log)
{
	for (size_t i = 0; i < RETAINED_JOBS_MAX; i++)
		clear_job(&log->jobs[i]);
	bytes_clear(&log->extranonce1);
	scratch_clear(&log->diagnoser.scratch);
	free(log);
}

/* Results */

static void print_result(struct stratum_log *log, enum verify_result result, const struct digest *digest,
			 const char *reason)
{
	struct verify_session *session = log->session;
	char text[VERIFY_LINE_MAX + sizeof(struct error)];

	if ((result == VERIFY_VALID || result == VERIFY_UNPROVEN) && digest &&
	    !fingerprint_set_add(session->valid_digests, get_fingerprint(digest))) {
		result = VERIFY_DUPLICATE;
		reason = "duplicate: an earlier share has the same hash";
	}
	struct verify_line line = {log->line_number, result, digest,
				   digest ? target_to_difficulty(digest, log->algorithm->share_scale) : 0, reason};

	session->result_counts[result]++;
	if (result != VERIFY_VALID || !session->is_quiet)
		fwrite(text, 1, (size_t)(format_verify_line(text, &line, session->json) - text), stdout);
}

static bool meets_difficulty(const struct stratum_log *log, const struct digest *digest, double difficulty)
{
	return target_to_difficulty(digest, log->algorithm->share_scale) >= difficulty * DIFFICULTY_TOLERANCE;
}

/* Jobs */

static const struct logged_job *find_job(const struct stratum_log *log, const char *id)
{
	for (size_t age = 0; age < log->job_count && age < RETAINED_JOBS_MAX; age++) {
		const struct logged_job *job = &log->jobs[(log->job_count - 1 - age) % RETAINED_JOBS_MAX];

		if (strcmp(job->id, id) == 0)
			return job;
	}
	return nullptr;
}

static bool add_job(struct stratum_log *log, const json_t *params, struct error *error)
{
	struct job *job = notify_parse_job(params, log->algorithm, log->dialect, error);

	if (!job)
		return false;
	struct logged_job *logged = &log->jobs[log->job_count++ % RETAINED_JOBS_MAX];

	clear_job(logged);
	*logged = (struct logged_job){.id = format_string("%s", json_get_string_or_empty(json_array_get(params, 0))),
				      .job = job,
				      .difficulty = log->difficulty,
				      .extranonce2_size = log->has_subscribed ? log->extranonce2_size : -1};
	bytes_append(&logged->extranonce1, log->extranonce1.data, log->extranonce1.size);
	return true;
}

static bool set_extranonce(struct stratum_log *log, const json_t *extranonce1, const json_t *size, struct error *error)
{
	log->extranonce1.size = 0;
	log->extranonce2_size = json_integer_value(size);
	log->has_subscribed = bytes_append_hex(&log->extranonce1, json_string_value(extranonce1));
	return log->has_subscribed || fail(error, "extranonce1 is not hex");
}

static bool parse_word(uint32_t *number, const json_t *value)
{
	return json_is_string(value) && hex_parse_uint32(number, json_string_value(value), json_string_length(value));
}

static bool set_extranonces(struct submitted_share *share, const struct bytes *extranonce1, const json_t *extranonce2)
{
	share->extranonce1_size = extranonce1->size;
	share->extranonce2_size = json_string_length(extranonce2) / 2;
	if (share->extranonce1_size + share->extranonce2_size > sizeof share->extranonce)
		return false;
	if (extranonce1->size)
		memcpy(share->extranonce, extranonce1->data, extranonce1->size);
	return hex_parse(share->extranonce + extranonce1->size, share->extranonce2_size,
			 json_string_value(extranonce2));
}

/* A connection's messages */

/* Returns false if the share is invalid. */
static bool check_share(struct stratum_log *log, const struct submitted_share *share, const struct digest *digest,
			json_int_t extranonce2_size, struct error *reason)
{
	const struct job *newest = log->jobs[(log->job_count - 1) % RETAINED_JOBS_MAX].job;

	if ((json_int_t)share->extranonce2_size != extranonce2_size)
		return fail(reason, "extranonce2 has %zu bytes; the pool asked for %" JSON_INTEGER_FORMAT,
			    share->extranonce2_size, extranonce2_size);
	if (share->version_bits & ~share->version_mask & ~share->job->version)
		return fail(reason, "version mask: the bits %08" PRIx32 " are outside the mask %08" PRIx32,
			    share->version_bits, share->version_mask);
	if (!meets_difficulty(log, digest, share->difficulty))
		return diagnose_share(&log->diagnoser, reason, share, digest)
			       ? fail(reason, "%s; the difficulty is %.10g", reason->text, share->difficulty)
			       : fail(reason, "the hash does not meet the difficulty %.10g, and no usual cause fits",
				      share->difficulty);
	return digest_equal(&share->job->prevhash, &newest->prevhash) ||
	       fail(reason, "stale: the pool had sent a job for a newer block");
}

static void handle_submit(struct stratum_log *log, const json_t *params)
{
	const struct logged_job *job = find_job(log, json_get_string_or_empty(json_array_get(params, SUBMIT_JOB)));
	const json_t *version_bits = json_array_get(params, SUBMIT_VERSION);
	struct error reason;

	if (!job || job->extranonce2_size < 0) {
		bool is_unknown = !job && log->has_subscribed;

		print_result(log, is_unknown ? VERIFY_INVALID : VERIFY_UNPROVEN, nullptr,
			     is_unknown ? "unknown job: the pool sent no job with this id"
					: "the log lacks the start of the connection, which has extranonce1");
		return;
	}
	/* Miners disagree on whether a new difficulty applies to the jobs that they already have. */
	struct submitted_share share = {.job = job->job,
					.version_mask = log->version_mask,
					.difficulty = fmin(job->difficulty, log->difficulty)};

	if (!set_extranonces(&share, &job->extranonce1, json_array_get(params, SUBMIT_EXTRANONCE2)) ||
	    !parse_word(&share.ntime, json_array_get(params, SUBMIT_NTIME)) ||
	    !parse_word(&share.nonce, json_array_get(params, SUBMIT_NONCE)) ||
	    (json_is_string(version_bits) && !parse_word(&share.version_bits, version_bits))) {
		print_result(log, VERIFY_INVALID, nullptr,
			     "malformed: extranonce2, ntime, the nonce and the version bits must be hex");
		return;
	}
	if (log->dialect->nonce_swapped)
		share.nonce = __builtin_bswap32(share.nonce);
	struct digest digest = hash_submitted_share(&log->diagnoser, &share);
	bool is_valid = check_share(log, &share, &digest, job->extranonce2_size, &reason);

	print_result(log, is_valid ? VERIFY_VALID : VERIFY_INVALID, &digest, is_valid ? nullptr : reason.text);
}

/* A reply is recognized by its shape, because miners reuse ids. */
static bool handle_reply(struct stratum_log *log, const json_t *result, struct error *error)
{
	const json_t *mask = json_object_get(result, "version-rolling.mask");

	if (json_is_false(json_object_get(result, "version-rolling")))
		log->version_mask = 0;
	else if (mask)
		return parse_word(&log->version_mask, mask) || fail(error, "the version mask is not hex");
	if (json_is_string(json_array_get(result, 1)) && json_is_integer(json_array_get(result, 2)))
		return set_extranonce(log, json_array_get(result, 1), json_array_get(result, 2), error);
	return true;
}

static bool handle_message(struct stratum_log *log, const json_t *message, struct error *error)
{
	const char *method = json_get_string_or_empty(json_object_get(message, "method"));
	const json_t *params = json_object_get(message, "params"), *first = json_array_get(params, 0);

	if (strcmp(method, "mining.notify") == 0)
		return add_job(log, params, error);
	if (strcmp(method, "mining.set_extranonce") == 0)
		return set_extranonce(log, first, json_array_get(params, 1), error);
	if (strcmp(method, "mining.set_version_mask") == 0)
		return parse_word(&log->version_mask, first) || fail(error, "the version mask is not hex");
	if (strcmp(method, "mining.set_difficulty") == 0) {
		if (json_get_positive_number(first) <= 0)
			return fail(error, "the difficulty is not a number above 0");
		log->difficulty = json_get_positive_number(first);
	} else if (strcmp(method, "mining.submit") == 0) {
		handle_submit(log, params);
	} else if (!*method) {
		return handle_reply(log, json_object_get(message, "result"), error);
	}
	return true;
}

/* ckpool's records. Its share log has each share's hash but not its job, which is in a separate workinfo record. */

static bool handle_workinfo(struct stratum_log *log, const json_t *record, const char *id, struct error *error)
{
	static const char *const keys[] = {"prevhash", "coinbase1", "coinbase2", "merklehash",
					   "version",  "bits",      "ntime"};
	json_t *params = json_pack("[s]", id);

	for (size_t i = 0; i < COUNT_OF(keys); i++)
		json_array_append(params, json_object_get(record, keys[i]));
	json_array_append_new(params, json_false());
	bool is_added = add_job(log, params, error);

	json_decref(params);
	return is_added;
}

static bool rebuilds_hash(struct stratum_log *log, const json_t *record, const char *id,
			  const struct digest *logged_digest)
{
	const struct logged_job *job = find_job(log, id);
	struct submitted_share share = {.job = job ? job->job : nullptr};
	struct bytes extranonce1 = {};
	bool is_complete = job &&
			   bytes_append_hex(&extranonce1, json_string_value(json_object_get(record, "enonce1"))) &&
			   set_extranonces(&share, &extranonce1, json_object_get(record, "nonce2")) &&
			   parse_word(&share.ntime, json_object_get(record, "ntime")) &&
			   parse_word(&share.nonce, json_object_get(record, "nonce"));

	bytes_clear(&extranonce1);
	if (!is_complete)
		return false;
	struct digest digest = hash_submitted_share(&log->diagnoser, &share);

	return digest_equal(&digest, logged_digest);
}

static bool handle_ckpool_record(struct stratum_log *log, const json_t *record, struct error *error)
{
	double difficulty = json_get_positive_number(json_object_get(record, "diff"));
	struct digest digest;
	bool has_digest = digest_parse(&digest, json_string_value(json_object_get(record, "hash")));
	char id[32];

	snprintf(id, sizeof id, "%" JSON_INTEGER_FORMAT, json_integer_value(json_object_get(record, "workinfoid")));
	if (json_object_get(record, "coinbase1"))
		return handle_workinfo(log, record, id, error);
	if (has_digest && difficulty > 0 && !meets_difficulty(log, &digest, difficulty))
		print_result(log, VERIFY_INVALID, &digest, "the logged hash does not meet the logged difficulty");
	else if (json_is_false(json_object_get(record, "result")))
		print_result(log, VERIFY_INVALID, has_digest ? &digest : nullptr, "ckpool rejected it");
	else if (!has_digest || difficulty <= 0)
		return fail(error, "the record has no valid \"hash\" and \"diff\"");
	else if (rebuilds_hash(log, record, id, &digest))
		print_result(log, VERIFY_VALID, &digest, nullptr);
	else
		print_result(log, VERIFY_UNPROVEN, &digest,
			     "the logged hash meets the difficulty, but the log lacks the fields that recompute it");
	return true;
}

static bool read_line(struct stratum_log *log, const char *line, size_t length, struct error *error)
{
	static const char method_start[] = "\"mining.", ckpool_key[] = "\"workinfoid\"";
	const char *start = memchr(line, '{', length), *end = start ? memrchr(line, '}', length) : nullptr;
	json_t *message = end && end > start ? frame_parse(start, (size_t)(end + 1 - start), error) : nullptr;

	if (!message)
		return !start ||
		       !(memmem(line, length, method_start, strlen(method_start)) ||
			 memmem(line, length, ckpool_key, strlen(ckpool_key))) ||
		       fail(error, "the message is truncated, or is not valid JSON");
	bool ok = json_object_get(message, "workinfoid") ? handle_ckpool_record(log, message, error)
							 : handle_message(log, message, error);

	json_decref(message);
	return ok;
}

void stratum_log_read(struct stratum_log *log, struct input_window *input)
{
	struct error error;

	while (input->size) {
		char *line = input->text, *end = line + input->size, *line_end = find_line_end(line, end);

		if (line_end == end && !input_is_exhausted(input))
			break;
		log->line_number += !(log->is_after_carriage_return && *line == '\n');
		log->is_after_carriage_return = *line_end == '\r';
		if (!read_line(log, line, (size_t)(line_end - line), &error)) {
			log_error("line %" PRIu64 ": %s", log->line_number, error.text);
			log->session->unreadable_count++;
		}
		input_consume(input, (size_t)(line_end - line) + (line_end < end));
	}
	fflush(stdout);
}
