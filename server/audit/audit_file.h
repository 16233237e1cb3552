/* Audits a file that `assay report audit` wrote. Memory is linear in the members, plus what fingerprint_set.h needs. */
#ifndef ASSAY_AUDIT_AUDIT_FILE_H
#define ASSAY_AUDIT_AUDIT_FILE_H

#include "audit/audit.h"
#include "audit/input_window.h"

/* Reads `input` to its end, or to the first line that cannot be understood, which is a failure of the audit. Returns
 * nullptr if it cannot be read, or is no audit file. */
struct audit *audit_file(struct input_window *input, struct error *error);

#endif
