/* pwxform for one work-item of a lane group, with the S-boxes in local memory. Included by lane_group.cl.
 *
 * Local memory serves eight consecutive work-items at once if they read different 16-byte columns of its 128-byte
 * lines. Each S-box of a subgroup therefore occupies one column, and consecutive work-items process the same row of
 * different hashes. */
#include "hashes/imad.h"

#define COLUMNS (SLOT_COUNT > 1 ? 8 : 1)
#define SBOX_COUNT (VERSION == YESPOWER ? 3 : 2)
#define SBOX_ROWS (VERSION == YESPOWER ? 2048 : 256)
#define BANDS ((SUBGROUP_COUNT * SUBGROUP_HASHES * SBOX_COUNT + COLUMNS - 1) / COLUMNS) /* of interleaved S-boxes */

/* S-boxes are assigned to columns round-robin, so no two that a subgroup reads together share a column. An unused
 * hash slot reads another hash's S-box, in a column that its subgroup does not use. */
LANE_FN __local row *get_local_sbox(__local row *sboxes, uint hash_slot, uint sbox_index)
{
	uint index = (get_local_id(0) / SUBGROUP_ITEMS * SBOX_COUNT + sbox_index) * SUBGROUP_HASHES + hash_slot;

	return sboxes + index / COLUMNS % BANDS * COLUMNS * SBOX_ROWS + index % COLUMNS;
}

struct lane_sboxes {
	__local row *s0, *s1, *s2;
	uint write_index;
};

LANE_FN struct lane_sboxes get_lane_sboxes_after(uint subblocks, __local row *all, uint hash_slot)
{
	struct lane_sboxes sboxes = {get_local_sbox(all, hash_slot, pwxform_get_sbox_index(0, subblocks)),
				     get_local_sbox(all, hash_slot, pwxform_get_sbox_index(1, subblocks)),
				     get_local_sbox(all, hash_slot, pwxform_get_sbox_index(2, subblocks)),
				     pwxform_get_write_index(subblocks)};

	return sboxes;
}

/* Returns the entry that a ^ b selects. */
LANE_FN row look_up_entry(__local const row *sbox, uint a, uint b)
{
#ifdef KERNEL_NVIDIA /* the compiler would use four address instructions, and delay the load */
	uint words[4];

	__asm__ volatile("{ .reg .u32 at; lop3.b32 at, %4, %5, %6, 0x28; mad.lo.u32 at, at, %7, %8;"
			 "ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [at]; }"
			 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
			 : "r"(a), "r"(b), "r"(pwxform_get_mask(VERSION)), "r"(COLUMNS * get_opaque_one()),
			   "r"((uint)(size_t)sbox));
	return (row)(words[0], words[1], words[2], words[3]);
#else
	return sbox[((a ^ b) & pwxform_get_mask(VERSION)) / ROW_BYTES * COLUMNS];
#endif
}

/* The row is sum ^ pending_xor. A round defers this XOR to the next, which fuses it with its address mask. */
struct deferred_row {
	row sum, pending_xor;
};

LANE_FN row resolve_row(struct deferred_row current)
{
	return current.sum ^ current.pending_xor;
}

/* A round whose lookups are in flight. Work placed between begin_round and end_round is hidden by their latency. */
struct pending_round {
	row s0, s1, x;
};

LANE_FN struct pending_round begin_round(struct deferred_row current, const struct lane_sboxes *sboxes)
{
	struct pending_round round = {look_up_entry(sboxes->s0, current.sum.s0, current.pending_xor.s0),
				      look_up_entry(sboxes->s1, current.sum.s1, current.pending_xor.s1),
				      resolve_row(current)};

	return round;
}

LANE_FN struct deferred_row end_round(struct pending_round round)
{
	prevent_reordering();
	return (struct deferred_row){row_multiply_add(round.x, round.s0), round.s1};
}

/* The remainder of this file is for YESPOWER. Stores this work-item's row `x` in an S-box, if `round` writes that
 * row. */
LANE_FN void write_entry(const struct lane_sboxes *sboxes, uint round, row x)
{
	uint own = get_compute_position().row;
	__local row *sbox = own % 2 ? sboxes->s1 : sboxes->s0;

	if (own < pwxform_count_written_rows(YESPOWER, round))
		sbox[COLUMNS * (sboxes->write_index + (round ? round + 1 : own / 2))] = x;
}

LANE_FN bool has_write_hazard(struct deferred_row current, const struct lane_sboxes *sboxes)
{
	return pwxform_has_hazard(resolve_row(current).s0, resolve_row(current).s1, sboxes->write_index);
}

/* Writes after each round, and serializes the rows of a round that has a read-after-write hazard. */
LANE_FN struct deferred_row run_serialized_rounds(struct deferred_row current, const struct lane_sboxes *sboxes)
{
	NO_UNROLL
	for (uint round = 0; round < yescrypt_count_pwxform_rounds(YESPOWER); round++) {
		uint phase_count = warp_vote_any_or_true(has_write_hazard(current, sboxes)) ? SUBBLOCK_ROWS : 1;

		NO_UNROLL
		for (uint phase = 0; phase < phase_count; phase++) {
			if (phase == (get_compute_position().row & (phase_count - 1))) {
				current = end_round(begin_round(current, sboxes));
				write_entry(sboxes, round, resolve_row(current));
			}
			warp_barrier();
		}
	}
	return current;
}

/* Runs all rows in parallel and writes afterwards. If a row may have read an entry that this subblock writes, which
 * is rare, the rounds are repeated serially. */
LANE_FN struct deferred_row run_speculative_rounds(struct deferred_row start, const struct lane_sboxes *sboxes)
{
	struct deferred_row current = start;
	row results[3];
	bool has_hazard = false;

	UNROLL
	for (int round = 0; round < yescrypt_count_pwxform_rounds(YESPOWER); round++) {
		has_hazard |= has_write_hazard(current, sboxes);
		current = end_round(begin_round(current, sboxes));
		results[round] = resolve_row(current);
	}
	if (__builtin_expect(warp_vote_any_or_true(has_hazard), false))
		return run_serialized_rounds(start, sboxes);
	UNROLL
	for (int round = 0; round < yescrypt_count_pwxform_rounds(YESPOWER); round++)
		write_entry(sboxes, round, results[round]);
	warp_barrier();
	return current;
}

LANE_FN struct deferred_row run_yespower_pwxform(struct deferred_row current, struct lane_sboxes *sboxes)
{
	struct lane_sboxes rotated = {sboxes->s2, sboxes->s0, sboxes->s1,
				      (sboxes->write_index + PWXFORM_ENTRIES_WRITTEN) % SBOX_ROWS};

	current = run_speculative_rounds(current, sboxes);
	*sboxes = rotated;
	return current;
}
