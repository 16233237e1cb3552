/* yescrypt's prehash (header to first block and S-boxes) and posthash (last block to digest), for C and OpenCL. The
 * header and the digest are little-endian words. lane32 must be a scalar. */
#ifndef ASSAY_HASHES_YESCRYPT_PREHASH_POSTHASH_H
#define ASSAY_HASHES_YESCRYPT_PREHASH_POSTHASH_H

#include "hashes/sha256d/hmac.h"
#include "hashes/yescrypt/rounds.h"

LANE_FN void swap_words(uint32_t to[], const uint32_t from[], int count)
{
	UNROLL
	for (int i = 0; i < count; i++)
		to[i] = bswap32(from[i]);
}

/* Conversions between a shuffled subblock and a SHA-256 message block of big-endian words in natural order. */
LANE_FN void subblock_from_message(SCRATCH row *subblock, const uint32_t message[16])
{
	UNROLL
	for (int i = 0; i < 16; i++)
		((SCRATCH uint32_t *)subblock)[i] = bswap32(message[5 * i % 16]);
}

LANE_FN void subblock_to_message(uint32_t message[16], SCRATCH const row *subblock)
{
	UNROLL
	for (int i = 0; i < 16; i++)
		message[5 * i % 16] = bswap32(((SCRATCH const uint32_t *)subblock)[i]);
}

/* The first PBKDF2, with all but the last 16 bytes of its salt absorbed. */
struct yescrypt_prehash {
	struct hmac_state hmac;
	uint32_t header[20];
};

LANE_FN void prehash_init(struct yescrypt_prehash *prehash, const struct yescrypt_variant *variant,
			  const uint32_t header[20])
{
	uint32_t password[8];

	swap_words(prehash->header, header, 20);
	sha256_hash_header(password, prehash->header);
	hmac_init(&prehash->hmac, password, 8);
	if (variant->version == YESCRYPT)
		hmac_absorb(&prehash->hmac, prehash->header);
}

LANE_FN void prehash_derive_subblock(const struct yescrypt_prehash *prehash, const struct yescrypt_variant *variant,
				     SCRATCH row *block, uint32_t index)
{
	uint32_t message[16];

	NO_UNROLL
	for (uint32_t i = 0; i < 2; i++)
		pbkdf2_derive_block(&prehash->hmac, message + 8 * i, prehash->header + 16,
				    variant->version == YESCRYPT ? 4 : 0, 2 * index + i + 1);
	subblock_from_message(block + SUBBLOCK_ROWS * index, message);
}

/* Saves the first 32 bytes of `block` as `key`, then fills `sboxes` by running SMix1 on its first two subblocks,
 * which are updated. */
LANE_FN void yescrypt_init_sboxes(SCRATCH row *sboxes, uint32_t key[8], SCRATCH row *block,
				  enum yescrypt_version version)
{
	enum { ROWS = 2 * SUBBLOCK_ROWS };
	uint32_t message[16];
	row x[ROWS];

	subblock_to_message(message, block);
	UNROLL
	for (int i = 0; i < ROWS; i++) {
		key[i] = message[i];
		x[i] = block[i];
	}
	NO_UNROLL
	for (uint32_t step = 0; step < yescrypt_count_all_sbox_rows(version) / ROWS; step++) {
		UNROLL
		for (uint32_t i = 0; i < ROWS; i++)
			sboxes[ROWS * step + i] = x[i];
		if (step >= 2) {
			uint32_t reference_block =
				window_select_block(smix1_get_window(step), integerify(x[SUBBLOCK_ROWS]));

			UNROLL
			for (uint32_t i = 0; i < ROWS; i++)
				x[i] ^= sboxes[ROWS * reference_block + i];
		}
		UNROLL
		for (int first = 0; first < ROWS; first += SUBBLOCK_ROWS) {
			UNROLL
			for (int i = first; i < first + SUBBLOCK_ROWS; i++)
				x[i] ^= x[i ^ SUBBLOCK_ROWS];
			salsa_mix_subblock(x + first, version);
		}
	}
	UNROLL
	for (int i = 0; i < ROWS; i++)
		block[i] = x[i];
}

/* The HMAC of the personalization string, or of `header` if the string is empty. */
LANE_FN void posthash_compute_hmac(uint32_t mac[8], const struct yescrypt_variant *variant, const uint32_t key[8],
				   const uint32_t header[20])
{
	uint32_t message[20] = {0};
	struct hmac_state hmac;
	int length = 0;

	hmac_init(&hmac, key, 8);
	UNROLL
	for (int i = 0; i < 16; i++) {
		message[i / 4] |= (uint32_t)variant->personalization[i] << (24 - i % 4 * 8);
		length += variant->personalization[i] != 0;
	}
	if (length) {
		hmac_finish(&hmac, mac, message, length);
	} else {
		swap_words(message, header, 20);
		hmac_absorb(&hmac, message);
		hmac_finish(&hmac, mac, message + 16, 16);
	}
}

LANE_FN void yescrypt_posthash(uint32_t digest[8], const struct yescrypt_variant *variant, const uint32_t key[8],
			       SCRATCH const row *block, const uint32_t header[20])
{
	uint32_t message[16], derived[8], mac[8];
	struct hmac_state hmac;

	if (variant->version == YESPOWER) {
		subblock_to_message(message, block + yescrypt_count_block_rows(variant) - SUBBLOCK_ROWS);
		hmac_init(&hmac, message, 16);
		hmac_finish(&hmac, digest, key, 32);
	} else {
		hmac_init(&hmac, key, 8);
		NO_UNROLL
		for (uint32_t offset = 0; offset < yescrypt_count_block_rows(variant); offset += SUBBLOCK_ROWS) {
			subblock_to_message(message, block + offset);
			hmac_absorb(&hmac, message);
		}
		pbkdf2_derive_block(&hmac, derived, message, 0, 1);
		posthash_compute_hmac(mac, variant, derived, header);
		sha256_init(digest);
		sha256_finish(digest, mac, 32, 32);
	}
	swap_words(digest, digest, 8);
}

#endif
