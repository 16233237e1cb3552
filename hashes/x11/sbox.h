/* The AES S-box, also used by Grøstl and Fugue: computed arithmetically to fill their tables, and as x86
 * instructions. */
#ifndef ASSAY_HASHES_X11_SBOX_H
#define ASSAY_HASHES_X11_SBOX_H

#include "hashes/x11/field.h"
#include "hashes/x11/table.h"

/* For four bytes at once: an affine map of the inverse, which is the 254th power. */
LANE_FN uint32_t sbox_compute_bytes(uint32_t bytes)
{
	uint32_t inverse = EACH_BYTE(1);

	NO_UNROLL
	for (int i = 0; i < 7; i++) {
		bytes = field_multiply(bytes, bytes, FIELD_AES);
		inverse = field_multiply(inverse, bytes, FIELD_AES);
	}
	return field_multiply(inverse, EACH_BYTE(0x1f), 1) ^ EACH_BYTE(0x63); /* modulo x^8 + 1, doubling rotates */
}

/* Each byte of an entry is the S-box's output times the same byte of the factors. */
LANE_FN void sbox_fill_table(TABLE_SPACE uint32_t *table, uint64_t factors, uint32_t width)
{
	for (uint32_t first = 4 * TABLE_ITEM_ID; first < 256; first += 4 * TABLE_ITEM_COUNT) {
		uint32_t outputs = sbox_compute_bytes(EACH_BYTE(first) + 0x03020100);

		NO_UNROLL
		for (uint32_t i = 0; i < 4; i++)
			table_set_entry(table, first + i, field_compute_multiples(outputs >> 8 * i, factors, FIELD_AES),
					width);
	}
}

#ifdef BLOCK_X86

LANE_FN __m128i aesni_run_round128(__m128i x, __m128i key, bool last)
{
	return last ? _mm_aesenclast_si128(x, key) : _mm_aesenc_si128(x, key);
}

LANE_FN __m256i aesni_run_round256(__m256i x, bool last)
{
	return _mm256_set_m128i(aesni_run_round128(_mm256_extracti128_si256(x, 1), _mm_setzero_si128(), last),
				aesni_run_round128(_mm256_castsi256_si128(x), _mm_setzero_si128(), last));
}

/* A round of AES, or a last one. */
LANE_FN block aesni_run_round(block x, block key, bool last)
{
#if BLOCKS == 1
	return (block)aesni_run_round128((__m128i)x, (__m128i)key, last);
#elif defined(__VAES__)
	return (block)(last ? BLOCK_X86(aesenclast_epi128)((block_x86)x, (block_x86)key)
			    : BLOCK_X86(aesenc_epi128)((block_x86)x, (block_x86)key));
#elif BLOCKS == 2
	return (block)aesni_run_round256((__m256i)x, last) ^ key;
#else
	__m256i low = aesni_run_round256(_mm512_castsi512_si256((__m512i)x), last);
	__m256i high = aesni_run_round256(_mm512_extracti64x4_epi64((__m512i)x, 1), last);

	return (block)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1) ^ key;
#endif
}

/* Rotates `x` so that byte `rotation` comes first, and returns the S-box of each byte XORed with `offset`. */
LANE_FN block sbox_substitute_block(block x, int rotation, uint32_t offset)
{
#ifdef BLOCK_GFNI
	const block affine =
		block_from_words(0x1f3e7cf8, 0xf1e3c78f, 0x1f3e7cf8, 0xf1e3c78f); /* the affine transform */

	if (rotation)
		x = block_shuffle(x, (block_get_byte_indices() + EACH_BYTE(rotation)) & EACH_BYTE(15));
	return (block)BLOCK_X86(gf2p8affineinv_epi64_epi8)((block_x86)x, (block_x86)affine, 0x63) ^ EACH_BYTE(offset);
#else
	/* AESENCLAST is SubBytes and ShiftRows, so apply the inverse of ShiftRows first. */
	const block unshifted = block_from_words(0x070a0d00, 0x0b0e0104, 0x0f020508, 0x0306090c);

	return aesni_run_round(block_shuffle(x, (unshifted + EACH_BYTE(rotation)) & EACH_BYTE(15)),
			       (block){0} + EACH_BYTE(offset), true);
#endif
}

#endif

#endif
