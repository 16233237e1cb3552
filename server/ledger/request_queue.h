/* Runs requests on one store connection, in order, on a thread of its own, and completes them on the event loop. Also
 * the requests for blocks and history. Other directories use these through ledger.h, which states their contract.
 *
 * Event loop thread only, except for `execute`. */
#ifndef ASSAY_LEDGER_REQUEST_QUEUE_H
#define ASSAY_LEDGER_REQUEST_QUEUE_H

#include <stdatomic.h>

#include "ledger/store.h"

struct event_base;

struct request_queue {
	struct store *store;
	const char *location;          /* for error messages */
	struct background *background; /* nullptr unless started */
	atomic_size_t pending_write_count;
	_Atomic double start_time; /* monotonic, of the request being executed; 0 if there is none */
};

/* Embed it in the request's arguments and results. The submitter sets the fields up to `is_write`. */
struct ledger_request {
	/* Runs on the queue's thread. Skipped if the request is a cancelled read. */
	bool (*execute)(struct ledger_request *request, struct store *store, struct error *error);

	/* Runs on the event loop, also after a cancellation, and frees the request. `error` is nullptr on success. */
	void (*complete)(struct ledger_request *request, const struct error *error);

	void *context;
	bool is_write;

	atomic_bool cancelled;
	struct request_queue *queue;
	bool succeeded;
	struct error error;
};

void request_queue_start(struct request_queue *queue, struct event_base *base);
void request_queue_stop(struct request_queue *queue); /* completes every pending request */

/* Returns `request`. If the queue is not started, executes and completes it instead, and returns nullptr. */
struct ledger_request *request_queue_submit(struct request_queue *queue, struct ledger_request *request);

typedef void ledger_save_fn(void *context, const struct error *error);
typedef void ledger_blocks_fn(void *context, const struct listed_block *blocks, size_t block_count,
			      uint64_t match_count, const struct error *error);
typedef void ledger_totals_fn(void *context, const struct chain_totals *chains, size_t chain_count,
			      const struct error *error);
typedef void ledger_history_fn(void *context, const struct history *history, const struct error *error);

/* These copy their arguments and call request_queue_submit. */
struct ledger_request *submit_block_write(struct request_queue *queue, const struct ledger_block *block,
					  const struct payment *payments, size_t payment_count,
					  ledger_save_fn *callback, void *context);
struct ledger_request *submit_blocks_query(struct request_queue *queue, const struct block_filter *filter,
					   ledger_blocks_fn *callback, void *context);
struct ledger_request *submit_totals_query(struct request_queue *queue, const struct block_filter *filter,
					   const struct chain_totals *chains, size_t chain_count,
					   ledger_totals_fn *callback, void *context);
struct ledger_request *submit_history_query(struct request_queue *queue, const struct history *empty_history,
					    const char *address, const struct script *script,
					    ledger_history_fn *callback, void *context);

/* Blocking reads, for start-up. */

struct block_array {
	struct listed_block *blocks; /* owns their strings */
	size_t count, capacity;
};

/* Appends the rows of read_blocks. Clear `array` after a failure too. */
[[nodiscard]] bool block_array_read(struct block_array *array, struct store *store, bool unsettled_only, size_t limit,
				    struct error *error);
void block_array_clear(struct block_array *array);

[[nodiscard]] bool load_balances(struct payouts *payouts, struct store *store, struct error *error);

#endif
