/* The public key by which a Stratum V2 client recognizes its pool, and its text form in a URL. Thread-safe. */
#ifndef ASSAY_CONFIG_AUTHORITY_KEY_H
#define ASSAY_CONFIG_AUTHORITY_KEY_H

#include "base/base58.h"
#include "base/error.h"

struct authority_key {
	uint8_t x[32]; /* of a secp256k1 point, big-endian */
};

struct base58_text authority_key_format(const struct authority_key *key); /* 51 characters */

/* The error does not quote `text`, which may be a misplaced secret. */
[[nodiscard]] bool authority_key_parse(struct authority_key *key, const char *text, struct error *error);

#endif
