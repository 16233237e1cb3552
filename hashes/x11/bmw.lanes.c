#include "hashes/x11/bmw.h"
#include "hashes/x11/hash512_lanes.h"

DEFINE_LANE_STAGE(bmw, 64);
