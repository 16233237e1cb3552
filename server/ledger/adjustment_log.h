/* The stored adjustments, and their effect on the payout state. Other directories use it through ledger.h, which states
 * the contract of a write. Event loop thread only, once the queue has started. */
#ifndef ASSAY_LEDGER_ADJUSTMENT_LOG_H
#define ASSAY_LEDGER_ADJUSTMENT_LOG_H

#include "ledger/request_queue.h"
#include "payout/payouts.h"

struct adjustment_log {
	struct payouts *payouts;
	struct adjustment *adjustments; /* oldest first; the owner frees it */
	size_t count, capacity;
};

/* Applies the adjustments of `store` to log->payouts, which must have its slices and blocks. Blocks. */
[[nodiscard]] bool adjustment_log_load(struct adjustment_log *log, struct store *store, struct error *error);

struct ledger_request *adjustment_log_append(struct adjustment_log *log, struct request_queue *queue,
					     const struct adjustment *adjustments, size_t adjustment_count,
					     ledger_save_fn *callback, void *context);

#endif
