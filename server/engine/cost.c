#include "engine/cost.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

constexpr double SECONDS_PER_SCRATCH_BYTE = 0.5e-9;
constexpr double SLOW_BATCH_SECONDS = 4e-3;
constexpr double INITIAL_PROBE_FACTOR = 0.5;    /* a device that is slower even at this factor is not probed */
constexpr double GPU_PROBE_FACTOR_MIN = 0.0625; /* lower, because a GPU may have been busy when first measured */
constexpr double STEP_CHANGE_RATIO = 1.4;       /* a smaller change may be jitter, and is smoothed */

enum { MEASURED_SCRATCH_BYTES_LIMIT = 64 << 10, SAMPLE_COUNT = 32, SAMPLE_ROUNDS = 3 };

enum {
	PROBE_BATCHES = 8,      /* the first batch on each of a GPU's queues includes a warm-up */
	SLOW_PROBE_BATCHES = 3, /* sufficient above SLOW_BATCH_SECONDS, where the warm-up is negligible */
};

/* Each probe doubles idle_factor and each regular batch decays it, so a briefly slow device is soon probed again. */
enum { IDLE_FACTOR_MIN = 2, INITIAL_IDLE_FACTOR = 250, IDLE_FACTOR_MAX = 1000 };
constexpr double IDLE_FACTOR_DECAY = 0.95;

struct cost_model cost_create_model(double min_seconds, double seconds_per_hash)
{
	struct cost_model cost = {.min_seconds = min_seconds,
				  .seconds_per_hash = seconds_per_hash,
				  .min_probe_factor = INITIAL_PROBE_FACTOR};

	for (size_t i = 0; i < COST_SIZE_CLASSES; i++)
		cost.classes[i] = (struct cost_size_class){.correction = 1,
							   .probe_factor = INITIAL_PROBE_FACTOR,
							   .last_sample = 1,
							   .idle_factor = INITIAL_IDLE_FACTOR,
							   .probe_batches = PROBE_BATCHES};
	return cost;
}

struct cost_model cost_create_gpu_model(double min_seconds, double seconds_per_hash)
{
	struct cost_model cost = cost_create_model(min_seconds, seconds_per_hash);

	cost.min_probe_factor = GPU_PROBE_FACTOR_MIN;
	return cost;
}

double cost_measure_hashes(struct scratch *scratch, const struct algorithm *algorithm, size_t count)
{
	struct header headers[SAMPLE_COUNT];
	struct digest digests[SAMPLE_COUNT];
	double min_seconds = INFINITY;

	for (size_t i = 0; i < count; i++)
		memset(&headers[i], (int)i, sizeof *headers);
	for (int round = 0; round < SAMPLE_ROUNDS; round++) {
		double start = get_monotonic_time();

		scratch_hash_headers(scratch, algorithm, digests, headers, count);
		min_seconds = fmin(min_seconds, get_monotonic_time() - start);
	}
	return fmax(min_seconds, 1e-7);
}

struct cost_model cost_create_core_model(const struct algorithm *algorithm)
{
	size_t scratch_bytes = algorithm_get_scratch_bytes(algorithm, cpu_path_get_best(), 1);
	double estimate = (double)scratch_bytes * SECONDS_PER_SCRATCH_BYTE;
	struct scratch scratch = {};

	if (scratch_bytes >= MEASURED_SCRATCH_BYTES_LIMIT) /* measuring would delay startup */
		return cost_create_model(estimate,
					 estimate / sqrt((double)algorithm->cpu[cpu_path_get_best()]->batch_size));
	double single_seconds = cost_measure_hashes(&scratch, algorithm, 1);
	double seconds_per_hash = single_seconds > 1e-4
					  ? single_seconds
					  : cost_measure_hashes(&scratch, algorithm, SAMPLE_COUNT) / SAMPLE_COUNT;

	scratch_clear(&scratch);
	return cost_create_model(single_seconds, seconds_per_hash);
}

static size_t get_size_class(size_t count)
{
	return (size_t)(63 - __builtin_clzll(count)) % COST_SIZE_CLASSES;
}

static double get_linear_estimate(const struct cost_model *cost, size_t count)
{
	return MAX(cost->min_seconds, cost->seconds_per_hash * (double)count);
}

double cost_predict_seconds(const struct cost_model *cost, size_t count)
{
	const struct cost_size_class *size_class = &cost->classes[get_size_class(count)];

	return get_linear_estimate(cost, count) * (size_class->probe_batches
							   ? MIN(size_class->correction, size_class->probe_factor)
							   : size_class->correction);
}

/* Uses the median of the current correction and the last two samples, which rejects a single outlier. */
void cost_record_duration(struct cost_model *cost, size_t count, double seconds)
{
	struct cost_size_class *size_class = &cost->classes[get_size_class(count)];
	double sample = seconds / get_linear_estimate(cost, count), previous = size_class->correction;
	double low = MIN(sample, size_class->last_sample), high = MAX(sample, size_class->last_sample),
	       median = MAX(low, MIN(high, previous));
	bool is_step_change = median > previous * STEP_CHANGE_RATIO || previous > median * STEP_CHANGE_RATIO;

	size_class->correction =
		is_step_change || size_class->probe_batches ? median : previous + (median - previous) / 16;
	size_class->last_sample = sample;
	if (size_class->probe_batches)
		size_class->probe_batches--;
	else
		size_class->idle_factor = MAX(size_class->idle_factor * IDLE_FACTOR_DECAY, IDLE_FACTOR_MIN);
	if (size_class->probe_batches <= PROBE_BATCHES - SLOW_PROBE_BATCHES && seconds > SLOW_BATCH_SECONDS)
		size_class->probe_batches = 0;
	size_class->idle_seconds = 0;
}

double cost_record_selection(struct cost_model *cost, size_t count)
{
	cost->classes[get_size_class(count)].idle_seconds = 0;
	return cost_predict_seconds(cost, count);
}

void cost_record_skip(struct cost_model *cost, size_t count, double selected_device_seconds)
{
	struct cost_size_class *size_class = &cost->classes[get_size_class(count)];

	size_class->idle_seconds += selected_device_seconds;
	if (size_class->idle_seconds < size_class->idle_factor * cost_predict_seconds(cost, count))
		return;
	size_class->idle_seconds = 0;
	if (size_class->probe_batches) { /* already probing, and still not selected */
		size_class->probe_factor = MAX(size_class->probe_factor / 2, cost->min_probe_factor);
		return;
	}
	size_class->probe_batches = PROBE_BATCHES;
	size_class->probe_factor = INITIAL_PROBE_FACTOR;
	size_class->idle_factor = MIN(2 * size_class->idle_factor, IDLE_FACTOR_MAX);
}
