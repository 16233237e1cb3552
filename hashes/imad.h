/* Addition on NVIDIA's integer multiply-add (IMAD) pipeline.
 *
 * Since Volta, one pipeline executes logic, shifts and additions, and hashing saturates it; a second executes IMAD.
 * The compiler moves a two-operand addition to IMAD, but not one that it can fuse into a three-operand addition. One
 * imad_add between two ordinary additions prevents fusing any of the three. More are slower: each reads a third
 * operand, and register bank conflicts become the limit. */
#ifndef ASSAY_HASHES_IMAD_H
#define ASSAY_HASHES_IMAD_H

#include "hashes/lane.h"

#ifdef KERNEL_NVIDIA
/* Returns the grid's z dimension, which is 1 but cannot be constant-folded. */
LANE_FN uint32_t get_opaque_one(void)
{
	uint32_t one;

	__asm__("mov.u32 %0, %%nctaid.z;" : "=r"(one));
	return one;
}
#endif

LANE_FN lane32 imad_add(lane32 a, lane32 b)
{
#if KERNEL_NVIDIA >= 70
	uint32_t sum;

	__asm__("mad.lo.u32 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(get_opaque_one()), "r"(b));
	return sum;
#else
	return a + b;
#endif
}

#endif
