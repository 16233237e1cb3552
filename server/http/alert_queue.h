/* The alerts that wait for one webhook, and its count of recent posts. No I/O; a queue belongs to one thread. */
#ifndef ASSAY_HTTP_ALERT_QUEUE_H
#define ASSAY_HTTP_ALERT_QUEUE_H

#include "http/alert_format.h"

enum { QUEUED_ALERTS_MAX = 64, COUNTED_HOURS = 25 /* the current one is incomplete */ };

/* Zeroed, it is empty. */
struct alert_queue {
	struct alert *alerts[QUEUED_ALERTS_MAX]; /* oldest first */
	size_t count;
	struct alert *in_flight; /* not in `alerts`; or nullptr */

	struct hourly_posts {
		int64_t hour; /* Unix time / 3600 */
		unsigned count;
	} posts[COUNTED_HOURS];
};

void alert_queue_clear(struct alert_queue *queue);

/* Adds an event, whose strings must be UTF-8. Workers' events of one type share an alert, and a worker's recovery
 * cancels its waiting quiet alert, or the reverse. Any other event replaces a waiting one with the same type and
 * subject, so that the last alert about a flapping node gives its current state. Returns false if the queue was full,
 * so that the alert with the lowest priority has been dropped. */
[[nodiscard]] bool alert_queue_add(struct alert_queue *queue, enum pool_event event, const char *subject,
				   const char *message);

/* Moves the alerts of `source` whose events are in the bit mask `events` to the empty `queue`. */
void alert_queue_adopt(struct alert_queue *queue, struct alert_queue *source, unsigned events);

/* Makes alerts[index] the one in flight. alert_queue_end_post then frees it, or returns it to the front. */
void alert_queue_begin_post(struct alert_queue *queue, size_t index);
void alert_queue_end_post(struct alert_queue *queue, bool should_retry);

void alert_queue_count_post(struct alert_queue *queue);
unsigned alert_queue_get_daily_count(const struct alert_queue *queue); /* covers at least the last 24 hours */

/* The stored form. An alert does not age while it is stored. Restoring skips what is malformed. */
json_t *alert_queue_serialize(const struct alert_queue *queue);
void alert_queue_restore(struct alert_queue *queue, const json_t *stored);

#endif
