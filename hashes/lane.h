/* SIMD lane types, over which round functions are written once, in the common subset of C and OpenCL C 1.2.
 *
 * A lane32 holds the same word of LANES32 independent hashes. It is a scalar in OpenCL and portable C, and a vector
 * under AVX2, AVX-512 and NEON. Only this file selects between them. A source file that processes one hash at a time
 * gets scalars on every path by defining LANES_SINGLE before its first #include.
 *
 * A lane cannot be a condition or an index. Broadcast a scalar with splat32. Rotation counts must be constants from
 * 1 to 31, or to 63 for a lane64. */
#ifndef ASSAY_HASHES_LANE_H
#define ASSAY_HASHES_LANE_H

#ifdef __OPENCL_VERSION__

typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;
typedef short int16_t;
typedef int int32_t;

#define LANE_FN static inline __attribute__((always_inline, unused))
#define LANE_TABLE __constant
#define NO_UNROLL _Pragma("unroll 1")

/* With a bare `unroll`, clang partially unrolls a loop before inlining makes its trip count constant, and then never
 * unrolls it fully. */
#if defined(__clang__) && !defined(__NV_CL_C_VERSION)
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("unroll")
#endif

#else

#include <stdint.h>

#define LANE_FN static inline __attribute__((always_inline, unused))
#define LANE_TABLE __attribute__((unused)) static const
#define NO_UNROLL _Pragma("GCC unroll 1")

/* The sanitizers take minutes to instrument unrolled code, and find no more errors in it. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(__clang_analyzer__)
#define UNROLL
#elif defined(__clang__)
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 128")
#endif

#if defined(LANES_SINGLE)
/* scalars */
#elif defined(__AVX512F__)
#define LANE_BYTES 64
#elif defined(__AVX2__)
#define LANE_BYTES 32
#elif defined(LANES_NEON)
#define LANE_BYTES 16
#endif

#endif

#ifdef LANE_BYTES
#define LANES32 (LANE_BYTES / 4)
#define LANES64 (LANE_BYTES / 8)
typedef uint32_t lane32 __attribute__((vector_size(LANE_BYTES)));
typedef uint64_t lane64 __attribute__((vector_size(LANE_BYTES)));
typedef uint8_t lane8 __attribute__((vector_size(LANE_BYTES)));
#define LANE_AT(lane, i) ((lane)[i]) /* element i, as an lvalue */
#else
#define LANES32 1
#define LANES64 1
typedef uint32_t lane32;
typedef uint64_t lane64;
#define LANE_AT(lane, i) (lane)
#endif

LANE_FN lane32 splat32(uint32_t word)
{
	lane32 zero = {0};

	return zero + word;
}

LANE_FN lane64 splat64(uint64_t word)
{
	lane64 zero = {0};

	return zero + word;
}

#if defined(LANE_BYTES) && !defined(__clang__)
/* Sets byte i of each `size`-byte word to its byte (first + step * i) mod size. Inlines to one instruction. */
LANE_FN lane8 shuffle_bytes(lane8 x, int size, int first, int step)
{
	const union {
		uint8_t bytes[64];
		lane8 lane;
	} identity = {{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
		       22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43,
		       44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63}};
	lane8 i = identity.lane;
	uint8_t index_mask = (uint8_t)(size - 1);

	return __builtin_shuffle(x, (i & (uint8_t)~index_mask) | ((i * (uint8_t)step + (uint8_t)first) & index_mask));
}
#define LANES_SHUFFLE_BYTES
#endif

LANE_FN lane32 rotl32(lane32 x, int n)
{
#ifdef __OPENCL_VERSION__
	return rotate(x, (uint)n);
#else
#if defined(LANES_SHUFFLE_BYTES) && !defined(__AVX512F__)
	if (n % 8 == 0)
		return (lane32)shuffle_bytes((lane8)x, 4, -n / 8, 1);
#endif
	return x << n | x >> (32 - n);
#endif
}

LANE_FN lane64 rotl64(lane64 x, int n)
{
#ifdef __OPENCL_VERSION__
	return rotate(x, (ulong)n);
#else
#if defined(LANES_SHUFFLE_BYTES) && !defined(__AVX512F__)
	if (n % 8 == 0)
		return (lane64)shuffle_bytes((lane8)x, 8, -n / 8, 1);
#endif
	return x << n | x >> (64 - n);
#endif
}

LANE_FN lane32 rotr32(lane32 x, int n)
{
	return rotl32(x, 32 - n);
}

LANE_FN lane64 rotr64(lane64 x, int n)
{
	return rotl64(x, 64 - n);
}

/* GCC does not find the single AVX-512 instruction. The portable form shares a subexpression with the next SHA-2
 * round. */
LANE_FN lane32 majority32(lane32 a, lane32 b, lane32 c)
{
#if LANES32 == 16
	typedef int words __attribute__((vector_size(64)));

	return (lane32)__builtin_ia32_pternlogd512_mask((words)a, (words)b, (words)c, 0xe8, 0xffff);
#else
	return b ^ ((a ^ b) & (b ^ c));
#endif
}

LANE_FN lane32 bswap32(lane32 x)
{
#if defined(__OPENCL_VERSION__)
	return as_uint(as_uchar4(x).wzyx);
#elif defined(LANES_SHUFFLE_BYTES)
	return (lane32)shuffle_bytes((lane8)x, 4, 3, -1);
#else
	return (rotl32(x, 8) & 0x00ff00ffU) | (rotr32(x, 8) & 0xff00ff00U);
#endif
}

LANE_FN lane64 bswap64(lane64 x)
{
#if defined(__OPENCL_VERSION__)
	return as_ulong(as_uchar8(x).s76543210);
#elif defined(LANES_SHUFFLE_BYTES)
	return (lane64)shuffle_bytes((lane8)x, 8, 7, -1);
#else
	x = (x & 0x00ff00ff00ff00ffUL) << 8 | (x >> 8 & 0x00ff00ff00ff00ffUL);
	x = (x & 0x0000ffff0000ffffUL) << 16 | (x >> 16 & 0x0000ffff0000ffffUL);
	return rotl64(x, 32);
#endif
}

#endif
