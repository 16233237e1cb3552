/* Builds the adjustments of `assay admin move` and `settle` from the current payout state. Save them with
 * ledger_save_adjustments before control returns to the event loop. Event loop thread only. */
#ifndef ASSAY_POOL_TRANSFER_H
#define ASSAY_POOL_TRANSFER_H

#include "ledger/ledger.h"

/* The caller frees `adjustments`, also after a failure. */
struct transfer {
	struct adjustment *adjustments;
	size_t count;
	double window_work; /* that a move reassigns, in share difficulty */
};

/* `request` has the addresses and scripts of both members, and the note. Closes the window's newest slice, and
 * gives the new member the old one's auxiliary addresses, where it has none. */
[[nodiscard]] bool transfer_build_move(struct transfer *transfer, struct ledger *ledger,
				       const struct adjustment *request, struct error *error);

/* `request` has the member as its source, the chain, the note, and the amount, or 0 for the whole balance. `decimals`
 * are the chain's. */
[[nodiscard]] bool transfer_build_settlement(struct transfer *transfer, struct ledger *ledger,
					     const struct adjustment *request, unsigned decimals, struct error *error);

/* A block that is orphaned after a move, or that is found on a job from before it, changes the old address's balance.
 * Returns a recent move whose old address has a balance again, although it has done no more work; or nullptr.
 * Sets `to_address` to the move's new address, or to the last one if the member has moved again. */
const struct adjustment *transfer_find_incomplete_move(struct ledger *ledger, const char **to_address);

#endif
