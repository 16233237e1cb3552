/* Declarations private to dynamo/. A descriptor's `parameters` points to its struct dynamo_program. */
#ifndef ASSAY_HASHES_DYNAMO_DYNAMO_H
#define ASSAY_HASHES_DYNAMO_DYNAMO_H

#include "hashes/dynamo/program.h"
#include "hashes/kernel.h"

struct dynamo_vm;

/* Replaces the state of each of `count` VMs, at most DYNAMO_BATCH_SIZE, with its SHA-256. */
typedef void (*rehash_function)(struct dynamo_vm *vms, size_t count);

/* Returns a descriptor that borrows `program`, which must outlive it. load_program returns permanent descriptors. */
struct algorithm dynamo_make_descriptor(const struct dynamo_program *program);

void dynamo_compute_reference(const struct algorithm *algorithm, struct digest *digest, const struct header *header);

DECLARE_PATH_SYMBOLS(rehash_function, dynamo_rehash_batch);
DECLARE_PATH_SYMBOLS(struct cpu_implementation, dynamo);
extern const struct kernel_implementation dynamo_kernels;
extern const struct algorithm algorithm_dynamo;

/* VMs that run concurrently: the lane count of a vector, which also saturates SHA-NI. */
#if defined(__AVX512F__)
#define DYNAMO_BATCH_SIZE 16
#elif defined(__AVX2__)
#define DYNAMO_BATCH_SIZE 8
#elif defined(LANES_NEON)
#define DYNAMO_BATCH_SIZE 4
#else
#define DYNAMO_BATCH_SIZE 1
#endif

#endif
