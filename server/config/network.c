#include "config/network.h"

#include <string.h>

struct in6_addr network_get_address(const struct sockaddr *address)
{
	struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};

	if (address->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *)address)->sin6_addr;
	if (address->sa_family == AF_INET)
		memcpy(mapped.s6_addr + 12, &((const struct sockaddr_in *)address)->sin_addr, 4);
	return mapped;
}

uint16_t network_get_port(const struct sockaddr_storage *address)
{
	return ntohs(address->ss_family == AF_INET6 ? ((const struct sockaddr_in6 *)address)->sin6_port
						    : ((const struct sockaddr_in *)address)->sin_port);
}

void network_set_port(struct sockaddr_storage *address, uint16_t port)
{
	if (address->ss_family == AF_INET6)
		((struct sockaddr_in6 *)address)->sin6_port = htons(port);
	else
		((struct sockaddr_in *)address)->sin_port = htons(port);
}

bool network_is_loopback(const struct sockaddr *address)
{
	struct in6_addr mapped = network_get_address(address);

	return IN6_IS_ADDR_LOOPBACK(&mapped) || (IN6_IS_ADDR_V4MAPPED(&mapped) && mapped.s6_addr[12] == 127);
}

static bool subnet_contains(const struct subnet *subnet, const struct in6_addr *address)
{
	unsigned byte_count = subnet->prefix_bits / 8, bit_count = subnet->prefix_bits % 8;

	return memcmp(subnet->address.s6_addr, address->s6_addr, byte_count) == 0 &&
	       (bit_count == 0 ||
		(subnet->address.s6_addr[byte_count] ^ address->s6_addr[byte_count]) >> (8 - bit_count) == 0);
}

bool subnets_contain(const struct subnets *subnets, const struct in6_addr *address)
{
	for (size_t i = 0; i < subnets->count; i++)
		if (subnet_contains(&subnets->subnet[i], address))
			return true;
	return false;
}
