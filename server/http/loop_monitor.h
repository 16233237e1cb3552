/* Measures the event loop's latency, as the lateness of a 10 ms timer. It includes time that the process was not
 * scheduled, and may be up to 10 ms less than the longest stall. Event loop thread only. */
#ifndef ASSAY_HTTP_LOOP_MONITOR_H
#define ASSAY_HTTP_LOOP_MONITOR_H

#include <stdint.h>

struct event_base;

/* The caller allocates it, must not move it, and may read the first two members. */
struct loop_monitor {
	double max_latency_seconds;
	uint64_t stall_count; /* latencies above 100 ms */

	struct event *timer;
	double due_time; /* monotonic; 0 until the loop runs */
};

void loop_monitor_start(struct loop_monitor *monitor, struct event_base *base);
void loop_monitor_stop(struct loop_monitor *monitor);

#endif
