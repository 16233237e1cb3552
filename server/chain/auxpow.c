#include "chain/auxpow.h"

#include "base/memory.h"
#include "chain/merkle.h"
#include "chain/output.h"
#include "hashes/sha256d/merkle.h"

static uint32_t advance_lcg(uint32_t state)
{
	return state * 1103515245 + 12345;
}

static size_t get_leaf_index(const struct auxpow_tree *tree, uint32_t chain_id)
{
	return advance_lcg(advance_lcg(tree->nonce) + chain_id) % ((size_t)1 << tree->depth);
}

static bool has_distinct_indices(const struct auxpow_tree *tree, const struct auxpow_leaf *leaves, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < i; j++)
			if (get_leaf_index(tree, leaves[i].chain_id) == get_leaf_index(tree, leaves[j].chain_id))
				return false;
	return true;
}

/* The nonce adds the same offset to every leaf index, so only a deeper tree resolves a collision. */
bool auxpow_plan_tree(struct auxpow_tree *tree, const struct auxpow_leaf *leaves, size_t count)
{
	for (*tree = (struct auxpow_tree){}; tree->depth <= AUXPOW_DEPTH_MAX; tree->depth++)
		if (has_distinct_indices(tree, leaves, count))
			return true;
	return false;
}

static struct digest compute_root_and_branch(struct digest branch[AUXPOW_DEPTH_MAX], const struct auxpow_tree *tree,
					     const struct auxpow_leaf *leaves, size_t count, size_t leaf_index)
{
	size_t size = (size_t)1 << tree->depth;
	struct digest *row = allocate_array(size + 1, sizeof *row);

	for (size_t i = 0; i < count; i++)
		row[get_leaf_index(tree, leaves[i].chain_id)] = leaves[i].id;
	merkle_compute_branch(branch, row, size, leaf_index);
	struct digest root = row[0];

	free(row);
	return root;
}

void auxpow_write_commitment(struct bytes *commitment, const struct auxpow_tree *tree, const struct auxpow_leaf *leaves,
			     size_t count)
{
	static const uint8_t magic[] = {0xfa, 0xbe, 'm', 'm'};
	struct digest branch[AUXPOW_DEPTH_MAX], root = compute_root_and_branch(branch, tree, leaves, count, 0),
						reversed_root = digest_reverse(&root);

	bytes_append(commitment, magic, sizeof magic);
	bytes_append(commitment, &reversed_root, sizeof reversed_root);
	bytes_append_le(commitment, (uint64_t)1 << tree->depth, 4);
	bytes_append_le(commitment, tree->nonce, 4);
}

static void append_branch(struct bytes *proof, const struct digest *branch, size_t size, size_t index)
{
	bytes_append_compact_size(proof, size);
	bytes_append(proof, branch, size * sizeof *branch);
	bytes_append_le(proof, index, 4);
}

void auxpow_write_proof(struct bytes *proof, const struct auxpow_tree *tree, const struct auxpow_leaf *leaves,
			size_t count, size_t index, const struct auxpow_parent *parent)
{
	size_t leaf_index = get_leaf_index(tree, leaves[index].chain_id);
	struct digest branch[AUXPOW_DEPTH_MAX], parent_id;

	compute_root_and_branch(branch, tree, leaves, count, leaf_index);
	sha256d(&parent_id, parent->header, sizeof *parent->header);
	bytes_append(proof, parent->coinbase, parent->coinbase_size);
	bytes_append(proof, &parent_id, sizeof parent_id);
	append_branch(proof, parent->merkle_branch, parent->merkle_branch_length, 0);
	append_branch(proof, branch, tree->depth, leaf_index);
	bytes_append(proof, parent->header, sizeof *parent->header);
}

static void store_output_end(void *end, const struct output *output)
{
	*(const uint8_t **)end = output->script + output->script_size;
}

size_t auxpow_get_proof_size(const uint8_t bytes[static COINBASE_MAX + AUXPOW_OVERHEAD_MAX])
{
	enum { LOCK_TIME_SIZE = 4, INDEX_SIZE = 4 };
	static const uint8_t max_lengths[] = {MERKLE_BRANCH_MAX, AUXPOW_DEPTH_MAX};
	const uint8_t *cursor = nullptr;

	if (!decode_coinbase_outputs(bytes, COINBASE_MAX - LOCK_TIME_SIZE, store_output_end, (void *)&cursor) ||
	    !cursor)
		return 0;
	cursor += LOCK_TIME_SIZE + sizeof(struct digest);
	for (size_t i = 0; i < COUNT_OF(max_lengths); i++) {
		if (*cursor > max_lengths[i])
			return 0;
		cursor += 1 + *cursor * sizeof(struct digest) + INDEX_SIZE;
	}
	return (size_t)(cursor - bytes) + sizeof(struct header);
}
