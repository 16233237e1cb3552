/* Events that the operator is alerted to. Event loop thread only. */
#ifndef ASSAY_MINING_EVENTS_H
#define ASSAY_MINING_EVENTS_H

#include "base/error.h"
#include "config/event_names.h"

/* `subject` is a block's id, a node's URL, or the name of a worker or device. `message` is the log line. Both are
 * borrowed for the call, and may contain any text that a miner or a node sent. `notify` may be NULL. */
struct event_handler {
	void (*notify)(void *context, enum pool_event event, const char *subject, const char *message);
	void *context;
};

struct quoted_name {
	char text[400];
};

/* Returns a miner's text as a message must have it: in double quotes, with any inside it as \x22. */
struct quoted_name quote_name(const char *name);

/* Logs the formatted message, and passes it to `handler`. */
PRINTF_LIKE(4, 5)
void emit_event(const struct event_handler *handler, enum pool_event event, const char *subject, const char *format,
		...);

#endif
