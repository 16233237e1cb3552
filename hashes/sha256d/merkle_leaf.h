/* The input of a merkle root computation, shared by merkle.h and the CPU back ends. */
#ifndef ASSAY_HASHES_SHA256D_MERKLE_LEAF_H
#define ASSAY_HASHES_SHA256D_MERKLE_LEAF_H

#include <stddef.h>

#include "base/types.h"

/* A coinbase transaction and its merkle branch of branch_size digests. Both are borrowed. */
struct merkle_leaf {
	const uint8_t *coinbase;
	size_t coinbase_size;
	const struct digest *branch;
	size_t branch_size;
};

#endif
