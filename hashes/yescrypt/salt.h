/* The prehash of a YESPOWER variant whose personalization string is the salt of its PBKDF2. For C and OpenCL. */
#ifndef ASSAY_HASHES_YESCRYPT_SALT_H
#define ASSAY_HASHES_YESCRYPT_SALT_H

#include "hashes/yescrypt/prehash_posthash.h"
#include "hashes/yescrypt/salt_message.h"

/* pbkdf2_derive_block for a salt of any length. block_index must be below 256. */
LANE_FN void derive_salted_block(const struct hmac_state *hmac, uint32_t output[8], const struct salt_message *salt,
				 uint32_t block_index)
{
	uint32_t inner[8], block[16];

	for (int i = 0; i < 8; i++) {
		inner[i] = hmac->inner[i];
		output[i] = hmac->outer[i];
	}
	for (uint32_t first = 0; first < salt->word_count; first += 16) {
		for (uint32_t i = 0; i < 16; i++) {
			block[i] = salt->words[first + i];
			if (first + i == salt->index_offset / 4)
				block[i] |= block_index << (24 - salt->index_offset % 4 * 8);
		}
		sha256_compress_block(inner, block);
	}
	sha256_finish(output, inner, 32, 96);
}

/* Replaces prehash_derive_subblock. */
LANE_FN void prehash_derive_salted_subblock(const struct yescrypt_prehash *prehash, const struct salt_message *salt,
					    SCRATCH row *block, uint32_t index)
{
	uint32_t message[16];

	NO_UNROLL
	for (uint32_t i = 0; i < 2; i++)
		derive_salted_block(&prehash->hmac, message + 8 * i, salt, 2 * index + i + 1);
	subblock_from_message(block + SUBBLOCK_ROWS * index, message);
}

#endif
