/* A PBKDF2 salt as the inner hash of its HMAC reads it after the key. For C and OpenCL. */
#ifndef ASSAY_HASHES_YESCRYPT_SALT_MESSAGE_H
#define ASSAY_HASHES_YESCRYPT_SALT_MESSAGE_H

#include "hashes/lane.h"

enum {
	SALT_WORDS_MAX = 48,
	SALT_OVERHEAD_BYTES = 4 + 1 + 8, /* the block index, the padding marker and the length */
};

struct salt_message {
	uint32_t word_count;            /* a multiple of 16; 0 for no salt */
	uint32_t index_offset;          /* of the block index's least significant byte */
	uint32_t words[SALT_WORDS_MAX]; /* big-endian: the salt, a block index of 0, and SHA-256's padding */
};

#endif
