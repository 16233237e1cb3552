/* SMix for one CPU thread or one work-item, for C and OpenCL.
 *
 * Every S-box lookup depends on the previous one, so a thread interleaves `ways` hashes to hide the latency.
 * `version` and `ways` must be compile-time constants. */
#ifndef ASSAY_HASHES_YESCRYPT_SMIX_H
#define ASSAY_HASHES_YESCRYPT_SMIX_H

#include "hashes/yescrypt/rounds.h"

/* The first hash's S-boxes. Those of each further hash follow contiguously, and use the same write_index. */
struct yescrypt_sboxes {
	SCRATCH row *s0, *s1, *s2;
	row_count write_index;
};

/* The blocks of one step. `from` and `to` belong to the first hash; those of each further hash are `stride` rows
 * later. */
struct smix_blocks {
	SCRATCH row *from, *to, *reference_blocks[WAYS_MAX];
	size_t stride;
	row_count rows;
	bool writes_back;
};

/* The prefetch distance. Prefetching a whole block would fill the load queue and delay the S-box lookups. */
enum { PREFETCH_ROWS = 4 * SUBBLOCK_ROWS };

LANE_FN void prefetch_subblock(SCRATCH const row *subblock)
{
#if !defined(__OPENCL_VERSION__)
	__builtin_prefetch(subblock);
#elif defined(KERNEL_NVIDIA) /* where prefetch() does nothing */
	__asm__ volatile("prefetch.global.L2 [%0];" : : "l"(subblock));
#else
	prefetch(subblock, SUBBLOCK_ROWS);
#endif
}

/* `offset` wraps around within the block. */
LANE_FN void prefetch_reference_blocks(const struct smix_blocks *blocks, row_count offset, uint32_t ways)
{
	UNROLL
	for (uint32_t way = 0; way < ways; way++)
		prefetch_subblock(blocks->reference_blocks[way] + (offset & (blocks->rows - 1)));
}

/* A CPU reads a cache line before writing it, and the larger arrays were evicted since the previous hash. YESPOWER's
 * lookups leave no bandwidth for this. The prefetch may extend into the next block. */
LANE_FN void prefetch_destinations(const struct smix_blocks *blocks, row_count offset, enum yescrypt_version version,
				   uint32_t ways)
{
	UNROLL
	for (uint32_t way = 0; ON_CPU && version == YESCRYPT && way < ways; way++)
		prefetch_subblock(blocks->to + way * blocks->stride + offset);
}

LANE_FN row read_sbox_entry(SCRATCH const row *sbox, uint64_t offset)
{
	return *(SCRATCH const row *)((SCRATCH const char *)sbox + offset);
}

LANE_FN row pwxform_look_up(row x, SCRATCH const row *s0, SCRATCH const row *s1, enum yescrypt_version version)
{
	uint64_t offsets = ROW_FIRST(AS_ROW64(x)) & pwxform_get_mask(version) * 0x100000001UL;

#ifndef __OPENCL_VERSION__
	__asm__("" : "+r"(offsets)); /* prevents the compiler from masking each half separately */
#endif
	return pwxform_transform_row(x, read_sbox_entry(s0, (uint32_t)offsets), read_sbox_entry(s1, offsets >> 32));
}

/* One pwxform round. Its first `written` rows are stored in the S-boxes from entry `offset`, where later rows may
 * read them. */
LANE_FN void pwxform_run_round(row x[SUBBLOCK_ROWS], SCRATCH row *s0, SCRATCH row *s1, row_count offset,
			       uint32_t written, enum yescrypt_version version)
{
#ifdef __OPENCL_VERSION__
	/* A CPU speculates that there is no read-after-write hazard, and issues all four lookups together. A GPU
	 * needs an explicit check. */
	bool has_hazard = false;

	UNROLL
	for (int i = 1; i < SUBBLOCK_ROWS; i++)
		has_hazard |= written && pwxform_has_hazard(x[i].s0, x[i].s1, offset);
	if (!has_hazard) {
		UNROLL
		for (int i = 0; i < SUBBLOCK_ROWS; i++)
			x[i] = pwxform_look_up(x[i], s0, s1, version);
		UNROLL
		for (uint32_t i = 0; i < written; i++)
			(i % 2 ? s1 : s0)[offset + i / 2] = x[i];
		return;
	}
#endif
	UNROLL
	for (uint32_t i = 0; i < SUBBLOCK_ROWS; i++) {
		x[i] = pwxform_look_up(x[i], s0, s1, version);
		if (i < written)
			(i % 2 ? s1 : s0)[offset + i / 2] = x[i];
	}
}

LANE_FN void pwxform(row x[][SUBBLOCK_ROWS], struct yescrypt_sboxes *sboxes, enum yescrypt_version version,
		     uint32_t ways)
{
	row_count offset = sboxes->write_index;

	UNROLL_ROUNDS
	for (int round = 0; round < yescrypt_count_pwxform_rounds(version); round++) {
		uint32_t written = pwxform_count_written_rows(version, round);

		UNROLL
		for (uint32_t way = 0; way < ways; way++) {
			size_t own = (size_t)way * yescrypt_count_all_sbox_rows(version);

			pwxform_run_round(x[way], sboxes->s0 + own, sboxes->s1 + own, offset, written, version);
		}
		offset += written / 2;
	}
	if (version == YESPOWER) {
		struct yescrypt_sboxes rotated = {sboxes->s2, sboxes->s0, sboxes->s1,
						  offset % yescrypt_count_sbox_rows(version)};

		*sboxes = rotated;
	}
}

