/* Shabal-512: the input, its padding, and the padding three times more. */
#ifndef ASSAY_HASHES_X11_SHABAL_H
#define ASSAY_HASHES_X11_SHABAL_H

#include "hashes/x11/gates.h"

/* A, B and C after the two blocks of the prefix. */
LANE_TABLE uint32_t shabal_iv[12 + 16 + 16] = {
	0x20728dfd, 0x46c0bd53, 0xe782b699, 0x55304632, 0x71b4ef90, 0x0ea9e82c, 0xdbb930f1, 0xfad06b8b, 0xbe0cae40,
	0x8bd14410, 0x76d2adac, 0x28acab7f, 0xc1099cb7, 0x07b385f3, 0xe7442c26, 0xcc8ad640, 0xeb6f56c7, 0x1ea81aa9,
	0x73b9d314, 0x1de85d08, 0x48910a5a, 0x893b22db, 0xc5a0df44, 0xbbc4324e, 0x72d2f240, 0x75941d99, 0x6d8bde82,
	0xa1a7502b, 0xd9bf68d1, 0x58bad750, 0x56028cb2, 0x8134f359, 0xb5d469d8, 0x941a8cc2, 0x418b2a6e, 0x04052780,
	0x7f07d787, 0x5194358f, 0x3c60d665, 0xbe97d79a, 0x950c3434, 0xaed9a06d, 0x2537dc8d, 0x7cdb5969,
};

/* The keyed permutation, except for its final sums into A. */
LANE_FN void shabal_permute(lane32 a[12], lane32 b[16], const lane32 c[16], const lane32 m[16])
{
	UNROLL
	for (int i = 0; i < 16; i++)
		b[i] = rotl32(b[i], 17);
	UNROLL
	for (int step = 0; step < 48; step++) {
		int i = step % 16, k = step % 12;
		lane32 v = rotl32(a[(k + 11) % 12], 15);
		lane32 u = a[k] ^ (v + (v << 2)) ^ c[(24 - i) % 16];

		a[k] = (u + (u << 1)) ^ m[i] ^ (b[(i + 13) % 16] ^ (b[(i + 9) % 16] & ~b[(i + 6) % 16]));
		b[i] = ~(rotl32(b[i], 1) ^ a[k]);
	}
}

LANE_FN void shabal_hash(lane32 hash[16])
{
	lane32 a[12], b[16], c[16], m[16];

	UNROLL
	for (int i = 0; i < 16; i++) {
		a[i % 12] = splat32(shabal_iv[i % 12]);
		m[i] = hash[i];
		b[i] = m[i] + shabal_iv[12 + i];
		c[i] = splat32(shabal_iv[28 + i]);
	}
	NO_UNROLL
	for (int pass = 0; pass < 5; pass++) {
		a[0] ^= pass == 0 ? 1U : 2U;
		shabal_permute(a, b, c, m);
		UNROLL
		for (int j = 0; j < 36; j++)
			a[j % 12] += c[(j + 3) % 16];
		UNROLL
		for (int i = 0; i < 16; i++) {
			lane32 padding = splat32(i == 0 ? 0x80 : 0), next = c[i] - m[i] + padding;

			m[i] = padding;
			c[i] = b[i];
			b[i] = next;
		}
	}
	UNROLL
	for (int i = 0; i < 16; i++)
		hash[i] = c[i];
}

#endif
