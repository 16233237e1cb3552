/* HTTP POST to one URL, on libevent's client. Event loop thread only.
 *
 * Each request has its own connection, so none waits behind another, and none is sent on a kept-alive connection that
 * the server has closed. A host's addresses are tried in order while connections are refused. They are looked up
 * again every minute and after each request that gets no response; only the first request waits for a lookup. */
#ifndef ASSAY_NET_HTTP_CLIENT_H
#define ASSAY_NET_HTTP_CLIENT_H

#include <event2/buffer.h>

#include "config/network.h"

struct event_base;

struct http_response {
	int status;                /* the final HTTP status code, or 0 if there was no response */
	const char *error_message; /* a static string, if `status` is 0 */
	bool timed_out;
	bool is_truncated;          /* the body exceeds response_bytes_max, so `body` has only part of it, or none */
	double retry_after_seconds; /* from Retry-After, or until an exhausted X-RateLimit is reset; otherwise 0 */
	struct evbuffer *body, *request_body; /* borrowed; the handler may drain them */
};

/* The strings are copied. */
struct http_request_params {
	const char *content_type;
	const char *authorization; /* the Authorization header's value, or NULL */
	struct evbuffer *body;     /* drained by http_client_post */
	double timeout_seconds;    /* for name resolution, connection and response together */
	size_t response_bytes_max;
	bool is_urgent; /* it may use base/descriptor_reserve.h, and it starts a name lookup in case the host has moved
			 */

	/* Called exactly once unless the request is cancelled, and never from inside http_client_post. */
	void (*handle_response)(void *context, struct http_response *response);
	void *context;

	/* Unless NULL, it may be called as a body of known length arrives, with the part received so far. `data` does
	 * not move, even in the response. Each new body starts with a call whose `size` is 0. It must not cancel the
	 * request. */
	void (*handle_partial_body)(void *context, const char *data, size_t size);
};

/* Returns the Authorization header's value for "user:password". The caller frees it. */
char *http_format_basic_authorization(const char *credentials);

struct http_client *http_client_create(struct event_base *base, const struct url *url); /* copies `url` */
void http_client_free(struct http_client *client); /* cancels its requests; `client` may be NULL */

/* The client owns the result, which is valid until its handler is called or it is cancelled. */
struct http_request *http_client_post(struct http_client *client, const struct http_request_params *params);
void http_request_cancel(struct http_request *request);

#endif
