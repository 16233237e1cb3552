#include "config/authority_key.h"

#include <string.h>

enum { TEXT_LENGTH = 51, VERSION_SIZE = 2, PAYLOAD_SIZE = VERSION_SIZE + sizeof(struct authority_key) };

static const uint8_t version[VERSION_SIZE] = {1, 0};

struct base58_text authority_key_format(const struct authority_key *key)
{
	uint8_t payload[PAYLOAD_SIZE];

	memcpy(payload, version, VERSION_SIZE);
	memcpy(payload + VERSION_SIZE, key->x, sizeof key->x);
	return base58check_encode(payload, sizeof payload);
}

bool authority_key_parse(struct authority_key *key, const char *text, struct error *error)
{
	uint8_t payload[BASE58_PAYLOAD_SIZE_MAX];
	size_t size = base58check_decode(payload, text);

	if (size == sizeof key->x)
		return fail(error,
			    "the authority key is of an obsolete draft of Stratum V2; ask the pool for its current "
			    "key, which starts with 9");
	if (strlen(text) != TEXT_LENGTH)
		return fail(error, "the authority key has %zu characters; expected %d", strlen(text), TEXT_LENGTH);
	if (!size)
		return fail(error, "the authority key's checksum is wrong; copy the key from the pool again");
	if (size != PAYLOAD_SIZE || memcmp(payload, version, VERSION_SIZE) != 0)
		return fail(error, "the authority key has an unknown version; expected a key that starts with 9");
	memcpy(key->x, payload + VERSION_SIZE, sizeof key->x);
	return true;
}
