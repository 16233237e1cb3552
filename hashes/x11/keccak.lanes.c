#include "hashes/x11/keccak.h"
#include "hashes/x11/hash512_lanes.h"

DEFINE_LANE_HASH(hash_batch, 64, keccak_hash)

const struct chain_stage_implementation PATH_SYMBOL(keccak) = {.hash_batch = hash_batch};
