/* Grøstl-512 as submitted to the third SHA-3 round. The state is 8 rows by 16 columns of bytes, stored by rows or by
 * columns, depending on the target. */
#ifndef ASSAY_HASHES_X11_GROESTL_H
#define ASSAY_HASHES_X11_GROESTL_H

#include "hashes/x11/sbox.h"

LANE_TABLE int groestl_shifts[2][8] = {{0, 1, 2, 3, 4, 5, 6, 11}, {1, 3, 5, 11, 0, 2, 4, 6}}; /* P's, and Q's */

/* Both headers define groestl_run_round, which starts after AddRoundConstant and ends with that of the next round. */
#ifdef BLOCK_X86
#include "hashes/x11/groestl_rows.h"
#else
#include "hashes/x11/groestl_columns.h"
#endif

enum { groestl_table_words = TABLE_WORDS };

#ifndef __OPENCL_VERSION__
extern uint32_t groestl_table[groestl_table_words];
#endif

LANE_FN void groestl_table_fill(TABLE_SPACE uint32_t *table)
{
	sbox_fill_table(table, 0x0203040503050702, 8);
}

/* AddRoundConstant is almost free directly after MixBytes, so the last round adds an extra constant, which is then
 * removed. */
LANE_FN void groestl_permute(groestl_part x[GROESTL_PARTS], bool is_q, table_pointer table)
{
	groestl_add_constant(x, is_q, 0);
	NO_UNROLL
	for (uint32_t round = 0; round < 14; round++)
		groestl_run_round(x, is_q, round + 1, table);
	groestl_add_constant(x, is_q, 14);
}

LANE_FN void groestl_hash_blocks(block hash[4], table_pointer table)
{
	block message[8];
	groestl_part p[GROESTL_PARTS], q[GROESTL_PARTS];

	UNROLL
	for (int i = 0; i < 8; i++)
		message[i] = i < 4 ? hash[i] : block_from_words(i == 4 ? 0x80 : 0, 0, 0, i == 7 ? 0x01000000 : 0);
	groestl_load_state(q, message);
	UNROLL
	for (int i = 0; i < GROESTL_PARTS; i++)
		p[i] = q[i];
	groestl_add_iv(p);
	groestl_permute(p, false, table);
	groestl_permute(q, true, table);
	groestl_add_iv(p);
	UNROLL
	for (int i = 0; i < GROESTL_PARTS; i++)
		p[i] = q[i] ^= p[i];
	groestl_permute(p, false, table);
	UNROLL
	for (int i = 0; i < GROESTL_PARTS; i++)
		p[i] ^= q[i];
	groestl_store_second_half(hash, p);
}

DEFINE_BLOCK_WORK_ITEM(groestl_hash, groestl_hash_blocks)

#endif
