/* Transposition between rows (array of structures, one row per hash) and lanes (structure of arrays). CPU only.
 *
 * Words are little-endian. `word_count` is a constant multiple of 4; `stride` and `offset` are in bytes. */
#ifndef ASSAY_HASHES_TRANSPOSE_H
#define ASSAY_HASHES_TRANSPOSE_H

#include "base/types.h"
#include "hashes/lane.h"

#if LANES32 >= 8
#include <immintrin.h>

/* Loads and stores can address each 128-bit part of a vector, so the shuffle unit performs only a 4x4 transpose
 * within each part. */
#if LANES32 == 16
#define UNPACK(kind, a, b) ((lane32)_mm512_unpack##kind((__m512i)(a), (__m512i)(b)))
#else
#define UNPACK(kind, a, b) ((lane32)_mm256_unpack##kind((__m256i)(a), (__m256i)(b)))
#endif

LANE_FN void transpose_quads(lane32 to[4], const lane32 from[4])
{
	lane32 low01 = UNPACK(lo_epi32, from[0], from[1]), high01 = UNPACK(hi_epi32, from[0], from[1]);
	lane32 low23 = UNPACK(lo_epi32, from[2], from[3]), high23 = UNPACK(hi_epi32, from[2], from[3]);

	to[0] = UNPACK(lo_epi64, low01, low23);
	to[1] = UNPACK(hi_epi64, low01, low23);
	to[2] = UNPACK(lo_epi64, high01, high23);
	to[3] = UNPACK(hi_epi64, high01, high23);
}

/* Loads four words from each of rows[0], rows[4] and so on. */
LANE_FN lane32 load_every_fourth(const uint8_t *const rows[], int offset)
{
	__m256i low = _mm256_loadu2_m128i((const void *)(rows[4] + offset), (const void *)(rows[0] + offset));
#if LANES32 == 16
	__m512i partial =
		_mm512_inserti32x4(_mm512_castsi256_si512(low), _mm_loadu_si128((const void *)(rows[8] + offset)), 2);

	return (lane32)_mm512_inserti32x4(partial, _mm_loadu_si128((const void *)(rows[12] + offset)), 3);
#else
	return (lane32)low;
#endif
}

LANE_FN void store_every_fourth(uint8_t *rows, size_t stride, lane32 words)
{
	typedef uint32_t unaligned_quad __attribute__((vector_size(16), aligned(1), may_alias));

	*(unaligned_quad *)rows = __builtin_shufflevector(words, words, 0, 1, 2, 3);
	*(unaligned_quad *)(rows + 4 * stride) = __builtin_shufflevector(words, words, 4, 5, 6, 7);
#if LANES32 == 16
	*(unaligned_quad *)(rows + 8 * stride) = __builtin_shufflevector(words, words, 8, 9, 10, 11);
	*(unaligned_quad *)(rows + 12 * stride) = __builtin_shufflevector(words, words, 12, 13, 14, 15);
#endif
}
#endif

/* Loads four words at `offset` in each lane's row. */
LANE_FN void lanes_gather_quad(lane32 words[4], const uint8_t *const rows[LANES32], int offset)
{
#if LANES32 >= 8
	lane32 quads[4];

	UNROLL
	for (int i = 0; i < 4; i++)
		quads[i] = load_every_fourth(rows + i, offset);
	transpose_quads(words, quads);
#else
	UNROLL
	for (int i = 0; i < 4; i++) {
		words[i] = splat32(0);
		for (int lane = 0; lane < LANES32; lane++)
			LANE_AT(words[i], lane) = load_le32(rows[lane] + offset + 4 * i);
	}
#endif
}

/* Stores four words in each lane's row. */
LANE_FN void lanes_scatter_quad(uint8_t *rows, size_t stride, const lane32 words[4])
{
#if LANES32 >= 8
	lane32 quads[4];

	transpose_quads(quads, words);
	UNROLL
	for (size_t i = 0; i < 4; i++)
		store_every_fourth(rows + i * stride, stride, quads[i]);
#else
	UNROLL
	for (size_t i = 0; i < 4 * LANES32; i++)
		store_le32(rows + i / 4 * stride + i % 4 * 4, LANE_AT(words[i % 4], i / 4));
#endif
}

/* Loads `count` rows. Lanes from `count` upward repeat the last row. */
LANE_FN void lanes_load(lane32 words[], int word_count, const void *rows, size_t stride, size_t count)
{
	const uint8_t *row_pointers[LANES32];

	for (size_t lane = 0; lane < LANES32; lane++)
		row_pointers[lane] = (const uint8_t *)rows + stride * (lane < count ? lane : count - 1);
	for (int i = 0; i < word_count; i += 4)
		lanes_gather_quad(words + i, row_pointers, 4 * i);
}

/* Stores at most `count` rows. */
LANE_FN void lanes_store(void *rows, size_t stride, size_t count, const lane32 words[], int word_count)
{
	for (int i = 0; count >= LANES32 && i < word_count; i += 4)
		lanes_scatter_quad((uint8_t *)rows + 4 * i, stride, words + i);
	for (size_t lane = 0; count < LANES32 && lane < count; lane++)
		for (int i = 0; i < word_count; i++)
			store_le32((uint8_t *)rows + stride * lane + 4 * i, LANE_AT(words[i], lane));
}

#endif
