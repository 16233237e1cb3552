/* Whirlpool as of 2003. The state is 8 rows by 8 columns of bytes, stored by rows or by columns, depending on the
 * target. */
#ifndef ASSAY_HASHES_X11_WHIRLPOOL_H
#define ASSAY_HASHES_X11_WHIRLPOOL_H

#include "hashes/x11/whirlpool_sbox.h"

/* Both headers define whirlpool_run_round, which is a round without the key addition. */
#ifdef BLOCK_X86
#include "hashes/x11/whirlpool_columns.h"
#else
#include "hashes/x11/whirlpool_rows.h"
#endif

enum { whirlpool_table_words = TABLE_WORDS };

#ifndef __OPENCL_VERSION__
extern uint32_t whirlpool_table[whirlpool_table_words];
#endif

LANE_FN void whirlpool_table_fill(TABLE_SPACE uint32_t *table)
{
	for (uint32_t i = TABLE_ITEM_ID; i < 256; i += TABLE_ITEM_COUNT) {
		uint32_t output = LANE_AT(whirlpool_substitute(splat32(i)), 0);

		table_set_entry(table, i, field_compute_multiples(output, 0x0902050801040101, FIELD_WHIRLPOOL), 8);
	}
}

LANE_FN void whirlpool_compress(whirlpool_part chain[], const whirlpool_part message[], table_pointer table)
{
	whirlpool_part key[WHIRLPOOL_PARTS], state[WHIRLPOOL_PARTS];

	UNROLL
	for (int i = 0; i < WHIRLPOOL_PARTS; i++) {
		key[i] = chain[i];
		state[i] = chain[i] ^= message[i];
	}
	NO_UNROLL
	for (int round = 0; round < 10; round++) {
		whirlpool_run_round(key, table);
		UNROLL
		for (int column = 0; column < 8; column++) /* the constants are the S-box, which begins each row */
			whirlpool_add_to_first_row(key, column, table[(8 * round + column) * TABLE_ROW_WORDS] & 0xff);
		whirlpool_run_round(state, table);
		UNROLL
		for (int i = 0; i < WHIRLPOOL_PARTS; i++)
			state[i] ^= key[i];
	}
	UNROLL
	for (int i = 0; i < WHIRLPOOL_PARTS; i++)
		chain[i] ^= state[i];
}

LANE_FN void whirlpool_hash(lane32 hash[16], table_pointer table)
{
	whirlpool_part chain[WHIRLPOOL_PARTS] = {0}, message[WHIRLPOOL_PARTS];
	lane32 padding[16];

	UNROLL
	for (int i = 0; i < 16; i++)
		padding[i] = splat32(i == 0 ? 0x80 : i == 15 ? 0x00020000 : 0); /* 512, big-endian */
	whirlpool_load_state(message, hash);
	NO_UNROLL
	for (int block_index = 0; block_index < 2; block_index++) {
		whirlpool_compress(chain, message, table);
		whirlpool_load_state(message, padding);
	}
	whirlpool_store_state(hash, chain);
}

#endif
