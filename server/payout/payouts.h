/* A pool's payout state: the PPLNS window, the balances and the default payee. The ledger owns it, and feeds it shares
 * and blocks. No I/O; it belongs to one thread. Amounts are in satoshis. */
#ifndef ASSAY_PAYOUT_PAYOUTS_H
#define ASSAY_PAYOUT_PAYOUTS_H

#include "payout/aux_addresses.h"
#include "payout/balances.h"
#include "payout/pplns_window.h"
#include "payout/split.h"

/* The last tip up to which the ledger has all of this pool's blocks. */
struct chain_checkpoint {
	uint32_t height; /* 0 if there is none */
	struct digest id;
	bool has_gap; /* a repair of the ledger has dropped a record that the balances may depend on */
};

/* One chain's part of the state. All chains share the window and the default payee. */
struct payout_chain {
	struct payout_chain *next;
	char *name;
	struct balances *balances;
	struct aux_addresses addresses; /* empty on the parent chain */
	bool withholds_balances;        /* see payouts_withhold_chain_balances */
	uint64_t withholding_revision;
	unsigned unsafe_types; /* for script_is_in_types: stored addresses that are not paid. Each job sets it. */

	/* Written by the ledger. */
	struct chain_checkpoint checkpoint;
	bool is_checkpoint_unsaved; /* on an auxiliary chain */
};

struct payouts *payouts_create(void);
void payouts_free(struct payouts *payouts); /* release every window entry first; `payouts` may be nullptr */

void payouts_set_parent_name(struct payouts *payouts, const char *name); /* before any call with that name */

/* Returns the chain called `name`, which is created if it is new, and is valid while `payouts` is. For nullptr, returns
 * the parent chain, whose `next` links all the others. The functions with no chain parameter are for the parent. */
struct payout_chain *payouts_get_chain(struct payouts *payouts, const char *name);

/* Borrowed. */
struct pplns_window *payouts_get_window(struct payouts *payouts);
struct balances *payouts_get_balances(struct payouts *payouts);
struct balances *payouts_get_chain_balances(struct payouts *payouts, const char *name);
const struct member *payouts_get_default_payee(const struct payouts *payouts); /* or nullptr */

/* Sets the member that is paid for work and balances under plain names. Copies its arguments, and is cheap if they are
 * unchanged. Until the first call, splits leave that work and that balance out. It is not stored. */
void payouts_set_default_payee(struct payouts *payouts, const char *address, const struct script *script);

/* While `withhold` is set, splits treat every balance as 0. The balances are kept, and blocks still add to them. It is
 * not stored. */
void payouts_withhold_balances(struct payouts *payouts, bool withhold);
void payouts_withhold_chain_balances(struct payout_chain *chain, bool withhold);

/* Changes whenever a balance, the payment queue, the default payee, the withholding or a confirmed auxiliary
 * address does, so that a job built at another revision is out of date. */
uint64_t payouts_get_revision(const struct payouts *payouts);
uint64_t payouts_get_chain_revision(const struct payouts *payouts, const struct payout_chain *chain);

/* The positive balances, withheld or not. */
struct outstanding_balances {
	int64_t total;
	size_t member_count;
};

struct outstanding_balances payouts_get_outstanding(struct payouts *payouts); /* linear in the members */
struct outstanding_balances payouts_get_chain_outstanding(struct payouts *payouts, struct payout_chain *chain);

/* Returns the balance of the member `script`, with the default payee's if that is it. Linear in the members. */
int64_t payouts_get_member_balance(struct payouts *payouts, struct payout_chain *chain, const struct script *script);

/* Returns the address at which the auxiliary `chain` pays the member `script`, or nullptr. */
struct member *payouts_get_aux_payee(const struct payouts *payouts, const struct payout_chain *chain,
				     const struct script *script);

/* Splits params->reward by the window at its current size. The caller owns one reference. Returns nullptr if the window
 * has no work or the reward is 0. The cost is linear in the members, and independent of shares and blocks.
 * An auxiliary chain needs a default payee and an operator_payee; unsafe_types need a default payee. */
struct split *payouts_create_split(struct payouts *payouts, const struct split_params *params, uint64_t last_share);

#endif
