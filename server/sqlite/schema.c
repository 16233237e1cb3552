#include "sqlite/schema.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "sqlite/row_checksum.h"

enum {
	APPLICATION_ID = 0x41737379, /* "Assy" */
	LOGGED_ROWS_MAX = 20,
};

/* migrations[N] converts version N to N + 1. Append to it; never change a migration that has been released.
 * `checksum` must remain the last column of each table. */
static const char *const migrations[] = {
	"CREATE TABLE pool ("
	"  coin TEXT NOT NULL, network TEXT,"
	"  generation INTEGER NOT NULL DEFAULT 0," /* the last journal generation that was rolled up */
	"  window REAL NOT NULL DEFAULT 0,"
	"  accepted INTEGER NOT NULL DEFAULT 0, rejected INTEGER NOT NULL DEFAULT 0,"
	"  work REAL NOT NULL DEFAULT 0, best REAL NOT NULL DEFAULT 0,"
	"  upstream_shares INTEGER NOT NULL DEFAULT 0, upstream_work REAL NOT NULL DEFAULT 0,"
	"  upstream_accepted INTEGER NOT NULL DEFAULT 0, upstream_rejected INTEGER NOT NULL DEFAULT 0,"
	"  upstream_accepted_work REAL NOT NULL DEFAULT 0);"

	"CREATE TABLE account ("
	"  id INTEGER PRIMARY KEY, name TEXT NOT NULL, address TEXT NOT NULL, script BLOB NOT NULL,"
	"  accepted INTEGER NOT NULL, rejected INTEGER NOT NULL, work REAL NOT NULL, upstream_work REAL NOT NULL,"
	"  best REAL NOT NULL, last_share REAL NOT NULL);"
	"CREATE INDEX account_by_name ON account (name);"

	"CREATE TABLE run (" /* consecutive shares, encoded as in ledger/journal_record.h */
	"  first INTEGER PRIMARY KEY, time REAL NOT NULL,"
	"  position INTEGER NOT NULL," /* the total bytes of all earlier runs */
	"  shares BLOB NOT NULL);"

	"CREATE TABLE slice ("
	"  number INTEGER, address TEXT, script BLOB NOT NULL, units BLOB NOT NULL,"
	"  PRIMARY KEY (number, address)) WITHOUT ROWID;"

	"CREATE TABLE history (" /* an empty address is the whole pool */
	"  period INTEGER, start INTEGER, address TEXT, work REAL NOT NULL,"
	"  PRIMARY KEY (period, start, address)) WITHOUT ROWID;"

	"CREATE TABLE block ("
	"  number INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, chain TEXT NOT NULL, height INTEGER NOT NULL,"
	"  time REAL NOT NULL, worker TEXT NOT NULL, reward INTEGER NOT NULL, status TEXT NOT NULL,"
	"  reason TEXT NOT NULL, confirmations INTEGER NOT NULL, last_share INTEGER NOT NULL, window REAL NOT NULL);"
	"CREATE INDEX block_by_status ON block (status);"
	"CREATE INDEX block_unsettled ON block (number) WHERE status NOT IN ('mature', 'rejected');"

	"CREATE TABLE payment ("
	"  block INTEGER NOT NULL REFERENCES block, address TEXT NOT NULL, script BLOB NOT NULL,"
	"  amount INTEGER NOT NULL, carried INTEGER NOT NULL, work REAL NOT NULL, owed INTEGER NOT NULL);"
	"CREATE INDEX payment_by_block ON payment (block, address);"
	"CREATE INDEX payment_carried ON payment (address) WHERE carried != 0;",

	"ALTER TABLE block ADD update_time REAL NOT NULL DEFAULT 0;"
	"ALTER TABLE pool ADD window_horizon REAL NOT NULL DEFAULT 0;"
	"ALTER TABLE pool ADD checkpoint_height INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE pool ADD checkpoint_id BLOB;"
	"ALTER TABLE pool ADD checkpoint_has_gap INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE pool ADD retention_time REAL NOT NULL DEFAULT 0;"
	"UPDATE pool SET retention_time = coalesce((SELECT max(last_share) FROM account), 0);"
	"ALTER TABLE account ADD is_plain INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE account ADD retention_time REAL NOT NULL DEFAULT 0;" /* of its last rollup */
	"ALTER TABLE account ADD max_share INTEGER NOT NULL DEFAULT 0;"   /* no later share refers to it */
	"UPDATE account SET retention_time = last_share, max_share = (SELECT accepted FROM pool);"
	"ALTER TABLE payment ADD plain_carried INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE block ADD coinbase_txid BLOB;"
	"ALTER TABLE block ADD mature_time REAL NOT NULL DEFAULT 0;"
	"ALTER TABLE payment ADD is_fee INTEGER NOT NULL DEFAULT 0;"
	/* In version 1, only a solo finder's payment, which is the first, and the fee have neither work nor a balance.
	 */
	"UPDATE payment SET is_fee = work = 0 AND owed = 0 AND rowid NOT IN (SELECT min(rowid) FROM payment GROUP BY "
	"block);"
	"ALTER TABLE payment ADD aux_address TEXT NOT NULL DEFAULT '';"
	"ALTER TABLE payment ADD aux_script BLOB NOT NULL DEFAULT x'';"
	"CREATE TABLE aux_chain ("
	"  name TEXT PRIMARY KEY, checkpoint_height INTEGER NOT NULL, checkpoint_id BLOB NOT NULL,"
	"  checkpoint_has_gap INTEGER NOT NULL, checksum BLOB) WITHOUT ROWID;"
	"CREATE TABLE aux_address (" /* as payout/aux_addresses.h describes */
	"  chain TEXT, member BLOB, address TEXT NOT NULL, script BLOB NOT NULL, named_work REAL NOT NULL,"
	"  total_work REAL NOT NULL, is_confirmed INTEGER NOT NULL, checksum BLOB,"
	"  PRIMARY KEY (chain, member)) WITHOUT ROWID;"
	"CREATE TABLE adjustment (" /* as ledger/adjustment.h describes */
	"  number INTEGER PRIMARY KEY, time REAL NOT NULL, kind TEXT NOT NULL, chain TEXT NOT NULL,"
	"  from_address TEXT NOT NULL, from_script BLOB NOT NULL, to_address TEXT NOT NULL, to_script BLOB NOT NULL,"
	"  amount INTEGER NOT NULL, is_discarded INTEGER NOT NULL, queue_height INTEGER NOT NULL,"
	"  last_share INTEGER NOT NULL, last_slice INTEGER NOT NULL, note TEXT NOT NULL, checksum BLOB);"
	"ALTER TABLE block ADD pool_work REAL NOT NULL DEFAULT 0;"
	"ALTER TABLE block ADD difficulty REAL NOT NULL DEFAULT 0;"
	"CREATE INDEX block_by_chain ON block (chain);"
	"CREATE INDEX payment_by_script ON payment (script, block, amount);"
	"CREATE TABLE worker (" /* as struct worker_record describes */
	"  name TEXT NOT NULL, aux_addresses TEXT NOT NULL, address TEXT, script BLOB NOT NULL,"
	"  is_plain INTEGER NOT NULL, rejected INTEGER NOT NULL, source TEXT NOT NULL, agent TEXT NOT NULL,"
	"  reason TEXT NOT NULL, reason_time REAL NOT NULL, first_login REAL NOT NULL, share_interval REAL NOT NULL,"
	"  is_refused INTEGER NOT NULL, is_quiet INTEGER NOT NULL, is_forgotten INTEGER NOT NULL,"
	"  update_time INTEGER NOT NULL, checksum BLOB, UNIQUE (name, aux_addresses));"
	"CREATE TABLE claims (block_id BLOB NOT NULL UNIQUE, text BLOB NOT NULL, checksum BLOB);"
	"CREATE TABLE sample_group (" /* this and the next as ledger/sample.h describes */
	"  first_share INTEGER PRIMARY KEY, slice INTEGER NOT NULL, mark INTEGER NOT NULL, address TEXT NOT NULL,"
	"  is_plain INTEGER NOT NULL, script BLOB NOT NULL, level INTEGER NOT NULL, work REAL NOT NULL,"
	"  min_difficulty REAL NOT NULL, pool_work REAL NOT NULL, max_sample_size INTEGER NOT NULL, checksum BLOB,"
	"  UNIQUE (slice, mark, address, is_plain));"
	"CREATE TABLE sample ("
	"  number INTEGER PRIMARY KEY, group_first_share INTEGER NOT NULL, level INTEGER NOT NULL,"
	"  records BLOB NOT NULL, checksum BLOB);"
	"CREATE INDEX sample_by_group ON sample (group_first_share, level);"
	"ALTER TABLE pool ADD checksum BLOB; ALTER TABLE account ADD checksum BLOB; ALTER TABLE run ADD checksum BLOB;"
	"ALTER TABLE slice ADD checksum BLOB; ALTER TABLE history ADD checksum BLOB;"
	"ALTER TABLE block ADD checksum BLOB; ALTER TABLE payment ADD checksum BLOB;",
};

