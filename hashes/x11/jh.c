/* JH-512 reference implementation: over elements of four bits, with the constants computed from their definitions. */
#include "hashes/x11/stage.h"

static const uint8_t sboxes[2][16] = {
	{9, 0, 4, 11, 13, 12, 3, 15, 1, 10, 2, 6, 7, 5, 8, 14},
	{3, 12, 6, 13, 5, 7, 1, 9, 15, 2, 0, 4, 11, 10, 14, 8},
};

static uint8_t multiply_by_two(uint8_t x)
{
	return (uint8_t)(x << 1 ^ (x >> 3) * 0x13);
}

/* The round function over `count` elements. The constant has one bit for each, four to an element of its own. */
static void run_round(uint8_t *a, int count, const uint8_t *constant)
{
	uint8_t b[256] = {};

	for (int i = 0; i < count; i += 2) {
		int selectors = constant[i / 4] >> (2 - i % 4);

		b[i] = sboxes[selectors >> 1 & 1][a[i]];
		b[i + 1] = sboxes[selectors & 1][a[i + 1]] ^ multiply_by_two(b[i]);
		b[i] ^= multiply_by_two(b[i + 1]);
	}
	for (int i = 0; i < count; i++) {
		int before_phi = i < count / 2 ? i : i ^ 1;
		int before_unzip = before_phi < count / 2 ? 2 * before_phi : 2 * before_phi - count + 1;

		a[i] = b[before_unzip ^ (before_unzip >> 1 & 1)];
	}
}

/* Returns the state bit index of bit j of element i, with bits numbered from the most significant. */
static int get_bit_index(int i, int j)
{
	return 256 * j + 128 * (i % 2) + i / 2;
}

static void e8(uint8_t h[128])
{
	static const uint64_t root_of_two[4] = {0x6a09e667f3bcc908, 0xb2fb1366ea957d3e, 0x3adec17512775099,
						0xda2f590b0667322a};
	uint8_t a[256] = {}, constant[64], zeros[16] = {};

	for (int i = 0; i < 64; i++)
		constant[i] = root_of_two[i / 16] >> (60 - i % 16 * 4) & 15;
	for (int i = 0; i < 256; i++)
		for (int j = 0; j < 4; j++)
			a[i] |= (uint8_t)((h[get_bit_index(i, j) / 8] >> (7 - get_bit_index(i, j) % 8) & 1) << (3 - j));
	for (int round = 0; round < 42; round++) {
		run_round(a, 256, constant);
		run_round(constant, 64, zeros);
	}
	memset(h, 0, 128);
	for (int i = 0; i < 256; i++)
		for (int j = 0; j < 4; j++)
			h[get_bit_index(i, j) / 8] |= (uint8_t)((a[i] >> (3 - j) & 1) << (7 - get_bit_index(i, j) % 8));
}

static void compress_block(uint8_t h[128], const uint8_t block[64])
{
	for (int i = 0; i < 64; i++)
		h[i] ^= block[i];
	e8(h);
	for (int i = 0; i < 64; i++)
		h[64 + i] ^= block[i];
}

static void compute_reference(union hash512 *hash)
{
	const uint8_t zeros[64] = {}, padding[64] = {0x80, [62] = 512 >> 8};
	uint8_t h[128] = {512 >> 8};

	compress_block(h, zeros);
	compress_block(h, hash->bytes);
	compress_block(h, padding);
	memcpy(hash, h + 64, sizeof *hash);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, jh);

const struct chain_stage stage_jh = {
	.name = "jh",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(jh)},
	.kernel_file = "hashes/x11/jh.h",
	.word_size = STAGE_WORDS32,
};
