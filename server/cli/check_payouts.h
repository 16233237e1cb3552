/* The checks of whom a block would pay, whom it would omit, and whether the balances can be trusted. Event loop thread
 * only. */
#ifndef ASSAY_CLI_CHECK_PAYOUTS_H
#define ASSAY_CLI_CHECK_PAYOUTS_H

#include "cli/check_report.h"
#include "pool/pool.h"

/* Also fills report->outputs and report->coinbases. */
void check_payouts(struct check_report *report, const struct pool *pool, const struct pool_status *status);

/* Reports balances on `chain` that are withheld, or that solo mode does not pay. */
void check_balances(struct check_report *report, const struct pool *pool, const char *chain, const struct coin *coin,
		    const struct ledger_scan_status *scan);

/* The caller owns the reference. */
json_t *serialize_output(const struct output_status *output);
json_t *serialize_omitted_member(const struct payment *payment, enum omission_reason reason);

#endif
