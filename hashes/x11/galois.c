#include "hashes/x11/galois.h"

#include <string.h>

static uint8_t sbox[256];

uint8_t galois_multiply(uint8_t a, uint8_t b, enum galois_modulus modulus)
{
	unsigned product = 0;

	for (unsigned term = b; a; a >>= 1, term = term << 1 ^ (term >> 7) * modulus)
		product ^= (a & 1) * term;
	return (uint8_t)product;
}

void galois_multiply_circulant(uint8_t *bytes, int size, int stride, const uint8_t *first_row,
			       enum galois_modulus modulus)
{
	uint8_t twice[16];

	for (int i = 0; i < size; i++)
		twice[i] = twice[size + i] = bytes[i * stride];
	for (int i = 0; i < size; i++) {
		bytes[i * stride] = 0;
		for (int j = 0; j < size; j++)
			bytes[i * stride] ^= galois_multiply(first_row[j], twice[i + j], modulus);
	}
}

/* An affine map of each byte's inverse. The powers of 3 are all the bytes but 0, and 0xf6 is the inverse of 3. */
[[gnu::constructor]] static void init_sbox(void)
{
	uint8_t byte = 1, inverse = 1;

	sbox[0] = 0x63;
	do {
		unsigned spread = 0;

		for (int shift = 0; shift < 5; shift++)
			spread ^= (unsigned)inverse << shift;
		sbox[byte] = (uint8_t)(spread ^ spread >> 8 ^ 0x63);
		byte = galois_multiply(3, byte, GALOIS_AES);
		inverse = galois_multiply(0xf6, inverse, GALOIS_AES);
	} while (byte != 1);
}

uint8_t galois_aes_substitute(uint8_t byte)
{
	return sbox[byte];
}

void galois_aes_mix_column(uint8_t *bytes, int stride)
{
	galois_multiply_circulant(bytes, 4, stride, (const uint8_t[]){2, 3, 1, 1}, GALOIS_AES);
}

void galois_aes_run_round(uint8_t state[16])
{
	uint8_t old[16];

	memcpy(old, state, sizeof old);
	for (int column = 0; column < 4; column++) {
		for (int row = 0; row < 4; row++)
			state[4 * column + row] = sbox[old[(column + row) % 4 * 4 + row]];
		galois_aes_mix_column(state + 4 * column, 1);
	}
}
