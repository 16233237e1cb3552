/* Tests the configuration, launch and tuning of a search. Runs on the last OpenCL device. */
#include "tests/unit/support/check.h"

#include <glob.h>
#include <unistd.h>

#include "base/memory.h"
#include "gpu/tuner.h"

/* Supplies three scans, and cancels the second after two passes. */
struct cancelling_source {
	struct scan_source source;
	const struct searcher *searcher;
	unsigned started_count, completed_count, second_scan_poll_count;
};

static bool get_next_scan(struct scan_source *source, struct nonce_scan *scan)
{
	struct cancelling_source *cancelling = CONTAINER_OF(source, struct cancelling_source, source);

	scan->search = (struct search){.threshold = UINT32_MAX};
	fill_random_bytes(&scan->search.header, sizeof scan->search.header);
	scan->first = cancelling->started_count++;
	scan->count = cancelling->searcher->nonce_count;
	return cancelling->started_count <= 3;
}

static bool is_scan_current(struct scan_source *source, const struct nonce_scan *scan)
{
	return scan->first != 1 || ++CONTAINER_OF(source, struct cancelling_source, source)->second_scan_poll_count < 2;
}

static void check_completed_scan(struct scan_source *source, const struct nonce_scan *scan)
{
	struct cancelling_source *cancelling = CONTAINER_OF(source, struct cancelling_source, source);
	struct digest digests[HITS_MAX];
	struct scratch scratch = {};

	assert_int_equal(scan->first, cancelling->completed_count++);
	assert_int_equal(scan->hash_count, scan->first == 1 ? 0 : scan->count);
	assert_int_equal(scan->hits.found_count, scan->hash_count);
	assert_int_equal(nonce_scan_verify_hits(scan, digests, cancelling->searcher->algorithm, &scratch), 0);
	scratch_clear(&scratch);
}

/* keep=5 stores only part of each table, so passes also end while entries are being recomputed. */
TEST(cancelled_scan_stops_early_and_other_scans_stay_correct)
{
	struct error error;
	const struct algorithm *algorithm = algorithm_find("scrypt:64", &error);
	const struct gpu_device *devices;
	size_t count = gpu_get_devices(&devices);

	assert_true(count > 0);

	struct gpu_context *context = gpu_context_create();
	struct kernel_config config = {&devices[count - 1], algorithm, KERNEL_SEARCH, tuning_get_defaults(algorithm),
				       1 << 30};

	assert_success(tuning_pin_param(&config.tuning, algorithm, "keep", 5, &error));
	assert_success(tuning_pin_param(&config.tuning, algorithm, "waves", 1, &error));

	struct gpu_searcher *gpu = gpu_searcher_create(context, &config, &error);

	assert_success(gpu);

	struct cancelling_source cancelling = {{get_next_scan, check_completed_scan, is_scan_current},
					       .searcher = &gpu->searcher};

	gpu->pass_count = 7;
	assert_success(gpu->searcher.run_scans(&gpu->searcher, &cancelling.source, &error));
	assert_int_equal(cancelling.completed_count, 3);
	assert_int_equal(cancelling.second_scan_poll_count, 2);
	gpu_searcher_free(gpu);
	gpu_context_free(context);
}

TEST(fallback_reduces_memory_then_disables_vendor_extensions)
{
	const struct gpu_device device = {.properties = {KERNEL_NVIDIA, true, 90, 132, 1024, 48 << 10, 20ULL << 30}};
	const struct error fault = {"a fault"};
	struct error error;
	const struct algorithm *algorithm = algorithm_find("yescryptr32", &error);
	struct kernel_config config = {&device, algorithm, KERNEL_SEARCH, tuning_get_defaults(algorithm), 56ULL << 30};
	struct kernel_plan plan;
	size_t max_count;

	assert_success(kernel_config_create_plan(&config, &plan, &max_count, &error));
	assert_in_range(max_count * plan.scratch_bytes, 55ULL << 30, 56ULL << 30);
	for (unsigned plain = 0; plain <= 1; plain++) {
		assert_true(kernel_config_fall_back(&config, &fault));
		assert_int_equal(config.tuning.values[TUNING_PARAM_PLAIN], plain);
		assert_success(kernel_config_create_plan(&config, &plan, &max_count, &error));
		assert_in_range(max_count * plan.scratch_bytes, 19ULL << 30, 20ULL << 30);
	}
	assert_false(kernel_config_fall_back(&config, &fault));
}

