/* Stratum V2's handshake, Noise_NX_Secp256k1+EllSwift_ChaChaPoly_SHA256, for both roles. The client sends a request and
 * the server a response; neither is framed. No function does I/O or reads a clock, and all are thread-safe.
 *
 * The structs are plain values that hold secrets: their owner erases them with OPENSSL_cleanse. Times are Unix seconds.
 */
#ifndef ASSAY_SV2_NOISE_H
#define ASSAY_SV2_NOISE_H

#include "sv2/cipher.h"
#include "sv2/ellswift.h"
#include "sv2/keys.h"

enum {
	NOISE_REQUEST_SIZE = 64,
	NOISE_RESPONSE_SIZE = 234,
	NOISE_CERTIFICATE_SIZE = 74,
};

struct noise_key_pair {
	struct secret_key secret;
	struct ellswift encoded; /* the public key */
};

/* A server's static key, and the authority's certificate for it. All connections share one. */
struct noise_identity {
	struct noise_key_pair static_key;
	uint8_t certificate[NOISE_CERTIFICATE_SIZE];
};

struct noise_session {
	struct cipher sending, receiving;
};

/* Generates a static key and certifies it. To renew, call it again: established sessions are unaffected. */
void noise_identity_generate(struct noise_identity *identity, const struct secret_key *authority, uint32_t valid_from,
			     uint32_t not_valid_after);

/* The server's whole handshake. Any request is valid, so a peer that speaks another protocol shows at its first tag. */
void noise_respond(struct noise_session *session, uint8_t response[NOISE_RESPONSE_SIZE],
		   const uint8_t request[NOISE_REQUEST_SIZE], const struct noise_identity *identity);

/* The client's first step. The request is `ephemeral_key->encoded`. */
void noise_key_pair_generate(struct noise_key_pair *ephemeral_key);

/* The client's second step. Fails unless the response decrypts, and `authority` signed a certificate that is valid at
 * `now`. */
[[nodiscard]] bool noise_complete(struct noise_session *session, const struct noise_key_pair *ephemeral_key,
				  const uint8_t response[NOISE_RESPONSE_SIZE], const struct authority_key *authority,
				  double now, struct error *error);

#endif
