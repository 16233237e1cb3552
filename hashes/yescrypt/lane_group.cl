/* SMix on a GPU. A lane group of four work-items computes one hash, with one row of each subblock per work-item. A
 * work-group computes as many hashes as have S-boxes in its local memory; lane_group_layout.cl maps work-items to
 * them.
 *
 * Throughput is the number of hashes in local memory divided by the latency of the lookup chain. A subgroup issues
 * instructions in order, so all other work is scheduled within that latency: a chunk is stored while the next
 * reference chunk loads, and each subblock is prepared during the lookups of the previous one. */
#define CHUNK_SUBBLOCKS 16 /* in registers at once */
#define LAST_SUBBLOCK (CHUNK_SUBBLOCKS - 1)
#define LINE_ROWS 8 /* per cache line */
#define CHUNK_ROWS (CHUNK_SUBBLOCKS * SUBBLOCK_ROWS)
#define PREFETCH_STEPS 6 /* to prepare a subblock: one per YESCRYPT pwxform round */

/* Only a GPU has registers for a chunk. Elsewhere unrolling would just slow the build. */
#if IS_GPU
#define UNROLL_CHUNK UNROLL
#else
#define UNROLL_CHUNK NO_UNROLL
#endif

#include "hashes/yescrypt/lane_group_layout.cl"

#include "hashes/yescrypt/lane_group_pwxform.cl"
#include "hashes/yescrypt/lane_group_salsa.cl"

struct lane_state {
	struct lane_sboxes sboxes; /* of the hash at its compute position */
	__local row *exchange;
	row mixed[CHUNK_SUBBLOCKS]; /* its rows of the latest chunk */
	__global row *destination;  /* where its transfer rows of that chunk are to be stored */
};

/* One chunk of a step's input, between global memory and pwxform. */
struct chunk_input {
	__global row *reference_block;
	bool writes_back;
	row own[CHUNK_SUBBLOCKS], reference_rows[CHUNK_SUBBLOCKS];
	uint transfer[4], shuffled[4]; /* the next subblock's row, in both layouts */
};

LANE_FN void load_chunk(row chunk[CHUNK_SUBBLOCKS], __global const row *from)
{
	UNROLL_CHUNK
	for (int i = 0; i < CHUNK_SUBBLOCKS; i++)
		chunk[i] = from[SUBBLOCK_ROWS * i];
}

LANE_FN void store_chunk(const struct lane_state *lane, row transfer[CHUNK_SUBBLOCKS])
{
	UNROLL_CHUNK
	for (int i = 0; i < CHUNK_SUBBLOCKS; i++) {
		transfer[i] = shuffle_to_transfer_layout(lane->mixed[i]);
		if (has_hash(get_transfer_position()))
			lane->destination[SUBBLOCK_ROWS * i] = transfer[i];
	}
}

LANE_FN void run_prefetch_step(struct chunk_input *input, int subblock, int prefetch_step)
{
	if (subblock == CHUNK_SUBBLOCKS)
		return;
	if (prefetch_step == 0)
		vstore4(input->own[subblock] ^ input->reference_rows[subblock], 0, input->transfer);
	else if (prefetch_step < PREFETCH_STEPS - 1)
		input->shuffled[prefetch_step - 1] = shuffle_word_to_compute_layout(input->transfer[prefetch_step - 1]);
	else if (input->writes_back && has_hash(get_transfer_position()))
		input->reference_block[SUBBLOCK_ROWS * subblock] = vload4(0, input->transfer);
}

LANE_FN void run_prefetch_steps(struct chunk_input *input, int subblock)
{
	UNROLL_CHUNK
	for (int prefetch_step = 0; prefetch_step < PREFETCH_STEPS; prefetch_step++)
		run_prefetch_step(input, subblock, prefetch_step);
}

LANE_FN struct deferred_row mix_subblock(struct deferred_row current, struct lane_sboxes *sboxes,
					 struct chunk_input *input, int subblock)
{
	current.pending_xor ^= vload4(0, input->shuffled);
	if (VERSION == YESPOWER) {
		run_prefetch_steps(input, subblock + 1);
		return run_yespower_pwxform(current, sboxes);
	}
	UNROLL_CHUNK
	for (int prefetch_step = 0; prefetch_step < PREFETCH_STEPS; prefetch_step++) {
		struct pending_round round = begin_round(current, sboxes);

		run_prefetch_step(input, subblock + 1, prefetch_step);
		current = end_round(round);
	}
	return current;
}

/* initial_xor is XORed into the first subblock. A block of one chunk is still in registers, and is not reloaded. */
LANE_FN void mix_chunk(struct lane_state *lane, struct chunk_input *input, __global const row *from, row initial_xor,
		       uint rows)
{
	row latest[CHUNK_SUBBLOCKS];

	load_chunk(input->reference_rows, input->reference_block);
	if (rows > CHUNK_ROWS)
		load_chunk(input->own, from);
	prevent_reordering();
	store_chunk(lane, rows > CHUNK_ROWS ? latest : input->own);
	prevent_reordering();

	struct deferred_row current = {lane->mixed[LAST_SUBBLOCK] ^ shuffle_to_compute_layout(initial_xor), 0};

	run_prefetch_steps(input, 0);
	UNROLL_CHUNK
	for (int i = 0; i < CHUNK_SUBBLOCKS; i++) {
		current = mix_subblock(current, &lane->sboxes, input, i);
		lane->mixed[i] = resolve_row(current);
	}
}

