/* Validates and stores shares in batches, and returns them in submission order. Event loop thread only.
 *
 * A batch is whatever is queued when a batch slot becomes free, so no timer delays a single share. A solution goes to
 * its work source as soon as it is hashed, whatever its result. A share is not returned as accepted until it is in the
 * ledger's journal, and none is returned while a found block is still being written to disk. Validation
 * continues meanwhile, so a second block does not wait for the first. */
#ifndef ASSAY_MINING_SHARE_PROCESSOR_H
#define ASSAY_MINING_SHARE_PROCESSOR_H

#include "chain/job.h"

/* The pointers must outlive the processor. */
struct share_processor_params {
	struct engine *engine;
	struct ledger *ledger;

	/* Returns false while a found block is being written. Call share_processor_resume when that changes. */
	bool (*are_blocks_stored)(void *context);
	void *context;
};

/* `complete` receives a NULL-terminated list of shares with their final `result` and credited `difficulty`. It may be
 * called from share_processor_submit, and may submit more. */
struct share_processor *share_processor_create(const struct share_processor_params *params,
					       void (*complete)(void *context, struct share *shares), void *context);
void share_processor_free(struct share_processor *processor); /* with no share in flight */

/* Moves the shares out of `shares`. The caller keeps ownership of their memory. */
void share_processor_submit(struct share_processor *processor, struct share_list *shares);
void share_processor_resume(struct share_processor *processor); /* also allowed inside a job's submit_solution */

#endif
