/* Compares every algorithm, on every supported CPU path, with its reference implementation. */
#include "tests/unit/support/check.h"

#include <sys/param.h>

#include "base/hex.h"
#include "base/memory.h"
#include "hashes/algorithm.h"

enum { COUNT_MAX = 67, SLOW_SCRATCH_BYTES = 1 << 20, POISON_BYTE = 0xa5 };

/* Headers that differ only in the nonce would not detect a lane that reads the wrong header, so a sample has either
 * consecutive nonces or independent headers. */
struct algorithm_sample {
	const struct algorithm *algorithm;
	size_t count;
	struct header headers[COUNT_MAX];
	struct digest digests[COUNT_MAX];
};

static bool is_slow(const struct algorithm *algorithm)
{
	return algorithm_get_scratch_bytes(algorithm, CPU_portable, 1) >= SLOW_SCRATCH_BYTES;
}

static void generate_sample(struct algorithm_sample *sample, const struct algorithm *algorithm, bool by_nonce,
			    size_t count)
{
	sample->algorithm = algorithm;
	sample->count = count;
	fill_random_bytes(sample->headers, sizeof sample->headers);
	for (size_t i = 0; i < count; i++) {
		if (by_nonce) { /* ends at nonce UINT32_MAX */
			sample->headers[i] = sample->headers[0];
			store_le32(sample->headers[i].bytes + HEADER_NONCE, (uint32_t)(i - count));
		}
		algorithm->compute_reference(algorithm, &sample->digests[i], &sample->headers[i]);
	}
}

/* Allocates exactly the required size, so that a sanitizer detects an overrun. */
static void *allocate_poisoned_scratch(const struct algorithm *algorithm, enum cpu_path path, size_t count)
{
	size_t size = roundup(algorithm_get_scratch_bytes(algorithm, path, count), 64U);

	return size ? memset(check_allocation(aligned_alloc(64, size)), POISON_BYTE, size) : nullptr;
}

static void check_batch(const struct algorithm_sample *sample, enum cpu_path path, size_t count)
{
	const struct algorithm *algorithm = sample->algorithm;
	struct header *headers = allocate_array(count, sizeof *headers);
	struct digest *digests = allocate_array(count, sizeof *digests);
	void *scratch = allocate_poisoned_scratch(algorithm, path, count);

	for (size_t i = 0; i < count; i++)
		headers[i] = sample->headers[(count + i) % sample->count];
	algorithm->cpu[path]->hash_headers(algorithm, digests, headers, count, scratch);
	for (size_t i = 0; i < count; i++)
		if (memcmp(&digests[i], &sample->digests[(count + i) % sample->count], sizeof *digests) != 0)
			fail_test("%s on %s: hash %zu of %zu", algorithm->name, cpu_path_get_name(path), i, count);
	free(scratch);
	free(digests);
	free(headers);
}

static void check_batches(const struct algorithm *algorithm)
{
	struct algorithm_sample sample;

	generate_sample(&sample, algorithm, false, is_slow(algorithm) ? 2 : 17);
	for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++) {
		size_t batch_size = algorithm->cpu[path]->batch_size;
		size_t counts[] = {batch_size + 1,
				   2,
				   3,
				   MAX(batch_size - 1, 1),
				   batch_size / 2 + 1,
				   2 * batch_size + 1,
				   1 + get_random_below(3 * batch_size)};

		for (size_t i = 0; cpu_path_is_supported(path) && i < (is_slow(algorithm) ? 1 : COUNT_OF(counts)); i++)
			check_batch(&sample, path, counts[i]);
	}
}

static bool is_hit(const struct algorithm *algorithm, const struct algorithm_sample *sample,
		   const struct search *search, const struct hit *hit)
{
	uint32_t index = hit->nonce + (uint32_t)sample->count;
	uint32_t rolled = hit->version ^ load_le32(search->header.bytes + HEADER_VERSION);

	if (index >= sample->count || (rolled & ~search->version_mask))
		return false;
	/* NOLINTBEGIN(clang-analyzer-security.ArrayBound): sample->count is at most COUNT_MAX */
	struct header header = sample->headers[index];
	struct digest digest = sample->digests[index];
	/* NOLINTEND(clang-analyzer-security.ArrayBound) */

	store_le32(header.bytes + HEADER_VERSION, hit->version);
	if (rolled)
		algorithm->compute_reference(algorithm, &digest, &header);
	return digest_get_high_word(&digest) <= search->threshold;
}

