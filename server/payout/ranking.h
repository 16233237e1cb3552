/* Selection of the largest keys in linear time, and the largest remainder method. Any thread may call these functions.
 */
#ifndef ASSAY_PAYOUT_RANKING_H
#define ASSAY_PAYOUT_RANKING_H

#include <stddef.h>
#include <stdint.h>

#include "payout/work_units.h"

/* Ranks are ordered by descending `key`, then by ascending `index`, which must be unique. */
struct rank {
	work_units key;
	size_t index;
};

/* Moves the first `limit` ranks to the front, in order, and returns their number. */
size_t sort_first_ranks(struct rank *ranks, size_t count, size_t limit);

/* Divides `amount` in proportion to the keys, whose sum is nonzero and below 2^127, and adds each rank's part to
 * amounts[index]. Parts are rounded down, and the remaining units go to the largest remainders. Overwrites `ranks`. */
void apportion_amount(int64_t *amounts, int64_t amount, struct rank *ranks, size_t count);

#endif
