#include "mining/worker_activity.h"

#include <math.h>

enum {
	TIME_CONSTANT_SECONDS = 300,
	RECONNECT_SECONDS = 10, /* after a longer absence, the hashrate is measured anew */

	/* Shares are a Poisson process. With this many intervals averaged, a working miner's silence exceeds
	 * SILENT_INTERVAL_COUNT of them about once in five million shares. */
	AVERAGED_INTERVAL_COUNT = 16,
	SILENT_INTERVAL_COUNT = 20,
	STALL_SECONDS_MIN = 6,
};

void hashrate_add(struct hashrate *hashrate, double hash_count, double now)
{
	if (now > hashrate->decay_time + 1) { /* one exp() a second, not one a share */
		hashrate->hash_count *= exp((hashrate->decay_time - now) / TIME_CONSTANT_SECONDS);
		hashrate->decay_time = now;
	}
	hashrate->hash_count += hash_count;
}

double hashrate_get_per_second(const struct hashrate *hashrate, double now)
{
	if (hashrate->hash_count <= 0)
		return 0;
	double weighted_seconds = -TIME_CONSTANT_SECONDS * expm1((hashrate->start_time - now) / TIME_CONSTANT_SECONDS);

	return hashrate->hash_count * exp((hashrate->decay_time - now) / TIME_CONSTANT_SECONDS) /
	       fmax(weighted_seconds, 1);
}

const char *worker_state_to_string(enum worker_state state)
{
	static const char *const names[WORKER_STATE_COUNT] = {"mining",   "starting", "stalled", "quiet",
							      "rejected", "refused",  "offline"};

	return names[state];
}

bool worker_state_is_failing(enum worker_state state)
{
	return state >= WORKER_STALLED && state <= WORKER_REFUSED;
}

static void restart_hashrate(struct worker_activity *activity, double now)
{
	activity->hashrate = (struct hashrate){.start_time = now, .decay_time = now};
}

double activity_get_share_interval(const struct worker_activity *activity)
{
	return activity->seconds_per_work * activity->max_difficulty;
}

bool activity_is_quiet(const struct worker_activity *activity, double quiet_seconds, double now)
{
	double silent_seconds = now - activity->silence_start_time;

	return silent_seconds > quiet_seconds &&
	       silent_seconds > SILENT_INTERVAL_COUNT * activity_get_share_interval(activity);
}

static bool is_stalled(const struct worker_activity *activity, double now)
{
	return activity->interval_count == AVERAGED_INTERVAL_COUNT &&
	       activity_is_quiet(activity, STALL_SECONDS_MIN, now);
}

void activity_record_connection(struct worker_activity *activity, double offline_seconds, double now)
{
	if (offline_seconds < RECONNECT_SECONDS)
		return;
	restart_hashrate(activity, now);
	if (activity->has_share || isinf(offline_seconds)) /* reconnecting again and again does not end a silence */
		activity->silence_start_time = now;
	activity->interval_count = activity->rejection_mask = 0;
	activity->has_share = false;
}

void activity_record_accepted(struct worker_activity *activity, double difficulty, double hash_count, double now)
{
	if (is_stalled(activity, now)) { /* the outage must not lower the rate of a miner that has resumed */
		restart_hashrate(activity, now);
		activity->interval_count = 0;
	} else if (activity->has_share) {
		double sample = (now - activity->silence_start_time) / difficulty;

		if (activity->interval_count < AVERAGED_INTERVAL_COUNT)
			activity->interval_count++;
		activity->seconds_per_work += (sample - activity->seconds_per_work) / activity->interval_count;
	}
	hashrate_add(&activity->hashrate, hash_count, now);
	activity->silence_start_time = now;
	activity->difficulty = activity->max_difficulty = difficulty;
	activity->rejection_mask = (uint8_t)(activity->rejection_mask << 1);
	activity->has_share = true;
}

void activity_record_rejected(struct worker_activity *activity)
{
	activity->rejection_mask = (uint8_t)(activity->rejection_mask << 1 | 1);
}

/* One stale share at each new block is normal. */
static bool has_rejected_shares(const struct worker_activity *activity)
{
	unsigned mask = activity->rejection_mask;

	return (mask && !activity->has_share) || (mask & 3) == 3 || __builtin_popcount(mask) >= 3;
}

enum worker_state activity_get_state(const struct worker_activity *activity, double quiet_seconds, double now)
{
	return has_rejected_shares(activity)                     ? WORKER_REJECTED
	       : activity_is_quiet(activity, quiet_seconds, now) ? WORKER_QUIET
	       : is_stalled(activity, now)                       ? WORKER_STALLED
	       : activity->has_share                             ? WORKER_MINING
								 : WORKER_STARTING;
}
