/* A read-only view of a ledger that another process may be writing, with every share acknowledged before it was opened.
 * It holds no lock on that ledger while a visitor runs, so a slow reader does not affect the pool.
 *
 * Calls block. A snapshot belongs to one thread at a time, never a running event loop's. A visitor's row is borrowed
 * until it returns. Read errors are reported by snapshot_close. */
#ifndef ASSAY_LEDGER_SNAPSHOT_H
#define ASSAY_LEDGER_SNAPSHOT_H

#include "ledger/store.h"

struct snapshot *snapshot_open(const struct store_backend *backend, const struct settings *settings,
			       struct error *error);

/* Frees `snapshot`. Returns false if any read failed, in which case the rows visited were incomplete. */
[[nodiscard]] bool snapshot_close(struct snapshot *snapshot, struct error *error);

/* Most recent first. */
void snapshot_visit_accounts(struct snapshot *snapshot,
			     void (*visit)(void *context, const struct account_record *record), void *context);

/* Newest first. `visit` may call snapshot_visit_payments. */
void snapshot_visit_blocks(struct snapshot *snapshot, void (*visit)(void *context, const struct ledger_block *block),
			   void *context);
void snapshot_visit_payments(struct snapshot *snapshot, const struct digest *block_id,
			     void (*visit)(void *context, const struct payment *payment), void *context);

/* Oldest first. */
void snapshot_visit_adjustments(struct snapshot *snapshot,
				void (*visit)(void *context, const struct adjustment *adjustment), void *context);

/* A member's totals on one chain, in satoshis, and its work in the window. Work and balances under plain
 * names belong to the payout.address in the settings. */
struct payout_summary {
	const char *address;
	struct script script; /* empty for a payout.address that the ledger does not have */
	int64_t paid, immature, balance;
	int64_t settled; /* paid outside the coinbase */
	double window_work, window_percent;
};

/* By descending window_work, then descending `paid`, then address. */
void snapshot_visit_payouts(struct snapshot *snapshot, const char *chain,
			    void (*visit)(void *context, const struct payout_summary *summary), void *context);

struct stored_share {
	uint64_t number, slice; /* `slice` is 0 for a share that is in no window */
	double time, difficulty;
	const struct header *header;
	const char *worker, *address; /* empty if the account is no longer stored */
	bool upstream;
	bool is_plain; /* its work follows payout.address; `address` is what that was at the login */
};

/* Visits the retained shares, oldest first, until `visit` returns false. Returns the number of shares missing
 * between them: pruned by the pool during the call, or lost from a corrupt journal. */
uint64_t snapshot_visit_shares(struct snapshot *snapshot,
			       bool (*visit)(void *context, const struct stored_share *share), void *context);

#endif
