#include "gpu/tuner.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "gpu/cache.h"

#define BUDGET_SECONDS 50
#define MEASUREMENT_SECONDS 0.15
#define SPEEDUP_MIN 1.005 /* a smaller gain is noise */

struct tuner {
	struct gpu_context *context;
	const struct tuner_options *options;
	struct kernel_config best;
	double best_rate; /* 0 until a candidate has passed */
	double deadline, max_candidate_seconds;
	bool cancelled;
};

/* The cache file format, in host byte order. The best values depend on the memory limit. */
struct tuning_record {
	uint64_t memory_bytes;
	unsigned values[TUNING_PARAM_COUNT];
};

/* Excludes the preamble, so that a new program for an algorithm needs no new tuning. */
static struct cache_key compute_tuning_key(const struct kernel_config *config)
{
	const struct kernel_tuning_param *params = config->algorithm->kernels->tuning_params;
	struct kernel_config defaults = *config;
	struct kernel_plan plan;
	struct error error;
	size_t max_count, size;
	char *text;
	FILE *out = check_allocation(open_memstream(&text, &size));

	fprintf(out, "%s, job %d\n", config->algorithm->name, config->job);
	for (size_t i = 0; i < TUNING_PARAM_COUNT; i++) {
		if (config->tuning.pinned[i])
			fprintf(out, "pinned %zu: %u\n", i, config->tuning.values[i]);
		for (size_t value = 0; i < KERNEL_TUNING_PARAMS_MAX && value < params[i].value_count; value++)
			fprintf(out, "%s: %u\n", params[i].name, params[i].values[value]);
	}
	defaults.tuning = tuning_get_defaults(config->algorithm);
	if (kernel_config_create_plan(&defaults, &plan, &max_count, &error))
		write_kernel_file(out, plan.file);
	fclose(out);
	struct cache_key key = cache_compute_key("tuning", config->device, check_allocation(text));

	free(text);
	return key;
}

static bool is_feasible(const struct kernel_config *config)
{
	struct kernel_plan plan;
	struct error error;
	size_t max_count;

	return kernel_config_create_plan(config, &plan, &max_count, &error);
}

static bool load_tuning(struct kernel_config *config, bool ignore_memory_limit)
{
	struct cache_key key = compute_tuning_key(config);
	struct kernel_config tuned = *config;
	struct bytes stored = {};
	struct tuning_record record = {};

	if (cache_load(&key, &stored) && stored.size == sizeof record)
		memcpy(&record, stored.data, sizeof record);
	bytes_clear(&stored);
	if (!record.memory_bytes || (record.memory_bytes != config->memory_bytes && !ignore_memory_limit))
		return false;
	memcpy(tuned.tuning.values, record.values, sizeof record.values);
	if (!is_feasible(&tuned))
		return false;
	*config = tuned;
	return true;
}

static void store_tuning(const struct kernel_config *config, uint64_t requested_memory_bytes)
{
	struct cache_key key = compute_tuning_key(config);
	struct tuning_record record = {.memory_bytes = requested_memory_bytes};

	memcpy(record.values, config->tuning.values, sizeof record.values);
	cache_store(&key, &record, sizeof record);
}

void tuner_apply_search_values(struct kernel_config *config)
{
	struct kernel_config tuned = *config;

	tuned.job = KERNEL_SEARCH;
	if (!load_tuning(&tuned, true))
		return;
	tuned.job = config->job;
	if (is_feasible(&tuned))
		*config = tuned;
}

static bool can_try_candidate(struct tuner *tuner)
{
	const struct tuner_options *options = tuner->options;

	tuner->cancelled |= options->begin_candidate && !options->begin_candidate(options->context);
	return !tuner->cancelled && get_monotonic_time() + tuner->max_candidate_seconds < tuner->deadline;
}

/* Returns 0 on a device failure or invalid hits. */
static double measure_hashrate(struct gpu_searcher *gpu, struct error *error)
{
	uint32_t mask = get_timing_version_mask(gpu->pipeline.config.job);
	struct timing_run timing;

	if (!searcher_measure_rate(&gpu->searcher, &timing, mask, MEASUREMENT_SECONDS, 0, error) ||
	    !timing_run_check_hits(&timing, error))
		return 0;
	return timing.hash_count / timing.seconds;
}

static bool record_candidate(struct tuner *tuner, const struct kernel_config *candidate, size_t param_index,
			     double rate, struct error *error)
{
	char change[96] = "default values";
	bool improved = rate > tuner->best_rate * SPEEDUP_MIN;

	if (param_index < TUNING_PARAM_COUNT)
		snprintf(change, sizeof change, "%s=%u", tuning_get_param_name(candidate->algorithm, param_index),
			 candidate->tuning.values[param_index]);
	log_info("%s: tuning %s: %s: %s%s", candidate->device->id, candidate->algorithm->name, change,
		 rate > 0 ? format_hashrate(rate).text : error->text, improved ? " (best so far)" : "");
	if (improved) {
		tuner->best = *candidate;
		tuner->best_rate = rate;
	}
	return improved;
}

