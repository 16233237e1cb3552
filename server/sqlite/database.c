#include "sqlite/database.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_io.h"
#include "base/memory.h"
#include "base/types.h"
#include "sqlite/page_checksum.h"

enum {
	STATEMENTS_MAX = 128,
	BUSY_TIMEOUT_MS = 5000,
	CHECKPOINT_BUSY_TIMEOUT_MS = 250, /* it holds the write lock while it waits for readers */
	HEADER_PAGE_SIZE_OFFSET = 16,
	HEADER_PAGE_COUNT_OFFSET = 28,
};

struct database {
	sqlite3 *handle;
	struct page_checksums page_checksums;
	struct {
		const char *sql;
		sqlite3_stmt *prepared;
	} statements[STATEMENTS_MAX];
	bool failed, is_corrupt;
	int error_number;
	struct error error;
	char *unlocked_path;           /* nullptr unless the file is read without locks */
	struct timespec modified_time; /* of unlocked_path, when it was opened */
	sqlite3_int64 file_size;       /* at the last database_is_truncated */
};

/* Reads errno, because sqlite3_system_errno is stale or 0 after most failures. Use CHECK_CALL, which clears it first.
 */
static bool check_result(struct database *database, int code)
{
	/* SQLite probes for files, and follows a failed creation with a read-only open, so ENOENT is not a cause. */
	int error_number = errno == ENOENT ? 0 : errno;

	/* PRAGMA integrity_check returns a failed read as a row. */
	if (code == SQLITE_OK || code == SQLITE_DONE || (code == SQLITE_ROW && error_number != EIO))
		return true;
	bool is_malformed = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;

	if (is_malformed && error_number != EIO && error_number != ENXIO && error_number != ERANGE) {
		database_report_corruption(database, sqlite3_errmsg(database->handle));
		return false;
	}
	database->failed = true;
	database->is_corrupt = false;
	database->error_number = code == SQLITE_BUSY || code == SQLITE_ERROR ? 0 : error_number;
	if (database->error_number)
		error_set(&database->error, "%s: %s",
			  sqlite3_errstr(is_malformed || code == SQLITE_ROW ? SQLITE_IOERR : code),
			  describe_errno(error_number));
	else
		error_set(&database->error, "%s", sqlite3_errmsg(database->handle));
	return false;
}

#define CHECK_CALL(database, call) (errno = 0, check_result(database, call))

void database_report_corruption(struct database *database, const char *reason)
{
	database->failed = database->is_corrupt = true;
	database->error_number = 0;
	error_set(&database->error, "the file is corrupt: %s", reason);
}

bool database_has_failed(const struct database *database)
{
	return database->failed;
}

int database_get_errno(const struct database *database)
{
	return database->error_number;
}

bool database_is_corrupt(const struct database *database)
{
	return database->is_corrupt;
}

struct database *database_open(const char *path, int flags)
{
	struct database *database = allocate_array(1, sizeof *database);

	if (CHECK_CALL(database, sqlite3_open_v2(path, &database->handle, flags | SQLITE_OPEN_NOMUTEX, nullptr)) &&
	    CHECK_CALL(database,
		       page_checksums_attach(&database->page_checksums, database->handle, flags & SQLITE_OPEN_CREATE)))
		sqlite3_busy_timeout(database->handle, BUSY_TIMEOUT_MS);
	return database;
}

bool database_has_page_checksums(const struct database *database)
{
	return database->page_checksums.is_enabled;
}

void database_fill_page_checksums(struct database *database)
{
	if (!database->failed && database->page_checksums.is_enabled)
		CHECK_CALL(database, page_checksums_fill(database->handle));
}

bool database_has_repaired_pages(const struct database *database)
{
	return database->page_checksums.repair_count > 0;
}

bool database_has_wal(const char *path)
{
	char *wal_path = format_string("%s-wal", path);
	bool exists = access(wal_path, F_OK) == 0 || errno != ENOENT;

	free(wal_path);
	return exists;
}

/* Whether this process can rebuild the log's index in the -shm file, or another process is maintaining it. Otherwise
 * SQLite fails with SQLITE_PROTOCOL on a log that a crash has left with a header but no valid frame. */
