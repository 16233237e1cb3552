/* Finds the fastest tuning values for a search by measurement, and caches them per device and driver.
 * Thread-safe. Tuning blocks for up to about a minute and logs its progress. */
#ifndef ASSAY_GPU_TUNER_H
#define ASSAY_GPU_TUNER_H

#include "gpu/searcher.h"

enum tuning_mode {
	TUNE_NEVER,     /* use the config's values and ignore the cache */
	TUNE_IF_NEEDED, /* use cached values; on a miss, tune a GPU, and use the config's values on any other device */
	TUNE_ALWAYS,
};

struct tuner_options {
	enum tuning_mode mode;
	bool (*begin_candidate)(void *context); /* optional; called before each build, and false cancels tuning */
	void *context;
};

/* Like gpu_searcher_create, with tuned values for the parameters that are not pinned. */
[[nodiscard]] struct gpu_searcher *tuner_create_searcher(struct gpu_context *context,
							 const struct kernel_config *config,
							 const struct tuner_options *options, struct error *error);

/* Copies the cached values for KERNEL_SEARCH, if any, into a KERNEL_HASH `config` that supports them. */
void tuner_apply_search_values(struct kernel_config *config);

#endif
