#include "gpu/device.h"

#include <CL/cl_ext.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PLATFORMS_MAX = 16, PROBE_TIMEOUT_SECONDS = 30, VENDOR_AMD = 0x1002, VENDOR_NVIDIA = 0x10de };
enum { NVIDIA_CAPABILITY_MIN = 61 }; /* the first with dp4a */

static struct gpu_device device_list[GPU_DEVICES_MAX];
static size_t device_count;
static atomic_bool devices_listed;

#define QUERY_DEVICE(device, parameter, value) clGetDeviceInfo(device, parameter, sizeof(value), &(value), nullptr)

/* Vendor extensions need the vendor's compiler, so both the device and the platform must match. */
static void select_dialect(struct gpu_device *device)
{
	cl_uint vendor = 0, major = 0, minor = 0;

	QUERY_DEVICE(device->handle, CL_DEVICE_VENDOR_ID, vendor);
	if (vendor == VENDOR_AMD && strstr(device->platform, "AMD"))
		device->properties.dialect = KERNEL_AMD;
	if (vendor != VENDOR_NVIDIA || !strstr(device->platform, "NVIDIA"))
		return;
	QUERY_DEVICE(device->handle, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, major);
	QUERY_DEVICE(device->handle, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, minor);
	device->properties.capability = 10 * major + minor;
	if (device->properties.capability >= NVIDIA_CAPABILITY_MIN)
		device->properties.dialect = KERNEL_NVIDIA;
}

static void query_device(struct gpu_device *device, cl_platform_id platform, cl_device_id handle)
{
	struct kernel_device *properties = &device->properties;
	cl_device_type type = 0;
	cl_ulong local_bytes = 0;

	device->handle = handle;
	clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof device->platform, device->platform, nullptr);
	QUERY_DEVICE(handle, CL_DEVICE_NAME, device->name);
	QUERY_DEVICE(handle, CL_DRIVER_VERSION, device->driver);
	QUERY_DEVICE(handle, CL_DEVICE_GLOBAL_MEM_SIZE, device->memory_bytes);
	QUERY_DEVICE(handle, CL_DEVICE_MAX_MEM_ALLOC_SIZE, properties->scratch_bytes);
	QUERY_DEVICE(handle, CL_DEVICE_MAX_COMPUTE_UNITS, properties->compute_units);
	QUERY_DEVICE(handle, CL_DEVICE_MAX_WORK_GROUP_SIZE, properties->max_group_size);
	QUERY_DEVICE(handle, CL_DEVICE_LOCAL_MEM_SIZE, local_bytes);
	QUERY_DEVICE(handle, CL_DEVICE_TYPE, type);
	properties->local_bytes = local_bytes;
	properties->is_gpu = (type & CL_DEVICE_TYPE_GPU) && !(type & CL_DEVICE_TYPE_CPU); /* Oclgrind sets both */
	if (properties->is_gpu)
		select_dialect(device);
}

static void add_platform_devices(cl_platform_id platform)
{
	cl_device_id handles[GPU_DEVICES_MAX];
	cl_uint count;

	if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, GPU_DEVICES_MAX, handles, &count) != CL_SUCCESS)
		return;
	for (cl_uint i = 0; i < count && device_count < GPU_DEVICES_MAX; i++, device_count++) {
		snprintf(device_list[device_count].id, sizeof device_list->id, "opencl:%u",
			 (unsigned)device_count % GPU_DEVICES_MAX);
		query_device(&device_list[device_count], platform, handles[i]);
	}
}

static void enumerate_devices(void)
{
	cl_platform_id platforms[PLATFORMS_MAX];
	cl_uint count;

	if (clGetPlatformIDs(PLATFORMS_MAX, platforms, &count) == CL_SUCCESS)
		for (cl_uint i = 0; i < count && i < PLATFORMS_MAX; i++)
			add_platform_devices(platforms[i]);
	devices_listed = true;
}

size_t gpu_get_devices(const struct gpu_device **devices)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, enumerate_devices);
	*devices = device_list;
	return device_count;
}

static enum gpu_presence detect_gpu(void)
{
	const struct gpu_device *devices;
	size_t count = gpu_get_devices(&devices);

	for (size_t i = 0; i < count; i++)
		if (devices[i].properties.is_gpu)
			return GPU_PRESENT;
	return count ? GPU_NO_DEVICE : GPU_NO_PLATFORM;
}

enum gpu_presence gpu_probe_drivers(void)
{
	pid_t child = devices_listed ? -1 : fork();
	int status = 0;

	if (child < 0)
		return detect_gpu();
	if (child == 0) {
		closefrom(STDERR_FILENO + 1); /* otherwise the child keeps the parent's locks and listeners */
		alarm(PROBE_TIMEOUT_SECONDS);
		_exit((int)detect_gpu());
	}
	while (waitpid(child, &status, 0) < 0)
		if (errno != EINTR)
			return detect_gpu();
	return WIFEXITED(status) && WEXITSTATUS(status) <= GPU_PRESENT ? WEXITSTATUS(status) : GPU_DRIVER_BROKEN;
}

static const char *describe_status(cl_int status)
{
	switch (status) {
	case CL_DEVICE_NOT_FOUND:
	case CL_DEVICE_NOT_AVAILABLE:
	case CL_INVALID_DEVICE:
		return "device not available";
	case CL_MEM_OBJECT_ALLOCATION_FAILURE:
	case CL_INVALID_BUFFER_SIZE:
		return "out of device memory; stop other processes on the device, or set memory_mb";
	case CL_OUT_OF_HOST_MEMORY:
		return "out of host memory";
	case CL_OUT_OF_RESOURCES:
		return "device failure, or out of device resources";
	case CL_INVALID_WORK_GROUP_SIZE:
		return "unsupported work-group size";
	default:
		return "driver error";
	}
}

bool gpu_check_status(cl_int status, const char *operation, struct error *error)
{
	return status == CL_SUCCESS ||
	       fail(error, "cannot %s (OpenCL error %d): %s", operation, status, describe_status(status));
}
