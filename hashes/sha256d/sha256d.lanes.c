/* Double SHA-256 with one hash per lane, and the sha256d entry points of a CPU path. */
#include "hashes/sha256d/dispatch.h"
#include "hashes/sha256d/header.h"
#include "hashes/transpose.h"

/* Only AVX-512 has enough registers to interleave two versions. */
enum { WAYS = LANES32 == 16 ? SHA256D_WAYS_MAX : 1 };

static void hash_header_vector(struct digest *digests, const struct header *headers, size_t count)
{
	lane32 header[20], digest[8];

	lanes_load(header, 20, headers, sizeof *headers, count);
	sha256d_hash_header(digest, header);
	lanes_store(digests, sizeof *digests, count, digest, 8);
}

static void compute_second_hash(lane32 hash[8])
{
	lane32 w[16];

	memcpy(w, hash, 8 * sizeof *w);
	sha256_pad(w, 8, 32);
	sha256_init(hash);
	sha256_compress(hash, w);
}

/* A lane whose coinbase has no more blocks is masked, so that its hash is preserved. */
static void hash_coinbases(lane32 hash[8], const struct merkle_leaf *leaves, size_t count)
{
	sha256_init(hash);
	for (size_t block = 0, active_count = count; active_count; block++) {
		uint8_t buffer[LANES32][64];
		const uint8_t *rows[LANES32];
		lane32 w[16], next[8], finished_mask = splat32(0);

		for (size_t lane = 0; lane < LANES32; lane++)
			rows[lane] = lane < count ? get_coinbase_block(buffer[lane], &leaves[lane], block) : rows[0];
		for (size_t lane = 0; lane < count; lane++) {
			size_t blocks = sha256_count_blocks(leaves[lane].coinbase_size);

			active_count -= block + 1 == blocks;
			if (block >= blocks)
				LANE_AT(finished_mask, lane) = UINT32_MAX;
		}
		for (int i = 0; i < 16; i += 4)
			lanes_gather_quad(w + i, rows, 4 * i);
		sha256_swap_bytes(w, 16);
		memcpy(next, hash, sizeof next);
		sha256_compress_block(next, w);
		for (int i = 0; i < 8; i++)
			hash[i] = (hash[i] & finished_mask) | (next[i] & ~finished_mask);
	}
}

static void hash_with_sibling(lane32 hash[8], const struct digest *sibling)
{
	lane32 w[16], v[8];

	for (int i = 0; i < 8; i++) {
		w[i] = hash[i];
		w[8 + i] = splat32(load_be32(sibling->bytes + 4 * i));
	}
	sha256_init(hash);
	sha256_compress_block(hash, w);
	memcpy(v, hash, sizeof v);
	for (int first = 0; first < 64; first += 8) {
		UNROLL
		for (int i = 0; i < 8; i++)
			sha256_run_round(v, i, splat32(sha256_pair_padding[first + i]));
	}
	UNROLL
	for (int i = 0; i < 8; i++)
		hash[i] += v[i];
}

static void compute_roots(struct digest *roots, const struct merkle_leaf *leaves, size_t count)
{
	lane32 hash[8];

	hash_coinbases(hash, leaves, count);
	for (size_t level = 0;; level++) {
		compute_second_hash(hash);
		if (level == leaves->branch_size)
			break;
		hash_with_sibling(hash, &leaves->branch[level]);
	}
	sha256_swap_bytes(hash, 8);
	lanes_store(roots, sizeof *roots, count, hash, 8);
}

LANE_FN bool is_any_at_most(lane32 words, uint32_t limit)
{
#if LANES32 == 16
	return _mm512_cmple_epu32_mask((__m512i)words, (__m512i)splat32(limit));
#elif LANES32 == 8
	return _mm256_movemask_epi8((__m256i)(words <= limit));
#else
	bool any = false;

	for (int lane = 0; lane < LANES32; lane++)
		any |= LANE_AT(words, lane) <= limit;
	return any;
#endif
}

static void add_hits(struct hits *hits, lane32 high_words, uint32_t threshold, uint32_t version, uint32_t first,
		     uint32_t count)
{
	for (uint32_t lane = 0; lane < LANES32 && lane < count; lane++)
		if (LANE_AT(high_words, lane) <= threshold)
			hits_add(hits, version, first + lane);
}

LANE_FN void search_versions(struct hits *hits, const struct sha256d_work *work, int ways, const lane32 schedule[64],
			     uint32_t first, uint32_t count)
{
	for (const struct sha256d_midstate *midstates = work->midstates;
	     midstates < work->midstates + work->version_count; midstates += ways) {
		lane32 high_words[WAYS];

		sha256d_compute_high_words(high_words, midstates, ways, schedule);
		for (int way = 0; way < ways; way++)
			if (is_any_at_most(high_words[way], work->threshold))
				add_hits(hits, high_words[way], work->threshold, midstates[way].version, first, count);
	}
}

static void search_lanes(struct hits *hits, const struct sha256d_work *work, uint32_t first, uint32_t count)
{
	lane32 offsets = splat32(0), schedule[64];

	for (uint32_t lane = 0; lane < LANES32; lane++)
		LANE_AT(offsets, lane) = lane;
	for (int64_t remaining = count; remaining > 0; remaining -= LANES32, first += LANES32) {
		sha256d_expand_schedule(schedule, &work->fixed, offsets + first);
		if (work->version_count >= WAYS)
			search_versions(hits, work, WAYS, schedule, first, (uint32_t)remaining);
		else
			search_versions(hits, work, 1, schedule, first, (uint32_t)remaining);
	}
}

const struct sha256d_backend PATH_SYMBOL(sha256d_lanes) = {
	.width = LANES32,
	.hash_headers = hash_header_vector,
	.compute_roots = compute_roots,
	.search_nonces = search_lanes,
};

static void hash_headers(const struct algorithm *, struct digest *digests, const struct header *headers, size_t count,
			 void *)
{
	for (size_t offset = 0, batch_count; offset < count; offset += batch_count) {
		const struct sha256d_backend *backend = sha256d_select_backend(PATH_SYMBOL(CPU), count - offset);

		batch_count = count - offset < backend->width ? count - offset : backend->width;
		backend->hash_headers(digests + offset, headers + offset, batch_count);
	}
}

static uint64_t search_nonces(const struct algorithm *, struct hits *hits, const struct search *search, uint32_t first,
			      uint32_t count, void *)
{
	struct sha256d_work work;

	sha256d_prepare_work(&work, search);
	sha256d_select_backend(PATH_SYMBOL(CPU), count)->search_nonces(hits, &work, first, count);
	return (uint64_t)count * work.version_count;
}

const struct cpu_implementation PATH_SYMBOL(sha256d) = {
	.batch_size = LANES32, .hash_headers = hash_headers, .search_nonces = search_nonces};
