/* The log: one line per message on standard error. Thread-safe.
 *
 * Control characters and invalid UTF-8 are escaped, so arguments may contain untrusted text. */
#ifndef ASSAY_BASE_LOG_H
#define ASSAY_BASE_LOG_H

#include "base/error.h"
#include "base/rate_limit.h"

PRINTF_LIKE(1, 2) void log_info(const char *format, ...);
PRINTF_LIKE(1, 2) void log_warning(const char *format, ...);
PRINTF_LIKE(1, 2) void log_error(const char *format, ...);

/* Logs an error, even while muted, and aborts. */
[[gnu::noreturn]] PRINTF_LIKE(1, 2) void log_fatal(const char *format, ...);

/* For a command with an event loop. Between these calls no log function blocks: lines pass through
 * log_queue.h. Each starts with its syslog priority if standard error is systemd's journal, or else with the local
 * time. */
void log_start_daemon_mode(void);
void log_stop_daemon_mode(void);

/* Discards all messages while `muted`. For a command whose own output reports the same errors. */
void log_mute(bool muted);

/* Limits a warning that a peer can trigger to a burst of 10 lines, then one per 6 seconds. Zero-initialize it, and use
 * it from one thread. */
struct log_limit {
	struct rate_limiter limiter;
	unsigned long suppressed_count; /* reported with the next line */
};

PRINTF_LIKE(2, 3) void log_warning_limited(struct log_limit *limit, const char *format, ...);

#endif
