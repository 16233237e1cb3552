/* ECHO-512 reference implementation, with no salt. Word 4c + r of the state is in column c and row r. */
#include "hashes/x11/galois.h"
#include "hashes/x11/stage.h"

enum { WORD = 16 };

static void run_big_round(uint8_t state[16 * WORD], uint32_t *counter)
{
	uint8_t old[16 * WORD];

	for (uint8_t *word = state; word < state + 16 * WORD; word += WORD) {
		galois_aes_run_round(word);
		store_le32(word, load_le32(word) ^ (*counter)++);
		galois_aes_run_round(word);
	}
	memcpy(old, state, sizeof old);
	for (int i = 0; i < 16; i++)
		memcpy(state + i * WORD, old + (i + i % 4 * 4) % 16 * WORD, WORD);
	for (int column = 0; column < 4; column++)
		for (int byte = 0; byte < WORD; byte++)
			galois_aes_mix_column(state + 4 * column * WORD + byte, WORD);
}

static void compute_reference(union hash512 *hash)
{
	uint8_t input[16 * WORD] = {}, state[16 * WORD], *message = input + 8 * WORD;
	uint32_t counter = 512;

	for (int i = 0; i < 8; i++)
		store_le32(input + i * WORD, 512);
	memcpy(message, hash, sizeof *hash);
	message[64] = 0x80;
	store_le32(message + 110, 512); /* the digest's length, in two bytes */
	store_le32(message + 112, 512); /* the message's */

	memcpy(state, input, sizeof state);
	for (int round = 0; round < 10; round++)
		run_big_round(state, &counter);
	for (int i = 0; i < 64; i++)
		hash->bytes[i] = input[i] ^ message[i] ^ state[i] ^ state[8 * WORD + i];
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, echo);

const struct chain_stage stage_echo = {
	.name = "echo",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(echo)},
	.kernel_file = "hashes/x11/echo.h",
	.word_size = STAGE_WORDS32,
	.table = "aes",
};
