/* libevent timers, in seconds. Event loop thread only. Cancel a timer with event_del and free it with event_free. */
#ifndef ASSAY_BASE_TIMER_H
#define ASSAY_BASE_TIMER_H

#include <event2/event.h>

#include "base/clock.h"
#include "base/memory.h"

/* Declares an event_callback_fn that uses only its context argument. */
#define TIMER_CALLBACK(name, context) void name(evutil_socket_t, short, void *(context))

static inline struct event *timer_create_oneshot(struct event_base *base, event_callback_fn callback, void *context)
{
	return check_allocation(evtimer_new(base, callback, context));
}

/* Schedules `timer` to fire after `seconds`, replacing any earlier schedule. */
static inline void timer_start(struct event *timer, double seconds)
{
	struct timeval interval = seconds_to_timeval(seconds);

	evtimer_add(timer, &interval);
}

static inline struct event *timer_create_periodic(struct event_base *base, double seconds, event_callback_fn callback,
						  void *context)
{
	struct event *timer = check_allocation(event_new(base, -1, EV_PERSIST, callback, context));

	timer_start(timer, seconds);
	return timer;
}

#endif
