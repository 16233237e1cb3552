/* BMW-512 reference implementation. Of bmw.h it uses only the constants. */
#include "hashes/x11/bmw.h"
#include "hashes/x11/reference_rotate.h"
#include "hashes/x11/stage.h"

static uint64_t shift_signed(uint64_t x, int left)
{
	return left < 0 ? x >> -left : x << left;
}

static uint64_t s(unsigned which, uint64_t x)
{
	if (which >= 4)
		return x >> (which - 3) ^ x;
	const int *distance = bmw_s_rotations[which];

	return x >> distance[0] ^ x << distance[1] ^ rotate_left64(x, (unsigned)distance[2]) ^
	       rotate_left64(x, (unsigned)distance[3]);
}

static void f0(uint64_t q[32], const uint64_t m[16], const uint64_t h[16])
{
	for (unsigned j = 0; j < 16; j++) {
		uint64_t w = 0;

		for (int k = 0; k < 5; k++) {
			unsigned i = (j + (unsigned)bmw_offsets[k]) % 16;

			w += bmw_signs[j][k] == '+' ? m[i] ^ h[i] : -(m[i] ^ h[i]);
		}
		q[j] = s(j % 5, w) + h[(j + 1) % 16];
	}
}

static uint64_t get_expand2_term(unsigned i, uint64_t x)
{
	if (i >= 14)
		return s(i - 10, x);
	return i % 2 ? rotate_left64(x, (unsigned)bmw_r_rotations[i / 2]) : x;
}

static void f1(uint64_t q[32], const uint64_t m[16], const uint64_t h[16])
{
	uint64_t rotated[16];

	for (unsigned i = 0; i < 16; i++)
		rotated[i] = rotate_left64(m[i], i + 1);
	for (unsigned j = 16; j < 32; j++) {
		q[j] = (rotated[j % 16] + rotated[(j + 3) % 16] - rotated[(j + 10) % 16] + j * 0x0555555555555555U) ^
		       h[(j + 7) % 16];
		for (unsigned i = 0; i < 16; i++)
			q[j] += j < 18 ? s((i + 1) % 4, q[j - 16 + i]) : get_expand2_term(i, q[j - 16 + i]);
	}
}

static void f2(uint64_t h[16], const uint64_t m[16], const uint64_t q[32])
{
	uint64_t xl = 0, xh = 0;

	for (int i = 16; i < 32; i++) {
		xl ^= i < 24 ? q[i] : 0;
		xh ^= q[i];
	}
	for (int i = 0; i < 8; i++)
		h[i] = (shift_signed(xh, bmw_fold_shifts[0][i]) ^ shift_signed(q[16 + i], bmw_fold_shifts[1][i]) ^
			m[i]) +
		       (xl ^ q[24 + i] ^ q[i]);
	for (unsigned i = 8; i < 16; i++)
		h[i] = rotate_left64(h[(i + 4) % 8], i + 1) + (xh ^ q[16 + i] ^ m[i]) +
		       (shift_signed(xl, bmw_fold_shifts[2][i - 8]) ^ q[16 + (i - 1) % 8] ^ q[i]);
}

static void compress_block(uint64_t h[16], const uint64_t m[16])
{
	uint64_t q[32];

	f0(q, m, h);
	f1(q, m, h);
	f2(h, m, q);
}

static void compute_reference(union hash512 *hash)
{
	uint64_t m[16] = {[8] = 0x80, [15] = 512}, h[16] = {}, final_chain[16];

	memcpy(m, hash, sizeof *hash);
	for (unsigned byte = 0; byte < 128; byte++)
		h[byte / 8] = h[byte / 8] << 8 | (0x80 + byte);
	for (unsigned i = 0; i < 16; i++)
		final_chain[i] = 0xaaaaaaaaaaaaaaa0 + i;
	compress_block(h, m);
	compress_block(final_chain, h);
	memcpy(hash, final_chain + 8, sizeof *hash);
}

DECLARE_PATH_SYMBOLS(struct chain_stage_implementation, bmw);

const struct chain_stage stage_bmw = {
	.name = "bmw",
	.compute_reference = compute_reference,
	.cpu = {CPU_TABLE(bmw)},
	.kernel_file = "hashes/x11/bmw.h",
	.word_size = STAGE_WORDS64,
};
