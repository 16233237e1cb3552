/* Adjustments: the operator's changes to money, through `assay admin`. Each transfers a fixed amount of balance between
 * two members, so the balances of a chain still sum to 0. No I/O. */
#ifndef ASSAY_LEDGER_ADJUSTMENT_H
#define ASSAY_LEDGER_ADJUSTMENT_H

#include "base/script.h"

enum adjustment_kind {
	ADJUSTMENT_MOVE,   /* to the member's new address, with its work in the window */
	ADJUSTMENT_SETTLE, /* to the default payee, since the operator has paid the member outside the coinbase */
};

enum { ADJUSTMENT_CHAIN_MAX = 64, ADJUSTMENT_NOTE_MAX = 255 };

/* Every field is stored. A move has one adjustment for the pool's own chain, and one for each other chain on which the
 * member has a balance. */
struct adjustment {
	uint64_t number; /* from 1 */
	double time;     /* Unix seconds */
	enum adjustment_kind kind;
	char chain[ADJUSTMENT_CHAIN_MAX + 1];

	/* The default payee's address and script are empty. */
	char from_address[ADDRESS_MAX + 1], to_address[ADDRESS_MAX + 1];
	struct script from_script, to_script;

	int64_t amount;        /* satoshis; negative for a debt */
	bool is_discarded;     /* by `assay balances discard`, so that `amount` no longer counts */
	uint32_t queue_height; /* the position in the payment queue that goes with the balance */

	uint64_t last_share; /* the number of the last share before it */
	uint64_t last_slice; /* the work of from_script up to this slice is moved; 0 if none is */
	char note[ADJUSTMENT_NOTE_MAX + 1];
};

static inline const char *adjustment_kind_to_string(enum adjustment_kind kind) /* also the stored format */
{
	return kind == ADJUSTMENT_MOVE ? "move" : "settle";
}

#endif
