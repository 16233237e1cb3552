/* The ledger: accounts, shares, blocks, and the PPLNS window and balances that follow from them.
 *
 * The event loop owns all of that state in memory, and a batch of shares costs it one write to the journal. Between
 * ledger_start and ledger_stop it makes no database call: account reads, writes and queries each have a thread and a
 * store connection, so that none waits for another. docs/ledger.md describes the design.
 *
 * Event loop thread only. Work is in share difficulty, amounts are in satoshis, and times are Unix seconds. */
#ifndef ASSAY_LEDGER_LEDGER_H
#define ASSAY_LEDGER_LEDGER_H

#include "ledger/request_queue.h"
#include "payout/payouts.h"

/* Creates data_dir and the store if necessary, and migrates an older store or repairs a corrupt one. Fails, without
 * modifying it, if the store is in use, newer, missing from a used data_dir, beyond repair or another coin's. If
 * data_dir is nullptr, nothing is stored. Does not keep `settings`. */
struct ledger *ledger_create(const struct store_backend *backend, const struct settings *settings, struct error *error);

/* A private copy of the ledger, even one in use; empty if there is none. Changes to it are not stored. */
struct ledger *ledger_create_copy(const struct store_backend *backend, const struct settings *settings,
				  struct error *error);

/* Stops, rolls up the journal and syncs. Release every account first. No stored data depends on this call. `ledger` may
 * be nullptr. */
void ledger_close(struct ledger *ledger);

const struct store_backend *ledger_get_backend(const struct ledger *ledger); /* for opening a copy */

/* Requests
 *
 * A request's callback runs exactly once, on the event loop, unless the request is cancelled. It runs before the call
 * returns, and the call returns nullptr, for an account that is in memory and for every request outside
 * ledger_start..ledger_stop. Otherwise the call returns a handle, which is valid until the callback starts. Arguments
 * are copied. A callback's arguments are borrowed, and its `error` is nullptr on success. */

void ledger_start(struct ledger *ledger, struct event_base *base);

/* Waits for every request and runs its callback. Call it before `base` is freed. Does nothing if not started. */
void ledger_stop(struct ledger *ledger);

/* The callback will not run. A read is abandoned; a write still completes. `request` may be nullptr. */
void ledger_cancel_request(struct ledger_request *request);

/* Call once a second: journals the counters, retries a failed network write, updates ledger_get_error, and starts a
 * rollup when one is due. */
void ledger_tick(struct ledger *ledger);

/* The first call binds the ledger to `network` ("main", "test"), and any other network then fails, so that a test
 * chain's addresses are never paid real coins. The binding is written in the background. */
bool ledger_bind_network(struct ledger *ledger, const char *network, struct error *error);

/* The checkpoint changes immediately, and is written in the background. `chain` is a name, or nullptr for the parent.
 */
void ledger_set_checkpoint(struct ledger *ledger, const char *chain, const struct chain_checkpoint *checkpoint);
const struct chain_checkpoint *ledger_get_checkpoint(const struct ledger *ledger); /* the parent's */

/* Returns the number of rows that ledger_create_copy omitted, because they are corrupt beyond repair. */
size_t ledger_get_dropped_row_count(const struct ledger *ledger);

/* Accounts
 *
 * An account stays in memory while it is referenced, and is stored only once it has a share. */

/* The callback owns one reference to `account`, which is nullptr if the store could not be read. `address` and `script`
 * are empty for a proxy with no payout address. */
typedef void ledger_account_fn(void *context, struct account *account, const struct error *error);
struct ledger_request *ledger_load_account(struct ledger *ledger, const char *name, const char *address,
					   const struct script *script, ledger_account_fn *callback, void *context);

/* For a name with no address of its own; `address` and `script` are payout.address. Its work enters the window as the
 * default payee's. The latest load determines whether an account is plain. */
struct ledger_request *ledger_load_plain_account(struct ledger *ledger, const char *name, const char *address,
						 const struct script *script, ledger_account_fn *callback,
						 void *context);
void ledger_release_account(struct ledger *ledger, struct account *account);

/* Synchronous; before ledger_start only. See read_workers in ledger/store.h. `visit` may load accounts. */
bool ledger_read_workers(struct ledger *ledger, double since, size_t limit,
			 void (*visit)(void *context, const struct worker_record *record), void *context,
			 struct error *error);
struct ledger_request *ledger_save_workers(struct ledger *ledger, const struct worker_record *records,
					   size_t record_count, ledger_save_fn *callback, void *context);

