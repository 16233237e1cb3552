/* Three-input logic gates and rotations, for targets whose compilers do not find the best instructions.
 *
 * An NVIDIA GPU executes logic and rotations on one pipeline, which these hashes saturate, and multiplications on
 * others. With TUNING_MULTIPLY, an offload_rotl function uses three multiplications if its distance allows. Offloading
 * a fraction of a stage's rotations gains 8 to 14% on an H100, measured with the stage in its own kernel. One wide
 * multiplication would suffice, but it also occupies the logic pipeline. On other targets these are ordinary
 * rotations. */
#ifndef ASSAY_HASHES_X11_GATES_H
#define ASSAY_HASHES_X11_GATES_H

#include "hashes/imad.h"

/* A pointer into a LANE_TABLE. If a loop increments a pointer rather than an index, NVIDIA reads the table once per
 * warp. */
#ifdef __OPENCL_VERSION__
typedef __constant uint32_t *constant_pointer;
#else
typedef const uint32_t *constant_pointer;
#endif

/* For a loop over independent parts of a state. With only 16 registers (scalar x86 and AVX2), GCC interleaves the
 * unrolled iterations and spills them. With the loop kept, JH is 14% faster under AVX2 and 1.9 times as fast on
 * scalars. */
#if !defined(__OPENCL_VERSION__) && defined(__x86_64__) && LANES32 < 16
#define UNROLL_PARTS NO_UNROLL
#else
#define UNROLL_PARTS UNROLL
#endif

/* DEFINE_GATE(name, a ^ (b & ~c)) defines name(a, b, c) over lane32. Where any function of three inputs is one
 * instruction, it is that instruction, and the compiler cannot rearrange a circuit of them into a longer one. */
#define GATE_TABLE(formula) enum { a = 0xf0, b = 0xcc, c = 0xaa, table = (formula) & 0xff }

#if defined(KERNEL_NVIDIA)
#define HAS_GATES
#define DEFINE_GATE(name, formula)                                                                    \
	LANE_FN lane32 name(lane32 x, lane32 y, lane32 z)                                             \
	{                                                                                             \
		GATE_TABLE(formula);                                                                  \
		__asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(x) : "r"(x), "r"(y), "r"(z), "n"(table)); \
		return x;                                                                             \
	}
#elif LANES32 == 16
#include <immintrin.h>
#define HAS_GATES
#define DEFINE_GATE(name, formula)                                                                   \
	LANE_FN lane32 name(lane32 x, lane32 y, lane32 z)                                            \
	{                                                                                            \
		GATE_TABLE(formula);                                                                 \
		return (lane32)_mm512_ternarylogic_epi32((__m512i)x, (__m512i)y, (__m512i)z, table); \
	}
#else
#define DEFINE_GATE(name, formula)                        \
	LANE_FN lane32 name(lane32 a, lane32 b, lane32 c) \
	{                                                 \
		return formula;                           \
	}
#endif

DEFINE_GATE(gate_xor, a ^ b ^ c)
DEFINE_GATE(gate_xor_and, a ^ (b & c))
DEFINE_GATE(gate_xor_or, a ^ (b | c))
DEFINE_GATE(gate_xor_andnot, a ^ (b & ~c))
DEFINE_GATE(gate_choose, (a & b) | (~a & c))

#if defined(KERNEL_NVIDIA)
#define GATE64(gate, a, b, c)                                               \
	as_ulong((uint2)(gate(as_uint2(a).x, as_uint2(b).x, as_uint2(c).x), \
			 gate(as_uint2(a).y, as_uint2(b).y, as_uint2(c).y)))
#elif defined(LANE_BYTES)
#define GATE64(gate, a, b, c) (lane64) gate((lane32)(a), (lane32)(b), (lane32)(c))
#endif

LANE_FN lane64 gate_xor64(lane64 a, lane64 b, lane64 c)
{
#ifdef GATE64
	return GATE64(gate_xor, a, b, c);
#else
	return a ^ b ^ c;
#endif
}

#ifndef TUNING_MULTIPLY
#define TUNING_MULTIPLY 1
#endif

#if KERNEL_NVIDIA >= 70 && TUNING_MULTIPLY

/* a * 2^n + b. */
LANE_FN uint offload_shift_add(uint a, int n, uint b)
{
	__asm("mad.lo.u32 %0, %1, %2, %3;" : "=r"(a) : "r"(a), "r"(get_opaque_one() << n), "r"(b));
	return a;
}

/* Returns the top `bits` bits of `x`, for 1 to 16 bits. A dot product extracts one or two bytes, and multiplying
 * them as a subnormal float shifts them right exactly. */
LANE_FN uint offload_high_bits(uint x, int bits)
{
	if (bits <= 8)
		__asm("dp4a.u32.u32 %0, %1, 0x01000000, 0;" : "=r"(x) : "r"(x));
	else
		__asm("dp2a.lo.u32.u32 %0, %1, 0x0100, 0;" : "=r"(x) : "r"(x));
	float selected = as_float(x);

	if (bits % 8)
		__asm("mul.rz.f32 %0, %1, %2;" : "=f"(selected) : "f"(selected), "f"(1.0f / (256 >> bits % 8)));
	return as_uint(selected);
}

LANE_FN uint offload_rotl32(uint x, int n)
{
	return n <= 16 ? offload_shift_add(x, n, offload_high_bits(x, n)) : rotl32(x, n);
}

LANE_FN ulong offload_rotl64(ulong x, int n)
{
	uint2 in = n < 32 ? as_uint2(x) : as_uint2(x).yx;
	int bits = n % 32;

	if (bits == 0 || bits > 16)
		return rotl64(x, n);
	return as_ulong((uint2)(offload_shift_add(in.x, bits, offload_high_bits(in.y, bits)),
				offload_shift_add(in.y, bits, offload_high_bits(in.x, bits))));
}

#else

LANE_FN lane32 offload_rotl32(lane32 x, int n)
{
	return rotl32(x, n);
}

LANE_FN lane64 offload_rotl64(lane64 x, int n)
{
	return rotl64(x, n);
}

#endif

#endif
