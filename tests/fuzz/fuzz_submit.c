/* For each input that submit_scan accepts, frame_parse and submit_read must give the same id and fields. */
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "sv1/codec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_span_equal(struct text_span a, struct text_span b)
{
	return a.text && b.text ? a.size == b.size && memcmp(a.text, b.text, a.size) == 0 : a.text == b.text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct submit scanned, parsed;
	struct error error;

	if (!submit_scan(&scanned, (const char *)data, size))
		return 0;
	json_t *message = frame_parse((const char *)data, size, &error);
	bool is_submit = submit_read(&parsed, message);

	assert(is_submit);
	assert(is_span_equal((struct text_span){scanned.id.text, scanned.id.size},
			     (struct text_span){parsed.id.text, parsed.id.size}));
	for (size_t i = 0; i < SUBMIT_FIELD_COUNT; i++)
		assert(is_span_equal(scanned.fields[i], parsed.fields[i]));
	json_decref(message);
	return 0;
}
