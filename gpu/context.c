#include "gpu/context.h"

#include <pthread.h>

#include "base/log.h"
#include "base/memory.h"
#include "gpu/cache.h"

enum { LOG_LINES_MAX = 100 };

struct gpu_context {
	pthread_mutex_t lock;
	cl_context handle;

	/* The last program for each job, so that threads that need the same program compile it once. */
	struct cached_program {
		pthread_mutex_t lock;
		struct cache_key key;
		cl_program program;
	} cached[KERNEL_SEARCH_ROLLING + 1];
};

struct build_request {
	cl_context context;
	const struct gpu_device *device;
	const char *source;
	struct cache_key key;
};

struct gpu_context *gpu_context_create(void)
{
	struct gpu_context *context = allocate_array(1, sizeof *context);

	pthread_mutex_init(&context->lock, nullptr);
	for (size_t i = 0; i < COUNT_OF(context->cached); i++)
		pthread_mutex_init(&context->cached[i].lock, nullptr);
	return context;
}

void gpu_context_free(struct gpu_context *context)
{
	if (!context)
		return;
	for (size_t i = 0; i < COUNT_OF(context->cached); i++) {
		if (context->cached[i].program)
			clReleaseProgram(context->cached[i].program);
		pthread_mutex_destroy(&context->cached[i].lock);
	}
	if (context->handle)
		clReleaseContext(context->handle);
	pthread_mutex_destroy(&context->lock);
	free(context);
}

static cl_context open_device(struct gpu_context *context, const struct gpu_device *device, struct error *error)
{
	cl_int status = CL_SUCCESS;

	pthread_mutex_lock(&context->lock);
	if (!context->handle)
		context->handle = clCreateContext(nullptr, 1, &device->handle, nullptr, nullptr, &status);
	cl_context handle = context->handle;

	pthread_mutex_unlock(&context->lock);
	return gpu_check_status(status, "open the device", error) ? handle : nullptr;
}

static void log_compiler_output(const struct build_request *request, cl_program program)
{
	size_t size = 0;

	clGetProgramBuildInfo(program, request->device->handle, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
	char *log = allocate_array(size + 1, 1), *remaining = log;

	clGetProgramBuildInfo(program, request->device->handle, CL_PROGRAM_BUILD_LOG, size, log, nullptr);
	for (int lines = 0; remaining && lines < LOG_LINES_MAX; lines++) {
		const char *line = strsep(&remaining, "\n");

		if (*line)
			log_info("%s: %s", request->device->id, line);
	}
	free(log);
}

static cl_int build_program(const struct build_request *request, cl_program program)
{
	const char *first_line = request->source + strlen("// ");
	char *options = check_allocation(strndup(first_line, strcspn(first_line, "\n")));
	cl_int status = clBuildProgram(program, 1, &request->device->handle, options, nullptr, nullptr);

	free(options);
	return status;
}

static cl_program load_cached_binary(const struct build_request *request)
{
	struct bytes binary = {};

	if (!cache_load(&request->key, &binary))
		return nullptr;
	const unsigned char *data = binary.data;
	cl_program program = clCreateProgramWithBinary(request->context, 1, &request->device->handle, &binary.size,
						       &data, nullptr, nullptr);

	bytes_clear(&binary);
	if (!program || build_program(request, program) == CL_SUCCESS)
		return program;
	clReleaseProgram(program);
	return nullptr;
}

static void store_binary(const struct build_request *request, cl_program program)
{
	size_t size = 0;

	clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
	unsigned char *binary = allocate_array(size, 1);

	if (size && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, nullptr) == CL_SUCCESS)
		cache_store(&request->key, binary, size);
	free(binary);
}

static cl_program compile_source(struct build_request *request, struct error *error)
{
	cl_int status;
	cl_program program = clCreateProgramWithSource(request->context, 1, &request->source, nullptr, &status);

	if (!gpu_check_status(status, "load the kernel source", error))
		return nullptr;
	status = build_program(request, program);
	if (status != CL_SUCCESS || getenv("ASSAY_BUILD_LOG"))
		log_compiler_output(request, program);
	if (!gpu_check_status(status, "build the kernel", error)) {
		clReleaseProgram(program);
		return nullptr;
	}
	/* PoCL has its own cache, and compiles the program again when asked for a binary. */
	if (request->device->properties.is_gpu)
		store_binary(request, program);
	return program;
}

static cl_program load_or_compile(struct cached_program *cached, struct build_request *request, struct error *error)
{
	if (!cached->program || strcmp(cached->key.name, request->key.name) != 0) {
		if (cached->program)
			clReleaseProgram(cached->program);
		cached->key = request->key;
		cached->program = load_cached_binary(request);
	}
	if (!cached->program)
		cached->program = compile_source(request, error);
	if (cached->program)
		clRetainProgram(cached->program);
	return cached->program;
}

cl_program gpu_build_program(struct gpu_context *context, const struct kernel_config *config, struct error *error)
{
	struct cached_program *cached = &context->cached[config->job];
	cl_context handle = open_device(context, config->device, error);
	char *source = handle ? kernel_config_generate_source(config, error) : nullptr;

	if (!source)
		return nullptr;
	struct build_request request = {handle, config->device, source,
					cache_compute_key("kernel", config->device, source)};

	pthread_mutex_lock(&cached->lock);
	cl_program program = load_or_compile(cached, &request, error);

	pthread_mutex_unlock(&cached->lock);
	free(source);
	return program;
}
