/* The inputs that determine one kernel build and its launch sizes. Thread-safe; nothing here calls a driver. */
#ifndef ASSAY_GPU_KERNEL_CONFIG_H
#define ASSAY_GPU_KERNEL_CONFIG_H

#include <stdio.h>

#include "gpu/device.h"

/* Indices of tuning parameters. The algorithm's own come first, in its order; every algorithm also has these. */
enum {
	TUNING_PARAM_WAVES =
		KERNEL_TUNING_PARAMS_MAX, /* search launch size, in waves; 0 sizes it by measured duration */
	TUNING_PARAM_PLAIN,               /* 1 disables vendor extensions */
	TUNING_PARAM_COUNT,
};

struct tuning_values {
	unsigned values[TUNING_PARAM_COUNT];
	bool pinned[TUNING_PARAM_COUNT]; /* set by the user; neither the tuner nor a fallback changes the value */
};

struct tuning_values tuning_get_defaults(const struct algorithm *algorithm);
const char *tuning_get_param_name(const struct algorithm *algorithm, size_t index); /* NULL if `index` is unused */
[[nodiscard]] bool tuning_pin_param(struct tuning_values *tuning, const struct algorithm *algorithm, const char *name,
				    unsigned value, struct error *error);

/* A value type. `device` and `algorithm` are borrowed. */
struct kernel_config {
	const struct gpu_device *device;
	const struct algorithm *algorithm;
	enum kernel_job job;
	struct tuning_values tuning;
	uint64_t memory_bytes; /* limit on the total size of the device buffers */
};

/* Each changes `config` for a retry and logs `cause`, or returns false if no change is left.
 * The first limits memory to CL_DEVICE_MAX_MEM_ALLOC_SIZE. The second does that, or else disables vendor extensions. */
bool kernel_config_reduce_memory(struct kernel_config *config, const struct error *cause);
bool kernel_config_fall_back(struct kernel_config *config, const struct error *cause);

/* Fills `plan`, with defaults in place of zeros and no preamble. Sets `max_count` to the largest launch, in hashes,
 * that fits in memory. */
[[nodiscard]] bool kernel_config_create_plan(const struct kernel_config *config, struct kernel_plan *plan,
					     size_t *max_count, struct error *error);

/* Returns the complete OpenCL source, which the caller frees, or NULL. Line 1 is a comment with the build options. */
[[nodiscard]] char *kernel_config_generate_source(const struct kernel_config *config, struct error *error);

/* Writes the embedded file `name` with its #include lines expanded. */
void write_kernel_file(FILE *out, const char *name);

#endif
