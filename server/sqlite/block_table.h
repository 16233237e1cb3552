/* Reads of the table `block`. ledger/store.h states the contracts. */
#ifndef ASSAY_SQLITE_BLOCK_TABLE_H
#define ASSAY_SQLITE_BLOCK_TABLE_H

#include "ledger/store.h"
#include "sqlite/database.h"

#define BLOCK_COLUMNS                                                                                              \
	"id, chain, height, time, worker, reward, status, reason, confirmations, last_share, window, update_time," \
	" coinbase_txid, mature_time, pool_work, difficulty"

/* `row` starts with BLOCK_COLUMNS. The strings are borrowed from it. */
struct ledger_block block_table_decode_row(sqlite3_stmt *row);

[[nodiscard]] bool block_table_read_page(struct database *database, const struct block_filter *filter,
					 uint64_t *match_count,
					 void (*visit)(void *context, const struct listed_block *listed), void *context,
					 struct error *error);

[[nodiscard]] bool block_table_read_totals(struct database *database, const struct block_filter *filter,
					   struct chain_totals *chains, size_t chain_count, struct error *error);

#endif
