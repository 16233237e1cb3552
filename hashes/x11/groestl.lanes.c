#ifdef LANES_NEON
#define LANES_SINGLE /* table lookups do not vectorize */
#endif

#include "hashes/x11/groestl.h"
#include "hashes/x11/hash512_blocks.h"

LANE_FN void hash_blocks(block hash[4])
{
	groestl_hash_blocks(hash, groestl_table);
}

DEFINE_BLOCK_STAGE(groestl, hash_blocks);
