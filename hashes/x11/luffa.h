/* Luffa-512: five chains of eight words, which message injection mixes and which are then permuted independently. */
#ifndef ASSAY_HASHES_X11_LUFFA_H
#define ASSAY_HASHES_X11_LUFFA_H

#include "hashes/x11/gates.h"

LANE_TABLE uint32_t luffa_iv[5][8] = {
	{0x6d251e69, 0x44b051e0, 0x4eaa6fb4, 0xdbf78465, 0x6e292011, 0x90152df4, 0xee058139, 0xdef610bb},
	{0xc3b44b95, 0xd9d2f256, 0x70eee9a0, 0xde099fa3, 0x5d9b0557, 0x8fc944b3, 0xcf1ccf0e, 0x746cd581},
	{0xf7efc89d, 0x5dba5781, 0x04016ce5, 0xad659c05, 0x0306194f, 0x666d1836, 0x24aa230a, 0x8b264ae7},
	{0x858075d5, 0x36d79cce, 0xe571f7d7, 0x204b1f67, 0x35870c6a, 0x57e9e923, 0x14bcb808, 0x7cde72ce},
	{0x6c68e9be, 0x5ec41e22, 0xc825b7c7, 0xaffb4363, 0xf5df3999, 0x0fc688f1, 0xb07224cc, 0x03e86cea},
};

/* For each step: what each chain adds to its word 0, and then to its word 4. */
LANE_TABLE uint32_t luffa_constants[8 * 10] = {
	0x303994a6, 0xb6de10ed, 0xfc20d9d2, 0xb213afa5, 0xf0d2e9e3, 0xe0337818, 0x01685f3d, 0xe25e72c1, 0xe028c9bf,
	0x5090d577, 0xc0e65299, 0x70f47aae, 0x34552e25, 0xc84ebe95, 0xac11d7fa, 0x441ba90d, 0x05a17cf4, 0xe623bb72,
	0x44756f91, 0x2d1925ab, 0x6cc33a12, 0x0707a3d4, 0x7ad8818f, 0x4e608a22, 0x1bcb66f2, 0x7f34d442, 0xbd09caca,
	0x5c58a4a4, 0x7e8fce32, 0xb46496ac, 0xdc56983e, 0x1c1e8f51, 0x8438764a, 0x56d858fe, 0x6f2d9bc9, 0x9389217f,
	0xf4272b28, 0x1e38e2e7, 0x956548be, 0xd1925ab0, 0x1e00108f, 0x707a3d45, 0xbb6de032, 0x343b138f, 0x78602649,
	0xe5a8bce6, 0x144ae5cc, 0x78e38b9d, 0xfe191be2, 0x29131ab6, 0x7800423d, 0xaeb28562, 0xedb780c8, 0xd0ec4e3d,
	0x8edae952, 0x5274baf4, 0xfaa7ae2b, 0x27586719, 0x3cb226e5, 0x0fc053c3, 0x8f5b7882, 0xbaca1589, 0xd9847356,
	0x2ceb4882, 0x3b6ba548, 0x26889ba7, 0x2e48f1c1, 0x36eda57f, 0x5944a28e, 0x3f014f0c, 0x96e1db12, 0x40a46f3e,
	0xa2c78434, 0xb3ad2208, 0xedae9520, 0x9a226e9d, 0xb923c704, 0x703aace7, 0xa1c4c355, 0xfc053c31,
};

DEFINE_GATE(luffa_gate_1, b ^ (a | c))
DEFINE_GATE(luffa_gate_2, ~c ^ (a | b))
DEFINE_GATE(luffa_gate_3, ~a ^ (b & c))
DEFINE_GATE(luffa_gate_4, b ^ (c & ~(a ^ b)))

/* SubCrumb; x0 is the least significant bit. The circuit comes from a search for the shortest. */
LANE_FN void luffa_substitute(lane32 *x0, lane32 *x1, lane32 *x2, lane32 *x3)
{
	lane32 a = *x0, p = luffa_gate_1(a, *x2, *x3), q = luffa_gate_2(a, *x1, *x3);

	*x3 = luffa_gate_3(*x1, p, q);
	*x0 = luffa_gate_4(a, p, *x3);
	*x1 = gate_xor(a, q, *x0);
	*x2 = gate_xor(a, p, *x3);
}

