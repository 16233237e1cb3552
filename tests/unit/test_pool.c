#include "tests/unit/support/check.h"

#include <math.h>

#include "base/memory.h"
#include "mining/job_table.h"
#include "mining/workers.h"

static void free_context(struct job_context *context)
{
	free(context);
}

static struct job *add_job(struct job_table *jobs, uint32_t content, size_t retained_bytes)
{
	struct job *job = job_create();
	struct job_context *context = allocate_array(1, sizeof *context);

	*context = (struct job_context){.free = free_context, .retained_bytes = retained_bytes};
	job_set_context(job, context);
	bytes_append_le(&job->coinb1, content, 4);
	job_table_add(jobs, job);
	job_unref(job);
	return job;
}

TEST(each_share_digest_is_recorded_once)
{
	enum { COUNT = JOB_RENEWAL_SHARES };
	struct digest *digests = allocate_array(COUNT, sizeof *digests);
	struct job_table *jobs = job_table_create();
	const struct job *job = add_job(jobs, 0, 0);

	fill_random_bytes(digests + 1, (COUNT - 1) * sizeof *digests);
	for (size_t i = 0; i < COUNT; i++) {
		assert_false(job_needs_renewal(job));
		assert_true(job_record_share(job, &digests[i]));
		assert_false(job_record_share(job, &digests[get_random_below(i + 1)]));
	}
	assert_true(job_needs_renewal(job));
	job_table_free(jobs);
	free(digests);
}

TEST(job_table_keeps_latest_jobs_including_stale_ones)
{
	struct job_table *jobs = job_table_create();
	uint32_t last_serial = 0;

	assert_null(job_table_get_current(jobs));
	for (uint32_t i = 0; i < 3 * JOB_TABLE_CAPACITY; i++)
		last_serial = add_job(jobs, i, 0)->serial;
	assert_null(job_table_find(jobs, last_serial + 1));
	assert_null(job_table_find(jobs, last_serial - JOB_TABLE_CAPACITY));
	assert_int_equal(job_table_find(jobs, last_serial - JOB_TABLE_CAPACITY + 1)->serial,
			 (uint32_t)(last_serial - JOB_TABLE_CAPACITY + 1));
	job_table_mark_all_stale(jobs);
	assert_null(job_table_get_current(jobs));
	assert_true(job_is_stale(job_table_find(jobs, last_serial)));
	for (uint32_t i = 0; i < 3; i++)
		last_serial = add_job(jobs, i, JOB_TABLE_BYTES_MAX / 2)->serial;
	assert_non_null(job_table_find(jobs, last_serial - 1));
	assert_null(job_table_find(jobs, last_serial - 2));
	job_table_free(jobs);
}

TEST(identical_jobs_detect_each_others_duplicates)
{
	struct job_table *jobs = job_table_create();
	struct digest share = {{9}};

	assert_true(job_record_share(add_job(jobs, 1, 0), &share));
	assert_true(job_record_share(add_job(jobs, 2, 0), &share));
	assert_false(job_record_share(add_job(jobs, 1, 0), &share));
	job_table_free(jobs);
}

TEST(hashrate_is_accurate_after_one_minute_and_decays)
{
	struct hashrate hashrate = {100, 100, 0};

	for (int second = 1; second <= 3600; second++) {
		hashrate_add(&hashrate, 5e9, 100 + second);
		if (second >= 60)
			assert_true(fabs(hashrate_get_per_second(&hashrate, 100 + second) / 5e9 - 1) < 0.01);
	}
	assert_true(hashrate_get_per_second(&hashrate, 100 + 7200) < 5e5);
}

TEST(long_escaped_names_that_differ_only_at_the_end_stay_distinct)
{
	for (size_t length = 1; length <= WORKER_NAME_MAX; length++) {
		char user[WORKER_NAME_MAX + 1] = "", names[3][WORKER_NAME_MAX + 1];

		memset(user, '\1', length);
		worker_normalize_name(names[0], user);
		user[length - 1] = '\2';
		worker_normalize_name(names[1], user);
		worker_normalize_name(names[2], names[1]);
		assert_string_not_equal(names[0], names[1]);
		assert_string_equal(names[1], names[2]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_share_digest_is_recorded_once),
		cmocka_unit_test(job_table_keeps_latest_jobs_including_stale_ones),
		cmocka_unit_test(identical_jobs_detect_each_others_duplicates),
		cmocka_unit_test(hashrate_is_accurate_after_one_minute_and_decays),
		cmocka_unit_test(long_escaped_names_that_differ_only_at_the_end_stay_distinct),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
