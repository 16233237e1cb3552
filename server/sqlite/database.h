/* A thin wrapper over an SQLite connection, which belongs to one thread at a time.
 *
 * Errors are sticky: after one, statements do nothing and queries return no rows until database_check_error reports it.
 * A sequence of statements therefore needs one check, and its results are not valid before that check. */
#ifndef ASSAY_SQLITE_DATABASE_H
#define ASSAY_SQLITE_DATABASE_H

#include <sqlite3.h>

#include "base/error.h"
#include "base/script.h"

/* `flags` are those of sqlite3_open_v2; with SQLITE_OPEN_CREATE, the file must not exist. Never returns nullptr: a
 * failure to open is a sticky error. */
struct database *database_open(const char *path, int flags);

/* See page_checksum.h. A file that database_open has created has them. A repair changes only what was read. */
bool database_has_page_checksums(const struct database *database);
bool database_has_repaired_pages(const struct database *database);

/* For a file that SQLite wrote by other means, such as VACUUM INTO. No other connection may have it open. */
void database_fill_page_checksums(struct database *database);

/* Creates no file, so it works in a read-only directory. It takes no lock if no program has the database open, so call
 * database_is_stale after reading: it is true if the file has been written since, and the results are then invalid. */
struct database *database_open_read_only(const char *path);
bool database_is_stale(const struct database *database);

bool database_has_wal(const char *path);

void database_close(struct database *database); /* `database` may be nullptr */

/* database_close will not checkpoint the write-ahead log into the database file. */
void database_disable_close_checkpoint(struct database *database);

/* Returns false, clears the error and rolls back any open transaction if a call has failed since the last check. */
[[nodiscard]] bool database_check_error(struct database *database, struct error *error);

bool database_has_failed(const struct database *database); /* since the last database_check_error */

/* These describe the latest failure. A failed read is not corruption, although SQLite reports EIO as that. */
int database_get_errno(const struct database *database); /* 0 unless a system call failed */
bool database_is_corrupt(const struct database *database);

void database_report_corruption(struct database *database, const char *reason); /* sets the sticky error */

/* Moves the write-ahead log into the database file, syncs that, and empties the log. Returns false after an error, and
 * if another connection prevents it. */
bool database_checkpoint(struct database *database);

bool database_has_moved(struct database *database); /* whether its path no longer names the open file */

/* Whether the file has shrunk since the previous call, to less than the size in its header. */
bool database_is_truncated(struct database *database);

/* Defines an SQL function of any number of arguments. `destroy` frees `context` when the database is closed. */
void database_define_function(struct database *database, const char *name,
			      void (*evaluate)(sqlite3_context *context, int count, sqlite3_value **values),
			      void *context, void (*destroy)(void *context));

/* Text and blobs are borrowed until the statement's last row has been read. */
struct sql_parameter {
	int type;
	int64_t integer;
	double real;
	const void *bytes;
	size_t size;
};

#define INTEGER(value) ((struct sql_parameter){SQLITE_INTEGER, .integer = (int64_t)(value)})
#define REAL(value) ((struct sql_parameter){SQLITE_FLOAT, .real = (value)})
#define TEXT(value) ((struct sql_parameter){SQLITE_TEXT, .bytes = (value)}) /* nullptr binds NULL */
#define BLOB(value, length) ((struct sql_parameter){SQLITE_BLOB, .bytes = (value), .size = (length)})
#define SCRIPT(script) BLOB((script)->bytes, (script)->size)

/* `sql` is a string literal, prepared once per connection; its parameters follow. Read a query to its end. */
#define database_query(database, sql, ...) \
	database_bind_statement(database, "" sql, (const struct sql_parameter[]){__VA_ARGS__ __VA_OPT__(, ){}})
#define database_execute(database, ...) ((void)database_fetch_row(database, database_query(database, __VA_ARGS__)))
#define database_query_integer(database, ...) database_fetch_integer(database, database_query(database, __VA_ARGS__))
#define database_query_text(database, ...) database_fetch_text(database, database_query(database, __VA_ARGS__))

sqlite3_stmt *database_bind_statement(struct database *database, const char *sql,
				      const struct sql_parameter *parameters);
bool database_fetch_row(struct database *database, sqlite3_stmt *statement);
int64_t database_fetch_integer(struct database *database, sqlite3_stmt *statement); /* of the last row; or 0 */
char *database_fetch_text(struct database *database, sqlite3_stmt *statement);      /* or ""; the caller frees it */

void database_execute_script(struct database *database, const char *sql); /* any number of statements */

/* For generated SQL, never with a user's text. The caller passes a prepared statement to sqlite3_finalize. */
PRINTF_LIKE(2, 3) void database_execute_format(struct database *database, const char *format, ...);
PRINTF_LIKE(2, 3) sqlite3_stmt *database_prepare_format(struct database *database, const char *format, ...);
void database_bind_parameters(struct database *database, sqlite3_stmt *statement,
			      const struct sql_parameter *parameters);

/* Columns of the current row. NULL, or a blob of the wrong size, reads as empty or zero. */
const char *row_get_text(sqlite3_stmt *row, int column);
uint64_t row_get_unsigned(sqlite3_stmt *row, int column);
void row_get_bytes(sqlite3_stmt *row, int column, void *bytes, size_t size);
struct script row_get_script(sqlite3_stmt *row, int column);

#endif
