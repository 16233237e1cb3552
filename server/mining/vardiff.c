#include "mining/vardiff.h"

#include <math.h>

/* An interval is range.share_seconds. */
enum {
	SAMPLE_SHARES = 32,        /* gives a rate to within about 20% */
	BURST_SHARES = 1024,       /* a sample this large need not span a second */
	HISTORY_INTERVALS = 128,   /* then the sample is halved */
	DECREASE_FACTOR = 16,      /* for an idle miner, once an interval */
	FIRST_DECREASE_FACTOR = 4, /* smaller, because the first gap may be chance */
	MIN_IDLE_INTERVALS = 3,    /* before the first decrease; a miner that has sent more shares gets longer */
	MAX_IDLE_INTERVALS = 14,
	MIN_HASHES_PER_SHARE = 16384,
};

static constexpr double MIN_ERROR_RATIO = 1.4; /* a smaller error is not worth a change */
static constexpr double MIN_STANDARD_DEVIATIONS = 3.5;

struct difficulty_settings vardiff_resolve_range(const struct difficulty_settings *settings,
						 const struct algorithm *algorithm)
{
	struct difficulty_settings range = *settings;

	if (range.start == 0)
		range.start = algorithm->start_difficulty;
	if (range.max == 0)
		range.max = fmax(1e15, fmax(range.start, range.min));
	if (range.min == 0) {
		double default_min = fmin(algorithm->start_difficulty / 1024,
					  MIN_HASHES_PER_SHARE * algorithm->share_scale / 0x1p32);

		range.min = fmin(default_min, fmin(range.start, range.max));
	}
	return range;
}

void vardiff_start(struct vardiff *vardiff, const struct difficulty_settings *range, double difficulty, double now)
{
	*vardiff = (struct vardiff){.difficulty = difficulty};
	vardiff_restart_sample(vardiff, range, now);
}

void vardiff_restart_sample(struct vardiff *vardiff, const struct difficulty_settings *range, double now)
{
	vardiff->range = *range;
	vardiff->difficulty = fmin(fmax(vardiff->difficulty, range->min), range->max);
	vardiff->sample_start_time = vardiff->last_share_time = now;
	vardiff->share_count = 0;
}

/* Rounds to two significant digits, and to an integer from 1 up, because some firmware truncates a fraction. */
static double round_difficulty(double difficulty)
{
	double unit = pow(10, fabs(floor(log10(difficulty)) - 1));

	if (difficulty < 1)
		return round(difficulty * unit) / unit;
	return difficulty < 10 ? round(difficulty) : round(difficulty / unit) * unit;
}

static bool scale_difficulty(struct vardiff *vardiff, double factor, double now)
{
	double old_difficulty = vardiff->difficulty;

	vardiff->difficulty = round_difficulty(old_difficulty * factor);
	vardiff_restart_sample(vardiff, &vardiff->range, now);
	return vardiff->difficulty != old_difficulty;
}

static double compute_expected_shares(const struct vardiff *vardiff, double now)
{
	return fmax(now - vardiff->sample_start_time, 1e-3) / vardiff->range.share_seconds;
}

/* The square root of a Poisson count has a standard deviation of about 1/2. */
static bool is_significantly_greater(double greater, double lesser)
{
	return greater > MIN_ERROR_RATIO * lesser && 2 * (sqrt(greater) - sqrt(lesser)) > MIN_STANDARD_DEVIATIONS;
}

static bool increase_if_fast(struct vardiff *vardiff, double now)
{
	if (vardiff->share_count < SAMPLE_SHARES ||
	    (vardiff->share_count < BURST_SHARES && now - vardiff->sample_start_time < 1))
		return false;
	double expected = compute_expected_shares(vardiff, now), factor = vardiff->share_count / expected;

	if (!is_significantly_greater(vardiff->share_count, expected))
		return false;
	vardiff->idle_decrease_count = 0;
	/* A very high rate may be limited by the link and not the miner, so undershoot and measure again. */
	return scale_difficulty(vardiff, factor > 2 * SAMPLE_SHARES ? factor / SAMPLE_SHARES : factor, now);
}

bool vardiff_add_share(struct vardiff *vardiff, double difficulty, double now)
{
	vardiff->share_count += difficulty < vardiff->difficulty ? difficulty / vardiff->difficulty : 1;
	vardiff->last_share_time = now;
	vardiff->shares_since_decrease += vardiff->shares_since_decrease < MAX_IDLE_INTERVALS * 4;
	return increase_if_fast(vardiff, now);
}

static bool decrease_for_idle_miner(struct vardiff *vardiff, double now)
{
	vardiff->shares_since_decrease = 0;
	return scale_difficulty(vardiff,
				1.0 / (vardiff->idle_decrease_count++ ? DECREASE_FACTOR : FIRST_DECREASE_FACTOR), now);
}

/* Shares have begun to arrive. Decreases once more, for a quick measurement, but never twice: an ASIC sends nothing
 * below its own hardware difficulty, whatever the pool sets. */
static bool finish_decreasing(struct vardiff *vardiff, double now)
{
	vardiff->idle_decrease_count = 0;
	return vardiff->share_count < SAMPLE_SHARES / 2.0 &&
	       scale_difficulty(vardiff, fmax(vardiff->share_count, 1) / SAMPLE_SHARES, now);
}

bool vardiff_tick(struct vardiff *vardiff, double now)
{
	double expected = compute_expected_shares(vardiff, now);
	double idle_factor = fmin(MIN_IDLE_INTERVALS + vardiff->shares_since_decrease / 4.0, MAX_IDLE_INTERVALS);

	if (vardiff->idle_decrease_count && expected >= 1)
		return vardiff->shares_since_decrease ? finish_decreasing(vardiff, now)
						      : decrease_for_idle_miner(vardiff, now);
	if (now - vardiff->last_share_time >= idle_factor * vardiff->range.share_seconds)
		return decrease_for_idle_miner(vardiff, now);
	if (is_significantly_greater(expected, vardiff->share_count + 1))
		return scale_difficulty(vardiff, (vardiff->share_count + 1) / expected, now);
	if (expected > HISTORY_INTERVALS) {
		vardiff->sample_start_time += (now - vardiff->sample_start_time) / 2;
		vardiff->share_count /= 2;
	}
	return increase_if_fast(vardiff, now);
}
