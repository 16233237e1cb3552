/* Blue Midnight Wish, BMW-512, of 64 bytes: one compression of the padded input, and the final compression. */
#ifndef ASSAY_HASHES_X11_BMW_H
#define ASSAY_HASHES_X11_BMW_H

#include "hashes/x11/gates.h"

/* Word j of W sums the words of M ^ H that lie this far past j, with the signs in row j. */
LANE_TABLE int bmw_offsets[5] = {5, 7, 10, 13, 14};
LANE_TABLE char bmw_signs[16][6] = {
	"+-+++", "+-++-", "++-++", "+-++-", "+--++", "+-+-+", "-+--+", "--+--",
	"+-+--", "++-+-", "+---+", "---++", "++--+", "+++++", "+-+--", "---++",
};

/* s0 to s3: a shift right, a shift left and two rotations. */
LANE_TABLE int bmw_s_rotations[4][4] = {{1, 3, 4, 37}, {1, 2, 13, 43}, {2, 1, 19, 53}, {2, 2, 28, 59}};
LANE_TABLE int bmw_r_rotations[7] = {5, 11, 27, 32, 37, 43, 53};

/* The shifts of XH, of Q and of XL in the folding. A negative one is to the right. */
LANE_TABLE int bmw_fold_shifts[3][8] = {
	{5, -7, -5, -1, -3, 6, -4, -11},
	{-5, 8, 5, 5, 0, -6, 6, 2},
	{8, -6, 6, 4, -3, -4, -7, -2},
};

LANE_FN lane64 bmw_shift(lane64 x, int distance)
{
	return distance < 0 ? x >> -distance : x << distance;
}

LANE_FN lane64 bmw_s(lane64 x, int which)
{
	if (which >= 4)
		return x ^ x >> (which - 3);
	return x >> bmw_s_rotations[which][0] ^ x << bmw_s_rotations[which][1] ^
	       offload_rotl64(x, bmw_s_rotations[which][2]) ^ offload_rotl64(x, bmw_s_rotations[which][3]);
}

/* Word i of the chaining value that the first compression, or the final one, starts from. */
LANE_FN uint64_t bmw_get_chaining_word(bool is_final, int i)
{
	return is_final ? 0xaaaaaaaaaaaaaaa0 + (uint64_t)(i % 16)
			: 0x8081828384858687 + 0x0808080808080808 * (uint64_t)(i % 16);
}

LANE_FN void bmw_diffuse(lane64 q[32], const lane64 m[16], bool is_final)
{
	UNROLL
	for (int j = 0; j < 16; j++) {
		lane64 w = splat64(0);

		UNROLL
		for (int k = 0; k < 5; k++) {
			int i = (j + bmw_offsets[k]) % 16;
			lane64 term = m[i] ^ bmw_get_chaining_word(is_final, i);

			w = bmw_signs[j][k] == '+' ? w + term : w - term;
		}
		q[j] = bmw_s(w, j % 5) + bmw_get_chaining_word(is_final, j + 1);
	}
}

LANE_FN lane64 bmw_rotate_message_word(const lane64 m[16], int i)
{
	return rotl64(m[i % 16], i % 16 + 1);
}

LANE_FN void bmw_expand(lane64 q[32], const lane64 m[16], bool is_final)
{
	/* Sliding-window sums of the words that expand2 adds unrotated, for even and for odd steps. */
	lane64 window[2] = {q[2] + q[4] + q[6] + q[8] + q[10] + q[12], q[3] + q[5] + q[7] + q[9] + q[11] + q[13]};

	UNROLL
	for (int j = 0; j < 16; j++) {
		lane64 sum = bmw_rotate_message_word(m, j) + bmw_rotate_message_word(m, j + 3) -
			     bmw_rotate_message_word(m, j + 10);

		sum = (sum + (uint64_t)(j + 16) * 0x0555555555555555) ^ bmw_get_chaining_word(is_final, j + 7);
		if (j < 2) {
			UNROLL
			for (int i = 0; i < 16; i++)
				sum += bmw_s(q[j + i], (i + 1) % 4);
		} else {
			UNROLL
			for (int i = 0; i < 7; i++)
				sum += offload_rotl64(q[j + 2 * i + 1], bmw_r_rotations[i]);
			window[j % 2] += q[j + 12];
			sum += window[j % 2] + bmw_s(q[j + 14], 4) + bmw_s(q[j + 15], 5);
			window[j % 2] -= q[j];
		}
		q[j + 16] = sum;
	}
}

/* Replaces the message with the new chaining value. */
LANE_FN void bmw_compress(lane64 m[16], bool is_final)
{
	lane64 q[32];

	bmw_diffuse(q, m, is_final);
	bmw_expand(q, m, is_final);
	lane64 low = q[16] ^ q[17] ^ q[18] ^ q[19] ^ q[20] ^ q[21] ^ q[22] ^ q[23];
	lane64 high = low ^ q[24] ^ q[25] ^ q[26] ^ q[27] ^ q[28] ^ q[29] ^ q[30] ^ q[31];

	UNROLL
	for (int i = 0; i < 8; i++)
		m[i] = (bmw_shift(high, bmw_fold_shifts[0][i]) ^ bmw_shift(q[16 + i], bmw_fold_shifts[1][i]) ^ m[i]) +
		       (low ^ q[24 + i] ^ q[i]);
	UNROLL
	for (int i = 0; i < 8; i++)
		m[8 + i] = rotl64(m[(i + 4) % 8], i + 9) + (high ^ q[24 + i] ^ m[8 + i]) +
			   (bmw_shift(low, bmw_fold_shifts[2][i]) ^ q[16 + (i + 7) % 8] ^ q[8 + i]);
}

LANE_FN void bmw_hash(lane64 hash[8])
{
	lane64 m[16];

	UNROLL
	for (int i = 0; i < 16; i++)
		m[i] = i < 8 ? hash[i] : splat64(i == 8 ? 0x80 : i == 15 ? 512 : 0);
	bmw_compress(m, false);
	bmw_compress(m, true);
	UNROLL
	for (int i = 0; i < 8; i++)
		hash[i] = m[8 + i];
}

#endif
