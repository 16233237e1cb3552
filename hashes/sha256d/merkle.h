/* Double SHA-256 for transactions and merkle trees, on every coin. The functions are thread-safe and do not
 * allocate. Digests are in internal byte order, the reverse of RPC hex. */
#ifndef ASSAY_HASHES_SHA256D_MERKLE_H
#define ASSAY_HASHES_SHA256D_MERKLE_H

#include <stddef.h>

#include "hashes/sha256d/merkle_leaf.h"

void sha256d(struct digest *digest, const void *data, size_t size);

/* Sets parents[i] to the hash of children[2i] followed by children[2i + 1], for `count` parents. `parents` may alias
 * `children`. */
void merkle_hash_pairs(struct digest *parents, const struct digest *children, size_t count);

/* Computes one root per leaf. Consecutive leaves with the same `branch` pointer are hashed in parallel. */
void merkle_compute_roots(struct digest *roots, const struct merkle_leaf *leaves, size_t count);

#endif
