#include "tests/unit/support/check.h"

#include <math.h>

#include "pool/acceptance.h"

static const struct upstream_result accepted = {}, rejected = {.rejection_reason = "Above target"},
				    stale = {.rejection_reason = "Stale", .is_stale = true};

enum { NEVER = 100000 };

/* Sends a share every interval_seconds for an hour. Each gets `result` at once, or no response if it is NULL. The pool
 * expires its jobs every expiry_seconds. Returns the seconds from the first share until the failure, or INFINITY. */
static double measure_failure_seconds(unsigned interval_seconds, const struct upstream_result *result,
				      unsigned expiry_seconds, unsigned batch_size)
{
	struct acceptance_monitor monitor = {};

	for (unsigned seconds = 0; seconds < 3600; seconds++) {
		double now = 1000 + seconds;

		if (seconds % interval_seconds == 0) {
			acceptance_record_share(&monitor, batch_size, now);
			if (result)
				acceptance_record_result(&monitor, result);
		}
		if ((seconds + 1) % expiry_seconds == 0)
			acceptance_record_expiry(&monitor, now);
		if (acceptance_has_failed(&monitor, now))
			return seconds;
	}
	return INFINITY;
}

TEST(pool_that_accepts_nothing_fails_18_seconds_after_the_first_share)
{
	for (unsigned interval_seconds = 1; interval_seconds <= 4000; interval_seconds += 1 + interval_seconds / 8) {
		assert_true(measure_failure_seconds(interval_seconds, nullptr, 1, 1) == 18);
		assert_true(measure_failure_seconds(interval_seconds, &rejected, 1, 1) == 18);
		assert_true(measure_failure_seconds(interval_seconds, &rejected, 1, 10) == 18);
		assert_true(measure_failure_seconds(interval_seconds, &stale, NEVER, 1) == 18);
		assert_true(measure_failure_seconds(interval_seconds, &stale, 10, 1) == 18);
	}
}

TEST(stale_shares_are_excused_for_one_concurrent_expiry)
{
	assert_true(isinf(measure_failure_seconds(NEVER, &stale, 1, 1)));
	assert_true(isinf(measure_failure_seconds(NEVER, &stale, 5, 1)));
	for (unsigned interval_seconds = 1; interval_seconds <= 100; interval_seconds++)
		assert_true(measure_failure_seconds(interval_seconds, &stale, 1, 1) == fmax(18, interval_seconds + 5));
}

TEST(silence_is_a_failure_only_after_a_whole_batch)
{
	struct acceptance_monitor monitor = {};

	assert_true(measure_failure_seconds(1, nullptr, NEVER, 10) == 18);
	assert_true(measure_failure_seconds(60, nullptr, NEVER, 10) == 9 * 60 + 5);
	for (unsigned index = 0; index < 1000; index++) {
		acceptance_record_share(&monitor, 10, 60.0 * index);
		if (index % 11 == 3)
			acceptance_record_result(&monitor, &rejected);
		else if (index % 11 == 10)
			acceptance_record_result(&monitor, &accepted);
		assert_false(acceptance_has_failed(&monitor, 60.0 * index + 59));
	}
}

TEST(pool_with_ordinary_stale_shares_and_prompt_acceptances_never_fails)
{
	const struct upstream_result *const failures[] = {nullptr, &rejected, &stale};
	struct acceptance_monitor monitor = {};
	double now = 0;

	for (unsigned index = 0; index < 10000; index++) {
		const struct upstream_result *result = index % 2 ? &accepted : failures[get_random_below(3)];

		if (result == &stale)
			acceptance_record_expiry(&monitor, now - (double)get_random_below(ACCEPTANCE_RESPONSE_SECONDS));
		acceptance_record_share(&monitor, 1, now);
		now += (double)get_random_below(ACCEPTANCE_RESPONSE_SECONDS);
		assert_false(acceptance_has_failed(&monitor, now));
		if (result)
			acceptance_record_result(&monitor, result);
		now += (double)get_random_below(result == &stale || result == &accepted ? 1000 : 10);
		assert_false(acceptance_has_failed(&monitor, now));
	}
}

TEST(warning_precedes_failure_and_reports_frequent_rejections)
{
	struct acceptance_monitor monitor = {};
	struct error warning;

	acceptance_record_share(&monitor, 1, 100);
	acceptance_get_warning(&monitor, &warning, "pool", 104);
	assert_string_equal(warning.text, "");
	acceptance_get_warning(&monitor, &warning, "pool", 105);
	assert_string_equal(warning.text, "pool accepted none of 1 share in 5 s: it answered none");
	for (unsigned index = 0; index < 16; index++) {
		acceptance_record_share(&monitor, 1, 106);
		acceptance_record_result(&monitor, index % 2 ? &accepted : &rejected);
	}
	acceptance_get_warning(&monitor, &warning, "pool", 200);
	assert_string_equal(warning.text, "pool rejected 8 of its last 16 shares: its last reason was Above target");
	acceptance_record_result(&monitor, &accepted);
	acceptance_get_warning(&monitor, &warning, "pool", 200);
	assert_string_equal(warning.text, "");
}

TEST(disconnection_excuses_only_a_connection_that_accepted_a_share)
{
	for (int has_accepted = 0; has_accepted <= 1; has_accepted++) {
		struct acceptance_monitor monitor = {};

		if (has_accepted)
			acceptance_record_result(&monitor, &accepted);
		acceptance_record_share(&monitor, 1, 1);
		acceptance_record_disconnect(&monitor, 2);
		assert_int_equal(acceptance_has_failed(&monitor, 100), !has_accepted);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pool_that_accepts_nothing_fails_18_seconds_after_the_first_share),
		cmocka_unit_test(stale_shares_are_excused_for_one_concurrent_expiry),
		cmocka_unit_test(silence_is_a_failure_only_after_a_whole_batch),
		cmocka_unit_test(pool_with_ordinary_stale_shares_and_prompt_acceptances_never_fails),
		cmocka_unit_test(warning_precedes_failure_and_reports_frequent_rejections),
		cmocka_unit_test(disconnection_excuses_only_a_connection_that_accepted_a_share),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
