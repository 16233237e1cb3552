/* Dynamo's prehash (header to initial VM state) and posthash (final VM state to digest), for C and OpenCL. The
 * header and the digest are little-endian words. lane32 must be a scalar.
 *
 * Dynamo hashes the header with the bytes of its prevhash field reversed. */
#ifndef ASSAY_HASHES_DYNAMO_PREHASH_POSTHASH_H
#define ASSAY_HASHES_DYNAMO_PREHASH_POSTHASH_H

#include "hashes/dynamo/vm.h"
#include "hashes/sha256d/hmac.h"

/* The nonce-independent part of the prehash. */
struct dynamo_prehash {
	struct dynamo_context context;
	uint32_t midstate[8];
	uint32_t tail[3];
};

LANE_FN struct dynamo_value convert_hash_to_value(const uint32_t hash[8])
{
	struct dynamo_value value;

	UNROLL
	for (int i = 0; i < 8; i++)
		value.words[i] = bswap32(hash[i]);
	return value;
}

LANE_FN void prehash_init(struct dynamo_prehash *prehash, const uint32_t header[20])
{
	uint32_t block[16], hash[8];

	UNROLL
	for (int i = 0; i < 16; i++)
		block[i] = i >= 1 && i <= 8 ? header[9 - i] : bswap32(header[i]);
	sha256_init(prehash->midstate);
	sha256_compress_block(prehash->midstate, block);
	UNROLL
	for (int i = 0; i < 3; i++)
		prehash->tail[i] = bswap32(header[16 + i]);

	sha256_init(hash);
	sha256_finish(hash, block + 1, 32, 32);
	prehash->context.previous_hash = convert_hash_to_value(hash);
	prehash->context.merkle_selector = bswap32(header[16]);
	prehash->context.prevhash_selector = bswap32(header[8]);
}

LANE_FN struct dynamo_value prehash_get_state(const struct dynamo_prehash *prehash, uint32_t nonce)
{
	uint32_t tail[4] = {prehash->tail[0], prehash->tail[1], prehash->tail[2], bswap32(nonce)}, hash[8];

	UNROLL
	for (int i = 0; i < 8; i++)
		hash[i] = prehash->midstate[i];
	sha256_finish(hash, tail, 16, 80);
	return convert_hash_to_value(hash);
}

/* The final state is a big-endian number; a digest is a little-endian one. */
LANE_FN void vm_get_digest(const struct dynamo_vm *vm, uint32_t digest[8])
{
	UNROLL
	for (int i = 0; i < 8; i++)
		digest[i] = bswap32(vm->state.words[7 - i]);
}

#endif
