#include "http/json.h"

#include <math.h>

#include "base/error.h"
#include "base/hex.h"
#include "base/memory.h"
#include "base/text.h"

json_t *serialize_text(const char *text)
{
	char escaped[2 * sizeof(struct error)];

	text_escape(escaped, sizeof escaped, text ? text : "");
	return json_string(escaped);
}

json_t *serialize_number(double number)
{
	return isfinite(number) ? json_real(number) : json_null();
}

json_t *serialize_time(double time)
{
	return time > 0 ? json_integer((json_int_t)time) : json_null();
}

json_t *serialize_count(uint64_t count)
{
	return json_integer((json_int_t)count);
}

json_t *serialize_hex(const uint8_t *bytes, size_t size)
{
	char *hex = allocate_array(2 * size + 1, 1);

	hex_encode(hex, bytes, size);
	json_t *text = json_string(hex);

	free(hex);
	return text;
}

json_t *serialize_object(const struct json_member *members)
{
	json_t *object = json_object();

	for (; members->key; members++)
		json_object_set_new_nocheck(object, members->key, members->value);
	return object;
}

static int append_chunk(const char *text, size_t size, void *output)
{
	return evbuffer_add(output, text, size);
}

void append_json(struct evbuffer *output, json_t *value)
{
	json_dump_callback(value, append_chunk, output, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}