static bool try_candidate(struct tuner *tuner, const struct kernel_config *candidate, size_t param_index,
			  struct error *error)
{
	double start = get_monotonic_time();
	struct gpu_searcher *gpu = gpu_searcher_create(tuner->context, candidate, error);
	bool improved = record_candidate(tuner, candidate, param_index, gpu ? measure_hashrate(gpu, error) : 0, error);

	gpu_searcher_free(gpu);
	tuner->max_candidate_seconds = fmax(tuner->max_candidate_seconds, get_monotonic_time() - start);
	return improved;
}

static bool try_value(struct tuner *tuner, size_t param_index, unsigned value)
{
	struct kernel_config candidate = tuner->best;
	struct error error;

	if (candidate.tuning.pinned[param_index] || candidate.tuning.values[param_index] == value)
		return false;
	candidate.tuning.values[param_index] = value;
	return is_feasible(&candidate) && can_try_candidate(tuner) &&
	       try_candidate(tuner, &candidate, param_index, &error);
}

/* Breadth first, so that every parameter is varied even if a slow compiler exhausts the time budget. */
static bool try_all_params(struct tuner *tuner)
{
	const struct kernel_tuning_param *params = tuner->best.algorithm->kernels->tuning_params;
	bool improved = false;

	for (size_t value_index = 0; value_index < KERNEL_TUNING_VALUES_MAX; value_index++)
		for (size_t param_index = 0; param_index < KERNEL_TUNING_PARAMS_MAX && params[param_index].name;
		     param_index++)
			if (value_index < params[param_index].value_count)
				improved |= try_value(tuner, param_index, params[param_index].values[value_index]);
	if (tuner->best.device->properties.dialect != KERNEL_PLAIN)
		improved |= try_value(tuner, TUNING_PARAM_PLAIN, !tuner->best.tuning.values[TUNING_PARAM_PLAIN]);
	return improved;
}

/* Tries only shorter launches, because longer ones would prolong stale work. None needs a rebuild. */
static bool try_launch_sizes(struct tuner *tuner, struct gpu_searcher *gpu, struct error *error)
{
	struct kernel_config candidate = tuner->best;
	unsigned waves = gpu->pipeline.config.tuning.values[TUNING_PARAM_WAVES];

	for (int halvings = 0; halvings < 3 && (waves /= 2) && !candidate.tuning.pinned[TUNING_PARAM_WAVES];
	     halvings++) {
		candidate.tuning.values[TUNING_PARAM_WAVES] = waves;
		record_candidate(tuner, &candidate, TUNING_PARAM_WAVES,
				 gpu_searcher_set_waves(gpu, waves, error) ? measure_hashrate(gpu, error) : 0, error);
	}
	return gpu_searcher_set_waves(gpu, tuner->best.tuning.values[TUNING_PARAM_WAVES], error);
}

static struct gpu_searcher *run_tuner(struct gpu_context *context, const struct kernel_config *config,
				      const struct tuner_options *options, struct error *error)
{
	struct tuner tuner = {context, options, *config, .deadline = get_monotonic_time() + BUDGET_SECONDS};
	struct kernel_config reduced = *config;

	log_info("%s: tuning %s for up to a minute; the result is cached", config->device->id, config->algorithm->name);
	if (!try_candidate(&tuner, config, TUNING_PARAM_COUNT, error) && kernel_config_reduce_memory(&reduced, error))
		try_candidate(&tuner, &reduced, TUNING_PARAM_COUNT, error);
	if (try_all_params(&tuner)) /* the parameters interact */
		try_all_params(&tuner);
	if (tuner.cancelled) {
		error_set(error, "tuning cancelled");
		return nullptr;
	}
	struct gpu_searcher *gpu = gpu_searcher_create(context, &tuner.best, error);

	if (!gpu || !try_launch_sizes(&tuner, gpu, error)) {
		gpu_searcher_free(gpu);
		return nullptr;
	}
	store_tuning(&tuner.best, config->memory_bytes);
	return gpu;
}

struct gpu_searcher *tuner_create_searcher(struct gpu_context *context, const struct kernel_config *config,
					   const struct tuner_options *options, struct error *error)
{
	struct kernel_config selected = *config;

	if (options->mode == TUNE_ALWAYS ||
	    (options->mode == TUNE_IF_NEEDED && !load_tuning(&selected, false) && config->device->properties.is_gpu))
		return run_tuner(context, config, options, error);
	struct gpu_searcher *gpu = gpu_searcher_create(context, &selected, error);

	while (!gpu && kernel_config_fall_back(&selected, error))
		gpu = gpu_searcher_create(context, &selected, error);
	return gpu;
}