/* Shares */

struct ledger_share {
	struct account *account;
	const struct header *header;
	double difficulty;        /* credited */
	double actual_difficulty; /* of its digest */
	bool upstream;            /* done for an upstream pool, so it does not enter the window */
};

/* Adds to the open batch, which has no effect until ledger_commit. Keep a reference to the account until then. */
void ledger_add_share(struct ledger *ledger, const struct ledger_share *share);

/* Stores what an audit needs to rebuild the share that was added last. `share` must be valid until ledger_commit, and
 * its job must have a share commitment. */
struct share;
void ledger_add_evidence(struct ledger *ledger, const struct share *share);

/* Journals the audit_claims.h text of a found block with the next commit or tick, and retries until that succeeds. */
void ledger_add_claims(struct ledger *ledger, const struct digest *block_id, const char *text);

/* On success the batch survives kill -9 immediately, and a power loss within a second. On failure it is discarded. */
bool ledger_commit(struct ledger *ledger, struct error *error);

/* Empty unless the last journal write failed, a sync or rollup is failing or blocked, or a file has been lost. */
const char *ledger_get_error(const struct ledger *ledger);

/* These update the totals immediately, and the journal at the next tick. `account` may be nullptr. */
void ledger_count_rejection(struct ledger *ledger, struct account *account);
void ledger_count_upstream_result(struct ledger *ledger, bool accepted, double difficulty);

const struct ledger_totals *ledger_get_totals(const struct ledger *ledger);

/* Payouts and blocks */

struct payouts *ledger_get_payouts(const struct ledger *ledger); /* borrowed */

/* Call for every template, in solo mode too: `window_size` determines the slice of each later share. */
void ledger_set_window_size(struct ledger *ledger, double window_size);

/* Inserts the block, or updates its status, reason, confirmations and update_time, which this sets; BLOCK_PENDING never
 * changes a known block. Balances and block counts change before this returns, whether or not the write succeeds.
 * Writes are executed in order, and are durable when they succeed. After a failure, call it again with the same
 * `payments`, which are ignored once the block is stored. */
struct ledger_request *ledger_save_block(struct ledger *ledger, const struct ledger_block *block,
					 const struct payment *payments, size_t payment_count, ledger_save_fn *callback,
					 void *context);

void ledger_count_blocks(const struct ledger *ledger, uint64_t counts[BLOCK_STATUS_COUNT]); /* from memory */

/* Synchronous; before ledger_start only. Visits the `limit` newest blocks that are neither mature nor rejected, newest
 * first. `visit` may call the ledger. */
bool ledger_read_unsettled_blocks(struct ledger *ledger, size_t limit,
				  void (*visit)(void *context, const struct ledger_block *block), void *context,
				  struct error *error);

/* Synchronous; before ledger_start only. Cancels the stored balances of the blocks of `chain` up to `max_height`, in
 * one transaction. The balances in memory do not change, so close the ledger next. */
[[nodiscard]] bool ledger_discard_balances(struct ledger *ledger, const char *chain, uint32_t max_height,
					   struct error *error);

/* Adjustments */

/* Numbers the adjustments and writes them in one transaction. They take effect once that is durable, just before the
 * callback runs. At most one such write may be pending. */
struct ledger_request *ledger_save_adjustments(struct ledger *ledger, const struct adjustment *adjustments,
					       size_t adjustment_count, ledger_save_fn *callback, void *context);

/* Returns every adjustment, oldest first, from memory. Borrowed until control returns to the event loop. */
const struct adjustment *ledger_get_adjustments(const struct ledger *ledger, size_t *adjustment_count);

/* Queries */

/* See read_block_page and read_chain_totals in ledger/store.h. */
struct ledger_request *ledger_query_blocks(struct ledger *ledger, const struct block_filter *filter,
					   ledger_blocks_fn *callback, void *context);
struct ledger_request *ledger_query_chain_totals(struct ledger *ledger, const struct block_filter *filter,
						 const struct chain_totals *chains, size_t chain_count,
						 ledger_totals_fn *callback, void *context);

/* The history of a member, or of the pool if `address` is nullptr. `script`, which may be nullptr, matches the member's
 * other spellings too. */
struct ledger_request *ledger_query_member_history(struct ledger *ledger, enum history_span span, const char *address,
						   const struct script *script, ledger_history_fn *callback,
						   void *context);

#endif
