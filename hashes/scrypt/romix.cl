/* scrypt's ROMix on a GPU. One work-item computes one hash, with its block in registers. N is BLOCKS, and a
 * work-group has GROUP work-items.
 *
 * Global memory is fastest when eight consecutive work-items, a lane group, transfer one whole block at 16 bytes
 * each. Each block therefore passes through its owner's row of local memory, and a lane group transfers its eight
 * rows in sequence.
 *
 * The lookup gap: of every 32 entries of V, the table stores KEEP, evenly spaced, one per slot. The others are
 * recomputed from the preceding stored entry, which trades memory and bandwidth for arithmetic. */
#ifndef ASSAY_HASHES_SCRYPT_ROMIX_CL
#define ASSAY_HASHES_SCRYPT_ROMIX_CL

#include "hashes/scrypt/salsa.h"

#define LANE_GROUP_SIZE 8
#define KEEPS_ALL (KEEP / 32)
#define SLOTS ((BLOCKS * KEEP + 31) / 32)
#define NO_SLOT 0xffffffffU

struct romix_exchange {
	uint4 rows[GROUP][LANE_GROUP_SIZE + 1]; /* padded to avoid bank conflicts */
	uint requested_slots[GROUP];            /* the slot to load into each row */
	uint finished_count;
};

LANE_FN uint get_preceding_slot(uint entry)
{
	return entry * KEEP / 32;
}

LANE_FN uint get_slot_entry(uint slot)
{
	return min((slot * 32 + KEEP - 1) / KEEP, (uint)BLOCKS);
}

LANE_FN uint4 get_block_part(const uint block[32], int part)
{
	return (uint4)(block[4 * part], block[4 * part + 1], block[4 * part + 2], block[4 * part + 3]);
}

/* Returns this work-item's 16 bytes of the block that work-item `lane` of its lane group stores in `slot`. */
LANE_FN __global uint4 *get_table_part(__global uint *scratch, uint slot, int lane)
{
	__global uint4 *own =
		(__global uint4 *)scratch + get_group_id(0) * SLOTS * LANE_GROUP_SIZE * GROUP + get_local_id(0);

	return own + slot * LANE_GROUP_SIZE * GROUP + lane * GROUP;
}

/* Returns the same 16 bytes in the exchange row of work-item `lane`. */
LANE_FN __local uint4 *get_row_part(__local struct romix_exchange *exchange, int lane)
{
	uint local_id = get_local_id(0), index = local_id % LANE_GROUP_SIZE;

	return &exchange->rows[local_id - index][index] + lane * (LANE_GROUP_SIZE + 1);
}

LANE_FN void romix_fill_table(uint block[32], __global uint *scratch, __local struct romix_exchange *exchange,
			      struct step_range slots)
{
	NO_UNROLL
	for (uint slot = slots.begin; slot < slots.end; slot++) {
		UNROLL
		for (int part = 0; part < LANE_GROUP_SIZE; part++)
			exchange->rows[get_local_id(0)][part] = get_block_part(block, part);
		barrier(CLK_LOCAL_MEM_FENCE);
		UNROLL
		for (int lane = 0; lane < LANE_GROUP_SIZE; lane++)
			*get_table_part(scratch, slot, lane) = *get_row_part(exchange, lane);
		barrier(CLK_LOCAL_MEM_FENCE);
		NO_UNROLL
		for (uint remaining = KEEPS_ALL ? 1 : get_slot_entry(slot + 1) - get_slot_entry(slot); remaining;
		     remaining--)
			salsa_block_mix(block);
	}
}

LANE_FN bool is_requested(uint slot)
{
	return KEEPS_ALL | (slot != NO_SLOT);
}

/* All eight loads should be in flight together. NVIDIA's compiler serializes them to save registers; asynchronous
 * copies, available since Ampere, use none. */
