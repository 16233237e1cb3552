/* The interface through which an algorithm describes its kernels to gpu/ without calling OpenCL. kernel.cl is the
 * device side. The functions here are thread-safe.
 *
 * A launch runs a plan's stages in order on one command queue. Every stage takes KERNEL_ARGUMENTS. */
#ifndef ASSAY_HASHES_KERNEL_H
#define ASSAY_HASHES_KERNEL_H

#include "hashes/algorithm.h"

enum kernel_job {
	KERNEL_HASH,           /* independent headers in, full digests out */
	KERNEL_SEARCH,         /* a nonce range in, hits out */
	KERNEL_SEARCH_ROLLING, /* as KERNEL_SEARCH, with several header versions per nonce */
};

/* KERNEL_PLAIN selects standard OpenCL 1.2. The other dialects are also macros in the kernel source, where
 * KERNEL_NVIDIA is the compute capability times ten, at least 61. */
enum kernel_dialect { KERNEL_PLAIN, KERNEL_NVIDIA, KERNEL_AMD };

struct kernel_device {
	enum kernel_dialect dialect;
	bool is_gpu;
	unsigned capability; /* NVIDIA's compute capability times ten, or 0 */
	unsigned compute_units;
	size_t max_group_size;
	size_t local_bytes;     /* local memory per work-group */
	uint64_t scratch_bytes; /* global memory limit per launch */
};

enum { KERNEL_TUNING_PARAMS_MAX = 8, KERNEL_TUNING_VALUES_MAX = 8, KERNEL_STAGES_MAX = 24, KERNEL_WORK_WORDS = 1024 };

/* A tuning parameter. The kernel source reads its value as the macro TUNING_<NAME>. */
struct kernel_tuning_param {
	const char *name; /* lower case, as spelled in the settings */
	unsigned value_count;
	unsigned values[KERNEL_TUNING_VALUES_MAX]; /* candidates for the tuner; values[0] is the default */
};

/* One kernel entry point. It runs ceil(count * items_per_hash / hashes_per_item) work-items, rounded up to whole
 * work-groups. A factor of 0 means 1. */
struct kernel_stage {
	const char *name;
	unsigned group_size;
	unsigned items_per_hash, hashes_per_item;
	size_t max_items; /* limit before rounding, for persistent work-items that loop over hashes; 0 means none */
};

struct kernel_plan {
	const char *file;  /* embedded source file; its #include "hashes/..." lines are expanded */
	char *preamble;    /* source text that precedes `file`, or nullptr; the caller frees it */
	char options[256]; /* additional build options */
	struct kernel_stage stages[KERNEL_STAGES_MAX]; /* terminated by a null name */

	/* Buffer sizes per hash. The hash count is first rounded up to the multiple below, where 0 means 1. */
	size_t state_bytes;   /* passed between stages */
	size_t scratch_bytes; /* the memory-hard working set */
	size_t hash_count_multiple;

	size_t fixed_scratch_bytes; /* additional scratch memory, independent of the hash count */

	size_t wave;            /* hashes that fully occupy the device; launch a multiple of it */
	unsigned version_count; /* KERNEL_SEARCH_ROLLING: hashes per nonce; `count` and `wave` are then in nonces */

	/* Whether a hash may be split into several launches, or passes, so that the host can cancel it in between.
	 * Every pass runs every stage, and the stages save their progress in `state` and `scratch`. */
	bool is_multipass;
};

struct kernel_implementation {
	struct kernel_tuning_param tuning_params[KERNEL_TUNING_PARAMS_MAX]; /* terminated by a null name */
	bool rolls_versions;

	/* Fills the zeroed `plan`, given one value per tuning parameter. Returns false if `device` does not support
	 * the values. It must accept the default values on any device, adjusting the stages as necessary. */
	bool (*build_plan)(const struct algorithm *algorithm, struct kernel_plan *build_plan, enum kernel_job job,
			   const struct kernel_device *device, const unsigned tuning_values[]);

	/* Writes a search's nonce-independent data, such as a midstate, from work[WORK_PREPARED]. May be nullptr. */
	void (*prepare_work)(const struct algorithm *algorithm, uint32_t work[KERNEL_WORK_WORDS],
			     const struct search *search, const struct kernel_plan *build_plan);
};

/* Word offsets in `work`. */
enum { WORK_HEADER = 0, WORK_THRESHOLD = 20, WORK_PREPARED = 24 };

#endif
