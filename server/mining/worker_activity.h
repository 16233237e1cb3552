/* What one worker's recent shares say about it: its hashrate, its share interval, and whether it is failing.
 * No I/O: the caller passes `now`, a monotonic time in seconds. */
#ifndef ASSAY_MINING_WORKER_ACTIVITY_H
#define ASSAY_MINING_WORKER_ACTIVITY_H

#include <stdint.h>

/* An exponential moving average over about five minutes, or since start_time if that is less.
 * Initialize it as {.start_time = now, .decay_time = now}. */
struct hashrate {
	double start_time, decay_time;
	double hash_count; /* decayed to decay_time */
};

void hashrate_add(struct hashrate *hashrate, double hash_count, double now);
double hashrate_get_per_second(const struct hashrate *hashrate, double now);

enum worker_state {
	WORKER_MINING,
	WORKER_STARTING, /* no share since it connected; vardiff may still be lowering its difficulty */
	WORKER_STALLED,  /* no share for far longer than its own share interval */
	WORKER_QUIET,    /* and for quiet_seconds too */
	WORKER_REJECTED, /* its recent shares are rejected */
	WORKER_REFUSED,  /* not connected, because the pool refused its login or closed its connection */
	WORKER_OFFLINE,
};

enum { WORKER_STATE_COUNT = WORKER_OFFLINE + 1 };

const char *worker_state_to_string(enum worker_state state);
bool worker_state_is_failing(enum worker_state state); /* from WORKER_STALLED to WORKER_REFUSED */

/* The zero value is that of a worker that has never connected. */
struct worker_activity {
	struct hashrate hashrate;
	double silence_start_time; /* of the last accepted share, or of a later connection */
	double difficulty;         /* of the last accepted share */
	double max_difficulty;     /* the highest that it has been assigned since that share */
	double seconds_per_work;   /* a moving average over the intervals between accepted shares */
	uint8_t interval_count;    /* saturates */
	uint8_t rejection_mask;    /* bit 0 is the latest of the last eight shares */
	bool has_share;            /* an accepted one, since it connected */
};

/* Call it when the worker's first connection opens, `offline_seconds` after the previous one closed; INFINITY
 * if there was none. */
void activity_record_connection(struct worker_activity *activity, double offline_seconds, double now);
void activity_record_accepted(struct worker_activity *activity, double difficulty, double hash_count, double now);
void activity_record_rejected(struct worker_activity *activity);

double activity_get_share_interval(const struct worker_activity *activity); /* expected, in seconds; 0 if unknown */

/* Whether the silence exceeds both `quiet_seconds` and what the worker's share interval can explain. */
bool activity_is_quiet(const struct worker_activity *activity, double quiet_seconds, double now);

/* For a connected worker. */
enum worker_state activity_get_state(const struct worker_activity *activity, double quiet_seconds, double now);

#endif
