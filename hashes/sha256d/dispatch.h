/* The CPU back ends for batched double SHA-256, and the selection among them. All functions are thread-safe. */
#ifndef ASSAY_HASHES_SHA256D_DISPATCH_H
#define ASSAY_HASHES_SHA256D_DISPATCH_H

#include "hashes/algorithm.h"
#include "hashes/sha256d/merkle_leaf.h"
#include "hashes/sha256d/search.h"

struct sha256d_backend {
	size_t width; /* maximum `count` for hash_headers and compute_roots */
	void (*hash_headers)(struct digest *digests, const struct header *headers, size_t count);
	void (*compute_roots)(struct digest *roots, const struct merkle_leaf *leaves, size_t count); /* one branch */
	void (*search_nonces)(struct hits *hits, const struct sha256d_work *work, uint32_t first, uint32_t count);
};

DECLARE_PATH_SYMBOLS(struct sha256d_backend, sha256d_lanes);
extern const struct sha256d_backend sha256d_sha_ni; /* x86 SHA extensions */

/* Returns the fastest back end on `path` when `count` hashes remain. */
const struct sha256d_backend *sha256d_select_backend(enum cpu_path path, size_t count);

/* Rolls the lowest bits of the search's version_mask, giving at most SHA256D_VERSIONS_MAX versions. */
void sha256d_prepare_work(struct sha256d_work *work, const struct search *search);

/* The message schedule, plus round constants, of the padding block of a 64-byte message. sha256d_select_backend
 * initializes it. */
extern uint32_t sha256_pair_padding[64];

static inline size_t sha256_count_blocks(size_t size)
{
	return (size + 8) / 64 + 1;
}

/* Returns 64-byte block `block` of the padded coinbase, in place or assembled in `buffer`. Blocks past the end are
 * zero. */
static inline const uint8_t *get_coinbase_block(uint8_t buffer[64], const struct merkle_leaf *leaf, size_t block)
{
	size_t offset = 64 * block, size = leaf->coinbase_size;

	if (offset + 64 <= size)
		return leaf->coinbase + offset;
	memset(buffer, 0, 64);
	if (offset < size)
		memcpy(buffer, leaf->coinbase + offset, size - offset);
	if (offset <= size)
		buffer[size - offset] = 0x80;
	if (block + 1 == sha256_count_blocks(size)) {
		store_be32(buffer + 56, (uint32_t)((uint64_t)size >> 29));
		store_be32(buffer + 60, (uint32_t)(size << 3));
	}
	return buffer;
}

#endif
