/* The mapping from work-items to hashes and rows. Included by lane_group.cl.
 *
 * Lane groups are interleaved in a subgroup, which is one warp on NVIDIA. The plan defines SLOT_COUNT, the hash
 * slots per subgroup; SUBGROUP_HASHES, the slots in use; and SUBGROUP_COUNT, the subgroups per work-group. An unused
 * slot, which occurs only on NVIDIA, duplicates another slot's reads and writes nothing. */
#include "hashes/warp.cl"

#define SUBGROUP_ITEMS (SLOT_COUNT * SUBBLOCK_ROWS)

#if defined(KERNEL_NVIDIA) && SLOT_COUNT > 1
#define SHUFFLES_ROWS
#endif

struct lane_position {
	uint hash_slot, row;
};

LANE_FN bool has_hash(struct lane_position position)
{
	return position.hash_slot < SUBGROUP_HASHES;
}

LANE_FN struct lane_position get_compute_position(void)
{
	struct lane_position position = {get_local_id(0) % SLOT_COUNT, get_local_id(0) / SLOT_COUNT % SUBBLOCK_ROWS};

	return position;
}

/* Coalesced global memory access needs the transposed layout, with a hash's rows in consecutive work-items. With
 * warp shuffles, each work-item transfers one row to and from the array and computes on another. */
LANE_FN struct lane_position get_transfer_position(void)
{
#ifdef SHUFFLES_ROWS
	struct lane_position position = {get_local_id(0) / SUBBLOCK_ROWS % SLOT_COUNT, get_local_id(0) % SUBBLOCK_ROWS};

	return position;
#else
	return get_compute_position();
#endif
}

LANE_FN uint shuffle_word_to_compute_layout(uint word)
{
#ifdef SHUFFLES_ROWS
	return warp_shuffle_word(get_compute_position().hash_slot * SUBBLOCK_ROWS + get_compute_position().row, word);
#else
	return word;
#endif
}

LANE_FN uint shuffle_word_to_transfer_layout(uint word)
{
#ifdef SHUFFLES_ROWS
	return warp_shuffle_word(get_transfer_position().row * SLOT_COUNT + get_transfer_position().hash_slot, word);
#else
	return word;
#endif
}

LANE_FN row shuffle_to_compute_layout(row x)
{
	return (row)(shuffle_word_to_compute_layout(x.s0), shuffle_word_to_compute_layout(x.s1),
		     shuffle_word_to_compute_layout(x.s2), shuffle_word_to_compute_layout(x.s3));
}

LANE_FN row shuffle_to_transfer_layout(row x)
{
	return (row)(shuffle_word_to_transfer_layout(x.s0), shuffle_word_to_transfer_layout(x.s1),
		     shuffle_word_to_transfer_layout(x.s2), shuffle_word_to_transfer_layout(x.s3));
}
