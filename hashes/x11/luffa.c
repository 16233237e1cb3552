/* Luffa-512 reference implementation, which generates the step constants. It uses only the IV from luffa.h. */
#include "hashes/x11/luffa.h"
#include "hashes/x11/reference_rotate.h"
#include "hashes/x11/stage.h"

struct luffa_chain {
	uint32_t w[8];
};

static struct luffa_chain add_chains(struct luffa_chain a, struct luffa_chain b)
{
	for (int i = 0; i < 8; i++)
		a.w[i] ^= b.w[i];
	return a;
}

static struct luffa_chain double_chain(struct luffa_chain a)
{
	uint32_t top = a.w[7];

	return (struct luffa_chain){{top, a.w[0] ^ top, a.w[1], a.w[2] ^ top, a.w[3] ^ top, a.w[4], a.w[5], a.w[6]}};
}

static struct luffa_chain sum_chains(const struct luffa_chain v[5])
{
	return add_chains(add_chains(add_chains(v[0], v[1]), add_chains(v[2], v[3])), v[4]);
}

static void inject_block(struct luffa_chain v[5], struct luffa_chain block)
{
	struct luffa_chain all = double_chain(sum_chains(v)), w[5];

	for (int j = 0; j < 5; j++)
		w[j] = add_chains(double_chain(add_chains(v[j], all)), add_chains(v[(j + 1) % 5], all));
	for (int j = 0; j < 5; j++, block = double_chain(block))
		v[j] = add_chains(add_chains(double_chain(w[j]), w[(j + 4) % 5]), block);
}

static void sub_crumb(uint32_t w[8], const int words[4])
{
	static const uint8_t sbox[16] = {13, 14, 0, 1, 5, 10, 7, 6, 11, 3, 9, 12, 15, 8, 2, 4};

	for (int bit = 0; bit < 32; bit++) {
		uint32_t crumb = 0;

		for (int i = 0; i < 4; i++)
			crumb |= (w[words[i]] >> bit & 1) << i;
		for (int i = 0; i < 4; i++)
			w[words[i]] ^= ((crumb ^ sbox[crumb]) >> i & 1) << bit;
	}
}

static void mix_word(uint32_t *left, uint32_t *right)
{
	*right ^= *left;
	*left = rotate_left32(*left, 2) ^ *right;
	*right = rotate_left32(*right, 14) ^ *left;
	*left = rotate_left32(*left, 10) ^ *right;
	*right = rotate_left32(*right, 1);
}

/* A linear feedback shift register whose halves are swapped after each shift. */
static uint32_t generate_constant(uint64_t *state)
{
	*state = rotate_left64(*state << 1 ^ (*state >> 63) * 0xc4d6496c55c61c8d, 32);
	return (uint32_t)*state;
}

static void permute_state(uint32_t w[8], unsigned chain)
{
	static const uint64_t seeds[5] = {0x181cca53380cde06, 0x5b6f0876f16f8594, 0x7e106ce938979cb0,
					  0xbb62f36492e93c29, 0x9a025047cff2a940};
	uint64_t generator = seeds[chain];

	for (int i = 4; i < 8; i++)
		w[i] = rotate_left32(w[i], chain);
	for (int step = 0; step < 8; step++) {
		sub_crumb(w, (const int[]){0, 1, 2, 3});
		sub_crumb(w, (const int[]){5, 6, 7, 4});
		for (int i = 0; i < 4; i++)
			mix_word(&w[i], &w[i + 4]);
		w[0] ^= generate_constant(&generator);
		w[4] ^= generate_constant(&generator);
	}
}

static void compute_reference(union hash512 *hash)
{
	struct luffa_chain v[5], blocks[5] = {[2] = {{0x80000000}}};

	memcpy(v, luffa_iv, sizeof v);
	for (int i = 0; i < 16; i++)
		blocks[i / 8].w[i % 8] = be32toh(hash->words32[i]);
	for (int round = 0; round < 5; round++) {
		inject_block(v, blocks[round]);
		for (unsigned j = 0; j < 5; j++)
			permute_state(v[j].w, j);
		for (int i = 0; round >= 3 && i < 8; i++)
			hash->words32[8 * (round - 3) + i] = htobe32(sum_chains(v).w[i]);
	}
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, luffa);

const struct chain_stage stage_luffa = {
	.name = "luffa",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(luffa)},
	.kernel_file = "hashes/x11/luffa.h",
	.word_size = STAGE_WORDS32,
};
