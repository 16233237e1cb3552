/* GF(256) arithmetic and the AES round, unoptimized, for the stages' reference implementations. Thread-safe. */
#ifndef ASSAY_HASHES_X11_GALOIS_H
#define ASSAY_HASHES_X11_GALOIS_H

#include <stdint.h>

enum galois_modulus { GALOIS_AES = 0x11b, GALOIS_WHIRLPOOL = 0x11d };

/* Fastest with the smaller factor first. */
uint8_t galois_multiply(uint8_t a, uint8_t b, enum galois_modulus modulus);

/* Multiplies `size` bytes, at most 8 and `stride` apart, by the circulant matrix that has this first row. */
void galois_multiply_circulant(uint8_t *bytes, int size, int stride, const uint8_t *first_row,
			       enum galois_modulus modulus);

uint8_t galois_aes_substitute(uint8_t byte);
void galois_aes_mix_column(uint8_t *bytes, int stride);
void galois_aes_run_round(uint8_t state[16]); /* with a key of zero */

#endif
