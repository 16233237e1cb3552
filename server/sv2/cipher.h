/* One direction of a Noise session: ChaCha20-Poly1305 with a message counter as the nonce.
 *
 * A cipher is a plain value that owns nothing; OpenSSL's state belongs to the calling thread. Any thread may use a
 * cipher, one at a time. A call costs about the same for any size up to 64 bytes, so prefer fewer messages. */
#ifndef ASSAY_SV2_CIPHER_H
#define ASSAY_SV2_CIPHER_H

#include <stddef.h>
#include <stdint.h>

enum { CIPHER_TAG_SIZE = 16 };

struct cipher {
	uint8_t key[32];
	uint64_t nonce; /* of the next message */
};

/* Writes `size` + CIPHER_TAG_SIZE bytes to `sealed`, which may equal `plain` but not otherwise overlap it.
 * `handshake_hash` is 32 bytes of associated data during the handshake, and null after it. */
void cipher_seal(struct cipher *cipher, void *sealed, const void *plain, size_t size, const uint8_t *handshake_hash);

/* The inverse: reads `size` + CIPHER_TAG_SIZE bytes and writes `size`. Returns false if the tag is wrong; `plain` is
 * then unspecified, and the session must end. */
[[nodiscard]] bool cipher_open(struct cipher *cipher, void *plain, const void *sealed, size_t size,
			       const uint8_t *handshake_hash);

#endif
