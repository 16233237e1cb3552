/* GF(256) arithmetic on every byte of a lane or block. `field` is the reduction polynomial without its x^8 term. */
#ifndef ASSAY_HASHES_X11_FIELD_H
#define ASSAY_HASHES_X11_FIELD_H

#include "hashes/x11/block.h"
#include "hashes/x11/gates.h"

#define EACH_BYTE(byte) ((uint32_t)(byte) * 0x01010101U)

enum { FIELD_AES = 0x1b, FIELD_WHIRLPOOL = 0x1d };

/* 2x + y, in one word. */
LANE_FN uint32_t field_double_add_word(uint32_t x, uint32_t y, uint32_t field)
{
#ifdef KERNEL_NVIDIA
	/* prmt replicates each byte's sign bit. The compiler's own sequence needs a third logic operation. */
	uint signs;

	__asm__("prmt.b32 %0, %1, 0, 0xba98;" : "=r"(signs) : "r"(x));
	__asm__("lop3.b32 %0, %1, 0xfefefefe, %0, 0x6a;" : "+r"(y) : "r"(x * 2));
	__asm__("lop3.b32 %0, %1, %2, %0, 0x6a;" : "+r"(y) : "r"(signs), "r"(EACH_BYTE(field)));
	return y;
#else
	return (x << 1 & EACH_BYTE(0xfe)) ^ (x >> 7 & EACH_BYTE(1)) * field ^ y;
#endif
}

LANE_FN block field_double_add_block(block x, block y, uint32_t field)
{
#if defined(__OPENCL_VERSION__)
	return (block)(field_double_add_word(x.s0, y.s0, field), field_double_add_word(x.s1, y.s1, field),
		       field_double_add_word(x.s2, y.s2, field), field_double_add_word(x.s3, y.s3, field));
#elif defined(BLOCK_GFNI)
	/* Byte 7 - i of the matrix selects the inputs of bit i: bit i - 1, and bit 7 if the polynomial has the term
	 * x^i. */
	uint32_t matrix[2] = {0x08102040, 0x00010204};

	UNROLL
	for (int i = 0; i < 8; i++)
		matrix[1 - i / 4] |= (field >> i & 1) << (31 - i % 4 * 8);

	block each_half = block_from_words(matrix[0], matrix[1], matrix[0], matrix[1]);

	return (block)BLOCK_X86(gf2p8affine_epi64_epi8)((block_x86)x, (block_x86)each_half, 0) ^ y;
#else
	return (block)((block_bytes)x + (block_bytes)x) ^ ((block)((block_signed_bytes)x < 0) & EACH_BYTE(field)) ^ y;
#endif
}

/* For lanes that are blocks or words. */
#ifdef LANE_BYTES
#define field_double_add field_double_add_block
#else
#define field_double_add field_double_add_word
#endif

#if BLOCKS > 1
/* 4x + 2y + z, in the field of AES. */
LANE_FN block field_combine(block x, block y, block z)
{
#ifdef BLOCK_GFNI
	return gate_xor((block)BLOCK_X86(gf2p8mul_epi8)((block_x86)x, (block_x86)splat32(EACH_BYTE(4))),
			(block)BLOCK_X86(gf2p8mul_epi8)((block_x86)y, (block_x86)splat32(EACH_BYTE(2))), z);
#else
	/* A shuffle yields 0 where the sign bit is set, the complement of the reduction term. One constant corrects
	 * both doublings. */
	const block modulus = splat32(EACH_BYTE(FIELD_AES));

	y ^= (block)((block_bytes)x + (block_bytes)x) ^ block_shuffle(modulus, x);
	z ^= (block)((block_bytes)y + (block_bytes)y) ^ block_shuffle(modulus, y);
	return z ^ EACH_BYTE(FIELD_AES << 1 ^ FIELD_AES);
#endif
}
#endif

LANE_FN uint32_t field_multiply(uint32_t a, uint32_t b, uint32_t field)
{
	uint32_t product = 0;

	UNROLL
	for (int bit = 7; bit >= 0; bit--)
		product = field_double_add_word(product, a & (b >> bit & EACH_BYTE(1)) * 0xff, field);
	return product;
}

/* A word's first byte times each of eight factors. */
LANE_FN uint64_t field_compute_multiples(uint32_t word, uint64_t factors, uint32_t field)
{
	uint32_t bytes = EACH_BYTE(word & 0xff);

	return field_multiply(bytes, (uint32_t)factors, field) |
	       (uint64_t)field_multiply(bytes, (uint32_t)(factors >> 32), field) << 32;
}

#endif
