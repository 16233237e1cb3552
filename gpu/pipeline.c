#include "gpu/pipeline.h"

#include <math.h>
#include <sched.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "base/memory.h"

#define SLEEP_SECONDS_MIN 20e-6 /* a shorter nanosleep is dominated by its overhead */
#define POLL_SECONDS_MAX 0.01

#define WORK_BYTES (KERNEL_WORK_WORDS * sizeof(uint32_t))
#define ALIGNMENT ((size_t)256)

static bool is_search(const struct pipeline *pipeline)
{
	return pipeline->config.job != KERNEL_HASH;
}

static size_t get_input_bytes(const struct pipeline *pipeline, size_t count)
{
	return is_search(pipeline) ? WORK_BYTES : count * sizeof(struct header);
}

static size_t get_output_bytes(const struct pipeline *pipeline, size_t count)
{
	return is_search(pipeline) ? sizeof(struct hits) : count * sizeof(struct digest);
}

static cl_int create_kernels(struct pipeline *pipeline, cl_program program)
{
	cl_int status = clGetProgramInfo(program, CL_PROGRAM_CONTEXT, sizeof(cl_context), &pipeline->context, nullptr);

	if (status == CL_SUCCESS)
		pipeline->queue = clCreateCommandQueue(pipeline->context, pipeline->config.device->handle,
						       is_search(pipeline) ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
	for (size_t i = 0; status == CL_SUCCESS && i < KERNEL_STAGES_MAX && pipeline->plan.stages[i].name; i++) {
		pipeline->kernels[i] = clCreateKernel(program, pipeline->plan.stages[i].name, &status);
		pipeline->stage_count += status == CL_SUCCESS;
	}
	return status;
}

bool pipeline_open(struct pipeline *pipeline, struct gpu_context *context, const struct kernel_config *config,
		   struct error *error)
{
	double start = get_monotonic_time();

	*pipeline = (struct pipeline){.config = *config};
	if (!kernel_config_create_plan(config, &pipeline->plan, &pipeline->max_count, error))
		return false;
	cl_program program = gpu_build_program(context, config, error);

	if (!program)
		return false;
	cl_int status = create_kernels(pipeline, program);

	clReleaseProgram(program);
	pipeline->build_seconds = get_monotonic_time() - start;
	return gpu_check_status(status, "create the kernel stages", error);
}

static void release_event(cl_event *event)
{
	if (*event)
		clReleaseEvent(*event);
	*event = nullptr;
}

static void release_events(struct launch *launch)
{
	for (size_t i = 0; i < KERNEL_STAGES_MAX; i++)
		release_event(&launch->stages[i]);
	release_event(&launch->finished);
}

static void release_buffers(struct pipeline *pipeline)
{
	if (pipeline->launches->input)
		clEnqueueUnmapMemObject(pipeline->queue, pipeline->pinned, pipeline->launches->input, 0, nullptr,
					nullptr);
	clFinish(pipeline->queue);
	if (pipeline->pinned)
		clReleaseMemObject(pipeline->pinned);
	for (size_t i = 0; i < BUFFER_COUNT; i++)
		if (pipeline->buffers[i])
			clReleaseMemObject(pipeline->buffers[i]);
	memset(pipeline->buffers, 0, sizeof pipeline->buffers);
	pipeline->pinned = nullptr;
	pipeline->launches->input = nullptr;
	pipeline->capacity = 0;
}

void pipeline_close(struct pipeline *pipeline)
{
	if (!pipeline->queue)
		return;
	release_buffers(pipeline);
	for (size_t i = 0; i < LAUNCHES_MAX; i++)
		release_events(&pipeline->launches[i]);
	for (size_t i = 0; i < pipeline->stage_count; i++)
		clReleaseKernel(pipeline->kernels[i]);
	clReleaseCommandQueue(pipeline->queue);
}

static cl_int create_device_buffers(struct pipeline *pipeline, size_t count)
{
	const size_t sizes[BUFFER_COUNT] = {
		[BUFFER_HEADERS] = get_input_bytes(pipeline, count),
		[BUFFER_WORK] = WORK_BYTES,
		[BUFFER_OUTPUT] = get_output_bytes(pipeline, count),
		[BUFFER_STATE] = count * pipeline->plan.state_bytes,
		[BUFFER_SCRATCH] = count * pipeline->plan.scratch_bytes + pipeline->plan.fixed_scratch_bytes,
	};
	cl_int status = CL_SUCCESS;

	for (cl_uint i = 0; status == CL_SUCCESS && i < BUFFER_COUNT; i++) {
		pipeline->buffers[i] = clCreateBuffer(pipeline->context, CL_MEM_READ_WRITE, MAX(sizes[i], ALIGNMENT),
						      nullptr, &status);
		for (size_t stage = 0; status == CL_SUCCESS && stage < pipeline->stage_count; stage++)
			status = clSetKernelArg(pipeline->kernels[stage], i, sizeof(cl_mem), &pipeline->buffers[i]);
	}
	return status;
}

static cl_int create_pinned_buffers(struct pipeline *pipeline, size_t count)
{
	size_t output_offset = roundup(get_input_bytes(pipeline, count), ALIGNMENT);
	size_t launch_bytes = output_offset + roundup(get_output_bytes(pipeline, count), ALIGNMENT);
	size_t launches = is_search(pipeline) ? LAUNCHES_MAX : 1;
	cl_int status;

	pipeline->pinned =
		clCreateBuffer(pipeline->context, CL_MEM_ALLOC_HOST_PTR, launches * launch_bytes, nullptr, &status);
	if (status != CL_SUCCESS)
		return status;
	char *memory = clEnqueueMapBuffer(pipeline->queue, pipeline->pinned, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
					  launches * launch_bytes, 0, nullptr, nullptr, &status);

	for (size_t i = 0; status == CL_SUCCESS && i < launches; i++) {
		pipeline->launches[i].input = memory + i * launch_bytes;
		pipeline->launches[i].output = memory + i * launch_bytes + output_offset;
	}
	return status;
}

bool pipeline_reserve_buffers(struct pipeline *pipeline, size_t count, struct error *error)
{
	count = roundup(count, pipeline->plan.hash_count_multiple);
	if (count <= pipeline->capacity)
		return true;
	release_buffers(pipeline);
	if (!gpu_check_status(create_device_buffers(pipeline, count), "allocate device buffers", error) ||
	    !gpu_check_status(create_pinned_buffers(pipeline, count), "allocate pinned host memory", error))
		return false;
	pipeline->capacity = count;
	return true;
}

void pipeline_write_search(struct pipeline *pipeline, struct launch *launch, const struct search *search)
{
	const struct algorithm *algorithm = pipeline->config.algorithm;
	uint32_t *work = memset(launch->input, 0, WORK_BYTES);

	memcpy(work + WORK_HEADER, &search->header, sizeof search->header);
	work[WORK_THRESHOLD] = search->threshold;
	if (algorithm->kernels->prepare_work)
		algorithm->kernels->prepare_work(algorithm, work, search, &pipeline->plan);
}

static cl_int enqueue_input_copy(struct pipeline *pipeline, const struct launch *launch, size_t count)
{
	cl_mem input = pipeline->buffers[is_search(pipeline) ? BUFFER_WORK : BUFFER_HEADERS];

	return clEnqueueWriteBuffer(pipeline->queue, input, CL_FALSE, 0, get_input_bytes(pipeline, count),
				    launch->input, 0, nullptr, nullptr);
}

static cl_int enqueue_zero_fill(struct pipeline *pipeline, enum buffer_index buffer, size_t size)
{
	static const cl_uint word = 0;

	if (size < sizeof word)
		return CL_SUCCESS;
	return clEnqueueFillBuffer(pipeline->queue, pipeline->buffers[buffer], &word, sizeof word, 0,
				   size - size % sizeof word, 0, nullptr, nullptr);
}

/* If a faulty launch skipped hashes, the previous batch's digests would be accepted as shares. A zero digest meets
 * the block target, so the CPU rechecks it. */
static cl_int clear_previous_results(struct pipeline *pipeline, size_t count)
{
	cl_int status = enqueue_zero_fill(pipeline, BUFFER_OUTPUT, get_output_bytes(pipeline, count));

	if (status != CL_SUCCESS || is_search(pipeline))
		return status;
	return enqueue_zero_fill(pipeline, BUFFER_STATE,
				 roundup(count, pipeline->plan.hash_count_multiple) * pipeline->plan.state_bytes);
}

static cl_int enqueue_stage(struct pipeline *pipeline, struct launch *launch, size_t index, struct launch_range range)
{
	const struct kernel_stage *stage = &pipeline->plan.stages[index];
	const cl_uint arguments[] = {range.count, range.first, range.pass_index, range.pass_count};
	cl_kernel kernel = pipeline->kernels[index];
	size_t group = stage->group_size;
	size_t required_items = howmany((size_t)range.count * stage->items_per_hash, stage->hashes_per_item);
	size_t items = roundup(stage->max_items ? MIN(required_items, stage->max_items) : required_items, group);
	cl_int status = CL_SUCCESS;

	for (cl_uint i = 0; status == CL_SUCCESS && i < COUNT_OF(arguments); i++)
		status = clSetKernelArg(kernel, BUFFER_COUNT + i, sizeof *arguments, &arguments[i]);
	if (status == CL_SUCCESS)
		status = clEnqueueNDRangeKernel(pipeline->queue, kernel, 1, nullptr, &items, &group, 0, nullptr,
						is_search(pipeline) ? &launch->stages[index] : nullptr);
	return status;
}

bool pipeline_start_launch(struct pipeline *pipeline, struct launch *launch, struct launch_range range,
			   struct error *error)
{
	size_t count = range.count;
	cl_int status = range.pass_index ? CL_SUCCESS : enqueue_input_copy(pipeline, launch, count);

	if (status == CL_SUCCESS && !range.pass_index)
		status = clear_previous_results(pipeline, count);
	for (size_t i = 0; status == CL_SUCCESS && i < pipeline->stage_count; i++)
		status = enqueue_stage(pipeline, launch, i, range);
	if (status == CL_SUCCESS)
		status = clEnqueueReadBuffer(pipeline->queue, pipeline->buffers[BUFFER_OUTPUT], CL_FALSE, 0,
					     get_output_bytes(pipeline, count), launch->output, 0, nullptr,
					     &launch->finished);
	return gpu_check_status(status == CL_SUCCESS ? clFlush(pipeline->queue) : status, "launch the kernel", error);
}

void sleep_for_seconds(double seconds)
{
	if (seconds < SLEEP_SECONDS_MIN)
		sched_yield();
	else
		nanosleep(&(struct timespec){(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)}, nullptr);
}

static cl_int poll_event(cl_event event, double poll_seconds)
{
	for (double start = get_monotonic_time();;
	     sleep_for_seconds(fmin(fmax(poll_seconds, (get_monotonic_time() - start) / 32), POLL_SECONDS_MAX))) {
		cl_int state;
		cl_int status = clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);

		if (status != CL_SUCCESS)
			return status;
		if (state <= CL_COMPLETE) /* negative values are errors */
			return state == CL_COMPLETE ? clWaitForEvents(1, &event) : state;
	}
}

static double get_event_seconds(cl_event event)
{
	cl_ulong start = 0, end = 0;

	clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, nullptr);
	clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr);
	return end > start ? (double)(end - start) * 1e-9 : 0;
}

bool pipeline_wait_for_launch(struct pipeline *pipeline, struct launch *launch, double poll_seconds,
			      struct error *error)
{
	cl_int status = poll_event(launch->finished, poll_seconds);

	for (size_t i = 0; status == CL_SUCCESS && is_search(pipeline) && i < pipeline->stage_count; i++)
		launch->stage_seconds[i] = get_event_seconds(launch->stages[i]);
	release_events(launch);
	return gpu_check_status(status, "finish a launch", error);
}
