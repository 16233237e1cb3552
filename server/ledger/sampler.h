/* Decides which shares outlive their runs.
 *
 * Every hash has the same chance of reaching a difficulty T, so the shares that do, counted as T each, estimate an
 * address's work without bias. A share is kept while T could be as low as its actual difficulty in the audit of some
 * window: T is at most 1/SAMPLES_PER_ADDRESS of the address's work from the share's slice to the end of that window,
 * which is the next block's or the present one. T is never so low that a window's samples exceed
 * SAMPLE_BYTES_PER_WINDOW. docs/audit.md has the resulting precision and sizes.
 *
 * These functions block, and run on the thread that owns `store`. */
#ifndef ASSAY_LEDGER_SAMPLER_H
#define ASSAY_LEDGER_SAMPLER_H

#include "ledger/store.h"

enum { SAMPLES_PER_ADDRESS = 1024, SAMPLE_BYTES_PER_WINDOW = 128 << 20 };

/* Deletes the runs beyond the limits of `retention`, each in the transaction that stores its samples. */
[[nodiscard]] bool sample_expired_runs(struct store *store, const struct store_retention *retention,
				       struct error *error);

/* Deletes the samples that later work has made unnecessary. It scans every sample group. */
[[nodiscard]] bool thin_samples(struct store *store, struct error *error);

#endif
