/* An alert, its request to each service, and the meaning of that service's response. No I/O; any thread.
 *
 * A miner's text is in double quotes in an event's message, and can produce no mention, formatting or link. */
#ifndef ASSAY_HTTP_ALERT_FORMAT_H
#define ASSAY_HTTP_ALERT_FORMAT_H

#include "config/settings.h"
#include "net/http_client.h"

/* Higher priorities are sent first, and dropped last. */
enum alert_priority { PRIORITY_LOW, PRIORITY_NORMAL, PRIORITY_BLOCK };

enum alert_priority get_event_priority(enum pool_event event);

/* One or more events of a type. */
struct alert {
	enum pool_event event;
	bool is_test;            /* of `assay alerts test`; `event` is then ignored */
	json_t *messages;        /* by subject, oldest first; not empty */
	unsigned unlisted_count; /* further subjects that `messages` has no room for */
	double time;             /* Unix time of the first */
	double expiry_time;      /* monotonic, so that setting the clock drops no alert */
};

/* Posts `alert` with `client`, which is for webhook->url. `chat_id` replaces webhook->chat_id unless it is 0. */
void alert_post(struct http_client *client, const struct alert *alert, const char *coin,
		const struct alert_settings *webhook, int64_t chat_id,
		void (*handle_response)(void *context, struct http_response *response), void *context);

struct alert_result {
	bool is_delivered, is_retryable;
	double delay_seconds; /* that the service asks for before the next post */
	int64_t new_chat_id;  /* the Telegram group has moved there; or 0 */
	struct error error;   /* unless it is delivered; it has no secret of the webhook */
};

struct alert_result alert_parse_response(const struct http_response *response, const struct alert_settings *webhook);

#endif
