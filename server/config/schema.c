#include "config/schema.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static constexpr size_t FIELDS_MAX = 64;
static constexpr size_t WORD_MAX = 32;

/* The case-insensitive Levenshtein distance between the first WORD_MAX bytes of each string. */
static size_t compute_edit_distance(const char *input, const char *choice)
{
	size_t width = strnlen(choice, WORD_MAX), row[WORD_MAX + 1];

	for (size_t j = 0; j <= width; j++)
		row[j] = j;
	for (size_t i = 0; i < WORD_MAX && input[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < width; j++) {
			size_t substitution_cost = diagonal + (tolower((unsigned char)input[i]) != choice[j]);
			size_t insertion_or_deletion_cost = MIN(row[j], row[j + 1]) + 1;

			diagonal = row[j + 1];
			row[j + 1] = MIN(substitution_cost, insertion_or_deletion_cost);
		}
	}
	return row[width];
}

bool append_suggestion(struct error *error, const char *input, const char *const *choices, size_t count)
{
	const char *nearest = nullptr;
	size_t min_distance = strlen(input) > 3 ? 3 + strlen(input) / 12 : 2;

	for (size_t i = 0; i < count; i++) {
		size_t distance = compute_edit_distance(input, choices[i]);

		/* The first letter is rarely mistyped, so it breaks a tie. */
		if (distance < min_distance ||
		    (nearest && distance == min_distance && tolower((unsigned char)*input) == *choices[i])) {
			min_distance = distance;
			nearest = choices[i];
		}
	}
	if (nearest)
		return fail(error, "%s; did you mean \"%s\"?", error->text, nearest);
	for (size_t i = 0; i < count; i++)
		error_set(error, "%s%s %s", error->text, i ? "," : "; choose from", choices[i]);
	return false;
}

bool schema_fail(struct schema_reader *reader, const char *format, ...)
{
	struct error reason;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason.text, sizeof reason.text, format, arguments);
	va_end(arguments);
	if (!reader->key_path[0])
		return fail(reader->error, "%s", reason.text);
	return fail(reader->error, "\"%s\" %s", reader->key_path + (reader->key_path[0] == '.'), reason.text);
}

size_t schema_push_key(struct schema_reader *reader, const char *format, ...)
{
	size_t path_length = strlen(reader->key_path);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reader->key_path + path_length, sizeof reader->key_path - path_length, format, arguments);
	va_end(arguments);
	return path_length;
}

void schema_pop_key(struct schema_reader *reader, size_t path_length)
{
	reader->key_path[path_length] = '\0';
}

static char *copy_trimmed(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	size_t length = strlen(text);

	while (length > 0 && isspace((unsigned char)text[length - 1]))
		length--;
	return check_allocation(strndup(text, length));
}

bool schema_read_value(struct schema_reader *reader, const struct schema_field *field, void *value, json_t *json)
{
	if (!field->type->parse)
		return field->type->read(reader, field, value, json);
	if (json_is_object(json) || json_is_array(json))
		return schema_fail(reader, "is an array or an object; expected a single value");
	char *text = json_is_string(json) ? copy_trimmed(json_string_value(json))
					  : check_allocation(json_dumps(json, JSON_ENCODE_ANY));
	bool ok = field->type->parse(reader, field, value, text);

	free(text);
	return ok;
}

static bool read_field(struct schema_reader *reader, const struct schema_field *field, void *owner, json_t *json)
{
	size_t path_length = schema_push_key(reader, ".%s", field->key);
	void *value = (char *)owner + field->offset;
	bool ok = true;

	if (json && !json_is_null(json)) {
		ok = schema_read_value(reader, field, value, json);
	} else if (field->required) {
		ok = schema_fail(reader, "is missing; expected %s", field->required);
	} else if (field->default_json) {
		json_t *default_json = check_allocation(json_loads(field->default_json, JSON_DECODE_ANY, nullptr));

		ok = schema_read_value(reader, field, value, default_json);
		json_decref(default_json);
	}
	schema_pop_key(reader, path_length);
	return ok;
}

/* Stores `json` in `field_values`, at the index of the field named `key`. */
static bool match_key(struct schema_reader *reader, const struct schema_section *section, json_t **field_values,
		      const char *key, json_t *json)
{
	const char *keys[FIELDS_MAX];
	size_t count = 0;

	for (; section->fields[count].key; count++) {
		keys[count] = section->fields[count].key;
		if (strcasecmp(keys[count], key) != 0)
			continue;
		if (field_values[count])
			return schema_fail(reader, "is specified twice; remove one");
		field_values[count] = json;
		return true;
	}
	schema_fail(reader, "is not a setting");
	return append_suggestion(reader->error, key, keys, count);
}

static bool match_keys(struct schema_reader *reader, const struct schema_section *section, json_t **field_values,
		       json_t *object)
{
	const char *raw_key;
	json_t *json;

	json_object_foreach (object, raw_key, json) {
		char *key = copy_trimmed(raw_key);
		/* A malformed key such as "password: secret" must not put the secret in the message. */
		size_t path_length = schema_push_key(reader, ".%.*s", (int)strcspn(key, ":=@"), key);
		bool ok = match_key(reader, section, field_values, key, json);

		schema_pop_key(reader, path_length);
		free(key);
		if (!ok)
			return false;
	}
	return true;
}

