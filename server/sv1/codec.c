#include "sv1/codec.h"

#include <math.h>
#include <openssl/asn1.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/hex.h"
#include "base/memory.h"
#include "base/target.h"
#include "base/text.h"

/* Framing and JSON */

enum { JSON_DEPTH_MAX = 16 };

size_t frame_line(const char *text, size_t size)
{
	const char *newline = memchr(text, '\n', size);

	return newline ? (size_t)(newline - text) + 1 : 0;
}

/* Tracks only brackets and strings. Returns the offset after the bracket that closes the first one, or 0. */
static size_t find_closing_bracket(int *max_depth, const char *text, size_t size)
{
	bool in_string = false;
	int depth = 0;

	*max_depth = 0;
	for (size_t offset = 0; offset < size; offset++) {
		if (text[offset] == '"')
			in_string = !in_string;
		else if (in_string)
			offset += text[offset] == '\\';
		else if (text[offset] == '{' || text[offset] == '[')
			*max_depth += depth++ == *max_depth;
		else if ((text[offset] == '}' || text[offset] == ']') && --depth <= 0)
			return offset + 1;
	}
	return 0;
}

size_t frame_object(const char *text, size_t size)
{
	int max_depth;
	size_t line_size = frame_line(text, size),
	       object_size = find_closing_bracket(&max_depth, text, line_size ? line_size : size);

	return object_size ? object_size : line_size;
}

bool frame_is_blank(const char *text, size_t size)
{
	while (size && strchr(" \t\r\n", *text))
		text++, size--;
	return size == 0;
}

/* jansson ends a reason by quoting the input, which may be a password. */
static int get_reason_length(const json_error_t *error)
{
	const char *quotation = strstr(error->text, " near ");

	return (int)(quotation ? (size_t)(quotation - error->text) : strlen(error->text));
}

/* Reads each byte that is not part of a UTF-8 character as Latin-1, the same in every message that repeats it. */
static json_t *parse_invalid_utf8(const char *text, size_t size, json_error_t *error)
{
	struct bytes converted = {};

	for (size_t offset = 0; offset < size;) {
		const uint8_t *next = (const uint8_t *)text + offset;
		unsigned long code_point;
		int length = UTF8_getc(next, (int)(size - offset), &code_point);

		if (length > 0)
			bytes_append(&converted, next, (size_t)length);
		else
			UTF8_putc(bytes_extend(&converted, 2), 2, *next);
		offset += length > 0 ? (size_t)length : 1;
	}
	json_t *message = json_loadb((const char *)converted.data, converted.size, 0, error);

	bytes_clear(&converted);
	return message;
}

json_t *frame_parse(const char *text, size_t size, struct error *error)
{
	json_error_t parse_error;
	int max_depth;

	find_closing_bracket(&max_depth, text, size);
	if (max_depth > JSON_DEPTH_MAX) {
		error_set(error, "the message nests deeper than %d levels", JSON_DEPTH_MAX);
		return nullptr;
	}
	json_t *message = json_loadb(text, size, 0, &parse_error);

	if (!message && json_error_code(&parse_error) == json_error_invalid_utf8)
		message = parse_invalid_utf8(text, size, &parse_error);
	if (json_is_object(message))
		return message;
	error_set(error, "the message is not a JSON object: %.*s", message ? INT_MAX : get_reason_length(&parse_error),
		  message ? "it is an array" : parse_error.text);
	json_decref(message);
	return nullptr;
}

double json_get_positive_number(const json_t *value)
{
	double number = json_is_string(value) ? strtod(json_string_value(value), nullptr) : json_number_value(value);

	return isfinite(number) && number > 0 ? number : 0;
}

const char *json_get_string_or_empty(const json_t *value)
{
	return json_is_string(value) ? json_string_value(value) : "";
}

/* Dialects */

enum { DYNAMO_PROGRAM_INDEX = 8, DYNAMO_BLOCK_VERSION = 0x40 };

static struct digest swap_word_bytes(const struct digest *prevhash)
{
	struct digest swapped;

	for (size_t offset = 0; offset < sizeof swapped; offset += 4)
		store_be32(swapped.bytes + offset, load_le32(prevhash->bytes + offset));
	return swapped;
}

static const struct dialect standard_dialect = {
	.frame = frame_line,
	.convert_prevhash = swap_word_bytes,
};

static void replace_character(char *text, size_t size, char from, char to)
{
	for (size_t offset = 0; offset < size; offset++)
		if (text[offset] == from)
			text[offset] = to;
}