/* XORs the subblock at row `offset` of the step's input into `x`. */
LANE_FN void xor_input_subblock(row x[][SUBBLOCK_ROWS], const struct smix_blocks *blocks, row_count offset,
				bool writes_back, uint32_t ways)
{
	UNROLL
	for (uint32_t way = 0; way < ways; way++) {
		SCRATCH row *from = blocks->from + way * blocks->stride + offset,
			    *reference_block = blocks->reference_blocks[way] + offset;
		row input[SUBBLOCK_ROWS];

		UNROLL
		for (int i = 0; i < SUBBLOCK_ROWS; i++)
			input[i] = from[i] ^ reference_block[i];
		UNROLL
		for (int i = 0; i < SUBBLOCK_ROWS; i++) {
			if (writes_back)
				reference_block[i] = input[i];
			x[way][i] ^= input[i];
		}
	}
}

LANE_FN void store_subblock(const struct smix_blocks *blocks, row_count offset, row x[][SUBBLOCK_ROWS], uint32_t ways)
{
	UNROLL
	for (uint32_t way = 0; way < ways; way++) {
		UNROLL
		for (uint32_t i = 0; i < SUBBLOCK_ROWS; i++)
			blocks->to[way * blocks->stride + offset + i] = x[way][i];
	}
}

/* BlockMix_pwxform. Writes Integerify of each output block to `integerified`. */
LANE_FN void mix_blocks(uint32_t integerified[], const struct smix_blocks *blocks, struct yescrypt_sboxes *sboxes,
			enum yescrypt_version version, uint32_t ways)
{
	row_count last = blocks->rows - SUBBLOCK_ROWS;
	row x[WAYS_MAX][SUBBLOCK_ROWS] = {{{0, 0, 0, 0}}};

	UNROLL
	for (row_count offset = 0; offset < PREFETCH_ROWS; offset += SUBBLOCK_ROWS)
		prefetch_reference_blocks(blocks, offset, ways);
	xor_input_subblock(x, blocks, last, false, ways);
	NO_UNROLL
	for (row_count offset = 0; offset <= last; offset += SUBBLOCK_ROWS) {
		xor_input_subblock(x, blocks, offset, blocks->writes_back, ways);
		prefetch_reference_blocks(blocks, offset + PREFETCH_ROWS, ways);
		prefetch_destinations(blocks, offset + PREFETCH_ROWS, version, ways);
		pwxform(x, sboxes, version, ways);
		if (offset == last)
			break;
		store_subblock(blocks, offset, x, ways);
	}
	salsa_mix_subblocks(x, version, ways);
	UNROLL
	for (uint32_t way = 0; way < ways; way++)
		integerified[way] = integerify(x[way][0]);
	store_subblock(blocks, last, x, ways);
}

LANE_FN struct yescrypt_sboxes get_sboxes_after(uint32_t subblocks, SCRATCH row *rows, enum yescrypt_version version)
{
	size_t size = yescrypt_count_sbox_rows(version);
	struct yescrypt_sboxes sboxes = {
		rows + size * pwxform_get_sbox_index(0, subblocks), rows + size * pwxform_get_sbox_index(1, subblocks),
		rows + size * pwxform_get_sbox_index(2, subblocks), pwxform_get_write_index(subblocks)};

	return sboxes;
}

/* Completes one hash's first block and zeroes block n. The S-boxes must be initialized. */
LANE_FN void yescrypt_init_array(SCRATCH row *array, SCRATCH row *sbox_rows, const struct yescrypt_variant *variant)
{
	struct yescrypt_sboxes sboxes = get_sboxes_after(0, sbox_rows, YESPOWER);
	uint32_t rows = yescrypt_count_block_rows(variant), integerified;
	SCRATCH row *zeros = array + variant->n * rows;
	row zero = {0, 0, 0, 0};

	for (row_count offset = 0; offset < rows; offset++)
		zeros[offset] = zero;
	for (size_t subblock = 0; subblock < yescrypt_count_expanded_subblocks(variant); subblock += 2) {
		SCRATCH row *pair = array + SUBBLOCK_ROWS * subblock;
		struct smix_blocks blocks = {.from = pair,
					     .to = pair + 2 * SUBBLOCK_ROWS,
					     .reference_blocks = {zeros},
					     .rows = 2 * SUBBLOCK_ROWS};

		mix_blocks(&integerified, &blocks, &sboxes, YESPOWER, 1);
	}
}

/* Runs steps [begin, end). The arrays of the `ways` hashes are contiguous. */
LANE_FN void yescrypt_run_smix(SCRATCH row *arrays, SCRATCH row *sbox_rows, const struct yescrypt_variant *variant,
			       uint32_t begin, uint32_t end, enum yescrypt_version version, uint32_t ways)
{
	uint32_t integerified[WAYS_MAX];
	struct yescrypt_sboxes sboxes =
		get_sboxes_after(pwxform_count_prior_subblocks(variant, begin, version), sbox_rows, version);
	struct smix_blocks blocks = {.stride = yescrypt_count_array_rows(variant),
				     .rows = yescrypt_count_block_rows(variant)};

	UNROLL
	for (uint32_t way = 0; way < ways; way++)
		integerified[way] =
			integerify(arrays[way * blocks.stride + yescrypt_locate_last_subblock(variant, begin)]);
	for (uint32_t index = begin; index < end; index++) {
		struct smix_step step = yescrypt_get_step(variant, index);

		blocks.from = arrays + step.from * blocks.rows;
		blocks.to = arrays + step.to * blocks.rows;
		blocks.writes_back = step.writes_back;
		UNROLL
		for (uint32_t way = 0; way < ways; way++)
			blocks.reference_blocks[way] =
				arrays + way * blocks.stride +
				window_select_block(step.reference_blocks, integerified[way]) * blocks.rows;
		mix_blocks(integerified, &blocks, &sboxes, version, ways);
	}
}

#endif
