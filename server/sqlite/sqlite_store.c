#include "sqlite/sqlite_store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "sqlite/adjustment_table.h"
#include "sqlite/aux_tables.h"
#include "sqlite/block_table.h"
#include "sqlite/evidence_tables.h"
#include "sqlite/ledger_file.h"
#include "sqlite/row_checksum.h"
#include "sqlite/schema.h"
#include "sqlite/sqlite_export.h"
#include "sqlite/worker_table.h"

#define ACCOUNT_COLUMNS "id, name, address, script, accepted, rejected, work, upstream_work, best, last_share, is_plain"
#define PAYMENT_COLUMNS "address, script, amount, carried, work, owed, plain_carried, is_fee, aux_address, aux_script"
#define POOL_COLUMNS                                                                                  \
	"window, accepted, rejected, work, best, upstream_shares, upstream_work, upstream_accepted, " \
	"upstream_rejected, upstream_accepted_work, window_horizon"

enum file_state { FILE_INTACT, FILE_DELETED, FILE_TRUNCATED };

struct sqlite_store {
	struct store store;
	struct database *database; /* use get_database for the verified views and for writes */
	bool is_protected;
	char *path; /* nullptr unless it is from open_store */

	struct sqlite_store *persistent;    /* itself or the store that it connects to; nullptr if it is temporary */
	_Atomic enum file_state file_state; /* of `persistent` only */
	char *recovered_path;               /* nullptr until recover_store has succeeded */

	/* STORE_COPY: runs up to last_original_share are in `original`, and later ones in `database`. */
	struct database *original;
	int original_version;
	uint64_t last_original_share;
};

static struct sqlite_store *get_sqlite_store(struct store *store)
{
	return CONTAINER_OF(store, struct sqlite_store, store);
}

static struct database *get_database(struct store *store)
{
	struct sqlite_store *sqlite = get_sqlite_store(store);

	/* This takes milliseconds, and a short-lived ledger does not use most of its connections. */
	if (!sqlite->is_protected) {
		schema_protect_tables(sqlite->database);
		sqlite->is_protected = !database_has_failed(sqlite->database);
	}
	return sqlite->database;
}

static char *format_path(const struct settings *settings)
{
	return format_string("%s/ledger.db", settings->data_dir);
}

static bool is_absent(const struct settings *settings)
{
	char *path = format_path(settings);
	bool absent = access(path, F_OK) != 0 && errno == ENOENT;

	free(path);
	return absent;
}

static bool check_store(struct store *store, struct error *error)
{
	struct sqlite_store *sqlite = get_sqlite_store(store), *persistent = sqlite->persistent;

	if (!persistent)
		return true;
	if (database_is_truncated(sqlite->database))
		persistent->file_state = FILE_TRUNCATED;
	else if (persistent->file_state == FILE_INTACT && database_has_moved(sqlite->database))
		persistent->file_state = FILE_DELETED;
	if (persistent->file_state == FILE_TRUNCATED)
		return fail(error,
			    "%s was truncated while in use; new shares stay in the journal; stop Assay and restore a "
			    "backup",
			    persistent->path);
	return persistent->file_state == FILE_INTACT ||
	       fail(error, "%s was deleted or replaced while in use", persistent->path);
}

/* Every write that was reported as durable precedes the deletion, so it is in the copy. */
static bool recover_store(struct store *store, struct error *error)
{
	struct sqlite_store *sqlite = get_sqlite_store(store);
	struct error recovery_error;

	if (check_store(store, error))
		return true;
	if (sqlite->persistent->file_state != FILE_DELETED)
		return false;
	if (!sqlite->recovered_path) {
		const char *path = sqlite->persistent->path;
		char *recovered_path = format_string("%s%s", path, access(path, F_OK) == 0 ? ".recovered" : "");

		if (!ledger_file_restore(sqlite->database, recovered_path, &recovery_error)) {
			free(recovered_path);
			return fail(error, "%s, and its contents cannot be saved: %s", error->text,
				    recovery_error.text);
		}
		sqlite->recovered_path = recovered_path;
	}
	return fail(error, "%s; its contents were saved as %s, and new shares stay in the journal; restart Assay",
		    error->text, sqlite->recovered_path);
}

