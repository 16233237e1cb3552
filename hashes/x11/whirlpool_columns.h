/* Whirlpool's state by columns, for vectors. Word 2c + h holds rows h, h + 2, h + 4 and h + 6 of column c, so that
 * MixRows works on four rows at once, and ShiftColumns only chooses a word and rotates it. */
#ifndef ASSAY_HASHES_X11_WHIRLPOOL_COLUMNS_H
#define ASSAY_HASHES_X11_WHIRLPOOL_COLUMNS_H

#include "hashes/x11/table.h"
#include "hashes/x11/whirlpool_sbox.h"

#define WHIRLPOOL_PARTS 16
typedef lane32 whirlpool_part;

/* Between the input's order, which is row by row, and the state's. */
LANE_FN void whirlpool_transpose(lane32 to[16], const lane32 from[16], bool to_state)
{
	UNROLL
	for (int i = 0; i < 16; i++)
		to[i] = splat32(0);
	UNROLL
	for (int hash_offset = 0; hash_offset < 64; hash_offset++) {
		int row = hash_offset / 8, column = hash_offset % 8, state_offset = 8 * column + row % 2 * 4 + row / 2;
		int source = to_state ? hash_offset : state_offset, target = to_state ? state_offset : hash_offset;

		to[target / 4] |= (from[source / 4] >> source % 4 * 8 & 0xff) << target % 4 * 8;
	}
}

#define whirlpool_load_state(x, hash) whirlpool_transpose(x, hash, true)
#define whirlpool_store_state(hash, x) whirlpool_transpose(hash, x, false)

LANE_FN void whirlpool_add_to_first_row(lane32 x[16], int column, uint32_t byte)
{
	x[2 * column] ^= byte;
}

/* MixRows is the circulant of 1 1 4 1 8 5 2 9, taken by the bits of its factors. */
LANE_FN void whirlpool_run_round(lane32 x[16], table_pointer table)
{
	lane32 shifted[2][8];

	(void)table;
	UNROLL
	for (int i = 0; i < 16; i++) {
		int column = i / 2, row = i % 2 + column, rotation = row / 2 % 4;

		shifted[row % 2][column] = whirlpool_substitute(rotation ? rotl32(x[i], 8 * rotation) : x[i]);
	}
	UNROLL
	for (int i = 0; i < 16; i++) {
		lane32 a[8], sum;

		UNROLL
		for (int back = 0; back < 8; back++)
			a[back] = shifted[i % 2][(i / 2 + 8 - back) % 8];
		sum = field_double_add_block(a[4] ^ a[7], a[2] ^ a[5], FIELD_WHIRLPOOL);
		sum = field_double_add_block(sum, a[6], FIELD_WHIRLPOOL);
		x[i] = field_double_add_block(sum, gate_xor(a[0], a[1], gate_xor(a[3], a[5], a[7])), FIELD_WHIRLPOOL);
	}
}

#endif
