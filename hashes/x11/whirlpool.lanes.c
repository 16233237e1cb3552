#ifdef LANES_NEON
#define LANES_SINGLE /* table lookups do not vectorize */
#endif

#include "hashes/x11/whirlpool.h"
#include "hashes/x11/hash512_lanes.h"

#define whirlpool_hash(hash) whirlpool_hash(hash, whirlpool_table)

DEFINE_LANE_STAGE(whirlpool, 32);
