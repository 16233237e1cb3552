/* Double SHA-256 on the x86 SHA extensions (SHA-NI). This file is compiled without AVX; see streams.h. */
#include "hashes/sha256d/dispatch.h"

#ifdef __x86_64__
#define STREAMS_ASSUME_SHA_NI
#include "hashes/sha256d/streams.h"

/* Below, `streams` is always a constant, so each loop over them becomes that many interleaved copies. */
enum { WIDTH = SHA256_STREAMS_MAX };

LANE_FN void load_quads(quad w[], const uint8_t *bytes, int count)
{
	UNROLL
	for (int i = 0; i < count; i++)
		w[i] = quad_bswap(quad_load(bytes + sizeof(quad) * (size_t)i));
}

LANE_FN void store_digest(struct digest *digest, const quad hash[2])
{
	quad words[2] = {quad_bswap(hash[0]), quad_bswap(hash[1])};

	memcpy(digest, words, sizeof words);
}

/* Copies `hash` into the first half of block `w`, and reinitializes `hash`. */
LANE_FN void start_second_message(quad hash[2], quad w[4])
{
	w[0] = hash[0];
	w[1] = hash[1];
	sha256_init_quads(hash);
}

TARGET_SHA_NI LANE_FN void compute_second_hash(quad hash[][2], int streams)
{
	quad w[WIDTH][4];

	UNROLL
	for (int s = 0; s < streams; s++) {
		start_second_message(hash[s], w[s]);
		sha256_pad_quads(w[s], 2, 32);
	}
	sha256_compress_streams(hash, w, streams);
}

TARGET_SHA_NI LANE_FN void compress_pair_padding(quad hash[][2], int streams)
{
	quad v[WIDTH][2];

	UNROLL
	for (int s = 0; s < streams; s++)
		sha256_pack(v[s], hash[s]);
	UNROLL
	for (int i = 0; i < 64; i += 4) {
		UNROLL
		for (int s = 0; s < streams; s++)
			sha256_run_four_rounds(v[s], quad_load(sha256_pair_padding + i));
	}
	UNROLL
	for (int s = 0; s < streams; s++)
		sha256_add_packed(hash[s], v[s]);
}

TARGET_SHA_NI LANE_FN void hash_headers(struct digest *digests, const struct header *headers, int streams)
{
	quad hash[WIDTH][2], w[WIDTH][4];

	UNROLL
	for (int s = 0; s < streams; s++) {
		sha256_init_quads(hash[s]);
		load_quads(w[s], headers[s].bytes, 4);
	}
	sha256_compress_streams(hash, w, streams);
	UNROLL
	for (int s = 0; s < streams; s++) {
		load_quads(w[s], headers[s].bytes + 64, 1);
		sha256_pad_quads(w[s], 1, 80);
	}
	sha256_compress_streams(hash, w, streams);
	compute_second_hash(hash, streams);
	UNROLL
	for (int s = 0; s < streams; s++)
		store_digest(&digests[s], hash[s]);
}

/* Compresses blocks [begin, end) of each coinbase. */
TARGET_SHA_NI LANE_FN void absorb_coinbase_blocks(quad hash[][2], const struct merkle_leaf *leaves, size_t begin,
						  size_t end, int streams)
{
	for (size_t block = begin; block < end; block++) {
		uint8_t buffer[WIDTH][64];
		quad w[WIDTH][4];

		UNROLL
		for (int s = 0; s < streams; s++)
			load_quads(w[s], get_coinbase_block(buffer[s], &leaves[s], block), 4);
		sha256_compress_streams(hash, w, streams);
	}
}

TARGET_SHA_NI LANE_FN void compute_roots(struct digest *roots, const struct merkle_leaf *leaves, int streams)
{
	quad hash[WIDTH][2], w[WIDTH][4];
	size_t common_blocks = SIZE_MAX;

	UNROLL
	for (int s = 0; s < streams; s++) {
		sha256_init_quads(hash[s]);
		if (sha256_count_blocks(leaves[s].coinbase_size) < common_blocks)
			common_blocks = sha256_count_blocks(leaves[s].coinbase_size);
	}
	absorb_coinbase_blocks(hash, leaves, 0, common_blocks, streams);
	UNROLL
	for (int s = 0; s < streams; s++)
		absorb_coinbase_blocks(&hash[s], &leaves[s], common_blocks,
				       sha256_count_blocks(leaves[s].coinbase_size), 1);
	for (size_t level = 0;; level++) {
		compute_second_hash(hash, streams);
		if (level == leaves->branch_size)
			break;
		UNROLL
		for (int s = 0; s < streams; s++) {
			start_second_message(hash[s], w[s]);
			load_quads(w[s] + 2, leaves->branch[level].bytes, 2);
		}
		sha256_compress_streams(hash, w, streams);
		compress_pair_padding(hash, streams);
	}
	UNROLL
	for (int s = 0; s < streams; s++)
		store_digest(&roots[s], hash[s]);
}

static_assert(WIDTH == 4, "a count below WIDTH is split into 2 and 1 streams");

