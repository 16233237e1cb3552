#include "sqlite/ledger_file.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_io.h"
#include "base/log.h"
#include "base/memory.h"
#include "sqlite/schema.h"

static bool remove_file(const char *path, const char *suffix)
{
	char *name = format_string("%s%s", path, suffix);
	bool removed = unlink(name) == 0 || errno == ENOENT;

	free(name);
	return removed;
}

/* Nothing depends on the new file until it is installed, so it needs no journal. */
static struct database *open_new_file(const char *path)
{
	char *new_path = format_string("%s.new", path);

	remove_file(new_path, "");
	struct database *database = database_open(new_path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);

	database_execute_script(database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = FULL");
	free(new_path);
	return database;
}

/* Closes `database`, which is from open_new_file. Unless `is_valid`, deletes its file and keeps `error`. */
static bool finish_new_file(struct database *database, const char *path, bool is_valid, struct error *error)
{
	if (is_valid) {
		database_execute_script(database, "PRAGMA journal_mode = WAL");
		is_valid = database_check_error(database, error);
	}
	database_close(database);
	if (!is_valid)
		remove_file(path, ".new");
	return is_valid;
}

/* The old file's write-ahead log goes first, because SQLite would apply it to the new file. */
static bool install_new_file(const char *path, struct error *error)
{
	char *new_path = format_string("%s.new", path), *path_copy = check_allocation(strdup(path));
	const char *directory = dirname(path_copy);
	bool installed = (remove_file(path, "-wal") && remove_file(path, "-shm") && sync_directory(directory) &&
			  rename(new_path, path) == 0 && sync_directory(directory)) ||
			 fail(error, "cannot create %s: %s", path, describe_errno(errno));

	free(path_copy);
	free(new_path);
	return installed;
}

static bool create_file(const char *path, const char *coin, struct error *error)
{
	if (database_has_wal(path))
		return fail(error, "it is missing, but %s-wal exists; restore a backup, or move that file away", path);
	struct database *database = open_new_file(path);

	schema_create(database, coin);
	return finish_new_file(database, path, true, error) && install_new_file(path, error);
}

bool ledger_file_restore(struct database *database, const char *path, struct error *error)
{
	char *path_copy = check_allocation(strdup(path));
	bool has_directory = create_directories(dirname(path_copy)) ||
			     fail(error, "cannot create its directory: %s", describe_errno(errno));
	struct copy_result result;

	free(path_copy);
	if (!has_directory)
		return false;
	struct database *target = open_new_file(path);

	return finish_new_file(target, path, schema_copy(target, database, SCHEMA_VERSION, true, &result, error),
			       error) &&
	       install_new_file(path, error);
}

/* A commit syncs the write-ahead log. If that fails the commit fails, and its retry writes the data again. Checkpoints
 * are explicit, because an automatic one ignores errors. */
static struct database *open_connection(const char *path, bool may_be_corrupt)
{
	struct database *database = database_open(path, SQLITE_OPEN_READWRITE);

	if (may_be_corrupt) /* the settings below would fail on a damaged definition; schema_verify resets this */
		database_execute_script(database, "PRAGMA writable_schema = ON");
	database_execute_script(database, "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 0;"
					  "PRAGMA secure_delete = OFF; PRAGMA cell_size_check = ON;"
					  "PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY");
	return database;
}

/* Keeps the corrupt file under another name. `cause` is the error of schema_verify. */
static bool preserve_file(const char *path, const char *cause, const struct copy_result *result, struct error *error)
{
	char *preserved_path = format_damaged_path(path);
	bool is_preserved = link(path, preserved_path) == 0 || rename(path, preserved_path) == 0 ||
			    fail(error, "%s, and cannot be renamed: %s", cause, describe_errno(errno));

	if (is_preserved)
		log_error("%s: %s; it has been rebuilt; rows repaired: %zu; rows dropped: %zu; the original is "
			  "preserved as %s; check the disk",
			  path, cause, result->repaired_count, result->dropped_count, preserved_path);
	free(preserved_path);
	return is_preserved;
}

/* Replaces the file of `database` with a migrated and repaired copy. `cause` is nullptr unless it is corrupt. */
static bool rebuild_file(struct database *database, const char *path, const char *coin, int version, const char *cause,
			 struct error *error)
{
	struct database *target = open_new_file(path);
	struct copy_result result;
	bool is_valid =
		schema_copy(target, database, version, true, &result, error) && schema_check_coin(target, coin, error);

