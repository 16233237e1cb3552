/* Detects repeated proof-of-work digests by 71 of their bits, in 13 to 26 bytes each. Among a billion distinct digests,
 * the chance that any is mistaken for a repeat is 1 in 4,700.
 *
 * Threads may use different shards at the same time. */
#ifndef ASSAY_AUDIT_FINGERPRINT_SET_H
#define ASSAY_AUDIT_FINGERPRINT_SET_H

#include <stddef.h>

#include "base/types.h"

enum { FINGERPRINT_SHARD_COUNT = 128 };

struct digest_fingerprint {
	uint64_t key; /* not 0 */
	unsigned shard;
};

/* A target constrains the most significant bytes, so this takes the others. */
static inline struct digest_fingerprint get_fingerprint(const struct digest *digest)
{
	uint64_t key;

	memcpy(&key, digest->bytes, sizeof key);
	return (struct digest_fingerprint){key ? key : 1, digest->bytes[sizeof key] % FINGERPRINT_SHARD_COUNT};
}

struct fingerprint_set *fingerprint_set_create(void);
void fingerprint_set_free(struct fingerprint_set *set);

bool fingerprint_set_add(struct fingerprint_set *set,
			 struct digest_fingerprint fingerprint); /* false if it is present */

/* Call this about FINGERPRINT_PREFETCH_DISTANCE additions ahead: a large set is bound by cache misses. */
enum { FINGERPRINT_PREFETCH_DISTANCE = 12 };
void fingerprint_set_prefetch(const struct fingerprint_set *set, struct digest_fingerprint fingerprint);

#endif