/* SQLite silently drops a corrupt frame of the write-ahead log and all later ones, so the log is kept empty. */
static bool sync_store(struct store *store, struct error *error)
{
	struct sqlite_store *sqlite = get_sqlite_store(store);

	if (!check_store(store, error))
		return false;
	if (sqlite->persistent)
		database_checkpoint(sqlite->database);
	return database_check_error(sqlite->database, error);
}

static struct sqlite_store *allocate_store(void)
{
	struct sqlite_store *sqlite = allocate_array(1, sizeof *sqlite);

	sqlite->store.backend = &sqlite_backend;
	return sqlite;
}

static void close_store(struct store *store)
{
	struct sqlite_store *sqlite = get_sqlite_store(store);
	struct error error;

	if (sqlite->database && !check_store(store, &error))
		database_disable_close_checkpoint(sqlite->database);
	database_close(sqlite->database);
	database_close(sqlite->original);
	free(sqlite->recovered_path);
	free(sqlite->path);
	free(sqlite);
}

/* The first check records the size of the file. Frees `sqlite` on failure. */
static struct store *finish_opening(struct sqlite_store *sqlite, struct error *error)
{
	if (sqlite->database && database_check_error(sqlite->database, error) && check_store(&sqlite->store, error))
		return &sqlite->store;
	close_store(&sqlite->store);
	return nullptr;
}

static struct store *open_store(const struct settings *settings, enum store_mode mode, struct error *error)
{
	struct sqlite_store *sqlite = allocate_store();
	const char *coin = settings->coin->name;

	sqlite->path = mode == STORE_EMPTY ? nullptr : format_path(settings);
	if (mode == STORE_PERSISTENT) {
		sqlite->persistent = sqlite;
		sqlite->database = ledger_file_open(sqlite->path, coin, error);
	} else if (mode == STORE_COPY) {
		sqlite->database = ledger_file_copy(sqlite->path, coin, &sqlite->original, &sqlite->original_version,
						    &sqlite->store.dropped_row_count, error);
		if (sqlite->database)
			sqlite->last_original_share =
				(uint64_t)database_query_integer(sqlite->database, "SELECT accepted FROM pool");
	} else {
		sqlite->database = database_open(":memory:", SQLITE_OPEN_READWRITE);
		schema_create(sqlite->database, coin);
	}
	return finish_opening(sqlite, error);
}

static struct store *connect_store(struct store *persistent, struct error *error)
{
	struct sqlite_store *sqlite = allocate_store();

	sqlite->persistent = get_sqlite_store(persistent);
	sqlite->database = ledger_file_connect(sqlite->persistent->path, error);
	return finish_opening(sqlite, error);
}

static struct sql_parameter clamp_limit(size_t limit)
{
	return INTEGER(limit < INT64_MAX ? limit : INT64_MAX);
}

static bool read_state(struct store *store, struct store_state *state, struct error *error)
{
	struct database *database = get_database(store);
	sqlite3_stmt *row = database_query(
		database, "SELECT " POOL_COLUMNS ", generation, network, (SELECT max(id) FROM account),"
			  " checkpoint_height, checkpoint_id, retention_time, checkpoint_has_gap FROM verified_pool");
	bool found = false;

	for (; database_fetch_row(database, row); found = true) {
		state->pool.window_size = sqlite3_column_double(row, 0);
		state->pool.totals = (struct ledger_totals){
			.accepted = row_get_unsigned(row, 1),
			.rejected = row_get_unsigned(row, 2),
			.work = sqlite3_column_double(row, 3),
			.best_difficulty = sqlite3_column_double(row, 4),
			.upstream_shares = row_get_unsigned(row, 5),
			.upstream_work = sqlite3_column_double(row, 6),
			.upstream_accepted = row_get_unsigned(row, 7),
			.upstream_rejected = row_get_unsigned(row, 8),
			.upstream_accepted_work = sqlite3_column_double(row, 9),
		};
		state->pool.window_horizon = sqlite3_column_double(row, 10);
		state->generation = row_get_unsigned(row, 11);
		snprintf(state->network, sizeof state->network, "%s", row_get_text(row, 12));
		state->max_account_id = (uint32_t)row_get_unsigned(row, 13);
		state->checkpoint.height = (uint32_t)row_get_unsigned(row, 14);
		row_get_bytes(row, 15, &state->checkpoint.id, sizeof state->checkpoint.id);
		state->checkpoint.has_gap = row_get_unsigned(row, 17);
		state->retention_time = sqlite3_column_double(row, 16);
	}
	return database_check_error(database, error) && (found || fail(error, "the table \"pool\" has no row"));
}

