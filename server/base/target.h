/* Targets and difficulty. A target is a little-endian 256-bit number; a digest meets it if digest <= target.
 *
 * target = 0xffff * 2^208 * scale / difficulty, where scale is the algorithm's share_scale. */
#ifndef ASSAY_BASE_TARGET_H
#define ASSAY_BASE_TARGET_H

#include <stdint.h>

#include "base/types.h"

static inline bool meets_target(const struct digest *digest, const struct digest *target)
{
	for (int offset = 28; offset >= 0; offset -= 4) {
		uint32_t digest_word = load_le32(digest->bytes + offset),
			 target_word = load_le32(target->bytes + offset);

		if (digest_word != target_word)
			return digest_word < target_word;
	}
	return true;
}

/* Expands a header's nBits. Returns false for a negative, zero or overflowing value. */
bool target_from_nbits(struct digest *target, uint32_t nbits);

/* `difficulty` must be positive. The result saturates at 2^256 - 1. */
struct digest target_from_difficulty(double difficulty, double scale);

/* Returns the difficulty of a target or a digest. Always finite: 0 is treated as 1. */
double target_to_difficulty(const struct digest *target, double scale);

/* Returns the expected number of hashes per share at `difficulty`. */
double difficulty_to_hashes(double difficulty, double scale);

#endif
