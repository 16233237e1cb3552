#include "tests/unit/support/check.h"

#include "pool/issued_work.h"

enum { START_TIME = 1800000000, ROLL_SECONDS = 3600 };

/* Returns the ntime with which work number `index` is issued, or 0 if it is refused. */
static uint32_t issue_work(struct issued_work *issued, uint64_t index, uint32_t ntime, uint32_t ntime_count)
{
	struct job *job = job_create();
	struct error error;

	job->algorithm = algorithm_find("sha256d", &error);
	job->ntime = ntime;
	job->max_ntime = ntime + ROLL_SECONDS;
	bytes_append_le(&job->coinb1, index, sizeof index);
	ntime = issued_work_reserve_ntimes(issued, job, ntime_count) ? job->ntime : 0;
	job_unref(job);
	return ntime;
}

TEST(no_ntime_repeats_among_more_work_than_there_are_slots)
{
	enum { WORK_COUNT = 5 * ISSUED_WORK_SLOT_COUNT };
	static struct issued_work issued;
	static uint32_t next_ntimes[WORK_COUNT];

	for (unsigned step = 0; step < 4 * WORK_COUNT; step++) {
		uint64_t index = get_random_below(WORK_COUNT);
		uint32_t ntime = START_TIME + (uint32_t)get_random_below(100), ntime_count = step % 2 ? 1 : 16;
		uint32_t actual = issue_work(&issued, index, ntime, ntime_count);

		assert_true(actual >= ntime && actual >= next_ntimes[index] && actual <= ntime + ROLL_SECONDS);
		next_ntimes[index] = actual + ntime_count;
	}
}

TEST(new_work_keeps_its_ntime_even_after_a_pool_with_a_wrong_clock)
{
	static struct issued_work issued;

	for (uint32_t index = 0; index < 2 * ISSUED_WORK_SLOT_COUNT; index++) {
		uint32_t ntime = (index < ISSUED_WORK_SLOT_COUNT ? 2U : 1U) * START_TIME + 30 * index;

		assert_int_equal(issue_work(&issued, index, ntime, 16), ntime);
	}
}

TEST(work_is_refused_when_its_ntimes_are_exhausted)
{
	static struct issued_work issued;

	for (uint32_t offset = 0; offset <= ROLL_SECONDS; offset += 16)
		assert_int_equal(issue_work(&issued, 1, START_TIME, 16), START_TIME + offset);
	assert_int_equal(issue_work(&issued, 1, START_TIME, 1), 0);
	assert_int_equal(issue_work(&issued, 1, START_TIME + 16, 1), START_TIME + ROLL_SECONDS + 16);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_ntime_repeats_among_more_work_than_there_are_slots),
		cmocka_unit_test(new_work_keeps_its_ntime_even_after_a_pool_with_a_wrong_clock),
		cmocka_unit_test(work_is_refused_when_its_ntimes_are_exhausted),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