static bool has_usable_wal_index(const char *path)
{
	char *index_path = format_string("%s-shm", path);
	bool is_usable = access(index_path, W_OK) == 0;
	int descriptor = is_usable ? -1 : open(index_path, O_RDONLY | O_CLOEXEC);
	struct flock lock = {.l_type = F_WRLCK};

	if (descriptor >= 0) {
		is_usable = fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
		close(descriptor);
	}
	free(index_path);
	return is_usable;
}

static struct timespec get_modified_time(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? status.st_mtim : (struct timespec){};
}

/* A plain read-only connection creates whichever of the -wal and -shm files is missing. `immutable` needs neither, and
 * exclusive mode keeps the log's index on the heap. */
struct database *database_open_read_only(const char *path)
{
	bool has_wal = database_has_wal(path);

	if (has_wal && has_usable_wal_index(path))
		return database_open(path, SQLITE_OPEN_READONLY);
	struct timespec modified_time = get_modified_time(path);
	sqlite3_str *uri = sqlite3_str_new(nullptr);

	sqlite3_str_appendall(uri, "file:");
	for (const char *character = path; *character; character++)
		sqlite3_str_appendf(uri, "%%%02x", (unsigned char)*character);
	sqlite3_str_appendall(uri, has_wal ? "?vfs=unix-none" : "?immutable=1");
	char *uri_text = check_allocation(sqlite3_str_finish(uri));
	struct database *database = database_open(uri_text, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);

	sqlite3_free(uri_text);
	database->unlocked_path = check_allocation(strdup(path));
	database->modified_time = modified_time;
	database_disable_close_checkpoint(database);
	database_execute_script(database, "PRAGMA locking_mode = EXCLUSIVE");
	return database;
}

bool database_is_stale(const struct database *database)
{
	if (!database->unlocked_path)
		return false;
	struct timespec modified_time = get_modified_time(database->unlocked_path);

	return modified_time.tv_sec != database->modified_time.tv_sec ||
	       modified_time.tv_nsec != database->modified_time.tv_nsec;
}

void database_close(struct database *database)
{
	if (!database)
		return;
	for (size_t i = 0; i < STATEMENTS_MAX; i++)
		sqlite3_finalize(database->statements[i].prepared);
	sqlite3_close(database->handle);
	free(database->unlocked_path);
	free(database);
}

