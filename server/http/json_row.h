/* Writes a flat JSON object directly, for a document with so many rows that allocating jansson's values would take most
 * of its time. Each type of field has the value that the corresponding function in json.h gives. Any thread. */
#ifndef ASSAY_HTTP_JSON_ROW_H
#define ASSAY_HTTP_JSON_ROW_H

#include "base/bytes.h"

enum row_field_type { ROW_TEXT, ROW_NUMBER, ROW_TIME, ROW_UNSIGNED };

struct row_field {
	const char *key; /* needs no escaping; NULL terminates an array of fields */
	enum row_field_type type;
	union {
		const char *text;
		double number; /* or a time */
		uint64_t count;
	};
};

/* `public_keys` has the effect that it has in make_json_public. */
void append_json_row(struct bytes *output, const struct row_field *fields, const char *const *public_keys);

#endif
