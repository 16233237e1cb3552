#include "sqlite/evidence_tables.h"

#include <stdio.h>

#include "sqlite/row_checksum.h"

static void append_blob(struct bytes *bytes, sqlite3_stmt *row, int column)
{
	const void *data = sqlite3_column_blob(row, column);

	bytes_append(bytes, data, (size_t)sqlite3_column_bytes(row, column));
}

bool evidence_read_claims(struct database *database, struct bytes *text, const struct digest *block_id,
			  struct error *error)
{
	sqlite3_stmt *row = database_query(database, "SELECT text FROM verified_claims WHERE block_id = ?",
					   BLOB(block_id, sizeof *block_id));

	while (database_fetch_row(database, row))
		append_blob(text, row, 0);
	return database_check_error(database, error);
}

bool evidence_write_claims(struct database *database, const struct digest *block_id, const uint8_t *text, size_t size,
			   struct error *error)
{
	database_execute(database, "INSERT OR IGNORE INTO claims VALUES (?1, ?2, row_checksum(?1, ?2))",
			 BLOB(block_id, sizeof *block_id), BLOB(text, size));
	return database_check_error(database, error);
}

bool evidence_read_run_expiry(struct database *database, struct run_expiry *expiry, double min_time, int64_t max_bytes,
			      struct error *error)
{
	int64_t end_position = database_query_integer(
		database, "SELECT position + length(shares) FROM run ORDER BY first DESC LIMIT 1");

	/* Only the oldest runs go, so that the rest stay consecutive whatever their times. */
	int64_t first_kept = database_query_integer(database,
						    "SELECT nullif(coalesce((SELECT first FROM run WHERE time >= ? AND "
						    "position >= ? ORDER BY first LIMIT 1),"
						    " (SELECT max(first) + 1 FROM run)), (SELECT min(first) FROM run))",
						    REAL(min_time), INTEGER(end_position - max_bytes));

	*expiry = (struct run_expiry){.first_kept_share = (uint64_t)first_kept};
	if (first_kept) {
		sqlite3_stmt *row = database_query(
			database,
			"SELECT max(pool_work) FROM sample_group WHERE slice = (SELECT max(slice) FROM sample_group)");

		while (database_fetch_row(database, row))
			expiry->pool_work = sqlite3_column_double(row, 0);
	}
	return database_check_error(database, error);
}

/* Skips corrupt rows. `row` has all columns of its table. */
static bool fetch_valid_row(struct database *database, sqlite3_stmt *row)
{
	struct verified_row verified = {};
	bool found;

	while ((found = database_fetch_row(database, row)) && row_checksum_read(&verified, row, true) != CHECKSUM_VALID)
		continue;
	bytes_clear(&verified.encoded);
	return found;
}

static bool check_read(struct database *database, struct error *error)
{
	return database_check_error(database, error) &&
	       (!database_is_stale(database) || fail(error, "a pool has started and changed it; try again"));
}

static void decode_payee(struct sample_group *group, sqlite3_stmt *row, int first_column)
{
	snprintf(group->address, sizeof group->address, "%s", row_get_text(row, first_column));
	group->is_plain = row_get_unsigned(row, first_column + 1);
	group->script = row_get_script(row, first_column + 2);
}

static struct sample_group decode_group(sqlite3_stmt *row)
{
	struct sample_group group = {
		.first_share = row_get_unsigned(row, 0),
		.slice = row_get_unsigned(row, 1),
		.mark = row_get_unsigned(row, 2),
		.level = sqlite3_column_int(row, 6),
		.work = sqlite3_column_double(row, 7),
		.min_difficulty = sqlite3_column_double(row, 8),
		.pool_work = sqlite3_column_double(row, 9),
		.max_sample_size = (uint32_t)row_get_unsigned(row, 10),
	};

	decode_payee(&group, row, 3);
	return group;
}

bool evidence_read_group(struct database *database, struct sample_group *group, uint32_t account_id,
			 struct error *error)
{
	sqlite3_stmt *row = database_query(
		database, "SELECT address, is_plain, script FROM verified_account WHERE id = ?", INTEGER(account_id));
	struct sample_group key = *group;

	while (database_fetch_row(database, row))
		decode_payee(&key, row, 0);
	*group = key;
	row = database_query(database,
			     "SELECT * FROM sample_group WHERE (slice, mark, address, is_plain) = (?, ?, ?, ?)",
			     INTEGER(key.slice), INTEGER(key.mark), TEXT(key.address), INTEGER(key.is_plain));
	while (fetch_valid_row(database, row))
		*group = decode_group(row);
	return database_check_error(database, error);
}

bool evidence_read_groups(struct database *database, sample_group_fn *visit, void *context, struct error *error)
{
	sqlite3_stmt *row = database_query(database, "SELECT * FROM sample_group ORDER BY first_share DESC");

	while (fetch_valid_row(database, row)) {
		struct sample_group group = decode_group(row);

		visit(context, &group);
	}
	return check_read(database, error);
}

bool evidence_read_sample(struct database *database, struct share_sample *sample, uint64_t min_share,
			  struct error *error)
{
	sqlite3_stmt *row =
		database_query(database, "SELECT * FROM sample WHERE number >= ? ORDER BY number", INTEGER(min_share));

	sample->records.size = 0;
	if (fetch_valid_row(database, row)) {
		sample->number = row_get_unsigned(row, 0);
		sample->group_first_share = row_get_unsigned(row, 1);
		sample->level = sqlite3_column_int(row, 2);
		append_blob(&sample->records, row, 3);
	}
	sqlite3_reset(row);
	return check_read(database, error);
}

static void replace_group(struct database *database, const struct sample_group *group)
{
	database_execute(database,
			 "REPLACE INTO sample_group VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11,"
			 " row_checksum(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11))",
			 INTEGER(group->first_share), INTEGER(group->slice), INTEGER(group->mark), TEXT(group->address),
			 INTEGER(group->is_plain), SCRIPT(&group->script), INTEGER(group->level), REAL(group->work),
			 REAL(group->min_difficulty), REAL(group->pool_work), INTEGER(group->max_sample_size));
	database_execute(database, "DELETE FROM sample WHERE group_first_share = ? AND level < ?",
			 INTEGER(group->first_share), INTEGER(group->level));
}

bool evidence_write_samples(struct database *database, const struct sample_batch *batch, struct error *error)
{
	database_execute_script(database, "BEGIN IMMEDIATE");
	database_execute(database, "DELETE FROM run WHERE first < ?", INTEGER(batch->first_kept_share));
	for (size_t i = 0; i < batch->group_count; i++)
		replace_group(database, batch->groups[i]);
	for (size_t i = 0; i < batch->sample_count; i++) {
		const struct share_sample *sample = &batch->samples[i];

		database_execute(database, "REPLACE INTO sample VALUES (?1, ?2, ?3, ?4, row_checksum(?1, ?2, ?3, ?4))",
				 INTEGER(sample->number), INTEGER(sample->group_first_share), INTEGER(sample->level),
				 BLOB(sample->records.data, sample->records.size));
	}
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}

void evidence_prune(struct database *database, uint64_t min_slice)
{
	database_execute(
		database,
		"DELETE FROM sample WHERE group_first_share IN (SELECT first_share FROM sample_group WHERE slice < ?)",
		INTEGER(min_slice));
	database_execute(database, "DELETE FROM sample_group WHERE slice < ?", INTEGER(min_slice));
}
