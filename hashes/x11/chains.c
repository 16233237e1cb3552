/* The descriptors of X11, X13 and X15. */
#include "hashes/x11/chain.h"

static void compute_reference(const struct algorithm *algorithm, struct digest *digest, const struct header *header)
{
	union hash512 hash;

	blake_compute_reference(&hash, header);
	for (const struct chain_stage *const *stage = chain_get_stages(algorithm); *stage; stage++)
		(*stage)->compute_reference(&hash);
	memcpy(digest, &hash, sizeof *digest);
}

#define CHAIN(...)                                                                                          \
	.share_scale = 1, .start_difficulty = 1,                                                            \
	.parameters = (const struct chain_stage *const[]){__VA_ARGS__, nullptr}, .cpu = {CPU_TABLE(chain)}, \
	.kernels = &chain_kernels, .compute_reference = compute_reference

#define X11                                                                                                \
	&stage_bmw, &stage_groestl, &stage_skein, &stage_jh, &stage_keccak, &stage_luffa, &stage_cubehash, \
		&stage_shavite, &stage_simd, &stage_echo
#define X13 X11, &stage_hamsi, &stage_fugue
#define X15 X13, &stage_shabal, &stage_whirlpool

/* The known answers are the genesis blocks of Dash, Stratis and Kobocoin. */
const struct algorithm algorithm_x11 = {
	.name = "x11",
	CHAIN(X11),
	.known_answer.header = "010000000000000000000000000000000000000000000000000000000000000000000000c762a656"
			       "7f3cc092f0684bb62b7e00a84890b990f07cc71a6bb58d64b98e02e0022ddb52f0ff0f1ec23fb901",
	.known_answer.digest = "b67a40f3cd5804437a108f105533739c37e6229bc1adcab385140b59fd0f0000",
};

const struct algorithm algorithm_x13 = {
	.name = "x13",
	CHAIN(X13),
	.known_answer.header = "01000000000000000000000000000000000000000000000000000000000000000000000018157f44"
			       "917c2514c1f339346200f8b27d8ffaae9d8205bfae51030bc26ba265b88ba557ffff0f1eddf21b00",
	.known_answer.digest = "af72d939050259913e440b23bee62e3b9604129ec8424d265a6ee4916e060000",
};

const struct algorithm algorithm_x15 = {
	.name = "x15",
	CHAIN(X15),
	.known_answer.header = "010000000000000000000000000000000000000000000000000000000000000000000000d35341c4"
			       "d43784f2453a68954b20f6f63ec4978e1b92886845dfddd34cd519354820b454ffff0f1e365a0300",
	.known_answer.digest = "bd33f4ee8192ca5c662d0d14ceb71d8f77e84c8d731963f89f8f70be980c0000",
};
