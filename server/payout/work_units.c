#include "payout/work_units.h"

#include <stdint.h>

enum { LIMB_BITS = 60 };

static work_units clamp_to_units(double difficulty, double max)
{
	double clamped = difficulty < max ? difficulty : max;
	uint64_t high = (uint64_t)(int64_t)clamped;
	work_units work = (work_units)high << 64 | (uint64_t)((clamped - (double)(int64_t)high) * 0x1p64);

	return work ? work : 1;
}

work_units difficulty_to_units(double share_difficulty)
{
	return clamp_to_units(share_difficulty, 0x1p50);
}

work_units window_size_to_units(double window_size)
{
	return clamp_to_units(window_size, 0x1p60);
}

double units_to_difficulty(work_units work)
{
	return (double)(uint64_t)(work >> 64) + (double)(uint64_t)work * 0x1p-64;
}

/* scale_units for limb <= 2^LIMB_BITS. The quotient that is estimated from the denominator's top 63 bits, rounded up,
 * is exact or 1 too small. The residue is therefore below 2^128, and is correct although its products wrap. */
static work_units scale_limb(uint64_t limb, work_units numerator, work_units denominator, work_units *remainder)
{
	uint64_t excess_bits = (uint64_t)(denominator >> 63);
	int shift = excess_bits ? 64 - __builtin_clzll(excess_bits) : 0;
	uint64_t divisor = (uint64_t)(denominator >> shift) + (shift > 0);
	uint64_t quotient = (uint64_t)((work_units)limb * (uint64_t)(numerator >> shift) / divisor);
	work_units residue = limb * numerator - quotient * denominator;
	bool is_too_small = residue >= denominator;

	*remainder = is_too_small ? residue - denominator : residue;
	return quotient + is_too_small;
}

/* Long multiplication by Horner's rule, reduced modulo `denominator` after each limb of `amount`. */
work_units scale_units(work_units amount, work_units numerator, work_units denominator, work_units *remainder)
{
	constexpr uint64_t radix = (uint64_t)1 << LIMB_BITS;
	int shift = amount >> 2 * LIMB_BITS ? 2 * LIMB_BITS : amount >> LIMB_BITS ? LIMB_BITS : 0;
	work_units quotient = scale_limb((uint64_t)(amount >> shift), numerator, denominator, remainder);

	while ((shift -= LIMB_BITS) >= 0) {
		work_units shifted_residue, limb_residue;

		quotient = quotient * radix + scale_limb(radix, *remainder, denominator, &shifted_residue) +
			   scale_limb((uint64_t)(amount >> shift) % radix, numerator, denominator, &limb_residue);
		bool has_carry = shifted_residue + limb_residue >= denominator;

		*remainder = shifted_residue + limb_residue - (has_carry ? denominator : 0);
		quotient += has_carry;
	}
	return quotient;
}
