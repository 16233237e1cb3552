/* Host name resolution by getaddrinfo, so that the system's rules apply (.local names included), each on a thread of
 * its own. Event loop thread only. */
#ifndef ASSAY_NET_RESOLVER_H
#define ASSAY_NET_RESOLVER_H

#include <netdb.h>

struct event_base;

enum { RESOLVED_ADDRESSES_MAX = 4 };

struct resolver_result {
	char addresses[RESOLVED_ADDRESSES_MAX][INET6_ADDRSTRLEN + 16]; /* numeric, with any scope; preferred first */
	size_t count;
	const char *error_message; /* a static string, if `count` is 0 */
};

typedef void resolver_result_fn(void *context, const struct resolver_result *result); /* `result` is borrowed */

struct resolver *resolver_create(struct event_base *base);
void resolver_free(struct resolver *resolver); /* abandons a pending lookup; `resolver` may be NULL */

/* Cancels any pending lookup and starts another. It may call `handle_result` before returning, as it does for a
 * numeric `host`. */
void resolver_look_up(struct resolver *resolver, const char *host, resolver_result_fn *handle_result, void *context);

#endif
