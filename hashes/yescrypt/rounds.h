/* yescrypt's round functions, for C and OpenCL: pwxform, Salsa20, and the block indices of each SMix step.
 *
 * One hash is a serial chain of lookups, so a vector here holds a row, four words of one hash, rather than one word
 * of several hashes. From the prehash to the posthash, subblocks stay in SIMD-shuffled order, where position i holds
 * word 5i mod 16. The rows are then the diagonals of the Salsa20 matrix, as vectorized Salsa20 requires. */
#ifndef ASSAY_HASHES_YESCRYPT_ROUNDS_H
#define ASSAY_HASHES_YESCRYPT_ROUNDS_H

#include "hashes/yescrypt/variant.h"

#ifdef __OPENCL_VERSION__

typedef uint4 row;
typedef uint row_count;
#define AS_ROW64 as_ulong2
#define ROW_SHUFFLE(x, a, b, c, d) (x).s##a##b##c##d
#define ROW_FIRST(x) (x).s0
#define LEADING_ZEROS clz
#define SCRATCH __global
#define ON_CPU false
#define UNROLL_ROUNDS UNROLL

#else

typedef uint32_t row __attribute__((vector_size(ROW_BYTES)));
typedef uint64_t row64 __attribute__((vector_size(ROW_BYTES)));
typedef size_t row_count; /* pointer-sized, to avoid zero extension */
#define AS_ROW64(x) ((row64)(x))
#define ROW_SHUFFLE(x, a, b, c, d) __builtin_shufflevector(x, x, a, b, c, d)
#define ROW_FIRST(x) (x)[0]
#define LEADING_ZEROS __builtin_clz
#define SCRATCH
#define ON_CPU true
#define UNROLL_ROUNDS _Pragma("GCC unroll 3") /* more unrolling spills the interleaved hashes */

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "row64 requires little-endian byte order");

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#endif

/* Each 64-bit value's high half times its low half, plus its part of `addend`. */
LANE_FN row row_multiply_add(row x, row addend)
{
#if defined(KERNEL_NVIDIA) /* any C expression takes two or three instructions per value */
	uint32_t sum[4] = {addend.s0, addend.s1, addend.s2, addend.s3};

	UNROLL
	for (int i = 0; i < 4; i += 2)
		__asm__("{ .reg .u32 low; mad.lo.cc.u32 low, %2, %3, %0; madc.hi.u32 %1, %2, %3, %1; mov.u32 %0, low; }"
			: "+r"(sum[i]), "+r"(sum[i + 1])
			: "r"(i ? x.s2 : x.s0), "r"(i ? x.s3 : x.s1));
	return (row)(sum[0], sum[1], sum[2], sum[3]);
#elif defined(__OPENCL_VERSION__)
	return as_uint4(convert_ulong2(x.even) * convert_ulong2(x.odd) + as_ulong2(addend));
#elif defined(__SSE2__)
	return (row)((row64)_mm_mul_epu32((__m128i)x, (__m128i)ROW_SHUFFLE(x, 1, 0, 3, 2)) + (row64)addend);
#else
	return (row)(((row64)x >> 32) * ((row64)x & UINT32_MAX) + (row64)addend);
#endif
}

/* Masks a row's word 0 to a byte offset into S0, and its word 1 to one into S1. */
LANE_FN uint32_t pwxform_get_mask(enum yescrypt_version version)
{
	return (yescrypt_count_sbox_rows(version) - 1) * ROW_BYTES;
}

/* One round on one row, given the entries that it selected from S0 (`first`) and S1 (`second`). */
LANE_FN row pwxform_transform_row(row x, row first, row second)
{
	return row_multiply_add(x, first) ^ second;
}

/* In YESPOWER, a round's first rows are written to the S-boxes immediately, where later rows may read them: even
 * rows to S0 and odd rows to S1. After each subblock, (S0, S1, S2) becomes (S2, S0, S1). */
enum { PWXFORM_ENTRIES_WRITTEN = 4 }; /* to each of S0 and S1, per subblock */

LANE_FN uint32_t pwxform_count_written_rows(enum yescrypt_version version, int round)
{
	return version == YESCRYPT ? 0 : round == 0 ? 4 : 2;
}

/* Returns the index in memory of the S-box that is S0, S1 or S2 (`role` 0, 1 or 2) after `subblocks` subblocks. */
LANE_FN uint32_t pwxform_get_sbox_index(uint32_t role, uint32_t subblocks)
{
	return (role + 2 * subblocks) % 3;
}

LANE_FN uint32_t pwxform_get_write_index(uint32_t subblocks)
{
	return PWXFORM_ENTRIES_WRITTEN * subblocks % yescrypt_count_sbox_rows(YESPOWER);
}

/* Returns the number of subblocks that rotate the S-boxes before SMix step `step`. */
LANE_FN uint32_t pwxform_count_prior_subblocks(const struct yescrypt_variant *variant, uint32_t step,
					       enum yescrypt_version version)
{
	return version == YESPOWER ? yescrypt_count_expanded_subblocks(variant) + 2 * variant->r * step : 0;
}