static void decode_account_totals(sqlite3_stmt *row, struct account_record *record)
{
	record->id = (uint32_t)row_get_unsigned(row, 0);
	record->account.accepted = row_get_unsigned(row, 4);
	record->account.rejected = row_get_unsigned(row, 5);
	record->account.work = sqlite3_column_double(row, 6);
	record->account.upstream_work = sqlite3_column_double(row, 7);
	record->account.best_difficulty = sqlite3_column_double(row, 8);
	record->account.last_share_time = sqlite3_column_double(row, 9);
}

static bool read_account(struct store *store, struct account_record *record, struct error *error)
{
	struct database *database = get_database(store);
	sqlite3_stmt *row = database_query(
		database, "SELECT " ACCOUNT_COLUMNS " FROM verified_account WHERE name = ? AND address = ?",
		TEXT(record->account.name), TEXT(record->account.address));

	while (database_fetch_row(database, row))
		decode_account_totals(row, record);
	return database_check_error(database, error);
}

static bool read_accounts(struct store *store, double since, size_t limit,
			  void (*visit)(void *context, const struct account_record *record), void *context,
			  struct error *error)
{
	struct database *database = get_database(store);
	sqlite3_stmt *row = database_query(database,
					   "SELECT " ACCOUNT_COLUMNS " FROM verified_account WHERE last_share >= ?"
					   " ORDER BY last_share DESC, name LIMIT ?",
					   REAL(since), clamp_limit(limit));

	while (database_fetch_row(database, row)) {
		struct account_record record = {.account = {.name = row_get_text(row, 1),
							    .address = row_get_text(row, 2),
							    .script = row_get_script(row, 3),
							    .is_plain = row_get_unsigned(row, 10)}};

		decode_account_totals(row, &record);
		visit(context, &record);
	}
	return database_check_error(database, error);
}

static bool read_workers(struct store *store, double since, size_t limit,
			 void (*visit)(void *context, const struct worker_record *record), void *context,
			 struct error *error)
{
	return worker_table_read(get_database(store), since, limit, visit, context, error);
}

static bool write_workers(struct store *store, const struct worker_record *records, size_t record_count,
			  struct error *error)
{
	return worker_table_write(get_database(store), records, record_count, error);
}

static bool read_slices(struct store *store, struct pplns_window *window, struct error *error)
{
	struct database *database = get_database(store);
	sqlite3_stmt *row =
		database_query(database, "SELECT number, address, script, units FROM verified_slice ORDER BY 1");

	while (database_fetch_row(database, row)) {
		struct script script = row_get_script(row, 2);
		struct slice_row slice = {row_get_unsigned(row, 0), row_get_text(row, 1), &script, 0};

		row_get_bytes(row, 3, &slice.work, sizeof slice.work);
		window_add_row(window, &slice);
	}
	return database_check_error(database, error);
}

static bool read_aux_chains(struct store *store, struct payouts *payouts, struct error *error)
{
	return aux_tables_read(get_database(store), payouts, error);
}

static sqlite3_stmt *query_blocks(struct database *database, bool unsettled_only, size_t limit)
{
	if (unsettled_only)
		return database_query(database,
				      "SELECT " BLOCK_COLUMNS
				      " FROM verified_block WHERE status NOT IN ('mature', 'rejected')"
				      " ORDER BY number DESC LIMIT ?",
				      clamp_limit(limit));
	return database_query(database, "SELECT " BLOCK_COLUMNS " FROM verified_block ORDER BY number DESC LIMIT ?",
			      clamp_limit(limit));
}

static bool read_blocks(struct store *store, bool unsettled_only, size_t limit,
			void (*visit)(void *context, const struct ledger_block *block), void *context,
			struct error *error)
{
	struct database *database = get_database(store);
	sqlite3_stmt *row = query_blocks(database, unsettled_only, limit);

	while (database_fetch_row(database, row)) {
		struct ledger_block block = block_table_decode_row(row);

		visit(context, &block);
	}
	return database_check_error(database, error);
}

static bool read_block_page(struct store *store, const struct block_filter *filter, uint64_t *match_count,
			    void (*visit)(void *context, const struct listed_block *listed), void *context,
			    struct error *error)
{
	return block_table_read_page(get_database(store), filter, match_count, visit, context, error);
}

