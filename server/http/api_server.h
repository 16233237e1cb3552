/* Serves /api/v1/. A request resolves its address, waits its turn for any query, and is then encoded or streamed.
 *
 * At most HTTP_CONNECTIONS_MAX requests are pending, and each holds a bounded amount of memory. One whose client has
 * disconnected is dropped; a query that is already running finishes. Event loop thread only. */
#ifndef ASSAY_HTTP_API_SERVER_H
#define ASSAY_HTTP_API_SERVER_H

struct event_base;
struct evhttp_request;
struct pool;

/* Borrows `pool`. With `is_public`, each request needs an address, and gets only what that member may see. */
struct api_server *api_server_create(struct event_base *base, const struct pool *pool, bool is_public);

/* Closes the connections of pending requests, so call it before evhttp_free. `server` may be NULL. */
void api_server_free(struct api_server *server);

/* Responds to `request`, now or later. `resource_name` is the part of the path after /api/v1/. */
void api_server_handle_request(struct api_server *server, struct evhttp_request *request, const char *resource_name);

/* The same with the page of the member `address`, which may be empty. */
void api_server_handle_member_page(struct api_server *server, struct evhttp_request *request, const char *address);

#endif
