/* Clocks, in seconds. Thread-safe. */
#ifndef ASSAY_BASE_CLOCK_H
#define ASSAY_BASE_CLOCK_H

#include <sys/time.h>

double get_monotonic_time(void);     /* unaffected by changes of the system time; for durations */
double get_wall_time(void);          /* Unix time; for stored and displayed timestamps */
double thread_get_cpu_seconds(void); /* the CPU time of the calling thread */

struct timeval seconds_to_timeval(double seconds); /* seconds >= 0 */

#endif
