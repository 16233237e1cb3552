#include "node/reply_json.h"

#include <ctype.h>
#include <string.h>

enum { REWRITTEN_BYTES_MAX = 16 << 20 };

/* Copies the text for jansson, with replacements. */
struct reply_rewriter {
	const char *copied, *cursor, *end; /* the text before `copied` is in `output` */
	struct bytes output;
	size_t value_count, depth;
	bool is_in_result;
	struct transaction_list *transactions;
};

/* Replaces the text from `start` to the cursor. */
static void replace_text(struct reply_rewriter *rewriter, const char *start, const char *replacement)
{
	bytes_append(&rewriter->output, rewriter->copied, (size_t)(start - rewriter->copied));
	bytes_append(&rewriter->output, replacement, strlen(replacement));
	rewriter->copied = rewriter->cursor;
}

static bool is_token(const char *start, const char *end, const char *token)
{
	return (size_t)(end - start) == strlen(token) && memcmp(start, token, strlen(token)) == 0;
}

/* Returns the position after the closing quote, or `end`. */
static const char *skip_string(const char *cursor, const char *end)
{
	for (const char *quote; (quote = memchr(cursor, '"', (size_t)(end - cursor))); cursor = quote + 1) {
		const char *escapes = quote;

		while (escapes > cursor && escapes[-1] == '\\')
			escapes--;
		if ((quote - escapes) % 2 == 0)
			return quote + 1;
	}
	return end;
}

static void read_string(struct reply_rewriter *rewriter)
{
	const char *start = rewriter->cursor - 1;

	rewriter->cursor = skip_string(rewriter->cursor, rewriter->end);
	const char *after = rewriter->cursor;

	while (after < rewriter->end && isspace((unsigned char)*after))
		after++;
	if (after == rewriter->end || *after++ != ':')
		return;
	if (rewriter->depth == 1)
		rewriter->is_in_result = is_token(start, rewriter->cursor, "\"result\"");
	if (!rewriter->transactions || rewriter->depth != 2 || !rewriter->is_in_result ||
	    !is_token(start, rewriter->cursor, "\"transactions\""))
		return;
	const char *array_end = transaction_list_scan(rewriter->transactions, after, rewriter->end);

	rewriter->transactions = nullptr; /* a duplicate key is left to jansson */
	if (!array_end)
		return;
	rewriter->cursor = array_end;
	replace_text(rewriter, after, "null");
}

static void read_number(struct reply_rewriter *rewriter)
{
	static const char int64_max[] = "9223372036854775807";
	const char *start = rewriter->cursor - 1;
	bool is_integer = true;

	for (; rewriter->cursor < rewriter->end && *rewriter->cursor && strchr("0123456789.eE+-", *rewriter->cursor);
	     rewriter->cursor++)
		is_integer &= isdigit((unsigned char)*rewriter->cursor) != 0;
	size_t digit_count = (size_t)(rewriter->cursor - start);

	if (is_integer && (digit_count > strlen(int64_max) ||
			   (digit_count == strlen(int64_max) && memcmp(start, int64_max, digit_count) > 0)))
		replace_text(rewriter, rewriter->cursor, ".0");
}

static void read_token(struct reply_rewriter *rewriter)
{
	char first = *rewriter->cursor++;
	bool is_opening = first == '[' || first == '{';

	rewriter->value_count += is_opening || first == ',';
	rewriter->depth += (size_t)(is_opening - (first == ']' || first == '}'));
	if (first == '"')
		read_string(rewriter);
	else if (isdigit((unsigned char)first))
		read_number(rewriter);
}

static size_t get_rewritten_size(const struct reply_rewriter *rewriter)
{
	return rewriter->output.size + (size_t)(rewriter->cursor - rewriter->copied);
}

json_t *reply_json_parse(struct transaction_list *transactions, const char *text, size_t size, size_t value_count_max,
			 struct error *error)
{
	if (!size) {
		error_set(error, "it is empty");
		return nullptr;
	}
	struct reply_rewriter rewriter = {text, text, text + size, .transactions = transactions};
	json_error_t json_error;
	json_t *json = nullptr;

	while (rewriter.cursor < rewriter.end && rewriter.value_count <= value_count_max &&
	       get_rewritten_size(&rewriter) <= REWRITTEN_BYTES_MAX)
		read_token(&rewriter);
	if (rewriter.value_count > value_count_max) {
		error_set(error, "it has more than %zu JSON values", value_count_max);
	} else if (get_rewritten_size(&rewriter) > REWRITTEN_BYTES_MAX) {
		error_set(error, "it has more than %d bytes besides well-formed transactions", REWRITTEN_BYTES_MAX);
	} else {
		replace_text(&rewriter, rewriter.cursor, "");
		json = json_loadb((const char *)rewriter.output.data, rewriter.output.size, 0, &json_error);
		if (!json)
			error_set(error, "%s", json_error.text);
	}
	bytes_clear(&rewriter.output);
	return json;
}
