/* A bounded queue of lines, which a thread writes to standard error, so that a full pipe or a slow disk blocks only
 * that thread. It allocates nothing. Thread-safe. Other modules log through log.h. */
#ifndef ASSAY_BASE_LOG_QUEUE_H
#define ASSAY_BASE_LOG_QUEUE_H

#include <stdint.h>

/* The writer thread calls `report_dropped`, which may push a line, when it has emptied a queue that overflowed.
 * From the first call on, a fatal signal such as SIGABRT or SIGSEGV flushes the queue before it takes effect. */
void log_queue_start(void (*report_dropped)(uint64_t line_count));

/* Flushes the queue and disables it. If the flush times out, the queue stays enabled, because a direct write would
 * block. */
void log_queue_stop(void);

/* Queues `line`, which ends with a newline, or drops it if the queue is full. A quarter of the queue is reserved for
 * errors. While the queue is disabled, writes `line` directly. */
void log_queue_write(const char *line, bool is_error);

/* Waits until every queued line is written. Returns false on timeout. Async-signal-safe. */
bool log_queue_flush(double timeout_seconds);

uint64_t log_queue_get_dropped_count(void); /* since the process started */

#endif
