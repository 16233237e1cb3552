/* The ledger's tables: their definition and migrations, and checks and copies of their contents.
 *
 * Each function that takes a `struct error` includes the sticky errors of its connections. Calls block, and run on the
 * thread that owns those connections. */
#ifndef ASSAY_SQLITE_SCHEMA_H
#define ASSAY_SQLITE_SCHEMA_H

#include "sqlite/database.h"

enum { SCHEMA_VERSION = 2, FIRST_CHECKSUM_VERSION = 2 };

/* Fails unless `database` is a ledger of a version from 1 to SCHEMA_VERSION. */
[[nodiscard]] bool schema_read_version(struct database *database, int *version, struct error *error);

[[nodiscard]] bool schema_check_coin(struct database *database, const char *coin, struct error *error);

/* Makes the empty `database` a ledger of `coin`. */
void schema_create(struct database *database, const char *coin);

/* Creates the triggers and views of row_checksum.h, once for each connection to a ledger of SCHEMA_VERSION. */
void schema_protect_tables(struct database *database);

/* Reads the whole file: its structure, its indexes and every checksum. */
[[nodiscard]] bool schema_verify(struct database *database, int version, struct error *error);

struct copy_result {
	size_t repaired_count, dropped_count; /* corrupt rows */
};

/* Copies one snapshot of `source`, whose version is `version`, to the empty `target`, and migrates it. Repairs or drops
 * corrupt rows, and logs each that it drops; if balances depend on one, sets the checkpoint's `has_gap`. Unless
 * `is_complete`, omits the tables `run` and `history`; otherwise `source` must be writable, but is not changed. */
[[nodiscard]] bool schema_copy(struct database *target, struct database *source, int version, bool is_complete,
			       struct copy_result *result, struct error *error);

#endif
