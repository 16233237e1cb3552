/* Grøstl's state by rows, for an S-box instruction. A block is one row, so MixBytes works on all columns at once. */
#ifndef ASSAY_HASHES_X11_GROESTL_ROWS_H
#define ASSAY_HASHES_X11_GROESTL_ROWS_H

#include <string.h>

#include "hashes/x11/gates.h"
#include "hashes/x11/sbox.h"

#define GROESTL_PARTS 8
typedef block groestl_part;

/* Each perfect shuffle rotates the 7-bit byte index left by one: four convert columns to rows, and three convert
 * back. */
LANE_FN void groestl_interleave_rows(block x[8], int times)
{
	UNROLL
	for (int time = 0; time < times; time++) {
		block interleaved[8];

		UNROLL
		for (int i = 0; i < 8; i++)
			interleaved[i] = block_interleave_bytes(x[i / 2], x[i / 2 + 4], i % 2);
		UNROLL
		for (int i = 0; i < 8; i++)
			x[i] = interleaved[i];
	}
}

LANE_FN void groestl_load_state(block x[8], const block bytes[8])
{
	memcpy(x, bytes, 8 * sizeof *x);
	groestl_interleave_rows(x, 4);
}

LANE_FN void groestl_store_second_half(block bytes[4], block x[8])
{
	groestl_interleave_rows(x, 3);
	memcpy(bytes, x + 4, 4 * sizeof *x);
}

LANE_FN void groestl_add_iv(block x[8])
{
	x[6] ^= block_from_words(0, 0, 0, 0x02000000);
}

LANE_FN void groestl_add_constant(block x[8], bool is_q, uint32_t round)
{
	x[is_q ? 7 : 0] ^= block_get_byte_indices() << 4 | EACH_BYTE(round);
	UNROLL
	for (int i = 0; i < 8; i++)
		x[i] ^= is_q ? ~0U : 0;
}

/* MixBytes is the circulant matrix (2 2 3 4 5 3 5 7), decomposed by the bits of its coefficients. The terms
 * multiplied by 1 and those multiplied by 2 form the same pattern of five rows. */
LANE_FN void groestl_run_round(block x[8], bool is_q, uint32_t next_round, table_pointer table)
{
#ifdef BLOCK_GFNI
	const uint32_t offset = 0;
#else
	/* AES-NI adds this offset as its round key, and MixBytes multiplies it by 3. Removing it then cancels the
	 * constant in field_combine, and Q's complement. */
	const uint32_t offset = is_q ? FIELD_AES ^ 0x55 : FIELD_AES;
#endif
	block a[8], two[8], five[8];

	(void)table;
	UNROLL
	for (int i = 0; i < 8; i++)
		a[i] = sbox_substitute_block(x[i], groestl_shifts[is_q][i], offset);
	UNROLL
	for (int i = 0; i < 8; i++)
		two[i] = a[i] ^ a[(i + 1) % 8];
	UNROLL
	for (int i = 0; i < 8; i++)
		five[i] = gate_xor(two[i], two[(i + 2) % 8], a[(i + 6) % 8]);
	UNROLL
	for (int i = 0; i < 8; i++)
		x[i] = field_combine(two[(i + 3) % 8] ^ two[(i + 6) % 8], five[(i + 7) % 8], five[(i + 4) % 8]) ^
		       EACH_BYTE(offset << 1 ^ offset);
	groestl_add_constant(x, is_q, next_round);
}

#endif
