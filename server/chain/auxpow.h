/* Merged mining (AuxPoW): the parent coinbase's commitment to auxiliary blocks, and the proof that each chain verifies.
 *
 * The auxiliary block IDs are leaves of a merkle tree. A leaf's index is a function of its chain ID and the tree's
 * nonce, so a parent block cannot commit to two blocks of one chain. Any thread may call these functions. */
#ifndef ASSAY_CHAIN_AUXPOW_H
#define ASSAY_CHAIN_AUXPOW_H

#include "chain/job.h"

enum { AUXPOW_DEPTH_MAX = 16 }; /* a chain ID has 16 bits */

struct auxpow_leaf {
	uint32_t chain_id;
	struct digest id; /* the auxiliary block's, in header order */
};

struct auxpow_tree {
	unsigned depth; /* the tree has 2^depth leaves */
	uint32_t nonce;
};

/* Selects the smallest tree with distinct leaf indices. Returns false if two chain IDs have the same low 16 bits. */
bool auxpow_plan_tree(struct auxpow_tree *tree, const struct auxpow_leaf *leaves, size_t count);

/* Appends AUXPOW_COMMITMENT_SIZE bytes for the parent's coinbase script: fa be 6d 6d, the root with its most
 * significant byte first, then the leaf count and the nonce as little-endian 32-bit integers. */
void auxpow_write_commitment(struct bytes *commitment, const struct auxpow_tree *tree, const struct auxpow_leaf *leaves,
			     size_t count);

/* The parts of the parent block that a proof contains. All are borrowed; `coinbase` has no witness. */
struct auxpow_parent {
	const struct header *header;
	const uint8_t *coinbase;
	size_t coinbase_size;
	const struct digest *merkle_branch;
	size_t merkle_branch_length;
};

/* Bytes in a proof besides the parent's coinbase: a block ID, two merkle branches with their indices, and a header. */
enum { AUXPOW_OVERHEAD_MAX = 32 + (1 + 32 * MERKLE_BRANCH_MAX + 4) + (1 + 32 * AUXPOW_DEPTH_MAX + 4) + 80 };

/* Returns the size of the proof that starts at `bytes`, or 0 if auxpow_write_proof cannot have written it. */
size_t auxpow_get_proof_size(const uint8_t bytes[static COINBASE_MAX + AUXPOW_OVERHEAD_MAX]);

/* Appends the serialized AuxPoW of leaves[index], which follows the header in a block. */
void auxpow_write_proof(struct bytes *proof, const struct auxpow_tree *tree, const struct auxpow_leaf *leaves,
			size_t count, size_t index, const struct auxpow_parent *parent);

#endif
