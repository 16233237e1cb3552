#include "hashes/x11/shabal.h"
#include "hashes/x11/hash512_lanes.h"

DEFINE_LANE_STAGE(shabal, 32);
