#include "hashes/x11/simd.h"
#include "hashes/x11/hash512_blocks.h"

DEFINE_BLOCK_STAGE(simd, simd_hash);
