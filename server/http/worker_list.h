/* The API's workers document, built without delaying shares, and in bounded memory, however many workers there are.
 *
 * A query selects and sorts worker IDs: each event loop iteration examines a bounded number of workers, and a
 * background thread sorts them. The rows are serialized from the live workers only as the client reads them, so a
 * response in progress holds 8 bytes per row. Event loop thread only. */
#ifndef ASSAY_HTTP_WORKER_LIST_H
#define ASSAY_HTTP_WORKER_LIST_H

#include <event2/buffer.h>

#include "http/api.h"

/* The result of a query. Free it with free(). */
struct worker_page {
	size_t match_count;       /* regardless of the query's offset and limit */
	double hashes_per_second; /* of the same workers */

	size_t id_count, next_index, row_count;
	uint64_t ids[];
};

typedef void worker_page_fn(void *context, struct worker_page *page); /* takes ownership of `page` */

struct worker_list *worker_list_create(struct event_base *base, const struct pool *pool); /* borrows `pool` */

/* `list` may be NULL. The callback of a running query is not called. */
void worker_list_free(struct worker_list *list);

/* Calls `complete` in a later loop iteration. One query may run at a time. Copies `query`. */
void worker_list_query(struct worker_list *list, const struct api_query *query, worker_page_fn *complete,
		       void *context);

/* Appends the next part of the JSON array, which is never empty, and returns whether more follows. Omits a worker that
 * has been evicted since the query. Unless `public_keys` is NULL, each row passes through make_json_public. */
bool worker_page_serialize_part(struct worker_page *page, struct evbuffer *output, const struct pool *pool,
				const char *const *public_keys);

#endif
