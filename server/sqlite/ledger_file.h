/* The file ledger.db: its creation, the checks that precede any write, and its replacement when it is corrupt or has
 * been deleted. A new file is built under another name and renamed, so an empty or partial ledger.db is always damage.
 * The caller owns each connection that is returned; nullptr is a failure. Calls block; any thread but a running event
 * loop's may make them. */
#ifndef ASSAY_SQLITE_LEDGER_FILE_H
#define ASSAY_SQLITE_LEDGER_FILE_H

#include "sqlite/database.h"

/* Creates, migrates or repairs the ledger of `coin`. Any other file at `path` is an error, and is not modified. A
 * repair is logged, and preserves the corrupt file under another name. */
struct database *ledger_file_open(const char *path, const char *coin, struct error *error);

/* Opens another connection to a ledger that ledger_file_open has checked. */
struct database *ledger_file_connect(const char *path, struct error *error);

/* Returns a temporary database with the ledger at `path`, except its tables `run` and `history`. Sets `*original` to
 * the read-only connection from which it was copied, `*version` to the version of that, and `*dropped_count` to the
 * number of rows that are corrupt beyond repair. */
struct database *ledger_file_copy(const char *path, const char *coin, struct database **original, int *version,
				  size_t *dropped_count, struct error *error);

/* Writes the contents of `database`, whose file no longer has a name, to a new file at `path`. */
[[nodiscard]] bool ledger_file_restore(struct database *database, const char *path, struct error *error);

#endif
