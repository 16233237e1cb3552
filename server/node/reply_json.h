/* Parses a node's JSON reply with bounded time and memory. Any thread may call it.
 *
 * jansson needs about 60 times a small value's size in memory, and fails on an integer outside the range of int64_t. So
 * a first pass counts the values, and turns such an integer into a real number, which matters only if it is used. */
#ifndef ASSAY_NODE_REPLY_JSON_H
#define ASSAY_NODE_REPLY_JSON_H

#include <jansson.h>

#include "chain/transaction_list.h"

/* Returns NULL if `text` is not JSON, has more than `value_count_max` values, or has more than 16 MiB for jansson.
 *
 * If `transactions` is not NULL, it is passed to transaction_list_scan, and the caller clears it. Where
 * transaction_list_scan can read the array result.transactions, it is stored there, counts against neither limit, and
 * is null in the returned value. */
json_t *reply_json_parse(struct transaction_list *transactions, const char *text, size_t size, size_t value_count_max,
			 struct error *error);

#endif
