#include "hashes/x11/jh.h"
#include "hashes/x11/hash512_lanes.h"

#if LANES32 > 1

/* For a single hash the first four lanes hold a row. */
LANE_FN lane32 load_row(const uint32_t words[4])
{
#if LANES32 == 16 /* GCC builds so wide a vector word by word */
	return (lane32)_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)words));
#else
	return (lane32){words[0], words[1], words[2], words[3]};
#endif
}

static void permute_single(uint32_t state[32])
{
	lane32 even[4], odd[4];

	UNROLL
	for (int i = 0; i < 4; i++) {
		even[i] = load_row(state + 8 * i);
		odd[i] = load_row(state + 8 * i + 4);
	}
	for (constant_pointer constants = jh_constants; constants != jh_constants + 42 * 8; constants += 7 * 8) {
		UNROLL
		for (int step = 0; step < 7; step++) {
			jh_run_round(even, odd, load_row(constants + 8 * step), load_row(constants + 8 * step + 4),
				     step);
			UNROLL
			for (int i = 0; i < 4; i++)
				odd[i] = step == 5 ? SWAP_LANES(odd[i], 1) : step == 6 ? SWAP_LANES(odd[i], 2) : odd[i];
		}
	}
	UNROLL
	for (int i = 0; i < 4; i++) {
		memcpy(state + 8 * i, &even[i], 16);
		memcpy(state + 8 * i + 4, &odd[i], 16);
	}
}

static void compress_single(uint32_t state[32], const uint32_t block[16])
{
	for (int i = 0; i < 16; i++)
		state[i] ^= block[i];
	permute_single(state);
	for (int i = 0; i < 16; i++)
		state[16 + i] ^= block[i];
}

static void hash_individually(union hash512 *hashes, size_t count)
{
	for (union hash512 *hash = hashes; hash < hashes + count; hash++) {
		uint32_t state[32];

		memcpy(state, jh_iv, sizeof state);
		compress_single(state, hash->words32);
		compress_single(state, jh_padding);
		memcpy(hash, state + 16, sizeof *hash);
	}
}

DEFINE_LANE_STAGE_WITH_REMAINDER(jh, 32, LANES32 / 4, hash_individually);

#else
DEFINE_LANE_STAGE(jh, 32);
#endif
