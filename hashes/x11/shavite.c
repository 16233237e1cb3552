/* SHAvite-3-512 reference implementation, with no salt, and with the initial value computed from its definition. */
#include "hashes/x11/galois.h"
#include "hashes/x11/stage.h"

enum { KEY_WORDS = 448 };

/* Four times, the key takes in the words of the bit counter in some order, with the last one complemented. */
static void add_counter(uint32_t key[KEY_WORDS], int index, uint32_t bits)
{
	static const struct {
		int index, order[4];
	} injections[4] = {{32, {0, 1, 2, 3}}, {164, {3, 2, 1, 0}}, {316, {2, 3, 0, 1}}, {440, {1, 0, 3, 2}}};
	const uint32_t counter[4] = {bits};

	for (int injection = 0; injection < 4; injection++)
		for (int i = 0; i < 4 && injections[injection].index == index; i++)
			key[index + i] ^= counter[injections[injection].order[i]] ^ (i == 3 ? UINT32_MAX : 0);
}

static void expand_message(uint32_t key[KEY_WORDS], const uint8_t message[128], uint32_t bits)
{
	memcpy(key, message, 128);
	for (int index = 32; index < KEY_WORDS; index += 4) {
		bool nonlinear = index / 32 % 2;

		for (int i = 0; i < 4; i++)
			key[index + i] = key[index - 32 + (i + nonlinear) % 4];
		if (nonlinear)
			galois_aes_run_round((uint8_t *)(key + index));
		for (int i = 0; i < 4; i++)
			key[index + i] ^= key[index + i - (nonlinear ? 4 : 7)];
		add_counter(key, index, bits);
	}
}

static void run_feistel(uint32_t left[4], const uint32_t right[4], const uint32_t key[16])
{
	uint32_t x[4];

	memcpy(x, right, sizeof x);
	for (int round = 0; round < 4; round++) {
		for (int i = 0; i < 4; i++)
			x[i] ^= key[4 * round + i];
		galois_aes_run_round((uint8_t *)x);
	}
	for (int i = 0; i < 4; i++)
		left[i] ^= x[i];
}

static void compress_block(uint32_t chain[16], const uint8_t message[128], uint32_t bits)
{
	uint32_t key[KEY_WORDS], state[16], old[16];

	expand_message(key, message, bits);
	memcpy(state, chain, sizeof state);
	for (int round = 0; round < 14; round++) {
		run_feistel(state, state + 4, key + 32 * round);
		run_feistel(state + 8, state + 12, key + 32 * round + 16);
		memcpy(old, state, sizeof old);
		for (int i = 0; i < 16; i++)
			state[(i + 4) % 16] = old[i];
	}
	for (int i = 0; i < 16; i++)
		chain[i] ^= state[i];
}

static void compute_reference(union hash512 *hash)
{
	uint8_t message[128] = {[64] = 0x80, [111] = 512 >> 8, [127] = 512 >> 8}; /* its length, and the digest's */

	memcpy(message, hash, sizeof *hash);
	memset(hash, 0, sizeof *hash);
	compress_block(hash->words32, (const uint8_t[128]){}, 0);
	compress_block(hash->words32, (const uint8_t[128]){[1] = 512 >> 8}, 0);
	compress_block(hash->words32, message, 512);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, shavite);

const struct chain_stage stage_shavite = {
	.name = "shavite",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(shavite)},
	.kernel_file = "hashes/x11/shavite.h",
	.word_size = STAGE_WORDS32,
	.table = "aes",
};
