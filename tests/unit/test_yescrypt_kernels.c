/* Compares each layout of the yescrypt family's SMix kernel with the reference, at an N small enough for a simulator.
 * It runs on the last OpenCL device. */
#include "tests/unit/support/check.h"

#include "base/memory.h"
#include "gpu/pipeline.h"
#include "hashes/yescrypt/yescrypt.h"

enum {
	BLOCK_COUNT = 8, /* enough for every kind of step, a read-only one included */
	PASS_COUNT = 5,  /* so that passes end within both SMix1 and SMix2 */
};

struct kernel_layout {
	const char *name, *algorithm;
	unsigned local_kib;
	size_t count;
};

static struct kernel_layout layouts[] = {
	{"two subgroups match the reference", "yescrypt", 128, 9},
	{"multi-chunk blocks match the reference", "yescryptr16", 32, 2},
	{"a lane group that writes its S-boxes matches the reference", "yespowerr16", 96, 1},
	{"a work-item that writes its S-boxes matches the reference, with a salt of two blocks",
	 "yespower:2048:32:Satoshi Nakamoto 31/Oct/2008 Proof-of-work is essentially one-CPU-one-vote", 0, 1},
};

static void check_launch(const struct kernel_config *config, size_t count)
{
	struct gpu_context *context = gpu_context_create();
	struct pipeline pipeline;
	struct error error;

	assert_success(pipeline_open(&pipeline, context, config, &error) &&
		       pipeline_reserve_buffers(&pipeline, count, &error));

	struct header *headers = pipeline.launches->input;
	const struct digest *digests = pipeline.launches->output;

	fill_random_bytes(headers, count * sizeof *headers);
	for (struct launch_range range = {(cl_uint)count, .pass_count = PASS_COUNT}; range.pass_index < PASS_COUNT;
	     range.pass_index++)
		assert_success(pipeline_start_launch(&pipeline, pipeline.launches, range, &error) &&
			       pipeline_wait_for_launch(&pipeline, pipeline.launches, 0, &error));
	for (size_t i = 0; i < count; i++) {
		struct digest expected;

		yescrypt_compute_reference(config->algorithm, &expected, &headers[i]);
		assert_memory_equal(&digests[i], &expected, sizeof expected);
	}
	pipeline_close(&pipeline);
	gpu_context_free(context);
}

static void kernel_matches_reference(void **state)
{
	const struct kernel_layout *layout = *state;
	const struct gpu_device *devices;
	size_t device_count = gpu_get_devices(&devices);
	struct error error;

	if (!device_count)
		fail_test("no OpenCL platform found; install pocl-opencl-icd");

	struct algorithm small =
		*(const struct algorithm *)check_allocation((void *)algorithm_find(layout->algorithm, &error));
	struct yescrypt_parameters parameters = *(const struct yescrypt_parameters *)small.parameters;
	struct kernel_config config = {&devices[device_count - 1], &small, KERNEL_HASH, tuning_get_defaults(&small),
				       1 << 30};

	parameters.variant.n = BLOCK_COUNT;
	small.parameters = &parameters;
	assert_true(tuning_pin_param(&config.tuning, &small, "local", layout->local_kib, &error));
	check_launch(&config, layout->count);
}

int main(void)
{
	struct CMUnitTest tests[COUNT_OF(layouts)];

	for (size_t i = 0; i < COUNT_OF(layouts); i++)
		tests[i] = (struct CMUnitTest){
			.name = layouts[i].name, .test_func = kernel_matches_reference, .initial_state = &layouts[i]};
	setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", false); /* builds take a fifth of the time */
	setenv("CACHE_DIRECTORY", "/dev/null", true);               /* the cache key omits the simulator's options */
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
