/* Tests each X-chain stage separately, so that a failure names the stage and the CPU path. */
#include "tests/unit/support/check.h"

#include "base/hex.h"
#include "base/memory.h"
#include "hashes/x11/chain.h"

extern const struct algorithm algorithm_x15; /* has every stage */

/* The first 16 bytes of each stage's output, starting with BLAKE, for an all-zero header. Computed with sphlib. */
static const char *const known_hashes[] = {
	"13cee4afd536f7ed6aa3f7fc90e00050", "ed91492193f406bd452c4366d8a0511c", "004b02f1fa3e999ac74e9e6b2c95fc2d",
	"a0fe12ba578c68f0ece7342520e8612c", "26b453bfd5ff47942d21a1531e18aa77", "c7a592061e1c3d555dcd510a8fde0836",
	"f5a4767bab4c5abbb86e11ccac323809", "8bcbebee09277d66897cbc4d22db2572", "970f984731f6b6edc5e8de8a205e41db",
	"27d9a4837e02e6e9de339db162d60d7c", "8328846180965bce56f61e015db62af5", "ea6cf3701e8322fa207215b0ce74331a",
	"8196fc09df2b001113d4ef910a8b0919", "a4d7341e693aebc753dfedeb78fd477c", "ac5e298e62e6e569ac4f4b76f7ab1109",
};

enum { HASH_COUNT_MAX = 2 * HASH512_BATCH_MULTIPLE + 1, BUFFER_LENGTH = 3 * HASH512_BATCH_MULTIPLE };

static void check_known_hash(const union hash512 *hash, const char *name, size_t stage_index)
{
	char text[33];

	hex_encode(text, hash, 16);
	if (strcmp(text, known_hashes[stage_index]) != 0)
		fail_test("%s's reference gives %s", name, text);
}

TEST(stage_references_match_known_hashes)
{
	const struct chain_stage *const *stages = chain_get_stages(&algorithm_x15);
	const struct header header = {};
	union hash512 hash;

	blake_compute_reference(&hash, &header);
	check_known_hash(&hash, "blake", 0);
	for (size_t i = 1; i < COUNT_OF(known_hashes); i++) {
		stages[i - 1]->compute_reference(&hash);
		check_known_hash(&hash, stages[i - 1]->name, i);
	}
	assert_null(stages[COUNT_OF(known_hashes) - 1]);
}

static void check_counts(const struct chain_stage *stage, enum cpu_path path, const union hash512 *inputs,
			 const union hash512 *expected)
{
	const struct chain_stage_implementation *implementation = stage->cpu[path];
	union hash512 hashes[BUFFER_LENGTH], high_words[BUFFER_LENGTH];

	for (size_t count = 1; count <= HASH_COUNT_MAX; count++) {
		memcpy(hashes, inputs, sizeof hashes);
		memcpy(high_words, inputs, sizeof high_words);
		implementation->hash_batch(hashes, count);
		(implementation->hash_high_words ? implementation->hash_high_words
						 : implementation->hash_batch)(high_words, count);
		for (size_t i = 0; i < count; i++)
			if (memcmp(hashes[i].bytes, expected[i].bytes, sizeof *expected) != 0 ||
			    high_words[i].words32[7] != expected[i].words32[7])
				fail_test("%s on %s: hash %zu of %zu is wrong", stage->name, cpu_path_get_name(path), i,
					  count);
	}
}

/* Includes the all-zero and all-one inputs, which maximize carries and residues but never occur in a chain. */
TEST(every_path_matches_the_reference_at_every_count)
{
	for (const struct chain_stage *const *stage = chain_get_stages(&algorithm_x15); *stage; stage++) {
		union hash512 inputs[BUFFER_LENGTH], expected[HASH_COUNT_MAX];

		fill_random_bytes(inputs, sizeof inputs);
		memset(&inputs[1], 0, sizeof *inputs);
		memset(&inputs[2], 0xff, sizeof *inputs);
		memcpy(expected, inputs, sizeof expected);
		for (size_t i = 0; i < HASH_COUNT_MAX; i++)
			(*stage)->compute_reference(&expected[i]);
		for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++)
			if (cpu_path_is_supported(path))
				check_counts(*stage, path, inputs, expected);
	}
}

TEST(blake_matches_the_reference_at_every_count)
{
	const struct blake_implementation *const implementation[] = {CPU_TABLE(blake)};
	struct header headers[HASH_COUNT_MAX];
	union hash512 expected[HASH_COUNT_MAX], hashes[BUFFER_LENGTH];

	fill_random_bytes(headers, sizeof headers);
	for (size_t i = 0; i < HASH_COUNT_MAX; i++)
		blake_compute_reference(&expected[i], &headers[i]);
	for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++)
		for (size_t skipped = 0; skipped < HASH_COUNT_MAX && cpu_path_is_supported(path); skipped++) {
			implementation[path]->hash_batch(hashes, headers + skipped, HASH_COUNT_MAX - skipped);
			assert_memory_equal(hashes, expected + skipped, (HASH_COUNT_MAX - skipped) * sizeof *expected);
		}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stage_references_match_known_hashes),
		cmocka_unit_test(every_path_matches_the_reference_at_every_count),
		cmocka_unit_test(blake_matches_the_reference_at_every_count),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
