#include "config/json_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static constexpr size_t JSON_FILE_BYTES_MAX = 1 << 20;

static bool is_after_comma(const char *text, size_t offset)
{
	while (offset > 0 && isspace((unsigned char)text[offset - 1]))
		offset--;
	return offset > 0 && text[offset - 1] == ',';
}

/* `offset` is the last byte that the parser consumed. Jansson's own message would quote the nearby text. */
static const char *describe_syntax_error(const char *text, size_t offset)
{
	if (text[offset] == '/' || text[offset] == '#')
		return "JSON has no comments; remove this one";
	if ((text[offset] == '}' || text[offset] == ']') && is_after_comma(text, offset))
		return "JSON allows no comma after the last item; remove the trailing comma";
	if (text[offset] == '\'' || (unsigned char)text[offset] >= 0x80)
		return "JSON needs straight double quotes (\") around keys and strings, and ASCII whitespace between "
		       "them";
	if (offset > 0 && text[offset - 1] == '\\')
		return "invalid escape sequence; write a backslash as \\\\";
	return "invalid JSON; check for a missing comma, colon, bracket or double quote";
}

static const char *describe_parse_error(const json_error_t *parse_error, const char *text, size_t size)
{
	if (json_error_code(parse_error) == json_error_invalid_utf8 || memchr(text, 0, size))
		return "invalid UTF-8; save the file as UTF-8";
	switch (json_error_code(parse_error)) {
	case json_error_duplicate_key:
		return "duplicate key; remove one";
	case json_error_premature_end_of_input:
		return "unexpected end of file; check for a missing closing bracket or double quote";
	case json_error_numeric_overflow:
		return "number out of range";
	default:
		return describe_syntax_error(text, parse_error->position > 0 ? (size_t)parse_error->position - 1 : 0);
	}
}

json_t *json_file_parse(const char *text, size_t size, struct error *error)
{
	json_error_t parse_error;

	if (size >= 3 && skip_byte_order_mark(text) != text) {
		text += 3;
		size -= 3;
	}
	if (size == 0) {
		error_set(error, "the file is empty");
		return nullptr;
	}
	json_t *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &parse_error);

	if (!root)
		error_set(error, "line %d, column %d: %s", parse_error.line, parse_error.column,
			  describe_parse_error(&parse_error, text, size));
	return root;
}

json_t *json_file_load(const char *path, struct error *error)
{
	char *text = allocate_array(JSON_FILE_BYTES_MAX + 1, 1);
	FILE *file = fopen(path, "re");
	size_t size = file ? fread(text, 1, JSON_FILE_BYTES_MAX + 1, file) : 0;
	json_t *root = nullptr;

	if (!file || ferror(file))
		error_set(error, "cannot read the file: %s", strerror(errno));
	else if (size > JSON_FILE_BYTES_MAX)
		error_set(error, "the file is over 1 MB, the maximum size");
	else
		root = json_file_parse(text, size, error);
	if (file)
		fclose(file);
	free(text);
	return root;
}
