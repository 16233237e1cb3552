/* One auxiliary chain: its node, its proposals, and the block that it offers to jobs. Event loop thread only.
 *
 * The block is a node job of that chain, with no extranonce, so its coinbase follows the same rules as the parent's.
 * The first block, and the first after a failed proposal, waits for its proposal. While the node is unreachable, the
 * last template is mined for limits.no_work_seconds. */
#ifndef ASSAY_POOL_AUX_CHAIN_H
#define ASSAY_POOL_AUX_CHAIN_H

#include "node/aux_node.h"
#include "pool/ledger_scan.h"
#include "pool/node_job.h"
#include "pool/proposal.h"

/* The pointers must outlive the chain, except that `blocks` is freed first. */
struct aux_chain_params {
	struct event_base *base;
	struct ledger *ledger;
	struct block_tracker *blocks;
	const struct event_handler *events;

	void *context;
	void (*changed)(void *context);        /* an update is due */
	void (*payees_changed)(void *context); /* aux_login_check may now have another result */
};

/* Immutable. A job that commits to it holds a reference. */
struct aux_block {
	unsigned reference_count;
	struct aux_chain *chain;
	struct aux_template source; /* `job` keeps its template allocated */
	struct job *job;
	struct member *operator_member, *operator_payee; /* payout.address, and its address on this chain */
	bool pays_finder;                                /* so that its ID depends on the finder's address */
	struct digest id;                                /* for a finder with no address of its own */
};

struct aux_block *aux_block_ref(struct aux_block *block);
void aux_block_unref(struct aux_block *block); /* `block` may be NULL */

/* Visits the outputs for a finder with no address of its own. */
void aux_block_visit_outputs(const struct aux_block *block,
			     void (*visit)(void *context, const struct output_status *output), void *context);

/* In these two, `payee` is the finder's address on the chain, or NULL. It is ignored unless block->pays_finder. */

struct digest aux_block_compute_id(const struct aux_block *block, const struct member *payee);

/* Submits the block with `proof`, unless the chain has moved on, already has it, or would reject the parent's version.
 * `solution` must meet its target. */
void aux_block_submit(const struct aux_block *block, const struct member *payee, const struct solution *solution,
		      const struct bytes *proof);

/* Borrows `settings` and `params`. NULL on failure. */
[[nodiscard]] struct aux_chain *aux_chain_create(const struct auxiliary_settings *settings,
						 const struct aux_chain_params *params, struct error *error);
void aux_chain_free(struct aux_chain *chain); /* `chain` may be NULL */

/* Applies settings with the same name and profile, and borrows them too. Changes nothing on failure. */
[[nodiscard]] bool aux_chain_reload(struct aux_chain *chain, const struct auxiliary_settings *settings,
				    struct error *error);

/* Ends its polling, until aux_chain_reload. A block on an earlier job is still submitted. */
void aux_chain_suspend(struct aux_chain *chain);

/* Rebuilds the block if it is out of date, and returns it, borrowed, or NULL if there is none to mine. `parent`
 * describes the parent's job, which is on `network`. Call it at least once a second. */
struct aux_block *aux_chain_update(struct aux_chain *chain, const struct node_job_params *parent, const char *network);

void aux_chain_invalidate_block(struct aux_chain *chain); /* the next update builds a new one */

const struct auxiliary_settings *aux_chain_get_settings(const struct aux_chain *chain);
struct aux_node *aux_chain_get_node(const struct aux_chain *chain);
struct payout_chain *aux_chain_get_payouts(const struct aux_chain *chain);

/* Returns whether aux_chain_check_payee can decide on `address`, which is from the node's cache. */
bool aux_chain_can_check_payee(const struct aux_chain *chain, const struct address *address);

/* Fails unless a coinbase of this chain may pay `address`. `error` is a predicate that the caller gives a subject. */
[[nodiscard]] bool aux_chain_check_payee(struct aux_chain *chain, const struct address *address, struct error *error);

/* Borrowed until control returns to the event loop. */
struct aux_chain_status {
	const char *error_message;     /* why it offers no block, apart from its node's health; or empty */
	const struct aux_block *block; /* the one that it offers, or NULL */
	struct proposal_status proposal;
	struct ledger_scan_status ledger_scan;
};

struct aux_chain_status aux_chain_get_status(const struct aux_chain *chain);

#endif
