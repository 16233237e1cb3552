#include "sqlite/worker_table.h"

#include "base/clock.h"

#define WORKER_COLUMNS                                                                                  \
	"name, aux_addresses, address, script, is_plain, rejected, source, agent, reason, reason_time," \
	" first_login, share_interval, is_refused, is_quiet"

#define WORKER_VALUES "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16"

enum {
	ROWS_MAX = 250000,
	QUIET_ACCOUNT_SECONDS = 3600, /* an account with no row, and no share this recent, is not reported as quiet */
};

bool worker_table_read(struct database *database, double since, size_t limit,
		       void (*visit)(void *context, const struct worker_record *record), void *context,
		       struct error *error)
{
	sqlite3_stmt *row = database_query(
		database,
		"SELECT * FROM (SELECT * FROM ("
		" SELECT " WORKER_COLUMNS ", max(update_time,"
		"  (SELECT coalesce(max(last_share), 0) FROM account WHERE name = w.name)) AS active_time"
		"  FROM verified_worker AS w WHERE NOT is_forgotten"
		" UNION ALL SELECT name, '', address, script, is_plain, rejected, '', '', '', 0, 0, 0, FALSE,"
		"  last_share < unixepoch() - ?, max(last_share)"
		"  FROM verified_account WHERE name NOT IN (SELECT name FROM worker) GROUP BY name"
		") WHERE active_time >= ? ORDER BY address IS NULL, active_time DESC LIMIT ?) ORDER BY active_time",
		INTEGER(QUIET_ACCOUNT_SECONDS), REAL(since), INTEGER(limit));

	while (database_fetch_row(database, row))
		visit(context, &(struct worker_record){
				       .name = row_get_text(row, 0),
				       .aux_addresses = row_get_text(row, 1),
				       .address = (const char *)sqlite3_column_text(row, 2),
				       .script = row_get_script(row, 3),
				       .is_plain = row_get_unsigned(row, 4),
				       .rejected_count = row_get_unsigned(row, 5),
				       .peer_address = row_get_text(row, 6),
				       .user_agent = row_get_text(row, 7),
				       .error_message = row_get_text(row, 8),
				       .error_time = sqlite3_column_double(row, 9),
				       .first_login_time = sqlite3_column_double(row, 10),
				       .share_interval = sqlite3_column_double(row, 11),
				       .is_refused = row_get_unsigned(row, 12),
				       .is_quiet = row_get_unsigned(row, 13),
			       });
	return database_check_error(database, error);
}

bool worker_table_write(struct database *database, const struct worker_record *records, size_t record_count,
			struct error *error)
{
	double now = get_wall_time();

	database_execute_script(database, "BEGIN IMMEDIATE");
	for (const struct worker_record *record = records; record < records + record_count; record++)
		database_execute(
			database,
			"REPLACE INTO worker (rowid, " WORKER_COLUMNS ", is_forgotten, update_time, checksum) VALUES ("
			" (SELECT rowid FROM worker WHERE name = ?1 AND aux_addresses = ?2),"
			" " WORKER_VALUES ", row_checksum(" WORKER_VALUES "))",
			TEXT(record->name), TEXT(record->aux_addresses), TEXT(record->address), SCRIPT(&record->script),
			INTEGER(record->is_plain), INTEGER(record->rejected_count), TEXT(record->peer_address),
			TEXT(record->user_agent), TEXT(record->error_message), REAL(record->error_time),
			REAL(record->first_login_time), REAL(record->share_interval), INTEGER(record->is_refused),
			INTEGER(record->is_quiet), INTEGER(record->is_forgotten), INTEGER(now));
	database_execute(database, "DELETE FROM worker WHERE rowid <= (SELECT max(rowid) FROM worker) - ?",
			 INTEGER(ROWS_MAX));
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}
