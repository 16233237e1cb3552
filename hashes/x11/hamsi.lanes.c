/* Each hash's block is expanded separately, with a table row in one or two vectors, and then transposed into lanes. */
#include <pthread.h>

#include "hashes/x11/hamsi.h"
#include "hashes/x11/hash512_lanes.h"

enum { ROW_LANES = 16 / LANES32 };

static union hamsi_code_row {
	uint32_t words[16];
	lane32 lanes[ROW_LANES];
} expansion_table[16][16]; /* by nibble and value */

static void init_expansion_table(void)
{
	for (uint32_t index = 0; index < 16 * 16 * 16; index++)
		expansion_table[index / 256][index / 16 % 16].words[index % 16] =
			hamsi_compute_code_word(index / 256, index / 16 % 16, index % 16);
}

static void expand_block(union hash512 *expanded, uint64_t block)
{
	lane32 sum[ROW_LANES] = {};

	UNROLL
	for (int nibble = 0; nibble < 16; nibble++) {
		UNROLL
		for (int i = 0; i < ROW_LANES; i++)
			sum[i] ^= expansion_table[nibble][block >> 4 * nibble & 15].lanes[i];
	}
	memcpy(expanded, sum, sizeof sum);
}

static void hash_lanes(union hash512 *hashes, size_t count)
{
	union hash512 rows[LANES32] = {};
	lane32 h[16], words[16];

	hamsi_init(h);
	for (int block = 0; block <= 8; block++) {
		for (size_t lane = 0; lane < LANES32 && lane < count; lane++)
			expand_block(&rows[lane], block < 8 ? hashes[lane].words64[block] : HAMSI_PADDING);
		hash512_load32(words, rows);
		hamsi_compress(h, words, 0);
	}
	hamsi_finalize(words, h);
	hash512_store32(hashes, words);
}

static void hash_batch(union hash512 *hashes, size_t count)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init_expansion_table);
	for (size_t index = 0; index < count; index += LANES32)
		hash_lanes(hashes + index, count - index);
}

const struct chain_stage_implementation PATH_SYMBOL(hamsi) = {.hash_batch = hash_batch};
