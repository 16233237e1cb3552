/* Stratum V2's message codec, and both ends of the Noise transport over a socket pair. */
#include "tests/unit/support/check.h"

#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "sv2/message.h"
#include "sv2/responder.h"
#include "sv2/transport.h"

static const struct secret_key authority = {{7}};

/* Messages. The system tests check every one that the server uses against an independent codec. */

static bool decode_hex(struct sv2_message *message, struct bytes *frame, const char *hex)
{
	struct error error;

	frame->size = 0;
	assert_true(bytes_append_hex(frame, hex));
	assert_int_equal(sv2_find_frame((char *)frame->data, frame->size - 1), 0);
	assert_int_equal(sv2_find_frame((char *)frame->data, frame->size), frame->size);
	return sv2_message_decode(message, frame->data, &error);
}

#define ZERO_TARGET_HEX "0000000000000000000000000000000000000000000000000000000000000000"

TEST(decoding_tolerates_older_and_newer_peers)
{
	struct sv2_message message = {.group_id = 9};
	struct bytes frame = {};

	assert_true(decode_hex(&message, &frame, "0000142d00000100000002000000" ZERO_TARGET_HEX "080002abcd"));
	assert_true(message.channel_id == 2 && message.extranonce_size == 8 && message.group_id == 0);
	assert_true(decode_hex(&message, &frame, "0080180800000500000001780102"));
	assert_true(message.type == SV2_CLOSE_CHANNEL && message.channel_id == 5 && message.code.size == 1);
	assert_true(decode_hex(&message, &frame, "0100180100007f"));
	assert_int_equal(message.type, SV2_UNKNOWN_MESSAGE);
	assert_false(decode_hex(&message, &frame, "008018060000050000000278"));
	bytes_clear(&frame);
}

TEST(every_truncation_of_a_job_is_rejected)
{
	static const struct digest path[2] = {{{1}}, {{2}}};
	struct sv2_message decoded;
	struct bytes frame = {};
	struct error error;

	sv2_message_encode(&frame, &(struct sv2_message){SV2_NEW_EXTENDED_JOB, .has_ntime = true, .ntime = 77,
							 .merkle_path = {path, sizeof path},
							 .coinbase_prefix = sv2_span_from_text("prefix"),
							 .coinbase_suffix = sv2_span_from_text("suffix")});
	assert_success(sv2_message_decode(&decoded, frame.data, &error));
	assert_true(decoded.ntime == 77 && decoded.merkle_path.size == sizeof path);
	assert_memory_equal(decoded.coinbase_suffix.data, "suffix", decoded.coinbase_suffix.size);
	for (size_t size = 0; size < frame.size - SV2_HEADER_SIZE; size++) {
		frame.data[3] = (uint8_t)size;
		assert_false(sv2_message_decode(&decoded, frame.data, &error));
	}
	bytes_clear(&frame);
}

/* The transport. */

static _Atomic double clock_offset_seconds;

static double get_server_time(void)
{
	return get_wall_time() + clock_offset_seconds;
}

struct transport_pair {
	struct event_base *base;
	struct responder *responder;
	struct transport *client, *server;
	int client_fd, server_fd;
};

static int create_pair(void **state)
{
	struct transport_pair *pair = *state = allocate_array(1, sizeof *pair);

	pair->base = event_base_new();
	pair->responder = responder_create(pair->base, &authority, get_server_time);
	return 0;
}

static void disconnect_pair(struct transport_pair *pair)
{
	if (!pair->client)
		return;
	pair->client->close(pair->client);
	pair->server->close(pair->server);
	close(pair->client_fd);
	close(pair->server_fd);
}

static int free_pair(void **state)
{
	struct transport_pair *pair = *state;

	disconnect_pair(pair);
	responder_free(pair->responder);
	event_base_free(pair->base);
	free(pair);
	return 0;
}

static char buffer[TRANSPORT_BUFFER_BYTES];

static enum transport_status connect_pair(struct transport_pair *pair)
{
	struct authority_key key;
	struct error error;
	enum transport_status status;
	int fds[2];

	disconnect_pair(pair);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
	secret_key_get_public(&authority, key.x);
	pair->client = noise_transport_create_client(&key);
	pair->server = noise_transport_create_server(pair->responder, SV2_PAYLOAD_MAX);
	pair->client_fd = fds[0];
	pair->server_fd = fds[1];
	while ((status = pair->client->connect(pair->client, pair->client_fd, &error)) == TRANSPORT_NEEDS_READABLE) {
		assert_int_equal(pair->server->read(pair->server, pair->server_fd, buffer, &error),
				 TRANSPORT_NEEDS_READABLE);
		event_base_loop(pair->base, EVLOOP_ONCE);
	}
	return status;
}

TEST(certificate_follows_the_servers_clock_and_tolerates_a_time_zone)
{
	static const struct {
		double offset_hours;
		enum transport_status expected;
	} steps[] = {{-25, TRANSPORT_FAILED},   {0, TRANSPORT_CONNECTED},   {25, TRANSPORT_FAILED},
		     {14, TRANSPORT_CONNECTED}, {-14, TRANSPORT_CONNECTED}, {0, TRANSPORT_CONNECTED}};

	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		clock_offset_seconds = 3600 * steps[i].offset_hours;
		assert_int_equal(connect_pair(*state), steps[i].expected);
	}
}

static void append_random_frames(struct bytes *frames, size_t count)
{
	static const uint32_t size_limits[] = {1, 100, 3000, SV2_PAYLOAD_MAX + 1};

	for (size_t i = 0; i < count; i++) {
		uint32_t size =
			i ? (uint32_t)get_random_below(size_limits[i % COUNT_OF(size_limits)]) : SV2_PAYLOAD_MAX;
		uint8_t *frame = bytes_extend(frames, SV2_HEADER_SIZE + size);

		fill_random_bytes(frame, SV2_HEADER_SIZE + size);
		store_le32(frame + 2, size << 8);
	}
}

TEST(frames_arrive_intact_through_partial_writes)
{
	struct transport_pair *pair = *state;
	struct bytes sent = {}, received = {};
	struct error error;
	size_t blocked_count = 0;

	assert_int_equal(connect_pair(pair), TRANSPORT_CONNECTED);
	setsockopt(pair->server_fd, SOL_SOCKET, SO_SNDBUF, &(int){2000}, sizeof(int));
	append_random_frames(&sent, 200);
	for (size_t offset = 0; received.size < sent.size;) {
		ssize_t size = offset == sent.size
				       ? 0
				       : pair->server->write(pair->server, pair->server_fd, sent.data + offset,
							     sent.size - offset, &error);

		assert_true(size >= 0 || size == TRANSPORT_NEEDS_WRITABLE);
		offset += size > 0 ? (size_t)size : 0;
		blocked_count += size < 0;
		size = get_random_below(2) ? 0 : pair->client->read(pair->client, pair->client_fd, buffer, &error);
		assert_true(size >= 0 || size == TRANSPORT_NEEDS_READABLE);
		bytes_append(&received, buffer, size > 0 ? (size_t)size : 0);
	}
	assert_true(blocked_count && bytes_equal(&sent, &received));
	bytes_clear(&sent);
	bytes_clear(&received);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(decoding_tolerates_older_and_newer_peers),
		cmocka_unit_test(every_truncation_of_a_job_is_rejected),
		cmocka_unit_test(certificate_follows_the_servers_clock_and_tolerates_a_time_zone),
		cmocka_unit_test(frames_arrive_intact_through_partial_writes),
	};

	return cmocka_run_group_tests(tests, create_pair, free_pair);
}
