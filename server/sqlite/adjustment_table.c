#include "sqlite/adjustment_table.h"

#include <stdio.h>

#define ADJUSTMENT_COLUMNS                                                                                   \
	"number, time, kind, chain, from_address, from_script, to_address, to_script, amount, is_discarded," \
	" queue_height, last_share, last_slice, note"

bool adjustment_table_read(struct database *database, void (*visit)(void *context, const struct adjustment *adjustment),
			   void *context, struct error *error)
{
	sqlite3_stmt *row =
		database_query(database, "SELECT " ADJUSTMENT_COLUMNS " FROM verified_adjustment ORDER BY number");

	while (database_fetch_row(database, row)) {
		bool is_move = strcmp(row_get_text(row, 2), adjustment_kind_to_string(ADJUSTMENT_MOVE)) == 0;
		struct adjustment adjustment = {
			.number = row_get_unsigned(row, 0),
			.time = sqlite3_column_double(row, 1),
			.kind = is_move ? ADJUSTMENT_MOVE : ADJUSTMENT_SETTLE,
			.from_script = row_get_script(row, 5),
			.to_script = row_get_script(row, 7),
			.amount = sqlite3_column_int64(row, 8),
			.is_discarded = row_get_unsigned(row, 9),
			.queue_height = (uint32_t)row_get_unsigned(row, 10),
			.last_share = row_get_unsigned(row, 11),
			.last_slice = row_get_unsigned(row, 12),
		};

		snprintf(adjustment.chain, sizeof adjustment.chain, "%s", row_get_text(row, 3));
		snprintf(adjustment.from_address, sizeof adjustment.from_address, "%s", row_get_text(row, 4));
		snprintf(adjustment.to_address, sizeof adjustment.to_address, "%s", row_get_text(row, 6));
		snprintf(adjustment.note, sizeof adjustment.note, "%s", row_get_text(row, 13));
		visit(context, &adjustment);
	}
	return database_check_error(database, error);
}

bool adjustment_table_write(struct database *database, const struct adjustment *adjustments, size_t adjustment_count,
			    struct error *error)
{
	database_execute_script(database, "BEGIN IMMEDIATE");
	database_execute(database, "DELETE FROM adjustment WHERE number >= ?", INTEGER(adjustments->number));
	for (const struct adjustment *row = adjustments; row < adjustments + adjustment_count; row++)
		database_execute(database,
				 "INSERT INTO adjustment (" ADJUSTMENT_COLUMNS ")"
				 " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
				 INTEGER(row->number), REAL(row->time), TEXT(adjustment_kind_to_string(row->kind)),
				 TEXT(row->chain), TEXT(row->from_address), SCRIPT(&row->from_script),
				 TEXT(row->to_address), SCRIPT(&row->to_script), INTEGER(row->amount),
				 INTEGER(row->is_discarded), INTEGER(row->queue_height), INTEGER(row->last_share),
				 INTEGER(row->last_slice), TEXT(row->note));
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}
