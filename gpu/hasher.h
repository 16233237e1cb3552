/* Hashes batches of headers on a device, one batch at a time, and appends a known-answer header to each.
 * One thread owns a hasher. Several hashers on one device overlap their copies with each other's kernels. */
#ifndef ASSAY_GPU_HASHER_H
#define ASSAY_GPU_HASHER_H

#include "gpu/context.h"

/* Returns the batch size beyond which throughput stops rising, or 0 on failure. Calls no driver. */
[[nodiscard]] size_t hasher_get_max_batch_size(const struct kernel_config *config, struct error *error);

/* Builds the kernel and runs a known-answer test on `capacity` headers, at most hasher_get_max_batch_size().
 * Returns NULL on failure. Borrows `context`. */
[[nodiscard]] struct hasher *hasher_create(struct gpu_context *context, const struct kernel_config *config,
					   size_t capacity, struct error *error);
void hasher_free(struct hasher *hasher); /* `hasher` may be NULL */

/* The input and output of hasher_run_batch: arrays of `capacity` elements that the hasher owns. */
struct header *hasher_get_headers(struct hasher *hasher);
const struct digest *hasher_get_digests(struct hasher *hasher);

enum hasher_result {
	HASHER_OK,
	HASHER_MISMATCH, /* the known answer was wrong; discard the digests */
	HASHER_FAILED,   /* the driver returned an error; free the hasher */
};

/* Blocks until the batch is complete, with no timeout. */
[[nodiscard]] enum hasher_result hasher_run_batch(struct hasher *hasher, size_t count, struct error *error);

double hasher_estimate_seconds(const struct hasher *hasher, size_t count); /* from the self-test's timings */

#endif