static_assert(COUNT_OF(migrations) == SCHEMA_VERSION);

static const struct schema_table {
	const char *name, *key;
	int first_version; /* that has it */
	bool is_bulk;      /* omitted from a partial copy */
	bool affects_balances;
} tables[] = {
	{"pool", "rowid", .first_version = 1},
	{"account", "id", .first_version = 1},
	{"slice", "number, address", .first_version = 1},
	{"block", "number", .first_version = 1, .affects_balances = true},
	{"payment", "rowid", .first_version = 1, .affects_balances = true},
	{"adjustment", "number", .first_version = 2, .affects_balances = true},
	{"aux_chain", "name", .first_version = 2},
	{"aux_address", "chain, member", .first_version = 2},
	{"worker", "rowid", .first_version = 2, .is_bulk = true},
	{"claims", "rowid", .first_version = 2},
	{"sample_group", "first_share", .first_version = 2, .is_bulk = true},
	{"sample", "number", .first_version = 2, .is_bulk = true},
	{"run", "first", .first_version = 1, .is_bulk = true},
	{"history", "period, start, address", .first_version = 1, .is_bulk = true},
};

bool schema_read_version(struct database *database, int *version, struct error *error)
{
	int64_t application_id = database_query_integer(database, "PRAGMA application_id");

	*version = (int)database_query_integer(database, "PRAGMA user_version");
	if (!database_check_error(database, error))
		return false;
	if (*version < 1 || application_id != APPLICATION_ID)
		return fail(error, "not an Assay ledger: application_id=%" PRId64 ", user_version=%d", application_id,
			    *version);
	return *version <= SCHEMA_VERSION ||
	       fail(error, "schema version %d is from a newer Assay; expected at most %d", *version, SCHEMA_VERSION);
}

