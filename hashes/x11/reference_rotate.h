/* Scalar rotations by any count, for the reference implementations. */
#ifndef ASSAY_HASHES_X11_REFERENCE_ROTATE_H
#define ASSAY_HASHES_X11_REFERENCE_ROTATE_H

#include <stdint.h>

static inline uint32_t rotate_left32(uint32_t word, unsigned left)
{
	return word << left % 32 | word >> -left % 32;
}

static inline uint64_t rotate_left64(uint64_t word, unsigned left)
{
	return word << left % 64 | word >> -left % 64;
}

#endif
