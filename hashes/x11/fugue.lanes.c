#ifdef LANES_NEON
#define LANES_SINGLE /* table lookups do not vectorize */
#endif

#include "hashes/x11/fugue.h"
#include "hashes/x11/hash512_lanes.h"

#define fugue_hash(hash) fugue_hash(hash, fugue_table)

DEFINE_LANE_STAGE(fugue, 32);
