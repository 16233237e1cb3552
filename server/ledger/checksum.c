#include "ledger/checksum.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { WORD_SIZE = sizeof(uint32_t) };

struct checksum checksum_compute(const void *data, size_t size)
{
	const uint8_t *bytes = data;
	uint64_t sum = 0, sum_of_sums = 0;
	size_t offset = 0;

#pragma GCC unroll 4
	for (; offset + WORD_SIZE <= size; offset += WORD_SIZE) {
		uint32_t word;

		memcpy(&word, bytes + offset, WORD_SIZE);
		sum_of_sums += sum += word;
	}
	if (offset < size) {
		uint32_t word = 0;

		memcpy(&word, bytes + offset, size - offset);
		sum_of_sums += sum += word;
	}
	return (struct checksum){XXH3_64bits(data, size), sum, sum_of_sums};
}

/* An error E in the Nth word from the end changes `sum` by E and `sum_of_sums` by N * E. */
static bool repair_word(uint8_t *bytes, size_t size, const struct checksum *expected, const struct checksum *actual)
{
	__int128 difference = (int64_t)(expected->sum - actual->sum);
	__int128 weight = difference ? (int64_t)(expected->sum_of_sums - actual->sum_of_sums) / difference : 0;
	size_t word_count = (size + WORD_SIZE - 1) / WORD_SIZE;

	if (weight < 1 || weight > word_count)
		return false;
	size_t offset = (word_count - (size_t)weight) * WORD_SIZE;
	size_t length = size - offset < WORD_SIZE ? size - offset : WORD_SIZE;
	uint32_t damaged = 0;

	memcpy(&damaged, bytes + offset, length);
	memcpy(bytes + offset, &(uint32_t){damaged + (uint32_t)difference}, length);
	if (XXH3_64bits(bytes, size) == expected->hash)
		return true;
	memcpy(bytes + offset, &damaged, length);
	return false;
}

enum checksum_result checksum_verify(void *data, size_t size, const struct checksum *expected)
{
	struct checksum actual = checksum_compute(data, size);
	uint64_t hash_difference = actual.hash ^ expected->hash;

	if (actual.sum != expected->sum || actual.sum_of_sums != expected->sum_of_sums)
		return !hash_difference || repair_word(data, size, expected, &actual) ? CHECKSUM_REPAIRED
										      : CHECKSUM_INVALID;
	if (!hash_difference)
		return CHECKSUM_VALID;
	/* Both sums and half of the hash match, so the other half of `expected->hash` is the damaged word. */
	return !(uint32_t)hash_difference || !(hash_difference >> 32) ? CHECKSUM_REPAIRED : CHECKSUM_INVALID;
}
