/* `assay report audit`. */
#ifndef ASSAY_CLI_REPORT_AUDIT_H
#define ASSAY_CLI_REPORT_AUDIT_H

#include "base/error.h"

/* Prints the audit file of the block `block_hash`, or of the current window if that is nullptr. */
[[nodiscard]] bool print_audit_report(const char *settings_path, const char *block_hash, struct error *error);

#endif
