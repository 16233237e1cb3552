/* Network addresses in the settings, which own their memory. Ports are in host byte order, except in a sockaddr. */
#ifndef ASSAY_CONFIG_NETWORK_H
#define ASSAY_CONFIG_NETWORK_H

#include <netinet/in.h>
#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"

/* A parsed URL. A path or a query can be a secret, so the log and the API use only the scheme://host:port form. */
struct url {
	const char *scheme; /* static, in lower case */
	char *host;         /* an IPv6 address has no brackets */
	uint16_t port;
	char *path; /* with the query; at least "/" */
	bool tls;
	char *display_name;    /* scheme://host:port */
	char *user, *password; /* from user:password@, or null; loading moves them to the enclosing struct */
};

/* The SHA-256 digest of a DER certificate. */
struct fingerprint {
	bool is_set;
	uint8_t sha256[32];
};

/* An address to listen on. Port 0 selects an ephemeral port. */
struct endpoint {
	struct sockaddr_storage address;
	socklen_t size;
	char *text;
};

/* IPv4 is stored as IPv4-mapped IPv6, with 96 added to the prefix length. */
struct subnet {
	struct in6_addr address;
	unsigned prefix_bits;
};

struct subnets {
	struct subnet *subnet;
	size_t count;
};

struct in6_addr network_get_address(const struct sockaddr *address); /* IPv4 becomes IPv4-mapped IPv6 */
uint16_t network_get_port(const struct sockaddr_storage *address);
void network_set_port(struct sockaddr_storage *address, uint16_t port);
bool network_is_loopback(const struct sockaddr *address);
bool subnets_contain(const struct subnets *subnets, const struct in6_addr *address);

#endif
