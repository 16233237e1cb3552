/* Hex encoding. Output is lower case; input may be either case. On the hot path of every share. Thread-safe. */
#ifndef ASSAY_BASE_HEX_H
#define ASSAY_BASE_HEX_H

#include <stddef.h>
#include <stdint.h>

#include "base/types.h"

/* Writes 2 * size digits and a null terminator. Returns a pointer to the terminator. */
char *hex_encode(char *text, const void *bytes, size_t size);

/* Reads 2 * size characters, all of which must be readable. Returns false if any is not a hex digit. */
bool hex_decode(void *bytes, size_t size, const char *text);

/* Decodes a string of exactly 2 * size digits. Returns false for any other string, or null. */
bool hex_parse(void *bytes, size_t size, const char *text);

/* Parses 1 to 8 digits, most significant first: the format of version, ntime, nbits and nonce in Stratum and RPC. */
bool hex_parse_uint32(uint32_t *number, const char *text, size_t length);

/* A digest in RPC byte order: most significant digit first. */
struct digest_text {
	char text[65];
};

struct digest_text digest_format(const struct digest *digest);
bool digest_parse(struct digest *digest, const char *text); /* false unless `text` is 64 hex digits; it may be null */

#endif
