/* `assay devices`: lists the CPU and the OpenCL devices. */
#include <jansson.h>
#include <stdio.h>

#include "base/log.h"
#include "cli/command.h"
#include "engine/device_probe.h"

static const char *get_device_type(const struct device_info *device)
{
	return device->is_gpu ? "gpu" : "cpu";
}

static json_t *serialize_cpu_paths(void)
{
	json_t *paths = json_array();

	for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++)
		if (cpu_path_is_supported(path))
			json_array_append_new(paths, json_string(cpu_path_get_name(path)));
	return paths;
}

static void print_json(const struct device_info *device)
{
	json_t *row =
		json_pack("{ss ss ss si sI}", "device", device->id, "type", get_device_type(device), "name",
			  device->name, "units", device->unit_count, "memory_bytes", (json_int_t)device->memory_bytes);

	if (device->platform)
		json_object_update_new(row,
				       json_pack("{ss ss sI}", "platform", device->platform, "driver", device->driver,
						 "buffer_bytes", (json_int_t)device->max_buffer_bytes));
	else
		json_object_set_new(row, "paths", serialize_cpu_paths());
	json_dumpf(row, stdout, 0);
	putchar('\n');
	json_decref(row);
}

static void print_text(const struct device_info *device)
{
	printf("%-10s %s\n%-10s %u %s, %.1f GB", device->id, device->name, "", device->unit_count,
	       device->platform ? "compute units" : "threads", (double)device->memory_bytes / 1e9);
	if (device->platform)
		printf("; %s, driver %s", device->platform, device->driver);
	puts(device->platform && !device->is_gpu ? "; not a GPU, so used only when named" : "");
}

static enum exit_status run_devices(const struct arguments *arguments, struct error *)
{
	struct device_info devices[PROBE_DEVICES_MAX];
	size_t count = probe_list_all_devices(devices);

	for (size_t i = 0; i < count; i++)
		(get_argument(arguments, "json") ? print_json : print_text)(&devices[i]);
	if (count == 1)
		log_info("no OpenCL platform is installed; to use a GPU, install the vendor's OpenCL driver");
	return EXIT_OK;
}

const struct command command_devices = {
	.name = "devices",
	.summary = "List the CPU and the OpenCL devices.",
	.options = {{"json", 0, nullptr, .help = "print one JSON object per line"}},
	.run = run_devices,
};
