/* Grøstl-512 reference implementation. Byte 8c + r of a state is in column c and row r. */
#include "hashes/x11/galois.h"
#include "hashes/x11/stage.h"

enum groestl_permutation { P, Q };

static void add_round_constant(uint8_t state[128], enum groestl_permutation permutation, int round)
{
	for (int i = 0; permutation == Q && i < 128; i++)
		state[i] ^= 0xff;
	for (int column = 0; column < 16; column++)
		state[8 * column + (permutation == P ? 0 : 7)] ^= (uint8_t)(column << 4 | round);
}

static void permute_state(uint8_t state[128], enum groestl_permutation permutation)
{
	static const int shifts[2][8] = {[P] = {0, 1, 2, 3, 4, 5, 6, 11}, [Q] = {1, 3, 5, 11, 0, 2, 4, 6}};

	for (int round = 0; round < 14; round++) {
		uint8_t old[128];

		add_round_constant(state, permutation, round);
		memcpy(old, state, sizeof old);
		for (int i = 0; i < 128; i++)
			state[i] = galois_aes_substitute(old[(i + 8 * shifts[permutation][i % 8]) % 128]);
		for (int column = 0; column < 16; column++)
			galois_multiply_circulant(state + 8 * column, 8, 1, (const uint8_t[]){2, 2, 3, 4, 5, 3, 5, 7},
						  GALOIS_AES);
	}
}

static void compute_reference(union hash512 *hash)
{
	uint8_t chain[128] = {[126] = 512 >> 8}, message[128] = {[64] = 0x80, [127] = 1}, p[128];

	memcpy(message, hash, sizeof *hash);
	for (int i = 0; i < 128; i++)
		p[i] = chain[i] ^ message[i];
	permute_state(p, P);
	permute_state(message, Q);
	for (int i = 0; i < 128; i++)
		p[i] = chain[i] ^= p[i] ^ message[i];
	permute_state(p, P);
	for (int i = 0; i < 64; i++)
		hash->bytes[i] = p[64 + i] ^ chain[64 + i];
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, groestl);

const struct chain_stage stage_groestl = {
	.name = "groestl",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(groestl)},
	.kernel_file = "hashes/x11/groestl.h",
	.word_size = STAGE_WORDS32,
	.table = "groestl",
};
