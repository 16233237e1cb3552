/* SHA-256's compression function for a few interleaved streams, each a separate hash. CPU only.
 *
 * With SHA-NI this has the lowest latency for a single hash, and interleaving SHA256_STREAMS hashes hides the
 * instruction latency. Without SHA-NI it calls rounds.h on scalars.
 *
 * SHA-NI has no VEX encoding, and Intel CPUs stall on it while the upper half of any vector register is dirty. Do
 * not use it in a function that also uses wide vectors.
 *
 * A file that is not compiled per CPU path, and whose callers check CPUID, defines STREAMS_ASSUME_SHA_NI before
 * including this header and marks its functions TARGET_SHA_NI. */
#ifndef ASSAY_HASHES_SHA256D_STREAMS_H
#define ASSAY_HASHES_SHA256D_STREAMS_H

#include "base/types.h"
#include "hashes/sha256d/constants.h"

/* Four words in their natural order: a hash is two of these, and a block four. */
typedef uint32_t quad __attribute__((vector_size(16)));

LANE_FN quad quad_load(const void *from)
{
	quad words;

	memcpy(&words, from, sizeof words);
	return words;
}

/* Converts between big-endian and host byte order. */
LANE_FN quad quad_bswap(quad words)
{
	typedef uint8_t bytes __attribute__((vector_size(sizeof(quad))));

	return (quad)__builtin_shufflevector((bytes)words, (bytes)words, 3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14,
					     13, 12);
}

/* sha256_init and sha256_pad, for quads. */
LANE_FN void sha256_init_quads(quad hash[2])
{
	hash[0] = quad_load(sha256_iv);
	hash[1] = quad_load(sha256_iv + 4);
}

LANE_FN void sha256_pad_quads(quad w[4], int quads, uint32_t total_bytes)
{
	UNROLL
	for (int i = quads; i < 4; i++)
		w[i] = (quad){i == quads ? 0x80000000U : 0, 0, 0, i == 3 ? 8 * total_bytes : 0};
}

void sha256_compress_portable(quad hash[2], const quad block[4]);

#if defined(__SHA__) || defined(STREAMS_ASSUME_SHA_NI)
#include <immintrin.h>

#define SHA256_STREAMS 2
#define SHA256_STREAMS_MAX 4 /* slightly faster over many consecutive compressions */
#define TARGET_SHA_NI __attribute__((target("sha,sse4.1")))

/* SHA-NI takes the working variables in the order FEBA, HGDC. */
LANE_FN void sha256_pack(quad v[2], const quad hash[2])
{
	v[0] = __builtin_shufflevector(hash[0], hash[1], 5, 4, 1, 0);
	v[1] = __builtin_shufflevector(hash[0], hash[1], 7, 6, 3, 2);
}

LANE_FN void sha256_add_packed(quad hash[2], const quad v[2])
{
	hash[0] += __builtin_shufflevector(v[0], v[1], 3, 2, 7, 6);
	hash[1] += __builtin_shufflevector(v[0], v[1], 1, 0, 5, 4);
}

/* Returns schedule quad i plus its round constants. Call it with consecutive values of `i`. */
TARGET_SHA_NI LANE_FN quad sha256_get_next_quad(quad w[4], int i)
{
	if (i >= 4) {
		__m128i last = (__m128i)w[(i + 3) % 4];
		quad sigma0 = (quad)_mm_sha256msg1_epu32((__m128i)w[i % 4], (__m128i)w[(i + 1) % 4]);
		quad middle = (quad)_mm_alignr_epi8(last, (__m128i)w[(i + 2) % 4], 4);

		w[i % 4] = (quad)_mm_sha256msg2_epu32((__m128i)(sigma0 + middle), last);
	}
	return w[i % 4] + quad_load(&sha256_constants[4 * i]);
}

TARGET_SHA_NI LANE_FN void sha256_run_four_rounds(quad v[2], quad words_and_constants)
{
	__m128i first = (__m128i)words_and_constants, second = _mm_shuffle_epi32(first, 0x0e);

	v[1] = (quad)_mm_sha256rnds2_epu32((__m128i)v[1], (__m128i)v[0], first);
	v[0] = (quad)_mm_sha256rnds2_epu32((__m128i)v[0], (__m128i)v[1], second);
	__asm__ volatile("" : "+x"(v[0])); /* prevents GCC from undoing the interleaving */
}

/* `streams` must be a compile-time constant. Overwrites `w`. */
TARGET_SHA_NI LANE_FN void sha256_compress_streams(quad hash[][2], quad w[][4], int streams)
{
	quad v[SHA256_STREAMS_MAX][2];

	UNROLL
	for (int s = 0; s < streams; s++)
		sha256_pack(v[s], hash[s]);
	UNROLL
	for (int i = 0; i < 16; i++) {
		UNROLL
		for (int s = 0; s < streams; s++)
			sha256_run_four_rounds(v[s], sha256_get_next_quad(w[s], i));
	}
	UNROLL
	for (int s = 0; s < streams; s++)
		sha256_add_packed(hash[s], v[s]);
}

#else

#define SHA256_STREAMS 1

LANE_FN void sha256_compress_streams(quad hash[][2], quad w[][4], int streams)
{
	for (int s = 0; s < streams; s++)
		sha256_compress_portable(hash[s], w[s]);
}

#endif

#endif
