/* An LD_PRELOAD library that injects faults into OpenCL calls.
 *
 * OPENCL_AS_GPU      if set, every device reports CL_DEVICE_TYPE_GPU
 * OPENCL_FAULT_FILE  the path of a file that is empty or names the active fault:
 *     garbage     read buffers are filled with random bytes
 *     zeros       read buffers are filled with zeros
 *     bit_flip    one bit flips in each digest except the last, which is the known answer
 *     fail        clFlush returns CL_OUT_OF_RESOURCES
 *     device_lost events end with CL_DEVICE_NOT_AVAILABLE
 *     hang        clFlush blocks
 *     stall       events stay CL_RUNNING
 *     skip_group  a launch of several work-groups omits the first
 *     miscompile  the program source is replaced by an #error directive */
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static constexpr size_t DIGEST_BYTES = 32;
static constexpr useconds_t POLL_INTERVAL_MICROSECONDS = 10000;

#define GET_REAL_FUNCTION(function) ((typeof(&(function)))dlsym(RTLD_NEXT, #function))

static bool is_fault_active(const char *name)
{
	const char *path = getenv("OPENCL_FAULT_FILE");
	FILE *file = path ? fopen(path, "re") : nullptr;
	char fault[32] = "";

	if (!file)
		return false;
	bool is_active = fgets(fault, sizeof fault, file) && strcmp(fault, name) == 0;

	fclose(file);
	return is_active;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size, void *param_value,
		       size_t *param_value_size_ret)
{
	cl_int status = GET_REAL_FUNCTION(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
							   param_value_size_ret);

	if (param_name == CL_DEVICE_TYPE && param_value && getenv("OPENCL_AS_GPU"))
		*(cl_device_type *)param_value = CL_DEVICE_TYPE_GPU;
	return status;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings, const size_t *lengths,
				     cl_int *errcode_ret)
{
	const char *invalid_source = "#error injected compile error\n";

	if (is_fault_active("miscompile"))
		return GET_REAL_FUNCTION(clCreateProgramWithSource)(context, 1, &invalid_source, nullptr, errcode_ret);
	return GET_REAL_FUNCTION(clCreateProgramWithSource)(context, count, strings, lengths, errcode_ret);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
			      const size_t *global_work_offset, const size_t *global_work_size,
			      const size_t *local_work_size, cl_uint num_events_in_wait_list,
			      const cl_event *event_wait_list, cl_event *event)
{
	size_t remaining_size = *global_work_size - *local_work_size;
	bool skip_group = remaining_size && is_fault_active("skip_group");

	return GET_REAL_FUNCTION(clEnqueueNDRangeKernel)(
		command_queue, kernel, work_dim, skip_group ? local_work_size : global_work_offset,
		skip_group ? &remaining_size : global_work_size, local_work_size, num_events_in_wait_list,
		event_wait_list, event);
}

cl_int clFlush(cl_command_queue command_queue)
{
	while (is_fault_active("hang"))
		usleep(POLL_INTERVAL_MICROSECONDS);
	return is_fault_active("fail") ? CL_OUT_OF_RESOURCES : GET_REAL_FUNCTION(clFlush)(command_queue);
}

cl_int clGetEventInfo(cl_event event, cl_event_info param_name, size_t param_value_size, void *param_value,
		      size_t *param_value_size_ret)
{
	if (param_name != CL_EVENT_COMMAND_EXECUTION_STATUS ||
	    !(is_fault_active("stall") || is_fault_active("device_lost")))
		return GET_REAL_FUNCTION(clGetEventInfo)(event, param_name, param_value_size, param_value,
							 param_value_size_ret);
	*(cl_int *)param_value = is_fault_active("device_lost") ? CL_DEVICE_NOT_AVAILABLE : CL_RUNNING;
	return CL_SUCCESS;
}

cl_int clEnqueueReadBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_read, size_t offset,
			   size_t size, void *ptr, cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
			   cl_event *event)
{
	bool garbage = is_fault_active("garbage"), zeros = is_fault_active("zeros"),
	     bit_flip = is_fault_active("bit_flip");
	cl_int status = GET_REAL_FUNCTION(clEnqueueReadBuffer)(
		command_queue, buffer, blocking_read || garbage || zeros || bit_flip, offset, size, ptr,
		num_events_in_wait_list, event_wait_list, event);

	if (garbage)
		arc4random_buf(ptr, size);
	if (zeros)
		memset(ptr, 0, size);
	for (size_t index = DIGEST_BYTES - 1; bit_flip && index + DIGEST_BYTES < size; index += DIGEST_BYTES)
		((unsigned char *)ptr)[index] ^= 0x80;
	return status;
}
