/* Keccak-512 as submitted to the third SHA-3 round: SHA3-512 except for the padding. Word x + 5y is the lane at (x,
 * y). */
#ifndef ASSAY_HASHES_X11_KECCAK_H
#define ASSAY_HASHES_X11_KECCAK_H

#include "hashes/x11/gates.h"

LANE_TABLE uint64_t keccak_constants[24] = {
	0x0000000000000001, 0x0000000000008082, 0x800000000000808a, 0x8000000080008000, 0x000000000000808b,
	0x0000000080000001, 0x8000000080008081, 0x8000000000008009, 0x000000000000008a, 0x0000000000000088,
	0x0000000080008009, 0x000000008000000a, 0x000000008000808b, 0x800000000000008b, 0x8000000000008089,
	0x8000000000008003, 0x8000000000008002, 0x8000000000000080, 0x000000000000800a, 0x800000008000000a,
	0x8000000080008081, 0x8000000000008080, 0x0000000080000001, 0x8000000080008008,
};

LANE_TABLE int keccak_rotations[25] = {
	0, 1, 62, 28, 27, 36, 44, 6, 55, 20, 3, 10, 43, 25, 39, 41, 45, 15, 21, 8, 18, 2, 61, 56, 14,
};

LANE_FN void keccak_run_round(lane64 a[25], int round)
{
	lane64 parity[5], b[25];

	UNROLL
	for (int x = 0; x < 5; x++)
		parity[x] = gate_xor64(gate_xor64(a[x], a[x + 5], a[x + 10]), a[x + 15], a[x + 20]);
	UNROLL
	for (int i = 0; i < 25; i++) {
		int x = i % 5, y = i / 5;
		lane64 word = gate_xor64(parity[(x + 4) % 5], rotl64(parity[(x + 1) % 5], 1), a[i]);

		b[y + (2 * x + 3 * y) % 5 * 5] = i ? offload_rotl64(word, keccak_rotations[i]) : word;
	}
	UNROLL
	for (int i = 0; i < 25; i++) {
		int row = i / 5 * 5;

		a[i] = b[i] ^ (~b[row + (i + 1) % 5] & b[row + (i + 2) % 5]);
	}
	a[0] ^= keccak_constants[round];
}

LANE_FN void keccak_hash(lane64 hash[8])
{
	lane64 a[25];

	UNROLL
	for (int i = 0; i < 25; i++)
		a[i] = i < 8 ? hash[i] : splat64(i == 8 ? 0x8000000000000001 : 0);
	NO_UNROLL
	for (int round = 0; round < 24; round++)
		keccak_run_round(a, round);
	UNROLL
	for (int i = 0; i < 8; i++)
		hash[i] = a[i];
}

#endif