bool schema_read(struct schema_reader *reader, const struct schema_section *section, void *value, json_t *json)
{
	json_t *field_values[FIELDS_MAX] = {};

	if (json_is_string(json))
		field_values[0] = json;
	else if (!json_is_object(json))
		return schema_fail(reader, "must be an object, such as {\"%s\": ...}", section->fields[0].key);
	else if (!match_keys(reader, section, field_values, json))
		return false;
	for (size_t i = 0; section->fields[i].key; i++)
		if (!read_field(reader, &section->fields[i], value, field_values[i]))
			return false;
	return !section->finalize || section->finalize(reader, value);
}

void schema_release(const struct schema_section *section, void *value)
{
	for (const struct schema_field *field = section->fields; field->key; field++)
		if (field->type->release)
			field->type->release(field, (char *)value + field->offset);
}

static bool is_field_equal(const struct schema_field *field, const void *owner_a, const void *owner_b)
{
	const char *a = (const char *)owner_a + field->offset, *b = (const char *)owner_b + field->offset;

	return field->type->equal ? field->type->equal(field, a, b) : memcmp(a, b, field->size) == 0;
}

bool schema_equal(const struct schema_section *section, const void *a, const void *b)
{
	for (const struct schema_field *field = section->fields; field->key; field++)
		if (!is_field_equal(field, a, b))
			return false;
	return true;
}

static bool has_reloadable_field(const struct schema_section *section)
{
	for (const struct schema_field *field = section->fields; field->key; field++)
		if (field->reloadable)
			return true;
	return false;
}

void schema_reload(const struct schema_section *section, void *current, const void *updated, const char *key_prefix,
		   void (*report_ignored)(void *context, const char *key_path), void *context)
{
	for (const struct schema_field *field = section->fields; field->key; field++) {
		char *destination = (char *)current + field->offset;
		const char *source = (const char *)updated + field->offset;
		char *key_path = format_string("%s%s%s", key_prefix, *key_prefix ? "." : "", field->key);

		if (field->reloadable) {
			memcpy(destination, source, field->size);
			if (field->type == &type_object_list)
				memcpy((char *)current + field->count_offset,
				       (const char *)updated + field->count_offset, sizeof(size_t));
		} else if (field->type == &type_object && has_reloadable_field(field->section)) {
			schema_reload(field->section, destination, source, key_path, report_ignored, context);
		} else if (!is_field_equal(field, current, updated)) {
			report_ignored(context, key_path);
		}
		free(key_path);
	}
}

size_t schema_count_items(const json_t *json)
{
	return json_is_array(json) ? json_array_size(json) : 1;
}

bool schema_read_items(struct schema_reader *reader, const struct schema_field *item, void *values, json_t *json)
{
	bool ok = true;

	if (!json_is_array(json))
		return schema_read_value(reader, item, values, json);
	for (size_t i = 0; ok && i < json_array_size(json); i++) {
		size_t path_length = schema_push_key(reader, "[%zu]", i);

		ok = schema_read_value(reader, item, (char *)values + i * item->size, json_array_get(json, i));
		schema_pop_key(reader, path_length);
	}
	return ok;
}

static bool read_object(struct schema_reader *reader, const struct schema_field *field, void *value, json_t *json)
{
	return schema_read(reader, field->section, value, json);
}

static bool read_optional_object(struct schema_reader *reader, const struct schema_field *field, void *value,
				 json_t *json)
{
	json_t *defaults = check_allocation(json_object());
	bool ok = json_is_false(json) || read_object(reader, field, value, json_is_true(json) ? defaults : json);

	json_decref(defaults);
	return ok;
}

static bool read_object_list(struct schema_reader *reader, const struct schema_field *field, void *value, json_t *json)
{
	const struct schema_field item = {
		.type = &type_object, .section = field->section, .size = field->section->size};
	size_t count = schema_count_items(json), capacity = field->size / item.size;

	if (count > capacity)
		return schema_fail(reader, "has %zu items; the maximum is %zu", count, capacity);
	memcpy((char *)value - field->offset + field->count_offset, &count, sizeof count);
	return schema_read_items(reader, &item, value, json);
}

static void release_objects(const struct schema_field *field, void *value)
{
	for (size_t offset = 0; offset < field->size; offset += field->section->size)
		schema_release(field->section, (char *)value + offset);
}

/* The unused items of a list are zeroed, so this also compares the counts. */
static bool are_objects_equal(const struct schema_field *field, const void *a, const void *b)
{
	for (size_t offset = 0; offset < field->size; offset += field->section->size)
		if (!schema_equal(field->section, (const char *)a + offset, (const char *)b + offset))
			return false;
	return true;
}

const struct field_type type_object = {.read = read_object, .release = release_objects, .equal = are_objects_equal};
const struct field_type type_optional_object = {
	.read = read_optional_object, .release = release_objects, .equal = are_objects_equal};
const struct field_type type_object_list = {
	.read = read_object_list, .release = release_objects, .equal = are_objects_equal};