bool schema_check_coin(struct database *database, const char *coin, struct error *error)
{
	char *stored_coin = database_query_text(database, "SELECT coin FROM pool");
	bool matches = database_check_error(database, error) &&
		       (strcmp(stored_coin, coin) == 0 ||
			fail(error, "its coin is \"%s\"; expected \"%s\"; use a separate data_dir for each coin",
			     stored_coin, coin));

	free(stored_coin);
	return matches;
}

static void apply_migrations(struct database *database, int from_version, int to_version)
{
	for (int version = from_version; version < to_version; version++)
		database_execute_script(database, migrations[version]);
	database_execute_format(database, "PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID,
				to_version);
}

static void finish_migration(struct database *database)
{
	/* Version 1 has no retention time, and no share from which to derive it if it is unused. */
	database_execute(database, "UPDATE pool SET retention_time = ? WHERE retention_time = 0",
			 REAL(get_wall_time()));
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		row_checksum_fill_table(database, tables[i].name);
	database_execute_script(database, "COMMIT");
}

void schema_create(struct database *database, const char *coin)
{
	row_checksum_define_functions(database);
	database_execute_script(database, "BEGIN");
	apply_migrations(database, 0, SCHEMA_VERSION);
	database_execute(database, "INSERT INTO pool (coin) VALUES (?)", TEXT(coin));
	finish_migration(database);
}

