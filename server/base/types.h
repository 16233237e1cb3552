/* The input and output of every hash algorithm, and unaligned loads and stores with an explicit byte order. */
#ifndef ASSAY_BASE_TYPES_H
#define ASSAY_BASE_TYPES_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

/* A serialized block header. Its integer fields are little-endian. */
struct header {
	uint8_t bytes[80];
};

enum header_offset {
	HEADER_VERSION = 0,
	HEADER_PREVHASH = 4,
	HEADER_MERKLE_ROOT = 36,
	HEADER_NTIME = 68,
	HEADER_NBITS = 72,
	HEADER_NONCE = 76,
};

/* The version bits that a miner may roll. */
#define BIP320_VERSION_MASK 0x1fffe000u

/* A little-endian 256-bit number. An algorithm with a big-endian digest reverses its own result. */
struct digest {
	uint8_t bytes[32];
};

static inline uint32_t load_le32(const void *source)
{
	uint32_t word;

	memcpy(&word, source, sizeof word);
	return le32toh(word);
}

static inline void store_le32(void *destination, uint32_t word)
{
	word = htole32(word);
	memcpy(destination, &word, sizeof word);
}

static inline uint32_t load_be32(const void *source)
{
	return __builtin_bswap32(load_le32(source));
}

static inline void store_be32(void *destination, uint32_t word)
{
	store_le32(destination, __builtin_bswap32(word));
}

static inline bool digest_equal(const struct digest *a, const struct digest *b)
{
	return memcmp(a, b, sizeof *a) == 0;
}

static inline struct digest digest_reverse(const struct digest *digest)
{
	struct digest reversed;

	for (int offset = 0; offset < 32; offset += 4)
		store_be32(reversed.bytes + offset, load_le32(digest->bytes + 28 - offset));
	return reversed;
}

#endif
