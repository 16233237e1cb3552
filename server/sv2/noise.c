#include "sv2/noise.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <time.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/types.h"

enum {
	HASH_SIZE = SHA256_DIGEST_LENGTH,
	SEALED_KEY_SIZE = sizeof(struct ellswift) + CIPHER_TAG_SIZE,
	CLOCK_TOLERANCE_SECONDS = 60, /* some pools date a certificate from the moment of the handshake */
};

enum certificate_offset {
	CERTIFICATE_VERSION = 0,
	CERTIFICATE_VALID_FROM = 2,
	CERTIFICATE_NOT_VALID_AFTER = 6,
	CERTIFICATE_SIGNATURE = 10,
};

struct response {
	struct ellswift ephemeral_key;
	uint8_t sealed_static_key[SEALED_KEY_SIZE];
	uint8_t sealed_certificate[NOISE_CERTIFICATE_SIZE + CIPHER_TAG_SIZE];
};

static_assert(sizeof(struct response) == NOISE_RESPONSE_SIZE && sizeof(struct ellswift) == NOISE_REQUEST_SIZE);

/* Noise's SymmetricState, and the key that both Diffie-Hellman exchanges include. */
struct handshake {
	uint8_t chaining_key[HASH_SIZE], hash[HASH_SIZE];
	struct cipher cipher;
	struct ellswift client_key;
};

static void hash_text(uint8_t hash[HASH_SIZE], const char *text)
{
	SHA256((const uint8_t *)text, strlen(text), hash);
}

static void mix_hash(struct handshake *handshake, const void *data, size_t size)
{
	uint8_t message[HASH_SIZE + SEALED_KEY_SIZE];

	memcpy(message, handshake->hash, HASH_SIZE);
	memcpy(message + HASH_SIZE, data, size);
	SHA256(message, HASH_SIZE + size, handshake->hash);
}

static void compute_hmac(uint8_t mac[HASH_SIZE], const uint8_t key[HASH_SIZE], const void *data, size_t size)
{
	check_allocation(HMAC(EVP_sha256(), key, HASH_SIZE, data, size, mac, nullptr));
}

/* HKDF with two outputs. `first` may be the handshake's own chaining key. */
static void derive_keys(const struct handshake *handshake, uint8_t first[HASH_SIZE], uint8_t second[HASH_SIZE],
			const void *secret, size_t size)
{
	uint8_t key[HASH_SIZE], message[HASH_SIZE + 1] = {[HASH_SIZE] = 2};

	compute_hmac(key, handshake->chaining_key, secret, size);
	compute_hmac(message, key, "\1", 1);
	compute_hmac(second, key, message, sizeof message);
	memcpy(first, message, HASH_SIZE);
	OPENSSL_cleanse(key, sizeof key);
	OPENSSL_cleanse(message, sizeof message);
}

/* Mixes in BIP324's Diffie-Hellman secret between the client's key and `server_key`, and restarts the cipher. */
static void mix_shared_secret(struct handshake *handshake, const struct ellswift *server_key,
			      const struct secret_key *own_key, const uint8_t peer_x[32])
{
	struct {
		uint8_t tags[2][HASH_SIZE];
		struct ellswift client_key, server_key;
		uint8_t shared_x[32];
	} message = {.client_key = handshake->client_key, .server_key = *server_key};
	uint8_t secret[HASH_SIZE];

	hash_text(message.tags[0], "bip324_ellswift_xonly_ecdh");
	memcpy(message.tags[1], message.tags[0], HASH_SIZE);
	secret_key_multiply(own_key, message.shared_x, peer_x);
	SHA256((const uint8_t *)&message, sizeof message, secret);
	derive_keys(handshake, handshake->chaining_key, handshake->cipher.key, secret, sizeof secret);
	handshake->cipher.nonce = 0;
	OPENSSL_cleanse(&message, sizeof message);
	OPENSSL_cleanse(secret, sizeof secret);
}

static void start_handshake(struct handshake *handshake, const void *client_key, const struct ellswift *server_key)
{
	memcpy(&handshake->client_key, client_key, sizeof handshake->client_key);
	hash_text(handshake->chaining_key, "Noise_NX_Secp256k1+EllSwift_ChaChaPoly_SHA256");
	SHA256(handshake->chaining_key, HASH_SIZE, handshake->hash);
	mix_hash(handshake, client_key, sizeof handshake->client_key);
	mix_hash(handshake, "", 0); /* the request's empty payload */
	mix_hash(handshake, server_key, sizeof *server_key);
}

/* Derives the session's ciphers, and erases `handshake`. */
static void finish_handshake(struct handshake *handshake, struct cipher *from_client, struct cipher *from_server)
{
	derive_keys(handshake, from_client->key, from_server->key, "", 0);
	from_client->nonce = from_server->nonce = 0;
	OPENSSL_cleanse(handshake, sizeof *handshake);
}

static void hash_certificate(uint8_t hash[HASH_SIZE], const uint8_t *certificate, const struct ellswift *static_key)
{
	uint8_t message[CERTIFICATE_SIGNATURE + 32];

	memcpy(message, certificate, CERTIFICATE_SIGNATURE);
	ellswift_decode(message + CERTIFICATE_SIGNATURE, static_key);
	SHA256(message, sizeof message, hash);
}

void noise_key_pair_generate(struct noise_key_pair *ephemeral_key)
{
	uint8_t x[32];

	secret_key_generate(&ephemeral_key->secret);
	secret_key_get_public(&ephemeral_key->secret, x);
	ellswift_encode(&ephemeral_key->encoded, x);
}