static void migrate_schema(struct database *database, int from_version)
{
	if (from_version == SCHEMA_VERSION)
		return;
	row_checksum_define_functions(database);
	database_execute_script(database, "BEGIN IMMEDIATE");
	apply_migrations(database, from_version, SCHEMA_VERSION);
	finish_migration(database);
}

void schema_protect_tables(struct database *database)
{
	row_checksum_define_functions(database);
	database_execute_script(database, "BEGIN");
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		row_checksum_protect_table(database, tables[i].name, tables[i].key);
	database_execute_script(database, "COMMIT");
}

/* No checksum covers the definitions of the tables and indexes, so they are compared with those of a new database.
 * Additional ones are allowed. `should_restore` corrects the others, in the open transaction. */
static bool has_expected_definitions(struct database *database, int version, bool should_restore)
{
	struct database *expected = database_open(":memory:", SQLITE_OPEN_READWRITE);
	bool matches = true;

	apply_migrations(expected, 0, version);
	sqlite3_stmt *row = database_query(expected, "SELECT type, name, tbl_name, sql FROM sqlite_schema");

	database_execute_script(database, "PRAGMA writable_schema = ON"); /* tolerates a syntax error */
	while (database_fetch_row(expected, row)) {
		struct sql_parameter type = TEXT(row_get_text(row, 0)), name = TEXT(row_get_text(row, 1)),
				     table = TEXT(row_get_text(row, 2)), sql = TEXT(sqlite3_column_text(row, 3));

		if (database_query_integer(
			    database,
			    "SELECT count(*) FROM sqlite_schema WHERE (type, name, tbl_name, sql) IS (?, ?, ?, ?)",
			    type, name, table, sql))
			continue;
		matches = false;
		if (should_restore)
			database_execute(database,
					 "UPDATE sqlite_schema SET (type, name, tbl_name, sql) = (?1, ?2, ?3, ?4) "
					 "WHERE name = ?2 OR sql = ?4",
					 type, name, table, sql);
	}
	database_execute_script(database, "PRAGMA writable_schema = RESET");
	database_close(expected);
	return matches;
}

/* A nullptr `table` checks the whole file. */
static void check_structure(struct database *database, const char *table)
{
	char *result =
		table ? database_query_text(database, "SELECT * FROM pragma_integrity_check(?) LIMIT 1", TEXT(table))
		      : database_query_text(database, "PRAGMA integrity_check(1)");

	if (*result && strcmp(result, "ok") != 0)
		database_report_corruption(database, "PRAGMA integrity_check failed");
	free(result);
}

static bool check_definitions(struct database *database, int version, struct error *error)
{
	bool matches = has_expected_definitions(database, version, false);

	if (!database_check_error(database, error))
		return false;
	if (!matches)
		database_report_corruption(database, "the definition of a table or index has changed");
	return database_check_error(database, error);
}

bool schema_verify(struct database *database, int version, struct error *error)
{
	struct verified_row verified = {};

	if (!check_definitions(database, version, error))
		return false;
	check_structure(database, nullptr);
	for (size_t i = 0; version >= FIRST_CHECKSUM_VERSION && i < COUNT_OF(tables); i++) {
		sqlite3_stmt *row = database_prepare_format(database, "SELECT * FROM %s", tables[i].name);

		while (database_fetch_row(database, row))
			if (row_checksum_read(&verified, row, true) != CHECKSUM_VALID)
				database_report_corruption(database, "a row does not match its checksum");
		sqlite3_finalize(row);
	}
	bytes_clear(&verified.encoded);
	if (!database_has_failed(database) && database_has_repaired_pages(database))
		database_report_corruption(database, "a page does not match its checksum");
	return database_check_error(database, error);
}

