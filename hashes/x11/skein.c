/* Skein-512-512 reference implementation. Of skein.h it uses only the rotations and the types of block. */
#include "hashes/x11/skein.h"
#include "hashes/x11/reference_rotate.h"
#include "hashes/x11/stage.h"

static void mix_and_permute(uint64_t v[8], int round)
{
	static const int permutation[8] = {2, 1, 4, 7, 6, 5, 0, 3};
	uint64_t mixed[8];

	for (int i = 0; i < 8; i += 2) {
		mixed[i] = v[i] + v[i + 1];
		mixed[i + 1] = rotate_left64(v[i + 1], (unsigned)skein_rotations[round % 8][i / 2]) ^ mixed[i];
	}
	for (int i = 0; i < 8; i++)
		v[i] = mixed[permutation[i]];
}

/* Unique block iteration, over a message of one block. */
static void run_ubi(uint64_t chain[8], const uint64_t block[8], uint64_t bytes, uint64_t type)
{
	const uint64_t first_and_last = 3ULL << 62;
	uint64_t key[9] = {[8] = 0x1bd11bdaa9fc1a22}, tweak[3] = {bytes, first_and_last | type << 56}, v[8];

	tweak[2] = tweak[0] ^ tweak[1];
	for (int i = 0; i < 8; i++) {
		key[i] = chain[i];
		key[8] ^= chain[i];
		v[i] = block[i];
	}
	for (int s = 0; s <= 18; s++) {
		for (int i = 0; i < 8; i++)
			v[i] += key[(s + i) % 9];
		v[5] += tweak[s % 3];
		v[6] += tweak[(s + 1) % 3];
		v[7] += (uint64_t)s;
		for (int round = 4 * s; round < 4 * s + 4 && round < 72; round++)
			mix_and_permute(v, round);
	}
	for (int i = 0; i < 8; i++)
		chain[i] = v[i] ^ block[i];
}

static void compute_reference(union hash512 *hash)
{
	const uint64_t configuration[8] = {1ULL << 32 | load_le32("SHA3"), 512}, counter[8] = {};
	uint64_t chain[8] = {};

	run_ubi(chain, configuration, 32, SKEIN_CONFIGURATION);
	run_ubi(chain, hash->words64, 64, SKEIN_MESSAGE);
	run_ubi(chain, counter, 8, SKEIN_OUTPUT);
	memcpy(hash, chain, sizeof *hash);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, skein);

const struct chain_stage stage_skein = {
	.name = "skein",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(skein)},
	.kernel_file = "hashes/x11/skein.h",
	.word_size = STAGE_WORDS64,
};