void noise_identity_generate(struct noise_identity *identity, const struct secret_key *authority, uint32_t valid_from,
			     uint32_t not_valid_after)
{
	uint8_t hash[HASH_SIZE];

	*identity = (struct noise_identity){};
	noise_key_pair_generate(&identity->static_key);
	store_le32(identity->certificate + CERTIFICATE_VALID_FROM, valid_from);
	store_le32(identity->certificate + CERTIFICATE_NOT_VALID_AFTER, not_valid_after);
	hash_certificate(hash, identity->certificate, &identity->static_key.encoded);
	secret_key_sign(authority, identity->certificate + CERTIFICATE_SIGNATURE, hash);
}

void noise_respond(struct noise_session *session, uint8_t response[NOISE_RESPONSE_SIZE],
		   const uint8_t request[NOISE_REQUEST_SIZE], const struct noise_identity *identity)
{
	const struct noise_key_pair *static_key = &identity->static_key;
	struct noise_key_pair ephemeral_key;
	struct handshake handshake;
	uint8_t client_x[32];

	noise_key_pair_generate(&ephemeral_key);
	struct response fields = {.ephemeral_key = ephemeral_key.encoded};

	start_handshake(&handshake, request, &ephemeral_key.encoded);
	ellswift_decode(client_x, &handshake.client_key);
	mix_shared_secret(&handshake, &ephemeral_key.encoded, &ephemeral_key.secret, client_x);
	cipher_seal(&handshake.cipher, fields.sealed_static_key, &static_key->encoded, sizeof static_key->encoded,
		    handshake.hash);
	mix_hash(&handshake, fields.sealed_static_key, SEALED_KEY_SIZE);
	mix_shared_secret(&handshake, &static_key->encoded, &static_key->secret, client_x);
	cipher_seal(&handshake.cipher, fields.sealed_certificate, identity->certificate, NOISE_CERTIFICATE_SIZE,
		    handshake.hash);
	finish_handshake(&handshake, &session->receiving, &session->sending);
	OPENSSL_cleanse(&ephemeral_key, sizeof ephemeral_key);
	memcpy(response, &fields, sizeof fields);
}

/* The client's side of one exchange: mixes in the secret with `server_key`, and opens what that secret protects. */
static bool open_field(struct handshake *handshake, void *plain, const uint8_t *sealed, size_t size,
		       const struct ellswift *server_key, const struct secret_key *own_key)
{
	uint8_t server_x[32];

	ellswift_decode(server_x, server_key);
	mix_shared_secret(handshake, server_key, own_key, server_x);
	return cipher_open(&handshake->cipher, plain, sealed, size, handshake->hash);
}

static struct short_text format_time(double unix_time)
{
	struct short_text result = {};
	time_t seconds = (time_t)unix_time;
	struct tm fields;

	if (gmtime_r(&seconds, &fields))
		strftime(result.text, sizeof result.text, "%F %T UTC", &fields);
	return result;
}

static bool check_certificate(const uint8_t *certificate, const struct ellswift *static_key,
			      const struct authority_key *authority, double now, struct error *error)
{
	double valid_from = load_le32(certificate + CERTIFICATE_VALID_FROM),
	       not_valid_after = load_le32(certificate + CERTIFICATE_NOT_VALID_AFTER);
	unsigned version = load_le32(certificate + CERTIFICATE_VERSION) & 0xffff;
	uint8_t hash[HASH_SIZE];

	hash_certificate(hash, certificate, static_key);
	if (!signature_is_valid(certificate + CERTIFICATE_SIGNATURE, hash, authority))
		return fail(error,
			    "the server's certificate is not signed by the authority key in the URL; either the key "
			    "is wrong or the server is an impostor");
	if (version != 0)
		return fail(error, "the server's certificate has version %u; expected 0", version);
	if (now > not_valid_after + CLOCK_TOLERANCE_SECONDS)
		return fail(error, "the server's certificate expired at %s; the local clock shows %s",
			    format_time(not_valid_after).text, format_time(now).text);
	if (now < valid_from - CLOCK_TOLERANCE_SECONDS)
		return fail(error, "the server's certificate is not valid before %s; the local clock shows %s",
			    format_time(valid_from).text, format_time(now).text);
	return true;
}

bool noise_complete(struct noise_session *session, const struct noise_key_pair *ephemeral_key,
		    const uint8_t response[NOISE_RESPONSE_SIZE], const struct authority_key *authority, double now,
		    struct error *error)
{
	uint8_t certificate[NOISE_CERTIFICATE_SIZE];
	struct handshake handshake;
	struct ellswift static_key = {};
	struct response fields;

	memcpy(&fields, response, sizeof fields);
	start_handshake(&handshake, &ephemeral_key->encoded, &fields.ephemeral_key);
	bool is_open = open_field(&handshake, &static_key, fields.sealed_static_key, sizeof static_key,
				  &fields.ephemeral_key, &ephemeral_key->secret);

	mix_hash(&handshake, fields.sealed_static_key, SEALED_KEY_SIZE);
	is_open = is_open && open_field(&handshake, certificate, fields.sealed_certificate, sizeof certificate,
					&static_key, &ephemeral_key->secret);
	finish_handshake(&handshake, &session->sending, &session->receiving);
	if (!is_open)
		return fail(error, "the server's handshake does not decrypt; check that the port is for Stratum V2");
	return check_certificate(certificate, &static_key, authority, now, error);
}
