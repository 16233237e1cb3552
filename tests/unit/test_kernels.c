/* Kernels against the reference, in launches small enough for a simulator.
 *
 *     test_kernels [--simulated] [ALGORITHM...]
 *
 * It runs on the last OpenCL device. --simulated gives it the plans that are meant for a small GPU, and
 * keeps the work to a few hashes of a short program. */
#include "tests/unit/support/check.h"

#include <sys/param.h>

#include "base/memory.h"
#include "gpu/searcher.h"

enum { COUNT_MAX = 37, SLOW_COUNT = 3, SLOW_SCRATCH_BYTES = 1 << 20, NAMES_MAX = 32 };

static bool simulated;
static struct gpu_device device;
static struct gpu_context *context;

static size_t get_hash_count(const struct algorithm *algorithm)
{
	bool slow = algorithm_get_scratch_bytes(algorithm, CPU_portable, 1) >= SLOW_SCRATCH_BYTES;

	return slow || simulated ? SLOW_COUNT : COUNT_MAX;
}

static void open_pipeline(struct pipeline *pipeline, const struct algorithm *algorithm, enum kernel_job job)
{
	struct kernel_config config = {&device, algorithm, job, tuning_get_defaults(algorithm), 1 << 30};
	struct error error;

	assert_success(pipeline_open(pipeline, context, &config, &error));
	assert_success(pipeline_reserve_buffers(pipeline, get_hash_count(algorithm), &error));
}

static void run_launch(struct pipeline *pipeline, size_t count, uint32_t first, cl_uint pass_count)
{
	struct launch_range range = {(cl_uint)count, first, .pass_count = pass_count};
	struct error error;

	for (; range.pass_index < range.pass_count; range.pass_index++) {
		assert_success(pipeline_start_launch(pipeline, pipeline->launches, range, &error));
		assert_success(pipeline_wait_for_launch(pipeline, pipeline->launches, 0, &error));
	}
}

static void check_batches(const struct algorithm *algorithm)
{
	const size_t counts[] = {get_hash_count(algorithm), 1};
	struct pipeline pipeline;

	open_pipeline(&pipeline, algorithm, KERNEL_HASH);
	struct header *headers = pipeline.launches->input;
	const struct digest *digests = pipeline.launches->output;

	for (const size_t *count = counts; count < counts + COUNT_OF(counts); count++) {
		fill_random_bytes(headers, *count * sizeof *headers);
		run_launch(&pipeline, *count, 0, 1);
		for (size_t i = 0; i < *count; i++) {
			struct digest expected;

			algorithm->compute_reference(algorithm, &expected, &headers[i]);
			if (memcmp(&digests[i], &expected, sizeof expected) != 0)
				fail_test("digest %zu of %zu differs from the reference", i, *count);
		}
	}
	pipeline_close(&pipeline);
}

static void run_scan(struct pipeline *pipeline, struct nonce_scan *scan, cl_uint pass_count)
{
	pipeline_write_search(pipeline, pipeline->launches, &scan->search);
	run_launch(pipeline, scan->count, scan->first, pass_count);
	memcpy(&scan->hits, pipeline->launches->output, sizeof scan->hits);
}

static uint32_t compute_reference_top(const struct algorithm *algorithm, struct header header, uint32_t nonce)
{
	struct digest digest;

	store_le32(header.bytes + HEADER_NONCE, nonce);
	algorithm->compute_reference(algorithm, &digest, &header);
	return digest_get_high_word(&digest);
}

