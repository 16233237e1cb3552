#include "hashes/x11/luffa.h"
#include "hashes/x11/hash512_lanes.h"

#if LANES32 >= 8

/* For a single hash the first five lanes hold the chains. */
#define CHAINS(index, distance) \
	CHAIN(index, distance), CHAIN((index) + 1, distance), CHAIN((index) + 2, distance), CHAIN((index) + 3, distance)
#define CHAIN(j, distance) (((j) + (distance)) % 5)
#define ROTATE_CHAINS(v, distance) __builtin_shufflevector(v, v, EACH_SLICE(LANES32, CHAINS, distance))

LANE_FN lane32 sum_chains(lane32 v)
{
	return v ^ ROTATE_CHAINS(v, 1) ^ ROTATE_CHAINS(v, 2) ^ ROTATE_CHAINS(v, 3) ^ ROTATE_CHAINS(v, 4);
}

LANE_FN void inject_single(lane32 v[8], const uint32_t words[8])
{
	const lane32 chain = {0, 1, 2, 3, 4}, zeros[8] = {};
	lane32 other[8], block[8];

	UNROLL
	for (int i = 0; i < 8; i++) {
		other[i] = sum_chains(v[i]);
		block[i] = splat32(be32toh(words[i]));
	}
	luffa_double_add(v, other, v);
	UNROLL
	for (int pass = 0; pass < 2; pass++) {
		UNROLL
		for (int i = 0; i < 8; i++)
			other[i] = pass == 0 ? ROTATE_CHAINS(v[i], 1) : ROTATE_CHAINS(v[i], 4);
		luffa_double_add(v, v, other);
	}
	UNROLL
	for (uint32_t j = 0; j < 5; j++) {
		UNROLL
		for (int i = 0; i < 8; i++)
			v[i] ^= block[i] & (lane32)(chain == j);
		luffa_double_add(block, block, zeros);
	}
	UNROLL
	for (int i = 4; i < 8; i++)
		v[i] = v[i] << chain | v[i] >> (-chain & 31);
}

LANE_FN lane32 load_chains(const uint32_t *words, size_t stride)
{
	return (lane32){words[0], words[stride], words[2 * stride], words[3 * stride], words[4 * stride]};
}

static void hash_individually(union hash512 *hashes, size_t count)
{
	for (union hash512 *hash = hashes; hash < hashes + count; hash++) {
		uint32_t blocks[5][8] = {[2] = {0x80}}, start[40];
		lane32 v[8];

		memcpy(blocks, hash, sizeof *hash);
		memcpy(start, luffa_iv, sizeof start);
		UNROLL
		for (int i = 0; i < 8; i++)
			v[i] = load_chains(start + i, 8);
		for (int round = 0; round < 5; round++) {
			inject_single(v, blocks[round]);
			UNROLL
			for (int step = 0; step < 8; step++)
				luffa_run_step(v, load_chains(luffa_constants + 10 * step, 1),
					       load_chains(luffa_constants + 10 * step + 5, 1));
			if (round < 3)
				continue;
			UNROLL
			for (int i = 0; i < 8; i++)
				hash->words32[8 * (round - 3) + i] = htobe32(sum_chains(v[i])[0]);
		}
	}
}

DEFINE_LANE_STAGE_WITH_REMAINDER(luffa, 32, LANES32 / 4, hash_individually);

#else
DEFINE_LANE_STAGE(luffa, 32);
#endif
