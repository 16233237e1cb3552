/* sha256d of a whole header, over lanes, for C and OpenCL. */
#ifndef ASSAY_HASHES_SHA256D_HEADER_H
#define ASSAY_HASHES_SHA256D_HEADER_H

#include "hashes/sha256d/hmac.h"

/* `digest` and `header` are little-endian words. Overwrites `header`. */
LANE_FN void sha256d_hash_header(lane32 digest[8], lane32 header[20])
{
	lane32 first_hash[8];

	sha256_swap_bytes(header, 20);
	sha256_hash_header(first_hash, header);
	sha256_init(digest);
	sha256_finish(digest, first_hash, 32, 32);
	sha256_swap_bytes(digest, 8);
}

#endif
