/* The `block` type: one 16-byte AES block, as four little-endian words, for each of BLOCKS hashes.
 *
 * Where lanes are vectors, a block has the same type as a lane32, but each 128-bit slice belongs to one hash.
 * Elsewhere it holds one hash, as it does on every path if the source file first defines BLOCKS_SINGLE. */
#ifndef ASSAY_HASHES_X11_BLOCK_H
#define ASSAY_HASHES_X11_BLOCK_H

#include "hashes/x11/gates.h"

#if defined(__OPENCL_VERSION__)
#define BLOCK_BYTES 16
typedef uint4 block;
#else
#if defined(LANE_BYTES) && !defined(BLOCKS_SINGLE)
#define BLOCK_BYTES LANE_BYTES
#else
#define BLOCK_BYTES 16
#endif
typedef uint32_t block __attribute__((vector_size(BLOCK_BYTES)));
typedef uint8_t block_bytes __attribute__((vector_size(BLOCK_BYTES)));
typedef int8_t block_signed_bytes __attribute__((vector_size(BLOCK_BYTES)));
#endif

#define BLOCKS (BLOCK_BYTES / 16)

/* BLOCK_X86(aesenc_epi128) is the intrinsic of a block's width, and takes block_x86. */
#if BLOCK_BYTES == 64
#include <immintrin.h>
#define BLOCK_X86(name) _mm512_##name
#define BLOCK_REPEAT(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
typedef __m512i block_x86;
#elif BLOCK_BYTES == 32
#include <immintrin.h>
#define BLOCK_X86(name) _mm256_##name
#define BLOCK_REPEAT(...) __VA_ARGS__, __VA_ARGS__
typedef __m256i block_x86;
#elif defined(LANE_BYTES) && defined(__AES__)
#include <immintrin.h>
#define BLOCK_X86(name) _mm_##name
#define BLOCK_REPEAT(...) __VA_ARGS__
typedef __m128i block_x86;
#endif

#if defined(BLOCK_X86) && defined(__GFNI__)
#define BLOCK_GFNI
#endif

union block_view {
	block whole;
	uint32_t words[BLOCK_BYTES / 4];
};

/* Broadcasts four words to every hash. */
LANE_FN block block_from_words(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
#if defined(__OPENCL_VERSION__)
	return (block)(a, b, c, d);
#elif defined(BLOCK_X86)
	return (block){BLOCK_REPEAT(a, b, c, d)};
#else
	return (block){a, b, c, d};
#endif
}

#define BLOCK_AT(words, i) \
	block_from_words((words)[4 * (i)], (words)[4 * (i) + 1], (words)[4 * (i) + 2], (words)[4 * (i) + 3])

/* Words 1 to 3 of `low`, and then word 0 of `high`. */
LANE_FN block block_align_words(block low, block high)
{
#if defined(__OPENCL_VERSION__)
	return (block)(low.s123, high.s0);
#elif defined(BLOCK_X86)
	return (block)BLOCK_X86(alignr_epi8)((block_x86)high, (block_x86)low, 4);
#else
	return (block){low[1], low[2], low[3], high[0]};
#endif
}

/* A three-input XOR: one instruction where available, which the compiler cannot reassociate. */
LANE_FN block block_xor(block a, block b, block c)
{
#if defined(__OPENCL_VERSION__)
	return (block)(gate_xor(a.s0, b.s0, c.s0), gate_xor(a.s1, b.s1, c.s1), gate_xor(a.s2, b.s2, c.s2),
		       gate_xor(a.s3, b.s3, c.s3));
#elif BLOCKS > 1
	return gate_xor(a, b, c);
#else
	return a ^ b ^ c;
#endif
}

/* Each hex digit of `order` selects one of the eight bytes of `low` and `high`. */
LANE_FN uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t order)
{
	uint32_t selected = 0;

#ifdef KERNEL_NVIDIA
	__asm__("prmt.b32 %0, %1, %2, %3;" : "=r"(selected) : "r"(low), "r"(high), "r"(order));
#else
	UNROLL
	for (int i = 0; i < 4; i++, order >>= 4)
		selected |= ((order & 4 ? high : low) >> 8 * (order & 3) & 0xff) << 8 * i;
#endif
	return selected;
}

#ifndef __OPENCL_VERSION__
/* Broadcasts four words from memory to every hash. */
LANE_FN block block_load(const uint32_t words[4])
{
#if BLOCKS == 4
	return (block)_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)words));
#elif BLOCKS == 2
	return (block)_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)words));
#else
	return BLOCK_AT(words, 0);
#endif
}
#endif

#ifdef BLOCK_X86
LANE_FN block block_get_byte_indices(void)
{
	return block_from_words(0x03020100, 0x07060504, 0x0b0a0908, 0x0f0e0d0c);
}

/* Interleaves the bytes of the first halves of `a` and `b`, or of their second halves. */
LANE_FN block block_interleave_bytes(block a, block b, bool second)
{
	return (block)(second ? BLOCK_X86(unpackhi_epi8)((block_x86)a, (block_x86)b)
			      : BLOCK_X86(unpacklo_epi8)((block_x86)a, (block_x86)b));
}

/* Byte i of each hash becomes its byte order[i]. */
LANE_FN block block_shuffle(block x, block order)
{
	return (block)BLOCK_X86(shuffle_epi8)((block_x86)x, (block_x86)order);
}
#endif

#ifdef __OPENCL_VERSION__
/* Defines a stage's work-item function from `rounds`, a function over blocks. */
#define DEFINE_BLOCK_WORK_ITEM(function, rounds)                    \
	LANE_FN void function(lane32 hash[16], table_pointer table) \
	{                                                           \
		block x[4];                                         \
                                                                    \
		UNROLL                                              \
		for (int i = 0; i < 4; i++)                         \
			x[i] = BLOCK_AT(hash, i);                   \
		rounds(x, table);                                   \
		UNROLL                                              \
		for (int i = 0; i < 4; i++) {                       \
			hash[4 * i] = x[i].s0;                      \
			hash[4 * i + 1] = x[i].s1;                  \
			hash[4 * i + 2] = x[i].s2;                  \
			hash[4 * i + 3] = x[i].s3;                  \
		}                                                   \
	}
#else
#define DEFINE_BLOCK_WORK_ITEM(function, rounds)
#endif

#endif
