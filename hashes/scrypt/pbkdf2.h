/* scrypt's two PBKDF2 steps, over lanes, for C and OpenCL: the prehash from the header to block B, and the posthash
 * from the mixed block to the digest. The header, the block and the digest are little-endian words. */
#ifndef ASSAY_HASHES_SCRYPT_PBKDF2_H
#define ASSAY_HASHES_SCRYPT_PBKDF2_H

#include "hashes/sha256d/hmac.h"

/* Also writes `hmac`, keyed with the header, for scrypt_posthash. Overwrites `header`. */
LANE_FN void scrypt_prehash(struct hmac_state *hmac, lane32 block[32], lane32 header[20])
{
	lane32 key[8];

	sha256_swap_bytes(header, 20);
	sha256_hash_header(key, header);
	hmac_init(hmac, key, 8);

	struct hmac_state salted = *hmac;

	hmac_absorb(&salted, header);
	UNROLL
	for (int i = 8; i < 32; i++)
		block[i] = splat32(0);
	/* Each PBKDF2 block is written at the end and shifted down, because a variable index would move `block` out
	 * of a GPU's registers. */
	NO_UNROLL
	for (uint32_t block_index = 1; block_index <= 4; block_index++) {
		UNROLL
		for (int i = 0; i < 24; i++)
			block[i] = block[i + 8];
		pbkdf2_derive_block(&salted, block + 24, header + 16, 4, block_index);
	}
	sha256_swap_bytes(block, 32);
}

/* Overwrites `hmac` and `block`. */
LANE_FN void scrypt_posthash(struct hmac_state *hmac, lane32 digest[8], lane32 block[32])
{
	sha256_swap_bytes(block, 32);
	hmac_absorb(hmac, block);
	hmac_absorb(hmac, block + 16);
	pbkdf2_derive_block(hmac, digest, block, 0, 1);
	sha256_swap_bytes(digest, 8);
}

#endif
