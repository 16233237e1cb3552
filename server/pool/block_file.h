/* The file of a found block, in format 1.
 *
 * It has two lines: a JSON object of metadata, and the JSON parameters of the RPC call that submits the block. The
 * object's first member, "sha256", covers the rest of its line, and "params_sha256" covers the second line, so that
 * damage to one line does not cost the other. Both are optional. Any thread may call these functions. */
#ifndef ASSAY_POOL_BLOCK_FILE_H
#define ASSAY_POOL_BLOCK_FILE_H

#include <stdio.h>

#include "ledger/ledger.h"

/* It owns its strings and `payments`. */
struct found_block {
	char *chain, *worker;
	struct digest id, prevhash; /* in header order */
	uint32_t height;
	double time; /* Unix seconds */
	struct payment *payments;
	size_t payment_count;
	struct window_mark mark;
	struct digest coinbase_txid; /* zero if it is unknown */
	double difficulty;           /* the chain's, on the scale of share difficulty; 0 if it is unknown */
	char *params;                /* the payload: a serialized JSON array for its submit method */
};

/* Returns "submitblock" for a whole block, and "submitauxblock" for the ID and AuxPoW of one that the node has built.
 */
const char *payload_get_method(const char *params);

void found_block_clear(struct found_block *block); /* frees the members and zeroes `block` */

/* Returns the row of `block` as BLOCK_PENDING. It borrows the block's strings. */
struct ledger_block found_block_make_row(const struct found_block *block);

char *block_file_format(const struct found_block *block); /* the caller frees the text */

/* Reads the intact parts of `file` into the zeroed `block`. If the metadata is damaged or in another format, every
 * member but `params` stays zero. If the payload is damaged, `params` stays NULL. The caller checks ferror. */
void block_file_read(struct found_block *block, FILE *file);

#endif
