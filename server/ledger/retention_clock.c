#include "ledger/retention_clock.h"

#include <math.h>

enum { RATE_MAX = 2, AHEAD_SECONDS_MAX = 3600 };

double retention_clock_advance(struct retention_clock *clock, double wall_time, double monotonic_time)
{
	double elapsed_seconds = monotonic_time - clock->update_time;

	clock->update_time = monotonic_time;
	clock->time = fmax(clock->time + elapsed_seconds / RATE_MAX,
			   fmin(wall_time, clock->time + elapsed_seconds * RATE_MAX));
	clock->ahead_seconds = clock->time > wall_time ? clock->ahead_seconds + elapsed_seconds : 0;
	/* A lasting step back is a correction, as for a ledger that was created with the wall clock in the future. */
	if (clock->ahead_seconds > AHEAD_SECONDS_MAX)
		clock->time = wall_time;
	return clock->time;
}
