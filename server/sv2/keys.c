#include "sv2/keys.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <secp256k1_ecdh.h>
#include <secp256k1_schnorrsig.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "sv2/require.h"

static secp256k1_context *shared_context;

static void create_context(void)
{
	uint8_t blinding_seed[32];

	generate_random_bytes(blinding_seed, sizeof blinding_seed);
	shared_context = check_allocation(secp256k1_context_create(SECP256K1_CONTEXT_NONE));
	require_success(secp256k1_context_randomize(shared_context, blinding_seed));
	OPENSSL_cleanse(blinding_seed, sizeof blinding_seed);
}

static const secp256k1_context *get_context(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, create_context);
	return shared_context;
}

bool secret_key_is_valid(const struct secret_key *key)
{
	return secp256k1_ec_seckey_verify(get_context(), key->bytes);
}

void secret_key_generate(struct secret_key *key)
{
	do
		generate_random_bytes(key, sizeof *key);
	while (!secret_key_is_valid(key));
}

void secret_key_get_public(const struct secret_key *key, uint8_t x[32])
{
	secp256k1_pubkey point;
	secp256k1_xonly_pubkey x_only;

	require_success(secp256k1_ec_pubkey_create(get_context(), &point, key->bytes) &&
			secp256k1_xonly_pubkey_from_pubkey(get_context(), &x_only, nullptr, &point) &&
			secp256k1_xonly_pubkey_serialize(get_context(), x, &x_only));
}

/* Replaces the hash that secp256k1_ecdh applies by default. */
static int copy_x(unsigned char *output, const unsigned char *x, const unsigned char *, void *)
{
	memcpy(output, x, 32);
	return 1;
}

void secret_key_multiply(const struct secret_key *key, uint8_t shared_x[32], const uint8_t peer_x[32])
{
	uint8_t compressed[33] = {SECP256K1_TAG_PUBKEY_EVEN}; /* either y gives the same x */
	secp256k1_pubkey point;

	memcpy(compressed + 1, peer_x, 32);
	require_success(secp256k1_ec_pubkey_parse(get_context(), &point, compressed, sizeof compressed) &&
			secp256k1_ecdh(get_context(), shared_x, &point, key->bytes, copy_x, nullptr));
}

void secret_key_sign(const struct secret_key *key, uint8_t signature[SIGNATURE_SIZE], const uint8_t message[32])
{
	secp256k1_keypair pair;
	uint8_t auxiliary[32];

	generate_random_bytes(auxiliary, sizeof auxiliary);
	require_success(secp256k1_keypair_create(get_context(), &pair, key->bytes) &&
			secp256k1_schnorrsig_sign32(get_context(), signature, message, &pair, auxiliary));
	OPENSSL_cleanse(&pair, sizeof pair);
}

bool signature_is_valid(const uint8_t signature[SIGNATURE_SIZE], const uint8_t message[32],
			const struct authority_key *signer)
{
	secp256k1_xonly_pubkey point;

	return secp256k1_xonly_pubkey_parse(get_context(), &point, signer->x) &&
	       secp256k1_schnorrsig_verify(get_context(), signature, message, 32, &point);
}
