/* A sha256d nonce search with version rolling, over lanes, for C and OpenCL.
 *
 * The version is in the header's first block and the nonce in its second. The first block is therefore compressed
 * once per version, and the second block's schedule is expanded once per nonce, for all (version, nonce) pairs. */
#ifndef ASSAY_HASHES_SHA256D_SEARCH_H
#define ASSAY_HASHES_SHA256D_SEARCH_H

#include "hashes/sha256d/rounds.h"

#define SHA256D_VERSIONS_MAX 32
#define SHA256D_WAYS_MAX 2

/* The nonce-independent state for one header version. */
struct sha256d_midstate {
	uint32_t hash[8];         /* after the first block */
	uint32_t after_round3[8]; /* the working variables after rounds 0 to 3 of the second block, for nonce 0 */
	uint32_t version;
} __attribute__((aligned(16)));

/* The nonce-independent terms of the second block's schedule. Words 0 to 17, except word 3, are fixed. */
#define SHA256D_FIRST_VARYING 18

struct sha256d_fixed_schedule {
	/* Below SHA256D_FIRST_VARYING, the word plus its round constant; from there, the sum of its fixed terms. */
	uint32_t sums[SHA256D_FIRST_VARYING + 16];
};

/* The precomputed input of a search. */
struct sha256d_work {
	struct sha256d_midstate midstates[SHA256D_VERSIONS_MAX];
	struct sha256d_fixed_schedule fixed;
	uint32_t version_count; /* a power of two */
	uint32_t threshold;
};

/* Writes the second block's schedule plus round constants from index 4, and the byte-swapped nonce at index 3. Zeros
 * replace the fixed words, so the compiler eliminates their terms. */
LANE_FN void sha256d_expand_schedule(lane32 schedule[64], const struct sha256d_fixed_schedule *fixed, lane32 nonce)
{
	lane32 w[16];

	UNROLL
	for (int i = 0; i < 16; i++)
		w[i] = i == 3 ? bswap32(nonce) : splat32(0);
	schedule[3] = w[3];
	UNROLL
	for (int i = 4; i < SHA256D_FIRST_VARYING; i++)
		schedule[i] = splat32(fixed->sums[i]);
	UNROLL
	for (int i = SHA256D_FIRST_VARYING; i < 64; i++) {
		if (i < SHA256D_FIRST_VARYING + 16)
			w[i % 16] += fixed->sums[i];
		schedule[i] = sha256_get_next_word(w, i);
	}
}

LANE_FN void sha256d_run_four_rounds(lane32 v[][8], int ways, int first, const lane32 schedule[4])
{
	UNROLL
	for (int i = 0; i < 4; i++) {
		UNROLL
		for (int way = 0; way < ways; way++)
			sha256_run_round(v[way], first + i, schedule[i]);
	}
}

/* Completes the first hash and pads it into `w`, the second hash's block. */
LANE_FN void sha256d_finish_first_hash(lane32 w[][16], const struct sha256d_midstate midstates[], int ways,
				       const lane32 schedule[64])
{
	lane32 v[SHA256D_WAYS_MAX][8];

	UNROLL
	for (int way = 0; way < ways; way++) {
		UNROLL
		for (int i = 0; i < 8; i++)
			v[way][i] = (i % 4 ? splat32(0) : schedule[3]) + midstates[way].after_round3[i];
	}
	sha256d_run_four_rounds(v, ways, 4, schedule + 4);
	/* A GPU keeps the schedule in registers. A CPU keeps it in memory, and full unrolling would overflow its
	 * instruction cache. */
#ifdef __OPENCL_VERSION__
	UNROLL
#endif
	for (int i = 8; i < 64; i += 8) {
		sha256d_run_four_rounds(v, ways, 0, schedule + i);
		sha256d_run_four_rounds(v, ways, 4, schedule + i + 4);
	}
	UNROLL
	for (int way = 0; way < ways; way++) {
		UNROLL
		for (int i = 0; i < 8; i++)
			w[way][i] = v[way][i] + midstates[way].hash[i];
		sha256_pad(w[way], 8, 32);
	}
}

/* Computes the digests' most significant words for `ways` interleaved versions, which hides a CPU's vector latency.
 * Those words are final after round 60, and the compiler eliminates the code that they do not depend on. */
LANE_FN void sha256d_compute_high_words(lane32 high_words[], const struct sha256d_midstate midstates[], int ways,
					const lane32 schedule[64])
{
	lane32 v[SHA256D_WAYS_MAX][8], w[SHA256D_WAYS_MAX][16];

	sha256d_finish_first_hash(w, midstates, ways, schedule);
	UNROLL
	for (int way = 0; way < ways; way++)
		sha256_init(v[way]);
	UNROLL
	for (int i = 0; i <= 60; i++) {
		UNROLL
		for (int way = 0; way < ways; way++)
			sha256_run_round(v[way], i, sha256_get_next_word(w[way], i));
	}
	UNROLL
	for (int way = 0; way < ways; way++)
		high_words[way] = bswap32(v[way][7] + sha256_iv[7]);
}

#endif
