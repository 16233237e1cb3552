/* Compares each member's credit with the work that its shares prove. docs/audit.md explains the statistics. */
#ifndef ASSAY_AUDIT_WORK_CHECK_H
#define ASSAY_AUDIT_WORK_CHECK_H

#include "audit/audit.h"

/* The probability, in percent, that an honest member's proven work is within its margin of its credit. */
static constexpr double AUDIT_CONFIDENCE_PERCENT = 99.9;

/* Sets each member's result, and adds the failures. Call after the last share. */
void audit_check_work(struct audit *audit);

/* Returns the margin as a fraction of the member's credit; 0 if every share is in the file. */
double get_member_margin(const struct audited_member *member);

#endif
