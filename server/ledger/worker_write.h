/* The request that stores workers. Other directories use it through ledger.h. Event loop thread only. */
#ifndef ASSAY_LEDGER_WORKER_WRITE_H
#define ASSAY_LEDGER_WORKER_WRITE_H

#include "ledger/request_queue.h"

/* Copies `records` and calls request_queue_submit. */
struct ledger_request *submit_worker_write(struct request_queue *queue, const struct worker_record *records,
					   size_t record_count, ledger_save_fn *callback, void *context);

#endif
