#ifndef __VAES__
#define BLOCKS_SINGLE /* as wide as AES-NI */
#endif

#include "hashes/x11/echo.h"
#include "hashes/x11/hash512_blocks.h"

LANE_FN void hash_blocks(block hash[4])
{
	echo_hash_blocks(hash, aes_table);
}

DEFINE_BLOCK_STAGE(echo, hash_blocks);
