/* CubeHash16/32-512. The state has a low half, which is rotated and XORed, and a high half, which is added to. */
#ifndef ASSAY_HASHES_X11_CUBEHASH_H
#define ASSAY_HASHES_X11_CUBEHASH_H

#include "hashes/lane.h"

/* The state after the 160 initialization rounds. */
LANE_TABLE uint32_t cubehash_iv[32] = {
	0x2aea2a61, 0x50f494d4, 0x2d538b8b, 0x4167d83e, 0x3fee2313, 0xc701cf8c, 0xcc39968e, 0x50ac5695,
	0x4d42c787, 0xa647a8b3, 0x97cf0bef, 0x825b4537, 0xeef864d2, 0xf22090c4, 0xd0e5cd33, 0xa23911ae,
	0xfcd398d9, 0x148fe485, 0x1b017bef, 0xb6444532, 0x6a536159, 0x2ff5781c, 0x91fa7934, 0x0dbadea9,
	0xd65c8a2b, 0xa5a70e75, 0xb1c62456, 0xbc796576, 0x1921c8f7, 0xe7989af1, 0x7795d246, 0xd43e3b44,
};

/* The swaps are done by renaming: word i of a half is stored at i ^ its index mask. Both masks return to 0 after two
 * rounds. */
LANE_FN void cubehash_run_half_round(lane32 low[16], lane32 high[16], int low_index_mask, int high_index_mask, int swap,
				     int rotation)
{
	UNROLL
	for (int i = 0; i < 16; i++) {
		int j = i ^ swap;

		if (i > j)
			continue;
		lane32 a = low[i ^ low_index_mask], b = low[j ^ low_index_mask];
		lane32 c = high[i ^ high_index_mask] + a, d = high[j ^ high_index_mask] + b;

		high[i ^ high_index_mask] = c;
		high[j ^ high_index_mask] = d;
		low[i ^ low_index_mask] = rotl32(a, rotation) ^ d;
		low[j ^ low_index_mask] = rotl32(b, rotation) ^ c;
	}
}

LANE_FN void cubehash_run_two_rounds(lane32 x[32])
{
	cubehash_run_half_round(x, x + 16, 0, 0, 8, 7);
	cubehash_run_half_round(x, x + 16, 8, 2, 4, 11);
	cubehash_run_half_round(x, x + 16, 12, 3, 8, 7);
	cubehash_run_half_round(x, x + 16, 4, 1, 4, 11);
}

/* Sixteen rounds follow each of the two input blocks and the padding block; finalization takes 160. */
LANE_FN void cubehash_hash(lane32 hash[16])
{
	lane32 x[32];

	UNROLL
	for (int i = 0; i < 32; i++)
		x[i] = i < 8 ? hash[i] ^ cubehash_iv[i] : splat32(cubehash_iv[i]);
	NO_UNROLL
	for (int block = 0; block < 4; block++) {
		NO_UNROLL
		for (int round = block < 3 ? 16 : 160; round > 0; round -= 2)
			cubehash_run_two_rounds(x);
		if (block == 0) {
			UNROLL
			for (int i = 0; i < 8; i++)
				x[i] ^= hash[8 + i];
		}
		x[0] ^= block == 1 ? 0x80U : 0U;
		x[31] ^= block == 2 ? 1U : 0U;
	}
	UNROLL
	for (int i = 0; i < 16; i++)
		hash[i] = x[i];
}

#endif
