/* Parses difficulties. An input has few distinct ones, and strtod takes as long as a sha256d hash. A zeroed cache is
 * empty. Use one for each thread. */
#ifndef ASSAY_AUDIT_DIFFICULTY_CACHE_H
#define ASSAY_AUDIT_DIFFICULTY_CACHE_H

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DIFFICULTY_CACHE_SIZE = 256, CACHED_DIFFICULTY_LENGTH_MAX = 31 };

struct difficulty_cache {
	struct cached_difficulty {
		char text[CACHED_DIFFICULTY_LENGTH_MAX];
		unsigned char length;
		double value;
	} entries[DIFFICULTY_CACHE_SIZE];
};

/* Returns 0 unless the `length` bytes of `text` are a finite number above 0. The next byte must not continue it. */
static inline double parse_difficulty(struct difficulty_cache *cache, const char *text, size_t length)
{
	size_t hash = 0;
	char *end;

	for (size_t i = 0; i < length; i++)
		hash = 31 * hash + (unsigned char)text[i];
	struct cached_difficulty *entry = &cache->entries[hash % DIFFICULTY_CACHE_SIZE];

	if (!length || (entry->length == length && memcmp(entry->text, text, length) == 0))
		return length ? entry->value : 0;
	double value = strtod(text, &end);

	if (end != text + length || !isfinite(value) || value <= 0)
		return 0;
	if (length <= sizeof entry->text) {
		memcpy(entry->text, text, length);
		entry->length = (unsigned char)length;
		entry->value = value;
	}
	return value;
}

#endif
