/* The PROXY protocol, versions 1 and 2: the header in which a load balancer gives its client's address.
 * No I/O; any thread. */
#ifndef ASSAY_NET_PROXY_PROTOCOL_H
#define ASSAY_NET_PROXY_PROTOCOL_H

#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>

enum { PROXY_HEADER_MAX = 1024, PROXY_INCOMPLETE = 0, PROXY_INVALID = -1 };

/* Returns the header's size in bytes, PROXY_INVALID, or PROXY_INCOMPLETE (only if `size` < PROXY_HEADER_MAX).
 * An IPv4 address is mapped. A header with no address, such as a health check's, leaves `client_address` unchanged. */
int proxy_parse(struct in6_addr *client_address, const uint8_t *bytes, size_t size);

#endif