/* The range ends at nonce UINT32_MAX, and the threshold equals that nonce's hash, to test both boundaries. */
static void check_search(const struct algorithm *algorithm, enum kernel_job job)
{
	struct nonce_scan scan = {.count = (uint32_t)get_hash_count(algorithm),
				  .search.version_mask = get_timing_version_mask(job)};
	struct digest digests[HITS_MAX];
	struct scratch scratch = {};
	struct pipeline pipeline;
	uint32_t expected_hits = 0;

	open_pipeline(&pipeline, algorithm, job);
	if (job == KERNEL_SEARCH_ROLLING)
		scan.count = 3;
	scan.first = -scan.count;
	fill_random_bytes(&scan.search.header, sizeof scan.search.header);
	scan.search.threshold = compute_reference_top(algorithm, scan.search.header, UINT32_MAX);
	run_scan(&pipeline, &scan, 1);
	assert_int_equal(nonce_scan_verify_hits(&scan, digests, algorithm, &scratch), 0);
	if (job == KERNEL_SEARCH) {
		for (uint32_t nonce = scan.first; nonce; nonce++)
			expected_hits +=
				compute_reference_top(algorithm, scan.search.header, nonce) <= scan.search.threshold;
		assert_in_range(expected_hits, scan.hits.found_count, scan.hits.found_count + scan.hits.aborted_count);
	}

	if (pipeline.plan.is_multipass) {
		uint32_t found = scan.hits.found_count;

		run_scan(&pipeline, &scan, 2 + (cl_uint)get_random_below(6));
		assert_int_equal(nonce_scan_verify_hits(&scan, digests, algorithm, &scratch), 0);
		assert_int_equal(scan.hits.found_count, found);
	}

	scan.search.threshold = UINT32_MAX;
	run_scan(&pipeline, &scan, 1);
	assert_int_equal(nonce_scan_verify_hits(&scan, digests, algorithm, &scratch), 0);
	assert_true(scan.hits.found_count > 0);
	assert_int_equal(scan.hits.found_count + scan.hits.aborted_count, scan.count * pipeline.plan.version_count);
	scratch_clear(&scratch);
	pipeline_close(&pipeline);
}

static void kernels_match_reference(void **state)
{
	struct error error;
	const struct algorithm *algorithm = algorithm_find(*state, &error);

	if (algorithm && algorithm->load_program && simulated)
		algorithm = algorithm->load_program("MEMGEN SHA2 2\nREADMEM MERKLE\nLOOP 3\nSHA2\nENDLOOP\n", &error);
	assert_success(algorithm);
	check_batches(algorithm);
	check_search(algorithm, KERNEL_SEARCH);
	if (algorithm->kernels->rolls_versions)
		check_search(algorithm, KERNEL_SEARCH_ROLLING);
}

static void select_device(void)
{
	const struct gpu_device *devices;
	size_t count = gpu_get_devices(&devices);

	if (!count) {
		print_error("no OpenCL platform found; install pocl-opencl-icd\n");
		exit(EXIT_FAILURE);
	}
	device = devices[count - 1];
	if (simulated)
		device.properties = (struct kernel_device){.is_gpu = true,
							   .compute_units = 1,
							   .max_group_size = 256,
							   .local_bytes = 32 << 10,
							   .scratch_bytes = device.properties.scratch_bytes};
}

int main(int argc, char **argv)
{
	struct CMUnitTest tests[NAMES_MAX] = {};
	size_t count = 0;

	simulated = argc > 1 && strcmp(argv[1], "--simulated") == 0;
	for (char **name = argv + 1 + simulated; *name && count < NAMES_MAX; name++)
		tests[count++].name = *name;
	for (size_t i = 0; argc == 1 + simulated && i < ALGORITHM_COUNT; i++)
		if (algorithms[i])
			tests[count++].name = algorithms[i]->name;
	for (struct CMUnitTest *test = tests; test < tests + count; test++) {
		test->test_func = kernels_match_reference;
		test->initial_state = (void *)test->name;
	}
	setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", false); /* builds take a fifth of the time */
	setenv("CACHE_DIRECTORY", "/dev/null", true);               /* the cache key omits the simulator's options */
	select_device();
	context = gpu_context_create();
	int failures = _cmocka_run_group_tests("kernels", tests, count, nullptr, nullptr);

	gpu_context_free(context);
	return failures;
}
