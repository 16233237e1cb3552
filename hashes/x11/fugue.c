/* Fugue-512 reference implementation, with the initial value computed from its definition. The state is 36 columns
 * of 4 bytes. */
#include "hashes/x11/galois.h"
#include "hashes/x11/stage.h"

enum { COLUMNS = 36 };

static void xor_column(uint8_t s[COLUMNS][4], int to, int from)
{
	for (int row = 0; row < 4; row++)
		s[to][row] ^= s[from][row];
}

static void rotate_right(uint8_t s[COLUMNS][4], int distance)
{
	uint8_t old[COLUMNS][4];

	memcpy(old, s, sizeof old);
	for (int i = 0; i < COLUMNS; i++)
		memcpy(s[(i + distance) % COLUMNS], old[i], 4);
}

/* SMIX: with U the substituted first four columns, and D the diagonal matrix of the sums of U's rows off the
 * diagonal, row i of MU + DM' is rotated left by i. */
static void super_mix(uint8_t s[COLUMNS][4])
{
	static const uint8_t m[4] = {1, 4, 7, 1};
	uint8_t u[4][4], d[4] = {};

	for (int j = 0; j < 4; j++) {
		for (int i = 0; i < 4; i++) {
			u[j][i] = galois_aes_substitute(s[j][i]);
			d[i] ^= i == j ? 0 : u[j][i];
		}
		galois_multiply_circulant(u[j], 4, 1, m, GALOIS_AES);
	}
	for (int j = 0; j < 4; j++)
		for (int i = 0; i < 4; i++)
			s[(4 + j - i) % 4][i] = u[j][i] ^ galois_multiply(m[(4 + i - j) % 4], d[i], GALOIS_AES);
}

static void run_subrounds(uint8_t s[COLUMNS][4], int count)
{
	while (count--) {
		rotate_right(s, 3);
		for (int i = 0; i < 3; i++) {
			xor_column(s, i, 4 + i);
			xor_column(s, 18 + i, 4 + i);
		}
		super_mix(s);
	}
}

static void absorb_word(uint8_t s[COLUMNS][4], const uint8_t word[4])
{
	xor_column(s, 22, 0);
	memcpy(s[0], word, 4);
	xor_column(s, 8, 0);
	for (int i = 0; i < 9; i += 3)
		xor_column(s, 1 + i, 24 + i);
	run_subrounds(s, 4);
}

/* XORs column 0 into column 4 and into the first column of quarters 1 to 3, or the second column in quarters up to
 * shifted_count. */
static void xor_column0(uint8_t s[COLUMNS][4], int shifted_count)
{
	xor_column(s, 4, 0);
	for (int quarter = 1; quarter < 4; quarter++)
		xor_column(s, 9 * quarter + (quarter <= shifted_count), 0);
}

/* Replaces an initial value by the digest of words that are already padded. */
static void digest_words(union hash512 *value, const uint8_t *message, int words)
{
	uint8_t s[COLUMNS][4] = {};

	memcpy(s + COLUMNS - 16, value, sizeof *value);
	for (int i = 0; i < words; i++)
		absorb_word(s, message + 4 * i);
	run_subrounds(s, 32);
	for (int i = 0; i < 13 * 4; i++) {
		xor_column0(s, i % 4);
		rotate_right(s, i % 4 < 3 ? 9 : 8);
		super_mix(s);
	}
	xor_column0(s, 0);
	for (int quarter = 0; quarter < 4; quarter++)
		memcpy(value->bytes + 16 * quarter, s + (quarter ? 9 * quarter : 1), 16);
}

static void compute_reference(union hash512 *hash)
{
	uint8_t message[72] = {[70] = 512 >> 8};

	memcpy(message, hash, sizeof *hash);
	memset(hash, 0, sizeof *hash);
	digest_words(hash, (const uint8_t[4]){[2] = 512 >> 8}, 1);
	digest_words(hash, message, 18);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, fugue);

const struct chain_stage stage_fugue = {
	.name = "fugue",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(fugue)},
	.kernel_file = "hashes/x11/fugue.h",
	.word_size = STAGE_WORDS32,
	.table = "fugue",
};