/* Each Dynamo job carries the hash program, with "$" for each newline. A normalized program needs no JSON escapes. */
static void write_dynamo_program(struct bytes *output, const struct job *job)
{
	const char *program = job->algorithm->program ? job->algorithm->program : "";
	size_t size = strlen(program);

	bytes_append(output, "\"", 1);
	replace_character(memcpy(bytes_extend(output, size), program, size), size, '\n', '$');
	bytes_append(output, "\",", 2);
}

/* Dynamo miners ignore the version and the merkle branch, so an upstream may send any value for them. */
static bool parse_dynamo_program(struct job *job, const json_t *params, struct error *error)
{
	char *program =
		check_allocation(strdup(json_get_string_or_empty(json_array_get(params, DYNAMO_PROGRAM_INDEX))));

	replace_character(program, strlen(program), '$', '\n');
	job->algorithm = job->algorithm->load_program(program, error);
	job->version = DYNAMO_BLOCK_VERSION;
	job->merkle_branch_length = 0;
	free(program);
	return job->algorithm != nullptr;
}

static const struct firmware dynamo_firmware = {
	.name = "a Dynamo miner", .max_coinbase_size = 4096, .truncates_difficulty = true};

static const struct dialect dynamo_dialect = {
	.frame = frame_object,
	.no_extranonce = true,
	.nonce_swapped = true,
	.firmware = &dynamo_firmware,
	.convert_prevhash = digest_reverse,
	.write_extra_params = write_dynamo_program,
	.parse_extra_params = parse_dynamo_program,
};

const struct dialect *dialect_select(const struct algorithm *algorithm, enum coin_dialect configured)
{
	return algorithm->load_program || configured == DIALECT_DYNAMO ? &dynamo_dialect : &standard_dialect;
}

/* Requests */

enum { ID_DIGITS_MAX = 18 }; /* a longer integer may overflow, which jansson rejects */
enum { SEEN_ID = 1, SEEN_METHOD = 2, SEEN_PARAMS = 4, SEEN_ALL = 7 };

struct submit_scanner {
	const char *cursor, *end;
};

static inline void skip_whitespace(struct submit_scanner *scanner)
{
	while (scanner->cursor < scanner->end &&
	       (*scanner->cursor == ' ' || *scanner->cursor == '\n' || *scanner->cursor == '\r'))
		scanner->cursor++;
}

static inline bool scan_token(struct submit_scanner *scanner, const char *token)
{
	size_t size = strlen(token);

	skip_whitespace(scanner);
	if ((size_t)(scanner->end - scanner->cursor) < size || memcmp(scanner->cursor, token, size) != 0)
		return false;
	scanner->cursor += size;
	return true;
}

/* Accepts only printable ASCII without escapes, which JSON decoding leaves unchanged. */
static inline bool scan_string(struct submit_scanner *scanner, struct text_span *string)
{
	if (!scan_token(scanner, "\""))
		return false;
	const char *cursor = scanner->cursor;

	while (cursor < scanner->end && (signed char)*cursor >= ' ' && *cursor != '"' && *cursor != '\\')
		cursor++;
	if (cursor == scanner->end || *cursor != '"')
		return false;
	*string = (struct text_span){scanner->cursor, (size_t)(cursor - scanner->cursor)};
	scanner->cursor = cursor + 1;
	return true;
}

static inline bool scan_integer(struct submit_scanner *scanner)
{
	const char *start = scanner->cursor;

	while (scanner->cursor < scanner->end && *scanner->cursor >= '0' && *scanner->cursor <= '9')
		scanner->cursor++;
	return scanner->cursor - start == 1 ||
	       (scanner->cursor > start && scanner->cursor - start <= ID_DIGITS_MAX && *start != '0');
}

static inline bool scan_id(struct submit_scanner *scanner, struct request_id *id)
{
	struct text_span string;

	skip_whitespace(scanner);
	const char *start = scanner->cursor;

	if (!(start < scanner->end && *start == '"' ? scan_string(scanner, &string) : scan_integer(scanner)) ||
	    scanner->cursor - start > REQUEST_ID_MAX)
		return false;
	id->size = (unsigned char)(scanner->cursor - start);
	memcpy(id->text, start, id->size);
	return true;
}

static inline bool scan_params(struct submit_scanner *scanner, struct text_span *fields)
{
	size_t count = 0;

	fields[SUBMIT_VERSION] = (struct text_span){};
	if (!scan_token(scanner, "["))
		return false;
	do {
		if (count == SUBMIT_FIELD_COUNT || !scan_string(scanner, &fields[count++]))
			return false;
	} while (scan_token(scanner, ","));
	return count > SUBMIT_NONCE && scan_token(scanner, "]");
}

