#include "tests/unit/support/check.h"

#include "base/thread_group.h"

enum { TASKS_MAX = 300, RUN_COUNT = 2000 };

static void count_call(void *calls, size_t index)
{
	((unsigned *)calls)[index]++;
}

TEST(each_task_runs_exactly_once_before_return)
{
	for (unsigned thread_count = 0; thread_count < 4; thread_count++) {
		struct thread_group *group = thread_group_create("test", thread_count);

		for (int run = 0; run < RUN_COUNT; run++) {
			size_t count = get_random_below(TASKS_MAX);
			unsigned calls[TASKS_MAX] = {};

			thread_group_run(group, count, count_call, calls);
			for (size_t i = 0; i < TASKS_MAX; i++)
				assert_int_equal(calls[i], i < count);
		}
		thread_group_free(group);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(each_task_runs_exactly_once_before_return)};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
