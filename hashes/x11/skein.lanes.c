#include "hashes/x11/skein.h"
#include "hashes/x11/hash512_lanes.h"

DEFINE_LANE_STAGE(skein, 64);
