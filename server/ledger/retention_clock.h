/* The clock by which stored data expires. It follows the wall clock at between half and twice the rate of the monotonic
 * clock, so a jump in either direction expires nothing early. Time during which the pool is stopped is made up
 * gradually in the same way. No I/O. */
#ifndef ASSAY_LEDGER_RETENTION_CLOCK_H
#define ASSAY_LEDGER_RETENTION_CLOCK_H

/* Set `time` to its stored value and `update_time` to the monotonic time. All fields are in seconds. */
struct retention_clock {
	double time; /* Unix time */
	double update_time;
	double ahead_seconds; /* for how long `time` has been ahead of the wall clock */
};

/* Returns the new clock->time. */
double retention_clock_advance(struct retention_clock *clock, double wall_time, double monotonic_time);

#endif
