#include "audit/header_list.h"

#include <ctype.h>
#include <strings.h>

#include "base/hex.h"
#include "base/memory.h"

/* In hex digits. A coinbase's input follows the header, a transaction count of up to 5 bytes, a version, and up to 4
 * bytes of witness marker or time. */
enum { COINBASE_INPUT_OFFSET_MIN = HEADER_DIGITS + 8, COINBASE_INPUT_OFFSET_MAX = COINBASE_INPUT_OFFSET_MIN + 18 };

void header_list_add(struct header_list *list, const struct header *header, double difficulty)
{
	RESERVE_ARRAY(list->entries, list->capacity, list->count + 1);
	list->entries[list->count++] = (struct listed_header){*header, difficulty, list->line_count};
}

void header_list_add_error(struct header_list *list, const struct error *error)
{
	RESERVE_ARRAY(list->errors, list->error_capacity, list->error_count + 1);
	list->errors[list->error_count++] = (struct line_error){list->line_count, format_string("%s", error->text)};
}

void header_list_reset(struct header_list *list)
{
	while (list->error_count)
		free(list->errors[--list->error_count].message);
	list->count = list->line_count = 0;
	list->raw_headers = nullptr;
}

void header_list_clear(struct header_list *list)
{
	header_list_reset(list);
	free(list->entries);
	free(list->errors);
}

/* Returns the offset of the coinbase's input count and null outpoint, or 0. */
static size_t find_coinbase_input(const char *text, size_t length)
{
	static const char input[] = "010000000000000000000000000000000000000000000000000000000000000000ffffffff";

	for (size_t offset = COINBASE_INPUT_OFFSET_MIN; offset <= COINBASE_INPUT_OFFSET_MAX; offset += 2)
		if (offset + strlen(input) <= length && strncasecmp(text + offset, input, strlen(input)) == 0)
			return offset;
	return 0;
}

bool is_block_hex(const char *text, size_t length)
{
	return find_coinbase_input(text, length);
}

bool parse_header_hex(struct header *header, const char *text, size_t length, struct error *error)
{
	if (length >= 2 && strncasecmp(text, "0x", 2) == 0) {
		text += 2;
		length -= 2;
	}
	if (length == HEADER_DIGITS && hex_decode(header, sizeof *header, text))
		return true;
	for (size_t i = 0; i < length; i++)
		if (!isxdigit((unsigned char)text[i]))
			return fail(error, "character %zu of the header is not a hex digit, at \"%.*s\"", i + 1,
				    length - i < 12 ? (int)(length - i) : 12, text + i);
	size_t input_offset = find_coinbase_input(text, length);

	/* An AuxPoW starts with the parent's coinbase, without the transaction count, whose size is odd. */
	if (input_offset && input_offset % 4 == 0)
		return fail(error,
			    "the block is merge-mined, so its proof of work is in its parent's header; give that");
	return (input_offset && hex_decode(header, sizeof *header, text)) ||
	       fail(error, "a header is %d hex digits, not %zu", HEADER_DIGITS, length);
}

bool has_hex_run(const char *text, const char *end, size_t digit_count)
{
	size_t run_length = 0;

	for (; text < end && run_length < digit_count; text++)
		run_length = isxdigit((unsigned char)*text) ? run_length + 1 : 0;
	return run_length == digit_count;
}
