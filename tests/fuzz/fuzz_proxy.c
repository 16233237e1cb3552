/* Parsing a PROXY header one byte at a time must give the same result as parsing it in one call. */
#include <assert.h>
#include <string.h>

#include "net/proxy_protocol.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct in6_addr expected_address = {}, actual_address = {};
	int expected_result = proxy_parse(&expected_address, data, size), actual_result = PROXY_INCOMPLETE;

	assert(expected_result <= (int)size && expected_result <= PROXY_HEADER_MAX);
	assert(expected_result != PROXY_INCOMPLETE || size < PROXY_HEADER_MAX);
	for (size_t prefix_size = 1; prefix_size <= size && actual_result == PROXY_INCOMPLETE; prefix_size++)
		actual_result = proxy_parse(&actual_address, data, prefix_size);
	assert(actual_result == expected_result);
	assert(expected_result < 0 || memcmp(&expected_address, &actual_address, sizeof expected_address) == 0);
	return 0;
}
