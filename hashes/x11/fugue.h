/* Fugue-512 as in the competition. A word is a column of the state, with its first row in the low byte. */
#ifndef ASSAY_HASHES_X11_FUGUE_H
#define ASSAY_HASHES_X11_FUGUE_H

#include "hashes/x11/gates.h"
#include "hashes/x11/sbox.h"

enum { FUGUE_COLUMNS = 36, fugue_table_words = TABLE_WORDS };

#ifndef __OPENCL_VERSION__
extern uint32_t fugue_table[fugue_table_words];
#endif

LANE_TABLE uint32_t fugue_iv[16] = {
	0x7ea50788, 0x75af16e6, 0xdbe4d3c5, 0x27b09aac, 0x17f115d9, 0x54cceeb6, 0x0b02e806, 0xd1ef924a,
	0xc9e2c6aa, 0x9813b2dd, 0x3858e6ca, 0x3f207f43, 0xe778ea25, 0xd6dd1f95, 0x1dd16eda, 0x67353ee1,
};

LANE_FN void fugue_rotate(lane32 s[FUGUE_COLUMNS], int distance)
{
	lane32 old[FUGUE_COLUMNS];

	UNROLL
	for (int i = 0; i < FUGUE_COLUMNS; i++)
		old[i] = s[i];
	UNROLL
	for (int i = 0; i < FUGUE_COLUMNS; i++)
		s[(i + distance) % FUGUE_COLUMNS] = old[i];
}

/* Takes the bytes that the mask `rows` covers from `selected`, and the rest from `others`. */
LANE_FN lane32 fugue_merge(uint32_t rows, lane32 selected, lane32 others)
{
	return gate_choose(splat32(TABLE_SKEW(rows)), selected, others);
}

LANE_FN void fugue_table_fill(TABLE_SPACE uint32_t *table)
{
	sbox_fill_table(table, 0x04070101, 4);
}

/* Substitutes four columns and mixes each by the circulant of 1 4 7 1. Returns the sums of the substituted rows off
 * the diagonal. */
LANE_FN lane32 fugue_mix_columns(lane32 s[4], table_pointer table)
{
#ifdef BLOCK_X86
	lane32 sums = splat32(0);

	(void)table;
	UNROLL
	for (int j = 0; j < 4; j++) {
		lane32 u = sbox_substitute_block(s[j], 0, 0), opposite = rotr32(u, 16);

		s[j] = field_combine(rotr32(u, 8) ^ opposite, opposite, gate_xor(u, opposite, rotr32(u, 24)));
		sums = gate_xor_andnot(sums, u, splat32(0xffU << 8 * j));
	}
	return sums;
#else
	uint32_t e[4][4], sums[4]; /* an entry has the S-box's own output in its own row */

	UNROLL
	for (int i = 0; i < 16; i++)
		e[i / 4][i % 4] = table_read(table, s[i / 4], i % 4);
	UNROLL
	for (int i = 0; i < 4; i++) {
		s[i] = gate_xor(e[i][0], e[i][1], e[i][2]) ^ e[i][3];
		sums[i] = gate_xor(e[(i + 1) % 4][i], e[(i + 2) % 4][i], e[(i + 3) % 4][i]);
	}
	return fugue_merge(0xffff, fugue_merge(0xff, sums[0], sums[1]), fugue_merge(0xff0000, sums[2], sums[3]));
#endif
}

/* SMIX: after the columns are mixed, row i moves left by i, and the columns take in 1, 1, 7 and 4 times the sums. */
LANE_FN void fugue_mix(lane32 s[4], table_pointer table)
{
	lane32 sums = fugue_mix_columns(s, table), half_shifted[4];
	lane32 twice = field_double_add(sums, splat32(0), FIELD_AES);
	lane32 four_times = field_double_add(twice, splat32(0), FIELD_AES);

	UNROLL
	for (int j = 0; j < 4; j++)
		half_shifted[j] = fugue_merge(0x00ff00ff, s[j], s[(j + 1) % 4]);
	UNROLL
	for (int j = 0; j < 4; j++)
		s[j] = fugue_merge(0x0000ffff, half_shifted[j], half_shifted[(j + 2) % 4]);
	s[0] ^= sums;
	s[1] ^= sums;
	s[2] ^= sums ^ twice ^ four_times;
	s[3] ^= four_times;
}

LANE_FN void fugue_input_word(lane32 s[FUGUE_COLUMNS], lane32 word)
{
	s[22] ^= s[0];
	s[0] = word;
	s[8] ^= word;
	s[1] ^= s[24];
	s[4] ^= s[27];
	s[7] ^= s[30];
}

LANE_FN void fugue_run_round(lane32 s[FUGUE_COLUMNS], table_pointer table)
{
	UNROLL
	for (int sub_round = 0; sub_round < 4; sub_round++) {
		fugue_rotate(s, 3);
		UNROLL
		for (int i = 0; i < 6; i++)
			s[i / 3 * 18 + i % 3] ^= s[4 + i % 3];
		fugue_mix(s, table);
	}
}

LANE_FN void fugue_xor_column0(lane32 s[FUGUE_COLUMNS], int sub_round)
{
	s[4] ^= s[0];
	s[9 + (sub_round > 0)] ^= s[0];
	s[18 + (sub_round > 1)] ^= s[0];
	s[27 + (sub_round > 2)] ^= s[0];
}

LANE_FN void fugue_run_final_round(lane32 s[FUGUE_COLUMNS], table_pointer table)
{
	UNROLL
	for (int sub_round = 0; sub_round < 4; sub_round++) {
		fugue_xor_column0(s, sub_round);
		fugue_rotate(s, sub_round < 3 ? 9 : 8);
		fugue_mix(s, table);
	}
}

LANE_FN void fugue_hash(lane32 hash[16], table_pointer table)
{
	lane32 s[FUGUE_COLUMNS], message[18];

	UNROLL
	for (int i = 0; i < 18; i++)
		message[i] = TABLE_SKEW(i < 16 ? hash[i] : splat32(i == 17 ? 0x00020000 : 0)); /* 512, big-endian */
	UNROLL
	for (int i = 0; i < FUGUE_COLUMNS; i++)
		s[i] = splat32(i < 20 ? 0 : TABLE_SKEW(fugue_iv[i - 20]));
	NO_UNROLL
	for (int round = 0; round < 18 + 8; round++) {
		if (round < 18)
			fugue_input_word(s, message[round]);
		fugue_run_round(s, table);
	}
	NO_UNROLL
	for (int round = 0; round < 13; round++)
		fugue_run_final_round(s, table);
	fugue_xor_column0(s, 0);
	UNROLL
	for (int i = 0; i < 16; i++)
		hash[i] = TABLE_UNSKEW(s[i < 4 ? 1 + i : i / 4 * 9 + i % 4]);
}

#endif
