/* The HTTP server's listening socket, with limits that libevent lacks: on the number of connections, on the unread
 * input of each, and on their descriptors (net/descriptors.h). Event loop thread only. */
#ifndef ASSAY_HTTP_HTTP_LISTENER_H
#define ASSAY_HTTP_HTTP_LISTENER_H

#include <event2/http.h>

#include "config/network.h"

enum { HTTP_CONNECTIONS_MAX = 32 }; /* a further connection evicts the oldest, once that is 0.25 s old */

/* Binds `endpoint` and attaches the socket to `server`, which owns it. Returns NULL and sets errno on failure. */
[[nodiscard]] struct http_listener *http_listener_create(struct event_base *base, struct evhttp *server,
							 const struct endpoint *endpoint);
void http_listener_free(struct http_listener *listener); /* after evhttp_free; `listener` may be NULL */

/* Returns host:port as bound, so with the actual port. Valid while `listener` is. */
const char *http_listener_get_address(const struct http_listener *listener);

#endif
