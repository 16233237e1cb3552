/* An output script (scriptPubKey), stored by value. */
#ifndef ASSAY_BASE_SCRIPT_H
#define ASSAY_BASE_SCRIPT_H

#include "base/hex.h"

enum {
	SCRIPT_MAX = 83,   /* bytes */
	ADDRESS_MAX = 127, /* characters, excluding the terminator */
};

struct script {
	uint8_t size;
	uint8_t bytes[SCRIPT_MAX];
};

/* Returns false if `hex` is null, invalid, or encodes more than SCRIPT_MAX bytes. */
static inline bool script_parse(struct script *script, const char *hex)
{
	size_t size = hex ? strlen(hex) / 2 : 0;

	*script = (struct script){.size = (uint8_t)size};
	return size <= SCRIPT_MAX && hex_parse(script->bytes, size, hex);
}

static inline bool script_equal(const struct script *a, const struct script *b)
{
	return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

#endif
