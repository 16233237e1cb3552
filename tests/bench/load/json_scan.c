#include "json_scan.h"

#include <stdlib.h>
#include <string.h>

static const char *skip_space(const char *cursor)
{
	while (*cursor == ' ' || *cursor == '\t' || *cursor == '\r')
		cursor++;
	return cursor;
}

static const char *find_string_end(const char *cursor)
{
	while (*(cursor = strchrnul(cursor + 1, '"')) && cursor[-1] == '\\')
		continue;
	return cursor;
}

/* Returns the comma, colon, closing bracket or NUL that follows the value at `cursor`. */
static const char *find_value_end(const char *cursor)
{
	for (int depth = 0; *cursor; cursor++) {
		if (*cursor == '"' && !*(cursor = find_string_end(cursor)))
			break;
		depth += (*cursor == '[' || *cursor == '{') - (*cursor == ']' || *cursor == '}');
		if (depth < 0 || (depth == 0 && (*cursor == ',' || *cursor == ':')))
			break;
	}
	return cursor;
}

bool json_scan_equals(const char *value, const char *string)
{
	size_t size = strlen(string);

	return value && *value == '"' && strncmp(value + 1, string, size) == 0 && value[size + 1] == '"';
}

const char *json_scan_get_member(const char *object, const char *key)
{
	if (!object || *object != '{')
		return nullptr;
	const char *cursor = object;

	do {
		const char *name = skip_space(cursor + 1), *colon = find_value_end(name);

		if (*colon != ':')
			return nullptr;
		if (json_scan_equals(name, key))
			return skip_space(colon + 1);
		cursor = find_value_end(colon + 1);
	} while (*cursor == ',');
	return nullptr;
}

const char *json_scan_get_next_item(const char *item)
{
	const char *end = item ? find_value_end(item) : "";

	return *end == ',' ? skip_space(end + 1) : nullptr;
}

const char *json_scan_get_item(const char *array, int index)
{
	const char *item = array && *array == '[' ? skip_space(array + 1) : "]";

	if (*item == ']')
		return nullptr;
	while (index-- > 0)
		item = json_scan_get_next_item(item);
	return item;
}

double json_scan_get_number(const char *value)
{
	return value ? strtod(value, nullptr) : 0;
}

void json_scan_copy_string(char *out, size_t size, const char *string)
{
	const char *text = string && *string == '"' ? string + 1 : "";
	size_t length = strcspn(text, "\"\\");

	*(char *)mempcpy(out, text, length < size ? length : size - 1) = '\0';
}
