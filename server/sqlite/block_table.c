#include "sqlite/block_table.h"

#include <math.h>

/* The pool's work at the start of the round that ends at block `b`: NULL if the previous block did not record it. */
#define ROUND_START_WORK                                                                                     \
	"(SELECT iif(difficulty > 0, pool_work, NULL) FROM (SELECT number, pool_work, difficulty FROM block" \
	"  WHERE chain = b.chain AND number < b.number UNION ALL SELECT 0, 0, 1 ORDER BY 1 DESC LIMIT 1))"

enum { BLOCK_COLUMN_COUNT = 16 };

static enum block_status parse_block_status(const char *name)
{
	enum block_status status = BLOCK_MATURE;

	while (status > BLOCK_PENDING && strcmp(block_status_to_string(status), name) != 0)
		status--;
	return status;
}

struct ledger_block block_table_decode_row(sqlite3_stmt *row)
{
	struct ledger_block block = {
		.chain = row_get_text(row, 1),
		.height = (uint32_t)row_get_unsigned(row, 2),
		.time = sqlite3_column_double(row, 3),
		.worker = row_get_text(row, 4),
		.reward = sqlite3_column_int64(row, 5),
		.status = parse_block_status(row_get_text(row, 6)),
		.reason = row_get_text(row, 7),
		.confirmations = sqlite3_column_int(row, 8),
		.mark = {row_get_unsigned(row, 9), sqlite3_column_double(row, 10)},
		.update_time = sqlite3_column_double(row, 11),
		.mature_time = sqlite3_column_double(row, 13),
		.pool_work = sqlite3_column_double(row, 14),
		.difficulty = sqlite3_column_double(row, 15),
	};

	row_get_bytes(row, 0, &block.id, sizeof block.id);
	row_get_bytes(row, 12, &block.coinbase_txid, sizeof block.coinbase_txid);
	return block;
}

static double row_get_number_or_nan(sqlite3_stmt *row, int column)
{
	return sqlite3_column_type(row, column) == SQLITE_NULL ? NAN : sqlite3_column_double(row, column);
}

/* Without a node, only an earlier payment can say which script an address has. Empty if there is none. */
static struct script find_member_script(struct database *database, const struct block_filter *filter)
{
	struct script script = filter->script;

	if (script.size)
		return script;
	sqlite3_stmt *row = database_query(
		database, "SELECT script FROM block CROSS JOIN payment ON block = number AND address = ? LIMIT 1",
		TEXT(filter->address));

	while (database_fetch_row(database, row))
		script = row_get_script(row, 0);
	return script;
}

static sqlite3_stmt *query_page(struct database *database, const struct block_filter *filter,
				const struct script *script, uint64_t *match_count)
{
	struct sql_parameter limit = INTEGER(filter->limit), offset = INTEGER(filter->offset);

	if (!*filter->address) {
		*match_count = (uint64_t)database_query_integer(database, "SELECT count(*) FROM block");
		return database_query(database,
				      "SELECT " BLOCK_COLUMNS ", " ROUND_START_WORK ", 0 FROM verified_block AS b"
				      " WHERE number IN (SELECT number FROM block ORDER BY 1 DESC LIMIT ? OFFSET ?)"
				      " ORDER BY number DESC",
				      limit, offset);
	}
	*match_count = (uint64_t)database_query_integer(
		database, "SELECT count(DISTINCT block) FROM payment WHERE script = ? AND amount > 0", SCRIPT(script));
	return database_query(database,
			      "SELECT " BLOCK_COLUMNS ", " ROUND_START_WORK ","
			      " (SELECT sum(amount) FROM verified_payment WHERE script = ?1 AND block = b.number)"
			      " FROM verified_block AS b WHERE number IN (SELECT DISTINCT block FROM payment"
			      "  WHERE script = ?1 AND amount > 0 ORDER BY 1 DESC LIMIT ? OFFSET ?)"
			      " ORDER BY number DESC",
			      SCRIPT(script), limit, offset);
}

bool block_table_read_page(struct database *database, const struct block_filter *filter, uint64_t *match_count,
			   void (*visit)(void *context, const struct listed_block *listed), void *context,
			   struct error *error)
{
	database_execute_script(database, "BEGIN");
	struct script script = *filter->address ? find_member_script(database, filter) : (struct script){};
	sqlite3_stmt *row = query_page(database, filter, &script, match_count);

	while (database_fetch_row(database, row)) {
		struct listed_block listed = {.block = block_table_decode_row(row),
					      .paid = sqlite3_column_int64(row, BLOCK_COLUMN_COUNT + 1)};

		listed.effort = listed.block.difficulty > 0
					? (listed.block.pool_work - row_get_number_or_nan(row, BLOCK_COLUMN_COUNT)) /
						  listed.block.difficulty
					: NAN;
		visit(context, &listed);
	}
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}

static void read_round(struct database *database, struct chain_totals *totals)
{
	sqlite3_stmt *row = database_query(database,
					   "SELECT iif(difficulty > 0, pool_work, NULL), time FROM verified_block"
					   " WHERE chain = ? ORDER BY number DESC LIMIT 1",
					   TEXT(totals->chain));

	while (database_fetch_row(database, row)) {
		totals->round_start_work = row_get_number_or_nan(row, 0);
		totals->round_start_time = sqlite3_column_double(row, 1);
	}
}

bool block_table_read_totals(struct database *database, const struct block_filter *filter, struct chain_totals *chains,
			     size_t chain_count, struct error *error)
{
	database_execute_script(database, "BEGIN");
	for (size_t i = 0; i < chain_count; i++)
		read_round(database, &chains[i]);
	struct script script = *filter->address ? find_member_script(database, filter) : (struct script){};
	sqlite3_stmt *row =
		*filter->address ? database_query(database,
						  "SELECT chain, status, amount FROM verified_payment"
						  " CROSS JOIN block ON block = number WHERE script = ? AND amount > 0",
						  SCRIPT(&script))
				 : database_query(database, "SELECT chain, status, reward FROM verified_block");

	while (database_fetch_row(database, row)) {
		enum block_status status = parse_block_status(row_get_text(row, 1));

		for (size_t i = 0; i < chain_count; i++)
			if (strcmp(chains[i].chain, row_get_text(row, 0)) == 0)
				chains[i].amounts[status] += sqlite3_column_int64(row, 2);
	}
	database_execute_script(database, "COMMIT");
	return database_check_error(database, error);
}
