/* SHA-256's compression function (FIPS 180-4), over lanes, for C and OpenCL. Words are in host byte order: the
 * caller swaps bytes. */
#ifndef ASSAY_HASHES_SHA256D_ROUNDS_H
#define ASSAY_HASHES_SHA256D_ROUNDS_H

#include "hashes/imad.h"
#include "hashes/sha256d/constants.h"

LANE_FN void sha256_init(lane32 hash[8])
{
	UNROLL
	for (int i = 0; i < 8; i++)
		hash[i] = splat32(sha256_iv[i]);
}

/* Pads a block whose first `words` end a message of `total_bytes`. */
LANE_FN void sha256_pad(lane32 w[16], int words, uint32_t total_bytes)
{
	UNROLL
	for (int i = words; i < 16; i++)
		w[i] = splat32(i == words ? 0x80000000U : i == 15 ? 8 * total_bytes : 0);
}

LANE_FN lane32 sha256_small_sigma(lane32 x, int first, int second, int shift)
{
	return rotr32(x, first) ^ rotr32(x, second) ^ x >> shift;
}

LANE_FN lane32 sha256_big_sigma(lane32 x, int first, int second, int third)
{
#ifdef KERNEL_NVIDIA
	/* On NVIDIA, the final rotation and the following addition are one instruction. */
	return rotr32(x ^ rotr32(x, second - first) ^ rotr32(x, third - first), first);
#else
	return rotr32(x, first) ^ rotr32(x, second) ^ rotr32(x, third);
#endif
}

/* Replaces schedule word i - 16, in w[i % 16], with word i. */
LANE_FN void sha256_expand_word(lane32 w[16], int i)
{
	lane32 sigma0 = sha256_small_sigma(w[(i + 1) % 16], 7, 18, 3);
	lane32 sigma1 = sha256_small_sigma(w[(i + 14) % 16], 17, 19, 10);

	w[i % 16] = sigma1 + imad_add(sigma0, w[(i + 9) % 16] + w[i % 16]);
}

/* Returns schedule word i plus its round constant. Call it with consecutive values of `i`. */
LANE_FN lane32 sha256_get_next_word(lane32 w[16], int i)
{
	if (i >= 16)
		sha256_expand_word(w, i);
	return w[i % 16] + sha256_constants[i];
}

/* Round i. The working variables are renamed rather than moved: `a` is v[-i mod 8]. */
LANE_FN void sha256_run_round(lane32 v[8], int i, lane32 word_and_constant)
{
	lane32 a = v[(64 - i) % 8], b = v[(65 - i) % 8], c = v[(66 - i) % 8];
	lane32 e = v[(68 - i) % 8], f = v[(69 - i) % 8], g = v[(70 - i) % 8], h = v[(71 - i) % 8];
	lane32 t = imad_add((g ^ (e & (f ^ g))) + h, word_and_constant) + sha256_big_sigma(e, 6, 11, 25);

	v[(67 - i) % 8] += t;
	v[(71 - i) % 8] = t + majority32(a, b, c) + sha256_big_sigma(a, 2, 13, 22);
}

/* Overwrites `w` with the last 16 schedule words. */
LANE_FN void sha256_compress(lane32 hash[8], lane32 w[16])
{
	lane32 v[8];

	UNROLL
	for (int i = 0; i < 8; i++)
		v[i] = hash[i];
	UNROLL
	for (int i = 0; i < 64; i++)
		sha256_run_round(v, i, sha256_get_next_word(w, i));
	UNROLL
	for (int i = 0; i < 8; i++)
		hash[i] += v[i];
}

#endif
