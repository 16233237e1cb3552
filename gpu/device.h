/* OpenCL device enumeration. Thread-safe. */
#ifndef ASSAY_GPU_DEVICE_H
#define ASSAY_GPU_DEVICE_H

#include <CL/cl.h>

#include "hashes/kernel.h"

enum { GPU_DEVICES_MAX = 32 };

struct gpu_device {
	char id[16]; /* opencl:N */
	char name[128], platform[128], driver[128];
	uint64_t memory_bytes;
	struct kernel_device properties; /* scratch_bytes is CL_DEVICE_MAX_MEM_ALLOC_SIZE */
	cl_device_id handle;
};

/* Sets `devices` to a static array of every device of every platform, and returns its length.
 * The first call loads all OpenCL drivers, which cannot be unloaded. */
size_t gpu_get_devices(const struct gpu_device **devices);

enum gpu_presence { GPU_DRIVER_BROKEN, GPU_NO_PLATFORM, GPU_NO_DEVICE, GPU_PRESENT };

/* Detects a GPU in a child process, unless the drivers are already loaded: a driver may crash, and one that runs
 * kernels on the CPU maps a whole compiler. Blocks for up to 30 seconds. Call it before starting threads. */
enum gpu_presence gpu_probe_drivers(void);

/* Returns true for CL_SUCCESS. Otherwise sets `error` to "cannot OPERATION", with the status and its meaning. */
[[nodiscard]] bool gpu_check_status(cl_int status, const char *operation, struct error *error);

#endif
