/* The findings of `assay check`, and their two output formats. docs/blocks.md describes them. Main thread only. */
#ifndef ASSAY_CLI_CHECK_REPORT_H
#define ASSAY_CLI_CHECK_REPORT_H

#include <jansson.h>

#include "base/error.h"

enum check_result { CHECK_OK, CHECK_WARNING, CHECK_FAILED }; /* in order of severity */

struct check_report {
	json_t *root;                         /* the JSON output, which owns the arrays */
	json_t *checks, *outputs, *coinbases; /* arrays of objects */
	json_t *unproven;                     /* an array of strings */
	enum check_result worst_result;

	/* For the text output. The strings are borrowed. */
	const char *ticker;
	unsigned decimals;
	const char *conclusion; /* printed unless a check has failed or a claim is unproven */
	bool pays_finder;
};

void check_report_init(struct check_report *report);
void check_report_clear(struct check_report *report);

PRINTF_LIKE(4, 5)
void check_report_add(struct check_report *report, enum check_result result, const char *part, const char *format, ...);

/* Adds a warning with the reason that `claim` is unproven, and names `claim` in the conclusion. `claim` is a clause
 * such as "that a block would be valid". */
PRINTF_LIKE(4, 5)
void check_report_add_unproven(struct check_report *report, const char *part, const char *claim, const char *format,
			       ...);

void check_report_print(const struct check_report *report);

/* Prints one line. `error` is why the check could not be completed, or null. */
void check_report_print_json(struct check_report *report, const struct error *error);

#endif
