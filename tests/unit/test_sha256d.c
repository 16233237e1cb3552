/* Features specific to sha256d: merkle trees and version rolling. */
#include "tests/unit/support/check.h"

#include <openssl/sha.h>

#include "base/memory.h"
#include "hashes/sha256d/dispatch.h"
#include "hashes/sha256d/merkle.h"

enum { LEAVES_MAX = 50, MERKLE_BRANCH_MAX = 13, SIZE_LIMIT = 330 };

static struct digest compute_reference_sha256d(const void *data, size_t size)
{
	struct digest first_hash, second_hash;

	SHA256(data, size, first_hash.bytes);
	SHA256(first_hash.bytes, sizeof first_hash, second_hash.bytes);
	return second_hash;
}

static void assert_roots(const struct digest *roots, const struct merkle_leaf *leaves, size_t count)
{
	for (const struct merkle_leaf *leaf = leaves; leaf < leaves + count; leaf++) {
		struct digest root = compute_reference_sha256d(leaf->coinbase, leaf->coinbase_size);

		for (size_t level = 0; level < leaf->branch_size; level++)
			root = compute_reference_sha256d((struct digest[]){root, leaf->branch[level]}, 2 * sizeof root);
		assert_memory_equal(&roots[leaf - leaves], &root, sizeof root);
	}
}

/* Each coinbase ends at the end of the array, so that a sanitizer detects an overread. */
static struct merkle_leaf generate_random_leaf(size_t size, const struct digest *branch, size_t branch_size)
{
	static uint8_t bytes[SIZE_LIMIT];

	fill_random_bytes(bytes + get_random_below(SIZE_LIMIT - 8), 8);
	return (struct merkle_leaf){bytes + SIZE_LIMIT - size, size, branch, branch_size};
}

TEST(sha256d_matches_reference_at_every_padding_length)
{
	static uint8_t bytes[100000];

	fill_random_bytes(bytes, sizeof bytes);
	for (size_t size = 0; size <= sizeof bytes; size += size < 200 ? 1 : 9980) {
		struct digest actual, expected = compute_reference_sha256d(bytes, size);

		sha256d(&actual, bytes, size);
		assert_memory_equal(&actual, &expected, sizeof expected);
	}
}

static void check_backend(const struct sha256d_backend *backend)
{
	struct merkle_leaf leaves[LEAVES_MAX];
	struct digest roots[LEAVES_MAX], branch[MERKLE_BRANCH_MAX];

	fill_random_bytes(branch, sizeof branch);
	for (size_t size = 0; size < SIZE_LIMIT; size++) {
		size_t count = 1 + get_random_below(backend->width), depth = size % MERKLE_BRANCH_MAX;

		for (size_t i = 0; i < count; i++)
			leaves[i] = generate_random_leaf(i ? get_random_below(SIZE_LIMIT) : size, branch, depth);
		roots[count] = branch[0];
		backend->compute_roots(roots, leaves, count);
		assert_roots(roots, leaves, count);
		assert_memory_equal(&roots[count], branch, sizeof *branch);
	}
}

TEST(every_backend_computes_roots_of_mixed_size_coinbases)
{
	for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++) {
		if (!cpu_path_is_supported(path))
			continue;
		check_backend(sha256d_select_backend(path, 1));
		check_backend(sha256d_select_backend(path, LEAVES_MAX));
	}
}

TEST(merkle_batch_with_mixed_branches_matches_reference)
{
	struct merkle_leaf leaves[LEAVES_MAX];
	struct digest roots[LEAVES_MAX], branches[2][MERKLE_BRANCH_MAX];
	size_t branch_index = 0, depth = 0;

	fill_random_bytes(branches, sizeof branches);
	for (size_t count = 0; count <= LEAVES_MAX; count++) {
		for (size_t i = 0; i < count; i++) {
			branch_index ^= get_random_below(16) == 0;
			depth = get_random_below(16) ? depth : get_random_below(MERKLE_BRANCH_MAX);
			leaves[i] = generate_random_leaf(170 + get_random_below(80), branches[branch_index], depth);
		}
		merkle_compute_roots(roots, leaves, count);
		assert_roots(roots, leaves, count);
	}
}

TEST(in_place_pair_hashing_matches_reference)
{
	struct digest level[2 * LEAVES_MAX], expected[LEAVES_MAX];

	for (size_t count = 1; count <= LEAVES_MAX; count++) {
		fill_random_bytes(level, sizeof level);
		for (size_t i = 0; i < count; i++)
			expected[i] = compute_reference_sha256d(&level[2 * i], 2 * sizeof *level);
		merkle_hash_pairs(level, level, count);
		assert_memory_equal(level, expected, count * sizeof *expected);
	}
}

static size_t count_matching_hits(const struct hits *hits, uint32_t version, uint32_t nonce)
{
	size_t match_count = 0;

	for (size_t i = 0; i < hits->found_count; i++)
		match_count += hits->entries[i].version == version && hits->entries[i].nonce == nonce;
	return match_count;
}

/* `rolled` is the part of the mask that the search should vary. The nonces wrap round. */
static void check_rolling(enum cpu_path path, uint32_t mask, uint32_t rolled)
{
	const uint32_t count = 37, first = UINT32_MAX - 20, versions = 1U << __builtin_popcount(rolled);
	struct search search = {.threshold = UINT32_MAX / 2 / versions, .version_mask = mask};
	struct hits hits = {};
	uint32_t expected = 0;

	fill_random_bytes(&search.header, sizeof search.header);
	assert_int_equal(algorithm_search(algorithms[0], path, &hits, &search, first, count, nullptr),
			 count * versions);
	assert_in_range(hits.found_count, 1, HITS_MAX);
	for (uint32_t i = 0, rolled_bits = 0; i < count * versions;
	     i++, rolled_bits = (rolled_bits - rolled) & rolled) {
		struct header header = search.header;
		uint32_t version = load_le32(header.bytes) ^ rolled_bits, nonce = first + i / versions;

		store_le32(header.bytes + HEADER_VERSION, version);
		store_le32(header.bytes + HEADER_NONCE, nonce);

		struct digest digest = compute_reference_sha256d(&header, sizeof header);
		bool is_hit = digest_get_high_word(&digest) <= search.threshold;

		assert_int_equal(count_matching_hits(&hits, version, nonce), is_hit);
		expected += is_hit;
	}
	assert_int_equal(hits.found_count, expected);
}

TEST(search_rolls_lowest_mask_bits_and_finds_every_hit)
{
	static const uint32_t cases[][2] = {
		{0, 0}, {0x80000000, 0x80000000}, {0x00500100, 0x00500100}, {0x1fffe000, 0x0003e000}, {UINT32_MAX, 31},
	};

	assert_string_equal(algorithms[0]->name, "sha256d");
	for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++)
		for (size_t i = 0; cpu_path_is_supported(path) && i < COUNT_OF(cases); i++)
			check_rolling(path, cases[i][0], cases[i][1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sha256d_matches_reference_at_every_padding_length),
		cmocka_unit_test(every_backend_computes_roots_of_mixed_size_coinbases),
		cmocka_unit_test(merkle_batch_with_mixed_branches_matches_reference),
		cmocka_unit_test(in_place_pair_hashing_matches_reference),
		cmocka_unit_test(search_rolls_lowest_mask_bits_and_finds_every_hit),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
