/* Base58check: a payload and the first 4 bytes of its sha256d, as a base-58 number. Thread-safe. */
#ifndef ASSAY_BASE_BASE58_H
#define ASSAY_BASE_BASE58_H

#include <stddef.h>
#include <stdint.h>

#define BASE58_DIGITS "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"

enum { BASE58_PAYLOAD_SIZE_MAX = 40 };

struct base58_text {
	char text[64];
};

struct base58_text base58check_encode(const uint8_t *payload, size_t size); /* size <= BASE58_PAYLOAD_SIZE_MAX */

/* Returns the size of the payload, or 0 if `text` has a foreign character, a wrong checksum or too long a payload. */
[[nodiscard]] size_t base58check_decode(uint8_t payload[BASE58_PAYLOAD_SIZE_MAX], const char *text);

#endif
