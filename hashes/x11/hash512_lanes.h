/* Transposition between union hash512 (array of structures) and lanes (structure of arrays). For *.lanes.c only. */
#ifndef ASSAY_HASHES_X11_HASH512_LANES_H
#define ASSAY_HASHES_X11_HASH512_LANES_H

#include "hashes/x11/shuffle.h"
#include "hashes/x11/stage.h"

/* hash512_load32, hash512_store32, hash512_load64 and hash512_store64 each transfer one hash per lane. */
#define DEFINE_HASH512_IO(bits)                                                                                \
	LANE_FN void hash512_load##bits(lane##bits words[512 / (bits)], const union hash512 *hashes)           \
	{                                                                                                      \
		UNROLL                                                                                         \
		for (int index = 0; index < 512 / (bits); index += LANES##bits) {                              \
			UNROLL                                                                                 \
			for (int lane = 0; lane < LANES##bits; lane++)                                         \
				memcpy(&words[index + lane], &hashes[lane].words##bits[index], sizeof *words); \
			transpose##bits(words + index);                                                        \
		}                                                                                              \
	}                                                                                                      \
                                                                                                               \
	/* Overwrites the words. */                                                                            \
	LANE_FN void hash512_store##bits(union hash512 *hashes, lane##bits words[512 / (bits)])                \
	{                                                                                                      \
		UNROLL                                                                                         \
		for (int index = 0; index < 512 / (bits); index += LANES##bits) {                              \
			transpose##bits(words + index);                                                        \
			UNROLL                                                                                 \
			for (int lane = 0; lane < LANES##bits; lane++)                                         \
				memcpy(&hashes[lane].words##bits[index], &words[index + lane], sizeof *words); \
		}                                                                                              \
	}

DEFINE_HASH512_IO(32)
DEFINE_HASH512_IO(64)

/* Defines the batch function `function` from `rounds`, a function over lane32 or lane64. */
#define DEFINE_LANE_HASH(function, bits, rounds)                              \
	static void function(union hash512 *hashes, size_t count)             \
	{                                                                     \
		for (size_t index = 0; index < count; index += LANES##bits) { \
			lane##bits words[512 / (bits)];                       \
                                                                              \
			hash512_load##bits(words, hashes + index);            \
			rounds(words);                                        \
			hash512_store##bits(hashes + index, words);           \
		}                                                             \
	}

/* Passes the hashes to hash_vectors, except for a partial vector of at most remainder_max, for which
 * hash_individually is faster. */
LANE_FN void split_batch(union hash512 *hashes, size_t count, size_t lanes,
			 void (*hash_vectors)(union hash512 *, size_t), size_t remainder_max,
			 void (*hash_individually)(union hash512 *, size_t))
{
	size_t remainder = count % lanes <= remainder_max ? count % lanes : 0;

	if (count > remainder)
		hash_vectors(hashes, count - remainder);
	if (remainder)
		hash_individually(hashes + count - remainder, remainder);
}

/* Each macro defines this CPU path's implementation of stage `name` from the function NAME_hash. DEFINE_LANE_STAGE
 * uses the portable path for a remainder of one hash. */
#define DEFINE_LANE_STAGE_WITH_REMAINDER(name, bits, remainder_max, hash_individually)                   \
	DEFINE_LANE_HASH(hash_vectors, bits, name##_hash)                                                \
	static void hash_batch(union hash512 *hashes, size_t count)                                      \
	{                                                                                                \
		split_batch(hashes, count, LANES##bits, hash_vectors, remainder_max, hash_individually); \
	}                                                                                                \
	const struct chain_stage_implementation PATH_SYMBOL(name) = {.hash_batch = hash_batch}

#define DEFINE_LANE_STAGE(name, bits)                                  \
	DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, name); \
	DEFINE_LANE_STAGE_WITH_REMAINDER(name, bits, 1, name##_portable.hash_batch)

#endif
