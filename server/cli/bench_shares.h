/* The measurement of `assay bench --mode shares`. */
#ifndef ASSAY_CLI_BENCH_SHARES_H
#define ASSAY_CLI_BENCH_SHARES_H

#include "hashes/algorithm.h"

enum { BENCH_MERKLE_BRANCH_LENGTH = 12, BENCH_COINBASE_SIZE = 200 };

/* Returns the shares per second that thread_count CPU threads validate as the pool does: each share's coinbase, merkle
 * root and header are built, and the header is hashed. */
double measure_share_rate(const struct algorithm *algorithm, unsigned thread_count, double seconds);

#endif
