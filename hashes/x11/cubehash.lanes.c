#include "hashes/x11/cubehash.h"
#include "hashes/x11/hash512_lanes.h"

#if LANES32 > 1

/* For a single hash, the lanes hold consecutive state words, and the swaps are shuffles. */
enum { VECTORS = 16 / LANES32 };

union cubehash_state {
	uint32_t words[32];
	struct {
		lane32 low[VECTORS], high[VECTORS];
	};
};

#define SWAPPED_VECTOR(half, i, distance) SWAP_LANES((half)[(i) ^ (distance) / LANES32], distance)

static void run_single_rounds(union cubehash_state *state, int count)
{
	union cubehash_state x = *state, y;

	for (int round = 0; round < count; round++) {
		UNROLL
		for (int i = 0; i < VECTORS; i++)
			y.high[i] = x.high[i] + x.low[i];
		UNROLL
		for (int i = 0; i < VECTORS; i++)
			y.low[i] = rotl32(SWAPPED_VECTOR(x.low, i, 8), 7) ^ y.high[i];
		UNROLL
		for (int i = 0; i < VECTORS; i++)
			x.high[i] = SWAPPED_VECTOR(y.high, i, 2) + y.low[i];
		UNROLL
		for (int i = 0; i < VECTORS; i++) {
			x.low[i] = rotl32(SWAPPED_VECTOR(y.low, i, 4), 11) ^ x.high[i];
			x.high[i] = SWAPPED_VECTOR(x.high, i, 1);
		}
	}
	*state = x;
}

static void hash_individually(union hash512 *hashes, size_t count)
{
	for (union hash512 *hash = hashes; hash < hashes + count; hash++) {
		union cubehash_state state;

		memcpy(&state, cubehash_iv, sizeof state);
		for (int block = 0; block < 2; block++) {
			for (int i = 0; i < 8; i++)
				state.words[i] ^= hash->words32[8 * block + i];
			run_single_rounds(&state, 16);
		}
		state.words[0] ^= 0x80;
		run_single_rounds(&state, 16);
		state.words[31] ^= 1;
		run_single_rounds(&state, 160);
		memcpy(hash, &state, sizeof *hash);
	}
}

DEFINE_LANE_STAGE_WITH_REMAINDER(cubehash, 32, LANES32 / 2, hash_individually);

#else
DEFINE_LANE_STAGE(cubehash, 32);
#endif
