/* The JSON API's query strings; docs/api.md describes them. Any thread. */
#ifndef ASSAY_HTTP_API_QUERY_H
#define ASSAY_HTTP_API_QUERY_H

#include "mining/workers.h"
#include "pool/auth.h"

enum worker_order {
	ORDER_BY_NAME,
	ORDER_BY_HASHRATE,
	ORDER_BY_LAST_SHARE,
	ORDER_BY_REJECTION_TIME,
	ORDER_BY_ACCEPTED,
	ORDER_BY_REJECTED,
	ORDER_BY_BEST_DIFFICULTY,
	ORDER_BY_LABEL,
};

enum sort_direction { SORT_ASCENDING, SORT_DESCENDING, SORT_DEFAULT };

/* Each document uses the parameters that apply to it. */
struct api_query {
	struct member_filter member; /* `address` is empty if absent, and `script` unless the node has validated it */
	enum payee_status member_status;
	char address_error_message[256]; /* why a login with the address would be refused, or empty */

	char search[WORKER_NAME_MAX + 1], label[WORKER_NAME_MAX + 1]; /* empty if absent */
	unsigned state_mask;                                          /* a bit for each worker_state; 0 for all */
	size_t offset;
	size_t limit; /* SIZE_MAX if absent */
	enum worker_order sort;
	enum sort_direction direction;
	enum history_span span;
	bool has_block_id;
	struct digest block_id;
};

/* `text` is the URL's query string, or NULL. Unknown parameters are ignored. */
[[nodiscard]] bool api_parse_query(struct api_query *query, const char *text, struct error *error);

const struct member_filter *api_get_member(const struct api_query *query); /* NULL if the query has no address */

/* Returns `query->limit`, capped for a list that is serialized on the event loop. */
size_t api_get_row_limit(const struct api_query *query);

#endif
