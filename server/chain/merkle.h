/* Bitcoin's merkle tree: a level with an odd node count repeats its last node. Digests are in header order. */
#ifndef ASSAY_CHAIN_MERKLE_H
#define ASSAY_CHAIN_MERKLE_H

#include <stddef.h>

#include "base/types.h"

/* Writes the siblings of leaves[leaf_index] to `branch`, from the leaves upward, and returns their count. Overwrites
 * `leaves`, whose capacity must be leaf_count + 1, and stores the root in leaves[0]. Any thread may call it. */
size_t merkle_compute_branch(struct digest *branch, struct digest *leaves, size_t leaf_count, size_t leaf_index);

#endif
