/* A worker's hashrate and state, for simulated miners whose shares are a Poisson process. */
#include "support/check.h"

#include <math.h>
#include <stdlib.h>

#include "mining/worker_activity.h"

enum { QUIET_SECONDS = 600 };

/* Each share is one hash at difficulty 1. */
struct simulated_worker {
	struct worker_activity activity;
	double now;
	unsigned short seed[3];
};

static struct simulated_worker connect_miner(unsigned short seed)
{
	struct simulated_worker miner = {.now = 1000, .seed = {1, seed, seed}};

	activity_record_connection(&miner.activity, INFINITY, miner.now);
	return miner;
}

static enum worker_state get_state(const struct simulated_worker *miner, double silent_seconds)
{
	return activity_get_state(&miner->activity, QUIET_SECONDS, miner->now + silent_seconds);
}

/* Returns how many shares came while the worker was reported as failing. */
static size_t mine_for(struct simulated_worker *miner, double seconds, double interval_seconds)
{
	double end_time = miner->now + seconds;
	size_t failing_count = 0;

	while ((miner->now -= interval_seconds * log1p(-erand48(miner->seed))) < end_time) {
		failing_count += worker_state_is_failing(get_state(miner, 0));
		activity_record_accepted(&miner->activity, 1, 1, miner->now);
	}
	miner->now = end_time;
	return failing_count;
}

static void check_hashrate(const struct simulated_worker *miner, double expected, double share_count)
{
	double actual = hashrate_get_per_second(&miner->activity.hashrate, miner->now);

	assert_true(fabs(actual / expected - 1) < 5 / sqrt(share_count));
}

TEST(hashrate_is_within_its_statistical_error_after_a_start_an_outage_and_a_reconnection)
{
	for (unsigned short seed = 0; seed < 20; seed++) {
		struct simulated_worker miner = connect_miner(seed);

		mine_for(&miner, 60, 0.1);
		check_hashrate(&miner, 10, 600);
		miner.now += 300;
		mine_for(&miner, 60, 0.1);
		check_hashrate(&miner, 10, 600);
		miner.now += 3600;
		activity_record_connection(&miner.activity, 3600, miner.now);
		mine_for(&miner, 60, 0.02);
		check_hashrate(&miner, 50, 3000);
	}
}

TEST(working_miner_is_not_failing_and_silent_one_is_whatever_its_interval)
{
	static const double intervals[] = {0.01, 10, 3600};

	for (unsigned short i = 0; i < 3; i++) {
		struct simulated_worker miner = connect_miner(i);

		assert_int_equal(get_state(&miner, QUIET_SECONDS - 1), WORKER_STARTING);
		mine_for(&miner, 30 * intervals[i], intervals[i]);
		assert_int_equal(mine_for(&miner, 20000 * intervals[i], intervals[i]), 0);
		assert_int_equal(get_state(&miner, fmax(7, 50 * intervals[i])), i < 2 ? WORKER_STALLED : WORKER_QUIET);
		assert_int_equal(get_state(&miner, QUIET_SECONDS + 1), i < 2 ? WORKER_QUIET : WORKER_MINING);
	}
}

TEST(higher_difficulty_explains_a_longer_silence)
{
	struct simulated_worker miner = connect_miner(0);

	mine_for(&miner, 1, 0.01);
	assert_int_equal(get_state(&miner, 30), WORKER_STALLED);
	miner.activity.max_difficulty = 1000;
	assert_int_equal(get_state(&miner, 30), WORKER_MINING);
}

TEST(only_the_latest_shares_decide_whether_a_worker_is_rejected)
{
	struct simulated_worker miner = connect_miner(0);

	mine_for(&miner, 1324, 1);
	activity_record_rejected(&miner.activity);
	assert_int_equal(get_state(&miner, 0), WORKER_MINING);
	for (size_t i = 0; i < 44; i++) {
		activity_record_rejected(&miner.activity);
		assert_int_equal(get_state(&miner, 0), WORKER_REJECTED);
	}
	for (size_t i = 0; i < 6; i++)
		activity_record_accepted(&miner.activity, 1, 1, miner.now);
	assert_int_equal(get_state(&miner, 0), WORKER_MINING);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hashrate_is_within_its_statistical_error_after_a_start_an_outage_and_a_reconnection),
		cmocka_unit_test(working_miner_is_not_failing_and_silent_one_is_whatever_its_interval),
		cmocka_unit_test(higher_difficulty_explains_a_longer_silence),
		cmocka_unit_test(only_the_latest_shares_decide_whether_a_worker_is_rejected),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
