/* ElligatorSwift (BIP324): the x coordinate of a secp256k1 point as 64 bytes that look random. libsecp256k1 0.2 lacks
 * it. Running times depend on the arguments, so pass public values only. Numbers are big-endian. Thread-safe. */
#ifndef ASSAY_SV2_ELLSWIFT_H
#define ASSAY_SV2_ELLSWIFT_H

#include <stdint.h>

enum { ELLSWIFT_CASE_COUNT = 8 };

struct ellswift {
	uint8_t u[32], t[32];
};

/* Every encoding has a result, which is on the curve. */
void ellswift_decode(uint8_t x[32], const struct ellswift *encoding);

/* Selects one of the encodings of `x`, which must be on the curve, at random. */
void ellswift_encode(struct ellswift *encoding, const uint8_t x[32]);

/* One attempt of ellswift_encode: BIP324's XSwiftECInv. Sets `encoding->t` so that `encoding` decodes to `x`, or
 * returns false if `case_index` has no solution for `encoding->u`. */
[[nodiscard]] bool ellswift_solve(struct ellswift *encoding, const uint8_t x[32], unsigned case_index);

#endif
