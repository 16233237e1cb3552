/* The options of `assay report` that select rows. Main thread only. */
#ifndef ASSAY_CLI_REPORT_FILTER_H
#define ASSAY_CLI_REPORT_FILTER_H

#include "cli/command.h"
#include "ledger/snapshot.h"

/* The kinds of filter that a report supports, as a bit mask. */
enum { FILTER_DATE = 1, FILTER_ADDRESS = 2, FILTER_STATUS = 4, FILTER_CHAIN = 8 };

/* The strings are borrowed from the arguments. */
struct report_filter {
	double start_time, end_time; /* Unix seconds; the end is excluded */
	bool uses_maturity;          /* a block's date is its mature_time */
	const char *address, *chain; /* or nullptr */
	struct script script;        /* of `address`; empty until report_filter_find_member */
	unsigned statuses;           /* a bit mask; 0 selects all */
};

/* Fails if an option is invalid, or is not among the `supported` kinds. */
[[nodiscard]] bool report_filter_parse(struct report_filter *filter, const struct arguments *arguments,
				       unsigned supported, struct error *error);

/* Looks up the script of filter->address in the ledger, so that its other spellings match too. Returns false if the
 * ledger does not have the address. */
bool report_filter_find_member(struct report_filter *filter, struct snapshot *snapshot);

bool report_filter_has_time(const struct report_filter *filter, double time);
bool report_filter_has_member(const struct report_filter *filter, const char *address,
			      const struct script *script); /* `script` may be empty */
bool report_filter_has_payment(const struct report_filter *filter, const struct payment *payment);

/* These two check the chain, the status and the date. */
bool report_filter_has_block(const struct report_filter *filter, const struct ledger_block *block);
bool report_filter_has_adjustment(const struct report_filter *filter, const struct adjustment *adjustment);

#endif
