#include "engine/device_selection.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/thread.h"

/* A CPU's OpenCL device reports all of the host's memory, and gains no speed from more than this. */
enum { CPU_DEVICE_BYTES = 1 << 30 };

bool is_gpu_present(void)
{
	static bool probed;
	static enum gpu_presence presence;

	if (!probed) {
		probed = true;
		presence = gpu_probe_drivers();
		if (presence == GPU_DRIVER_BROKEN)
			log_warning("an OpenCL driver crashed or timed out; using the CPU only (run assay devices to "
				    "diagnose it)");
		if (presence == GPU_NO_PLATFORM)
			log_info("no OpenCL platform is installed; using the CPU only");
	}
	return presence == GPU_PRESENT;
}

bool select_devices(struct device_selection *selection, const struct device_settings *settings, struct error *error)
{
	enum device_kind kind = settings->kind;
	const struct gpu_device *devices;

	selection->count = 0;
	if (kind == DEVICE_NONE || kind == DEVICE_CPU || (kind == DEVICE_AUTO && !is_gpu_present()))
		return true;
	for (size_t i = 0, count = gpu_get_devices(&devices); i < count; i++)
		if (kind == DEVICE_OPENCL ? i == settings->index : devices[i].properties.is_gpu)
			selection->devices[selection->count++] = &devices[i];
	if (selection->count || kind == DEVICE_AUTO)
		return true;
	if (kind == DEVICE_GPU)
		return fail(error, "no OpenCL GPU found; install its driver, or set the device to \"cpu\"");
	return fail(error, "device opencl:%u not found; run assay devices to list the available devices",
		    settings->index);
}

bool is_device_selected(const struct device_selection *selection, const struct gpu_device *device)
{
	for (size_t i = 0; i < selection->count; i++)
		if (selection->devices[i] == device)
			return true;
	return false;
}

bool init_kernel_config(struct kernel_config *config, const struct gpu_device *device,
			const struct algorithm *algorithm, const struct device_settings *settings,
			double memory_fraction, struct error *error)
{
	uint64_t memory_bytes =
		device->properties.is_gpu ? device->memory_bytes : MIN(device->memory_bytes, CPU_DEVICE_BYTES);

	memory_bytes = (uint64_t)((double)memory_bytes * memory_fraction);
	if (settings->memory_mb)
		memory_bytes = MIN(memory_bytes, (uint64_t)settings->memory_mb << 20);
	*config = (struct kernel_config){device, algorithm, KERNEL_HASH, tuning_get_defaults(algorithm), memory_bytes};
	for (size_t i = 0; i < settings->tuning_count; i++)
		if (!tuning_pin_param(&config->tuning, algorithm, settings->tuning[i].name, settings->tuning[i].value,
				      error))
			return false;
	return true;
}

unsigned get_thread_count(const struct device_settings *settings)
{
	return settings->threads ? settings->threads : get_cpu_count();
}

void format_cpu_name(char *name, size_t size)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	char line[256], model[81] = "CPU";

	while (file && fgets(line, sizeof line, file) && sscanf(line, "model name : %80[^\n]", model) != 1)
		continue;
	if (file)
		fclose(file);
	snprintf(name, size, "%s (%s)", model, cpu_path_get_name(cpu_path_get_best()));
}