void database_disable_close_checkpoint(struct database *database)
{
	sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

bool database_checkpoint(struct database *database)
{
	if (database->failed)
		return false;
	sqlite3_busy_timeout(database->handle, CHECKPOINT_BUSY_TIMEOUT_MS);
	errno = 0;
	int code = sqlite3_wal_checkpoint_v2(database->handle, "main", SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
	bool is_complete = code != SQLITE_BUSY && check_result(database, code);

	sqlite3_busy_timeout(database->handle, BUSY_TIMEOUT_MS);
	return is_complete;
}

bool database_has_moved(struct database *database)
{
	int has_moved = 0;

	errno = 0;
	sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
	return has_moved && (!errno || errno == ENOENT); /* SQLite reports any failure of stat as a move */
}

/* Uses SQLite's descriptor, because closing another would release the process's locks on the file. */
bool database_is_truncated(struct database *database)
{
	sqlite3_int64 previous_size = database->file_size;
	uint8_t header[HEADER_PAGE_COUNT_OFFSET + sizeof(uint32_t)];
	sqlite3_file *file;

	sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	if (file->pMethods->xFileSize(file, &database->file_size) != SQLITE_OK || database->file_size >= previous_size)
		return false;
	return file->pMethods->xRead(file, header, sizeof header, 0) != SQLITE_OK ||
	       database->file_size < (sqlite3_int64)load_be32(header + HEADER_PAGE_COUNT_OFFSET) *
					     (load_be32(header + HEADER_PAGE_SIZE_OFFSET) >> 16);
}

void database_define_function(struct database *database, const char *name,
			      void (*evaluate)(sqlite3_context *context, int count, sqlite3_value **values),
			      void *context, void (*destroy)(void *context))
{
	if (database->failed)
		destroy(context);
	else
		CHECK_CALL(database,
			   sqlite3_create_function_v2(database->handle, name, -1, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
						      context, evaluate, nullptr, nullptr, destroy));
}

bool database_check_error(struct database *database, struct error *error)
{
	if (!database->failed)
		return true;
	if (!sqlite3_get_autocommit(database->handle))
		sqlite3_exec(database->handle, "ROLLBACK", nullptr, nullptr, nullptr);
	database->failed = false;
	return fail(error, "%s", database->error.text);
}

static sqlite3_stmt *prepare_statement(struct database *database, const char *sql)
{
	size_t i = 0;

	while (database->statements[i].sql && database->statements[i].sql != sql)
		i++;
	assert(i + 1 < STATEMENTS_MAX);
	sqlite3_stmt **prepared = &database->statements[i].prepared;

	database->statements[i].sql = sql;
	if (!*prepared)
		CHECK_CALL(database, sqlite3_prepare_v2(database->handle, sql, -1, prepared, nullptr));
	return *prepared;
}

static int bind_parameter(sqlite3_stmt *statement, int index, const struct sql_parameter *parameter)
{
	switch (parameter->type) {
	case SQLITE_INTEGER:
		return sqlite3_bind_int64(statement, index, parameter->integer);
	case SQLITE_FLOAT:
		return sqlite3_bind_double(statement, index, parameter->real);
	case SQLITE_TEXT:
		return sqlite3_bind_text(statement, index, parameter->bytes, -1, SQLITE_STATIC);
	default:
		return sqlite3_bind_blob64(statement, index, parameter->bytes, parameter->size, SQLITE_STATIC);
	}
}

void database_bind_parameters(struct database *database, sqlite3_stmt *statement,
			      const struct sql_parameter *parameters)
{
	for (int i = 0; !database->failed && parameters[i].type; i++)
		CHECK_CALL(database, bind_parameter(statement, i + 1, &parameters[i]));
}

sqlite3_stmt *database_bind_statement(struct database *database, const char *sql,
				      const struct sql_parameter *parameters)
{
	sqlite3_stmt *statement = database->failed ? nullptr : prepare_statement(database, sql);

	database_bind_parameters(database, statement, parameters);
	return statement;
}

bool database_fetch_row(struct database *database, sqlite3_stmt *statement)
{
	int code;

	if (!database->failed && CHECK_CALL(database, code = sqlite3_step(statement)) && code == SQLITE_ROW)
		return true;
	sqlite3_reset(statement);
	return false;
}

int64_t database_fetch_integer(struct database *database, sqlite3_stmt *statement)
{
	int64_t value = 0;

	while (database_fetch_row(database, statement))
		value = sqlite3_column_int64(statement, 0);
	return value;
}

char *database_fetch_text(struct database *database, sqlite3_stmt *statement)
{
	char *text = nullptr;

	while (database_fetch_row(database, statement)) {
		free(text);
		text = check_allocation(strdup(row_get_text(statement, 0)));
	}
	return text ? text : check_allocation(strdup(""));
}

void database_execute_script(struct database *database, const char *sql)
{
	if (!database->failed)
		CHECK_CALL(database, sqlite3_exec(database->handle, sql, nullptr, nullptr, nullptr));
}

void database_execute_format(struct database *database, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *sql = check_allocation(sqlite3_vmprintf(format, arguments));

	va_end(arguments);
	database_execute_script(database, sql);
	sqlite3_free(sql);
}

sqlite3_stmt *database_prepare_format(struct database *database, const char *format, ...)
{
	sqlite3_stmt *statement = nullptr;
	va_list arguments;

	va_start(arguments, format);
	char *sql = check_allocation(sqlite3_vmprintf(format, arguments));

	va_end(arguments);
	if (!database->failed)
		CHECK_CALL(database, sqlite3_prepare_v2(database->handle, sql, -1, &statement, nullptr));
	sqlite3_free(sql);
	return statement;
}

const char *row_get_text(sqlite3_stmt *row, int column)
{
	const unsigned char *text = sqlite3_column_text(row, column);

	return text ? (const char *)text : "";
}

uint64_t row_get_unsigned(sqlite3_stmt *row, int column)
{
	return (uint64_t)sqlite3_column_int64(row, column);
}

void row_get_bytes(sqlite3_stmt *row, int column, void *bytes, size_t size)
{
	const void *stored = sqlite3_column_blob(row, column);

	if (stored && (size_t)sqlite3_column_bytes(row, column) == size)
		memcpy(bytes, stored, size);
	else
		memset(bytes, 0, size);
}

struct script row_get_script(sqlite3_stmt *row, int column)
{
	int size = sqlite3_column_bytes(row, column);
	struct script script = {.size = size <= SCRIPT_MAX ? (uint8_t)size : 0};

	row_get_bytes(row, column, script.bytes, script.size);
	return script;
}
