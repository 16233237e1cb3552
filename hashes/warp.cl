/* NVIDIA warp primitives. Their portable fallbacks make no assumption about work-item scheduling. */
#ifndef ASSAY_HASHES_WARP_CL
#define ASSAY_HASHES_WARP_CL

#include "hashes/lane.h"

/* Reconverges a divergent warp. Other devices reconverge implicitly. */
LANE_FN void warp_reconverge(void)
{
#ifdef KERNEL_NVIDIA
	__asm__ volatile("bar.warp.sync 0xffffffff;" : : : "memory");
#endif
}

/* An instruction scheduling barrier. NVIDIA's assembler reorders across everything else, including barriers, without
 * regard to load latency. The instruction only increments a profiler counter. */
LANE_FN void prevent_reordering(void)
{
#ifdef KERNEL_NVIDIA
	__asm__ volatile("pmevent 0;" : : : "memory");
#endif
}

#ifdef KERNEL_NVIDIA
/* Returns the `word` of work-item `source_lane` in this warp. There is no portable fallback; callers provide one. */
LANE_FN uint warp_shuffle_word(uint source_lane, uint word)
{
	__asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(word) : "r"(source_lane));
	return word;
}
#endif

/* Returns whether `predicate` holds in any work-item of the warp, all of which must call this. The fallback treats
 * each work-item as its own warp. */
LANE_FN bool warp_vote_any(bool predicate)
{
#ifdef KERNEL_NVIDIA
	uint votes;

	__asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }"
			 : "=r"(votes)
			 : "r"((uint)predicate));
	return votes;
#else
	return predicate;
#endif
}

/* As warp_vote_any, but the fallback conservatively returns true. */
LANE_FN bool warp_vote_any_or_true(bool predicate)
{
#ifdef KERNEL_NVIDIA
	return warp_vote_any(predicate);
#else
	return true;
#endif
}

/* A barrier among at most 32 aligned, consecutive work-items. The fallback is a work-group barrier, so every
 * work-item must reach it. */
LANE_FN void warp_barrier(void)
{
#ifdef KERNEL_NVIDIA
	warp_reconverge();
#else
	barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

#endif
