/* The kernels of an X-chain. plan.c prepends the stages' files, and defines CHAIN_KERNELS in terms of the macros
 * below, for example:
 *
 *   STAGGERED(from_stage_08, TABLE(aes), LOAD STAGE32(cubehash_hash(words)),
 *             STAGE32(shavite_hash(words, local_aes)) STORE)
 *
 * A work-item runs a kernel's consecutive stages on one 512-bit hash held in registers, and `state` passes it to the
 * next kernel. A work-group fills and shares the lookup tables in local memory. A chain is split into several
 * kernels because its tables do not fit in local memory together. */
#include "hashes/x11/prelude.cl"

#include "hashes/x11/blake.h"

#define ENTRY(name) __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void name(KERNEL_ARGUMENTS)

#define KERNEL(name, tables, stages)                     \
	ENTRY(name)                                      \
	{                                                \
		uint hash[16], index = get_global_id(0); \
		tables;                                  \
		stages;                                  \
	}

/* Some stages are bound by arithmetic and others by local memory. In a staggered kernel each work-item loops over
 * several hashes, and half of the work-group runs one phase behind the other half, so both resources are in use at
 * once. The barrier protects no data: it keeps the work-items at the same code, to avoid instruction cache misses. */
#define STAGGERED(name, tables, first_phase, second_phase)                                                           \
	ENTRY(name)                                                                                                  \
	{                                                                                                            \
		uint hash[16] = {0}, phases = 2 * chain_count_iterations(count), phase_lag = chain_get_group_half(); \
		tables;                                                                                              \
		NO_UNROLL                                                                                            \
		for (uint step = 0; step <= phases; step++) {                                                        \
			uint phase = step - phase_lag, index = phase / 2 * get_global_size(0) + get_global_id(0);    \
                                                                                                                     \
			if (phase < phases && phase % 2 == 0) {                                                      \
				first_phase;                                                                         \
			} else if (phase < phases) {                                                                 \
				second_phase;                                                                        \
			}                                                                                            \
			barrier(CLK_LOCAL_MEM_FENCE);                                                                \
		}                                                                                                    \
	}

#define TABLE(name)                                                                 \
	__local uint local_##name[name##_table_words] __attribute__((aligned(16))); \
	name##_table_fill(local_##name);                                            \
	barrier(CLK_LOCAL_MEM_FENCE);

#define OPEN chain_hash_header(hash, index, KERNEL_PARAMETERS);
#define LOAD chain_load_hash(hash, state, index);
#define STORE chain_store_hash(state, index, hash);
#define FINISH finish_hash(hash, index, KERNEL_PARAMETERS);

#define STAGE32(call)               \
	{                           \
		uint *words = hash; \
		call;               \
	}

#define STAGE64(call)                             \
	{                                         \
		ulong words[8];                   \
		chain_join_words(words, hash, 8); \
		call;                             \
		chain_split_words(hash, words);   \
	}

/* Returns 0 in the first half of the work-group and 1 in the second. */
LANE_FN uint chain_get_group_half(void)
{
	uint group_half = 2 * get_local_id(0) >= GROUP_SIZE;

#if defined(KERNEL_NVIDIA) && GROUP_SIZE % 64 == 0
	/* A no-op that proves to the compiler that the value is warp-uniform, which keeps constants out of
	 * registers. */
	__asm("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(group_half));
#endif
	return group_half;
}

/* Returns the number of hashes per work-item in this work-group, for a launch with fewer work-items than hashes. */
LANE_FN uint chain_count_iterations(uint count)
{
	uint items = get_global_size(0), group_first = get_group_id(0) * GROUP_SIZE;

	return (count + items - 1 - group_first) / items;
}

LANE_FN void chain_join_words(ulong *wide, const uint *narrow, const int size)
{
	UNROLL
	for (int i = 0; i < size; i++)
		wide[i] = as_ulong((uint2)(narrow[2 * i], narrow[2 * i + 1]));
}

LANE_FN void chain_split_words(uint narrow[16], const ulong wide[8])
{
	UNROLL
	for (int i = 0; i < 8; i++) {
		narrow[2 * i] = as_uint2(wide[i]).x;
		narrow[2 * i + 1] = as_uint2(wide[i]).y;
	}
}

LANE_FN void chain_hash_header(uint hash[16], uint index, KERNEL_ARGUMENTS)
{
	uint header[20];
	ulong message[10], words[8];

	load_header(header, index, KERNEL_PARAMETERS);
	chain_join_words(message, header, 10);
	blake_hash(words, message);
	chain_split_words(hash, words);
}

/* A work-group's hashes are stored as four arrays of 16-byte quarters, so that accesses coalesce. */
LANE_FN __global uint4 *chain_get_quarter(__global uint *state, uint index, int quarter)
{
	return (__global uint4 *)state + (index / GROUP_SIZE * 4 + quarter) * GROUP_SIZE + index % GROUP_SIZE;
}

LANE_FN void chain_load_hash(uint hash[16], __global uint *state, uint index)
{
	UNROLL
	for (int i = 0; i < 4; i++) {
		uint4 words = *chain_get_quarter(state, index, i);

		hash[4 * i] = words.x;
		hash[4 * i + 1] = words.y;
		hash[4 * i + 2] = words.z;
		hash[4 * i + 3] = words.w;
	}
}

LANE_FN void chain_store_hash(__global uint *state, uint index, const uint hash[16])
{
	UNROLL
	for (int i = 0; i < 4; i++)
		*chain_get_quarter(state, index, i) =
			(uint4)(hash[4 * i], hash[4 * i + 1], hash[4 * i + 2], hash[4 * i + 3]);
}

CHAIN_KERNELS
