/* The SQLite back end of the ledger store: the file ledger.db in data_dir, in WAL mode. Each connection belongs to one
 * thread at a time, as ledger/store.h requires. */
#ifndef ASSAY_SQLITE_SQLITE_STORE_H
#define ASSAY_SQLITE_SQLITE_STORE_H

#include "ledger/store.h"

extern const struct store_backend sqlite_backend;

#endif
