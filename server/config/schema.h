/* A schema is a table that maps a JSON object to a struct. Parsing, defaults, error messages, reloading and freeing all
 * follow from that table. Thread-safe.
 *
 * Parsing accepts unambiguous variations: keys in any case, surrounding whitespace, a quoted number, null for an unset
 * value, and a single item for a list. An error message names the key. It quotes no string that could be a secret. */
#ifndef ASSAY_CONFIG_SCHEMA_H
#define ASSAY_CONFIG_SCHEMA_H

#include <jansson.h>

#include "base/memory.h"

struct schema_reader {
	const char *base_directory; /* of relative paths; null for the working directory */
	char key_path[128];         /* of the value being read, such as nodes[1].url */
	struct error *error;
};

struct schema_field;

struct field_type {
	/* Exactly one is set. `parse` receives a scalar as text, without surrounding whitespace. */
	bool (*parse)(struct schema_reader *reader, const struct schema_field *field, void *value, const char *text);
	bool (*read)(struct schema_reader *reader, const struct schema_field *field, void *value, json_t *json);

	/* Optional. Both must accept zeroed values. Without `equal`, values are compared bytewise. */
	void (*release)(const struct schema_field *field, void *value);
	bool (*equal)(const struct schema_field *field, const void *a, const void *b);
};

struct schema_field {
	const char *key;
	size_t offset, size; /* of the member in the enclosing struct */
	const struct field_type *type;
	const char *default_json; /* if null, an unset value stays zero */
	const char *required;     /* if not null, the key is required, and this describes its value */
	bool reloadable;          /* a change takes effect without a restart */

	double min, max;                      /* the range of a number, or of a string's length in bytes */
	const char *const *choices;           /* an enum's names by value; null-terminated */
	const struct schema_section *section; /* of an object, or of a list's items */
	size_t count_offset;                  /* of a list's size_t item count in the enclosing struct */
};

#define MEMBER(owner, member) \
	.offset = offsetof(struct owner, member), .size = sizeof(typeof(((struct owner *)0)->member))

/* The member's name is the JSON key, so renaming the member changes the file format. */
#define FIELD(owner, member, field_type) .key = #member, MEMBER(owner, member), .type = &(field_type)

struct schema_section {
	size_t size;

	/* At most 64, terminated by a null key. A string in place of the object sets the first field. */
	const struct schema_field *fields;

	/* Optional. Validates the fields against each other, and sets the defaults that depend on other fields. */
	bool (*finalize)(struct schema_reader *reader, void *value);
};

extern const struct field_type type_object;
extern const struct field_type type_optional_object; /* an object, true for its defaults, or false to leave it zeroed */
extern const struct field_type type_object_list;     /* a fixed-capacity array of objects */

/* `value` must be zeroed. Call schema_release afterwards, even on failure. */
[[nodiscard]] bool schema_read(struct schema_reader *reader, const struct schema_section *section, void *value,
			       json_t *json);
void schema_release(const struct schema_section *section, void *value);

bool schema_equal(const struct schema_section *section, const void *a, const void *b);

/* Shallow-copies the reloadable fields of `updated` into `current`, including those of nested objects. Calls
 * `report_ignored` for each other field that differs. `key_prefix` is the path of the section's own key, or "". */
void schema_reload(const struct schema_section *section, void *current, const void *updated, const char *key_prefix,
		   void (*report_ignored)(void *context, const char *key_path), void *context);

/* The remaining functions are for field types and `finalize` callbacks. */

/* Sets the reader's error to the quoted key path followed by the message. Returns false. */
PRINTF_LIKE(2, 3) bool schema_fail(struct schema_reader *reader, const char *format, ...);

/* Appends to the key path. Returns the previous length, which schema_pop_key restores. */
PRINTF_LIKE(2, 3) size_t schema_push_key(struct schema_reader *reader, const char *format, ...);
void schema_pop_key(struct schema_reader *reader, size_t path_length);

[[nodiscard]] bool schema_read_value(struct schema_reader *reader, const struct schema_field *field, void *value,
				     json_t *json);

/* Reads a JSON array, or a single item, into schema_count_items(json) elements of item->size bytes. */
size_t schema_count_items(const json_t *json);
[[nodiscard]] bool schema_read_items(struct schema_reader *reader, const struct schema_field *item, void *values,
				     json_t *json);

/* Appends the choice nearest to `input` to the message in `error`, or all choices if none is near. Returns false. */
bool append_suggestion(struct error *error, const char *input, const char *const *choices, size_t count);

#endif
