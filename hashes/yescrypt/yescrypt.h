/* Declarations private to yescrypt/. A descriptor's `parameters` points to its struct yescrypt_parameters. */
#ifndef ASSAY_HASHES_YESCRYPT_YESCRYPT_H
#define ASSAY_HASHES_YESCRYPT_YESCRYPT_H

#include "hashes/kernel.h"
#include "hashes/yescrypt/salt_message.h"
#include "hashes/yescrypt/variant.h"

struct yescrypt_parameters {
	struct yescrypt_variant variant;
	const char *salt;                 /* YESPOWER's personalization string; may be NULL */
	struct salt_message salt_message; /* the same, for the optimized paths */
};

static inline const struct yescrypt_variant *yescrypt_get_variant(const struct algorithm *algorithm)
{
	return &((const struct yescrypt_parameters *)algorithm->parameters)->variant;
}

/* Returns the size of one hash's array and S-boxes. */
static inline size_t yescrypt_get_scratch_bytes(const struct yescrypt_variant *variant)
{
	return ((size_t)yescrypt_count_array_rows(variant) + yescrypt_count_all_sbox_rows(variant->version)) *
	       ROW_BYTES;
}

void yescrypt_compute_reference(const struct algorithm *algorithm, struct digest *digest, const struct header *header);

/* Returns `base` with the parameters in `argument`, N:R[:PERSONALIZATION], or nullptr with `error` set. */
const struct algorithm *yescrypt_find_custom(const struct algorithm *base, const char *argument, struct error *error);

DECLARE_PATH_SYMBOLS(struct cpu_implementation, yescrypt);
DECLARE_PATH_SYMBOLS(struct cpu_implementation, yespower);
extern const struct kernel_implementation yescrypt_kernels, yespower_kernels;

#endif
