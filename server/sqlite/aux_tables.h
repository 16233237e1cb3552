/* The tables `aux_chain` and `aux_address`. ledger/store.h states the contracts. */
#ifndef ASSAY_SQLITE_AUX_TABLES_H
#define ASSAY_SQLITE_AUX_TABLES_H

#include "ledger/store.h"
#include "sqlite/database.h"

[[nodiscard]] bool aux_tables_read(struct database *database, struct payouts *payouts, struct error *error);

[[nodiscard]] bool aux_tables_write(struct database *database, const char *chain,
				    const struct chain_checkpoint *checkpoint, const struct aux_address_record *records,
				    size_t record_count, struct error *error);

#endif
