/* SHA-256 of short messages, HMAC-SHA256 (RFC 2104) and one-iteration PBKDF2 (RFC 8018), over lanes, for C and
 * OpenCL.
 *
 * These are a small part of the memory-hard algorithms' run time, so they are optimized for code size. Words are in
 * host byte order, as in rounds.h: the caller swaps bytes. Sizes should be compile-time constants. */
#ifndef ASSAY_HASHES_SHA256D_HMAC_H
#define ASSAY_HASHES_SHA256D_HMAC_H

#include "hashes/sha256d/rounds.h"

#if defined(__SHA__) && LANES32 == 1
#include "hashes/sha256d/streams.h"

static __attribute__((noinline, unused)) void sha256_compress_block(lane32 hash[8], const lane32 block[16])
{
#ifdef __AVX__
	_mm256_zeroupper(); /* see streams.h; GCC omits it before a call to a static function */
#endif
	quad state[2] = {quad_load(hash), quad_load(hash + 4)};
	quad w[4] = {quad_load(block), quad_load(block + 4), quad_load(block + 8), quad_load(block + 12)};

	sha256_compress_streams(&state, &w, 1);
	memcpy(hash, &state[0], sizeof(quad));
	memcpy(hash + 4, &state[1], sizeof(quad));
}
#else
/* sha256_compress in a quarter of the code. */
#ifdef __OPENCL_VERSION__
LANE_FN
#else
static __attribute__((noinline, unused))
#endif
void sha256_compress_block(lane32 hash[8], const lane32 block[16])
{
	lane32 v[8], w[16];

	UNROLL
	for (int i = 0; i < 8; i++)
		v[i] = hash[i];
	UNROLL
	for (int i = 0; i < 16; i++)
		w[i] = block[i];
	NO_UNROLL
	for (int first = 0; first < 64; first += 16) {
		UNROLL
		for (int i = 0; i < 16; i++)
			sha256_run_round(v, i, w[i] + sha256_constants[first + i]);
		if (first == 48)
			break;
		UNROLL
		for (int i = 0; i < 16; i++)
			sha256_expand_word(w, i);
	}
	UNROLL
	for (int i = 0; i < 8; i++)
		hash[i] += v[i];
}
#endif

/* Converts between the little-endian words of headers and digests, and SHA-256's big-endian words. */
LANE_FN void sha256_swap_bytes(lane32 words[], int count)
{
	UNROLL
	for (int i = 0; i < count; i++)
		words[i] = bswap32(words[i]);
}

/* Pads and compresses the last tail_bytes, at most 55, of a message of total_bytes. The unused bytes of a partial
 * word must be zero. */
LANE_FN void sha256_finish(lane32 hash[8], const lane32 tail[], int tail_bytes, uint32_t total_bytes)
{
	lane32 block[16];

	UNROLL
	for (int i = 0; i < 15; i++) {
		block[i] = 4 * i < tail_bytes ? tail[i] : splat32(0);
		if (i == tail_bytes / 4)
			block[i] |= 0x80000000U >> tail_bytes % 4 * 8;
	}
	block[15] = splat32(8 * total_bytes);
	sha256_compress_block(hash, block);
}

LANE_FN void sha256_hash_header(lane32 hash[8], const lane32 header[20])
{
	sha256_init(hash);
	sha256_compress_block(hash, header);
	sha256_finish(hash, header + 16, 16, 80);
}

/* Copy the struct to reuse its key for several messages. */
struct hmac_state {
	lane32 inner[8], outer[8];
	uint32_t bytes; /* absorbed into `inner` */
};

LANE_FN void hmac_absorb_key(lane32 hash[8], const lane32 key[], int key_words, uint32_t pad)
{
	lane32 block[16];

	UNROLL
	for (int i = 0; i < 16; i++)
		block[i] = i < key_words ? key[i] ^ pad : splat32(pad);
	sha256_init(hash);
	sha256_compress_block(hash, block);
}

/* The caller must first hash a key longer than 16 words. */
LANE_FN void hmac_init(struct hmac_state *hmac, const lane32 key[], int key_words)
{
	hmac_absorb_key(hmac->inner, key, key_words, 0x36363636);
	hmac_absorb_key(hmac->outer, key, key_words, 0x5c5c5c5c);
	hmac->bytes = 64;
}

LANE_FN void hmac_absorb(struct hmac_state *hmac, const lane32 block[16])
{
	sha256_compress_block(hmac->inner, block);
	hmac->bytes += 64;
}

/* The message is the absorbed blocks followed by `tail`, as for sha256_finish. `mac` may alias `tail`. */
LANE_FN void hmac_finish(const struct hmac_state *hmac, lane32 mac[8], const lane32 tail[], int tail_bytes)
{
	lane32 inner[8];

	UNROLL
	for (int i = 0; i < 8; i++)
		inner[i] = hmac->inner[i];
	sha256_finish(inner, tail, tail_bytes, hmac->bytes + (uint32_t)tail_bytes);
	UNROLL
	for (int i = 0; i < 8; i++)
		mac[i] = hmac->outer[i];
	sha256_finish(mac, inner, 32, 96);
}

/* Derives output block block_index, counted from 1. The salt is the absorbed blocks followed by `tail`, of at most
 * 12 words. */
LANE_FN void pbkdf2_derive_block(const struct hmac_state *hmac, lane32 output[8], const lane32 tail[], int tail_words,
				 uint32_t block_index)
{
	lane32 indexed_salt[13];

	UNROLL
	for (int i = 0; i < 13; i++)
		indexed_salt[i] = i < tail_words ? tail[i] : splat32(block_index);
	hmac_finish(hmac, output, indexed_salt, 4 * tail_words + 4);
}

#endif
