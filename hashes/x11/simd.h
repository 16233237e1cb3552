/* SIMD-512 as submitted to the second SHA-3 round: the input block, then a final block that holds only the length.
 *
 * Message expansion is a number-theoretic transform (NTT): the block's bytes, plus X^255, form a polynomial that is
 * evaluated at 256 points modulo 257. It is decomposed as 16 x 16. For point 16k + i, bytes j, j + 16, j + 32 and j
 * + 48 (a quad) form one dot product whose weights depend only on i. A 16-point NTT of the products follows, which
 * needs only shifts. Words are wide enough to defer nearly all reduction to the end.
 *
 * The state and the residues are rows of eight 32-bit words, where word n holds points 2n and 2n + 1. Each target
 * stores a row as SIMD_ROW values of its simd_word type, and defines:
 *
 *   simd_gather, simd_dot        a quad, and its dot product: correct modulo 257, with magnitude below 2^17
 *   simd_multiply_by_257         the integer parts of 257 times two 32-bit fractions, packed in one word
 *   simd_join                    the lower or the upper halves of two words, packed in one
 *   simd_scale                   each half of a word, minus 128, times a factor
 *   simd_get_final_word          the values of simd_expand_final
 *   simd_choice, simd_majority   the two boolean functions of the steps
 *   simd_permute_row             a row with each word's index XORed with a distance
 *   simd_get_opaque_zero         0, in a form that a GPU compiler cannot constant-fold */
#ifndef ASSAY_HASHES_X11_SIMD_H
#define ASSAY_HASHES_X11_SIMD_H

#ifdef __OPENCL_VERSION__
#include "hashes/x11/simd_words.cl"
#else
#include "hashes/x11/simd_words.h"
#endif

LANE_TABLE uint32_t simd_iv[32] = {
	0x0ba16b95, 0x72f999ad, 0x9fecc2ae, 0xba3264fc, 0x5e894929, 0x8e9f30e5, 0x2f1daa37, 0xf0f2c558,
	0xac506643, 0xa90635a5, 0xe25b878b, 0xaab7878f, 0x88817f7a, 0x0a02892b, 0x559a7550, 0x598f657e,
	0x7eef60a1, 0x6b70e3e8, 0x9c1714d1, 0xb958e2a8, 0xab02675e, 0xed1c014f, 0xcd8d65bb, 0xfdb7a257,
	0x09254899, 0xd699c7bc, 0x9019b6dc, 0x2b9022e4, 0x8fa14956, 0x21bf9bd3, 0xb94d0943, 0x6ffddc22,
};

LANE_TABLE uint32_t simd_length[4] = {512};

LANE_TABLE int simd_rotations[5][4] = {
	{3, 23, 17, 27}, {28, 19, 22, 7}, {29, 9, 15, 5}, {4, 13, 10, 25}, {4, 13, 10, 25}};
LANE_TABLE int simd_permutations[7] = {1, 6, 2, 3, 5, 7, 4};

typedef simd_word simd_residues[16][SIMD_ROW]; /* each plus 128, and two to a word */

/* Reduces a magnitude below 2^30 to below 2^16. Since 2^16 is 1 modulo 257, the halves can be added; both offsets
 * are 0 modulo 257. */
LANE_FN simd_word simd_fold(simd_word x)
{
	x += 257U << 22;
	return (x & 0xffff) + (x >> 16) - 127 * 257;
}

/* Computes points 16k + 2n + parity, each plus 128. The two largest terms are folded, so no value grows more than
 * 6000-fold, to 2^30. */
LANE_FN void simd_transform16(simd_word y[16], const simd_quad quads[16], int n, int parity)
{
	UNROLL
	for (int k = 0; k < 16; k++) {
		int j = (k & 1) << 3 | (k & 2) << 1 | (k & 4) >> 1 | k >> 3;

		y[k] = simd_dot(&quads[j], n, parity, j);
	}
	y[0] += 128;
	y[15] += SIMD_WORD_AT(simd_last_terms + 8 * parity, n);
	UNROLL
	for (int butterfly = 0; butterfly < 32; butterfly++) {
		int span = 1 << butterfly / 8, index = butterfly % span, shift = index * 8 / span;
		int low = 2 * (butterfly % 8 - index) + index, high = low + span;
		simd_word term = (shift % 4 == 3 ? simd_fold(y[high]) : y[high]) << shift;

		y[high] = y[low] - term;
		y[low] += term;
	}
}

