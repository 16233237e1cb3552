/* BLAKE-512 reference implementation. Of blake.h it uses only the constants. */
#include "hashes/x11/blake.h"
#include "hashes/x11/reference_rotate.h"
#include "hashes/x11/stage.h"

static void apply_g(uint64_t v[16], const uint64_t m[16], const uint8_t index[4], const uint8_t sigma[2])
{
	static const unsigned rotations[2][2] = {{32, 25}, {16, 11}};
	uint64_t *a = &v[index[0]], *b = &v[index[1]], *c = &v[index[2]], *d = &v[index[3]];

	for (int i = 0; i < 2; i++) {
		*a += *b + (m[sigma[i]] ^ blake_pi[sigma[1 - i]]);
		*d = rotate_left64(*d ^ *a, 64 - rotations[i][0]);
		*c += *d;
		*b = rotate_left64(*b ^ *c, 64 - rotations[i][1]);
	}
}

void blake_compute_reference(union hash512 *hash, const struct header *header)
{
	static const uint8_t columns_and_diagonals[8][4] = {
		{0, 4, 8, 12},  {1, 5, 9, 13},  {2, 6, 10, 14}, {3, 7, 11, 15},
		{0, 5, 10, 15}, {1, 6, 11, 12}, {2, 7, 8, 13},  {3, 4, 9, 14},
	};
	uint64_t m[16] = {[10] = 1ULL << 63, [13] = 1, [15] = BLAKE_HEADER_BITS}, v[16];

	memcpy(m, header, sizeof *header);
	for (int i = 0; i < 10; i++)
		m[i] = be64toh(m[i]);
	memcpy(v, blake_iv, 64);
	memcpy(v + 8, blake_pi, 64);
	v[12] ^= BLAKE_HEADER_BITS;
	v[13] ^= BLAKE_HEADER_BITS;
	for (int round = 0; round < 16; round++)
		for (int i = 0; i < 8; i++)
			apply_g(v, m, columns_and_diagonals[i], &blake_sigma[round % 10][2 * i]);
	for (int i = 0; i < 8; i++)
		hash->words64[i] = htobe64(blake_iv[i] ^ v[i] ^ v[i + 8]);
}
