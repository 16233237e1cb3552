/* A growable scratch buffer for hashing on the CPU. A zeroed struct scratch is empty. It is not thread-safe: use one
 * per thread. */
#ifndef ASSAY_HASHES_SCRATCH_H
#define ASSAY_HASHES_SCRATCH_H

#include "hashes/algorithm.h"

struct scratch {
	void *memory;
	size_t size;
};

void scratch_clear(struct scratch *scratch); /* frees the buffer; `scratch` remains usable */

/* Returns a buffer for `count` hashes on the best CPU path. `scratch` owns it, and the next call may invalidate it. */
void *scratch_reserve(struct scratch *scratch, const struct algorithm *algorithm, size_t count);

/* Writes the digests of `count` headers, using the best CPU path. */
void scratch_hash_headers(struct scratch *scratch, const struct algorithm *algorithm, struct digest *digests,
			  const struct header *headers, size_t count);

#endif
