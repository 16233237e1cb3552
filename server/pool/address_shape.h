/* Recognizes text that was meant as an address, even if it is mistyped or truncated. Only a node can say whether an
 * address is valid. No I/O.
 *
 * A token is a run of ASCII letters and digits, given as a pointer and a length. */
#ifndef ASSAY_POOL_ADDRESS_SHAPE_H
#define ASSAY_POOL_ADDRESS_SHAPE_H

#include <stddef.h>

/* Bech32, bech32m or the payload of a CashAddr, with at most one typing error. These formats ignore case. */
bool is_bech32_shaped(const char *token, size_t length);

/* Base58check of a 20-byte hash, with at most one typing error. */
bool is_base58_shaped(const char *token, size_t length);

/* Random base58 that is no longer than an address. */
bool is_base58_fragment(const char *token, size_t length);

/* Other text joined to a whole address, with no separator. Random text practically never matches. */
bool has_embedded_address(const char *token, size_t length);

/* Mostly pronounceable, as in AntminerS19jProGarageShelf2. */
bool is_made_of_words(const char *token, size_t length);

bool is_mixed_case(const char *token, size_t length);
bool is_hex_token(const char *token, size_t length);

#endif
