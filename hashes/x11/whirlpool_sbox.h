/* Whirlpool's S-box computed from its mini-boxes, which is fast enough to replace a table on targets with byte
 * shuffles. */
#ifndef ASSAY_HASHES_X11_WHIRLPOOL_SBOX_H
#define ASSAY_HASHES_X11_WHIRLPOOL_SBOX_H

#include "hashes/x11/field.h"

/* The 4-bit mini-boxes, with the value for input 0 in the least significant digit. */
#define WHIRLPOOL_E 0x052a478e3f6dc9b1UL
#define WHIRLPOOL_E_INVERSE 0x68431c29a5eb7d0fUL
#define WHIRLPOOL_R 0x0152a836f94edbc7UL

/* Maps each byte of a vector, but only the first of a scalar. */
LANE_FN lane32 whirlpool_apply_minibox(uint64_t map, lane32 x)
{
#ifdef BLOCK_X86
	uint32_t values[4] = {0};

	UNROLL
	for (int i = 0; i < 16; i++)
		values[i / 4] |= (uint32_t)(map >> 4 * i & 15) << i % 4 * 8;
	return block_shuffle(BLOCK_AT(values, 0), x);
#else
	return map >> 4 * x & 15;
#endif
}

LANE_FN lane32 whirlpool_substitute(lane32 x)
{
	lane32 high = whirlpool_apply_minibox(WHIRLPOOL_E, x >> 4 & EACH_BYTE(15));
	lane32 low = whirlpool_apply_minibox(WHIRLPOOL_E_INVERSE, x & EACH_BYTE(15));
	lane32 middle = whirlpool_apply_minibox(WHIRLPOOL_R, high ^ low);

	return whirlpool_apply_minibox(WHIRLPOOL_E, high ^ middle) << 4 |
	       whirlpool_apply_minibox(WHIRLPOOL_E_INVERSE, low ^ middle);
}

#endif
