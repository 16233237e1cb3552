/* The operator's fee. Any thread may call this function. */
#ifndef ASSAY_PAYOUT_FEE_H
#define ASSAY_PAYOUT_FEE_H

#include <math.h>
#include <stdint.h>

/* In satoshis: rounded down, and waived if it would be less than `dust`. */
static inline int64_t compute_fee_amount(int64_t reward, double fee_percent, int64_t dust)
{
	int64_t amount = (int64_t)floorl((long double)reward * llround(fee_percent * 1e6) / 1e8L);

	return amount < dust ? 0 : amount;
}

#endif
