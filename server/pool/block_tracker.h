/* Tracks found blocks from submission to maturity, by running each through the state machine of pool/block_state.h.
 *
 * A block is submitted to every node of its chain at once, and is written to the spool and the ledger concurrently, so
 * a failing disk delays nothing. It is resubmitted until there is a result, after a restart, and whenever the node
 * turns out not to have it. Call from the event loop thread. */
#ifndef ASSAY_POOL_BLOCK_TRACKER_H
#define ASSAY_POOL_BLOCK_TRACKER_H

#include "mining/events.h"
#include "node/submission.h"
#include "pool/block_spool.h"

/* Limits on blocks with the same prevhash, which only a test chain reaches. At most one of them can be in the chain. */
enum {
	COMPETING_BLOCKS_MAX = 4,          /* without the rejected ones */
	SUBMISSIONS_PER_PREVHASH_MAX = 32, /* with them */
};

struct chain_params {
	const char *name;
	const struct coin *coin;
	unsigned maturity; /* confirmations until a coinbase is spendable */
	struct rpc *nodes[NODES_MAX];
	size_t node_count;
	struct submission_filter filter;
};

struct block_tracker_hooks {
	void *context;
	void (*handle_spooled)(void *context); /* block_tracker_is_spooled has become true */

	/* A node has returned a submission result, so its tip may have changed. */
	void (*handle_submission_result)(void *context);

	void (*handle_tip_verified)(void *context); /* chain_is_verifying_tip has become false; may be NULL */
};

/* Copies `hooks` and borrows the other arguments. A NULL `spool_directory` disables the spool. */
struct block_tracker *block_tracker_create(struct event_base *base, struct ledger *ledger, const char *spool_directory,
					   const struct event_handler *event_handler,
					   const struct block_tracker_hooks *hooks);
void block_tracker_free(struct block_tracker *tracker); /* before the nodes and the ledger; NULL is allowed */

/* Waits up to 3 seconds for spool writes, and saves every changed block. Call after ledger_stop, and submit no block
 * afterwards. */
void block_tracker_stop(struct block_tracker *tracker);

/* Add the parent chain first. The strings and nodes in `params` must outlive `tracker`, which owns the result. */
struct tracked_chain *block_tracker_add_chain(struct block_tracker *tracker, const struct chain_params *params);

/* Applies a reload. A block that still awaits a node's reply is submitted to the new nodes. */
void chain_set_nodes(struct tracked_chain *chain, struct rpc *const *nodes, size_t node_count, unsigned maturity);

/* Loads the blocks of earlier runs from the ledger and the spool, and submits the pending ones. Call after every chain
 * is added and before ledger_start. It also reserves descriptors and disk space for a block. */
bool block_tracker_recover(struct block_tracker *tracker, struct error *error);

/* Sets the node to query for confirmations, or NULL, and the ID and height of that node's best block. A change starts
 * the queries at once. */
void chain_set_tip(struct tracked_chain *chain, struct rpc *node, const struct digest *tip, uint32_t tip_height);

/* Returns whether the new tip may have orphaned a recent block that carries balances, and the node has yet to say. A
 * reward split should wait for that. It lasts for one RPC round trip unless there is an orphan, and at most 250 ms. */
bool chain_is_verifying_tip(const struct tracked_chain *chain);

/* Returns false if block `id` is already tracked, or would exceed the quota or a limit for its `prevhash`. */
bool chain_needs_block(const struct tracked_chain *chain, const struct digest *id, const struct digest *prevhash);

/* Takes ownership of the contents of `found`, which must have at least one payment and a NULL `chain`, and zeroes it.
 */
void chain_submit_block(struct tracked_chain *chain, struct found_block *found);

/* Limits this run's accepted plus unanswered blocks of the parent chain. 0 means no limit. */
void block_tracker_set_quota(struct block_tracker *tracker, unsigned quota);

void block_tracker_tick(struct block_tracker *tracker); /* call once per second */

/* Saves every block whose status the ledger lacks, so that the next reward split uses current balances. */
void block_tracker_update_ledger(struct block_tracker *tracker);

/* Returns whether the first spool write of every block has finished, successfully or not, or has taken a second. */
bool block_tracker_is_spooled(const struct block_tracker *tracker);
size_t block_tracker_count_unanswered(const struct block_tracker *tracker); /* see block_is_unanswered */
size_t block_tracker_count_accepted(const struct block_tracker *tracker);   /* of the parent chain, in this run */

#endif
