/* Amounts as decimal text. An amount is an integer count of a coin's smallest unit, and one coin is 10^decimals of
 * them. Thread-safe. */
#ifndef ASSAY_BASE_AMOUNT_H
#define ASSAY_BASE_AMOUNT_H

#include "base/text.h"

enum { DECIMALS_MAX = 18 };

struct short_text amount_format(int64_t amount, unsigned decimals); /* "3.12500000" for 312500000 and 8 */

/* Parses digits, optionally followed by a point and at most `decimals` digits. Returns false for any other text, or for
 * an amount above INT64_MAX. */
[[nodiscard]] bool amount_parse(int64_t *amount, const char *text, unsigned decimals);

#endif