static inline bool scan_member(struct submit_scanner *scanner, struct submit *submit, unsigned *seen_members)
{
	struct text_span ignored;

	if (scan_token(scanner, "\"id\":"))
		return *seen_members |= SEEN_ID, scan_id(scanner, &submit->id);
	if (scan_token(scanner, "\"method\":"))
		return *seen_members |= SEEN_METHOD, scan_token(scanner, "\"mining.submit\"");
	if (scan_token(scanner, "\"params\":"))
		return *seen_members |= SEEN_PARAMS, scan_params(scanner, submit->fields);
	return scan_token(scanner, "\"jsonrpc\":") && scan_string(scanner, &ignored);
}

bool submit_scan(struct submit *submit, const char *text, size_t size)
{
	struct submit_scanner scanner = {text, text + size};
	unsigned seen_members = 0;

	if (!scan_token(&scanner, "{"))
		return false;
	do {
		if (!scan_member(&scanner, submit, &seen_members))
			return false;
	} while (scan_token(&scanner, ","));
	if (!scan_token(&scanner, "}"))
		return false;
	skip_whitespace(&scanner);
	return seen_members == SEEN_ALL && scanner.cursor == scanner.end;
}

bool submit_read(struct submit *submit, const json_t *message)
{
	const char *method = json_string_value(json_object_get(message, "method"));

	if (!method || strcmp(method, "mining.submit") != 0)
		return false;
	submit->id = request_get_id(message);
	for (size_t i = 0; i < SUBMIT_FIELD_COUNT; i++) {
		const json_t *item = json_array_get(json_object_get(message, "params"), i);

		submit->fields[i] = (struct text_span){json_string_value(item), json_string_length(item)};
	}
	return true;
}

struct request_id request_get_id(const json_t *message)
{
	struct request_id id;
	size_t size =
		json_dumpb(json_object_get(message, "id"), id.text, sizeof id.text, JSON_ENCODE_ANY | JSON_COMPACT);

	if (size == 0 || size > sizeof id.text)
		return (struct request_id){4, "null"};
	id.size = (unsigned char)size;
	return id;
}

/* Serialization */

void write_format(struct bytes *output, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int size = vasprintf(&text, format, arguments);
	va_end(arguments);
	write_text(output, check_allocation(size < 0 ? nullptr : text));
	free(text);
}

void write_hex(struct bytes *output, const void *bytes, size_t size)
{
	hex_encode((char *)bytes_extend(output, 2 * size + 1), bytes, size);
	output->size--;
}

static void write_hex_uint32(struct bytes *output, uint32_t value)
{
	uint8_t bytes[4];

	store_be32(bytes, value);
	write_hex(output, bytes, sizeof bytes);
}

static int append_chunk(const char *chunk, size_t size, void *output)
{
	bytes_append(output, chunk, size);
	return 0;
}

void write_json(struct bytes *output, json_t *value)
{
	json_dump_callback(check_allocation(value), append_chunk, output, JSON_ENCODE_ANY | JSON_COMPACT);
	json_decref(value);
}

static inline void write_response_prefix(struct bytes *output, const struct request_id *id)
{
	write_text(output, "{\"id\":");
	bytes_append(output, id->text, id->size);
}

void write_true_result(struct bytes *output, const struct request_id *id)
{
	write_response_prefix(output, id);
	write_text(output, ",\"result\":true,\"error\":null}\n");
}

void write_result(struct bytes *output, const struct request_id *id, json_t *result)
{
	write_response_prefix(output, id);
	write_text(output, ",\"result\":");
	write_json(output, result);
	write_text(output, ",\"error\":null}\n");
}

void write_error(struct bytes *output, const struct request_id *id, enum error_code code, const char *reason)
{
	char escaped[512];

	text_escape(escaped, sizeof escaped, reason);
	json_t *error = json_pack("[isn]", (int)code, escaped);

	write_response_prefix(output, id);
	write_text(output, ",\"result\":false,\"error\":");
	write_json(output, error ? error : json_pack("[isn]", (int)code, "Refused"));
	write_text(output, "}\n");
}

/* mining.notify */

static void write_prevhash_and_coinb1(struct bytes *output, const struct job *job, const struct dialect *dialect)
{
	struct digest prevhash = dialect->convert_prevhash(&job->prevhash);

	write_text(output, "\",\"");
	write_hex(output, &prevhash, sizeof prevhash);
	write_text(output, "\",\"");
	write_hex(output, job->coinb1.data, job->coinb1.size);
}