/* Multiplying by (2^32 - 1) / 257 wraps to the fractional part of x / 257, with an error below the half step that is
 * added. The integer part of 257 times the result is the residue. */
LANE_FN simd_word simd_get_fraction(simd_word x)
{
	return x * 0x00ff00ff + 0x00ff00ff / 2;
}

LANE_FN void simd_transform(simd_residues residues, const simd_word hash[2 * SIMD_ROW])
{
	simd_quad quads[16];

	UNROLL
	for (int j = 0; j < 16; j++)
		simd_gather(&quads[j], hash, j);
	NO_UNROLL
	for (int n = 0; n < SIMD_ROW; n++) {
		simd_word even[16], odd[16];

		simd_transform16(even, quads, n, 0);
		simd_transform16(odd, quads, n, 1);
		UNROLL
		for (int k = 0; k < 16; k++)
			residues[k][n] = simd_multiply_by_257(simd_get_fraction(even[k]), simd_get_fraction(odd[k]));
	}
}

/* Returns word n of the expanded message for `step`. The last two rounds must reload the residues from memory:
 * keeping them in a GPU's registers would halve its occupancy. */
LANE_FN simd_word simd_get_message_word(simd_residues residues, int step, int n)
{
	int row = simd_rows[step] + (step < 16 ? 0 : simd_get_opaque_zero() * (step / 8 - 1));
	simd_word pair = step < 16 ? residues[row][n] : simd_join(residues[row][n], residues[row + 8][n], step >= 24);

	return simd_scale(pair, simd_get_factor(step));
}

LANE_FN simd_word simd_rotate_word(simd_word x, int step, int which)
{
	int distance = simd_rotations[step / 8][(step + which) % 4];

	return x << distance | x >> (32 - distance);
}

/* The state is four rows. */
LANE_FN void simd_run_step(simd_word state[4 * SIMD_ROW], const simd_word words[SIMD_ROW], int step)
{
	simd_word *a = state, *b = a + SIMD_ROW, *c = b + SIMD_ROW, *d = c + SIMD_ROW, rotated[SIMD_ROW];

	UNROLL
	for (int n = 0; n < SIMD_ROW; n++)
		rotated[n] = simd_rotate_word(a[n], step, 0);
	UNROLL
	for (int n = 0; n < SIMD_ROW; n++) {
		simd_word mixed = step % 8 < 4 ? simd_choice(a[n], b[n], c[n]) : simd_majority(a[n], b[n], c[n]);

		a[n] = simd_rotate_word(d[n] + words[n] + mixed, step, 1) +
		       simd_permute_row(rotated, n, simd_permutations[step % 7]);
		d[n] = c[n];
		c[n] = b[n];
		b[n] = rotated[n];
	}
}

/* On entry, `state` is the chaining value XORed with the block. The last four steps are the feed-forward. */
LANE_FN void simd_run_steps(simd_word state[4 * SIMD_ROW], const simd_word chain[4 * SIMD_ROW], simd_residues residues,
			    bool is_final)
{
	UNROLL
	for (int step = 0; step < 32; step++) {
		simd_word words[SIMD_ROW];

		UNROLL
		for (int n = 0; n < SIMD_ROW; n++)
			words[n] = is_final ? simd_get_final_word(step, n) : simd_get_message_word(residues, step, n);
		simd_run_step(state, words, step);
	}
	UNROLL
	for (int row = 0; row < 4; row++)
		simd_run_step(state, chain + row * SIMD_ROW, 32 + row);
}

LANE_FN void simd_hash(simd_word hash[2 * SIMD_ROW])
{
	simd_residues residues;
	simd_word chain[4 * SIMD_ROW], state[4 * SIMD_ROW];

	simd_transform(residues, hash);
	UNROLL
	for (int i = 0; i < 4 * SIMD_ROW; i++) {
		chain[i] = SIMD_WORD_AT(simd_iv, i);
		state[i] = i < 2 * SIMD_ROW ? chain[i] ^ hash[i] : chain[i];
	}
	simd_run_steps(state, chain, residues, false);
	UNROLL
	for (int i = 0; i < 4 * SIMD_ROW; i++)
		chain[i] = state[i];
	state[0] ^= SIMD_WORD_AT(simd_length, 0);
	simd_run_steps(state, chain, residues, true);
	UNROLL
	for (int i = 0; i < 2 * SIMD_ROW; i++)
		hash[i] = state[i];
}

#endif
