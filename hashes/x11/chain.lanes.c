/* An X-chain on the CPU. A whole batch passes through one stage at a time, so that the stage's code and tables stay
 * in cache. */
#include "hashes/x11/chain.h"

#define THIS_PATH PATH_SYMBOL(CPU)

enum { BATCH_SIZE = 4 * HASH512_BATCH_MULTIPLE };

static void run_chain(const struct algorithm *algorithm, union hash512 hashes[BATCH_SIZE], const struct header *headers,
		      size_t count, bool high_word_only)
{
	memset(hashes + count, 0, -count % HASH512_BATCH_MULTIPLE * sizeof *hashes);
	PATH_SYMBOL(blake).hash_batch(hashes, headers, count);
	for (const struct chain_stage *const *stage = chain_get_stages(algorithm); *stage; stage++) {
		const struct chain_stage_implementation *implementation = (*stage)->cpu[THIS_PATH];

		(high_word_only && !stage[1] && implementation->hash_high_words
			 ? implementation->hash_high_words
			 : implementation->hash_batch)(hashes, count);
	}
}

static void hash_headers(const struct algorithm *algorithm, struct digest *digests, const struct header *headers,
			 size_t count, void *)
{
	union hash512 hashes[BATCH_SIZE];

	for (size_t offset = 0; offset < count; offset += BATCH_SIZE) {
		size_t batch_count = count - offset < BATCH_SIZE ? count - offset : BATCH_SIZE;

		run_chain(algorithm, hashes, headers + offset, batch_count, false);
		for (size_t i = 0; i < batch_count; i++)
			memcpy(&digests[offset + i], &hashes[i], sizeof *digests);
	}
}

static uint64_t search_nonces(const struct algorithm *algorithm, struct hits *hits, const struct search *search,
			      uint32_t first, uint32_t count, void *)
{
	struct header headers[BATCH_SIZE];
	union hash512 hashes[BATCH_SIZE];

	for (size_t i = 0; i < BATCH_SIZE; i++)
		headers[i] = search->header;
	for (uint32_t remaining = count, batch_count; remaining; remaining -= batch_count, first += batch_count) {
		batch_count = remaining < BATCH_SIZE ? remaining : BATCH_SIZE;
		for (uint32_t i = 0; i < batch_count; i++)
			store_le32(headers[i].bytes + HEADER_NONCE, first + i);
		run_chain(algorithm, hashes, headers, batch_count, true);
		for (uint32_t i = 0; i < batch_count; i++)
			if (hashes[i].words32[7] <= search->threshold)
				hits_add(hits, load_le32(search->header.bytes + HEADER_VERSION), first + i);
	}
	return count;
}

const struct cpu_implementation PATH_SYMBOL(chain) = {
	.batch_size = HASH512_BATCH_MULTIPLE, .hash_headers = hash_headers, .search_nonces = search_nonces};
