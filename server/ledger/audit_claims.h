/* The first lines of an audit file: the terms that applied, the block, and what each member was credited with.
 * docs/audit.md defines the format, which is also stored with each block. No I/O. */
#ifndef ASSAY_LEDGER_AUDIT_CLAIMS_H
#define ASSAY_LEDGER_AUDIT_CLAIMS_H

#include <stdio.h>

#include "chain/job.h"
#include "config/settings.h"
#include "payout/payouts.h"

struct audit_terms {
	enum payout_mode mode;
	double fee_percent, window; /* as in the settings */
	struct window_boundary boundary;
	char default_address[ADDRESS_MAX + 1];
	struct script default_script; /* empty if it is unknown */
};

/* Returns the terms of a split that is made from `payouts` now. */
struct audit_terms get_audit_terms(const struct payout_settings *settings, struct payouts *payouts);

struct block_claims {
	struct digest id;
	uint32_t height;
	const struct header *header;
	const struct share *share; /* that solved it */
	int64_t reward;            /* in satoshis, with the fee */
	const struct payment *fee;
	const struct split_variant *split; /* nullptr if it pays the finder */
};

/* Each returns JSON lines, which the caller frees. `weights` are the window's, without balances. */
char *format_block_claims(const struct coin *coin, const struct audit_terms *terms, const struct block_claims *block);
char *format_window_claims(const struct coin *coin, const struct audit_terms *terms, const struct window_mark *mark,
			   const struct payee_weight *weights, size_t weight_count);

/* Each writes one member of a JSON object, with the comma before it. */
void write_text_member(FILE *output, const char *key, const char *text, size_t length);
void write_hex_member(FILE *output, const char *key, const void *bytes, size_t size);

/* Writes the members PREFIXaddress and PREFIXscript. */
void write_payee_members(FILE *output, const char *prefix, const char *address, const struct script *script);

#endif
