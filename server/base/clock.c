#include "base/clock.h"

#include <time.h>

static double read_clock(clockid_t id)
{
	struct timespec now;

	clock_gettime(id, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double get_monotonic_time(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

double get_wall_time(void)
{
	return read_clock(CLOCK_REALTIME);
}

double thread_get_cpu_seconds(void)
{
	return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

struct timeval seconds_to_timeval(double seconds)
{
	time_t integer_seconds = (time_t)seconds;

	return (struct timeval){integer_seconds, (suseconds_t)((seconds - (double)integer_seconds) * 1e6)};
}
