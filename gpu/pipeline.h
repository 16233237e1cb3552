/* A kernel's stages, their command queue and their buffers. One thread owns a pipeline.
 *
 * A launch enqueues the input copy, every stage and the output copy without waiting. The host side of each copy is
 * pinned memory that the pipeline owns and reuses. */
#ifndef ASSAY_GPU_PIPELINE_H
#define ASSAY_GPU_PIPELINE_H

#include "gpu/context.h"

enum { LAUNCHES_MAX = 2 };

/* The last four of KERNEL_ARGUMENTS. */
struct launch_range {
	cl_uint count, first, pass_index, pass_count;
};

struct launch {
	void *input;  /* struct header[], or a search's `work` */
	void *output; /* struct digest[], or a search's struct hits */
	cl_event stages[KERNEL_STAGES_MAX], finished;
	double stage_seconds[KERNEL_STAGES_MAX]; /* device time; searches only */
};

/* In the order of KERNEL_ARGUMENTS. */
enum buffer_index { BUFFER_HEADERS, BUFFER_WORK, BUFFER_OUTPUT, BUFFER_STATE, BUFFER_SCRATCH, BUFFER_COUNT };

struct pipeline {
	struct kernel_config config;
	struct kernel_plan plan;
	size_t max_count, capacity; /* hashes per launch: the memory limit, and the current allocation */
	double build_seconds;
	struct launch launches[LAUNCHES_MAX]; /* KERNEL_HASH uses only the first */

	cl_context context;
	cl_command_queue queue;
	cl_kernel kernels[KERNEL_STAGES_MAX];
	size_t stage_count;
	cl_mem buffers[BUFFER_COUNT], pinned;
};

/* Builds the program. Call pipeline_close even after a failure, and before freeing `context`. */
[[nodiscard]] bool pipeline_open(struct pipeline *pipeline, struct gpu_context *context,
				 const struct kernel_config *config, struct error *error);
void pipeline_close(struct pipeline *pipeline);

/* Grows the buffers to `count` hashes, which invalidates each `input` and `output`. No launch may be in flight. */
[[nodiscard]] bool pipeline_reserve_buffers(struct pipeline *pipeline, size_t count, struct error *error);

void pipeline_write_search(struct pipeline *pipeline, struct launch *launch, const struct search *search);

/* Only the first pass reads `launch->input`, and `launch->output` is valid only after the last. */
[[nodiscard]] bool pipeline_start_launch(struct pipeline *pipeline, struct launch *launch, struct launch_range range,
					 struct error *error);

/* Polls every `poll_seconds`, because clWaitForEvents busy-waits in some drivers. There is no timeout. */
[[nodiscard]] bool pipeline_wait_for_launch(struct pipeline *pipeline, struct launch *launch, double poll_seconds,
					    struct error *error);

void sleep_for_seconds(double seconds); /* only yields the CPU if `seconds` is below 20e-6 */

#endif
