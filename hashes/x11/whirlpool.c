/* Whirlpool reference implementation (2003 version), with the S-box computed from its definition. Byte 8r + c is in
 * row r and column c. */
#include "hashes/x11/galois.h"
#include "hashes/x11/stage.h"

static uint8_t sbox[256];

[[gnu::constructor]] static void init_sbox(void)
{
	static const uint8_t e[16] = {1, 11, 9, 12, 13, 6, 15, 3, 14, 8, 7, 4, 10, 2, 5, 0};
	static const uint8_t r[16] = {7, 12, 11, 13, 14, 4, 9, 15, 6, 3, 8, 10, 2, 5, 1, 0};
	uint8_t e_inverse[16];

	for (uint8_t i = 0; i < 16; i++)
		e_inverse[e[i]] = i;
	for (int i = 0; i < 256; i++) {
		uint8_t high = e[i / 16], low = e_inverse[i % 16], middle = r[high ^ low];

		sbox[i] = (uint8_t)(e[high ^ middle] << 4 | e_inverse[low ^ middle]);
	}
}

static void run_round(uint8_t state[64], const uint8_t key[64])
{
	uint8_t old[64];

	memcpy(old, state, sizeof old);
	for (int i = 0; i < 64; i++)
		state[(i + i % 8 * 8) % 64] = sbox[old[i]];
	for (int row = 0; row < 8; row++) /* times the circulant of 1 1 4 1 8 5 2 9 from the right, so transposed */
		galois_multiply_circulant(state + 8 * row, 8, 1, (const uint8_t[]){1, 9, 2, 5, 8, 1, 4, 1},
					  GALOIS_WHIRLPOOL);
	for (int i = 0; i < 64; i++)
		state[i] ^= key[i];
}

static void compress_block(uint8_t chain[64], const uint8_t message[64])
{
	uint8_t key[64], state[64], constant[64] = {};

	for (int i = 0; i < 64; i++) {
		key[i] = chain[i];
		state[i] = chain[i] ^ message[i];
	}
	for (int round = 0; round < 10; round++) {
		memcpy(constant, sbox + 8 * round, 8);
		run_round(key, constant);
		run_round(state, key);
	}
	for (int i = 0; i < 64; i++)
		chain[i] ^= state[i] ^ message[i];
}

static void compute_reference(union hash512 *hash)
{
	uint8_t chain[64] = {};

	compress_block(chain, hash->bytes);
	compress_block(chain, (const uint8_t[64]){0x80, [62] = 512 >> 8});
	memcpy(hash, chain, sizeof chain);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, whirlpool);

const struct chain_stage stage_whirlpool = {
	.name = "whirlpool",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(whirlpool)},
	.kernel_file = "hashes/x11/whirlpool.h",
	.word_size = STAGE_WORDS32,
	.table = "whirlpool",
};
