#include "pool/address_shape.h"

#include <ctype.h>
#include <string.h>

#include "base/base58.h"

enum {
	BASE58_LENGTH_MIN = 33,
	BASE58_LENGTH_MAX = 35,
	BASE58_PAYLOAD_SIZE = 21, /* a version and a 20-byte hash */
	BECH32_PREFIX_LENGTH_MAX = 8,
	BECH32_DATA_LENGTH_MIN = 39, /* a witness version, a 20-byte program and a checksum */
	WORD_LENGTH_MIN = 3,
};

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NOT_BASE58 "0OIl"
#define NOT_BECH32 "1bioBIO"

static size_t count_characters(const char *token, size_t length, const char *set)
{
	size_t count = 0;

	for (size_t i = 0; i < length; i++)
		count += strchr(set, token[i]) != nullptr;
	return count;
}

bool is_mixed_case(const char *token, size_t length)
{
	return count_characters(token, length, LOWER_CASE) > 1 && count_characters(token, length, UPPER_CASE) > 1;
}

bool is_hex_token(const char *token, size_t length)
{
	return count_characters(token, length, "0123456789abcdefABCDEF") == length;
}

/* Counts the characters in runs of letters that have enough vowels to be words. */
static size_t count_word_characters(const char *token, size_t length)
{
	/* In mixed case a capital starts a word, so random base58 has few long runs of lower case. */
	const char *letters = is_mixed_case(token, length) ? LOWER_CASE : LOWER_CASE UPPER_CASE;
	size_t word_character_count = 0;

	for (size_t start = 0, end; start < length; start = end + 1) {
		for (end = start; end < length && strchr(letters, token[end]);)
			end++;
		size_t run_length = end - start;

		if (run_length >= WORD_LENGTH_MIN &&
		    4 * count_characters(token + start, run_length, "aeiouyAEIOUY") >= run_length)
			word_character_count += run_length;
	}
	return word_character_count;
}

bool is_made_of_words(const char *token, size_t length)
{
	return 2 * count_word_characters(token, length) >= length;
}

bool is_bech32_shaped(const char *token, size_t length)
{
	bool has_20_byte_hash = length >= 41 && length <= 46, has_32_byte_hash = length >= 61 && length <= 66;

	return (has_20_byte_hash || has_32_byte_hash) && !is_mixed_case(token, length) &&
	       !is_hex_token(token, length) &&
	       count_characters(token + BECH32_PREFIX_LENGTH_MAX, length - BECH32_PREFIX_LENGTH_MAX, NOT_BECH32) <= 1;
}

bool is_base58_shaped(const char *token, size_t length)
{
	size_t foreign_count = count_characters(token, length, NOT_BASE58);
	bool is_passphrase = 10 * count_word_characters(token, length) >= 7 * length;

	return length >= BASE58_LENGTH_MIN && length <= BASE58_LENGTH_MAX && is_mixed_case(token, length) &&
	       (!foreign_count || (foreign_count == 1 && !is_passphrase));
}

bool is_base58_fragment(const char *token, size_t length)
{
	return length <= BASE58_LENGTH_MAX + 1 && !count_characters(token, length, NOT_BASE58) &&
	       is_mixed_case(token, length) && !is_made_of_words(token, length);
}

static bool has_base58_checksum(const char *text, size_t length)
{
	char address[BASE58_LENGTH_MAX + 1] = {};
	uint8_t payload[BASE58_PAYLOAD_SIZE_MAX];

	return base58check_decode(payload, memcpy(address, text, length)) == BASE58_PAYLOAD_SIZE;
}

/* Looks for the separator, then witness version 0 or 1, then the data. */
static bool has_bech32_data(const char *token, size_t length)
{
	for (const char *data = token + 1; data + BECH32_DATA_LENGTH_MIN <= token + length; data++)
		if (data[-1] == '1' && strchr("qp", tolower((unsigned char)*data)) &&
		    !count_characters(data, BECH32_DATA_LENGTH_MIN, NOT_BECH32) &&
		    !is_mixed_case(data, BECH32_DATA_LENGTH_MIN))
			return true;
	return false;
}

bool has_embedded_address(const char *token, size_t length)
{
	for (size_t address_length = BASE58_LENGTH_MIN; address_length <= BASE58_LENGTH_MAX && address_length < length;
	     address_length++)
		if (has_base58_checksum(token, address_length) ||
		    has_base58_checksum(token + length - address_length, address_length))
			return true;
	return has_bech32_data(token, length);
}