static void write_branch_version_and_nbits(struct bytes *output, const struct job *job)
{
	write_text(output, "\",[");
	for (size_t i = 0; i < job->merkle_branch_length; i++) {
		write_text(output, i ? ",\"" : "\"");
		write_hex(output, &job->merkle_branch[i], sizeof job->merkle_branch[i]);
		write_text(output, "\"");
	}
	write_format(output, "],\"%08x\",\"%08x\",\"", job->version, job->nbits);
}

void notify_message_set_job(struct notify_message *message, struct job *job, const struct dialect *dialect)
{
	struct job *previous_job = message->job;

	message->job = job ? job_ref(job) : nullptr;
	job_unref(previous_job);
	bytes_clear(&message->after_job_id);
	bytes_clear(&message->after_coinb2);
	bytes_clear(&message->after_ntime);
	if (!job)
		return;
	write_prevhash_and_coinb1(&message->after_job_id, job, dialect);
	write_branch_version_and_nbits(&message->after_coinb2, job);
	write_text(&message->after_ntime, "\",");
	if (dialect->write_extra_params)
		dialect->write_extra_params(&message->after_ntime, job);
}

void notify_message_write(const struct notify_message *message, struct bytes *output,
			  const struct notify_fields *fields)
{
	uint8_t coinb2[COINBASE_MAX];

	write_text(output, "{\"id\":null,\"method\":\"mining.notify\",\"params\":[\"");
	write_hex_uint32(output, fields->job_id);
	bytes_append(output, message->after_job_id.data, message->after_job_id.size);
	write_hex(output, fields->extranonce, fields->extranonce_size);
	write_text(output, "\",\"");
	write_hex(output, coinb2, (size_t)(job_write_coinb2(message->job, coinb2, fields->payee) - coinb2));
	bytes_append(output, message->after_coinb2.data, message->after_coinb2.size);
	write_hex_uint32(output, fields->ntime);
	bytes_append(output, message->after_ntime.data, message->after_ntime.size);
	write_text(output, fields->clean ? "true]}\n" : "false]}\n");
}

static const char *get_string_item(const json_t *params, size_t index)
{
	return json_string_value(json_array_get(params, index));
}

static bool parse_hex_uint32(uint32_t *value, const char *text)
{
	return text && hex_parse_uint32(value, text, strlen(text));
}

static bool parse_merkle_branch(struct job *job, const json_t *branch)
{
	job->merkle_branch_length = json_array_size(branch);
	if (!json_is_array(branch) || job->merkle_branch_length > MERKLE_BRANCH_MAX)
		return false;
	for (size_t i = 0; i < job->merkle_branch_length; i++)
		if (!hex_parse(&job->merkle_branch[i], sizeof job->merkle_branch[i], get_string_item(branch, i)))
			return false;
	return true;
}

static bool parse_standard_params(struct job *job, const json_t *params, struct error *error)
{
	if (!hex_parse(&job->prevhash, sizeof job->prevhash, get_string_item(params, 1)))
		return fail(error, "mining.notify: bad previous block hash; prevhash must be 64 hex digits");
	if (!bytes_append_hex(&job->coinb1, get_string_item(params, 2)) ||
	    !bytes_append_hex(&job->variants->coinb2_prefix, get_string_item(params, 3)))
		return fail(error, "mining.notify: coinb1 and coinb2 must be hex strings");
	if (!parse_merkle_branch(job, json_array_get(params, 4)))
		return fail(error, "mining.notify: merkle_branch must be an array of at most %d hashes",
			    MERKLE_BRANCH_MAX);
	if (!parse_hex_uint32(&job->version, get_string_item(params, 5)) ||
	    !parse_hex_uint32(&job->nbits, get_string_item(params, 6)) ||
	    !parse_hex_uint32(&job->ntime, get_string_item(params, 7)) ||
	    !target_from_nbits(&job->block_target, job->nbits))
		return fail(error, "mining.notify: version, nbits or ntime is not a valid 32-bit hex value");
	return true;
}

struct job *notify_parse_job(const json_t *params, const struct algorithm *algorithm, const struct dialect *dialect,
			     struct error *error)
{
	struct job *job = job_create();

	job->algorithm = algorithm;
	if (!parse_standard_params(job, params, error) ||
	    (dialect->parse_extra_params && !dialect->parse_extra_params(job, params, error))) {
		job_unref(job);
		return nullptr;
	}
	job->prevhash = dialect->convert_prevhash(&job->prevhash);
	return job;
}
