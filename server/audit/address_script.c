#include "audit/address_script.h"

#include <ctype.h>

#include "base/base58.h"

enum {
	OP_1 = 0x51,
	KEY_HASH_SIZE = 20,
	BECH32_CHECKSUM_LENGTH = 6,
	CASHADDR_CHECKSUM_LENGTH = 8,
	CASHADDR_SCRIPT_HASH_BIT = 8,
};

static const char base32_digits[] = "qpzry9x8gf2tvdw0s3jn54khce6mua7l";

/* `prefix` and `suffix` are the opcodes around the push of `data`. */
static bool is_template(const struct script *script, const char *prefix, size_t prefix_size, const uint8_t *data,
			size_t size, const char *suffix)
{
	return size && script->size == prefix_size + 1 + size + strlen(suffix) &&
	       memcmp(script->bytes, prefix, prefix_size) == 0 && script->bytes[prefix_size] == size &&
	       memcmp(script->bytes + prefix_size + 1, data, size) == 0 &&
	       memcmp(script->bytes + prefix_size + 1 + size, suffix, strlen(suffix)) == 0;
}

static bool pays_key_hash(const struct script *script, const uint8_t *hash, size_t size)
{
	return is_template(script, "\x76\xa9", 2, hash, size, "\x88\xac");
}

static bool pays_script_hash(const struct script *script, const uint8_t *hash, size_t size)
{
	return is_template(script, size == KEY_HASH_SIZE ? "\xa9" : "\xaa", 1, hash, size, "\x87");
}

static int decode_base32_digit(char digit)
{
	const char *found = digit ? strchr(base32_digits, tolower((unsigned char)digit)) : nullptr;

	return found ? (int)(found - base32_digits) : -1;
}

/* Decodes all but the last checksum_length digits. Returns the size, or 0. */
static size_t decode_base32(uint8_t bytes[ADDRESS_MAX], const char *text, size_t checksum_length)
{
	size_t size = 0, length = strlen(text);
	unsigned bits = 0, bit_count = 0;

	for (size_t i = 0; i + checksum_length < length && size < ADDRESS_MAX; i++) {
		int value = decode_base32_digit(text[i]);

		if (value < 0)
			return 0;
		bits = bits << 5 | (unsigned)value;
		bit_count += 5;
		if (bit_count >= 8) {
			bit_count -= 8;
			bytes[size++] = (uint8_t)(bits >> bit_count);
		}
	}
	return size;
}

static bool matches_base58(const char *address, const struct script *script)
{
	uint8_t payload[BASE58_PAYLOAD_SIZE_MAX];
	size_t size = base58check_decode(payload, address);

	return size > KEY_HASH_SIZE && (pays_key_hash(script, payload + size - KEY_HASH_SIZE, KEY_HASH_SIZE) ||
					pays_script_hash(script, payload + size - KEY_HASH_SIZE, KEY_HASH_SIZE));
}

static bool matches_bech32(const char *address, const struct script *script)
{
	const char *separator = strrchr(address, '1');
	int version = separator ? decode_base32_digit(separator[1]) : -1;
	uint8_t program[ADDRESS_MAX];

	return version >= 0 && is_template(script, &(char){(char)(version ? OP_1 - 1 + version : 0)}, 1, program,
					   decode_base32(program, separator + 2, BECH32_CHECKSUM_LENGTH), "");
}

static bool matches_cashaddr(const char *address, const struct script *script)
{
	const char *separator = strchr(address, ':');
	uint8_t payload[ADDRESS_MAX];
	size_t size = decode_base32(payload, separator ? separator + 1 : address, CASHADDR_CHECKSUM_LENGTH);

	return size && (payload[0] & CASHADDR_SCRIPT_HASH_BIT ? pays_script_hash : pays_key_hash)(script, payload + 1,
												  size - 1);
}

bool address_matches_script(const char *address, const struct script *script)
{
	return matches_bech32(address, script) || matches_cashaddr(address, script) || matches_base58(address, script);
}