static bool read_chain_totals(struct store *store, const struct block_filter *filter, struct chain_totals *chains,
			      size_t chain_count, struct error *error)
{
	return block_table_read_totals(get_database(store), filter, chains, chain_count, error);
}

static sqlite3_stmt *query_payments(struct database *database, const struct digest *block_id, const char *address)
{
	if (address)
		return database_query(
			database,
			"SELECT " PAYMENT_COLUMNS " FROM verified_payment"
			" WHERE block = (SELECT number FROM block WHERE id = ?) AND address = ? ORDER BY row_id",
			BLOB(block_id, sizeof *block_id), TEXT(address));
	return database_query(database,
			      "SELECT " PAYMENT_COLUMNS " FROM verified_payment"
			      " WHERE block = (SELECT number FROM block WHERE id = ?) ORDER BY row_id",
			      BLOB(block_id, sizeof *block_id));
}

static bool read_payments(struct store *store, const struct digest *block_id, const char *address,
			  void (*visit)(void *context, const struct payment *payment), void *context,
			  struct error *error)
{
	struct database *database = get_database(store);
	sqlite3_stmt *row = query_payments(database, block_id, address);

	while (database_fetch_row(database, row)) {
		struct payment payment = {
			.script = row_get_script(row, 1),
			.amount = sqlite3_column_int64(row, 2),
			.carried = sqlite3_column_int64(row, 3),
			.work = sqlite3_column_double(row, 4),
			.balance = sqlite3_column_int64(row, 5),
			.plain_carried = sqlite3_column_int64(row, 6),
			.is_fee = row_get_unsigned(row, 7),
			.aux_script = row_get_script(row, 9),
		};

		snprintf(payment.address, sizeof payment.address, "%s", row_get_text(row, 0));
		snprintf(payment.aux_address, sizeof payment.aux_address, "%s", row_get_text(row, 8));
		visit(context, &payment);
	}
	return database_check_error(database, error);
}

static bool read_adjustments(struct store *store, void (*visit)(void *context, const struct adjustment *adjustment),
			     void *context, struct error *error)
{
	return adjustment_table_read(get_database(store), visit, context, error);
}

/* One lookup per period: `address` is last in the primary key, so a range would scan every address. */
static void add_history(struct database *database, struct history *history, const char *address)
{
	for (size_t i = 0; i < history->count; i++) {
		sqlite3_stmt *row = database_query(
			database, "SELECT work FROM verified_history WHERE period = ? AND start = ? AND address = ?",
			INTEGER(history->period_seconds),
			INTEGER((int64_t)history->start + (int64_t)i * history->period_seconds), TEXT(address));

		while (database_fetch_row(database, row))
			history->work[i] += sqlite3_column_double(row, 0);
	}
}

static bool read_history(struct store *store, struct history *history, const char *address, const struct script *script,
			 struct error *error)
{
	struct database *database = get_database(store);

	database_execute_script(database, "BEGIN");
	add_history(database, history, address);
	if (script) {
		sqlite3_stmt *row = database_query(
			database, "SELECT DISTINCT address FROM verified_account WHERE script = ? AND address != ?",
			SCRIPT(script), TEXT(address));

		while (database_fetch_row(database, row))
			add_history(database, history, row_get_text(row, 0));
	}
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}

/* Skips the runs that are corrupt beyond repair. `row` has all columns of the table `run`. */
static void fetch_run(struct database *database, sqlite3_stmt *row, bool has_checksum, struct share_run *run)
{
	struct verified_row verified = {};

	run->records.size = 0;
	while (!run->records.size && database_fetch_row(database, row)) {
		enum checksum_result result = row_checksum_read(&verified, row, has_checksum);

		if (result != CHECKSUM_VALID)
			log_error("the ledger is corrupt at share %" PRIu64 ": %s", row_get_unsigned(row, 0),
				  result == CHECKSUM_REPAIRED ? "repaired in this copy" : "its run is omitted");
		if (result != CHECKSUM_INVALID) {
			run->first_share = (uint64_t)verified.values[0].integer;
			bytes_append(&run->records, verified.values[3].bytes, verified.values[3].size);
		}
	}
	sqlite3_reset(row);
	bytes_clear(&verified.encoded);
}

