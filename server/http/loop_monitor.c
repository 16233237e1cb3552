#include "http/loop_monitor.h"

#include <math.h>

#include "base/timer.h"

static constexpr double INTERVAL_SECONDS = 0.01;
static constexpr double STALL_SECONDS = 0.1;

static TIMER_CALLBACK(record_latency, context)
{
	struct loop_monitor *monitor = context;
	double now = get_monotonic_time();
	double latency_seconds = monitor->due_time > 0 ? now - monitor->due_time : 0;

	monitor->max_latency_seconds = fmax(monitor->max_latency_seconds, latency_seconds);
	monitor->stall_count += latency_seconds > STALL_SECONDS;
	monitor->due_time = now + INTERVAL_SECONDS;
	timer_start(monitor->timer, INTERVAL_SECONDS);
}

void loop_monitor_start(struct loop_monitor *monitor, struct event_base *base)
{
	*monitor = (struct loop_monitor){.timer = timer_create_oneshot(base, record_latency, monitor)};
	timer_start(monitor->timer, 0);
}

void loop_monitor_stop(struct loop_monitor *monitor)
{
	event_free(monitor->timer);
}
