/* The Stratum V1 wire format, for the server and the client: framing, dialects, parsing and serialization.
 *
 * No I/O and no shared state. Input `text` is borrowed and need not be terminated. Writers append to `output`.
 * On the wire, version, nbits, ntime and nonce are big-endian hex, and merkle branch hashes are in header order. */
#ifndef ASSAY_SV1_CODEC_H
#define ASSAY_SV1_CODEC_H

#include <jansson.h>
#include <string.h>

#include "chain/job.h"
#include "config/coin.h"
#include "mining/firmware.h"
#include "net/connection.h"

/* Framing and JSON */

frame_fn frame_line;   /* a message ends with a newline */
frame_fn frame_object; /* a message ends with a newline, or with the bracket that closes its first bracket */

bool frame_is_blank(const char *text, size_t size);

/* Returns a new reference to the message, or NULL if it is not a JSON object or nests too deeply. Bytes that
 * are not valid UTF-8 are read as Latin-1. The error does not quote the message. */
[[nodiscard]] json_t *frame_parse(const char *text, size_t size, struct error *error);

/* `value` may be NULL. */
double json_get_positive_number(const json_t *value);      /* from a number or a string; 0 unless finite and positive */
const char *json_get_string_or_empty(const json_t *value); /* borrowed; "" unless `value` is a string */

/* Dialects */

/* How one coin's miners differ from standard Stratum V1. */
struct dialect {
	frame_fn *frame;                 /* for messages from miners */
	bool no_extranonce;              /* miners do not subscribe, and the coinbase is coinb1 followed by coinb2 */
	bool nonce_swapped;              /* the nonce is sent in the header's byte order */
	const struct firmware *firmware; /* applies to all of its miners; or NULL */

	/* Converts between the header's byte order and the wire's. It is its own inverse. */
	struct digest (*convert_prevhash)(const struct digest *prevhash);

	/* Writes the mining.notify parameters between ntime and clean_jobs, each followed by a comma. May be NULL. */
	void (*write_extra_params)(struct bytes *output, const struct job *job);

	/* Applies those parameters to a job whose standard parameters have been parsed. May be NULL. */
	bool (*parse_extra_params)(struct job *job, const json_t *params, struct error *error);
};

/* Selects the dialect of a server or a client. An algorithm that runs a program needs Dynamo's dialect, the only one
 * whose jobs carry it. Other algorithms use `configured`. */
const struct dialect *dialect_select(const struct algorithm *algorithm, enum coin_dialect configured);

/* Requests */

enum { REQUEST_ID_MAX = 63 };

/* A request's "id" as JSON text, for the response. Not terminated. */
struct request_id {
	unsigned char size;
	char text[REQUEST_ID_MAX];
};

/* Gives "null" if `message` is NULL, or its id is missing or longer than REQUEST_ID_MAX bytes. */
struct request_id request_get_id(const json_t *message);

/* Borrowed from the message, and not terminated. `text` is NULL if the parameter is missing or not a string. */
struct text_span {
	const char *text;
	size_t size;
};

enum { SUBMIT_USER, SUBMIT_JOB, SUBMIT_EXTRANONCE2, SUBMIT_NTIME, SUBMIT_NONCE, SUBMIT_VERSION, SUBMIT_FIELD_COUNT };

struct submit {
	struct request_id id;
	struct text_span fields[SUBMIT_FIELD_COUNT];
};

/* The hot path: parses mining.submit as real miners format it, without allocating. After false, use frame_parse and
 * submit_read. Whenever it returns true, they would give the same result. */
bool submit_scan(struct submit *submit, const char *text, size_t size);

/* Returns false if `message` is NULL or has another method. */
bool submit_read(struct submit *submit, const json_t *message);

/* Serialization */

static inline void write_text(struct bytes *output, const char *text)
{
	size_t size = strlen(text);

	memcpy(bytes_extend(output, size), text, size); /* NOLINT(bugprone-not-null-terminated-result) */
}

PRINTF_LIKE(2, 3) void write_format(struct bytes *output, const char *format, ...);
void write_hex(struct bytes *output, const void *bytes, size_t size);
void write_json(struct bytes *output, json_t *value); /* takes ownership of `value` */

enum error_code {
	CODE_OTHER = 20,
	CODE_STALE = 21,
	CODE_DUPLICATE = 22,
	CODE_LOW_DIFFICULTY = 23,
	CODE_UNAUTHORIZED = 24,
	CODE_NOT_SUBSCRIBED = 25,
};

/* Complete response lines. An error has `"result": false` and an error array, the only form that all miners parse. */
void write_true_result(struct bytes *output, const struct request_id *id);
void write_result(struct bytes *output, const struct request_id *id, json_t *result); /* takes ownership of `result` */
void write_error(struct bytes *output, const struct request_id *id, enum error_code code, const char *reason);

/* mining.notify */

/* One job, serialized once, so that each miner's message costs little more than a memcpy. Zeroed, it has no job. */
struct notify_message {
	struct job *job; /* holds a reference */

	/* The text that all miners share, after each of the parts that differ. */
	struct bytes after_job_id, after_coinb2, after_ntime;
};

/* The parts of mining.notify that differ between miners. */
struct notify_fields {
	uint32_t job_id, ntime;
	const uint8_t *extranonce; /* appended to coinb1 */
	size_t extranonce_size;
	const struct payee *payee;
	bool clean;
};

/* Adds a reference to `job`. If `job` is NULL, frees all that `message` holds. */
void notify_message_set_job(struct notify_message *message, struct job *job, const struct dialect *dialect);
void notify_message_write(const struct notify_message *message, struct bytes *output,
			  const struct notify_fields *fields);

/* Parses an upstream's `params` into a job with no extranonce. The caller owns one reference. NULL on failure. */
[[nodiscard]] struct job *notify_parse_job(const json_t *params, const struct algorithm *algorithm,
					   const struct dialect *dialect, struct error *error);

#endif