static bool read_run(struct store *store, struct share_run *run, uint64_t min_share, struct error *error)
{
	struct sqlite_store *sqlite = get_sqlite_store(store);

	run->records.size = 0;
	while (sqlite->original) {
		fetch_run(sqlite->original,
			  database_query(sqlite->original,
					 "SELECT * FROM run WHERE first BETWEEN ? AND ? ORDER BY first",
					 INTEGER(min_share), INTEGER(sqlite->last_original_share)),
			  sqlite->original_version >= FIRST_CHECKSUM_VERSION, run);
		if (!database_is_stale(sqlite->original))
			break;
		database_close(sqlite->original);
		sqlite->original = database_open_read_only(sqlite->path);
		if (!schema_read_version(sqlite->original, &sqlite->original_version, error))
			return false;
	}
	if (!run->records.size)
		fetch_run(sqlite->database,
			  database_query(sqlite->database, "SELECT * FROM run WHERE first >= ? ORDER BY first",
					 INTEGER(min_share)),
			  true, run);
	return (!sqlite->original || database_check_error(sqlite->original, error)) &&
	       database_check_error(sqlite->database, error);
}

static bool write_chain(struct store *store, const char *network, const struct chain_checkpoint *checkpoint,
			struct error *error)
{
	struct database *database = get_database(store);

	database_execute(
		database,
		"UPDATE pool SET (network, checkpoint_height, checkpoint_id, checkpoint_has_gap) = (?, ?, ?, ?)",
		TEXT(network), INTEGER(checkpoint->height), BLOB(&checkpoint->id, sizeof checkpoint->id),
		INTEGER(checkpoint->has_gap));
	return database_check_error(database, error);
}

static bool write_aux_chain(struct store *store, const char *chain, const struct chain_checkpoint *checkpoint,
			    const struct aux_address_record *records, size_t record_count, struct error *error)
{
	return aux_tables_write(get_database(store), chain, checkpoint, records, record_count, error);
}

static bool discard_balances(struct store *store, const char *chain, uint32_t max_height, struct error *error)
{
	struct database *database = get_database(store);

	database_execute_script(database, "BEGIN IMMEDIATE");
	database_execute(database, "UPDATE adjustment SET is_discarded = TRUE WHERE chain = ?", TEXT(chain));
	database_execute(database,
			 "UPDATE payment SET carried = 0, plain_carried = 0"
			 " WHERE block IN (SELECT number FROM block WHERE chain = ? AND height <= ?)",
			 TEXT(chain), INTEGER(max_height));
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}

static bool write_block(struct store *store, const struct ledger_block *block, const struct payment *payments,
			size_t payment_count, struct error *error)
{
	struct database *database = get_database(store);
	struct sql_parameter id = BLOB(&block->id, sizeof block->id),
			     status = TEXT(block_status_to_string(block->status)),
			     reason = TEXT(block->reason ? block->reason : "");

	database_execute_script(database, "BEGIN IMMEDIATE");
	int64_t new_number = database_query_integer(
		database,
		"INSERT INTO block (" BLOCK_COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
		" ON CONFLICT DO NOTHING RETURNING number",
		id, TEXT(block->chain), INTEGER(block->height), REAL(block->time), TEXT(block->worker),
		INTEGER(block->reward), status, reason, INTEGER(block->confirmations), INTEGER(block->mark.last_share),
		REAL(block->mark.size), REAL(block->update_time),
		BLOB(&block->coinbase_txid, sizeof block->coinbase_txid), REAL(block->mature_time),
		REAL(block->pool_work), REAL(block->difficulty));

	if (!new_number && block->status != BLOCK_PENDING)
		database_execute(
			database,
			"UPDATE block SET (status, reason, confirmations, update_time, mature_time) = (?, ?, ?, ?, ?)"
			" WHERE id = ?",
			status, reason, INTEGER(block->confirmations), REAL(block->update_time),
			REAL(block->mature_time), id);
	for (size_t i = 0; new_number && i < payment_count; i++)
		database_execute(
			database,
			"INSERT INTO payment (block, " PAYMENT_COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			INTEGER(new_number), TEXT(payments[i].address), SCRIPT(&payments[i].script),
			INTEGER(payments[i].amount), INTEGER(payments[i].carried), REAL(payments[i].work),
			INTEGER(payments[i].balance), INTEGER(payments[i].plain_carried), INTEGER(payments[i].is_fee),
			TEXT(payments[i].aux_address), SCRIPT(&payments[i].aux_script));
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}

