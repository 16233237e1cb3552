#include "engine/device_probe.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "engine/cost.h"
#include "engine/device_selection.h"
#include "engine/miner.h"
#include "gpu/tuner.h"

static_assert(PROBE_DEVICES_MAX == 1 + GPU_DEVICES_MAX && PROBE_TUNING_PARAMS_MAX == TUNING_PARAM_COUNT);

static struct device_info get_cpu_info(const struct device_settings *settings)
{
	struct device_info info = {.id = "cpu", .unit_count = get_thread_count(settings), .settings = *settings};

	info.settings.kind = DEVICE_CPU;
	info.memory_bytes = info.max_buffer_bytes = (uint64_t)(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
	format_cpu_name(info.name, sizeof info.name);
	return info;
}

static struct device_info get_opencl_info(const struct gpu_device *device, const struct device_settings *settings)
{
	const struct gpu_device *opencl_devices;
	struct device_info info = {
		.platform = device->platform,
		.driver = device->driver,
		.is_gpu = device->properties.is_gpu,
		.unit_count = device->properties.compute_units,
		.memory_bytes = device->memory_bytes,
		.max_buffer_bytes = device->properties.scratch_bytes,
		.settings = *settings,
	};

	gpu_get_devices(&opencl_devices);
	info.settings.kind = DEVICE_OPENCL;
	info.settings.index = (unsigned)(device - opencl_devices);
	memcpy(info.id, device->id, sizeof info.id);
	memcpy(info.name, device->name, sizeof info.name);
	return info;
}

size_t probe_list_all_devices(struct device_info devices[PROBE_DEVICES_MAX])
{
	const struct device_settings defaults = {};
	const struct gpu_device *opencl_devices;
	size_t count = gpu_get_devices(&opencl_devices);

	devices[0] = get_cpu_info(&defaults);
	for (size_t i = 0; i < count; i++)
		devices[1 + i] = get_opencl_info(&opencl_devices[i], &defaults);
	return 1 + count;
}

size_t probe_list_selected_devices(struct device_info devices[PROBE_DEVICES_MAX],
				   const struct device_settings *settings, struct error *error)
{
	struct device_selection selection;
	size_t count = 0;

	if (!select_devices(&selection, settings, error))
		return 0;
	if (settings->kind == DEVICE_AUTO || settings->kind == DEVICE_CPU)
		devices[count++] = get_cpu_info(settings);
	for (size_t i = 0; i < selection.count; i++)
		devices[count++] = get_opencl_info(selection.devices[i], settings);
	return count;
}

bool probe_check_tuning(const struct algorithm *algorithm, const struct device_settings *settings, struct error *error)
{
	struct kernel_config config;

	return init_kernel_config(&config, &(struct gpu_device){}, algorithm, settings, 1, error);
}

/* Returns the number of hits that the CPU can verify in a tenth of `seconds`. */
static double get_target_hit_count(const struct algorithm *algorithm, double seconds)
{
	return fmin(fmax(0.1 * seconds / cost_create_core_model(algorithm).min_seconds, 50), 10000);
}

static void summarize_timing_run(struct search_statistics *statistics, const struct timing_run *timing)
{
	statistics->hashes_per_second = timing->hash_count / timing->seconds;
	statistics->hits_found = timing->hits_found;
	statistics->hits_expected = timing->hits_expected;
	if (timing_run_check_hits(timing, &statistics->hit_error))
		statistics->hit_error.text[0] = '\0';
}

struct cpu_benchmark {
	pthread_t thread;
	pthread_barrier_t *start;
	const struct algorithm *algorithm;
	uint32_t version_mask;
	double seconds, hit_count;
	struct timing_run timing;
};

static void *run_cpu_benchmark(void *context)
{
	struct cpu_benchmark *benchmark = context;
	struct searcher *searcher = cpu_searcher_create(benchmark->algorithm, benchmark->version_mask);
	struct error ignored;

	pthread_barrier_wait(benchmark->start);
	searcher_measure_rate(searcher, &benchmark->timing, benchmark->version_mask, benchmark->seconds,
			      benchmark->hit_count, &ignored);
	searcher->free(searcher);
	return nullptr;
}

static void measure_cpu_search(struct search_statistics *statistics, struct cpu_benchmark parameters,
			       unsigned thread_count)
{
	struct cpu_benchmark *benchmarks = allocate_array(thread_count, sizeof *benchmarks);
	struct timing_run total = {};
	pthread_barrier_t start;

	pthread_barrier_init(&start, nullptr, thread_count);
	parameters.start = &start;
	for (unsigned i = 0; i < thread_count; i++) {
		benchmarks[i] = parameters;
		benchmarks[i].thread = thread_start("search", run_cpu_benchmark, &benchmarks[i]);
	}
	for (unsigned i = 0; i < thread_count; i++) {
		pthread_join(benchmarks[i].thread, nullptr);
		total.hash_count += benchmarks[i].timing.hash_count;
		total.seconds = fmax(total.seconds, benchmarks[i].timing.seconds);
		total.hits_found += benchmarks[i].timing.hits_found;
		total.hits_invalid += benchmarks[i].timing.hits_invalid;
		total.hits_expected += benchmarks[i].timing.hits_expected;
	}
	summarize_timing_run(statistics, &total);
	pthread_barrier_destroy(&start);
	free(benchmarks);
}

static bool init_probe_config(struct kernel_config *config, const struct gpu_device *device,
			      const struct algorithm *algorithm, const struct device_settings *settings,
			      enum kernel_job job, struct error *error)
{
	struct device_selection selection;

