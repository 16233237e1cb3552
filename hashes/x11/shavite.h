/* SHAvite-3-512 as specified in the second round: a Feistel cipher on four blocks, keyed by the padded message. */
#ifndef ASSAY_HASHES_X11_SHAVITE_H
#define ASSAY_HASHES_X11_SHAVITE_H

#include "hashes/x11/aes.h"

LANE_TABLE uint32_t shavite_iv[16] = {
	0x72fccdd8, 0x79ca4727, 0x128a077b, 0x40d55aec, 0xd1901a06, 0x430ae307, 0xb29f5cd1, 0xdf07fbfc,
	0x8e45d73d, 0x681ab538, 0xbde86578, 0xdd577e47, 0xe275eade, 0x502d9fcd, 0xb9357178, 0x022a4b9a,
};

LANE_TABLE uint32_t shavite_padding[16] = {0x80, [11] = 0x02000000, [15] = 0x02000000};

/* Every second nonlinear expansion adds the counter of 512 bits, in some arrangement, to one block of the key. */
LANE_TABLE int shavite_counted_blocks[4] = {0, 1, 7, 6};
LANE_TABLE uint32_t shavite_counters[16] = {512, 0, 0, ~0U, 0, 0, 0, ~512U, 0, 0, 512, ~0U, 0, 512, 0, ~0U};

LANE_FN void shavite_expand_nonlinear(block key[8], int expansion, table_pointer table)
{
	UNROLL
	for (int i = 0; i < 8; i++) {
		key[i] = aes_run_round(block_align_words(key[i], key[i]), key[(i + 7) % 8], table);
		UNROLL
		for (int n = 0; n < 4; n++)
			if (shavite_counted_blocks[n] == i && expansion == 2 * n)
				key[i] ^= TABLE_SKEW_BLOCK(BLOCK_AT(shavite_counters, n));
	}
}

LANE_FN void shavite_expand_linear(block key[8])
{
	UNROLL
	for (int i = 0; i < 8; i++)
		key[i] ^= block_align_words(key[(i + 6) % 8], key[(i + 7) % 8]);
}

LANE_FN void shavite_run_round(block state[4], const block key[8], table_pointer table)
{
	block first = state[1] ^ key[0], second = state[3] ^ key[4], last = state[3];

	UNROLL
	for (int i = 1; i < 4; i++) {
		first = aes_run_round(first, key[i], table);
		second = aes_run_round(second, key[4 + i], table);
	}
	state[3] = aes_run_round(second, state[2], table);
	state[2] = state[1];
	state[1] = aes_run_round(first, state[0], table);
	state[0] = last;
}

LANE_FN void shavite_hash_blocks(block hash[4], table_pointer table)
{
	block state[4], key[8];

	UNROLL
	for (int i = 0; i < 4; i++) {
		state[i] = TABLE_SKEW_BLOCK(BLOCK_AT(shavite_iv, i));
		key[i] = TABLE_SKEW_BLOCK(hash[i]);
		key[4 + i] = TABLE_SKEW_BLOCK(BLOCK_AT(shavite_padding, i));
	}
	NO_UNROLL
	for (int expansion = 0; expansion < 7; expansion++) {
		shavite_run_round(state, key, table);
		shavite_expand_nonlinear(key, expansion, table);
		shavite_run_round(state, key, table);
		shavite_expand_linear(key);
	}
	UNROLL
	for (int i = 0; i < 4; i++)
		hash[i] = TABLE_UNSKEW_BLOCK(state[i]) ^ BLOCK_AT(shavite_iv, i);
}

DEFINE_BLOCK_WORK_ITEM(shavite_hash, shavite_hash_blocks)

#endif