static bool write_adjustments(struct store *store, const struct adjustment *adjustments, size_t adjustment_count,
			      struct error *error)
{
	return adjustment_table_write(get_database(store), adjustments, adjustment_count, error);
}

/* Looks first, because a DELETE waits for the write lock even if no row matches. */
static bool delete_uncounted_runs(struct store *store, struct error *error)
{
	struct database *database = get_database(store);

	if (database_query_integer(database,
				   "SELECT count(*) FROM run WHERE first > (SELECT accepted FROM verified_pool)"))
		database_execute(database, "DELETE FROM run WHERE first > (SELECT accepted FROM pool)");
	return database_check_error(database, error);
}

static bool write_run(struct store *store, const struct share_run *run, struct error *error)
{
	struct database *database = get_database(store);
	int64_t position = database_query_integer(
		database, "SELECT position + length(shares) FROM run WHERE first < ? ORDER BY first DESC LIMIT 1",
		INTEGER(run->first_share));

	database_execute(database, "REPLACE INTO run VALUES (?1, ?2, ?3, ?4, row_checksum(?1, ?2, ?3, ?4))",
			 INTEGER(run->first_share), REAL(run->time), INTEGER(position),
			 BLOB(run->records.data, run->records.size));
	return database_check_error(database, error);
}

static void update_pool(struct database *database, const struct store_batch *batch)
{
	const struct pool_record *pool = &batch->pool;
	const struct ledger_totals *totals = &pool->totals;

	database_execute(database,
			 "UPDATE pool SET (generation, retention_time, " POOL_COLUMNS ")"
			 " = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			 INTEGER(batch->generation), REAL(batch->retention_time), REAL(pool->window_size),
			 INTEGER(totals->accepted), INTEGER(totals->rejected), REAL(totals->work),
			 REAL(totals->best_difficulty), INTEGER(totals->upstream_shares), REAL(totals->upstream_work),
			 INTEGER(totals->upstream_accepted), INTEGER(totals->upstream_rejected),
			 REAL(totals->upstream_accepted_work), REAL(pool->window_horizon));
}

static void replace_account(struct database *database, const struct account_record *record,
			    const struct store_batch *batch)
{
	const struct account *account = &record->account;

	database_execute(database,
			 "REPLACE INTO account VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13,"
			 " row_checksum(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13))",
			 INTEGER(record->id), TEXT(account->name), TEXT(account->address), SCRIPT(&account->script),
			 INTEGER(account->accepted), INTEGER(account->rejected), REAL(account->work),
			 REAL(account->upstream_work), REAL(account->best_difficulty), REAL(account->last_share_time),
			 INTEGER(account->is_plain), REAL(batch->retention_time), INTEGER(batch->pool.totals.accepted));
}

/* SQLite has no 128-bit integer, so the addition is done here. `units` is stored little-endian. */
static void add_slice_row(struct database *database, const struct slice_row *slice, bool may_exist)
{
	work_units work = 0;

	if (may_exist) {
		sqlite3_stmt *row =
			database_query(database, "SELECT units FROM verified_slice WHERE number = ? AND address = ?",
				       INTEGER(slice->slice), TEXT(slice->address));

		while (database_fetch_row(database, row))
			row_get_bytes(row, 0, &work, sizeof work);
	}
	work += slice->work;
	database_execute(database, "REPLACE INTO slice VALUES (?1, ?2, ?3, ?4, row_checksum(?1, ?2, ?3, ?4))",
			 INTEGER(slice->slice), TEXT(slice->address), SCRIPT(slice->script), BLOB(&work, sizeof work));
}

static bool write_batch(struct store *store, const struct store_batch *batch, struct error *error)
{
	struct database *database = get_database(store);

	database_execute_script(database, "BEGIN IMMEDIATE");
	update_pool(database, batch);
	for (size_t i = 0; i < batch->account_count; i++)
		replace_account(database, batch->accounts[i], batch);
	for (size_t i = 0; i < batch->history_count; i++) {
		const struct history_row *row = &batch->history[i];

		database_execute(database,
				 "INSERT INTO history VALUES (?1, ?2, ?3, ?4, row_checksum(?1, ?2, ?3, ?4))"
				 " ON CONFLICT DO UPDATE SET work = work + ?4",
				 INTEGER(row->period_seconds), INTEGER(row->start), TEXT(row->address),
				 REAL(row->work));
	}
	uint64_t newest_slice = (uint64_t)database_query_integer(database, "SELECT max(number) FROM slice");

	for (size_t i = 0; i < batch->slice_count; i++)
		add_slice_row(database, &batch->slices[i], batch->slices[i].slice <= newest_slice);
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}

