/* Algorithm descriptors. An algorithm maps an 80-byte header, in wire order, to a 32-byte little-endian digest. Code
 * outside hashes/ reads descriptor fields and never compares algorithm names.
 *
 * A descriptor is immutable and valid until the process exits, so any thread may use one, and two may be compared by
 * address. Hashing performs no I/O and does not allocate: the caller supplies the scratch buffer. */
#ifndef ASSAY_HASHES_ALGORITHM_H
#define ASSAY_HASHES_ALGORITHM_H

#include <stddef.h>

#include "base/error.h"
#include "base/types.h"
#include "hashes/cpu.h"

struct algorithm;
struct kernel_implementation;

/* The input of a nonce search over one header. A hit is a nonce whose digest's most significant 32 bits are at most
 * `threshold`. The caller rehashes each hit and compares it with the full target. */
struct search {
	struct header header;
	uint32_t threshold;
	uint32_t version_mask; /* header version bits that the search may roll; it may roll none */
};

enum { HITS_MAX = 62 };

/* The output of a search. The layout must match record_hit in kernel.cl. */
struct hits {
	uint32_t found_count;   /* may exceed HITS_MAX; only the first HITS_MAX hits are stored */
	uint32_t aborted_count; /* nonces abandoned by an early abort (dynamo/early_abort.c) */
	struct hit {
		uint32_t version, nonce;
	} entries[HITS_MAX];
};

/* One algorithm compiled for one CPU path. The functions are thread-safe, given one `scratch` buffer per thread.
 * `scratch` is 64-byte aligned and need not be initialized. */
struct cpu_implementation {
	size_t batch_size; /* the batch size with the lowest cost per hash */

	/* Returns the scratch size for `count` hashes in one call, which is constant from the batch size upward.
	 * nullptr if the algorithm needs no scratch buffer. */
	size_t (*get_scratch_bytes)(const struct algorithm *algorithm, size_t count);

	/* Writes the digests of `count` headers. Accepts any `count`, and minimizes latency for a small one. */
	void (*hash_headers)(const struct algorithm *algorithm, struct digest *digests, const struct header *headers,
			     size_t count, void *scratch);

	/* Searches `count` nonces from `first_nonce`, appends to `hits`, and returns the number of hashes completed.
	 * nullptr if hashing whole headers is equally fast. Call it through algorithm_search. */
	uint64_t (*search_nonces)(const struct algorithm *algorithm, struct hits *hits,
				  const struct search *search_nonces, uint32_t first_nonce, uint32_t count,
				  void *scratch);
};

/* A test vector. Both strings are hex, in memory byte order. */
struct known_answer {
	const char *header, *digest;
};

struct algorithm {
	const char *name;
	double share_scale;      /* Stratum difficulty divided by Bitcoin difficulty, for the same target */
	double start_difficulty; /* initial share difficulty for this algorithm's typical hardware */
	const void *parameters;  /* private to the algorithm family */

	bool has_version_rolling;  /* its miners and pools negotiate BIP 310 version rolling */
	bool has_firmware_minimum; /* the minimum share difficulty of a known firmware applies */

	const struct cpu_implementation *cpu[CPU_PATH_COUNT];
	const struct kernel_implementation *kernels;

	/* The reference implementation, which shares no round code with the optimized paths. It may allocate. */
	void (*compute_reference)(const struct algorithm *algorithm, struct digest *digest,
				  const struct header *header);

	/* The self-test that a device must pass before use. If omitted, the reference implementation computes one. */
	struct known_answer known_answer;

	/* Returns the descriptor for `name:ARGUMENT`, or nullptr with `error` set. */
	const struct algorithm *(*find_by_argument)(const char *argument, struct error *error);

	/* Set only for an algorithm whose program the blockchain can replace. `program` is this descriptor's
	 * canonical program text, with a newline after each line. The function returns the descriptor for `text`, or
	 * nullptr with `error` set. */
	const char *program;
	const struct algorithm *(*load_program)(const char *text, struct error *error);

	/* Returns the descriptor that mainnet uses for a header whose timestamp is `time`, in Unix seconds. */
	const struct algorithm *(*find_by_time)(uint32_t time);
};

enum { ALGORITHM_COUNT = 12 };
extern const struct algorithm *const algorithms[ALGORITHM_COUNT];

/* Looks up `name`, ignoring case. Returns nullptr, with `error` set, if there is no such algorithm. */
const struct algorithm *algorithm_find(const char *name, struct error *error);

size_t algorithm_get_scratch_bytes(const struct algorithm *algorithm, enum cpu_path path, size_t count);

/* Searches on `path`, as the descriptor's search function does. `scratch` must be sized for `count` hashes. */
uint64_t algorithm_search(const struct algorithm *algorithm, enum cpu_path path, struct hits *hits,
			  const struct search *search, uint32_t first_nonce, uint32_t count, void *scratch);

static inline void hits_add(struct hits *hits, uint32_t version, uint32_t nonce)
{
	if (hits->found_count < HITS_MAX)
		hits->entries[hits->found_count] = (struct hit){version, nonce};
	hits->found_count++;
}

/* Returns the most significant 32 bits. */
static inline uint32_t digest_get_high_word(const struct digest *digest)
{
	return load_le32(digest->bytes + 28);
}

#endif
