/* CubeHash16/32-512 reference implementation. */
#include "hashes/x11/reference_rotate.h"
#include "hashes/x11/stage.h"

static void swap_words(uint32_t half[16], int distance)
{
	uint32_t old[16];

	memcpy(old, half, sizeof old);
	for (int i = 0; i < 16; i++)
		half[i] = old[i ^ distance];
}

static void run_half_round(uint32_t x[32], unsigned rotation, int low_distance, int high_distance)
{
	for (int i = 0; i < 16; i++) {
		x[16 + i] += x[i];
		x[i] = rotate_left32(x[i], rotation);
	}
	swap_words(x, low_distance);
	for (int i = 0; i < 16; i++)
		x[i] ^= x[16 + i];
	swap_words(x + 16, high_distance);
}

static void run_rounds(uint32_t x[32], int count)
{
	while (count--) {
		run_half_round(x, 7, 8, 2);
		run_half_round(x, 11, 4, 1);
	}
}

static void compute_reference(union hash512 *hash)
{
	enum { HASH_BYTES = 64, BLOCK_BYTES = 32, ROUNDS = 16 };
	uint32_t x[32] = {HASH_BYTES, BLOCK_BYTES, ROUNDS}, padded[24] = {[16] = 0x80};

	memcpy(padded, hash, sizeof *hash);
	run_rounds(x, 10 * ROUNDS);
	for (int index = 0; index < 24; index += 8) {
		for (int i = 0; i < 8; i++)
			x[i] ^= padded[index + i];
		run_rounds(x, ROUNDS);
	}
	x[31] ^= 1;
	run_rounds(x, 10 * ROUNDS);
	memcpy(hash, x, sizeof *hash);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, cubehash);

const struct chain_stage stage_cubehash = {
	.name = "cubehash",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(cubehash)},
	.kernel_file = "hashes/x11/cubehash.h",
	.word_size = STAGE_WORDS32,
};