	if (!finish_new_file(target, path, is_valid, error))
		return false;
	bool is_checkpointed = database_checkpoint(database);

	return database_check_error(database, error) &&
	       (is_checkpointed || fail(error, "%s, and another program that has it open prevents that",
					cause ? "it needs repair" : "it needs migration")) &&
	       (!cause || preserve_file(path, cause, &result, error)) && install_new_file(path, error);
}

/* SQLite would treat an empty file as a new database and delete its log, and would open a read-only file silently. */
static bool check_file(const char *path, int access_mode, struct error *error)
{
	struct stat status;

	if (access(path, access_mode) != 0 || stat(path, &status) != 0)
		return fail(error, "%s",
			    errno == ENOENT ? "the file does not exist; assay serve creates it" : strerror(errno));
	return status.st_size > 0 || fail(error, "the file is truncated to 0 bytes; restore a backup, or move ledger.* "
						 "away to start an empty ledger");
}

/* Leaves a ledger of SCHEMA_VERSION at `path`. */
static bool prepare_file(const char *path, const char *coin, struct error *error)
{
	if (access(path, F_OK) != 0 && errno == ENOENT)
		return create_file(path, coin, error);
	if (!check_file(path, R_OK | W_OK, error))
		return false;
	bool had_wal = database_has_wal(path);
	struct database *database = open_connection(path, true);
	struct error cause;
	int version;
	bool ok = schema_read_version(database, &version, error);

	if (ok && schema_verify(database, version, &cause)) {
		ok = schema_check_coin(database, coin, error);
		if (ok && (version < SCHEMA_VERSION || !database_has_page_checksums(database))) {
			ok = rebuild_file(database, path, coin, version, nullptr, error);
		} else if (ok) {
			database_execute_script(database, "PRAGMA journal_mode = WAL");
			ok = database_check_error(database, error);
		}
	} else if (ok) {
		ok = database_get_errno(database) ? fail(error, "%s", cause.text)
						  : rebuild_file(database, path, coin, version, cause.text, error);
	}
	if (!ok && database_is_corrupt(database))
		error_set(error, "%s; restore a backup, or move ledger.* away to start an empty ledger", error->text);
	if (!ok && had_wal) /* a checkpoint would modify a file that failed its checks */
		database_disable_close_checkpoint(database);
	database_close(database);
	return ok;
}

struct database *ledger_file_open(const char *path, const char *coin, struct error *error)
{
	return prepare_file(path, coin, error) ? ledger_file_connect(path, error) : nullptr;
}

/* SQLite opens the write-ahead log at the first read, which is here, so no later call needs a file descriptor. */
struct database *ledger_file_connect(const char *path, struct error *error)
{
	struct database *database = open_connection(path, false);

	database_execute_script(database, "SELECT count(*) FROM pool");
	if (database_check_error(database, error))
		return database;
	database_close(database);
	return nullptr;
}

struct database *ledger_file_copy(const char *path, const char *coin, struct database **original, int *version,
				  size_t *dropped_count, struct error *error)
{
	if (!check_file(path, R_OK, error))
		return nullptr;
	struct database *source = database_open_read_only(path), *copy = database_open("", SQLITE_OPEN_READWRITE);
	struct copy_result result = {};

	database_execute_script(copy, "PRAGMA cache_size = -32768");
	bool copied = schema_read_version(source, version, error) &&
		      schema_copy(copy, source, *version, false, &result, error) &&
		      schema_check_coin(copy, coin, error);
	bool is_stale = database_is_stale(source);

	if (copied && !is_stale) {
		if (result.repaired_count || result.dropped_count || database_has_repaired_pages(source))
			log_error("%s is corrupt: rows repaired in this copy: %zu; rows dropped: %zu; assay serve "
				  "rebuilds the file when it starts",
				  path, result.repaired_count, result.dropped_count);
		*original = source;
		*dropped_count = result.dropped_count;
		return copy;
	}
	database_close(source);
	database_close(copy);
	return is_stale ? ledger_file_copy(path, coin, original, version, dropped_count, error) : nullptr;
}