TARGET_SHA_NI static void hash_headers_sha_ni(struct digest *digests, const struct header *headers, size_t count)
{
	if (count == WIDTH)
		hash_headers(digests, headers, WIDTH);
	if (count & 2)
		hash_headers(digests, headers, 2);
	if (count & 1)
		hash_headers(digests + count - 1, headers + count - 1, 1);
}

TARGET_SHA_NI static void compute_roots_sha_ni(struct digest *roots, const struct merkle_leaf *leaves, size_t count)
{
	if (count == WIDTH)
		compute_roots(roots, leaves, WIDTH);
	if (count & 2)
		compute_roots(roots, leaves, 2);
	if (count & 1)
		compute_roots(roots + count - 1, leaves + count - 1, 1);
}

/* The search of search.h, with consecutive nonces as streams. The first hash has a precomputed schedule and is
 * latency-bound, while the second also expands its schedule. They are therefore pipelined: one pair's first hashes
 * are interleaved with the previous pair's second hashes. */
enum { PAIR = SHA256_STREAMS };

struct sha256d_nonce_pair {
	quad schedule[PAIR][16];
	uint32_t words[PAIR]; /* the nonces, byte-swapped */
};

/* A nonce pair between its first and second hashes. */
struct sha256d_pending_pair {
	quad hash[PAIR][2];
	uint32_t version, first;
	int64_t valid_count; /* nonces remaining, counted from `first` */
};

TARGET_SHA_NI LANE_FN void schedule_nonces(struct sha256d_nonce_pair *nonces, const struct sha256d_work *work,
					   uint32_t first)
{
	quad w[PAIR][4], without_nonce = quad_load(work->fixed.sums) - quad_load(sha256_constants);

	UNROLL
	for (int s = 0; s < PAIR; s++) {
		nonces->words[s] = __builtin_bswap32(first + (uint32_t)s);
		w[s][0] = without_nonce + (quad){0, 0, 0, nonces->words[s]};
		sha256_pad_quads(w[s], 1, 80);
	}
	UNROLL
	for (int i = 1; i < 16; i++) {
		UNROLL
		for (int s = 0; s < PAIR; s++)
			nonces->schedule[s][i] = sha256_get_next_quad(w[s], i);
	}
}

/* Writes the high words of the second hashes of `hash`, and replaces `hash` with the first hashes of `nonces`. */
TARGET_SHA_NI LANE_FN void advance_pipeline(uint32_t high_words[PAIR], quad hash[PAIR][2],
					    const struct sha256d_midstate *midstate,
					    const struct sha256d_nonce_pair *nonces)
{
	quad after_round3[2] = {quad_load(midstate->after_round3 + 4),
				quad_load(midstate->after_round3)}; /* `a` is at index 4 */
	quad first[PAIR][2], second[PAIR][2], w[PAIR][4];

	UNROLL
	for (int s = 0; s < PAIR; s++) {
		sha256_pack(first[s], after_round3);
		first[s][0] += (quad){0, nonces->words[s], 0, nonces->words[s]};
		start_second_message(hash[s], w[s]);
		sha256_pad_quads(w[s], 2, 32);
		sha256_pack(second[s], hash[s]);
	}
	UNROLL
	for (int i = 0; i < 16; i++) {
		UNROLL
		for (int s = 0; s < PAIR; s++) {
			sha256_run_four_rounds(second[s], sha256_get_next_quad(w[s], i));
			if (i < 15)
				sha256_run_four_rounds(first[s], nonces->schedule[s][i + 1]);
		}
	}
	UNROLL
	for (int s = 0; s < PAIR; s++) {
		sha256_add_packed(hash[s], second[s]);
		high_words[s] = __builtin_bswap32(hash[s][1][3]);
		memcpy(hash[s], midstate->hash, sizeof midstate->hash);
		sha256_add_packed(hash[s], first[s]);
	}
}

TARGET_SHA_NI static void search_nonces_sha_ni(struct hits *hits, const struct sha256d_work *work, uint32_t first,
					       uint32_t count)
{
	struct sha256d_pending_pair pair = {};

	for (int64_t remaining = count;; remaining -= PAIR, first += PAIR) {
		struct sha256d_nonce_pair nonces;

		schedule_nonces(&nonces, work, first);
		for (const struct sha256d_midstate *midstate = work->midstates;
		     midstate < work->midstates + work->version_count; midstate++) {
			uint32_t high_words[PAIR];

			advance_pipeline(high_words, pair.hash, midstate, &nonces);
			UNROLL
			for (uint32_t s = 0; s < PAIR; s++)
				if (high_words[s] <= work->threshold && s < pair.valid_count)
					hits_add(hits, pair.version, pair.first + s);
			if (remaining <= 0)
				return;
			pair.version = midstate->version;
			pair.first = first;
			pair.valid_count = remaining;
		}
	}
}

const struct sha256d_backend sha256d_sha_ni = {
	.width = WIDTH,
	.hash_headers = hash_headers_sha_ni,
	.compute_roots = compute_roots_sha_ni,
	.search_nonces = search_nonces_sha_ni,
};
#endif
