/* The types that the engine's interface shares with its implementation. */
#ifndef ASSAY_ENGINE_TYPES_H
#define ASSAY_ENGINE_TYPES_H

#include "chain/job.h"
#include "hashes/algorithm.h"

enum { ENGINE_FOUND_NONCES_MAX = 16, ENGINE_BATCH_MAX = 4096 };

/* A local worker's solution. The CPU has verified that it meets the work's target. Integers are in host byte order. */
struct found_nonce {
	uint32_t serial; /* copied from the work, as is `difficulty` */
	double difficulty;
	uint8_t extranonce[EXTRANONCE_MAX];
	uint32_t version, ntime, nonce;
	bool is_block; /* meets block_target; the workers are idle until the next engine_set_work */
};

/* Called on the event loop thread. Pointer arguments are valid only during the call. */
struct engine_hooks {
	void *context;

	/* Called once per solution. Workers block while ENGINE_FOUND_NONCES_MAX await engine_release_nonce. */
	void (*found)(void *context, const struct found_nonce *found);
	void (*device_retired)(void *context, const char *device, const char *reason); /* optional */
};

/* The caller owns the batch and its arrays, and keeps them valid until the batch is complete. */
struct hash_batch {
	const struct algorithm *algorithm;
	size_t count; /* 1 to ENGINE_BATCH_MAX */
	const struct header *headers;
	struct digest *digests;

	/* The CPU rechecks a GPU's digest unless it meets its share target and misses block_target. After a
	 * mismatch it rehashes the whole batch. */
	const struct digest *share_targets;
	struct digest block_target;

	void (*done)(struct hash_batch *batch);
};

enum device_state { DEVICE_STARTING, DEVICE_READY, DEVICE_RETIRED };

struct device_status {
	char id[16]; /* "cpu" or "opencl:N" */
	char name[128];
	enum device_state state;
	bool validates, mines;
	uint64_t batches, validated, searched, hardware_errors; /* totals since engine_create */
	double hashes_per_second;                               /* moving average of the search rate */
	char error_message[256];                                /* the reason for the last retirement, or empty */
};

#endif
