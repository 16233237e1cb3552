/* Row checksums. Every table's last column, `checksum`, covers the others. NULL, which marks a row that was edited by
 * hand, matches anything.
 *
 * Triggers set it on INSERT and UPDATE, and fail an UPDATE of a corrupt row. The view verified_TABLE fails on reading
 * one. They are temporary objects of a connection, so other programs can read the file. Call a function only on the
 * thread that owns its connection. */
#ifndef ASSAY_SQLITE_ROW_CHECKSUM_H
#define ASSAY_SQLITE_ROW_CHECKSUM_H

#include "base/bytes.h"
#include "ledger/checksum.h"
#include "sqlite/database.h"

enum { ROW_COLUMNS_MAX = 32 };

/* Defines the SQL function row_checksum(COLUMN...). An INSERT that supplies it is faster than the trigger. */
void row_checksum_define_functions(struct database *database);

/* Creates the triggers and the view of `table`. `key` lists its primary key columns, or is "rowid". */
void row_checksum_protect_table(struct database *database, const char *table, const char *key);

void row_checksum_fill_table(struct database *database, const char *table); /* after a migration */

/* Zero it before its first use, and clear `encoded` after its last. */
struct verified_row {
	struct sql_parameter values[ROW_COLUMNS_MAX + 1]; /* one for each column, then a zeroed one */
	struct bytes encoded;                             /* holds the text and blobs of `values` */
	struct checksum checksum;
};

/* Copies the current row of `statement`, and repairs the copy if it can. `has_checksum` is false for version 1. */
enum checksum_result row_checksum_read(struct verified_row *row, sqlite3_stmt *statement, bool has_checksum);

#endif
