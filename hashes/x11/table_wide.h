/* T-table lookups for Grøstl and Whirlpool, which mix eight bytes at a time. Lanes must be scalars. */
#ifndef ASSAY_HASHES_X11_TABLE_WIDE_H
#define ASSAY_HASHES_X11_TABLE_WIDE_H

#include "hashes/x11/block.h"
#include "hashes/x11/gates.h"
#include "hashes/x11/table.h"

#ifdef __OPENCL_VERSION__

/* Eight bytes. As a ulong they would be tied to a pair of registers, at the cost of moves. */
typedef uint2 wide;
#define WIDE(low, high) ((uint2)(low, high))
#define WIDE_LOW(x) ((x).s0)
#define WIDE_HIGH(x) ((x).s1)
#define WIDE_READ(entry) (*(__local const ulong *)(entry))
#define WIDE_UNSKEW(sum) as_uint2(rotate(sum, (ulong)(-8 * TABLE_ITEM_ID)))

#else

typedef uint64_t wide;
#define WIDE(low, high) ((low) | (uint64_t)(high) << 32)
#define WIDE_LOW(x) ((uint32_t)(x))
#define WIDE_HIGH(x) ((uint32_t)((x) >> 32))
#define WIDE_READ(entry) WIDE((entry)[0], (entry)[1])
#define WIDE_UNSKEW(sum) (sum)

#endif

/* Substitutes and mixes a column of eight bytes, whose byte i is byte i of from[i]. `complement` costs no
 * instruction. */
#ifdef KERNEL_NVIDIA

/* The assembly hides the split from the compiler, which would otherwise emit two 32-bit loads. */
LANE_FN uint2 table_read_wide(table_pointer table, uint word, int byte_index)
{
	ulong entry = *(__local const ulong *)table_get_entry(table, 8, word, byte_index);
	uint low, high;

	__asm__("mov.b64 {%0, %1}, %2;" : "=r"(low), "=r"(high) : "l"(entry));
	return (uint2)(low, high);
}

/* Rotating by four bytes only swaps the words, which spreads each sum's terms over both banks of registers. */
LANE_FN wide table_mix_wide(table_pointer table, const wide from[8], bool complement)
{
	uint low = complement ? ~0U : 0, high = low;
	uint unskew_order = rotate(0x76543210U, -4 * TABLE_ITEM_ID); /* the bytes' order, from the skew on */

	UNROLL
	for (int byte_index = 0; byte_index < 4; byte_index++) {
		uint2 near = table_read_wide(table, from[byte_index].s0, byte_index),
		      far = table_read_wide(table, from[byte_index + 4].s1, byte_index);

		low = gate_xor(low, near.s0, far.s1);
		high = gate_xor(high, near.s1, far.s0);
	}
	return (uint2)(permute_bytes(low, high, unskew_order), permute_bytes(low, high, unskew_order >> 16));
}

#else

LANE_FN wide table_mix_wide(table_pointer table, const wide from[8], bool complement)
{
	uint64_t sum = complement ? ~(uint64_t)0 : 0;

	UNROLL
	for (int byte_index = 0; byte_index < 8; byte_index++) {
		table_pointer entry = table_get_entry(
			table, 8, byte_index < 4 ? WIDE_LOW(from[byte_index]) : WIDE_HIGH(from[byte_index]),
			byte_index);

		sum ^= WIDE_READ(entry);
	}
	return WIDE_UNSKEW(sum);
}

#endif

#endif
