/* BLAKE-512 of an 80-byte header, the first hash of every chain. Over lanes, for C and OpenCL. */
#ifndef ASSAY_HASHES_X11_BLAKE_H
#define ASSAY_HASHES_X11_BLAKE_H

#include "hashes/x11/gates.h"

/* The fractions of the square roots of the first primes, and of pi. */
LANE_TABLE uint64_t blake_iv[8] = {
	0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
	0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
};

LANE_TABLE uint64_t blake_pi[16] = {
	0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0, 0x082efa98ec4e6c89,
	0x452821e638d01377, 0xbe5466cf34e90c6c, 0xc0ac29b7c97c50dd, 0x3f84d5b5b5470917,
	0x9216d5d98979fb1b, 0xd1310ba698dfb5ac, 0x2ffd72dbd01adfb7, 0xb8e1afed6a267e96,
	0xba7c9045f12c7f99, 0x24a19947b3916cf7, 0x0801f2e2858efc16, 0x636920d871574e69,
};

LANE_TABLE uint8_t blake_sigma[10][16] = {
	{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
	{11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4}, {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
	{9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13}, {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
	{12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11}, {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
	{6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5}, {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0},
};

enum { BLAKE_HEADER_BITS = 640 };

LANE_FN void blake_mix(lane64 v[16], int a, int b, int c, int d, lane64 x, lane64 y)
{
	v[a] = v[a] + v[b] + x;
	v[d] = rotr64(v[d] ^ v[a], 32);
	v[c] = v[c] + v[d];
	v[b] = offload_rotl64(v[b] ^ v[c], 64 - 25);
	v[a] = v[a] + v[b] + y;
	v[d] = offload_rotl64(v[d] ^ v[a], 64 - 16);
	v[c] = v[c] + v[d];
	v[b] = rotr64(v[b] ^ v[c], 11);
}

LANE_FN void blake_run_round(lane64 v[16], const lane64 m[16], int round)
{
	UNROLL
	for (int i = 0; i < 8; i++) {
		int diagonal = i / 4, p = blake_sigma[round % 10][2 * i], q = blake_sigma[round % 10][2 * i + 1];

		blake_mix(v, i % 4, 4 + (i + diagonal) % 4, 8 + (i + 2 * diagonal) % 4, 12 + (i + 3 * diagonal) % 4,
			  m[p] ^ blake_pi[q], m[q] ^ blake_pi[p]);
	}
}

LANE_FN void blake_hash(lane64 hash[8], const lane64 header[10])
{
	lane64 m[16], v[16];

	UNROLL
	for (int i = 0; i < 16; i++) {
		m[i] = i < 10 ? bswap64(header[i]) : splat64(0);
		v[i] = splat64(i < 8 ? blake_iv[i] : blake_pi[i - 8]);
	}
	m[10] = splat64(0x8000000000000000);
	m[13] = splat64(1);
	m[15] = splat64(BLAKE_HEADER_BITS);
	v[12] ^= m[15];
	v[13] ^= m[15];
	UNROLL
	for (int round = 0; round < 16; round++)
		blake_run_round(v, m, round);
	UNROLL
	for (int i = 0; i < 8; i++)
		hash[i] = bswap64(v[i] ^ v[i + 8] ^ blake_iv[i]);
}

#endif
