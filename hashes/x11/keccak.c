/* Keccak-512 reference implementation, with the round constants and the rotations computed from their definitions. */
#include "hashes/x11/reference_rotate.h"
#include "hashes/x11/stage.h"

static void theta(uint64_t a[5][5])
{
	uint64_t column[5] = {};

	for (int y = 0; y < 5; y++)
		for (int x = 0; x < 5; x++)
			column[x] ^= a[y][x];
	for (int y = 0; y < 5; y++)
		for (int x = 0; x < 5; x++)
			a[y][x] ^= column[(x + 4) % 5] ^ rotate_left64(column[(x + 1) % 5], 1);
}

static void rho_and_pi(uint64_t a[5][5])
{
	uint64_t carried = a[0][1];

	for (unsigned t = 0, x = 1, y = 0; t < 24; t++) {
		unsigned next_y = (2 * x + 3 * y) % 5;

		x = y;
		y = next_y;
		uint64_t displaced = a[y][x];

		a[y][x] = rotate_left64(carried, (t + 1) * (t + 2) / 2);
		carried = displaced;
	}
}

static void chi(uint64_t row[5])
{
	uint64_t old[5];

	memcpy(old, row, sizeof old);
	for (int x = 0; x < 5; x++)
		row[x] ^= ~old[(x + 1) % 5] & old[(x + 2) % 5];
}

static void compute_reference(union hash512 *hash)
{
	uint64_t a[5][5] = {};
	unsigned lfsr = 1;

	memcpy(a, hash, sizeof *hash);
	a[1][3] = 0x8000000000000001; /* the padding's two bits, in the last word of the rate */
	for (int round = 0; round < 24; round++) {
		theta(a);
		rho_and_pi(a);
		for (int y = 0; y < 5; y++)
			chi(a[y]);
		for (int j = 0; j < 7; j++, lfsr = lfsr << 1 ^ (lfsr >> 7) * 0x171)
			a[0][0] ^= (uint64_t)(lfsr & 1) << ((1 << j) - 1);
	}
	memcpy(hash, a, sizeof *hash);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, keccak);

const struct chain_stage stage_keccak = {
	.name = "keccak",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(keccak)},
	.kernel_file = "hashes/x11/keccak.h",
	.word_size = STAGE_WORDS64,
};
