/* Routes each batch to the device that is predicted to finish it first, and rechecks a GPU's digests on the CPU.
 * Event loop thread only. */
#ifndef ASSAY_ENGINE_VALIDATOR_H
#define ASSAY_ENGINE_VALIDATOR_H

#include "engine/gpu_worker.h"

struct validator *validator_create(struct mailbox *mailbox, const struct algorithm *algorithm,
				   const struct device_settings *settings, bool bulk);
void validator_add_gpu_worker(struct validator *validator, struct gpu_worker *worker); /* borrows `worker` */

/* Stop the GPU workers first. Pending batches complete as the mailbox drains, and new ones are hashed inline. */
void validator_stop(struct validator *validator);
void validator_free(struct validator *validator);

bool validator_hash_batch(struct validator *validator, struct hash_batch *batch); /* see engine_hash_batch */

size_t validator_get_bulk_batch_size(const struct validator *validator);
void validator_get_cpu_status(const struct validator *validator, struct device_status *status); /* validation fields */

#endif
