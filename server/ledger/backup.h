/* Backup and restore of data_dir, as an archive.
 *
 * Both build a data directory in a staging directory, open its ledger as `serve` would, and only then rename the result
 * into position. A failure therefore changes nothing. These functions block. Main thread only. */
#ifndef ASSAY_LEDGER_BACKUP_H
#define ASSAY_LEDGER_BACKUP_H

#include "ledger/archive.h"
#include "ledger/store.h"

struct backup_summary {
	struct archive_totals archive;
	uint64_t share_count, block_count;
};

/* Creates `path`, or replaces it if it is a backup, with every share that was acknowledged before the call. A pool may
 * be running. A corrupt ledger replaces no backup. The staging directory is beside `path`. */
[[nodiscard]] bool backup_create(struct backup_summary *summary, const struct store_backend *backend,
				 const struct settings *settings, const char *path, struct error *error);

/* Requires that data_dir is empty or absent. ARCHIVE_INVALID includes a ledger that these settings cannot use. */
[[nodiscard]] enum archive_result backup_restore(struct backup_summary *summary, const struct store_backend *backend,
						 const struct settings *settings, const char *path,
						 struct error *error);

#endif
