#include "hashes/sha256d/merkle.h"

#include "hashes/sha256d/dispatch.h"

enum { PAIR_BATCH_SIZE = 16 };

void sha256d(struct digest *digest, const void *data, size_t size)
{
	merkle_compute_roots(digest, &(struct merkle_leaf){.coinbase = data, .coinbase_size = size}, 1);
}

void merkle_hash_pairs(struct digest *parents, const struct digest *children, size_t count)
{
	struct merkle_leaf pairs[PAIR_BATCH_SIZE];

	for (size_t offset = 0, batch_count; offset < count; offset += batch_count) {
		for (batch_count = 0; batch_count < PAIR_BATCH_SIZE && offset + batch_count < count; batch_count++)
			pairs[batch_count] =
				(struct merkle_leaf){.coinbase = (const uint8_t *)&children[2 * (offset + batch_count)],
						     .coinbase_size = 2 * sizeof *children};
		merkle_compute_roots(parents + offset, pairs, batch_count);
	}
}

static size_t count_leaves_with_same_branch(const struct merkle_leaf *leaves, size_t count)
{
	size_t run_length = 1;

	while (run_length < count && leaves[run_length].branch == leaves->branch &&
	       leaves[run_length].branch_size == leaves->branch_size)
		run_length++;
	return run_length;
}

void merkle_compute_roots(struct digest *roots, const struct merkle_leaf *leaves, size_t count)
{
	enum cpu_path path = cpu_path_get_best();

	for (size_t offset = 0, end = 0, batch_count; offset < count; offset += batch_count) {
		if (offset == end)
			end += count_leaves_with_same_branch(leaves + offset, count - offset);

		const struct sha256d_backend *backend = sha256d_select_backend(path, end - offset);

		batch_count = end - offset < backend->width ? end - offset : backend->width;
		backend->compute_roots(roots + offset, leaves + offset, batch_count);
	}
}