static unsigned get_selected_plain_value(struct gpu_context *context, const struct kernel_config *config,
					 enum tuning_mode mode)
{
	struct error error;
	struct gpu_searcher *gpu =
		tuner_create_searcher(context, config, &(struct tuner_options){.mode = mode}, &error);

	assert_success(gpu);
	unsigned value = gpu->pipeline.config.tuning.values[TUNING_PARAM_PLAIN];

	gpu_searcher_free(gpu);
	return value;
}

/* The tuner never varies `plain` on a device without vendor extensions, so plain=1 identifies the cached result. */
TEST(cached_tuning_is_reloaded_unless_memory_limit_differs_or_file_is_corrupt)
{
	char directory[] = "/tmp/assay-tuning-XXXXXX";
	struct error error;
	const struct algorithm *algorithm = algorithm_find("scrypt:4", &error);
	const struct gpu_device *devices;
	size_t count = gpu_get_devices(&devices);

	assert_true(count > 0);
	assert_non_null(mkdtemp(directory));
	setenv("CACHE_DIRECTORY", directory, true);

	struct gpu_device device = devices[count - 1];
	struct gpu_context *context = gpu_context_create();
	struct kernel_config config = {&device, algorithm, KERNEL_SEARCH, tuning_get_defaults(algorithm), 1 << 30};

	device.properties.dialect = KERNEL_PLAIN;
	device.properties.is_gpu = false; /* so that a cache miss does not tune again */
	for (size_t i = 0; i < TUNING_PARAM_COUNT; i++)
		config.tuning.pinned[i] = i != TUNING_PARAM_PLAIN;

	struct kernel_config tuned = config, smaller = config, hashing = config;

	tuned.tuning.values[TUNING_PARAM_PLAIN] = 1;
	smaller.memory_bytes /= 2;
	hashing.job = KERNEL_HASH;
	assert_int_equal(get_selected_plain_value(context, &tuned, TUNE_ALWAYS), 1);
	assert_int_equal(get_selected_plain_value(context, &config, TUNE_IF_NEEDED), 1);
	assert_int_equal(get_selected_plain_value(context, &config, TUNE_NEVER), 0);
	assert_int_equal(get_selected_plain_value(context, &smaller, TUNE_IF_NEEDED), 0);
	tuner_apply_search_values(&hashing);
	assert_int_equal(hashing.tuning.values[TUNING_PARAM_PLAIN], 1);

	char *pattern = format_string("%s/*.tuning", directory);
	glob_t files;

	assert_int_equal(glob(pattern, 0, nullptr, &files), 0);
	FILE *file = check_allocation(fopen(files.gl_pathv[0], "r+e"));

	fseek(file, -1, SEEK_END);
	int last_byte = fgetc(file);

	fseek(file, -1, SEEK_END);
	fputc(last_byte ^ 1, file);
	fclose(file);
	assert_int_equal(get_selected_plain_value(context, &config, TUNE_IF_NEEDED), 0);

	unlink(files.gl_pathv[0]);
	rmdir(directory);
	setenv("CACHE_DIRECTORY", "/dev/null", true);
	globfree(&files);
	free(pattern);
	gpu_context_free(context);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cancelled_scan_stops_early_and_other_scans_stay_correct),
		cmocka_unit_test(fallback_reduces_memory_then_disables_vendor_extensions),
		cmocka_unit_test(cached_tuning_is_reloaded_unless_memory_limit_differs_or_file_is_corrupt),
	};

	setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", false); /* builds take a fifth of the time */
	setenv("CACHE_DIRECTORY", "/dev/null", true);
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
