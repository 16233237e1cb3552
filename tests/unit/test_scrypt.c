/* scrypt's N argument, and the memory use of its launch plan. */
#include "tests/unit/support/check.h"

#include <stdio.h>

#include "base/memory.h"
#include "hashes/scrypt/scrypt.h"

enum { BLOCKS_MAX = 32768 };

static const struct algorithm *find_scrypt_variant(uint32_t block_count)
{
	struct error error;
	char name[32];

	snprintf(name, sizeof name, "scrypt:%u", block_count);
	return algorithm_find(name, &error);
}

TEST(each_power_of_two_has_one_descriptor)
{
	struct error error;

	for (uint32_t block_count = 2; block_count <= BLOCKS_MAX; block_count *= 2) {
		const struct algorithm *algorithm = find_scrypt_variant(block_count);

		assert_non_null(algorithm);
		assert_int_equal(scrypt_get_block_count(algorithm), block_count);
		assert_ptr_equal(algorithm_find(algorithm->name, &error), algorithm);
	}
	assert_ptr_equal(find_scrypt_variant(1024), algorithm_find("scrypt", &error));
}

TEST(invalid_argument_is_rejected_with_valid_range)
{
	static const char *const names[] = {
		"scrypt:",      "scrypt:0",     "scrypt:1",     "scrypt:1000",       "scrypt:65536",
		"scrypt:-2",    "scrypt:+2",    "scrypt:2048x", "scrypt:0x800",      "scrypt: 2048",
		"scrypt:2048:", "scrypt:2.0e3", "scrypt:N",     "scrypt:4294969344", "scrypt:18446744073709553664",
	};

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		struct error error;

		assert_null(algorithm_find(names[i], &error));
		assert_non_null(strstr(error.text, "a power of two from 2 to 32768"));
	}
}

TEST(plan_occupies_small_gpu_within_memory_limit)
{
	const struct kernel_device device = {.is_gpu = true,
					     .compute_units = 20,
					     .max_group_size = 256,
					     .local_bytes = 32768,
					     .scratch_bytes = 1 << 30};
	unsigned tuning_values[KERNEL_TUNING_PARAMS_MAX];

	for (size_t i = 0; i < KERNEL_TUNING_PARAMS_MAX; i++)
		tuning_values[i] = scrypt_kernels.tuning_params[i].values[0];
	for (uint32_t block_count = 2; block_count <= BLOCKS_MAX; block_count *= 2) {
		struct kernel_plan plan = {};

		assert_true(scrypt_kernels.build_plan(find_scrypt_variant(block_count), &plan, KERNEL_SEARCH, &device,
						      tuning_values));
		assert_true(plan.wave >= 128 * device.compute_units);
		assert_true(plan.wave * (plan.scratch_bytes + plan.state_bytes) <= device.scratch_bytes);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_power_of_two_has_one_descriptor),
		cmocka_unit_test(invalid_argument_is_rejected_with_valid_range),
		cmocka_unit_test(plan_occupies_small_gpu_within_memory_limit),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
