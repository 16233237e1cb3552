/* The part of `assay check` that reports what is proven of a node's chain and templates, and what is not. */
#ifndef ASSAY_CLI_CHECK_CHAIN_H
#define ASSAY_CLI_CHECK_CHAIN_H

#include "cli/check_report.h"
#include "pool/node_source.h"

/* `node` must be healthy, with its `chain` and `template` set, and serve `coin`. */
void check_chain(struct check_report *report, const struct node_status *node, const struct coin *coin);

#endif
