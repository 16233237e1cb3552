#include "hashes/sha256d/streams.h"

#include "hashes/sha256d/rounds.h"

void sha256_compress_portable(quad hash[2], const quad block[4])
{
	lane32 state[8], w[16];

	for (int i = 0; i < 8; i++)
		state[i] = splat32(hash[i / 4][i % 4]);
	for (int i = 0; i < 16; i++)
		w[i] = splat32(block[i / 4][i % 4]);
	sha256_compress(state, w);
	for (int i = 0; i < 8; i++)
		hash[i / 4][i % 4] = LANE_AT(state[i], 0);
}
