#include "chain/merkle.h"

#include "hashes/sha256d/merkle.h"

size_t merkle_compute_branch(struct digest *branch, struct digest *leaves, size_t leaf_count, size_t leaf_index)
{
	size_t depth = 0;

	for (; leaf_count > 1; leaf_index /= 2) {
		leaves[leaf_count] = leaves[leaf_count - 1];
		branch[depth++] = leaves[leaf_index ^ 1];
		leaf_count = (leaf_count + 1) / 2;
		merkle_hash_pairs(leaves, leaves, leaf_count);
	}
	return depth;
}
