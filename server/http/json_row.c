#include "http/json_row.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "http/json.h"
#include "http/public_json.h"

static void append_string(struct bytes *output, const char *string)
{
	bytes_append(output, string, strlen(string));
}

static void append_character(struct bytes *output, char character)
{
	*bytes_extend(output, 1) = (uint8_t)character;
}

static void append_quoted(struct bytes *output, const char *text, size_t length)
{
	uint8_t *quoted = bytes_extend(output, length + 2);

	quoted[0] = quoted[length + 1] = '"';
	memcpy(quoted + 1, text, length);
}

static void append_text(struct bytes *output, const char *text, const char *const *public_keys)
{
	const char *end = text; /* of the prefix that needs no escaping */

	while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
		end++;
	if (!*end && !public_keys) {
		append_quoted(output, text, (size_t)(end - text));
		return;
	}
	json_t *value = make_json_public(serialize_text(text), public_keys);
	char *encoded = check_allocation(json_dumps(value, JSON_ENCODE_ANY));

	append_string(output, encoded);
	free(encoded);
	json_decref(value);
}

static void append_count(struct bytes *output, uint64_t count)
{
	char digits[20], *end = digits + sizeof digits, *start = end;

	do
		*--start = (char)('0' + count % 10);
	while (count /= 10);
	bytes_append(output, start, (size_t)(end - start));
}

/* As in jansson's output, an integral value has a fraction, so that a client's parser gives a field one type. */
static void append_number(struct bytes *output, double number)
{
	char text[32];

	if (number >= 0 && number < 0x1p53 && number == floor(number)) {
		append_count(output, (uint64_t)number);
		append_string(output, ".0");
	} else if (isfinite(number)) {
		bytes_append(output, text, (size_t)snprintf(text, sizeof text, "%.17g", number));
		append_string(output, strpbrk(text, ".e") ? "" : ".0");
	} else {
		append_string(output, "null");
	}
}

static void append_value(struct bytes *output, const struct row_field *field, const char *const *public_keys)
{
	if (field->type == ROW_TEXT)
		append_text(output, field->text ? field->text : "", public_keys);
	else if (field->type == ROW_NUMBER)
		append_number(output, field->number);
	else if (field->type == ROW_UNSIGNED)
		append_count(output, field->count);
	else if (field->number > 0)
		append_count(output, (uint64_t)field->number);
	else
		append_string(output, "null");
}

void append_json_row(struct bytes *output, const struct row_field *fields, const char *const *public_keys)
{
	size_t field_count = 0;

	append_character(output, '{');
	for (const struct row_field *field = fields; field->key; field++) {
		if (public_keys && !is_public_key(field->key, public_keys))
			continue;
		if (field_count++)
			append_character(output, ',');
		append_quoted(output, field->key, strlen(field->key));
		append_character(output, ':');
		append_value(output, field, public_keys);
	}
	append_character(output, '}');
}
