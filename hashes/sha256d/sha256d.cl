/* sha256d's kernels. A work-item hashes one header (JOB_HASH), or one nonce under every rolled version (JOB_SEARCH),
 * so that the versions share the nonce's message schedule. All state is in registers, and the work-items of a
 * work-group are independent. */
#define WORK_SPACE __global const
#include "hashes/kernel.cl"
#include "hashes/sha256d/header.h"
#include "hashes/sha256d/search.h"

#ifdef JOB_HASH

__kernel void sha256d(KERNEL_ARGUMENTS)
{
	uint index = get_global_id(0), header[20], digest[8];

	load_header(header, index, KERNEL_PARAMETERS);
	sha256d_hash_header(digest, header);
	finish_hash(digest, index, KERNEL_PARAMETERS);
}

#else

#ifdef JOB_ROLLING
#define VERSIONS SHA256D_VERSIONS_MAX
#else
#define VERSIONS 1
#endif

__kernel void sha256d(KERNEL_ARGUMENTS)
{
	WORK_SPACE struct sha256d_work *prepared = (WORK_SPACE struct sha256d_work *)(work + WORK_PREPARED);
	struct sha256d_fixed_schedule fixed = prepared->fixed;
	uint index = get_global_id(0), schedule[64];

	if (index >= count)
		return;
	sha256d_expand_schedule(schedule, &fixed, first_nonce + index);
	NO_UNROLL
	for (int i = 0; i < VERSIONS; i++) {
		struct sha256d_midstate midstate = prepared->midstates[i];
		uint high_word;

		sha256d_compute_high_words(&high_word, &midstate, 1, schedule);
		if (high_word <= prepared->threshold)
			record_hit(output, prepared->midstates[i].version, first_nonce + index);
	}
}

#endif
