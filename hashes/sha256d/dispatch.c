#define LANES_SINGLE
#include "hashes/sha256d/dispatch.h"

#include <pthread.h>

#include "hashes/sha256d/hmac.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

uint32_t sha256_pair_padding[64];

/* For each path, the back end for at most small_batch_max hashes and the back end for more. */
static struct sha256d_dispatch {
	const struct sha256d_backend *small_batch, *large_batch;
	size_t small_batch_max;
} dispatch_table[CPU_PATH_COUNT];

/* SHA-NI is faster than 8 lanes, and than 16 lanes that are under half full. If `portable` or `avx2` is forced on a
 * newer CPU, its lane code remains selected so that it can be tested there. */
static void prefer_sha_ni([[maybe_unused]] enum cpu_path path)
{
#ifdef __x86_64__
	struct sha256d_dispatch *dispatch = &dispatch_table[path];
	unsigned a, b, c, d;

	if (path == CPU_portable || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_SHA))
		return;
	dispatch->small_batch = &sha256d_sha_ni;
	dispatch->small_batch_max = 7;
	if (path == (cpu_path_is_supported(CPU_avx2_vaes) ? CPU_avx2_vaes : CPU_avx2))
		dispatch->small_batch_max = SIZE_MAX;
#endif
}

static void init_dispatch_table(void)
{
	const struct sha256d_backend *const lane_backends[] = {CPU_TABLE(sha256d_lanes)};
	uint32_t w[16];

	for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++) {
		dispatch_table[path] = (struct sha256d_dispatch){.small_batch = lane_backends[CPU_portable],
								 .large_batch = lane_backends[path],
								 .small_batch_max = 1};
		prefer_sha_ni(path);
	}
	sha256_pad(w, 0, 64);
	for (int i = 0; i < 64; i++)
		sha256_pair_padding[i] = sha256_get_next_word(w, i);
}

const struct sha256d_backend *sha256d_select_backend(enum cpu_path path, size_t count)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init_dispatch_table);
	return count <= dispatch_table[path].small_batch_max ? dispatch_table[path].small_batch
							     : dispatch_table[path].large_batch;
}

static void compute_midstate(struct sha256d_midstate *midstate, const struct header *header, uint32_t version)
{
	uint32_t w[20] = {bswap32(version)};

	for (int i = 1; i < 19; i++)
		w[i] = load_be32(header->bytes + 4 * i);
	sha256_init(midstate->hash);
	sha256_compress_block(midstate->hash, w);
	memcpy(midstate->after_round3, midstate->hash, sizeof midstate->after_round3);
	for (int i = 0; i < 4; i++)
		sha256_run_round(midstate->after_round3, i, w[16 + i] + sha256_constants[i]);
	midstate->version = version;
}

/* The complement of sha256d_expand_schedule: here zeros replace the nonce-dependent words. */
static void compute_fixed_schedule(struct sha256d_fixed_schedule *fixed, const struct header *header)
{
	uint32_t w[16] = {};

	for (int i = 0; i < 3; i++)
		w[i] = load_be32(header->bytes + 64 + 4 * i);
	sha256_pad(w, 4, 80);
	for (int i = 0; i < SHA256D_FIRST_VARYING; i++)
		fixed->sums[i] = sha256_get_next_word(w, i);
	for (int i = SHA256D_FIRST_VARYING; i < SHA256D_FIRST_VARYING + 16; i++) {
		sha256_expand_word(w, i);
		fixed->sums[i] = w[i % 16];
		w[i % 16] = 0;
	}
}

void sha256d_prepare_work(struct sha256d_work *work, const struct search *search)
{
	uint32_t version = load_le32(search->header.bytes + HEADER_VERSION), mask = search->version_mask,
		 rolled_bits = 0;

	work->version_count = 0;
	do {
		compute_midstate(&work->midstates[work->version_count++], &search->header, version ^ rolled_bits);
		rolled_bits = (rolled_bits - mask) & mask; /* increments within the mask */
	} while (rolled_bits && work->version_count < SHA256D_VERSIONS_MAX);
	compute_fixed_schedule(&work->fixed, &search->header);
	work->threshold = search->threshold;
}
