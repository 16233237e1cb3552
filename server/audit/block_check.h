/* Checks an audited block: its proof of work, that its coinbase is in it, and that this pays what payout/split.h
 * computes from the members' credits and balances. */
#ifndef ASSAY_AUDIT_BLOCK_CHECK_H
#define ASSAY_AUDIT_BLOCK_CHECK_H

#include "audit/audit.h"
#include "config/coin.h"

/* Sets what is paid, marks the mispaid members, and adds the failures. `coin` is the built-in profile that the file
 * names, or nullptr. Call after audit_check_work. */
void audit_check_block(struct audit *audit, const struct coin *coin);

#endif
