/* The read-only HTTP server: the dashboard, the JSON API, /metrics and /healthz; or the members' pages.
 * docs/api.md lists the resources.
 *
 * It shares the event loop with the miners, so ledger queries and JSON encoding run on other threads.
 * Event loop thread only. */
#ifndef ASSAY_HTTP_HTTP_H
#define ASSAY_HTTP_HTTP_H

#include "config/settings.h"

struct event_base;
struct pool;

/* Binds the socket and logs its URL. `pool` must outlive the server; `settings` is copied. Returns NULL on failure. */
[[nodiscard]] struct http *http_create(struct event_base *base, const struct http_settings *settings,
				       const struct pool *pool, struct error *error);

/* The same for the members' pages, which need no password. Of `settings`, it uses only the proxies. */
[[nodiscard]] struct http *http_create_for_members(struct event_base *base, const struct endpoint *endpoint,
						   const struct http_settings *settings, const struct pool *pool,
						   struct error *error);

void http_free(struct http *http); /* cancels pending ledger queries; `http` may be NULL */

/* Applies the password, hosts and proxies, which must suit the address that is bound. `http` may be NULL. */
void http_reload(struct http *http, const struct http_settings *settings);

#endif
