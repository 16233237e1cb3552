#include "base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log_queue.h"
#include "base/text.h"

static constexpr size_t LINE_BYTES = 2048;
static constexpr struct rate_limit WARNING_RATE = {.burst = 10, .interval_seconds = 6};

enum line_prefix { PREFIX_NONE, PREFIX_TIMESTAMP, PREFIX_PRIORITY };

static _Atomic enum line_prefix line_prefix;
static atomic_bool log_muted;

void log_mute(bool muted)
{
	log_muted = muted;
}

/* JOURNAL_STREAM is inherited by processes whose standard error is redirected, so systemd.exec(5) requires this
 * comparison. */
static bool is_stderr_journal(void)
{
	const char *journal_stream = getenv("JOURNAL_STREAM");
	char identity[48];
	struct stat status;

	if (!journal_stream || fstat(STDERR_FILENO, &status) != 0)
		return false;
	snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return strcmp(identity, journal_stream) == 0;
}

static void report_dropped_lines(uint64_t line_count)
{
	log_warning("%" PRIu64 " log lines were dropped because standard error was not being read", line_count);
}

void log_start_daemon_mode(void)
{
	tzset(); /* or the first timestamp would read the time zone file */
	line_prefix = is_stderr_journal() ? PREFIX_PRIORITY : PREFIX_TIMESTAMP;
	log_queue_start(report_dropped_lines);
}

void log_stop_daemon_mode(void)
{
	log_queue_stop();
	line_prefix = PREFIX_NONE;
}

static void format_prefix(char *prefix, size_t size, int priority)
{
	time_t now = time(nullptr);
	struct tm local_time;

	if (line_prefix == PREFIX_TIMESTAMP)
		strftime(prefix, size, "%F %T ", localtime_r(&now, &local_time));
	else if (line_prefix == PREFIX_PRIORITY || is_stderr_journal())
		snprintf(prefix, size, "<%d>", priority);
}

PRINTF_LIKE(3, 0)
static void write_line(int priority, unsigned long suppressed_count, const char *format, va_list arguments)
{
	static const char *const labels[] = {[LOG_ERR] = "error: ", [LOG_WARNING] = "warning: ", [LOG_INFO] = ""};
	char message[LINE_BYTES], escaped[2 * LINE_BYTES], prefix[32] = "", suffix[64] = "", line[3 * LINE_BYTES];

	if (log_muted)
		return;
	vsnprintf(message, sizeof message, format, arguments);
	text_escape(escaped, sizeof escaped, message);
	format_prefix(prefix, sizeof prefix, priority);
	if (suppressed_count)
		snprintf(suffix, sizeof suffix, " (and %lu more like it)", suppressed_count);
	snprintf(line, sizeof line, "%s%s%s%s\n", prefix, labels[priority], escaped, suffix);
	log_queue_write(line, priority == LOG_ERR);
}

#define WRITE_LINE(priority, suppressed_count)                             \
	do {                                                               \
		va_list arguments;                                         \
		va_start(arguments, format);                               \
		write_line(priority, suppressed_count, format, arguments); \
		va_end(arguments);                                         \
	} while (0)

void log_info(const char *format, ...)
{
	WRITE_LINE(LOG_INFO, 0);
}

void log_warning(const char *format, ...)
{
	WRITE_LINE(LOG_WARNING, 0);
}

void log_error(const char *format, ...)
{
	WRITE_LINE(LOG_ERR, 0);
}

void log_fatal(const char *format, ...)
{
	log_mute(false);
	WRITE_LINE(LOG_ERR, 0);
	abort();
}

void log_warning_limited(struct log_limit *limit, const char *format, ...)
{
	double now = get_monotonic_time();

	if (rate_limiter_get_delay(&limit->limiter, WARNING_RATE, now) > 0) {
		limit->suppressed_count++;
		return;
	}
	rate_limiter_consume(&limit->limiter, WARNING_RATE, now);
	WRITE_LINE(LOG_WARNING, limit->suppressed_count);
	limit->suppressed_count = 0;
}
