/* A template's transactions, read directly from the text of its "transactions" array.
 *
 * That array is nearly all of a template, and building jansson's values for it takes several times as long as the
 * download. The scanner reads the forms that nodes write, and leaves every other input to jansson and chain/template.c,
 * which names the invalid field. Any thread may call these functions. */
#ifndef ASSAY_CHAIN_TRANSACTION_LIST_H
#define ASSAY_CHAIN_TRANSACTION_LIST_H

#include "base/bytes.h"
#include "base/error.h"
#include "base/types.h"

#define TEMPLATE_AMOUNT_MAX (INT64_MAX / 4) /* of any amount or total, so that no sum of them overflows */

struct transaction_totals {
	int64_t fees, weight, sigops;
};

/* What one transaction adds to a block. */
struct transaction_record {
	size_t size;
	struct transaction_totals totals;
};

/* A zeroed struct is an empty list. The buffers of an empty list may have capacity. */
struct transaction_list {
	struct bytes data;    /* the serialized transactions */
	struct bytes ids;     /* a struct digest for each, in header order */
	struct bytes records; /* a struct transaction_record for each; only the scanner writes them */
	struct transaction_totals totals;
	bool is_scanned; /* transaction_list_scan has succeeded */

	/* Where transaction_list_scan_prefix found the array, and where its next element starts; or NULL. */
	const char *array_start, *resume_position;
};

/* Reads the complete transactions in the start of a reply that is still arriving. Call it again with the same `reply`
 * and a larger `size` as more arrives. It only guesses where the array is, and reads at most 4 MiB in a call. */
void transaction_list_scan_prefix(struct transaction_list *list, const char *reply, size_t size);

/* Reads the JSON array at `text` into `list`, and returns the position after it. It continues the work of
 * transaction_list_scan_prefix if that guessed `text`, and otherwise discards it. Returns NULL, with `list` empty, if
 * the array is invalid or has an escape sequence, a nested object, or a number that is not a plain integer. */
const char *transaction_list_scan(struct transaction_list *list, const char *text, const char *end);

void transaction_list_clear(struct transaction_list *list); /* frees its buffers and zeroes it */

#endif
