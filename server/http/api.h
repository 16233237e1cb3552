/* The JSON API's documents; docs/api.md describes them. The workers document is in worker_list.h.
 *
 * Each api_serialize_* function returns a new reference, and reads only memory. Event loop thread only. */
#ifndef ASSAY_HTTP_API_H
#define ASSAY_HTTP_API_H

#include <jansson.h>

#include "http/api_query.h"
#include "pool/pool.h"

/* In api_status.c. */
json_t *api_serialize_status(const struct pool *pool, const struct api_query *query);
json_t *api_serialize_address(const struct pool *pool, const struct api_query *query);
json_t *api_serialize_history(const struct pool *pool, const struct api_query *query, const struct history *history);

/* In api_payouts.c. */
json_t *api_serialize_coinbase(const struct pool *pool, const struct api_query *query);
json_t *api_serialize_window(const struct pool *pool, const struct api_query *query);
json_t *api_serialize_omitted(const struct pool *pool, const struct api_query *query);
json_t *api_serialize_adjustments(const struct pool *pool, const struct api_query *query);
json_t *api_serialize_blocks(const struct listed_block *blocks, size_t block_count);

/* `chains` has the parent chain, and then each auxiliary chain of the settings. */
json_t *api_serialize_chains(const struct pool *pool, const struct api_query *query, const struct chain_totals *chains,
			     size_t chain_count);

#endif
