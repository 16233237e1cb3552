#include "base/base58.h"

#include <assert.h>
#include <openssl/sha.h>
#include <string.h>

enum { CHECKSUM_SIZE = 4, NUMBER_SIZE_MAX = BASE58_PAYLOAD_SIZE_MAX + CHECKSUM_SIZE };

static void compute_checksum(uint8_t checksum[CHECKSUM_SIZE], const uint8_t *payload, size_t size)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	memcpy(checksum, SHA256(SHA256(payload, size, digest), sizeof digest, digest), CHECKSUM_SIZE);
}

/* Converts a number between bases, most significant digit first, keeping the count of leading zeros. Returns the count
 * of output digits, or 0 if that exceeds `capacity`. */
static size_t convert_base(uint8_t *output, size_t capacity, unsigned output_base, const uint8_t *input, size_t size,
			   unsigned input_base)
{
	size_t zero_count = 0, start = capacity;

	while (zero_count < size && input[zero_count] == 0)
		zero_count++;
	memset(output, 0, capacity);
	for (size_t input_index = zero_count; input_index < size; input_index++) {
		unsigned carry = input[input_index];

		for (size_t index = capacity; index-- > 0; carry /= output_base) {
			carry += output[index] * input_base;
			output[index] = (uint8_t)(carry % output_base);
			if (output[index] && index < start)
				start = index;
		}
		if (carry)
			return 0;
	}
	if (zero_count > start)
		return 0;
	start -= zero_count;
	memmove(output, output + start, capacity - start);
	return capacity - start;
}

struct base58_text base58check_encode(const uint8_t *payload, size_t size)
{
	struct base58_text result = {};
	uint8_t number[NUMBER_SIZE_MAX], digits[sizeof result.text - 1];

	assert(size <= BASE58_PAYLOAD_SIZE_MAX);
	memcpy(number, payload, size);
	compute_checksum(number + size, payload, size);
	size_t length = convert_base(digits, sizeof digits, 58, number, size + CHECKSUM_SIZE, 256);

	for (size_t index = 0; index < length; index++)
		result.text[index] = BASE58_DIGITS[digits[index]];
	return result;
}

size_t base58check_decode(uint8_t payload[BASE58_PAYLOAD_SIZE_MAX], const char *text)
{
	static const char alphabet[] = BASE58_DIGITS;
	uint8_t digits[sizeof(struct base58_text)], number[NUMBER_SIZE_MAX], checksum[CHECKSUM_SIZE];
	size_t length = strspn(text, alphabet);

	if (text[length] || length > sizeof digits)
		return 0;
	for (size_t index = 0; index < length; index++)
		digits[index] = (uint8_t)(strchr(alphabet, text[index]) - alphabet);
	size_t size = convert_base(number, sizeof number, 256, digits, length, 58);

	if (size <= CHECKSUM_SIZE)
		return 0;
	size -= CHECKSUM_SIZE;
	compute_checksum(checksum, number, size);
	memcpy(payload, number, size);
	return memcmp(checksum, number + size, CHECKSUM_SIZE) == 0 ? size : 0;
}
