/* Writes an audit file, as docs/audit.md defines it, from a ledger that another process or thread may be writing. The
 * file has addresses, and no worker names or IP addresses.
 *
 * Calls block. An export belongs to one thread at a time, never a running event loop's. Its memory is linear in the
 * accounts and slices, and independent of the shares. It holds no lock on the ledger while it writes. */
#ifndef ASSAY_LEDGER_AUDIT_EXPORT_H
#define ASSAY_LEDGER_AUDIT_EXPORT_H

#include <stdio.h>

#include "ledger/store.h"

/* For the block `block_id`, or for the current window if that is nullptr. Does not keep `settings`. Returns nullptr
 * if the ledger cannot be read, or has nothing to audit. Sets `is_absent` to whether the latter is the cause. */
struct audit_export *audit_export_open(const struct store_backend *backend, const struct settings *settings,
				       const struct digest *block_id, bool *is_absent, struct error *error);
void audit_export_close(struct audit_export *export); /* `export` may be nullptr */

/* Call once. After a failure the file has no last line, so `assay audit` rejects it. */
[[nodiscard]] bool audit_export_write(struct audit_export *export, FILE *output, struct error *error);

#endif
