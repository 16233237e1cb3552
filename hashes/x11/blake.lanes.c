#include "hashes/x11/blake.h"
#include "hashes/x11/hash512_lanes.h"

static void hash_batch(union hash512 *hashes, const struct header *headers, size_t count)
{
	if (LANES64 > 1 && count == 1) {
		blake_portable.hash_batch(hashes, headers, count);
		return;
	}
	for (size_t index = 0; index < count; index += LANES64) {
		lane64 header[10], words[8];
		uint64_t tails[2][LANES64];

		for (size_t lane = 0; lane < LANES64; lane++) {
			const uint8_t *bytes = headers[index + lane < count ? index + lane : index].bytes;

			memcpy(&hashes[index + lane], bytes, 64);
			memcpy(&tails[0][lane], bytes + 64, 8);
			memcpy(&tails[1][lane], bytes + 72, 8);
		}
		hash512_load64(header, hashes + index);
		memcpy(header + 8, tails, sizeof tails);
		blake_hash(words, header);
		hash512_store64(hashes + index, words);
	}
}

const struct blake_implementation PATH_SYMBOL(blake) = {.hash_batch = hash_batch};
