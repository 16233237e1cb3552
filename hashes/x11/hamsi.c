/* Hamsi-512 reference implementation, with the correction that the coins use. */
#include "hashes/x11/hamsi_constants.h"
#include "hashes/x11/reference_rotate.h"
#include "hashes/x11/stage.h"

/* Multiplying a row by the generator of GF(4) takes its halves (a, b) to (b, a + b). */
static void expand_block(uint32_t m[16], const uint8_t block[8])
{
	memset(m, 0, 64);
	for (int pair = 0; pair < 32; pair++) {
		const uint32_t *a = &hamsi_generator[16 * pair], *b = a + 8;
		uint32_t element = (uint32_t)block[pair / 4] >> pair % 4 * 2, one = element & 1,
			 omega = element >> 1 & 1;

		for (int i = 0; i < 8; i++) {
			m[i] ^= one * a[i] ^ omega * b[i];
			m[8 + i] ^= one * b[i] ^ omega * (a[i] ^ b[i]);
		}
	}
}

static void substitute_column(uint32_t s[32], int column)
{
	static const uint8_t sbox[16] = {8, 6, 7, 9, 3, 12, 10, 15, 13, 1, 14, 4, 0, 11, 5, 2};

	for (int bit = 0; bit < 32; bit++) {
		uint32_t x = 0;

		for (int row = 0; row < 4; row++)
			x |= (s[8 * row + column] >> bit & 1) << row;
		for (int row = 0; row < 4; row++)
			s[8 * row + column] ^= ((x ^ sbox[x]) >> row & 1) << bit;
	}
}

static void diffuse_words(uint32_t s[32], const uint8_t index[4])
{
	uint32_t *a = &s[index[0]], *b = &s[index[1]], *c = &s[index[2]], *d = &s[index[3]];

	*a = rotate_left32(*a, 13);
	*c = rotate_left32(*c, 3);
	*b = rotate_left32(*b ^ *a ^ *c, 1);
	*d = rotate_left32(*d ^ *c ^ *a << 3, 7);
	*a = rotate_left32(*a ^ *b ^ *d, 5);
	*c = rotate_left32(*c ^ *d ^ *b << 7, 22);
}

static void permute_state(uint32_t s[32], const uint32_t alpha[32], uint32_t rounds)
{
	static const uint8_t diffused[12][4] = {
		{0, 9, 18, 27},  {1, 10, 19, 28}, {2, 11, 20, 29}, {3, 12, 21, 30},  {4, 13, 22, 31}, {5, 14, 23, 24},
		{6, 15, 16, 25}, {7, 8, 17, 26},  {0, 2, 5, 7},    {16, 19, 21, 22}, {9, 11, 12, 14}, {25, 26, 28, 31},
	};

	for (uint32_t round = 0; round < rounds; round++) {
		for (int i = 0; i < 32; i++)
			s[i] ^= alpha[i];
		s[1] ^= round;
		for (int column = 0; column < 8; column++)
			substitute_column(s, column);
		for (int i = 0; i < 12; i++)
			diffuse_words(s, diffused[i]);
	}
}

static void compress_block(uint32_t c[16], const uint8_t block[8], bool is_final)
{
	uint32_t m[16];

	expand_block(m, block);
	uint32_t s[32] = {
		m[0],  m[1],  c[0],  c[1],  m[2],  m[3],  c[2],  c[3],  c[4],  c[5],  m[4],
		m[5],  c[6],  c[7],  m[6],  m[7],  m[8],  m[9],  c[8],  c[9],  m[10], m[11],
		c[10], c[11], c[12], c[13], m[12], m[13], c[14], c[15], m[14], m[15],
	};

	permute_state(s, hamsi_alpha[is_final], is_final ? 12 : 6);
	for (int i = 0; i < 8; i++) {
		c[i] ^= s[i];
		c[8 + i] ^= s[16 + i];
	}
}

static void compute_reference(union hash512 *hash)
{
	const uint8_t padding[8] = {0x80}, length[8] = {[6] = 512 >> 8};
	uint32_t c[16];

	for (int i = 0; i < 16; i++)
		c[i] = load_be32(hamsi_iv + 4 * i);
	for (int index = 0; index < 64; index += 8)
		compress_block(c, hash->bytes + index, false);
	compress_block(c, padding, false);
	compress_block(c, length, true);
	for (int i = 0; i < 16; i++)
		hash->words32[i] = htobe32(c[i]);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, hamsi);

const struct chain_stage stage_hamsi = {
	.name = "hamsi",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(hamsi)},
	.kernel_file = "hashes/x11/hamsi.cl",
	.word_size = STAGE_WORDS32,
	.table = "hamsi",
	.table_bytes = 16 * 1024,
};
