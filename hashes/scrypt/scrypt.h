/* Declarations private to scrypt/. A descriptor's `parameters` points to N, as a uint32_t. */
#ifndef ASSAY_HASHES_SCRYPT_SCRYPT_H
#define ASSAY_HASHES_SCRYPT_SCRYPT_H

#include "hashes/kernel.h"

enum { SCRYPT_BLOCK_BYTES = 128 };

/* Returns N, the number of blocks in one hash's table V. */
static inline uint32_t scrypt_get_block_count(const struct algorithm *algorithm)
{
	return *(const uint32_t *)algorithm->parameters;
}

DECLARE_PATH_SYMBOLS(struct cpu_implementation, scrypt);
extern const struct kernel_implementation scrypt_kernels;

#endif
