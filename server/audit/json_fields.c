#include "audit/json_fields.h"

#include <math.h>
#include <stdlib.h>

#include "base/hex.h"

enum { INTEGER_DIGITS_MAX = 18 };

static bool is_space(char character)
{
	return character == ' ' || character == '\n' || character == '\r' || character == '\t';
}

const char *json_skip_space(const char *cursor, const char *end)
{
	while (cursor < end && is_space(*cursor))
		cursor++;
	return cursor;
}

/* `start` follows the opening quote. Returns the closing one, or `end`. */
static const char *find_string_end(const char *start, const char *end)
{
	for (const char *quote = start; (quote = memchr(quote, '"', (size_t)(end - quote))); quote++) {
		const char *escape = quote;

		while (escape > start && escape[-1] == '\\')
			escape--;
		if ((quote - escape) % 2 == 0)
			return quote;
	}
	return end;
}

/* Returns the end of the object or array at `cursor`, or `end`. */
static const char *skip_container(const char *cursor, const char *end)
{
	size_t depth = 0;

	do {
		if (*cursor == '"')
			cursor = find_string_end(cursor + 1, end);
		else if (*cursor == '{' || *cursor == '[')
			depth++;
		else if (*cursor == '}' || *cursor == ']')
			depth--;
	} while (cursor < end && ++cursor < end && depth);
	return cursor;
}

/* Requires cursor < end. Returns the first byte after the value that is not a space, or `end`. */
static const char *scan_value(struct json_field *field, const char *cursor, const char *end)
{
	const char *value_end = cursor;

	if (*cursor == '"') {
		value_end = find_string_end(cursor + 1, end);
		*field = (struct json_field){cursor + 1, (size_t)(value_end - cursor - 1), true};
		return value_end == end ? end : json_skip_space(value_end + 1, end);
	}
	if (*cursor == '{' || *cursor == '[')
		value_end = skip_container(cursor, end);
	else
		while (value_end < end && *value_end != ',' && *value_end != '}' && *value_end != ':' &&
		       !is_space(*value_end))
			value_end++;
	*field = (struct json_field){cursor, (size_t)(value_end - cursor), false};
	return json_skip_space(value_end, end);
}

bool json_field_equals(const struct json_field *field, const char *text)
{
	if (!field->text)
		return false;
	for (size_t i = 0; i < field->size; i++)
		if (field->text[i] != text[i] || !text[i])
			return false;
	return !text[field->size];
}

/* Returns the index of `key`, trying `first_index` first, or key_count. */
static size_t find_key(const struct json_field *key, const char *const *keys, size_t key_count, size_t first_index)
{
	for (size_t i = first_index; i < first_index + key_count; i++) {
		size_t index = i < key_count ? i : i - key_count;

		if (json_field_equals(key, keys[index]))
			return index;
	}
	return key_count;
}

enum json_scan_result json_scan_fields(struct json_field *fields, const char *const *keys, size_t key_count,
				       const char **cursor, const char *end)
{
	const char *next = json_skip_space(*cursor, end);
	size_t expected_index = 0;

	memset(fields, 0, key_count * sizeof *fields);
	for (char separator = '{'; next < end && *next == separator; separator = ',') {
		struct json_field key, value;

		next = json_skip_space(next + 1, end);
		if (next == end || (*next == '}' && separator == '{'))
			break;
		if (*next != '"')
			return JSON_INVALID;
		next = scan_value(&key, next, end);
		if (next < end && *next != ':')
			return JSON_INVALID;
		if (next == end || (next = json_skip_space(next + 1, end)) == end)
			break;
		next = scan_value(&value, next, end);
		size_t index = find_key(&key, keys, key_count, expected_index);

		if ((!value.size && !value.is_string) || (index < key_count && fields[index].text))
			return JSON_INVALID;
		if (index < key_count) {
			fields[index] = value;
			expected_index = index + 1;
		}
	}
	if (next == end)
		return JSON_INCOMPLETE;
	if (*next != '}' || next == json_skip_space(*cursor, end))
		return JSON_INVALID;
	*cursor = next + 1;
	return JSON_SCANNED;
}

bool json_field_get_text(const struct json_field *field, char *text, size_t size)
{
	if (!field->is_string || field->size >= size)
		return false;
	*(char *)mempcpy(text, field->text, field->size) = '\0';
	return strlen(text) == field->size;
}

bool json_field_get_hex(const struct json_field *field, void *bytes, size_t size)
{
	return field->is_string && field->size == 2 * size && hex_decode(bytes, size, field->text);
}

bool json_field_append_hex(const struct json_field *field, struct bytes *bytes)
{
	return json_field_get_hex(field, bytes_extend(bytes, field->size / 2), field->size / 2);
}

bool json_field_get_integer(const struct json_field *field, int64_t *number, int64_t min, int64_t max)
{
	if (!field->text)
		return false;
	bool has_zero_fraction = field->size > 2 && memcmp(field->text + field->size - 2, ".0", 2) == 0;
	size_t sign_size = *field->text == '-', size = field->size - (has_zero_fraction ? 2 : 0);
	int64_t magnitude = 0;

	if (size <= sign_size || size - sign_size > INTEGER_DIGITS_MAX)
		return false;
	for (size_t i = sign_size; i < size; i++) {
		if (field->text[i] < '0' || field->text[i] > '9')
			return false;
		magnitude = 10 * magnitude + (field->text[i] - '0');
	}
	*number = sign_size ? -magnitude : magnitude;
	return *number >= min && *number <= max;
}

bool json_field_get_number(const struct json_field *field, double *number)
{
	char *end;

	if (!field->size)
		return false;
	*number = strtod(field->text, &end);
	return end == field->text + field->size && isfinite(*number) && *number >= 0;
}
