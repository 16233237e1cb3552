/* Resolves device settings to this machine's devices and to kernel configs. Call from one thread only. */
#ifndef ASSAY_ENGINE_DEVICE_SELECTION_H
#define ASSAY_ENGINE_DEVICE_SELECTION_H

#include "config/settings.h"
#include "gpu/kernel_config.h"

/* Fractions of a GPU's memory. The remainder is for the driver and the desktop. */
constexpr double MINING_MEMORY_FRACTION = 0.7;
constexpr double VALIDATION_MEMORY_FRACTION = 0.15;
constexpr double BULK_MEMORY_FRACTION = 0.8;

struct device_selection {
	const struct gpu_device *devices[GPU_DEVICES_MAX];
	size_t count;
};

bool is_gpu_present(void); /* the first call runs gpu_probe_drivers */

/* Loads OpenCL drivers only if a device will be used. Fails if an explicitly selected device is missing. */
[[nodiscard]] bool select_devices(struct device_selection *selection, const struct device_settings *settings,
				  struct error *error);
bool is_device_selected(const struct device_selection *selection, const struct gpu_device *device);

/* Sets `config` to KERNEL_HASH, the pinned tuning values and at most `memory_fraction` of the device's memory. */
[[nodiscard]] bool init_kernel_config(struct kernel_config *config, const struct gpu_device *device,
				      const struct algorithm *algorithm, const struct device_settings *settings,
				      double memory_fraction, struct error *error);

unsigned get_thread_count(const struct device_settings *settings);
void format_cpu_name(char *name, size_t size); /* "model (instruction set)" */

#endif
