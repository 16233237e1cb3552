/* SIMD's word type on a GPU: scalars, eight per row. simd.h specifies the functions. */
#ifndef ASSAY_HASHES_X11_SIMD_WORDS_CL
#define ASSAY_HASHES_X11_SIMD_WORDS_CL

#include "hashes/x11/block.h"
#include "hashes/x11/gates.h"
#include "hashes/x11/simd_constants.h"

#define SIMD_ROW 8
#define SIMD_WORD_AT(words, n) ((words)[n])

typedef uint simd_word;

typedef struct {
	uint bytes, start;
} simd_quad;

/* Adds up the products of the bytes of a and b. */
LANE_FN uint simd_dot_bytes(uint a, uint b, uint sum)
{
#ifdef KERNEL_NVIDIA
	__asm__("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
	UNROLL
	for (int shift = 0; shift < 32; shift += 8)
		sum += (a >> shift & 0xff) * (b >> shift & 0xff);
#endif
	return sum;
}

LANE_FN uint simd_join(uint low, uint high, bool upper)
{
	return permute_bytes(low, high, upper ? 0x7632 : 0x5410);
}

LANE_FN void simd_gather(simd_quad *quad, const uint hash[16], int j)
{
	uint order = j & 2 ? 0x7362 : 0x5140;

	quad->bytes = simd_join(permute_bytes(hash[j / 4], hash[j / 4 + 4], order),
				permute_bytes(hash[j / 4 + 8], hash[j / 4 + 12], order), j & 1);
	quad->start = simd_dot_bytes(quad->bytes, 0x01010101, -508 * 257);
}

/* A power minus one fits in a byte. The quad's `start` compensates for that, and centers the result on zero. */
#define SIMD_WEIGHT(index, k) ((uint)(SIMD_POINT((index) / 16 * ((index) % 16 + 16 * (k))) - 1) << 8 * (k))
#define SIMD_WEIGHTS(index) \
	(SIMD_WEIGHT(index, 0) | SIMD_WEIGHT(index, 1) | SIMD_WEIGHT(index, 2) | SIMD_WEIGHT(index, 3))
LANE_TABLE uint simd_weights[256] = {SIMD_EACH_256(SIMD_WEIGHTS, 0x0)};

LANE_FN uint simd_dot(const simd_quad *quad, int n, int parity, int j)
{
	return simd_dot_bytes(quad->bytes, simd_weights[32 * n + 16 * parity + j], quad->start);
}

LANE_FN uint simd_multiply_by_257(uint low, uint high)
{
#ifdef KERNEL_NVIDIA
	/* 257 times the top byte, plus the next byte, is accurate enough, with eight fraction bits. */
	__asm__("dp2a.hi.u32.u32 %0, %1, %0, 0;" : "+r"(low) : "r"(0x01010001));
	__asm__("dp2a.hi.u32.u32 %0, %1, %0, 0;" : "+r"(high) : "r"(0x01010001));
	return permute_bytes(low, high, 0x6521);
#else
	return simd_join((low >> 16) * 257, (high >> 16) * 257, true);
#endif
}

/* The low half is biased by 2^15 so that it does not borrow from the high half. */
LANE_FN uint simd_scale(uint pair, int factor)
{
	return (pair * factor + (0x8000 - 0x00800080U * factor)) ^ 0x8000;
}

#define simd_get_final_word simd_expand_final

DEFINE_GATE(simd_choice, c ^ (a & (b ^ c)))
DEFINE_GATE(simd_majority, (a & (b ^ c)) ^ (b & c))

/* Launches have one dimension. */
LANE_FN int simd_get_opaque_zero(void)
{
	int zero = 0;

#ifdef KERNEL_NVIDIA
	__asm__("mov.u32 %0, %%ctaid.z;" : "=r"(zero));
#endif
	return zero;
}

LANE_FN uint simd_permute_row(const uint row[8], int n, int distance)
{
	return row[n ^ distance];
}

#endif
