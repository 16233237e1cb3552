/* Conversion between union hash512 and blocks. For *.lanes.c only. */
#ifndef ASSAY_HASHES_X11_HASH512_BLOCKS_H
#define ASSAY_HASHES_X11_HASH512_BLOCKS_H

#include "hashes/x11/block.h"
#include "hashes/x11/hash512_lanes.h"

/* Transposes each BLOCKS x BLOCKS matrix of 128-bit slices. */
LANE_FN void blocks_transpose(block x[4])
{
#if BLOCKS > 1
	lane64 slices[4] = {(lane64)x[0], (lane64)x[1], (lane64)x[2], (lane64)x[3]};

	UNROLL
	for (int i = 0; i < 4; i += BLOCKS)
		transpose_slices(slices + i, 1);
	UNROLL
	for (int i = 0; i < 4; i++)
		x[i] = (block)slices[i];
#else
	(void)x;
#endif
}

LANE_FN void blocks_load(block x[4], const union hash512 *hashes)
{
	UNROLL
	for (int i = 0; i < 4; i++)
		memcpy(&x[i], hashes[i % BLOCKS].bytes + i / BLOCKS * BLOCK_BYTES, sizeof *x);
	blocks_transpose(x);
}

/* Overwrites the blocks. */
LANE_FN void blocks_store(union hash512 *hashes, block x[4])
{
	blocks_transpose(x);
	UNROLL
	for (int i = 0; i < 4; i++)
		memcpy(hashes[i % BLOCKS].bytes + i / BLOCKS * BLOCK_BYTES, &x[i], sizeof *x);
}

/* Defines this CPU path's implementation of stage `name` from `rounds`, a function over blocks. */
#define DEFINE_BLOCK_STAGE(name, rounds)                                 \
	static void hash_batch(union hash512 *hashes, size_t count)      \
	{                                                                \
		for (size_t index = 0; index < count; index += BLOCKS) { \
			block x[4];                                      \
                                                                         \
			blocks_load(x, hashes + index);                  \
			rounds(x);                                       \
			blocks_store(hashes + index, x);                 \
		}                                                        \
	}                                                                \
	const struct chain_stage_implementation PATH_SYMBOL(name) = {.hash_batch = hash_batch}

#endif
