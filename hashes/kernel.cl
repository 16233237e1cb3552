/* The arguments and helper functions common to all kernels. kernel.h is the host side of this interface.
 *
 * The host defines either JOB_HASH or JOB_SEARCH, and may define JOB_ROLLING with JOB_SEARCH. */
#ifndef ASSAY_HASHES_KERNEL_CL
#define ASSAY_HASHES_KERNEL_CL

#include "hashes/lane.h"

#define WORK_HEADER 0
#define WORK_THRESHOLD 20
#define WORK_PREPARED 24
#define HITS_MAX 62

/* A kernel with lookup tables may predefine this as `__global const`: if a kernel has a __constant argument,
 * NVIDIA's compiler reads every __constant table as global memory. */
#ifndef WORK_SPACE
#define WORK_SPACE __constant
#endif

/* The arguments of every stage:
 *
 *   headers      JOB_HASH: 20 little-endian words per hash
 *   work         JOB_SEARCH: the header, the threshold and the algorithm's precomputed data
 *   output       JOB_HASH: 8 digest words per hash. JOB_SEARCH: a zeroed struct hits
 *   state        per-hash data passed between stages
 *   scratch      the memory-hard working set
 *   count        hashes in this launch; a work-item beyond `count` must not write `output`
 *   first_nonce  JOB_SEARCH: the nonce of hash 0
 *   pass         the index of this launch among the `pass_count` that compute the same hashes; see kernel.h */
#define KERNEL_ARGUMENTS                                                                                       \
	__global const uint *restrict headers, WORK_SPACE uint *restrict work, __global uint *restrict output, \
		__global uint *restrict state, __global uint *restrict scratch, uint count, uint first_nonce,  \
		uint pass, uint pass_count
#define KERNEL_PARAMETERS headers, work, output, state, scratch, count, first_nonce, pass, pass_count

struct step_range {
	uint begin, end;
};

/* Returns the half-open range of a hash's `step_count` steps that `pass` executes. */
LANE_FN struct step_range get_pass_range(uint step_count, uint pass, uint pass_count)
{
	struct step_range range = {(ulong)step_count * pass / pass_count, (ulong)step_count * (pass + 1) / pass_count};

	return range;
}

LANE_FN void record_hit(__global uint *output, uint version, uint nonce)
{
	uint slot = atomic_inc(output);

	if (slot < HITS_MAX) {
		output[2 + 2 * slot] = version;
		output[3 + 2 * slot] = nonce;
	}
}

/* Loads the header of hash `index`. With JOB_HASH, an `index` of `count` or more loads the last header. */
LANE_FN void load_header(uint header[20], uint index, KERNEL_ARGUMENTS)
{
	UNROLL
	for (int i = 0; i < 20; i++)
#ifdef JOB_HASH
		header[i] = headers[20 * (size_t)min(index, count - 1) + i];
#else
		header[i] = i == 19 ? first_nonce + index : work[WORK_HEADER + i];
#endif
}

/* Stores `digest`, or compares it with the threshold. A search reads only word 7, so the compiler eliminates the
 * code that only the other words depend on. */
LANE_FN void finish_hash(const uint digest[8], uint index, KERNEL_ARGUMENTS)
{
	if (index >= count)
		return;
#ifdef JOB_HASH
	UNROLL
	for (int i = 0; i < 8; i++)
		output[8 * (size_t)index + i] = digest[i];
#else
	if (digest[7] <= work[WORK_THRESHOLD])
		record_hit(output, work[WORK_HEADER], first_nonce + index);
#endif
}

#endif