LANE_FN void luffa_run_step(lane32 v[8], lane32 constant0, lane32 constant4)
{
	luffa_substitute(&v[0], &v[1], &v[2], &v[3]);
	luffa_substitute(&v[5], &v[6], &v[7], &v[4]);
	UNROLL
	for (int i = 0; i < 4; i++) {
		lane32 right = v[i + 4] ^ v[i];
		lane32 left = (i < 2 ? offload_rotl32(v[i], 2) : rotl32(v[i], 2)) ^ right;

		right = rotl32(right, 14) ^ left;
		v[i] = rotl32(left, 10) ^ right;
		v[i + 4] = offload_rotl32(right, 1);
	}
	v[0] ^= constant0;
	v[4] ^= constant4;
}

/* out = 2 * x + y, modulo x^8 + x^4 + x^3 + x + 1. `out` may be either. */
LANE_FN void luffa_double_add(lane32 out[8], const lane32 x[8], const lane32 y[8])
{
	lane32 top = x[7];

	UNROLL
	for (int i = 7; i > 0; i--)
		out[i] = 0x1b >> i & 1 ? x[i - 1] ^ top ^ y[i] : x[i - 1] ^ y[i];
	out[0] = top ^ y[0];
}

LANE_FN void luffa_sum(lane32 sum[8], lane32 v[5][8])
{
	UNROLL
	for (int i = 0; i < 8; i++)
		sum[i] = v[0][i] ^ v[1][i] ^ v[2][i] ^ v[3][i] ^ v[4][i];
}

/* The part of the injection that does not depend on the block. */
LANE_FN void luffa_mix_chains(lane32 v[5][8])
{
	lane32 sum[8], w[5][8];

	luffa_sum(sum, v);
	UNROLL
	for (int j = 0; j < 5; j++)
		luffa_double_add(v[j], sum, v[j]);
	UNROLL
	for (int j = 0; j < 5; j++)
		luffa_double_add(w[j], v[j], v[(j + 1) % 5]);
	UNROLL
	for (int j = 0; j < 5; j++)
		luffa_double_add(v[j], w[j], w[(j + 4) % 5]);
}

LANE_FN void luffa_add_block(lane32 v[5][8], const lane32 words[8])
{
	lane32 block[8], zeros[8];

	UNROLL
	for (int i = 0; i < 8; i++) {
		block[i] = bswap32(words[i]);
		zeros[i] = splat32(0);
	}
	UNROLL
	for (int j = 0; j < 5; j++) {
		UNROLL
		for (int i = 0; i < 8; i++)
			v[j][i] ^= block[i];
		luffa_double_add(block, block, zeros);
	}
}

LANE_FN void luffa_tweak(lane32 v[5][8])
{
	UNROLL
	for (int j = 1; j < 5; j++) {
		UNROLL
		for (int i = 4; i < 8; i++)
			v[j][i] = rotl32(v[j][i], j);
	}
}

LANE_FN void luffa_run_steps(lane32 v[5][8])
{
	NO_UNROLL
	for (constant_pointer constants = luffa_constants; constants != luffa_constants + 8 * 10; constants += 10) {
		UNROLL_PARTS
		for (int j = 0; j < 5; j++)
			luffa_run_step(v[j], splat32(constants[j]), splat32(constants[5 + j]));
	}
}

/* Five rounds: two on the input, one on the padding, and two blank ones that give half of the result each. */
LANE_FN void luffa_hash(lane32 hash[16])
{
	lane32 v[5][8];

	UNROLL
	for (int i = 0; i < 40; i++)
		v[i / 8][i % 8] = splat32(luffa_iv[i / 8][i % 8]);
	luffa_mix_chains(v);
	luffa_add_block(v, hash);
	NO_UNROLL
	for (int round = 0; round < 5; round++) {
		luffa_tweak(v);
		luffa_run_steps(v);
		if (round == 4)
			break;
		if (round == 3)
			luffa_sum(hash, v);
		luffa_mix_chains(v);
		if (round == 0)
			luffa_add_block(v, hash + 8);
		if (round == 1) {
			UNROLL
			for (int j = 0; j < 5; j++)
				v[j][j] ^= 0x80000000;
		}
	}
	luffa_sum(hash + 8, v);
	UNROLL
	for (int i = 0; i < 16; i++)
		hash[i] = bswap32(hash[i]);
}

#endif
