/* The table `worker`. ledger/store.h states the contracts. */
#ifndef ASSAY_SQLITE_WORKER_TABLE_H
#define ASSAY_SQLITE_WORKER_TABLE_H

#include "ledger/store.h"
#include "sqlite/database.h"

[[nodiscard]] bool worker_table_read(struct database *database, double since, size_t limit,
				     void (*visit)(void *context, const struct worker_record *record), void *context,
				     struct error *error);

[[nodiscard]] bool worker_table_write(struct database *database, const struct worker_record *records,
				      size_t record_count, struct error *error);

#endif
