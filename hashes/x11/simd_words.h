/* SIMD's word type in C: blocks, two per row. simd.h specifies the functions. */
#ifndef ASSAY_HASHES_X11_SIMD_WORDS_H
#define ASSAY_HASHES_X11_SIMD_WORDS_H

#include "hashes/x11/block.h"
#include "hashes/x11/simd_constants.h"

#define SIMD_ROW 2
#define SIMD_WORD_AT(words, n) block_load((words) + 4 * (n))
#define simd_get_opaque_zero() 0

typedef block simd_word;
typedef int16_t simd_shorts __attribute__((vector_size(BLOCK_BYTES)));
typedef int32_t simd_ints __attribute__((vector_size(BLOCK_BYTES)));

/* Every word of a hash is the same: two of its bytes, one in each half. */
typedef struct {
	block pairs[2];
} simd_quad;

LANE_FN block simd_gather_pair(block low, block high, int j)
{
#ifdef BLOCK_X86
	return block_shuffle(block_interleave_bytes(low, high, j >= 8),
			     splat32(0x80018000 + (uint32_t)j % 8 * 0x00020002));
#else
	return (block){0} + SIMD_HALVES(((block_bytes)low)[j], ((block_bytes)high)[j]);
#endif
}

LANE_FN void simd_gather(simd_quad *quad, const block hash[4], int j)
{
	quad->pairs[0] = simd_gather_pair(hash[0], hash[2], j);
	quad->pairs[1] = simd_gather_pair(hash[1], hash[3], j);
}

LANE_FN block simd_dot_halves(block a, block b)
{
#ifdef BLOCK_X86
	return (block)BLOCK_X86(madd_epi16)((block_x86)a, (block_x86)b);
#else
	block products = (block)((simd_shorts)a * (simd_shorts)b);

	return (block)(((simd_ints)(products << 16) >> 16) + ((simd_ints)products >> 16));
#endif
}

/* By parity, j and n: the powers that bytes j and j + 32 are multiplied by. */
#define SIMD_WEIGHT(index, k) \
	SIMD_CENTERED(SIMD_POINT(((index) % 8 * 2 + (index) / 256) * ((index) / 8 % 32 + 32 * (k))))
#define SIMD_WEIGHTS(index) SIMD_HALVES(SIMD_WEIGHT(index, 0), SIMD_WEIGHT(index, 1))
LANE_TABLE uint32_t simd_weights[512] = {SIMD_EACH_256(SIMD_WEIGHTS, 0x0), SIMD_EACH_256(SIMD_WEIGHTS, 0x1)};

LANE_FN block simd_dot(const simd_quad *quad, int n, int parity, int j)
{
	const uint32_t *weights = simd_weights + 256 * parity + 8 * j;

	return simd_dot_halves(quad->pairs[0], SIMD_WORD_AT(weights, n)) +
	       simd_dot_halves(quad->pairs[1], SIMD_WORD_AT(weights + 8 * 16, n));
}

LANE_FN block simd_join(block low, block high, bool upper)
{
	low = upper ? low >> 16 : low;
	high = upper ? high : high << 16;
#if BLOCKS == 2
	return (block)_mm256_blend_epi16((__m256i)low, (__m256i)high, 0xaa);
#else
	return low ^ ((low ^ high) & 0xffff0000);
#endif
}

LANE_FN block simd_multiply_by_257(block low, block high)
{
#ifdef BLOCK_X86
	return (block)BLOCK_X86(mulhi_epu16)((block_x86)simd_join(low, high, true), (block_x86)splat32(0x01010101));
#else
	return simd_join((low >> 16) * 257, (high >> 16) * 257, true);
#endif
}

LANE_FN block simd_scale(block pair, int factor)
{
	return (block)(((simd_shorts)pair - 128) * (int16_t)factor);
}

LANE_FN block simd_get_final_word(int step, int n)
{
	return block_from_words(simd_expand_final(step, 4 * n), simd_expand_final(step, 4 * n + 1),
				simd_expand_final(step, 4 * n + 2), simd_expand_final(step, 4 * n + 3));
}

LANE_FN block simd_choice(block a, block b, block c)
{
	return c ^ (a & (b ^ c));
}

LANE_FN block simd_majority(block a, block b, block c)
{
	return (a & (b ^ c)) ^ (b & c);
}

LANE_FN block simd_permute_row(const block row[2], int n, int distance)
{
	block from = row[n ^ distance / 4];
	uint32_t d = (uint32_t)distance % 4;

#ifdef BLOCK_X86
	return d ? block_shuffle(from, block_get_byte_indices() ^ d * 0x04040404) : from;
#else
	return (block){from[d], from[1 ^ d], from[2 ^ d], from[3 ^ d]};
#endif
}

#endif
