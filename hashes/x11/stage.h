/* Stages: the 512-bit hash functions of an X-chain. Each replaces a union hash512, the previous stage's output, with
 * its digest. All functions are thread-safe.
 *
 *   NAME.h        the round functions, over lanes, for C and OpenCL
 *   NAME.lanes.c  the implementation for each CPU path
 *   NAME.c        the descriptor, and a reference implementation that follows the specification
 *   NAME.cl       a GPU-specific implementation, where one is needed
 *
 * A work-item holds one hash. The descriptor's kernel_file defines one function, according to word_size:
 *
 *   STAGE_WORDS32  void NAME_hash(lane32 hash[16])
 *   STAGE_WORDS64  void NAME_hash(lane64 hash[8])
 *   with a table   void NAME_hash(lane32 hash[16], __local const uint *table), and likewise over lane64
 *
 * Words are little-endian. All stages are compiled into one OpenCL program, so every name in these files has the
 * stage's name as a prefix. A search reads only bytes 28 to 31 of the last hash: peel the last round from its loop,
 * and the compiler eliminates the rest of that round. */
#ifndef ASSAY_HASHES_X11_STAGE_H
#define ASSAY_HASHES_X11_STAGE_H

#include <stddef.h>

#include "base/types.h"
#include "hashes/cpu.h"

union hash512 {
	alignas(64) uint8_t bytes[64];
	uint32_t words32[16]; /* every CPU path is little-endian */
	uint64_t words64[8];
};

/* The length of a hash512 array is a multiple of this. A stage may read and overwrite the elements from `count` up
 * to the next multiple. */
enum { HASH512_BATCH_MULTIPLE = 16 };

/* One stage on one CPU path. `count` is at least 1; minimize latency for a small `count`. */
struct chain_stage_implementation {
	void (*hash_batch)(union hash512 *hashes, size_t count);
	void (*hash_high_words)(union hash512 *hashes, size_t count); /* computes only words32[7]; optional */
};

/* BLAKE precedes the stages of every chain, and hashes the headers. */
struct blake_implementation {
	void (*hash_batch)(union hash512 *hashes, const struct header *headers, size_t count);
};

DECLARE_PATH_SYMBOLS(struct blake_implementation, blake);
void blake_compute_reference(union hash512 *hash, const struct header *header);

enum stage_word_size { STAGE_WORDS32, STAGE_WORDS64 };

struct chain_stage {
	const char *name;
	void (*compute_reference)(union hash512 *hash);
	const struct chain_stage_implementation *cpu[CPU_PATH_COUNT];

	const char *kernel_file;
	enum stage_word_size word_size;

	/* The name of a lookup table in local memory, which stages may share. With this name as TABLE, kernel_file
	 * also defines
	 *
	 *   enum { TABLE_table_words = ... };            at most TABLE_BYTES_MAX bytes, which is at least 16 KiB
	 *   void TABLE_table_fill(__local uint *table)   called by every work-item of a work-group, before a barrier
	 *
	 * Adjacent stages can share a kernel if their tables fit in local memory together. */
	const char *table;
	size_t table_bytes; /* 0 means all available local memory, up to 32 KiB */
};

#endif
