#include "gpu/hasher.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hex.h"
#include "base/memory.h"
#include "gpu/pipeline.h"
#include "hashes/scratch.h"

enum {
	KNOWN_ANSWER_COUNT = 5,         /* used in rotation */
	COPY_BOUND_BATCH_SIZE = 1 << 16 /* amortizes launch overhead and fits the host's cache */
};

struct hasher {
	struct pipeline pipeline;
	struct header known_headers[KNOWN_ANSWER_COUNT];
	struct digest known_digests[KNOWN_ANSWER_COUNT];
	size_t capacity, run_count;
	double min_seconds, full_batch_seconds;
};

static size_t get_optimal_launch_count(const struct kernel_plan *plan)
{
	size_t copy_bound_count = MIN(16 * plan->wave, COPY_BOUND_BATCH_SIZE);

	if (plan->scratch_bytes)
		return MAX(plan->wave, 2);
	return plan->state_bytes || plan->fixed_scratch_bytes ? MAX(plan->wave, copy_bound_count) : copy_bound_count;
}

size_t hasher_get_max_batch_size(const struct kernel_config *config, struct error *error)
{
	struct kernel_plan plan;
	size_t max_count;

	if (!kernel_config_create_plan(config, &plan, &max_count, error))
		return 0;
	size_t count = MIN(get_optimal_launch_count(&plan), max_count);

	if (count < 2)
		error_set(error, "the memory limit of %u MB holds fewer than 2 %s hashes",
			  (unsigned)(config->memory_bytes >> 20), config->algorithm->name);
	return count - 1;
}

static void compute_known_answers(struct hasher *hasher, const struct algorithm *algorithm)
{
	struct header *headers = hasher->known_headers;
	struct digest *digests = hasher->known_digests;
	struct scratch scratch = {};

	arc4random_buf(headers, sizeof hasher->known_headers);
	if (!hex_parse(headers, sizeof *headers, algorithm->known_answer.header) ||
	    !hex_parse(digests, sizeof *digests, algorithm->known_answer.digest))
		algorithm->compute_reference(algorithm, digests, headers);
	scratch_hash_headers(&scratch, algorithm, digests + 1, headers + 1, KNOWN_ANSWER_COUNT - 1);
	scratch_clear(&scratch);
}

struct header *hasher_get_headers(struct hasher *hasher)
{
	return hasher->pipeline.launches->input;
}

const struct digest *hasher_get_digests(struct hasher *hasher)
{
	return hasher->pipeline.launches->output;
}

double hasher_estimate_seconds(const struct hasher *hasher, size_t count)
{
	return fmax(hasher->min_seconds, hasher->full_batch_seconds * (double)count / (double)hasher->capacity);
}

/* Hashes `count` headers. Those from index `first_known` on are replaced by known-answer headers. */
static enum hasher_result run_launch(struct hasher *hasher, size_t count, size_t first_known, struct error *error)
{
	struct pipeline *pipeline = &hasher->pipeline;
	size_t rotation = hasher->run_count++;

	for (size_t i = first_known; i < count; i++)
		hasher_get_headers(hasher)[i] = hasher->known_headers[(rotation + i) % KNOWN_ANSWER_COUNT];
	memset((struct digest *)pipeline->launches->output + first_known, 0,
	       (count - first_known) * sizeof(struct digest));
	if (!pipeline_start_launch(pipeline, pipeline->launches,
				   (struct launch_range){.count = (cl_uint)count, .pass_count = 1}, error) ||
	    !pipeline_wait_for_launch(pipeline, pipeline->launches, hasher_estimate_seconds(hasher, count) / 32, error))
		return HASHER_FAILED;
	for (size_t i = first_known; i < count; i++) {
		const struct digest *expected = &hasher->known_digests[(rotation + i) % KNOWN_ANSWER_COUNT];

		if (memcmp(&hasher_get_digests(hasher)[i], expected, sizeof *expected) != 0) {
			error_set(error, "wrong %s hash for the known-answer header at position %zu of %zu",
				  pipeline->config.algorithm->name, i + 1, count);
			return HASHER_MISMATCH;
		}
	}
	return HASHER_OK;
}

enum hasher_result hasher_run_batch(struct hasher *hasher, size_t count, struct error *error)
{
	return run_launch(hasher, count + 1, count, error);
}

static bool time_launch(struct hasher *hasher, double *seconds, size_t count, size_t first_known, struct error *error)
{
	double start = get_monotonic_time();
	bool success = run_launch(hasher, count + 1, first_known, error) == HASHER_OK;

	*seconds = get_monotonic_time() - start;
	return success;
}

/* The first launch is not timed, because a driver may defer allocation and compilation until then. The smallest
 * launch is timed last, when hashers that started concurrently have finished most of their large launches. */
static bool run_self_test(struct hasher *hasher, struct error *error)
{
	double min_seconds, full_batch_seconds;

	if (run_launch(hasher, hasher->capacity + 1, 0, error) != HASHER_OK ||
	    !time_launch(hasher, &full_batch_seconds, hasher->capacity, hasher->capacity, error) ||
	    !time_launch(hasher, &min_seconds, 1, 0, error))
		return false;
	hasher->min_seconds = fmin(min_seconds, full_batch_seconds);
	hasher->full_batch_seconds = full_batch_seconds;
	return true;
}

struct hasher *hasher_create(struct gpu_context *context, const struct kernel_config *config, size_t capacity,
			     struct error *error)
{
	struct hasher *hasher = allocate_array(1, sizeof *hasher);

	hasher->capacity = capacity;
	compute_known_answers(hasher, config->algorithm);
	if (pipeline_open(&hasher->pipeline, context, config, error) &&
	    pipeline_reserve_buffers(&hasher->pipeline, capacity + 1, error) && run_self_test(hasher, error))
		return hasher;
	hasher_free(hasher);
	return nullptr;
}

void hasher_free(struct hasher *hasher)
{
	if (!hasher)
		return;
	pipeline_close(&hasher->pipeline);
	free(hasher);
}
