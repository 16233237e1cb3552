/* One device's OpenCL context and the programs built in it. Threads may share a context. */
#ifndef ASSAY_GPU_CONTEXT_H
#define ASSAY_GPU_CONTEXT_H

#include "gpu/kernel_config.h"

struct gpu_context *gpu_context_create(void);       /* calls no driver; the first build binds it to a device */
void gpu_context_free(struct gpu_context *context); /* `context` may be NULL */

/* Returns the program for `config` from memory, the disk cache or the compiler; the caller must release it.
 * Returns NULL on failure. The compiler's output is logged on failure, or always if ASSAY_BUILD_LOG is set. */
[[nodiscard]] cl_program gpu_build_program(struct gpu_context *context, const struct kernel_config *config,
					   struct error *error);

#endif
