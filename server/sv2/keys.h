/* Every operation on a secp256k1 secret key, and BIP340 verification; libsecp256k1 does them. Thread-safe.
 * The owner of a secret key erases it with OPENSSL_cleanse. */
#ifndef ASSAY_SV2_KEYS_H
#define ASSAY_SV2_KEYS_H

#include "config/authority_key.h"

enum { SIGNATURE_SIZE = 64 };

struct secret_key {
	uint8_t bytes[32]; /* big-endian */
};

void secret_key_generate(struct secret_key *key);

/* Check a stored key with this: the functions below require a valid one. */
[[nodiscard]] bool secret_key_is_valid(const struct secret_key *key);

/* Computes the x coordinate of the public key, such as the `x` of a struct authority_key. */
void secret_key_get_public(const struct secret_key *key, uint8_t x[32]);

/* Computes the x coordinate of the Diffie-Hellman point. `peer_x` must be on the curve. */
void secret_key_multiply(const struct secret_key *key, uint8_t shared_x[32], const uint8_t peer_x[32]);

void secret_key_sign(const struct secret_key *key, uint8_t signature[SIGNATURE_SIZE], const uint8_t message[32]);
[[nodiscard]] bool signature_is_valid(const uint8_t signature[SIGNATURE_SIZE], const uint8_t message[32],
				      const struct authority_key *signer);

#endif
