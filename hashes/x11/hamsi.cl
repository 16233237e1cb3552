/* Hamsi's message expansion table in local memory. The entries for the 16 values of a nibble are adjacent, two words
 * each, so lookups have no bank conflicts. */
#include "hashes/x11/hamsi.h"

enum { hamsi_table_words = 16 * 16 * 16 };

LANE_FN void hamsi_table_fill(__local uint *table)
{
	/* Adjacent work-items compute the same word for different values, so they read the same constants. */
	for (uint index = get_local_id(0); index < hamsi_table_words; index += GROUP_SIZE)
		table[index] = hamsi_compute_code_word(index / 256, index / 2 % 16, index / 32 % 8 * 2 + index % 2);
}

LANE_FN void hamsi_expand(uint expanded[16], uint low, uint high, __local const uint *table)
{
	UNROLL
	for (int i = 0; i < 16; i++)
		expanded[i] = 0;
	UNROLL
	for (int nibble = 0; nibble < 16; nibble++) {
		uint value = (nibble < 8 ? low : high) >> nibble % 8 * 4 & 15;

		UNROLL
		for (int i = 0; i < 8; i++) {
			uint2 words = ((__local const uint2 *)table)[128 * nibble + 16 * i + value];

			expanded[2 * i] ^= words.x;
			expanded[2 * i + 1] ^= words.y;
		}
	}
}

LANE_FN void hamsi_hash(uint hash[16], __local const uint *table)
{
	uint h[16], expanded[16];

	hamsi_init(h);
	NO_UNROLL
	for (int block = 0; block <= 8; block++) {
		hamsi_expand(expanded, hash[0], hash[1], table);
		hamsi_compress(h, expanded, 0);

		/* Shift the blocks down, because a variable index would move them out of registers. */
		UNROLL
		for (int i = 0; i < 16; i++)
			hash[i] = i < 14 ? hash[i + 2] : i == 14 ? HAMSI_PADDING : 0;
	}
	hamsi_finalize(hash, h);
}
