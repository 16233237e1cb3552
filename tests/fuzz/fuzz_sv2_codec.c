/* Stratum V2 without a server, and so far faster than fuzz_stratum_v2.c. An input with the size of a handshake message
 * goes to the role that receives it. Any other is a frame, which must survive encoding if it decodes. */
#include <assert.h>

#include "base/memory.h"
#include "sv2/message.h"
#include "sv2/noise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_handshake(const uint8_t *data, size_t size)
{
	static const struct secret_key authority = {{1}};
	struct noise_identity identity;
	struct noise_key_pair ephemeral;
	struct noise_session session;
	struct authority_key key;
	struct error error;
	uint8_t response[NOISE_RESPONSE_SIZE];

	if (size == NOISE_REQUEST_SIZE) {
		noise_identity_generate(&identity, &authority, 0, UINT32_MAX);
		noise_respond(&session, response, data, &identity);
		return;
	}
	secret_key_get_public(&authority, key.x);
	noise_key_pair_generate(&ephemeral);
	bool is_complete = noise_complete(&session, &ephemeral, data, &key, 1, &error);

	assert(!is_complete);
}

static void check_round_trip(const uint8_t *frame)
{
	struct sv2_message message = {}, copy = {};
	struct bytes first = {}, second = {};
	struct error error;

	if (!sv2_message_decode(&message, frame, &error) || message.type == SV2_UNKNOWN_MESSAGE)
		return;
	sv2_message_encode(&first, &message);
	bool is_decoded = sv2_message_decode(&copy, first.data, &error);

	sv2_message_encode(&second, &copy);
	assert(is_decoded && bytes_equal(&first, &second));
	bytes_clear(&first);
	bytes_clear(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == NOISE_REQUEST_SIZE || size == NOISE_RESPONSE_SIZE) {
		check_handshake(data, size);
	} else if (size >= SV2_HEADER_SIZE) {
		uint8_t *frame = memcpy(allocate_array(size, 1), data, size);

		store_le32(frame + 2, frame[2] | (uint32_t)(size - SV2_HEADER_SIZE) << 8);
		check_round_trip(frame);
		free(frame);
	}
	return 0;
}
