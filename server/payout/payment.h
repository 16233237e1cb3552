/* What a block pays to each member. Amounts are in satoshis and work is in share difficulty.
 *
 * A member is an output script of the parent chain, in an auxiliary chain's blocks too; `address` is one of its
 * spellings. The default payee is the current payout.address. Work and balances under plain worker names belong to it,
 * and follow it when it changes. */
#ifndef ASSAY_PAYOUT_PAYMENT_H
#define ASSAY_PAYOUT_PAYMENT_H

#include "base/script.h"

/* Identifies the window from which a split was computed, so that the split can be reproduced. */
struct window_mark {
	uint64_t last_share; /* shares are numbered from 1 */
	double size;
};

/* One member's part of a reward. Every field is stored with the block. */
struct payment {
	char address[ADDRESS_MAX + 1];
	struct script script;
	int64_t amount;        /* of its coinbase output; 0 if the member is omitted */
	int64_t carried;       /* added to the member's balance unless the block is rejected or orphaned */
	double work;           /* in the window */
	int64_t balance;       /* before this block */
	int64_t plain_carried; /* the part of `carried` that belongs to the default payee instead of `script` */
	bool is_fee;

	/* On an auxiliary chain, the member's address there, which its output pays. Otherwise empty. */
	char aux_address[ADDRESS_MAX + 1];
	struct script aux_script;
};

/* Each returns what the output of `payment` pays. */

static inline const char *payment_get_output_address(const struct payment *payment)
{
	return *payment->aux_address ? payment->aux_address : payment->address;
}

static inline const struct script *payment_get_output_script(const struct payment *payment)
{
	return *payment->aux_address ? &payment->aux_script : &payment->script;
}

#endif
