#ifndef __VAES__
#define BLOCKS_SINGLE /* as wide as AES-NI */
#endif

#include "hashes/x11/shavite.h"
#include "hashes/x11/hash512_blocks.h"

LANE_FN void hash_blocks(block hash[4])
{
	shavite_hash_blocks(hash, aes_table);
}

DEFINE_BLOCK_STAGE(shavite, hash_blocks);
