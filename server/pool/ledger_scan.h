/* Detects a ledger that lacks some of this pool's blocks, as an old copy does: those blocks have already paid its
 * balances. Event loop thread only.
 *
 * The ledger's checkpoint is the last tip that the pool saw. At every start, so that it does not matter how the ledger
 * was copied, the scan reads the coinbase of each later block. A block is this pool's if its coinbase has Assay's form
 * and it pays an address that has a balance or is in the window.
 *
 * If the ledger has balances, they are withheld until the scan finds no missing block, and until then the checkpoint
 * does not advance, so that a restart gives the same result. `assay balances` clears the checkpoint.
 *
 * A node that was restored with the ledger gives the checkpoint as its tip, and receives the missing blocks later. So
 * for an hour after balances are released, each new tip is scanned too, and a missing block withholds them again. */
#ifndef ASSAY_POOL_LEDGER_SCAN_H
#define ASSAY_POOL_LEDGER_SCAN_H

#include "ledger/ledger.h"
#include "node/rpc.h"

enum ledger_scan_state {
	LEDGER_SCAN_PENDING,    /* no node has given a tip, or the scan is running */
	LEDGER_SCAN_SKIPPED,    /* the ledger has no checkpoint: it is new, migrated or confirmed */
	LEDGER_SCAN_CURRENT,    /* no block is missing */
	LEDGER_SCAN_BEHIND,     /* missing_block_count is not 0, or the checkpoint has a gap */
	LEDGER_SCAN_UNVERIFIED, /* the node cannot give the blocks; retried while balances are withheld */
};

const char *ledger_scan_state_to_string(enum ledger_scan_state state);

struct ledger_scan_status {
	enum ledger_scan_state state;
	bool is_withholding;
	size_t missing_block_count;
	const char *message; /* the finding and the remedy; empty unless it is behind, unverified or withholding */
};

/* `ledger` must outlive the scan. `changed` is called when a reply from the node has changed the state. */
struct ledger_scan *ledger_scan_create(struct ledger *ledger, void (*changed)(void *context), void *context);

/* The same for an auxiliary chain, which has its own checkpoint and balances. `chain` is borrowed. */
struct ledger_scan *ledger_scan_create_auxiliary(struct ledger *ledger, const struct auxiliary_settings *chain,
						 void (*changed)(void *context), void *context);
void ledger_scan_free(struct ledger_scan *scan); /* before the nodes; `scan` may be nullptr */

/* Call before building each job, and about once a second while a node is usable. `default_script` is that of
 * payout.address, or of an auxiliary chain's `address`. */
void ledger_scan_set_tip(struct ledger_scan *scan, struct rpc *node, const struct chain_checkpoint *tip,
			 const struct script *default_script);

struct ledger_scan_status ledger_scan_get_status(const struct ledger_scan *scan); /* `message` is borrowed */

#endif
