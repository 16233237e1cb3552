/* Replaces a VM state with its SHA-256, which is nearly all of Dynamo's run time. Over lanes, for C and OpenCL. */
#ifndef ASSAY_HASHES_DYNAMO_REHASH_H
#define ASSAY_HASHES_DYNAMO_REHASH_H

#include "hashes/sha256d/rounds.h"

LANE_FN void rehash_state(lane32 state[8])
{
	lane32 block[16];

	UNROLL
	for (int i = 0; i < 8; i++)
		block[i] = bswap32(state[i]);
	sha256_pad(block, 8, 32);
	sha256_init(state);
	sha256_compress(state, block);
	UNROLL
	for (int i = 0; i < 8; i++)
		state[i] = bswap32(state[i]);
}

#endif
