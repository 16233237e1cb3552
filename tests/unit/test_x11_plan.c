/* For every partition of a chain into kernels, each stage runs once, in order, and the tables fit in local memory. */
#include "tests/unit/support/check.h"

#include <stdio.h>

#include "base/memory.h"
#include "hashes/x11/chain.h"

extern const struct algorithm algorithm_x11, algorithm_x13, algorithm_x15;

static size_t count_occurrences(const char *text, const char *word)
{
	size_t count = 0;

	for (; (text = strstr(text, word)); text++)
		count++;
	return count;
}

static void check_order(const char *text, const struct chain_stage *const *stages)
{
	size_t calls = count_occurrences(text, "(words");

	assert_int_equal(count_occurrences(text, " OPEN"), 1);
	assert_int_equal(count_occurrences(text, " FINISH"), 1);
	assert_int_equal(count_occurrences(text, " LOAD"), count_occurrences(text, " STORE"));
	for (; *stages; stages++, calls--) {
		char call[64];

		snprintf(call, sizeof call, "(%s_hash(words", (*stages)->name);
		text = strstr(text, call);
		assert_non_null(text);
	}
	assert_int_equal(calls, 0);
}

/* A kernel is a line. Every table takes 32 KiB but Hamsi's, which takes 16. */
static void check_tables(char *text, size_t local_bytes)
{
	for (char *line; (line = strsep(&text, "\n"));)
		assert_true((32 * count_occurrences(line, "TABLE(") - 16 * count_occurrences(line, "TABLE(hamsi)")) *
				    1024 <=
			    local_bytes);
}

static void check_plan(const struct algorithm *algorithm, const struct kernel_device *device, unsigned layout)
{
	const struct kernel_tuning_param *params = algorithm->kernels->tuning_params;
	const unsigned values[] = {layout, params[1].values[0], params[2].values[0]};
	struct kernel_plan plan = {};

	assert_true(algorithm->kernels->build_plan(algorithm, &plan, KERNEL_SEARCH, device, values));
	for (const struct kernel_stage *kernel = plan.stages; kernel->name; kernel++) {
		assert_int_equal(count_occurrences(plan.preamble, kernel->name), 1);
		assert_in_range(kernel->group_size, 1, device->max_group_size);
	}
	check_order(plan.preamble, chain_get_stages(algorithm));
	check_tables(plan.preamble, device->local_bytes);
	free(plan.preamble);
}

TEST(every_layout_runs_all_stages_within_device_limits)
{
	const struct algorithm *const chains[] = {&algorithm_x11, &algorithm_x13, &algorithm_x15};
	const struct kernel_tuning_param *layouts = &chain_kernels.tuning_params[0];

	for (size_t kib = 32; kib <= 64; kib += 16) {
		const struct kernel_device device = {.is_gpu = true,
						     .compute_units = 8,
						     .max_group_size = 64U << get_random_below(5),
						     .local_bytes = 1024 * kib};

		for (size_t i = 0; i < COUNT_OF(chains); i++)
			for (unsigned layout = 0; layout < layouts->value_count; layout++)
				check_plan(chains[i], &device, layouts->values[layout]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(every_layout_runs_all_stages_within_device_limits)};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
