#include "hashes/algorithm.h"

#include <stdio.h>
#include <strings.h>

enum { SEARCH_BATCH_MAX = 64 };

extern const struct algorithm algorithm_sha256d, algorithm_scrypt, algorithm_x11, algorithm_x13, algorithm_x15,
	algorithm_yescrypt, algorithm_yescryptr8, algorithm_yescryptr16, algorithm_yescryptr32, algorithm_yespower,
	algorithm_yespowerr16, algorithm_dynamo;

const struct algorithm *const algorithms[ALGORITHM_COUNT] = {
	&algorithm_sha256d,     &algorithm_scrypt,   &algorithm_x11,         &algorithm_x13,
	&algorithm_x15,         &algorithm_yescrypt, &algorithm_yescryptr8,  &algorithm_yescryptr16,
	&algorithm_yescryptr32, &algorithm_yespower, &algorithm_yespowerr16, &algorithm_dynamo,
};

const struct algorithm *algorithm_find(const char *name, struct error *error)
{
	size_t length = strcspn(name, ":");

	error_set(error, "unknown algorithm \"%.64s\"; choose from", name);
	for (size_t i = 0; i < ALGORITHM_COUNT; i++) {
		const struct algorithm *algorithm = algorithms[i];
		bool is_match = strlen(algorithm->name) == length && strncasecmp(algorithm->name, name, length) == 0;

		if (is_match && !name[length])
			return algorithm;
		if (is_match && algorithm->find_by_argument)
			return algorithm->find_by_argument(name + length + 1, error);
		error_set(error, "%s%s %s%s", error->text, i ? "," : "", algorithm->name,
			  algorithm->find_by_argument ? "[:PARAMETERS]" : "");
	}
	return nullptr;
}

size_t algorithm_get_scratch_bytes(const struct algorithm *algorithm, enum cpu_path path, size_t count)
{
	const struct cpu_implementation *implementation = algorithm->cpu[path];

	return implementation->get_scratch_bytes ? implementation->get_scratch_bytes(algorithm, count) : 0;
}

uint64_t algorithm_search(const struct algorithm *algorithm, enum cpu_path path, struct hits *hits,
			  const struct search *search, uint32_t first_nonce, uint32_t count, void *scratch)
{
	const struct cpu_implementation *implementation = algorithm->cpu[path];
	struct header headers[SEARCH_BATCH_MAX];
	struct digest digests[SEARCH_BATCH_MAX];
	uint32_t batch_size = implementation->batch_size < SEARCH_BATCH_MAX
				      ? SEARCH_BATCH_MAX - SEARCH_BATCH_MAX % (uint32_t)implementation->batch_size
				      : SEARCH_BATCH_MAX;

	if (implementation->search_nonces)
		return implementation->search_nonces(algorithm, hits, search, first_nonce, count, scratch);
	for (uint32_t remaining = count, batch_count; remaining; remaining -= batch_count, first_nonce += batch_count) {
		batch_count = remaining < batch_size ? remaining : batch_size;
		for (uint32_t i = 0; i < batch_count; i++) {
			headers[i] = search->header;
			store_le32(headers[i].bytes + HEADER_NONCE, first_nonce + i);
		}
		implementation->hash_headers(algorithm, digests, headers, batch_count, scratch);
		for (uint32_t i = 0; i < batch_count; i++)
			if (digest_get_high_word(&digests[i]) <= search->threshold)
				hits_add(hits, load_le32(search->header.bytes + HEADER_VERSION), first_nonce + i);
	}
	return count;
}
