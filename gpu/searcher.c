#include "gpu/searcher.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"

/* Stale work continues for at most 1.5 launches. */
#define LAUNCH_SECONDS 0.025
#define PASS_SECONDS_MAX 0.028

enum { ROLLING_BITS_MIN = 8, SIZING_ROUNDS = 3, PASS_COUNT_MAX = 64 };

static_assert(SCANS_IN_FLIGHT_MAX >= 2 && LAUNCHES_MAX >= 2, "one launch runs while the next is queued");

enum kernel_job select_search_job(const struct algorithm *algorithm, uint32_t version_mask)
{
	bool use_rolling = algorithm->kernels->rolls_versions && __builtin_popcount(version_mask) >= ROLLING_BITS_MIN;

	return use_rolling ? KERNEL_SEARCH_ROLLING : KERNEL_SEARCH;
}

uint32_t get_timing_version_mask(enum kernel_job job)
{
	return job == KERNEL_SEARCH_ROLLING ? BIP320_VERSION_MASK : 0;
}

/* One launch of a scan. */
struct scan_pass {
	struct launch *launch;
	struct nonce_scan *scan;
	unsigned index;
};

/* Continues the previous scan while it is current, or else starts a new one. Returns false if `source` has ended. */
static bool get_next_pass(struct gpu_searcher *gpu, struct scan_pass *next, const struct scan_pass *previous,
			  struct scan_source *source, struct nonce_scan scans[SCANS_IN_FLIGHT_MAX])
{
	struct nonce_scan *scan = previous->scan;

	if (previous->index + 1 < gpu->pass_count &&
	    (!source->is_scan_current || source->is_scan_current(source, scan))) {
		*next = (struct scan_pass){next->launch, scan, previous->index + 1};
		return true;
	}
	*next = (struct scan_pass){next->launch, &scans[!scan->slot], 0};
	return source->get_next_scan(source, next->scan);
}

static bool start_pass(struct gpu_searcher *gpu, const struct scan_pass *pass, struct error *error)
{
	struct nonce_scan *scan = pass->scan;

	if (pass->index == 0) {
		pipeline_write_search(&gpu->pipeline, pass->launch, &scan->search);
		scan->hits = (struct hits){};
		scan->hash_count = 0;
		scan->seconds = 0;
	}
	return pipeline_start_launch(&gpu->pipeline, pass->launch,
				     (struct launch_range){scan->count, scan->first, pass->index, gpu->pass_count},
				     error);
}

static bool finish_pass(struct gpu_searcher *gpu, const struct scan_pass *pass, double poll_seconds,
			struct error *error)
{
	struct nonce_scan *scan = pass->scan;
	uint64_t started_count = (uint64_t)scan->count * gpu->pipeline.plan.version_count;

	if (!pipeline_wait_for_launch(&gpu->pipeline, pass->launch, poll_seconds, error))
		return false;
	for (size_t i = 0; i < gpu->pipeline.stage_count; i++) {
		scan->seconds += pass->launch->stage_seconds[i];
		gpu->stage_seconds[i] += pass->launch->stage_seconds[i];
	}
	if (pass->index + 1 == gpu->pass_count) {
		memcpy(&scan->hits, pass->launch->output, sizeof scan->hits);
		scan->hash_count = started_count - MIN(scan->hits.aborted_count, started_count);
		gpu->hash_count += (double)scan->hash_count;
	}
	return true;
}

