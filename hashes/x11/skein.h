/* Skein-512-512, version 1.3: Threefish over the input, then over a block of zeros for the output. */
#ifndef ASSAY_HASHES_X11_SKEIN_H
#define ASSAY_HASHES_X11_SKEIN_H

#include "hashes/x11/gates.h"

/* The chaining value after the configuration block. */
LANE_TABLE uint64_t skein_iv[8] = {
	0x4903adff749c51ce, 0x0d95de399746df03, 0x8fd1934127c79bce, 0x9a255629ff352cb1,
	0x5db62599df6ca7b0, 0xeabe394ca9d5c3f4, 0x991112c71a75b523, 0xae18a40b660fcc33,
};

LANE_TABLE int skein_rotations[8][4] = {
	{46, 36, 19, 37}, {33, 27, 14, 42}, {17, 49, 36, 39}, {44, 9, 54, 56},
	{39, 30, 34, 24}, {13, 50, 10, 17}, {25, 29, 39, 43}, {8, 35, 56, 22},
};

/* The permutation is done by renaming: each word's index after 0 to 3 permutations. Four are the identity. */
LANE_TABLE int skein_word_indices[4][8] = {
	{0, 1, 2, 3, 4, 5, 6, 7},
	{2, 1, 4, 7, 6, 5, 0, 3},
	{4, 1, 6, 3, 0, 5, 2, 7},
	{6, 1, 0, 7, 2, 5, 4, 3},
};

LANE_FN void skein_add_subkey(lane64 v[8], const lane64 key[9], const uint64_t tweak[3], int s)
{
	UNROLL
	for (int i = 0; i < 8; i++)
		v[i] += key[(s + i) % 9] + (i < 5 ? 0 : i < 7 ? tweak[(s + i - 5) % 3] : (uint64_t)s);
}

LANE_FN void skein_run_round(lane64 v[8], int round)
{
	UNROLL
	for (int i = 0; i < 4; i++) {
		int a = skein_word_indices[round % 4][2 * i], b = skein_word_indices[round % 4][2 * i + 1],
		    n = skein_rotations[round % 8][i];

		v[a] = v[a] + v[b];
		v[b] = offload_rotl64(v[b], n) ^ v[a];
	}
}

/* Encrypts a message's only block. The key's ninth word is made here. */
LANE_FN void skein_threefish(lane64 v[8], lane64 key[9], uint64_t bytes, uint64_t type)
{
	const uint64_t flags = (0xc0 | type) << 56, tweak[3] = {bytes, flags, bytes ^ flags};

	key[8] = key[0] ^ key[1] ^ key[2] ^ key[3] ^ key[4] ^ key[5] ^ key[6] ^ key[7] ^ 0x1bd11bdaa9fc1a22;
	UNROLL
	for (int round = 0; round < 72; round++) {
		if (round % 4 == 0)
			skein_add_subkey(v, key, tweak, round / 4);
		skein_run_round(v, round);
	}
	skein_add_subkey(v, key, tweak, 18);
}

enum { SKEIN_CONFIGURATION = 4, SKEIN_MESSAGE = 48, SKEIN_OUTPUT = 63 };

LANE_FN void skein_hash(lane64 hash[8])
{
	lane64 v[8], key[9];

	UNROLL
	for (int i = 0; i < 8; i++) {
		v[i] = hash[i];
		key[i] = splat64(skein_iv[i]);
	}
	skein_threefish(v, key, 64, SKEIN_MESSAGE);
	UNROLL
	for (int i = 0; i < 8; i++) {
		key[i] = v[i] ^ hash[i];
		hash[i] = splat64(0);
	}
	skein_threefish(hash, key, 8, SKEIN_OUTPUT);
}

#endif