	if ((!device && !select_devices(&selection, settings, error)) ||
	    !init_kernel_config(config, device ? device : selection.devices[0], algorithm, settings,
				MINING_MEMORY_FRACTION, error))
		return false;
	config->job = job;
	return true;
}

static void set_named_value(struct named_value *entry, const char *name, double value)
{
	snprintf(entry->name, sizeof entry->name, "%s", name);
	entry->value = value;
}

static void get_kernel_statistics(struct search_statistics *statistics, const struct gpu_searcher *gpu)
{
	const struct pipeline *pipeline = &gpu->pipeline;
	struct named_value *param = statistics->tuning;

	statistics->build_seconds = pipeline->build_seconds;
	statistics->pass_count = gpu->pass_count;
	statistics->launch_seconds = gpu->searcher.seconds / gpu->pass_count;
	statistics->launch_nonces = gpu->searcher.nonce_count;
	for (size_t i = 0; i < TUNING_PARAM_COUNT; i++)
		if (tuning_get_param_name(gpu->searcher.algorithm, i))
			set_named_value(param++, tuning_get_param_name(gpu->searcher.algorithm, i),
					pipeline->config.tuning.values[i]);
	for (size_t i = 0; i < pipeline->stage_count; i++)
		set_named_value(&statistics->stage_nanoseconds[i], pipeline->plan.stages[i].name,
				gpu->stage_seconds[i] / gpu->hash_count * 1e9);
}

static bool measure_opencl_search(struct search_statistics *statistics, const struct kernel_config *config,
				  enum tuning_mode mode, double seconds, struct error *error)
{
	struct gpu_context *context = gpu_context_create();
	struct gpu_searcher *gpu = tuner_create_searcher(context, config, &(struct tuner_options){.mode = mode}, error);
	struct timing_run timing;
	bool success = gpu && searcher_measure_rate(&gpu->searcher, &timing, get_timing_version_mask(config->job),
						    seconds, get_target_hit_count(config->algorithm, seconds), error);

	if (success) {
		summarize_timing_run(statistics, &timing);
		get_kernel_statistics(statistics, gpu);
	}
	gpu_searcher_free(gpu);
	gpu_context_free(context);
	return success;
}

bool probe_measure_search(struct search_statistics *statistics, const struct algorithm *algorithm,
			  const struct device_settings *device, enum kernel_job job, double seconds, bool retune,
			  struct error *error)
{
	enum tuning_mode mode = device->tuning_count ? TUNE_NEVER : TUNE_IF_NEEDED;
	struct kernel_config config;

	*statistics = (struct search_statistics){};
	if (device->kind != DEVICE_CPU)
		return init_probe_config(&config, nullptr, algorithm, device, job, error) &&
		       measure_opencl_search(statistics, &config, retune ? TUNE_ALWAYS : mode, seconds, error);
	measure_cpu_search(statistics,
			   (struct cpu_benchmark){.algorithm = algorithm,
						  .version_mask = get_timing_version_mask(job),
						  .seconds = seconds,
						  .hit_count = get_target_hit_count(algorithm, seconds)},
			   get_thread_count(device));
	return true;
}

bool probe_build_kernel(const struct algorithm *algorithm, const struct device_settings *device, enum kernel_job job,
			struct error *error)
{
	struct kernel_config config;

	if (device->kind == DEVICE_CPU)
		return true;
	if (!init_probe_config(&config, nullptr, algorithm, device, job, error))
		return false;
	struct gpu_context *context = gpu_context_create();
	struct pipeline pipeline;
	bool built = pipeline_open(&pipeline, context, &config, error);

	pipeline_close(&pipeline);
	gpu_context_free(context);
	return built;
}

char *probe_generate_kernel_source(const struct algorithm *algorithm, const struct device_settings *device,
				   enum kernel_job job, const char *dialect, struct error *error)
{
	static const char *const dialects[] = {
		[KERNEL_PLAIN] = "plain", [KERNEL_NVIDIA] = "nvidia", [KERNEL_AMD] = "amd"};
	struct gpu_device typical = {.memory_bytes = 8ULL << 30,
				     .properties = {.is_gpu = true,
						    .compute_units = 40,
						    .max_group_size = 256,
						    .local_bytes = 48 << 10,
						    .scratch_bytes = 2ULL << 30}};
	struct kernel_config config;

	for (; typical.properties.dialect < COUNT_OF(dialects); typical.properties.dialect++) {
		if (strcmp(dialect, dialects[typical.properties.dialect]) != 0)
			continue;
		if (typical.properties.dialect == KERNEL_NVIDIA) {
			typical.properties.max_group_size = 1024;
			typical.properties.capability = 90;
		}
		return init_probe_config(&config, &typical, algorithm, device, job, error)
			       ? kernel_config_generate_source(&config, error)
			       : nullptr;
	}
	error_set(error, "--kernel is \"%.40s\"; expected plain, nvidia or amd", dialect);
	return nullptr;
}