LANE_FN void fetch_rows(__local struct romix_exchange *exchange, __global uint *scratch,
			const uint slots[LANE_GROUP_SIZE])
{
#if KERNEL_NVIDIA >= 80
	UNROLL
	for (int lane = 0; lane < LANE_GROUP_SIZE; lane++) {
		uint to = (size_t)get_row_part(exchange, lane);
		__global uint4 *from = get_table_part(scratch, slots[lane], lane);

		if (is_requested(slots[lane]))
			__asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(to), "l"(from) : "memory");
	}
	__asm__ volatile("cp.async.wait_all;" : : : "memory");
#else
	uint4 parts[LANE_GROUP_SIZE];

	UNROLL
	for (int lane = 0; lane < LANE_GROUP_SIZE; lane++)
		parts[lane] = is_requested(slots[lane]) ? *get_table_part(scratch, slots[lane], lane) : 0;
	UNROLL
	for (int lane = 0; lane < LANE_GROUP_SIZE; lane++)
		if (is_requested(slots[lane]))
			*get_row_part(exchange, lane) = parts[lane];
#endif
}

/* Every work-item of the work-group must call this. Returns the number that have finished, which is uniform. */
LANE_FN uint fetch_row(__local struct romix_exchange *exchange, __global uint *scratch, uint slot)
{
	uint local_id = get_local_id(0), slots[LANE_GROUP_SIZE];

	exchange->requested_slots[local_id] = slot;
	barrier(CLK_LOCAL_MEM_FENCE);

	uint finished_count = exchange->finished_count;

	UNROLL
	for (int lane = 0; lane < LANE_GROUP_SIZE; lane++)
		slots[lane] = exchange->requested_slots[local_id - local_id % LANE_GROUP_SIZE + lane];
	fetch_rows(exchange, scratch, slots);
	barrier(CLK_LOCAL_MEM_FENCE);
	return finished_count;
}

/* XORs `row` into `block`, or swaps the two. */
LANE_FN void merge_row(uint block[32], __local uint4 *row, bool swap)
{
	uint keep_mask = swap ? 0 : ~0U;

	UNROLL
	for (int part = 0; part < LANE_GROUP_SIZE; part++) {
		uint4 own = get_block_part(block, part), next = (own & keep_mask) ^ row[part];

		if (swap)
			row[part] = own;
		block[4 * part] = next.x;
		block[4 * part + 1] = next.y;
		block[4 * part + 2] = next.z;
		block[4 * part + 3] = next.w;
	}
}

/* Every work-item runs one BlockMix per iteration, so none stalls while another recomputes an entry. While it
 * recomputes, a work-item has the entry in registers, with recompute_count BlockMix calls remaining, and its own
 * block in its exchange row. */
LANE_FN void romix_read_table(uint block[32], __global uint *scratch, __local struct romix_exchange *exchange,
			      uint remaining_reads)
{
	uint recompute_count = 0, finished_count = 0;

	if (get_local_id(0) == 0)
		exchange->finished_count = remaining_reads ? 0 : GROUP;
	NO_UNROLL
	while (KEEPS_ALL ? remaining_reads > 0 : finished_count < GROUP) {
		uint entry = block[16] % BLOCKS, slot = get_preceding_slot(entry);
		bool fetches = KEEPS_ALL | (remaining_reads && !recompute_count);

		finished_count = fetch_row(exchange, scratch, fetches ? slot : NO_SLOT);
		if (remaining_reads) {
			recompute_count = fetches ? entry - get_slot_entry(slot) : recompute_count - 1;
			if ((KEEP >= 16) | fetches | !recompute_count) /* with KEEP >= 16, recompute_count <= 1 */
				merge_row(block, exchange->rows[get_local_id(0)], fetches && recompute_count);
			salsa_block_mix(block);
			remaining_reads -= !recompute_count;
			if (!KEEPS_ALL && !remaining_reads)
				atomic_inc(&exchange->finished_count);
		}
	}
}

#endif
