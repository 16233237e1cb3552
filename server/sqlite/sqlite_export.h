/* The SQLite back end's part of a backup. ledger/store.h has the contracts of `export` and `owns_file`. Any thread but
 * a running event loop's may call them. */
#ifndef ASSAY_SQLITE_SQLITE_EXPORT_H
#define ASSAY_SQLITE_SQLITE_EXPORT_H

#include "config/settings.h"

[[nodiscard]] bool sqlite_export(const struct settings *settings, const char *directory, struct error *error);
bool sqlite_owns_file(const char *name);

#endif