/* Returns Integerify of the output block. */
LANE_FN uint mix_block(struct lane_state *lane, __global row *array, struct smix_step step, uint integerified,
		       uint rows)
{
	__global row *reference_block = array + window_select_block(step.reference_blocks, integerified) * rows;
	row initial_xor = reference_block[rows - SUBBLOCK_ROWS];

	/* Together, the four work-items prefetch every cache line of the reference block's later chunks. */
	UNROLL_CHUNK
	for (uint offset = CHUNK_ROWS; offset < rows; offset += SUBBLOCK_ROWS * LINE_ROWS)
		prefetch_subblock(reference_block + offset + get_transfer_position().row * (LINE_ROWS - 1));
	NO_UNROLL
	for (uint offset = 0; offset < rows; offset += CHUNK_ROWS) {
		struct chunk_input input = {reference_block + offset, step.writes_back};

		mix_chunk(lane, &input, array + step.from * rows + offset, initial_xor, rows);
		lane->destination = array + step.to * rows + offset;
		initial_xor = 0;
	}
	return lane_group_run_salsa(&lane->mixed[LAST_SUBBLOCK], lane->exchange);
}

/* Returns the array of the hash at `position`, offset by the position's row. */
LANE_FN __global row *get_array_row(struct lane_position position, const struct yescrypt_variant *variant,
				    __global uint *scratch)
{
	size_t subgroup = get_global_id(0) / SUBGROUP_ITEMS;

	return get_hash_array(subgroup * SUBGROUP_HASHES + min(position.hash_slot, SUBGROUP_HASHES - 1U), variant,
			      scratch) +
	       position.row;
}

/* Between passes, the S-boxes are saved after the array. */
LANE_FN void copy_sboxes(__local row *sboxes, __global row *saved, bool is_store)
{
	struct lane_position position = get_compute_position();

	NO_UNROLL
	for (uint offset = 0; has_hash(position) && offset < SBOX_COUNT * SBOX_ROWS; offset += CHUNK_ROWS) {
		__local row *entries = get_local_sbox(sboxes, position.hash_slot, offset / SBOX_ROWS) +
				       COLUMNS * (offset % SBOX_ROWS + position.row);

		UNROLL_CHUNK
		for (int i = 0; i < CHUNK_ROWS; i += SUBBLOCK_ROWS)
			if (is_store)
				saved[offset + i] = entries[COLUMNS * i];
			else
				entries[COLUMNS * i] = saved[offset + i];
	}
}

/* Loads the hash's state before step `begin`. Returns Integerify of that step's input block. */
LANE_FN uint init_lane_state(struct lane_state *lane, __local row *sboxes, __global row *array,
			     const struct yescrypt_variant *variant, uint begin)
{
	uint hash_slot = get_compute_position().hash_slot;
	__global row *last_subblock = array + yescrypt_locate_last_subblock(variant, begin);

	lane->sboxes = get_lane_sboxes_after(pwxform_count_prior_subblocks(variant, begin, VERSION), sboxes, hash_slot);
	lane->exchange = get_local_sbox(sboxes, hash_slot, 0);
	lane->destination = last_subblock - SUBBLOCK_ROWS * LAST_SUBBLOCK;
	UNROLL_CHUNK
	for (int i = 0; i < CHUNK_SUBBLOCKS; i++)
		lane->mixed[i] = shuffle_to_compute_layout(lane->destination[SUBBLOCK_ROWS * i]);
	return integerify(*(last_subblock - get_transfer_position().row));
}

/* Runs this pass's SMix steps, with one lane group per hash. */
__kernel void mix_in_teams(KERNEL_ARGUMENTS)
{
	const struct yescrypt_variant variant = VARIANT;
	__local row sboxes[BANDS * SBOX_ROWS * COLUMNS];
	__global row *array = get_array_row(get_transfer_position(), &variant, scratch);
	__global row *saved =
		get_array_row(get_compute_position(), &variant, scratch) + yescrypt_count_array_rows(&variant);
	struct step_range steps = get_pass_range(yescrypt_count_steps(&variant), pass, pass_count);
	struct smix_step next = yescrypt_get_step(&variant, steps.begin);
	struct lane_state lane;
	uint integerified = init_lane_state(&lane, sboxes, array, &variant, steps.begin);
	row latest[CHUNK_SUBBLOCKS];

	copy_sboxes(sboxes, saved, false);
	barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
	NO_UNROLL
	for (uint index = steps.begin; index < steps.end; index++) {
		struct smix_step step = next;

		next = yescrypt_get_step(&variant, index + 1); /* off the critical path */
		integerified = mix_block(&lane, array, step, integerified, yescrypt_count_block_rows(&variant));
	}
	store_chunk(&lane, latest);
	if (VERSION == YESPOWER && pass < pass_count - 1)
		copy_sboxes(sboxes, saved, true);
}
