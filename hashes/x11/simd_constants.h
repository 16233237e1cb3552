/* The input-independent constants of SIMD's NTT, evaluated at compile time. */
#ifndef ASSAY_HASHES_X11_SIMD_CONSTANTS_H
#define ASSAY_HASHES_X11_SIMD_CONSTANTS_H

#include "hashes/lane.h"

/* Point i is 41^i modulo 257. Squaring 41 gives 139, 46, 60 and then 2. */
#define SIMD_POINT(i)                                                                                                  \
	((((i) & 1 ? 41 : 1) * ((i) & 2 ? 139 : 1) * ((i) & 4 ? 46 : 1) * ((i) & 8 ? 60 : 1) % 257 << (i) / 16 % 16) % \
	 257)

#define SIMD_CENTERED(x) (((x) + 128) % 257 - 128)
#define SIMD_HALVES(low, high) ((uint16_t)(low) | (uint32_t)(high) << 16)

/* F of each number whose hex digits start with the prefix and have one more, or two. */
#define SIMD_EACH_16(F, p)                                                                                          \
	F(p##0), F(p##1), F(p##2), F(p##3), F(p##4), F(p##5), F(p##6), F(p##7), F(p##8), F(p##9), F(p##a), F(p##b), \
		F(p##c), F(p##d), F(p##e), F(p##f)
#define SIMD_EACH_64(F, p, a, b, c, d) \
	SIMD_EACH_16(F, p##a), SIMD_EACH_16(F, p##b), SIMD_EACH_16(F, p##c), SIMD_EACH_16(F, p##d)
#define SIMD_EACH_256(F, p)                                                                             \
	SIMD_EACH_64(F, p, 0, 1, 2, 3), SIMD_EACH_64(F, p, 4, 5, 6, 7), SIMD_EACH_64(F, p, 8, 9, a, b), \
		SIMD_EACH_64(F, p, c, d, e, f)

/* X^255 at the even ones of the first 16 points, and then at the odd. */
#define SIMD_LAST_TERM(index) SIMD_POINT(255 * ((index) % 8 * 2 + (index) / 8))
LANE_TABLE uint32_t simd_last_terms[16] = {SIMD_EACH_16(SIMD_LAST_TERM, 0x0)};

/* The row of 16 points that each step reads. Two rounds pair adjacent words in it. The third pairs its even points
 * with those 128 further on, and the fourth its odd ones. */
LANE_TABLE int simd_rows[32] = {
	4, 6, 0, 2, 7, 5, 3, 1, 15, 11, 12, 8, 9, 13, 10, 14, 1, 2, 7, 4, 6, 5, 0, 3, 6, 0, 1, 7, 3, 5, 4, 2,
};

LANE_FN int simd_get_factor(int step)
{
	return step < 16 ? 185 : 233;
}

/* The final block's polynomial is 2X + X^253 + X^255. */
LANE_FN int simd_get_final_residue(int i)
{
	return SIMD_CENTERED(2 * SIMD_POINT(i) + SIMD_POINT(253 * i) + SIMD_POINT(255 * i));
}

/* Returns word n of the expanded final block for `step`. */
LANE_FN uint32_t simd_expand_final(int step, int n)
{
	int low = 16 * simd_rows[step] + 2 * n + (step >= 24), high = low + (step < 16 ? 1 : 128);

	return SIMD_HALVES(simd_get_final_residue(low) * simd_get_factor(step),
			   simd_get_final_residue(high) * simd_get_factor(step));
}

#endif
