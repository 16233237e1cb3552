/* Stores the auxiliary chains' checkpoints and members' addresses, which change in memory first. Event loop thread
 * only.
 */
#ifndef ASSAY_LEDGER_AUX_WRITER_H
#define ASSAY_LEDGER_AUX_WRITER_H

#include "base/log.h"
#include "ledger/request_queue.h"

/* Zero it, and set `payouts`. */
struct aux_writer {
	struct payouts *payouts;
	size_t pending_count;
	double next_write_time; /* monotonic */
	struct log_limit log_limit;
};

/* Call once a second. It writes a confirmed address or a checkpoint at once, and other counts of work once a minute.
 * With `is_final`, it writes everything. */
void aux_writer_flush(struct aux_writer *writer, struct request_queue *queue, bool is_final);

#endif
