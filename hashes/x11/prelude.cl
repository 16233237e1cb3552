/* Definitions that precede the stages' files in a chain's OpenCL program. */
#ifndef ASSAY_HASHES_X11_PRELUDE_CL
#define ASSAY_HASHES_X11_PRELUDE_CL

#include "hashes/lane.h"

/* On a CPU device the kernels run only in tests, and optimization makes the build ten times slower. */
#ifdef UNOPTIMISED
#undef LANE_FN
#define LANE_FN static inline
#endif

#define WORK_SPACE __global const
#include "hashes/kernel.cl"

#endif
