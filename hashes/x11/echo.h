/* ECHO-512 as submitted to the second SHA-3 round: the structure of AES, with a 128-bit block in place of each byte.
 * Block 4c + r is in column c, row r. */
#ifndef ASSAY_HASHES_X11_ECHO_H
#define ASSAY_HASHES_X11_ECHO_H

#include "hashes/x11/aes.h"

/* The input is blocks 8 to 11. These are the other blocks, the IV and the padding, after the first BIG.SubWords. */
LANE_TABLE uint32_t echo_substituted[48] = {
	0xe7e9f5f5, 0xf5e7e9f5, 0xb3b36b23, 0xb3dbe7af, 0x14b8a457, 0xf5e7e9f5, 0xb3b36b23, 0xb3dbe7af,
	0xdbfde1dd, 0xf5e7e9f5, 0xb3b36b23, 0xb3dbe7af, 0x9ac2dea3, 0xf5e7e9f5, 0xb3b36b23, 0xb3dbe7af,
	0x65978b09, 0xf5e7e9f5, 0xb3b36b23, 0xb3dbe7af, 0xa4213d7e, 0xf5e7e9f5, 0xb3b36b23, 0xb3dbe7af,
	0x265f4382, 0xf5e7e9f5, 0xb3b36b23, 0xb3dbe7af, 0x34514d9e, 0xf5e7e9f5, 0xb3b36b23, 0xb3dbe7af,
	0xb134347e, 0xea6f7e7e, 0xbd7731bd, 0x8a8a1968, 0x579f9f33, 0xfbfbfbfb, 0xfbfbfbfb, 0xefefd3c7,
	0x2cb6b661, 0x6b23b3b3, 0xcf93a7cf, 0x9d9d3751, 0x01425eb8, 0xf5e7e9f5, 0xb3b36b23, 0xb3dbe7af,
};

/* Returns block i after BIG.SubWords, XORed with `addend`, which is free as the second AES round key. The first
 * round key is the message length plus the number of preceding blocks. */
LANE_FN block echo_substitute(const block x[16], int i, block addend, block round_key, bool is_first,
			      table_pointer table)
{
	if (is_first && i / 4 != 2)
		return TABLE_SKEW_BLOCK(BLOCK_AT(echo_substituted, i < 8 ? i : i - 4)) ^ addend;

	block key = round_key + block_from_words((uint32_t)i * TABLE_SKEW(1U), 0, 0, 0);

	return aes_run_round(aes_run_round(x[i], key, table), addend, table);
}

/* A column comes from blocks a, b, c and d along a diagonal. Each name here is the sum of its letters. */
LANE_FN void echo_run_round(block x[16], block key, bool is_first, table_pointer table)
{
	block mixed[16];

	UNROLL
	for (int top = 0; top < 16; top += 4) {
		block a = echo_substitute(x, top, block_from_words(0, 0, 0, 0), key, is_first, table);
		block ab = echo_substitute(x, (top + 5) % 16, a, key, is_first, table);
		block abc = echo_substitute(x, (top + 10) % 16, ab, key, is_first, table);
		block ad = echo_substitute(x, (top + 15) % 16, a, key, is_first, table);
		block bcd = abc ^ ad, *column = mixed + top;

		column[0] = field_double_add_block(ab, bcd, FIELD_AES);
		column[2] = field_double_add_block(block_xor(bcd, ab, a), block_xor(ab, ad, a), FIELD_AES);
		column[3] = field_double_add_block(ad, abc, FIELD_AES);
		column[1] = block_xor(block_xor(column[0], column[2], column[3]), a,
				      bcd); /* MixColumns preserves the sum */
	}
	UNROLL
	for (int i = 0; i < 16; i++)
		x[i] = mixed[i];
}

LANE_FN void echo_hash_blocks(block hash[4], table_pointer table)
{
	const block step =
		block_from_words(TABLE_SKEW(16U), 0, 0, 0); /* no sum of keys carries out of its first byte */
	block x[16], key = block_from_words(TABLE_SKEW(512U), 0, 0, 0);

	UNROLL
	for (int i = 0; i < 4; i++)
		x[8 + i] = TABLE_SKEW_BLOCK(hash[i]);
	echo_run_round(x, key, true, table);
	NO_UNROLL
	for (int round = 1; round < 9; round++)
		echo_run_round(x, key += step, false, table);
	echo_run_round(x, key + step, false, table); /* at most half of this round is live code */
	UNROLL
	for (int i = 0; i < 4; i++)
		hash[i] ^= block_from_words(512, 0, 0, 0) ^ TABLE_UNSKEW_BLOCK(x[i] ^ x[8 + i]);
}

DEFINE_BLOCK_WORK_ITEM(echo_hash, echo_hash_blocks)

#endif
