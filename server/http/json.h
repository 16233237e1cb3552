/* JSON values from C values that jansson could reject. Each function returns a new reference. Any thread. */
#ifndef ASSAY_HTTP_JSON_H
#define ASSAY_HTTP_JSON_H

#include <event2/buffer.h>
#include <jansson.h>
#include <stdint.h>

json_t *serialize_text(const char *text); /* `text` is untrusted, so it is escaped as for the log; NULL is empty */
json_t *serialize_number(double number);  /* null if not finite */
json_t *serialize_time(double time);      /* Unix time in integer seconds; null for 0 */
json_t *serialize_count(uint64_t count);
json_t *serialize_hex(const uint8_t *bytes, size_t size);

struct json_member {
	const char *key; /* ASCII; NULL terminates an array of members */
	json_t *value;
};

json_t *serialize_object(const struct json_member *members); /* takes ownership of the values */

void append_json(struct evbuffer *output, json_t *value); /* takes ownership of `value` */

#endif
