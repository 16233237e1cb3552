/* Shabal-512 reference implementation, starting from zeros and the prefix. */
#include "hashes/x11/reference_rotate.h"
#include "hashes/x11/stage.h"

struct shabal_state {
	uint32_t a[12], b[16], c[16];
};

static void permute_state(uint32_t a[12], uint32_t b[16], const uint32_t c[16], const uint32_t m[16])
{
	for (int i = 0; i < 16; i++)
		b[i] = rotate_left32(b[i], 17);
	for (int j = 0; j < 3; j++)
		for (int i = 0; i < 16; i++) {
			int k = (i + 16 * j) % 12;

			a[k] = 3 * (a[k] ^ 5 * rotate_left32(a[(k + 11) % 12], 15) ^ c[(24 - i) % 16]);
			a[k] ^= b[(i + 13) % 16] ^ (b[(i + 9) % 16] & ~b[(i + 6) % 16]) ^ m[i];
			b[i] = rotate_left32(b[i], 1) ^ ~a[k];
		}
	for (int j = 0; j < 36; j++)
		a[j % 12] += c[(j + 3) % 16];
}

static void absorb_block(struct shabal_state *state, const uint32_t m[16], int64_t counter)
{
	for (int i = 0; i < 16; i++)
		state->b[i] += m[i];
	state->a[0] ^= (uint32_t)counter;
	state->a[1] ^= (uint32_t)((uint64_t)counter >> 32);
	permute_state(state->a, state->b, state->c, m);
	for (int i = 0; i < 16; i++) {
		uint32_t b = state->b[i];

		state->b[i] = state->c[i] - m[i];
		state->c[i] = b;
	}
}

static void compute_reference(union hash512 *hash)
{
	struct shabal_state state = {};
	uint32_t prefix[32], padding[16] = {0x80};

	for (uint32_t i = 0; i < 32; i++)
		prefix[i] = 512 + i;
	absorb_block(&state, prefix, -1);
	absorb_block(&state, prefix + 16, 0);
	absorb_block(&state, hash->words32, 1);
	for (int pass = 0; pass < 4; pass++)
		absorb_block(&state, padding, 2);
	memcpy(hash, state.c, sizeof *hash);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, shabal);

const struct chain_stage stage_shabal = {
	.name = "shabal",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(shabal)},
	.kernel_file = "hashes/x11/shabal.h",
	.word_size = STAGE_WORDS32,
};
