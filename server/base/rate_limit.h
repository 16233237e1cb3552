/* Token-bucket rate limiting and exponential backoff. Times are seconds of get_monotonic_time(). Not thread-safe. */
#ifndef ASSAY_BASE_RATE_LIMIT_H
#define ASSAY_BASE_RATE_LIMIT_H

#include <math.h>

/* Allows `burst` events at once, then one per `interval_seconds`. */
struct rate_limit {
	unsigned burst;
	double interval_seconds;
};

/* The state of one bucket. A zeroed bucket is full. */
struct rate_limiter {
	double refill_time; /* when the bucket is full again */
};

/* Returns the seconds until an event is allowed, or 0 if one is allowed at `now`. */
static inline double rate_limiter_get_delay(const struct rate_limiter *limiter, struct rate_limit limit, double now)
{
	return fmax(limiter->refill_time - now - (limit.burst - 1) * limit.interval_seconds, 0);
}

/* Records one event, whether or not it was allowed. */
static inline void rate_limiter_consume(struct rate_limiter *limiter, struct rate_limit limit, double now)
{
	limiter->refill_time = fmax(limiter->refill_time, now) + limit.interval_seconds;
}

/* Returns the delay after `failure_count` >= 1 consecutive failures: `initial_seconds` after the first, doubled after
 * each further one, and at most `max_seconds`. */
static inline double backoff_get_seconds(unsigned failure_count, double initial_seconds, double max_seconds)
{
	return fmin(initial_seconds * exp2(failure_count - 1.0), max_seconds);
}

#endif
