/* Exact arithmetic on work. Any thread may call these functions. */
#ifndef ASSAY_PAYOUT_WORK_UNITS_H
#define ASSAY_PAYOUT_WORK_UNITS_H

/* Fixed-point work in units of 2^-64 difficulty, so that sums are exact in any order. */
typedef unsigned __int128 work_units;

/* Both round down, to at least 1. A share is limited to 2^50 difficulty and a window to 2^60, which keeps every sum
 * within work_units and is thousands of times Bitcoin's values. */
work_units difficulty_to_units(double share_difficulty);
work_units window_size_to_units(double window_size);

double units_to_difficulty(work_units work);

/* Returns floor(amount * numerator / denominator) without overflow. Requires numerator <= denominator < 2^127. */
work_units scale_units(work_units amount, work_units numerator, work_units denominator, work_units *remainder);

#endif