static bool read_claims(struct store *store, struct bytes *text, const struct digest *block_id, struct error *error)
{
	return evidence_read_claims(get_database(store), text, block_id, error);
}

static bool write_claims(struct store *store, const struct digest *block_id, const uint8_t *text, size_t size,
			 struct error *error)
{
	return evidence_write_claims(get_database(store), block_id, text, size, error);
}

static bool read_run_expiry(struct store *store, struct run_expiry *expiry, double min_time, int64_t max_bytes,
			    struct error *error)
{
	return evidence_read_run_expiry(get_database(store), expiry, min_time, max_bytes, error);
}

static bool read_sample_group(struct store *store, struct sample_group *group, uint32_t account_id, struct error *error)
{
	return evidence_read_group(get_database(store), group, account_id, error);
}

/* A copy has no samples of its own, and version 1 has no table for them. */
static struct database *get_sample_database(struct store *store)
{
	const struct sqlite_store *sqlite = get_sqlite_store(store);

	return sqlite->original && sqlite->original_version > 1 ? sqlite->original : sqlite->database;
}

static bool read_sample_groups(struct store *store, sample_group_fn *visit, void *context, struct error *error)
{
	return evidence_read_groups(get_sample_database(store), visit, context, error);
}

static bool read_sample(struct store *store, struct share_sample *sample, uint64_t min_share, struct error *error)
{
	return evidence_read_sample(get_sample_database(store), sample, min_share, error);
}

static bool write_samples(struct store *store, const struct sample_batch *batch, struct error *error)
{
	return evidence_write_samples(get_database(store), batch, error);
}

static bool prune_store(struct store *store, const struct store_retention *retention, struct error *error)
{
	struct database *database = get_database(store);

	database_execute_script(database, "BEGIN IMMEDIATE");
	for (size_t i = 0; i < COUNT_OF(retention->min_history); i++)
		database_execute(database, "DELETE FROM history WHERE period = ? AND start < ?",
				 INTEGER(retention->min_history[i].period_seconds),
				 INTEGER(retention->min_history[i].start));
	database_execute(database, "DELETE FROM slice WHERE number < ?", INTEGER(retention->min_slice));
	evidence_prune(database, retention->min_slice);
	if (retention->max_account_count)
		database_execute(database,
				 "DELETE FROM account WHERE coalesce(max_share < (SELECT min(first) FROM run), TRUE)"
				 " AND (max(last_share, retention_time) < ?"
				 "  OR max_share < (SELECT max_share FROM account ORDER BY 1 DESC LIMIT 1 OFFSET ?))",
				 REAL(retention->min_account_time), INTEGER(retention->max_account_count - 1));
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}

const struct store_backend sqlite_backend = {
	.format_location = format_path,
	.is_absent = is_absent,
	.export = sqlite_export,
	.owns_file = sqlite_owns_file,
	.open = open_store,
	.connect = connect_store,
	.close = close_store,
	.check = check_store,
	.recover = recover_store,
	.sync = sync_store,
	.read_state = read_state,
	.read_account = read_account,
	.read_accounts = read_accounts,
	.read_workers = read_workers,
	.read_slices = read_slices,
	.read_aux_chains = read_aux_chains,
	.read_blocks = read_blocks,
	.read_block_page = read_block_page,
	.read_chain_totals = read_chain_totals,
	.read_payments = read_payments,
	.read_adjustments = read_adjustments,
	.read_history = read_history,
	.read_run = read_run,
	.write_chain = write_chain,
	.write_aux_chain = write_aux_chain,
	.write_workers = write_workers,
	.discard_balances = discard_balances,
	.write_block = write_block,
	.write_adjustments = write_adjustments,
	.delete_uncounted_runs = delete_uncounted_runs,
	.write_run = write_run,
	.write_batch = write_batch,
	.read_claims = read_claims,
	.write_claims = write_claims,
	.read_run_expiry = read_run_expiry,
	.read_sample_group = read_sample_group,
	.read_sample_groups = read_sample_groups,
	.read_sample = read_sample,
	.write_samples = write_samples,
	.prune = prune_store,
};
