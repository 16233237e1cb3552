/* Verifies the shares in a log of one Stratum V1 connection, with both directions, or in ckpool's share log. A line has
 * at most one message, after any prefix; other lines are ignored. Results go to standard output. Not thread-safe. */
#ifndef ASSAY_AUDIT_STRATUM_LOG_H
#define ASSAY_AUDIT_STRATUM_LOG_H

#include "audit/input_window.h"
#include "audit/verify_line.h"
#include "hashes/algorithm.h"

struct stratum_log *stratum_log_create(struct verify_session *session, const struct algorithm *algorithm);
void stratum_log_free(struct stratum_log *log);

void stratum_log_read(struct stratum_log *log, struct input_window *input); /* consumes its complete lines */

#endif
