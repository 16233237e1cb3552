/* Vardiff against simulated miners, whose shares arrive at random, on a simulated clock. */
#include "support/check.h"

#include <math.h>

#include "base/memory.h"
#include "base/target.h"
#include "mining/vardiff.h"

enum { RUN_COUNT = 200, SHARE_SECONDS = 10, MAX_SHARES_PER_SECOND = 2000 };

struct simulated_miner {
	const struct algorithm *algorithm;
	double hashes_per_second;
	double hardware_difficulty; /* an ASIC reports nothing easier */

	struct vardiff vardiff;
	double now, active_difficulty, switch_time; /* a new difficulty takes effect after 1 s */
	unsigned change_count;
};

static struct simulated_miner create_miner(const char *name, double hashes_per_second,
					   struct difficulty_settings settings)
{
	struct error error;
	struct simulated_miner miner = {algorithm_find(name, &error), .hashes_per_second = hashes_per_second};

	assert_non_null(miner.algorithm);
	settings.share_seconds = SHARE_SECONDS;
	struct difficulty_settings range = vardiff_resolve_range(&settings, miner.algorithm);

	vardiff_start(&miner.vardiff, &range, range.start, 0);
	miner.active_difficulty = miner.vardiff.difficulty;
	return miner;
}

static double compute_share_seconds(const struct simulated_miner *miner, double difficulty)
{
	return difficulty_to_hashes(difficulty, miner->algorithm->share_scale) / miner->hashes_per_second;
}

static void record_change(struct simulated_miner *miner, bool changed)
{
	miner->change_count += changed;
	if (changed)
		miner->switch_time = miner->now + 1;
}

static void simulate_seconds(struct simulated_miner *miner, double seconds)
{
	for (double end = miner->now + seconds; miner->now < end;) {
		if (miner->now >= miner->switch_time)
			miner->active_difficulty = miner->vardiff.difficulty;
		double mean = compute_share_seconds(miner, fmax(miner->active_difficulty, miner->hardware_difficulty));
		double wait = -log((double)(get_random_below(1U << 30) + 1) / 0x1p30) * mean;
		double share_time = miner->now + fmax(wait, 1.0 / MAX_SHARES_PER_SECOND),
		       tick_time = floor(miner->now) + 1;

		miner->now = fmin(share_time, tick_time);
		record_change(miner, share_time < tick_time
					     ? vardiff_add_share(&miner->vardiff, miner->active_difficulty, miner->now)
					     : vardiff_tick(&miner->vardiff, miner->now));
	}
}

static bool is_within_factor_two(const struct simulated_miner *miner)
{
	return fabs(log2(compute_share_seconds(miner, miner->vardiff.difficulty) / SHARE_SECONDS)) <= 1;
}

/* Shares are random, so 2% of the runs may converge later. */
static void assert_converges(struct simulated_miner start, double seconds)
{
	unsigned unconverged_count = 0;

	for (int i = 0; i < RUN_COUNT; i++) {
		struct simulated_miner miner = start;

		simulate_seconds(&miner, seconds);
		unconverged_count += !is_within_factor_two(&miner);
	}
	print_message("%s at %g H/s: %u of %d not converged after %g s\n", start.algorithm->name,
		      start.hashes_per_second, unconverged_count, RUN_COUNT, seconds);
	assert_in_range(unconverged_count, 0, RUN_COUNT / 50);
}

static const struct difficulty_settings defaults;

TEST(difficulty_far_too_low_converges_in_thirty_seconds)
{
	static const double rates[] = {1e14, 2.2e14, 3e14, 1e15, 1e17};

	for (size_t i = 0; i < COUNT_OF(rates); i++)
		assert_converges(create_miner("sha256d", rates[i], defaults), 30);
	assert_converges(create_miner("scrypt", 1e12, defaults), 30);
	assert_converges(create_miner("sha256d", 1e15, (struct difficulty_settings){.start = 1e-4}), 30);
}

TEST(difficulty_far_too_high_converges_in_three_minutes)
{
	static const double rates[] = {5e4, 3e5, 4e7, 1e9, 7e9, 3e10};

	for (size_t i = 0; i < COUNT_OF(rates); i++)
		assert_converges(create_miner("sha256d", rates[i], defaults), 180);
	assert_converges(create_miner("scrypt", 2e4, defaults), 180);
}

TEST(difficulty_near_target_converges_in_ten_minutes)
{
	static const double rates[] = {2e11, 5e11, 1.2e12, 3.5e12, 1e13, 3e13};

	for (size_t i = 0; i < COUNT_OF(rates); i++)
		assert_converges(create_miner("sha256d", rates[i], defaults), 600);
}

TEST(converged_difficulty_stays_stable)
{
	enum { SECONDS_PER_DAY = 86400, DAY_COUNT = 10 };
	struct simulated_miner miner = create_miner("sha256d", 1e15, defaults);
	unsigned off_target_count = 0;

	simulate_seconds(&miner, 3600);
	miner.change_count = 0;
	for (int minute = 0; minute < DAY_COUNT * SECONDS_PER_DAY / 60; minute++) {
		simulate_seconds(&miner, 60);
		off_target_count += !is_within_factor_two(&miner);
	}
	print_message("%u changes and %u minutes off target in %d days\n", miner.change_count, off_target_count,
		      DAY_COUNT);
	assert_in_range(miner.change_count, 0, DAY_COUNT);
	assert_in_range(off_target_count, 0, DAY_COUNT * 2);
}

TEST(difficulty_follows_thousandfold_hashrate_changes)
{
	struct simulated_miner miner = create_miner("sha256d", 1e13, defaults);

	simulate_seconds(&miner, 7200);
	miner.hashes_per_second = 1e16;
	assert_converges(miner, 30);
	simulate_seconds(&miner, 7200);
	miner.hashes_per_second = 1e13;
	assert_converges(miner, 480);
}

TEST(asic_with_hardware_difficulty_converges)
{
	struct simulated_miner miner = create_miner("sha256d", 5e11, (struct difficulty_settings){.start = 1e7});

	miner.hardware_difficulty = 256;
	assert_converges(miner, 600);
}

TEST(difficulty_stays_within_configured_range)
{
	struct simulated_miner fixed =
		create_miner("sha256d", 1e12, (struct difficulty_settings){.min = 1e-10, .max = 1e-10});
	struct simulated_miner fast = create_miner("sha256d", 1e18, (struct difficulty_settings){.max = 12345});
	struct simulated_miner slow = create_miner("sha256d", 1, (struct difficulty_settings){.min = 0.123});

	simulate_seconds(&fixed, 20);
	simulate_seconds(&fast, 20);
	simulate_seconds(&slow, 3600);
	assert_true(fixed.vardiff.difficulty == 1e-10 && fixed.change_count == 0);
	assert_true(fast.vardiff.difficulty == 12345);
	assert_true(slow.vardiff.difficulty == 0.123);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(difficulty_far_too_low_converges_in_thirty_seconds),
		cmocka_unit_test(difficulty_far_too_high_converges_in_three_minutes),
		cmocka_unit_test(difficulty_near_target_converges_in_ten_minutes),
		cmocka_unit_test(converged_difficulty_stays_stable),
		cmocka_unit_test(difficulty_follows_thousandfold_hashrate_changes),
		cmocka_unit_test(asic_with_hardware_difficulty_converges),
		cmocka_unit_test(difficulty_stays_within_configured_range),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
