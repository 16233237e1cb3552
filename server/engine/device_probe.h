/* Lists devices, and builds and benchmarks their kernels, for `assay devices` and `assay bench`.
 * Every function blocks. Call from one thread only. */
#ifndef ASSAY_ENGINE_DEVICE_PROBE_H
#define ASSAY_ENGINE_DEVICE_PROBE_H

#include "config/settings.h"
#include "hashes/kernel.h"

constexpr size_t PROBE_DEVICES_MAX = 33;
constexpr size_t PROBE_TUNING_PARAMS_MAX = KERNEL_TUNING_PARAMS_MAX + 2;

struct device_info {
	char id[16], name[128];
	const char *platform, *driver; /* static; NULL for the native CPU device */
	bool is_gpu;
	unsigned unit_count; /* threads, or OpenCL compute units */
	uint64_t memory_bytes, max_buffer_bytes;
	struct device_settings settings; /* the caller's settings, narrowed to this device */
};

/* Lists the CPU and then every OpenCL device. Returns the count. */
size_t probe_list_all_devices(struct device_info devices[PROBE_DEVICES_MAX]);

/* Lists the devices that `settings` selects: for DEVICE_AUTO, the CPU and each GPU. Returns 0 on failure. */
[[nodiscard]] size_t probe_list_selected_devices(struct device_info devices[PROBE_DEVICES_MAX],
						 const struct device_settings *settings, struct error *error);

/* Fails if `settings` pins a tuning parameter that `algorithm` does not have. */
[[nodiscard]] bool probe_check_tuning(const struct algorithm *algorithm, const struct device_settings *settings,
				      struct error *error);

struct search_statistics {
	double hashes_per_second, hits_expected;
	uint64_t hits_found;
	struct error hit_error; /* why the hits contradict the rate, or empty */

	/* OpenCL devices only; launch_nonces is 0 for the CPU. An empty name ends a list. */
	unsigned pass_count; /* launches per nonce range */
	double build_seconds, launch_seconds;
	uint64_t launch_nonces;
	struct named_value {
		char name[48];
		double value;
	} tuning[PROBE_TUNING_PARAMS_MAX + 1], stage_nanoseconds[KERNEL_STAGES_MAX + 1]; /* device time per hash */
};

/* `job` is not KERNEL_HASH. If `device` pins a tuning parameter, the others keep their defaults unless `retune`. */
[[nodiscard]] bool probe_measure_search(struct search_statistics *statistics, const struct algorithm *algorithm,
					const struct device_settings *device, enum kernel_job job, double seconds,
					bool retune, struct error *error);

/* Compiles a kernel into the disk cache without running it. */
[[nodiscard]] bool probe_build_kernel(const struct algorithm *algorithm, const struct device_settings *device,
				      enum kernel_job job, struct error *error);

/* Returns the kernel source for a typical GPU, which the caller frees, or NULL. `dialect` is plain, nvidia or amd. */
[[nodiscard]] char *probe_generate_kernel_source(const struct algorithm *algorithm,
						 const struct device_settings *device, enum kernel_job job,
						 const char *dialect, struct error *error);

#endif
