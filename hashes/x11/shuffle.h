/* Shuffles and transposes between the lanes of CPU vectors. */
#ifndef ASSAY_HASHES_X11_SHUFFLE_H
#define ASSAY_HASHES_X11_SHUFFLE_H

#include "hashes/lane.h"

#ifdef LANE_BYTES

/* Expands to the shuffle indices for a vector of `words` elements. `pattern` gives the indices of the 128-bit slice
 * that starts at its first argument. Shuffles within a slice are the cheapest on every path. */
#if LANE_BYTES == 16
#define EACH_SLICE(words, pattern, argument) pattern(0, argument)
#elif LANE_BYTES == 32
#define EACH_SLICE(words, pattern, argument) pattern(0, argument), pattern((words) / 2, argument)
#else
#define EACH_SLICE(words, pattern, argument)                                                  \
	pattern(0, argument), pattern((words) / 4, argument), pattern((words) / 2, argument), \
		pattern((words) / 4 * 3, argument)
#endif
#define SWAPPED(index, distance) \
	(index) ^ (distance), ((index) + 1) ^ (distance), ((index) + 2) ^ (distance), ((index) + 3) ^ (distance)
#define LOW32(index, n) (index), (index) + (n), (index) + 1, (index) + (n) + 1
#define HIGH32(index, n) LOW32((index) + 2, n)
#define LOW64(index, n) (index), (index) + (n)
#define HIGH64(index, n) LOW64((index) + 1, n)

/* Lane i takes the word of lane i ^ distance, for a constant distance below LANES32. */
#define SWAP_LANES(v, distance) __builtin_shufflevector(v, v, EACH_SLICE(LANES32, SWAPPED, (distance) % LANES32))

/* Transposes a square of vectors, each `stride` after the last, as 128-bit slices. */
LANE_FN void transpose_slices(lane64 *v, int stride)
{
#if LANE_BYTES == 32
	lane64 a = v[0], b = v[stride];

	v[0] = __builtin_shufflevector(a, b, 0, 1, 4, 5);
	v[stride] = __builtin_shufflevector(a, b, 2, 3, 6, 7);
#elif LANE_BYTES == 64
	UNROLL
	for (int pass = 0; pass < 2; pass++) {
		lane64 old[4] = {v[0], v[stride], v[2 * stride], v[3 * stride]};

		UNROLL
		for (int i = 0; i < 2; i++) {
			v[i * stride] = __builtin_shufflevector(old[2 * i], old[2 * i + 1], 0, 1, 4, 5, 8, 9, 12, 13);
			v[(i + 2) * stride] =
				__builtin_shufflevector(old[2 * i], old[2 * i + 1], 2, 3, 6, 7, 10, 11, 14, 15);
		}
	}
#else
	(void)v, (void)stride;
#endif
}

LANE_FN void transpose64(lane64 v[LANES64])
{
	UNROLL
	for (int i = 0; i < LANES64; i += 2) {
		lane64 a = v[i], b = v[i + 1];

		v[i] = __builtin_shufflevector(a, b, EACH_SLICE(LANES64, LOW64, LANES64));
		v[i + 1] = __builtin_shufflevector(a, b, EACH_SLICE(LANES64, HIGH64, LANES64));
	}
	transpose_slices(v, 2);
	transpose_slices(v + 1, 2);
}

LANE_FN void transpose32(lane32 v[LANES32])
{
	lane64 pairs[2][LANES64];

	UNROLL
	for (int i = 0; i < LANES64; i++) {
		pairs[0][i] =
			(lane64)__builtin_shufflevector(v[2 * i], v[2 * i + 1], EACH_SLICE(LANES32, LOW32, LANES32));
		pairs[1][i] =
			(lane64)__builtin_shufflevector(v[2 * i], v[2 * i + 1], EACH_SLICE(LANES32, HIGH32, LANES32));
	}
	transpose64(pairs[0]);
	transpose64(pairs[1]);
	UNROLL
	for (int i = 0; i < LANES32; i++)
		v[i] = (lane32)pairs[i / 2 % 2][i / 4 * 2 + i % 2];
}

#else
#define transpose32(v) (void)(v)
#define transpose64(v) (void)(v)
#endif

#endif
