#include "sqlite/aux_tables.h"

#define ADDRESS_COLUMNS "chain, member, address, script, named_work, total_work, is_confirmed"

bool aux_tables_read(struct database *database, struct payouts *payouts, struct error *error)
{
	sqlite3_stmt *row = database_query(
		database, "SELECT name, checkpoint_height, checkpoint_id, checkpoint_has_gap FROM verified_aux_chain");

	while (database_fetch_row(database, row)) {
		struct chain_checkpoint *checkpoint = &payouts_get_chain(payouts, row_get_text(row, 0))->checkpoint;

		checkpoint->height = (uint32_t)row_get_unsigned(row, 1);
		row_get_bytes(row, 2, &checkpoint->id, sizeof checkpoint->id);
		checkpoint->has_gap = row_get_unsigned(row, 3);
	}
	row = database_query(database, "SELECT " ADDRESS_COLUMNS " FROM verified_aux_address");
	while (database_fetch_row(database, row)) {
		struct script member = row_get_script(row, 1), script = row_get_script(row, 3);
		struct aux_address *entry = aux_addresses_find_or_create(
			&payouts_get_chain(payouts, row_get_text(row, 0))->addresses, &member);

		entry->payee = script.size ? member_create(row_get_text(row, 2), &script) : nullptr;
		entry->named_work = sqlite3_column_double(row, 4);
		entry->total_work = sqlite3_column_double(row, 5);
		entry->is_confirmed = entry->payee && row_get_unsigned(row, 6);
	}
	return database_check_error(database, error);
}

bool aux_tables_write(struct database *database, const char *chain, const struct chain_checkpoint *checkpoint,
		      const struct aux_address_record *records, size_t record_count, struct error *error)
{
	database_execute_script(database, "BEGIN IMMEDIATE");
	database_execute(database, "REPLACE INTO aux_chain VALUES (?1, ?2, ?3, ?4, row_checksum(?1, ?2, ?3, ?4))",
			 TEXT(chain), INTEGER(checkpoint->height), BLOB(&checkpoint->id, sizeof checkpoint->id),
			 INTEGER(checkpoint->has_gap));
	for (size_t i = 0; i < record_count; i++)
		database_execute(database,
				 "REPLACE INTO aux_address VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7,"
				 " row_checksum(?1, ?2, ?3, ?4, ?5, ?6, ?7))",
				 TEXT(chain), SCRIPT(&records[i].member), TEXT(records[i].address),
				 SCRIPT(&records[i].script), REAL(records[i].named_work), REAL(records[i].total_work),
				 INTEGER(records[i].is_confirmed));
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}
