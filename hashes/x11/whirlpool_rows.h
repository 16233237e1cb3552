/* Whirlpool's state by rows, its natural byte order, for table lookups. */
#ifndef ASSAY_HASHES_X11_WHIRLPOOL_ROWS_H
#define ASSAY_HASHES_X11_WHIRLPOOL_ROWS_H

#include "hashes/x11/table_wide.h"

#define WHIRLPOOL_PARTS 8
typedef wide whirlpool_part;

LANE_FN void whirlpool_load_state(wide x[8], const uint32_t hash[16])
{
	UNROLL
	for (int i = 0; i < 8; i++)
		x[i] = WIDE(hash[2 * i], hash[2 * i + 1]);
}

LANE_FN void whirlpool_store_state(uint32_t hash[16], const wide x[8])
{
	UNROLL
	for (int i = 0; i < 16; i++)
		hash[i] = i % 2 ? WIDE_HIGH(x[i / 2]) : WIDE_LOW(x[i / 2]);
}

LANE_FN void whirlpool_add_to_first_row(wide x[8], int column, uint32_t byte)
{
	x[0] ^= column < 4 ? WIDE(byte << 8 * column, 0U) : WIDE(0U, byte << (8 * column - 32));
}

LANE_FN void whirlpool_run_round(wide x[8], table_pointer table)
{
	wide mixed[8], from[8];

	UNROLL
	for (int row = 0; row < 8; row++) {
		UNROLL
		for (int column = 0; column < 8; column++)
			from[column] = x[(row + 8 - column) % 8];
		mixed[row] = table_mix_wide(table, from, false);
	}
	UNROLL
	for (int row = 0; row < 8; row++)
		x[row] = mixed[row];
}

#endif
