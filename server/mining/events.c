#include "mining/events.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"

struct quoted_name quote_name(const char *name)
{
	struct quoted_name quoted = {"\""};
	char *cursor = quoted.text + 1;

	for (; *name && cursor < quoted.text + sizeof quoted.text - sizeof "\\x22\""; name++) {
		if (*name == '"')
			cursor = stpcpy(cursor, "\\x22");
		else
			*cursor++ = *name;
	}
	*cursor = '"';
	return quoted;
}

void emit_event(const struct event_handler *handler, enum pool_event event, const char *subject, const char *format,
		...)
{
	static struct log_limit quiet_worker_log;
	char message[sizeof(struct error)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);
	if (event == EVENT_BLOCK_REJECTED || event == EVENT_PROPOSAL_FAILED)
		log_error("%s", message);
	else if (event == EVENT_BLOCK_ORPHANED || event == EVENT_NODE_LOST || event == EVENT_CERTIFICATE_EXPIRING ||
		 event == EVENT_POOL_UNHEALTHY)
		log_warning("%s", message);
	else if (event == EVENT_WORKER_QUIET)
		log_warning_limited(&quiet_worker_log, "%s", message);
	else if (event != EVENT_DEVICE_RETIRED) /* the engine has logged that */
		log_info("%s", message);
	if (handler->notify)
		handler->notify(handler->context, event, subject, message);
}
