/* The part of `assay check` for the auxiliary chains. Main thread only. */
#ifndef ASSAY_CLI_CHECK_AUXILIARY_H
#define ASSAY_CLI_CHECK_AUXILIARY_H

#include "cli/check_report.h"
#include "pool/pool.h"

/* Reports whether the chain would get a valid block, and whom that would pay. The caller checks its node. */
void check_auxiliary_block(struct check_report *report, const struct pool *pool, size_t chain_index);

#endif
