#include "base/hex.h"

#include <string.h>

/* Encoding and decoding are branch-free and use fixed-size chunks, so that compilers vectorize them. */
static constexpr size_t CHUNK_SIZE = 16;

static inline char encode_digit(uint8_t value)
{
	return (char)(value + (value > 9 ? 'a' - 10 : '0'));
}

static inline uint8_t decode_digit(char digit, uint8_t *invalid)
{
	uint8_t decimal = (uint8_t)(digit - '0'), letter = (uint8_t)((digit | 0x20) - 'a');

	*invalid |= (uint8_t)((decimal > 9) & (letter > 5));
	return decimal <= 9 ? decimal : (uint8_t)(letter + 10);
}

static inline void encode_chunk(char *restrict text, const uint8_t *restrict bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		text[2 * i] = encode_digit(bytes[i] >> 4);
		text[2 * i + 1] = encode_digit(bytes[i] & 15);
	}
}

static inline void decode_chunk(uint8_t *restrict bytes, size_t size, const char *restrict text,
				uint8_t invalid[restrict CHUNK_SIZE])
{
	for (size_t i = 0; i < size; i++) {
		uint8_t high = decode_digit(text[2 * i], &invalid[i]), low = decode_digit(text[2 * i + 1], &invalid[i]);

		bytes[i] = (uint8_t)(high << 4 | low);
	}
}

char *hex_encode(char *text, const void *bytes, size_t size)
{
	const uint8_t *source = bytes;

	for (; size >= CHUNK_SIZE; size -= CHUNK_SIZE, source += CHUNK_SIZE, text += 2 * CHUNK_SIZE)
		encode_chunk(text, source, CHUNK_SIZE);
	encode_chunk(text, source, size);
	text[2 * size] = '\0';
	return text + 2 * size;
}

bool hex_decode(void *bytes, size_t size, const char *text)
{
	static const uint8_t all_valid[CHUNK_SIZE];
	uint8_t *destination = bytes, invalid[CHUNK_SIZE] = {};

	for (; size >= CHUNK_SIZE; size -= CHUNK_SIZE, destination += CHUNK_SIZE, text += 2 * CHUNK_SIZE)
		decode_chunk(destination, CHUNK_SIZE, text, invalid);
	decode_chunk(destination, size, text, invalid);
	return memcmp(invalid, all_valid, CHUNK_SIZE) == 0;
}

bool hex_parse(void *bytes, size_t size, const char *text)
{
	return text && strnlen(text, 2 * size + 1) == 2 * size && hex_decode(bytes, size, text);
}

bool hex_parse_uint32(uint32_t *number, const char *text, size_t length)
{
	uint32_t value = 0;
	uint8_t invalid = 0;

	if (length < 1 || length > 8)
		return false;
	for (size_t i = 0; i < length; i++)
		value = value << 4 | decode_digit(text[i], &invalid);
	*number = value;
	return !invalid;
}

struct digest_text digest_format(const struct digest *digest)
{
	struct digest reversed = digest_reverse(digest);
	struct digest_text formatted;

	hex_encode(formatted.text, &reversed, sizeof reversed);
	return formatted;
}

bool digest_parse(struct digest *digest, const char *text)
{
	struct digest reversed;

	if (!hex_parse(&reversed, sizeof reversed, text))
		return false;
	*digest = digest_reverse(&reversed);
	return true;
}