/* Returns false only if a row with these words reads none of the entries written together with entry `offset`. */
LANE_FN bool pwxform_has_hazard(uint32_t word0, uint32_t word1, uint32_t offset)
{
	uint32_t mask = pwxform_get_mask(YESPOWER) & ~((PWXFORM_ENTRIES_WRITTEN - 1U) * ROW_BYTES);

	return (((word0 ^ offset * ROW_BYTES) & mask) == 0) | (((word1 ^ offset * ROW_BYTES) & mask) == 0);
}

LANE_FN row row_rotl(row x, uint32_t n)
{
	return x << n | x >> (32 - n);
}

/* A quarter-round on each column of the rows. */
LANE_FN void salsa_run_quarter_rounds(row x[SUBBLOCK_ROWS])
{
	x[1] ^= row_rotl(x[0] + x[3], 7);
	x[2] ^= row_rotl(x[1] + x[0], 9);
	x[3] ^= row_rotl(x[2] + x[1], 13);
	x[0] ^= row_rotl(x[3] + x[2], 18);
}

/* Rotating three rows after each round transposes the Salsa20 matrix. */
LANE_FN void salsa_run_round(row x[SUBBLOCK_ROWS])
{
	salsa_run_quarter_rounds(x);

	row second = x[1];

	x[1] = ROW_SHUFFLE(x[3], 1, 2, 3, 0);
	x[2] = ROW_SHUFFLE(x[2], 2, 3, 0, 1);
	x[3] = ROW_SHUFFLE(second, 3, 0, 1, 2);
}

enum { WAYS_MAX = 3 }; /* hashes that one thread interleaves */

/* The Salsa20 core on one subblock of each hash, interleaved by round: a whole core exceeds a CPU's out-of-order
 * window. */
LANE_FN void salsa_mix_subblocks(row subblocks[][SUBBLOCK_ROWS], enum yescrypt_version version, uint32_t ways)
{
	row x[WAYS_MAX][SUBBLOCK_ROWS];

	UNROLL
	for (uint32_t i = 0; i < ways * SUBBLOCK_ROWS; i++)
		x[i / SUBBLOCK_ROWS][i % SUBBLOCK_ROWS] = subblocks[i / SUBBLOCK_ROWS][i % SUBBLOCK_ROWS];
	UNROLL_ROUNDS
	for (int round = 0; round < yescrypt_count_salsa_rounds(version); round++) {
		UNROLL
		for (uint32_t way = 0; way < ways; way++)
			salsa_run_round(x[way]);
	}
	UNROLL
	for (uint32_t i = 0; i < ways * SUBBLOCK_ROWS; i++)
		subblocks[i / SUBBLOCK_ROWS][i % SUBBLOCK_ROWS] += x[i / SUBBLOCK_ROWS][i % SUBBLOCK_ROWS];
}

LANE_FN void salsa_mix_subblock(row subblock[SUBBLOCK_ROWS], enum yescrypt_version version)
{
	salsa_mix_subblocks((row(*)[SUBBLOCK_ROWS])subblock, version, 1);
}

/* The specification's Integerify, given the first row of a block's last subblock. */
LANE_FN uint32_t integerify(row first)
{
	return ROW_FIRST(first);
}

/* The blocks from which Integerify selects a step's reference block, V[j]. `size` is a power of two. */
struct smix_window {
	uint32_t first, size;
};

/* The window of the specification's Wrap, for `step` >= 2. */
LANE_FN struct smix_window smix1_get_window(uint32_t step)
{
	uint32_t size = 0x80000000U >> LEADING_ZEROS(step);
	struct smix_window window = {step - size, size};

	return window;
}

LANE_FN uint32_t window_select_block(struct smix_window window, uint32_t integerified)
{
	return window.first + (integerified & (window.size - 1));
}

/* SMix1 and SMix2 as one sequence of steps. A step XORs a reference block with block `from` of the array V, and
 * mixes the result into block `to`. The first two steps have no reference block, so they use block n, which is
 * initially zero. */
struct smix_step {
	uint32_t from, to;
	struct smix_window reference_blocks;
	bool writes_back; /* the XOR result overwrites the reference block */
};

LANE_FN uint32_t yescrypt_count_steps(const struct yescrypt_variant *variant)
{
	return variant->n + (((variant->n + 2) / 3 + 1) & ~1U);
}

LANE_FN struct smix_step yescrypt_get_step(const struct yescrypt_variant *variant, uint32_t index)
{
	uint32_t n = variant->n;
	uint32_t write_back_end =
		variant->version == YESPOWER ? yescrypt_count_steps(variant) : n + ((n + 2) / 3 & ~1U);
	uint32_t window_size = smix1_get_window(index | 1).size;
	bool is_smix1 = index < n; /* branch-free, since a branch would delay a GPU's loads */
	struct smix_step step = {is_smix1 ? index : n,
				 is_smix1 ? index + 1 : n,
				 {index < 2 ? n : is_smix1 * (index - window_size), is_smix1 ? window_size : n},
				 !is_smix1 & (index < write_back_end)};

	return step;
}

/* Returns the array row at which the last subblock of step `index`'s input block starts. */
LANE_FN uint32_t yescrypt_locate_last_subblock(const struct yescrypt_variant *variant, uint32_t index)
{
	return (yescrypt_get_step(variant, index).from + 1) * yescrypt_count_block_rows(variant) - SUBBLOCK_ROWS;
}

#endif
