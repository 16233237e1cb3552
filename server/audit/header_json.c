#include "audit/header_json.h"

#include "audit/json_fields.h"
#include "base/hex.h"
#include "hashes/sha256d/merkle.h"

enum {
	KEY_HEADER,
	KEY_DIFFICULTY,
	KEY_HASH,
	KEY_VERSION,
	KEY_MERKLE_ROOT,
	KEY_TIME,
	KEY_NONCE,
	KEY_BITS,
	KEY_PREVHASH,
	KEY_AUXPOW,
	KEY_RESULT,
	KEY_COUNT
};

static const char *const keys[KEY_COUNT] = {"header", "difficulty", "hash", "version",           "merkleroot",
					    "time",   "nonce",      "bits", "previousblockhash", "auxpow",
					    "result"};

static bool read_reversed(uint8_t *bytes, size_t size, const struct json_field *fields, size_t key, struct error *error)
{
	uint8_t reversed[sizeof(struct digest)];

	if (!json_field_get_hex(&fields[key], reversed, size))
		return fail(error, "\"%s\" must be a string of %zu hex digits", keys[key], 2 * size);
	for (size_t i = 0; i < size; i++)
		bytes[i] = reversed[size - 1 - i];
	return true;
}

static bool read_word(uint8_t *bytes, const struct json_field *fields, size_t key, struct error *error)
{
	int64_t number;

	if (!json_field_get_integer(&fields[key], &number, INT32_MIN, UINT32_MAX))
		return fail(error, "\"%s\" must be a 32-bit integer", keys[key]);
	store_le32(bytes, (uint32_t)number);
	return true;
}

/* A block's ID is its sha256d on most chains, and its proof-of-work digest on the others. */
static bool has_id(struct header_json_parser *parser, const struct header *header, const struct digest *id)
{
	struct digest digest;

	sha256d(&digest, header, sizeof *header);
	if (!digest_equal(&digest, id))
		scratch_hash_headers(&parser->scratch, parser->algorithm, &digest, header, 1);
	return digest_equal(&digest, id);
}

/* Its "difficulty" is the network's, rounded and in other units, so the target is that of "bits". */
static bool read_rpc_header(struct header_json_parser *parser, struct header *header, const struct json_field *fields,
			    struct error *error)
{
	uint8_t *bytes = header->bytes;
	struct digest id;

	*header = (struct header){};
	if (fields[KEY_AUXPOW].text)
		return fail(error,
			    "the block is merge-mined, so its proof of work is in its parent's header; give that");
	if (!read_word(bytes + HEADER_VERSION, fields, KEY_VERSION, error) ||
	    (fields[KEY_PREVHASH].text &&
	     !read_reversed(bytes + HEADER_PREVHASH, sizeof id, fields, KEY_PREVHASH, error)) ||
	    !read_reversed(bytes + HEADER_MERKLE_ROOT, sizeof id, fields, KEY_MERKLE_ROOT, error) ||
	    !read_word(bytes + HEADER_NTIME, fields, KEY_TIME, error) ||
	    !read_reversed(bytes + HEADER_NBITS, sizeof(uint32_t), fields, KEY_BITS, error) ||
	    !read_word(bytes + HEADER_NONCE, fields, KEY_NONCE, error))
		return false;
	return !fields[KEY_HASH].text || (read_reversed(id.bytes, sizeof id, fields, KEY_HASH, error) &&
					  (has_id(parser, header, &id) ||
					   fail(error, "the header that the fields give does not have this \"hash\"")));
}

static bool read_object(struct header_json_parser *parser, struct header_list *list, struct json_field *fields,
			struct error *error)
{
	struct json_field result = fields[KEY_RESULT];
	const struct json_field *hex = &fields[KEY_HEADER], *difficulty_field = &fields[KEY_DIFFICULTY];
	struct header header;
	double difficulty = 0;

	if (!hex->text && result.is_string)
		hex = &result;
	else if (!hex->text && result.text &&
		 json_scan_fields(fields, keys, KEY_COUNT, &result.text, result.text + result.size) != JSON_SCANNED)
		return fail(error, "the reply's \"result\" is neither a header nor a block");
	if (!hex->text && !fields[KEY_MERKLE_ROOT].text)
		return fail(error, "the object has neither \"header\" nor the fields of getblockheader");
	if (hex->text && difficulty_field->text) {
		difficulty = parse_difficulty(&list->difficulty_cache, difficulty_field->text, difficulty_field->size);
		if (difficulty <= 0)
			return fail(error, "\"difficulty\" must be a number above 0");
	}
	if (hex->text ? !parse_header_hex(&header, hex->text, hex->size, error)
		      : !read_rpc_header(parser, &header, fields, error))
		return false;
	header_list_add(list, &header, difficulty);
	return true;
}

static void count_lines(struct header_list *list, const char *text, const char *end)
{
	for (; (text = memchr(text, '\n', (size_t)(end - text))); text++)
		list->line_count++;
}

static void start_skipping(struct header_json_parser *parser, struct header_list *list, const char *message)
{
	struct error error;

	error_set(&error, "%s", message);
	header_list_add_error(list, &error);
	parser->is_skipping = true;
	parser->is_at_line_start = false;
}

static void read_punctuation(struct header_json_parser *parser, struct header_list *list, char character)
{
	bool is_space = character == ' ' || character == '\t' || character == '\r';

	list->line_count += character == '\n';
	parser->is_at_line_start = character == '\n' || (parser->is_at_line_start && is_space);
	if (parser->is_skipping || is_space || character == '\n' || character == ',')
		return;
	if (character == '[')
		parser->array_depth++;
	else if (character == ']' && parser->array_depth)
		parser->array_depth--;
	else
		start_skipping(parser, list, "expected a JSON object");
}

const char *header_json_parse(struct header_json_parser *parser, struct header_list *list, const char *text,
			      const char *end, bool is_exhausted)
{
	struct json_field fields[KEY_COUNT];
	struct error error;

	for (const char *start = text; text < end;) {
		if (*text != '{' || (parser->is_skipping && !parser->is_at_line_start)) {
			read_punctuation(parser, list, *text++);
			continue;
		}
		const char *object_end = text;
		enum json_scan_result result = json_scan_fields(fields, keys, KEY_COUNT, &object_end, end);

		if (result == JSON_INCOMPLETE && (!is_exhausted || text != start))
			break;
		if (result != JSON_SCANNED) {
			start_skipping(parser, list,
				       result == JSON_INVALID ? "the object is not valid JSON"
							      : "the object is truncated, or larger than 2 MiB");
			text = result == JSON_INVALID ? text + 1 : end;
			count_lines(list, object_end, text);
			continue;
		}
		parser->is_skipping = false;
		if (!read_object(parser, list, fields, &error))
			header_list_add_error(list, &error);
		count_lines(list, text, object_end);
		text = object_end;
	}
	return text;
}

void header_json_finish(struct header_json_parser *parser, struct header_list *list)
{
	if (parser->array_depth && !parser->is_skipping)
		start_skipping(parser, list, "the input is truncated: its array does not end");
}
