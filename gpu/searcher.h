/* A searcher on an OpenCL device. One thread owns it.
 *
 * The next launch is enqueued when the current one is half complete, so the device never idles and stale work is
 * bounded. A scan is one launch, or several passes if one launch would take too long. */
#ifndef ASSAY_GPU_SEARCHER_H
#define ASSAY_GPU_SEARCHER_H

#include "gpu/nonce_scan.h"
#include "gpu/pipeline.h"

struct gpu_searcher {
	struct searcher searcher;
	struct pipeline pipeline;
	unsigned pass_count;                                 /* per scan */
	double stage_seconds[KERNEL_STAGES_MAX], hash_count; /* totals since gpu_searcher_set_waves */
};

/* Builds the kernel, sizes its launches and runs a self-test. Returns NULL on failure. Borrows `context`. */
[[nodiscard]] struct gpu_searcher *gpu_searcher_create(struct gpu_context *context, const struct kernel_config *config,
						       struct error *error);
void gpu_searcher_free(struct gpu_searcher *gpu); /* `gpu` may be NULL */

/* Resizes launches. Unless the parameter is pinned, `waves` is only an upper limit (0 for none), because another
 * program of the same algorithm may be slower. Stores the resulting value in the pipeline's config. */
[[nodiscard]] bool gpu_searcher_set_waves(struct gpu_searcher *gpu, unsigned waves, struct error *error);

/* Returns the fastest search job for work that allows rolling the bits of `version_mask`. */
enum kernel_job select_search_job(const struct algorithm *algorithm, uint32_t version_mask);
uint32_t get_timing_version_mask(enum kernel_job job); /* the mask for self-tests and benchmarks of `job` */

#endif
