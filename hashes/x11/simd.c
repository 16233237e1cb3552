/* SIMD-512 reference implementation, with the initial value computed from its definition. */
#include "hashes/x11/stage.h"

static uint32_t rotate_left(uint32_t word, int distance)
{
	return word << distance | word >> (32 - distance);
}

/* The polynomial whose coefficients are the message, plus X^255 and in the last block X^253, at each power of 41. */
static void compute_ntt(int y[256], const uint8_t message[128], bool last)
{
	int powers[256] = {1};

	for (unsigned i = 1; i < 256; i++)
		powers[i] = powers[i - 1] * 41 % 257;
	for (unsigned i = 0; i < 256; i++) {
		int sum = powers[255 * i % 256] + last * powers[253 * i % 256];

		for (unsigned j = 0; j < 128; j++)
			sum += message[j] * powers[i * j % 256];
		y[i] = (sum + 128) % 257 - 128;
	}
}

static uint32_t apply_inner_code(int factor, int low, int high)
{
	return (uint16_t)(factor * low) | (uint32_t)(factor * high) << 16;
}

static void expand_message(uint32_t w[32][8], const int y[256])
{
	static const int order[32] = {4,  6,  0,  2,  7,  5,  3,  1,  15, 11, 12, 8,  9,  13, 10, 14,
				      17, 18, 23, 20, 22, 21, 16, 19, 30, 24, 25, 31, 27, 29, 28, 26};

	for (int step = 0; step < 32; step++)
		for (int j = 0; j < 8; j++) {
			int index = 16 * order[step] + 2 * j;

			w[step][j] = step < 16   ? apply_inner_code(185, y[index], y[index + 1])
				     : step < 24 ? apply_inner_code(233, y[index - 256], y[index - 128])
						 : apply_inner_code(233, y[index - 383], y[index - 255]);
		}
}

static void run_step(uint32_t state[4][8], const uint32_t w[8], int step)
{
	static const int rotations[5][4] = {
		{3, 23, 17, 27}, {28, 19, 22, 7}, {29, 9, 15, 5}, {4, 13, 10, 25}, {4, 13, 10, 25},
	};
	static const int permutations[7] = {1, 6, 2, 3, 5, 7, 4};
	int r = rotations[step / 8][step % 4], s = rotations[step / 8][(step + 1) % 4];
	uint32_t new_a[8];

	for (int j = 0; j < 8; j++) {
		uint32_t a = state[0][j], b = state[1][j], c = state[2][j], d = state[3][j];
		uint32_t mixed = step % 8 < 4 ? (a & b) | (~a & c) : (a & b) | (a & c) | (b & c);

		new_a[j] = rotate_left(d + w[j] + mixed, s) + rotate_left(state[0][j ^ permutations[step % 7]], r);
	}
	for (int j = 0; j < 8; j++) {
		state[3][j] = state[2][j];
		state[2][j] = state[1][j];
		state[1][j] = rotate_left(state[0][j], r);
		state[0][j] = new_a[j];
	}
}

static void compress_block(uint32_t state[4][8], const uint8_t message[128], bool last)
{
	uint32_t w[36][8];
	int y[256];

	compute_ntt(y, message, last);
	expand_message(w, y);
	memcpy(w + 32, state, 128);
	for (int i = 0; i < 32; i++)
		state[i / 8][i % 8] ^= load_le32(message + 4 * i);
	for (int step = 0; step < 36; step++)
		run_step(state, w[step], step);
}

static void compute_reference(union hash512 *hash)
{
	uint32_t state[4][8] = {};
	uint8_t message[128] = {};

	memcpy(message, hash, sizeof *hash);
	compress_block(state, (const uint8_t[128]){"SIMD-512 v1.1"}, false);
	compress_block(state, message, false);
	compress_block(state, (const uint8_t[128]){[1] = 512 >> 8}, true);
	memcpy(hash, state, sizeof *hash);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, simd);

const struct chain_stage stage_simd = {
	.name = "simd",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(simd)},
	.kernel_file = "hashes/x11/simd.h",
	.word_size = STAGE_WORDS32,
};
