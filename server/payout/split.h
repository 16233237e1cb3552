/* Divides a block reward by the rule in docs/payouts.md.
 *
 * A split holds every member's work, earnings and balance, and is computed once per job. A variant holds the outputs of
 * one coinbase of that job. Both are immutable and independent of later changes to the ledger, which they may outlive.
 * No I/O; they belong to the thread that created them. Amounts are in satoshis and work is in share difficulty. */
#ifndef ASSAY_PAYOUT_SPLIT_H
#define ASSAY_PAYOUT_SPLIT_H

#include "payout/member.h"
#include "payout/payment.h"

struct split_params {
	int64_t reward;
	double window_work;  /* the window size */
	size_t output_bytes; /* of the largest variant; an output takes 9 bytes plus its script */
	int64_t dust;        /* the minimum amount of an output */

	/* The name of the auxiliary chain whose reward this is, or nullptr. A weight with no aux_payee then gets no
	 * output, and `plain` takes the excess if no other can. */
	const char *aux_chain;
	bool pays_only_operator; /* the chain's node builds the coinbase, for one address */
};

struct split_summary {
	struct window_mark mark;
	double window_work;    /* less than mark.size until the window is full */
	size_t member_count;   /* with work in the window or a nonzero balance */
	size_t retained_bytes; /* allocated until the split is freed, without its variants: about 32 per member */
};

/* `weights` has one element for each script, in script order. `plain` is the part of the weight of plain->script that
 * belongs to the default payee, or nullptr; it is required, and must be payable, unless every member is. The caller
 * owns one reference. Returns nullptr if there is no work or no reward. */
struct split *split_create(const struct payee_weight *weights, size_t weight_count, const struct payee_weight *plain,
			   const struct split_params *params, uint64_t last_share);
void split_unref(struct split *split);                                    /* `split` may be nullptr */
const struct split_summary *split_get_summary(const struct split *split); /* valid while `split` is */

/* Returns member_count weights from which split_create gives the same outputs, for an audit. Their `work` is the
 * member's earnings, `queue_height` is its index in the queue, and `recent_work` is 0 if no variant can pay it. The
 * caller frees the array; its pointers are valid while `split` is. */
struct payee_weight *split_copy_weights(const struct split *split);

/* `address` and `script` are what the coinbase pays. The pointers are valid while the variant is. */
struct split_output {
	const char *address;
	const struct script *script;
	int64_t amount;
	const struct member *member;
};

struct split_variant {
	struct split *split;                /* the variant holds a reference */
	const struct split_output *outputs; /* by descending amount; the amounts sum to the reward */
	size_t output_count;                /* at least 1 */
	size_t output_bytes;                /* the limit that applied */
	size_t omitted_count;               /* the members that split_variant_visit_omitted visits */
	size_t retained_bytes;              /* without the split's */
};

/* The outputs take at most `output_bytes`, limited to split_params.output_bytes, except that there is always one. The
 * cost depends on the number of outputs, not of members. */
struct split_variant *split_variant_create(struct split *split, size_t output_bytes);
void split_variant_free(struct split_variant *variant); /* `variant` may be nullptr */

/* Whether both have the same scripts and amounts, in the same order. They may be of different splits. */
bool split_variant_equal(const struct split_variant *a, const struct split_variant *b);

/* `index` is less than member_count. The outputs come first, in order, then the other members by script. */
struct payment split_variant_get_payment(const struct split_variant *variant, size_t index);

/* Returns all member_count payments, in that order, for a found block. `carried` sums to 0. The caller frees them. */
struct payment *split_variant_copy_payments(const struct split_variant *variant, size_t *payment_count);

/* Returns false if `script` is not a member's. */
bool split_variant_find_payment(const struct split_variant *variant, struct payment *payment,
				const struct script *script);

enum omission_reason {
	OMISSION_NONE,           /* it has an output, or has neither work nor a positive balance */
	OMISSION_DUST,           /* its earnings plus its balance are below the dust limit */
	OMISSION_COINBASE_SIZE,  /* its output does not fit */
	OMISSION_REPAYMENT,      /* its earnings repay an earlier overpayment */
	OMISSION_REWARD_SPENT,   /* other members' balances take the whole reward */
	OMISSION_NO_ADDRESS,     /* it has no address that this auxiliary chain's coinbase can pay */
	OMISSION_UNSAFE_ADDRESS, /* anyone could spend its address on the parent chain */
};

/* "none", "dust", "coinbase_size", "repayment", "reward_spent", "no_address" or "unsafe_address". */
const char *omission_reason_to_string(enum omission_reason reason);
const char *omission_reason_describe(enum omission_reason reason); /* a clause for messages */

/* `payment` must be from `variant`. */
enum omission_reason split_variant_get_omission(const struct split_variant *variant, const struct payment *payment);

/* Visits each omitted member, by script, until `visit` returns false. After a block from this variant, the member's
 * balance would be payment->balance + payment->carried. */
void split_variant_visit_omitted(const struct split_variant *variant,
				 bool (*visit)(void *context, const struct payment *payment,
					       enum omission_reason reason),
				 void *context);

#endif
