/* Decides whether an upstream pool has stopped accepting shares, from what it was sent and what it sent back. No I/O.
 *
 * It has if it accepted none for ACCEPTANCE_TIMEOUT_SECONDS after a share was sent, even a single one, unless a healthy
 * pool would have done the same:
 * - It expired its jobs within ACCEPTANCE_RESPONSE_SECONDS of the shares, and rejected them all as stale.
 * - It confirms shares in batches, and those that it has not rejected do not fill one.
 * A further share that ends either exception gets ACCEPTANCE_RESPONSE_SECONDS. Times are monotonic seconds. */
#ifndef ASSAY_POOL_ACCEPTANCE_H
#define ASSAY_POOL_ACCEPTANCE_H

#include "base/error.h"
#include "mining/upstream.h"

enum { ACCEPTANCE_TIMEOUT_SECONDS = 18, ACCEPTANCE_RESPONSE_SECONDS = 5 };

/* The shares since the last accepted one, across connections. Reset it with zeros. */
struct unaccepted_shares {
	uint64_t sent_count, rejected_count, stale_count; /* stale_count is part of rejected_count */
	double first_send_time, last_send_time;
	double evidence_time; /* of the first share, or of the last that was sent while an exception applied */
	bool has_concurrent_expiry;
};

/* Initialize it with zeros. */
struct acceptance_monitor {
	struct unaccepted_shares shares;
	unsigned batch_size;
	double expiry_deadline;    /* a share that is sent before it is concurrent with the last expiry */
	bool has_accepted;         /* on the current connection */
	uint16_t rejection_bits;   /* the latest 16 responses, newest in bit 0 */
	unsigned recent_count;     /* of the responses in rejection_bits */
	char rejection_reason[96]; /* the latest */
};

/* `batch_size` is the number of accepted shares that the pool may confirm with one response; at least 1. */
void acceptance_record_share(struct acceptance_monitor *monitor, unsigned batch_size, double now);
void acceptance_record_result(struct acceptance_monitor *monitor, const struct upstream_result *result);
void acceptance_record_expiry(struct acceptance_monitor *monitor, double now); /* of the pool's earlier jobs */

/* Discards the shares that were in flight when a working connection closed. */
void acceptance_record_disconnect(struct acceptance_monitor *monitor, double now);

bool acceptance_has_failed(const struct acceptance_monitor *monitor, double now);

/* Returns true if the pool has failed, or will unless it accepts a share. */
bool acceptance_is_overdue(const struct acceptance_monitor *monitor, double now);

/* Sets `warning` to a sentence about the pool `name` if it is overdue or has rejected 8 of its latest 16 shares.
 * Otherwise empties it. */
void acceptance_get_warning(const struct acceptance_monitor *monitor, struct error *warning, const char *name,
			    double now);

#endif
