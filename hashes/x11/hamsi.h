/* Hamsi-512: eight blocks of the input, one of padding and one of length. Each is first expanded by a linear code,
 * which hamsi.lanes.c and hamsi.cl look up four bits at a time. */
#ifndef ASSAY_HASHES_X11_HAMSI_H
#define ASSAY_HASHES_X11_HAMSI_H

#include "hashes/x11/gates.h"
#include "hashes/x11/hamsi_constants.h"

/* Word i of what `value` adds to the expansion, when it is the block's nibble number `nibble`. */
LANE_FN uint32_t hamsi_compute_code_word(uint32_t nibble, uint32_t value, uint32_t i)
{
	uint32_t word = 0;

	UNROLL
	for (uint32_t pair = 0; pair < 2; pair++) {
		uint32_t row = 16 * (2 * nibble + pair), element = value >> 2 * pair;
		uint32_t low = hamsi_generator[row + i % 8], high = hamsi_generator[row + 8 + i % 8];

		word ^= element & 1 ? (i < 8 ? low : high) : 0;
		word ^= element & 2 ? (i < 8 ? high : low ^ high) : 0;
	}
	return word;
}

DEFINE_GATE(hamsi_gate_1, ~a ^ (b | c))
DEFINE_GATE(hamsi_gate_2, (a & b) | ~(a | c))

/* Serpent's third S-box; x0 is the least significant bit. The circuit comes from a search for the shortest. */
LANE_FN void hamsi_substitute(lane32 *x0, lane32 *x1, lane32 *x2, lane32 *x3)
{
	lane32 p = gate_xor_or(*x3, *x0, *x2), q = gate_xor_and(*x3, *x0, *x2);
	lane32 y0 = gate_xor(*x0, *x1, p), r = gate_choose(y0, *x2, *x1);

	*x3 = hamsi_gate_1(p, *x1, q);
	*x0 = y0;
	*x1 = hamsi_gate_2(*x3, r, q);
	*x2 = hamsi_gate_1(q, r, *x3);
}

/* Serpent's linear transformation. */
LANE_FN void hamsi_diffuse(lane32 s[32], int a, int b, int c, int d)
{
	s[a] = offload_rotl32(s[a], 13);
	s[c] = offload_rotl32(s[c], 3);
	s[b] = rotl32(gate_xor(s[b], s[a], s[c]), 1);
	s[d] = rotl32(gate_xor(s[d], s[c], s[a] << 3), 7);
	s[a] = rotl32(gate_xor(s[a], s[b], s[d]), 5);
	s[c] = rotl32(gate_xor(s[c], s[d], s[b] << 7), 22);
}

/* The state is four rows of eight words. */
LANE_FN void hamsi_run_round(lane32 s[32], int round, int is_final)
{
	UNROLL
	for (int i = 0; i < 32; i++)
		s[i] ^= hamsi_alpha[is_final][i] ^ (uint32_t)(i == 1 ? round : 0);
	UNROLL
	for (int i = 0; i < 8; i++)
		hamsi_substitute(&s[i], &s[8 + i], &s[16 + i], &s[24 + i]);
	UNROLL
	for (int i = 0; i < 8; i++)
		hamsi_diffuse(s, i, 8 + (i + 1) % 8, 16 + (i + 2) % 8, 24 + (i + 3) % 8);
	hamsi_diffuse(s, 0, 2, 5, 7);
	hamsi_diffuse(s, 16, 19, 21, 22);
	hamsi_diffuse(s, 9, 11, 12, 14);
	hamsi_diffuse(s, 25, 26, 28, 31);
}

LANE_FN void hamsi_compress(lane32 h[16], const lane32 expanded[16], int is_final)
{
	const int rounds = is_final ? 12 : 6;
	lane32 s[32];

	UNROLL
	for (int i = 0; i < 32; i++) {
		int from = i / 4 * 2 + i % 2;

		s[i] = 0xcc33cc33 >> i & 1 ? expanded[from] : h[from];
	}
	NO_UNROLL
	for (int round = 0; round < rounds; round++)
		hamsi_run_round(s, round, is_final);
	UNROLL
	for (int i = 0; i < 16; i++)
		h[i] ^= s[i / 8 * 16 + i % 8];
}

LANE_FN void hamsi_init(lane32 h[16])
{
	UNROLL
	for (int i = 0; i < 16; i++) {
		uint32_t word = 0;

		UNROLL
		for (int byte = 0; byte < 4; byte++)
			word = word << 8 | (uint8_t)hamsi_iv[4 * i + byte];
		h[i] = splat32(word);
	}
}

/* As a little-endian block: the byte that starts the padding. */
enum { HAMSI_PADDING = 0x80 };

/* Compresses the length, 512 as a big-endian block, whose only bit is in nibble 12. */
LANE_FN void hamsi_finalize(lane32 hash[16], lane32 h[16])
{
	lane32 expanded[16];

	UNROLL
	for (uint32_t i = 0; i < 16; i++)
		expanded[i] = splat32(hamsi_compute_code_word(12, 2, i));
	hamsi_compress(h, expanded, 1);
	UNROLL
	for (int i = 0; i < 16; i++)
		hash[i] = bswap32(h[i]);
}

#endif
