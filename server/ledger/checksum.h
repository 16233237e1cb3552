/* The checksum of journal frames and database rows. XXH3 alone decides whether data is intact. Two Fletcher sums locate
 * and undo damage within one 32-bit word, such as a flipped bit. This is a stored format. Thread-safe. */
#ifndef ASSAY_LEDGER_CHECKSUM_H
#define ASSAY_LEDGER_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

struct checksum {
	uint64_t hash;
	uint64_t sum, sum_of_sums; /* of the 32-bit words; the last is padded with zeros */
};

enum checksum_result { CHECKSUM_VALID, CHECKSUM_REPAIRED, CHECKSUM_INVALID };

struct checksum checksum_compute(const void *data, size_t size);

/* After CHECKSUM_REPAIRED, `data` is as it was written; the damage was in it or in `expected`. Otherwise it is
 * unchanged. */
enum checksum_result checksum_verify(void *data, size_t size, const struct checksum *expected);

#endif
