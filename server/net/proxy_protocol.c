#include "net/proxy_protocol.h"

#include <arpa/inet.h>
#include <string.h>

enum { V1_BYTES_MAX = 107, V1_FIELD_COUNT = 6, V2_PREFIX_BYTES = 16 };
enum { V2_LOCAL = 0x20, V2_PROXY = 0x21, V2_TCP4 = 0x11, V2_TCP6 = 0x21 };

static void map_ipv4(struct in6_addr *address, const void *ipv4)
{
	*address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
	memcpy(address->s6_addr + 12, ipv4, 4);
}

/* The fields are "PROXY", the protocol, the source and destination addresses, and their ports. */
static bool parse_v1_fields(struct in6_addr *client_address, char *line)
{
	const char *fields[V1_FIELD_COUNT];
	struct in_addr ipv4;

	for (int i = 0; i < V1_FIELD_COUNT; i++)
		fields[i] = line ? strsep(&line, " ") : "";
	if (strcmp(fields[1], "UNKNOWN") == 0)
		return true;
	if (line || !*fields[V1_FIELD_COUNT - 1])
		return false;
	if (strcmp(fields[1], "TCP6") == 0)
		return inet_pton(AF_INET6, fields[2], client_address) == 1;
	if (strcmp(fields[1], "TCP4") != 0 || inet_pton(AF_INET, fields[2], &ipv4) != 1)
		return false;
	map_ipv4(client_address, &ipv4);
	return true;
}

static int parse_v1_header(struct in6_addr *client_address, const uint8_t *bytes, size_t size)
{
	const uint8_t *end = memmem(bytes, size < V1_BYTES_MAX ? size : V1_BYTES_MAX, "\r\n", 2);
	char line[V1_BYTES_MAX] = "";

	if (!end)
		return size < V1_BYTES_MAX ? PROXY_INCOMPLETE : PROXY_INVALID;
	memcpy(line, bytes, (size_t)(end - bytes));
	return parse_v1_fields(client_address, line) ? (int)(end - bytes) + 2 : PROXY_INVALID;
}

static int parse_v2_header(struct in6_addr *client_address, const uint8_t *bytes, size_t size)
{
	if (size < V2_PREFIX_BYTES)
		return PROXY_INCOMPLETE;
	int command = bytes[12], protocol = command == V2_PROXY ? bytes[13] : 0,
	    payload_size = bytes[14] << 8 | bytes[15];
	int address_block_size = protocol == V2_TCP4 ? 12 : protocol == V2_TCP6 ? 36 : 0;

	if ((command != V2_LOCAL && command != V2_PROXY) || payload_size < address_block_size ||
	    V2_PREFIX_BYTES + payload_size > PROXY_HEADER_MAX)
		return PROXY_INVALID;
	if (size < V2_PREFIX_BYTES + (size_t)payload_size)
		return PROXY_INCOMPLETE;
	if (protocol == V2_TCP4)
		map_ipv4(client_address, bytes + V2_PREFIX_BYTES);
	else if (protocol == V2_TCP6)
		memcpy(client_address, bytes + V2_PREFIX_BYTES, sizeof *client_address);
	return V2_PREFIX_BYTES + payload_size;
}

static bool is_signature_prefix(const uint8_t *bytes, size_t size, const char *signature, size_t signature_size)
{
	return memcmp(bytes, signature, size < signature_size ? size : signature_size) == 0;
}

int proxy_parse(struct in6_addr *client_address, const uint8_t *bytes, size_t size)
{
	if (is_signature_prefix(bytes, size, "PROXY ", 6))
		return parse_v1_header(client_address, bytes, size);
	if (is_signature_prefix(bytes, size, "\r\n\r\n\0\r\nQUIT\n", 12))
		return parse_v2_header(client_address, bytes, size);
	return PROXY_INVALID;
}
