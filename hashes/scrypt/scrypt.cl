/* scrypt's kernels. Global memory has more bandwidth when it is only written or only read, so each of ROMix's two
 * loops is a separate stage. In both, a work-item computes one hash, and a work-group shares the local memory
 * through which it coalesces table accesses; see romix.cl. */
#define WORK_SPACE __global const
#include "hashes/kernel.cl"
#include "hashes/scrypt/pbkdf2.h"
#include "hashes/scrypt/romix.cl"

struct scrypt_hash_state {
	uint block[32];
	struct hmac_state hmac;
};

/* Passes divide the two loops, in order, by estimated cost. */
#define READ_COST ((32 / KEEP + 1) / 2)
#define TOTAL_COST (BLOCKS + BLOCKS * READ_COST)

LANE_FN uint count_slots_within(uint cost)
{
	return cost < BLOCKS ? get_preceding_slot(cost) : SLOTS;
}

LANE_FN uint count_reads_within(uint cost)
{
	return sub_sat(cost, (uint)BLOCKS) / READ_COST;
}

LANE_FN __global struct scrypt_hash_state *get_item_state(__global uint *state)
{
	return (__global struct scrypt_hash_state *)state + get_global_id(0);
}

LANE_FN void load_block(uint block[32], __global const struct scrypt_hash_state *saved)
{
	UNROLL
	for (int i = 0; i < 32; i++)
		block[i] = saved->block[i];
}

LANE_FN void store_block(__global struct scrypt_hash_state *saved, const uint block[32])
{
	UNROLL
	for (int i = 0; i < 32; i++)
		saved->block[i] = block[i];
}

/* The prehash and ROMix's first loop, which writes the table V. */
__kernel void scrypt_fill(KERNEL_ARGUMENTS)
{
	__local struct romix_exchange exchange;
	struct step_range cost = get_pass_range(TOTAL_COST, pass, pass_count);
	struct step_range slots = {count_slots_within(cost.begin), count_slots_within(cost.end)};
	uint header[20], block[32];
	struct hmac_state hmac;

	if (pass == 0) {
		load_header(header, get_global_id(0), KERNEL_PARAMETERS);
		scrypt_prehash(&hmac, block, header);
		get_item_state(state)->hmac = hmac;
	} else {
		load_block(block, get_item_state(state));
	}
	romix_fill_table(block, scratch, &exchange, slots);
	store_block(get_item_state(state), block);
}

/* ROMix's second loop, which reads V at data-dependent indices, and the posthash. */
__kernel void scrypt_visit(KERNEL_ARGUMENTS)
{
	__local struct romix_exchange exchange;
	struct step_range cost = get_pass_range(TOTAL_COST, pass, pass_count);
	uint block[32], digest[8];

	load_block(block, get_item_state(state));
	romix_read_table(block, scratch, &exchange, count_reads_within(cost.end) - count_reads_within(cost.begin));
	if (pass < pass_count - 1) {
		store_block(get_item_state(state), block);
		return;
	}

	struct hmac_state hmac = get_item_state(state)->hmac;

	scrypt_posthash(&hmac, digest, block);
	finish_hash(digest, get_global_id(0), KERNEL_PARAMETERS);
}
