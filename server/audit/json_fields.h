/* Finds named members of a JSON object without allocating, for inputs of millions of objects, on which jansson would
 * take several times as long as the hashing. It checks the syntax of the outer object only. Thread-safe. */
#ifndef ASSAY_AUDIT_JSON_FIELDS_H
#define ASSAY_AUDIT_JSON_FIELDS_H

#include <stddef.h>
#include <stdint.h>

#include "base/bytes.h"

/* A value, borrowed and not terminated. A string is without its quotes, and its escapes are not decoded. */
struct json_field {
	const char *text; /* nullptr if the member is absent */
	size_t size;
	bool is_string;
};

enum json_scan_result { JSON_SCANNED, JSON_INCOMPLETE, JSON_INVALID };

/* Scans the object at *cursor, and advances *cursor past it. Sets fields[i] to the value of keys[i]. A repeated key
 * is invalid. It is fastest if the members are in the order of `keys`. A null byte must follow, at or after `end`. */
enum json_scan_result json_scan_fields(struct json_field *fields, const char *const *keys, size_t key_count,
				       const char **cursor, const char *end);

const char *json_skip_space(const char *cursor, const char *end);

/* Each returns false if the field is absent or has another type. A number may be in quotes. */
bool json_field_equals(const struct json_field *field, const char *text); /* a string or a literal */
[[nodiscard]] bool json_field_get_text(const struct json_field *field, char *text, size_t size); /* if it fits */
[[nodiscard]] bool json_field_get_hex(const struct json_field *field, void *bytes, size_t size); /* of exactly `size` */
[[nodiscard]] bool json_field_append_hex(const struct json_field *field, struct bytes *bytes);
[[nodiscard]] bool json_field_get_integer(const struct json_field *field, int64_t *number, int64_t min, int64_t max);
[[nodiscard]] bool json_field_get_number(const struct json_field *field, double *number); /* finite, and at least 0 */

#endif