static void check_search(const struct algorithm_sample *sample, enum cpu_path path, uint32_t version_mask)
{
	const struct algorithm *algorithm = sample->algorithm;
	struct search search = {sample->headers[0], digest_get_high_word(&sample->digests[0]), version_mask};
	void *scratch = allocate_poisoned_scratch(algorithm, path, sample->count);
	uint32_t count = (uint32_t)sample->count, expected_hits = 0;
	struct hits hits = {};
	uint64_t completed = algorithm_search(algorithm, path, &hits, &search, -count, count, scratch);

	for (size_t i = 0; i < count; i++)
		expected_hits += digest_get_high_word(&sample->digests[i]) <= search.threshold;
	for (size_t i = 0; i < MIN(hits.found_count, HITS_MAX); i++) {
		if (!is_hit(algorithm, sample, &search, &hits.entries[i]))
			fail_test("%s on %s: a false hit", algorithm->name, cpu_path_get_name(path));
		for (size_t earlier = 0; earlier < i; earlier++)
			assert_memory_not_equal(&hits.entries[earlier], &hits.entries[i], sizeof *hits.entries);
	}
	if (!version_mask) { /* a search may abort nonces, but must count each one */
		assert_int_equal(completed + hits.aborted_count, count);
		assert_in_range(expected_hits, hits.found_count, hits.found_count + hits.aborted_count);
	}
	assert_true(completed > 0);
	free(scratch);
}

static void check_searches(const struct algorithm *algorithm)
{
	struct algorithm_sample sample;

	generate_sample(&sample, algorithm, true, is_slow(algorithm) ? 1 : COUNT_MAX);
	for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++) {
		if (!cpu_path_is_supported(path))
			continue;
		check_search(&sample, path, 0);
		if (algorithm->cpu[path]->search_nonces)
			check_search(&sample, path, 0x1fffe000);
	}
}

static void check_known_answer(const struct algorithm *algorithm)
{
	struct header header;
	struct digest expected, actual;

	if (!algorithm->known_answer.header)
		return;
	assert_true(hex_parse(&header, sizeof header, algorithm->known_answer.header));
	assert_true(hex_parse(&expected, sizeof expected, algorithm->known_answer.digest));
	algorithm->compute_reference(algorithm, &actual, &header);
	assert_memory_equal(&actual, &expected, sizeof expected);
}

static void check_every_algorithm(void (*check)(const struct algorithm *algorithm))
{
	struct error error;

	for (size_t i = 0; i < ALGORITHM_COUNT; i++)
		check(algorithms[i]);
	check(check_allocation((void *)algorithm_find("scrypt:2", &error)));
}

TEST(reference_matches_known_answer)
{
	check_every_algorithm(check_known_answer);
}

TEST(partial_batches_match_reference)
{
	check_every_algorithm(check_batches);
}

TEST(search_hits_match_reference)
{
	check_every_algorithm(check_searches);
}

static const struct algorithm *find_algorithm(const char *name)
{
	struct error error;
	const struct algorithm *algorithm = algorithm_find(name, &error);

	assert_success(algorithm);
	return algorithm;
}

/* The known answer is Sugarchain's genesis block. */
TEST(personalized_yespower_gives_the_published_digest)
{
	struct algorithm algorithm = *find_algorithm(
		"yespower:2048:32:Satoshi Nakamoto 31/Oct/2008 Proof-of-work is essentially one-CPU-one-vote");

	algorithm.known_answer = (struct known_answer){
		"010000000000000000000000000000000000000000000000000000000000000000000000b050e156"
		"acdac2cada87b39ce5f137f5b872901e6b9e1c1d41b09c572ace77767073555dffff3f1ff7000000",
		"eb04debd01f77f58e6debe8805b98fd6790179849bf7189c9ac6dcce5a203100"};
	check_known_answer(&algorithm);
	check_batches(&algorithm);
}

/* The lengths put the block index and the padding on each side of a SHA-256 block boundary. */
TEST(custom_yescrypt_parameters_match_reference)
{
	static const int salt_lengths[] = {0, 1, 51, 52, 61, 64, 179};
	struct algorithm_sample sample;

	for (size_t i = 0; i <= COUNT_OF(salt_lengths); i++) {
		char *name = i < COUNT_OF(salt_lengths)
				     ? format_string("yespower:1024:%zu:%.*d", 8 + i, salt_lengths[i], 0)
				     : format_string("yescrypt:1024:9:15 bytes: a key");

		generate_sample(&sample, find_algorithm(name), false, 1);
		check_batch(&sample, CPU_portable, 1);
		assert_ptr_equal(find_algorithm(sample.algorithm->name), sample.algorithm);
		free(name);
	}
}

TEST(invalid_yescrypt_parameters_are_rejected)
{
	static const char *const names[] = {"yespower:",          "yespower:2048",
					    "yespower:2000:8",    "yespower:512:8",
					    "yespower:131072:8",  "yespower:2048:7",
					    "yespower:2048:33",   "yespower:2048:8:\t",
					    "yescrypt:2048:8:\"", "yescrypt:2048:8:sixteen letters."};
	struct error error;

	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_null(algorithm_find(names[i], &error));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reference_matches_known_answer),
		cmocka_unit_test(partial_batches_match_reference),
		cmocka_unit_test(search_hits_match_reference),
		cmocka_unit_test(personalized_yespower_gives_the_published_digest),
		cmocka_unit_test(custom_yescrypt_parameters_match_reference),
		cmocka_unit_test(invalid_yescrypt_parameters_are_rejected),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