static void copy_table(struct database *target, struct database *source, const char *table, bool has_checksum,
		       struct copy_result *result)
{
	char *placeholders =
		database_query_text(target, "SELECT group_concat('?') FROM pragma_table_info(?)", TEXT(table));
	sqlite3_stmt *insert = database_prepare_format(target, "INSERT INTO %s VALUES (%s)", table, placeholders);
	sqlite3_stmt *row = database_prepare_format(source, "SELECT * FROM %s", table);
	struct verified_row verified = {};

	for (size_t row_number = 1; database_fetch_row(source, row); row_number++) {
		enum checksum_result status = row_checksum_read(&verified, row, has_checksum);

		result->repaired_count += status == CHECKSUM_REPAIRED;
		if (status != CHECKSUM_INVALID) {
			database_bind_parameters(target, insert, verified.values);
			(void)database_fetch_row(target, insert);
		} else if (result->dropped_count++ < LOGGED_ROWS_MAX) {
			log_error("row %zu of the ledger's table \"%s\" is corrupt beyond repair", row_number, table);
		}
	}
	bytes_clear(&verified.encoded);
	sqlite3_finalize(row);
	sqlite3_finalize(insert);
	free(placeholders);
}

/* Structural damage can hide rows from a scan. It is not an error here, but a failed read is. */
static bool may_have_hidden_payments(struct database *database, int version)
{
	if (database_has_failed(database))
		return false;
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		if (version >= tables[i].first_version && tables[i].affects_balances)
			check_structure(database, tables[i].name);
	return !database_get_errno(database) && !database_check_error(database, &(struct error){});
}

/* The dropped row may have been any chain's. A checkpoint of height 0 would be ignored. */
static void mark_checkpoint_gaps(struct database *database)
{
	row_checksum_define_functions(database);
	database_execute_script(
		database, "UPDATE pool SET checkpoint_has_gap = TRUE, checkpoint_height = coalesce("
			  "  nullif(checkpoint_height, 0), (SELECT max(height) FROM block WHERE chain = coin), 1);"
			  "UPDATE aux_chain SET checkpoint_has_gap = TRUE");
	row_checksum_fill_table(database, "pool");
	row_checksum_fill_table(database, "aux_chain");
}

bool schema_copy(struct database *target, struct database *source, int version, bool is_complete,
		 struct copy_result *result, struct error *error)
{
	bool has_lost_payments = false;

	*result = (struct copy_result){};
	database_execute_script(target, "BEGIN");
	apply_migrations(target, 0, version);
	database_execute_script(source, "BEGIN");
	if (is_complete)
		has_expected_definitions(source, version, true);
	for (size_t i = 0; i < COUNT_OF(tables); i++) {
		size_t dropped_count = result->dropped_count;

		if (version >= tables[i].first_version && (is_complete || !tables[i].is_bulk))
			copy_table(target, source, tables[i].name, version >= FIRST_CHECKSUM_VERSION, result);
		has_lost_payments |= tables[i].affects_balances && result->dropped_count > dropped_count;
	}
	/* A partial copy is not a repair, so it fails if rows may be hidden. */
	for (size_t i = 0; i < COUNT_OF(tables) && !is_complete && !result->repaired_count && !result->dropped_count;
	     i++)
		if (version >= tables[i].first_version && !tables[i].is_bulk)
			check_structure(source, tables[i].name);
	database_execute_script(source, "ROLLBACK");
	has_lost_payments |= is_complete && may_have_hidden_payments(source, version);
	/* The next block would adopt the payments of a dropped one. */
	database_execute_script(target, "DELETE FROM payment WHERE block NOT IN (SELECT number FROM block); COMMIT");
	int64_t pool_count = database_query_integer(target, "SELECT count(*) FROM pool");

	migrate_schema(target, version);
	if (has_lost_payments)
		mark_checkpoint_gaps(target);
	if (!database_check_error(source, error) || !database_check_error(target, error))
		return false;
	if (pool_count != 1)
		database_report_corruption(source, "the table \"pool\" has no valid row");
	/* Under a damaged definition, intact rows fail their checksums. */
	return database_check_error(source, error) &&
	       (!result->dropped_count || check_definitions(source, version, error));
}
