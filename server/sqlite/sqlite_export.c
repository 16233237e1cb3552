#include "sqlite/sqlite_export.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/memory.h"
#include "sqlite/database.h"

enum { ATTEMPTS_MAX = 3 };

/* Repeats the copy if a pool started during it: the ledger of a stopped pool is read without a lock. */
static bool copy_database(const char *copy_path, const char *source_path, struct error *error)
{
	for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
		struct database *database = database_open_read_only(source_path);

		database_execute(database, "VACUUM INTO ?", TEXT(copy_path));
		bool ok = database_check_error(database, error), is_stale = database_is_stale(database);

		database_close(database);
		if (!is_stale)
			return ok;
		unlink(copy_path);
	}
	return fail(error, "%s changed during each of %d attempts to copy it", source_path, ATTEMPTS_MAX);
}

static bool protect_pages(const char *path, struct error *error)
{
	struct database *database = database_open(path, SQLITE_OPEN_READWRITE);

	database_fill_page_checksums(database);
	bool ok = database_check_error(database, error);

	database_close(database);
	return ok;
}

bool sqlite_export(const struct settings *settings, const char *directory, struct error *error)
{
	char *source_path = format_string("%s/ledger.db", settings->data_dir);
	char *copy_path = format_string("%s/ledger.db", directory);
	bool ok = copy_database(copy_path, source_path, error) && protect_pages(copy_path, error);

	free(copy_path);
	free(source_path);
	return ok;
}

bool sqlite_owns_file(const char *name)
{
	return fnmatch("ledger.db?(-wal|-shm|-journal|.new*)", name, FNM_EXTMATCH) == 0;
}