static bool run_scans(struct searcher *searcher, struct scan_source *source, struct error *error)
{
	struct gpu_searcher *gpu = CONTAINER_OF(searcher, struct gpu_searcher, searcher);
	struct nonce_scan scans[SCANS_IN_FLIGHT_MAX] = {{.slot = 0}, {.slot = 1}};
	struct scan_pass current = {gpu->pipeline.launches, scans, 0}, next = {.launch = current.launch + 1};
	double start_time = get_monotonic_time(), seconds = searcher->seconds / gpu->pass_count;
	bool has_next = source->get_next_scan(source, scans);

	if (has_next && !start_pass(gpu, &current, error))
		return false;
	while (has_next) {
		struct scan_pass finished = current;
		const struct nonce_scan *scan = current.scan;

		sleep_for_seconds(start_time + seconds * scan->count / searcher->nonce_count / 2 -
				  get_monotonic_time());
		has_next = get_next_pass(gpu, &next, &current, source, scans);
		if ((has_next && !start_pass(gpu, &next, error)) ||
		    !finish_pass(gpu, &current, has_next ? seconds / 4 : seconds / 64, error))
			return false;
		start_time = get_monotonic_time();
		/* GPU clocks change with load and temperature, so follow the latest duration. */
		if (scan->hash_count && scan->count == searcher->nonce_count)
			seconds = MIN(scan->seconds, 2 * searcher->seconds) / gpu->pass_count;
		if (next.scan != scan)
			source->complete_scan(source, scan);
		current = next;
		next = finished;
	}
	return true;
}

static bool measure_scan(struct gpu_searcher *gpu, size_t count, struct error *error)
{
	struct pipeline *pipeline = &gpu->pipeline;

	if (!pipeline_reserve_buffers(pipeline, count, error) ||
	    !searcher_measure_scan(&gpu->searcher, (uint32_t)count, get_timing_version_mask(pipeline->config.job),
				   error))
		return false;
	if (pipeline->plan.is_multipass)
		gpu->pass_count = (unsigned)fmin(ceil(gpu->searcher.seconds / PASS_SECONDS_MAX), PASS_COUNT_MAX);
	return true;
}

bool gpu_searcher_set_waves(struct gpu_searcher *gpu, unsigned waves, struct error *error)
{
	struct pipeline *pipeline = &gpu->pipeline;
	size_t wave = pipeline->plan.wave, aligned_max_count = pipeline->max_count - pipeline->max_count % wave;
	size_t max_count = waves ? MIN(waves * wave, aligned_max_count) : aligned_max_count;
	bool pinned = waves && pipeline->config.tuning.pinned[TUNING_PARAM_WAVES];

	if (!measure_scan(gpu, pinned ? max_count : wave, error))
		return false;
	for (int round = 0; round < (pinned ? 1 : SIZING_ROUNDS); round++) {
		size_t count = pinned ? max_count
				      : searcher_estimate_nonce_count(&gpu->searcher, LAUNCH_SECONDS, wave, max_count);

		if (!measure_scan(gpu, count, error))
			return false;
		if (gpu->searcher.seconds > 10 * LAUNCH_SECONDS && count == wave)
			break;
	}
	pipeline->config.tuning.values[TUNING_PARAM_WAVES] = (unsigned)(gpu->searcher.nonce_count / wave);
	memset(gpu->stage_seconds, 0, sizeof gpu->stage_seconds);
	gpu->hash_count = 0;
	return true;
}

static bool run_self_test(struct gpu_searcher *gpu, struct error *error)
{
	struct timing_run timing;

	return searcher_measure_rate(&gpu->searcher, &timing, get_timing_version_mask(gpu->pipeline.config.job), 0, 0,
				     error) &&
	       (timing_run_check_hits(&timing, error) ||
		fail(error, "%s search self-test failed: %s", gpu->searcher.algorithm->name, error->text));
}

static void free_searcher(struct searcher *searcher)
{
	gpu_searcher_free(CONTAINER_OF(searcher, struct gpu_searcher, searcher));
}

struct gpu_searcher *gpu_searcher_create(struct gpu_context *context, const struct kernel_config *config,
					 struct error *error)
{
	struct gpu_searcher *gpu = allocate_array(1, sizeof *gpu);

	gpu->searcher =
		(struct searcher){.algorithm = config->algorithm, .run_scans = run_scans, .free = free_searcher};
	gpu->pass_count = 1;
	if (pipeline_open(&gpu->pipeline, context, config, error) &&
	    gpu_searcher_set_waves(gpu, config->tuning.values[TUNING_PARAM_WAVES], error) && run_self_test(gpu, error))
		return gpu;
	gpu_searcher_free(gpu);
	return nullptr;
}

void gpu_searcher_free(struct gpu_searcher *gpu)
{
	if (!gpu)
		return;
	pipeline_close(&gpu->pipeline);
	free(gpu);
}
