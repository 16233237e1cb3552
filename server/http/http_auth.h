/* HTTP access control. For the operator: the Host header, against DNS rebinding, and the password, with failed attempts
 * rate-limited by client. For the members: a rate limit on all requests. A client is an IPv4 address or an IPv6 /64;
 * behind one of http.proxies, it is taken from X-Forwarded-For. Event loop thread only. */
#ifndef ASSAY_HTTP_HTTP_AUTH_H
#define ASSAY_HTTP_HTTP_AUTH_H

#include "config/settings.h"

struct evkeyvalq;

enum http_auth_result { HTTP_AUTH_ALLOWED, HTTP_AUTH_UNKNOWN_HOST, HTTP_AUTH_BAD_PASSWORD, HTTP_AUTH_RATE_LIMITED };

struct http_auth *http_auth_create(const struct http_settings *settings, bool is_public); /* copies what it needs */
void http_auth_free(struct http_auth *auth);                                              /* `auth` may be NULL */

enum http_auth_result http_auth_check_request(struct http_auth *auth, const struct sockaddr *peer,
					      const struct evkeyvalq *headers);

#endif
