/* Reads, damages and replaces the files of a scratch_ledger. A `name` or fnmatch `pattern` is relative to its data_dir.
 */
#ifndef ASSAY_TESTS_SCRATCH_FILES_H
#define ASSAY_TESTS_SCRATCH_FILES_H

#include "ledger/checksum.h"
#include "scratch_ledger.h"

struct bytes scratch_read_file(const struct scratch_ledger *scratch, const char *name); /* the caller clears it */
void scratch_write_file(const struct scratch_ledger *scratch, const char *name, const struct bytes *contents);

size_t scratch_count_files(const struct scratch_ledger *scratch, const char *pattern);
void scratch_remove_files(const struct scratch_ledger *scratch);

/* Returns the offset of the first occurrence of `bytes`, which must exist. */
size_t scratch_find_bytes(const struct scratch_ledger *scratch, const char *name, const void *bytes, size_t size);
void scratch_flip_bit(const struct scratch_ledger *scratch, const char *name, size_t bit_index);

/* Closes the ledger, and replaces its files with those that the release with ledger version 1 left after SIGKILL. */
void scratch_copy_version_1(struct scratch_ledger *scratch);

/* Everything in memory that determines a payout. It has no padding, so it can be compared as bytes. */
struct scratch_summary {
	struct ledger_totals totals;
	uint64_t block_counts[BLOCK_STATUS_COUNT];
	struct checksum window, balances;
};

struct scratch_summary scratch_summarize(struct scratch_ledger *scratch);

#endif
