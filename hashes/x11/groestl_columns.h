/* Grøstl's state by columns, its natural byte order, for table lookups. */
#ifndef ASSAY_HASHES_X11_GROESTL_COLUMNS_H
#define ASSAY_HASHES_X11_GROESTL_COLUMNS_H

#include "hashes/x11/table_wide.h"

#define GROESTL_PARTS 16
typedef wide groestl_part;

LANE_FN void groestl_load_state(wide x[16], const block bytes[8])
{
	UNROLL
	for (int i = 0; i < 8; i++) {
		union block_view in = {bytes[i]};

		x[2 * i] = WIDE(in.words[0], in.words[1]);
		x[2 * i + 1] = WIDE(in.words[2], in.words[3]);
	}
}

LANE_FN void groestl_store_second_half(block bytes[4], const wide x[16])
{
	UNROLL
	for (int i = 8; i < 16; i += 2)
		bytes[i / 2 - 4] =
			block_from_words(WIDE_LOW(x[i]), WIDE_HIGH(x[i]), WIDE_LOW(x[i + 1]), WIDE_HIGH(x[i + 1]));
}

LANE_FN void groestl_add_iv(wide x[16])
{
	x[15] ^= WIDE(0U, 0x00020000U);
}

LANE_FN void groestl_add_constant(wide x[16], bool is_q, uint32_t round)
{
	UNROLL
	for (uint32_t column = 0; column < 16; column++)
		x[column] ^= is_q ? ~WIDE(0U, (column << 4 | round) << 24) : WIDE(column << 4 | round, 0U);
}

/* Repeats AddRoundConstant in a form that costs a GPU one instruction per column. */
LANE_FN void groestl_run_round(wide x[16], bool is_q, uint32_t next_round, table_pointer table)
{
	wide mixed[16], from[8];

	UNROLL
	for (int column = 0; column < 16; column++) {
		UNROLL
		for (int row = 0; row < 8; row++)
			from[row] = x[(column + groestl_shifts[is_q][row]) % 16];
		mixed[column] = table_mix_wide(table, from, is_q);
	}
	UNROLL
	for (uint32_t column = 0; column < 16; column++) {
		uint32_t low = WIDE_LOW(mixed[column]), high = WIDE_HIGH(mixed[column]);

		x[column] = is_q ? WIDE(low, gate_xor(high, column << 28, next_round << 24))
				 : WIDE(gate_xor(low, column << 4, next_round), high);
	}
}

#endif
