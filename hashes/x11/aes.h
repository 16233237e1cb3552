/* The AES round used by SHAvite-3 and ECHO: AES-NI where available, otherwise T-table lookups. */
#ifndef ASSAY_HASHES_X11_AES_H
#define ASSAY_HASHES_X11_AES_H

#include "hashes/x11/sbox.h"

enum { aes_table_words = TABLE_WORDS };

#ifndef __OPENCL_VERSION__
extern uint32_t aes_table[aes_table_words];
#endif

LANE_FN void aes_table_fill(TABLE_SPACE uint32_t *table)
{
	sbox_fill_table(table, 0x03010102, 4);
}

/* `x`, `key` and the result are skewed; see table.h. */
LANE_FN block aes_run_round(block x, block key, table_pointer table)
{
#ifdef BLOCK_X86
	(void)table;
	return aesni_run_round(x, key, false);
#else
	union block_view in = {x}, out = {key};

	UNROLL
	for (int column = 0; column < 4; column++) {
		uint32_t e[4];

		UNROLL
		for (int row = 0; row < 4; row++)
			e[row] = table_read(table, in.words[(column + row) % 4], row);
		out.words[column] ^= e[0] ^ e[1] ^ e[2] ^ e[3];
	}
	return out.whole;
#endif
}

#endif
