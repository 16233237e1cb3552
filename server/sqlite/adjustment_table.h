/* The table `adjustment`. ledger/store.h states the contracts. */
#ifndef ASSAY_SQLITE_ADJUSTMENT_TABLE_H
#define ASSAY_SQLITE_ADJUSTMENT_TABLE_H

#include "ledger/adjustment.h"
#include "sqlite/database.h"

[[nodiscard]] bool adjustment_table_read(struct database *database,
					 void (*visit)(void *context, const struct adjustment *adjustment),
					 void *context, struct error *error);

[[nodiscard]] bool adjustment_table_write(struct database *database, const struct adjustment *adjustments,
					  size_t adjustment_count, struct error *error);

#endif
