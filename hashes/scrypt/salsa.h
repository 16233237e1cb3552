/* scrypt's BlockMix for r = 1 (RFC 7914) on the Salsa20/8 core, over lanes. Words are in their natural order. */
#ifndef ASSAY_HASHES_SCRYPT_SALSA_H
#define ASSAY_HASHES_SCRYPT_SALSA_H

#include "hashes/lane.h"

enum { SALSA_DOUBLE_ROUNDS = 4 };

#if LANES32 == 8
/* Sixteen words and their sums exceed AVX2's registers, and the compiler spills words that are needed next. Two of
 * these four words are unused in any step, so they are spilled explicitly. */
#define SALSA_IS_SPILLED(index) ((index) % 2 && (index) / 4 % 2)

LANE_FN void salsa_store_word(lane32 *memory, lane32 word)
{
	*memory = word;
	__asm__ volatile("" : "+m"(*memory));
}

/* XORing the two shifts separately needs one register fewer than a rotation. */
LANE_FN lane32 salsa_xor_rotated(lane32 word, lane32 sum, int bits)
{
	word ^= sum << bits;
	__asm__("" : "+x"(word));
	return word ^ sum >> (32 - bits);
}
#else
#define SALSA_IS_SPILLED(index) false

LANE_FN void salsa_store_word(lane32 *memory, lane32 word)
{
	*memory = word;
}

LANE_FN lane32 salsa_xor_rotated(lane32 word, lane32 sum, int bits)
{
	return word ^ rotl32(sum, bits);
}
#endif

LANE_FN void salsa_set_word(lane32 x[16], lane32 spilled[16], int index, lane32 word)
{
	x[index] = word;
	if (SALSA_IS_SPILLED(index))
		salsa_store_word(spilled + index, word);
}

/* Returns the index of the word `step` positions from the diagonal, in a row or a column of the 4x4 matrix. */
LANE_FN int salsa_get_index(bool by_rows, int line, int step)
{
	int offset = (line + step) % 4;

	return by_rows ? 4 * line + offset : 4 * offset + line;
}

/* One step of all four quarter-rounds. They are independent, and compilers mostly preserve this interleaving. */
LANE_FN void salsa_run_step(lane32 x[16], lane32 spilled[16], bool by_rows, int step, int bits)
{
	UNROLL
	for (int line = 0; line < 4; line++) {
		int index = salsa_get_index(by_rows, line, step);
		lane32 sum = x[salsa_get_index(by_rows, line, step + 3)] + x[salsa_get_index(by_rows, line, step + 2)];

		salsa_set_word(x, spilled, index,
			       salsa_xor_rotated(SALSA_IS_SPILLED(index) ? spilled[index] : x[index], sum, bits));
	}
}

LANE_FN void salsa_run_round(lane32 x[16], lane32 spilled[16], bool by_rows)
{
	salsa_run_step(x, spilled, by_rows, 1, 7);
	salsa_run_step(x, spilled, by_rows, 2, 9);
	salsa_run_step(x, spilled, by_rows, 3, 13);
	salsa_run_step(x, spilled, by_rows, 4, 18);
}

/* The prologue and epilogue of salsa_mix, for a caller that interleaves other work with the rounds. */
LANE_FN void salsa_begin(lane32 x[16], lane32 spilled[16], lane32 subblock[16], const lane32 other[16])
{
	UNROLL
	for (int i = 0; i < 16; i++) {
		salsa_set_word(x, spilled, i, subblock[i] ^ other[i]);
		salsa_store_word(subblock + i, x[i]);
	}
}

LANE_FN void salsa_end(lane32 subblock[16], const lane32 x[16], const lane32 spilled[16])
{
	UNROLL
	for (int i = 0; i < 16; i++)
		subblock[i] +=
			SALSA_IS_SPILLED(i) && i % 5 ? spilled[i] : x[i]; /* the diagonal is still in registers */
}

/* subblock = Salsa20/8(subblock ^ other) */
LANE_FN void salsa_mix(lane32 subblock[16], const lane32 other[16])
{
	lane32 x[16], spilled[16];

	salsa_begin(x, spilled, subblock, other);
	UNROLL
	for (int double_round = 0; double_round < SALSA_DOUBLE_ROUNDS; double_round++) {
		salsa_run_round(x, spilled, false);
		salsa_run_round(x, spilled, true);
	}
	salsa_end(subblock, x, spilled);
}

LANE_FN void salsa_block_mix(lane32 block[32])
{
	salsa_mix(block, block + 16);
	salsa_mix(block + 16, block);
}

#endif
