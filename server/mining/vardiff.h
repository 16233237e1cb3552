/* Variable difficulty: converges on the difficulty at which one miner sends a share every range.share_seconds.
 *
 * Shares are a Poisson process, so the difficulty changes only on a statistically significant count. Far from the
 * target rate it deliberately undershoots, because many easy shares measure a hashrate sooner than a few hard ones.
 * No I/O: the caller passes `now`, a monotonic time in seconds. */
#ifndef ASSAY_MINING_VARDIFF_H
#define ASSAY_MINING_VARDIFF_H

#include "config/settings.h"

struct vardiff {
	double difficulty;
	struct difficulty_settings range;

	double sample_start_time;
	double share_count; /* since sample_start_time, scaled to `difficulty` */
	double last_share_time;
	unsigned shares_since_decrease; /* saturates */
	unsigned idle_decrease_count;   /* consecutive decreases because no share arrived */
};

/* Returns `settings`, with each 0 replaced by the algorithm's default. */
struct difficulty_settings vardiff_resolve_range(const struct difficulty_settings *settings,
						 const struct algorithm *algorithm);

/* Discards all state, and starts from `difficulty` clamped to `range`. */
void vardiff_start(struct vardiff *vardiff, const struct difficulty_settings *range, double difficulty, double now);

/* Clamps the current difficulty to `range`, and discards the current sample. */
void vardiff_restart_sample(struct vardiff *vardiff, const struct difficulty_settings *range, double now);

/* Each returns true if vardiff->difficulty changed. Call vardiff_tick about once a second. */
bool vardiff_add_share(struct vardiff *vardiff, double difficulty, double now);
bool vardiff_tick(struct vardiff *vardiff, double now);

#endif
