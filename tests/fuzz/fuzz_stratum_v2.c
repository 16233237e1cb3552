/* The Stratum V2 server and its channels, through a socket pair. The first byte holds the flags below. The rest is a
 * miner's frames, which are sealed after a real handshake, or else raw bytes. Jobs change meanwhile, and logins and
 * shares complete late. All output must decrypt and decode. */
#include <sys/param.h>
#include <unistd.h>

#include "pool_fixture.h"
#include "sv2/message.h"
#include "sv2/server.h"
#include "sv2/transport.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { SKIPS_HANDSHAKE = 1, SKIPS_SEALING = 2, CHANGES_JOBS = 4, PIPELINES_FRAMES = 8, RAW_CHUNK_SIZE = 32 };

static const struct secret_key authority = {{1}};

struct fuzzed_miner {
	int fd;
	struct transport *transport; /* NULL without a handshake */
	struct bytes received;
};

static void complete_handshake(struct fuzzed_miner *miner)
{
	struct authority_key key;
	struct error error;
	enum transport_status status;

	secret_key_get_public(&authority, key.x);
	miner->transport = noise_transport_create_client(&key);
	while ((status = miner->transport->connect(miner->transport, miner->fd, &error)) == TRANSPORT_NEEDS_READABLE)
		event_base_loop(pool.base, EVLOOP_ONCE);
	assert(status == TRANSPORT_CONNECTED);
}

static void run_server(struct fuzzed_miner *miner)
{
	static char text[TRANSPORT_BUFFER_BYTES];
	struct bytes *received = &miner->received;
	struct error error;
	ssize_t size = 0;

	event_base_loop(pool.base, EVLOOP_NONBLOCK);
	complete_requests();
	while (miner->transport && (size = miner->transport->read(miner->transport, miner->fd, text, &error)) > 0)
		bytes_append(received, text, (size_t)size);
	assert(size != TRANSPORT_FAILED);
	for (size_t frame_size; (frame_size = sv2_find_frame((char *)received->data, received->size));) {
		struct sv2_message message;
		bool is_decoded = sv2_message_decode(&message, received->data, &error);

		assert(is_decoded && message.type != SV2_UNKNOWN_MESSAGE);
		transport_remove_prefix(received, frame_size);
	}
}

/* Sends the first frame of `data`, with its stated size cut to what is there. Returns the bytes consumed. */
static size_t send_frame(const struct fuzzed_miner *miner, const uint8_t *data, size_t size)
{
	struct error error;

	if (size < SV2_HEADER_SIZE)
		return size;
	size_t payload_size = MIN(sv2_header_get_payload_size(data), MIN(size - SV2_HEADER_SIZE, SV2_PAYLOAD_MAX));
	size_t frame_size = SV2_HEADER_SIZE + payload_size;
	uint8_t *frame = memcpy(allocate_array(frame_size, 1), data, frame_size);

	store_le32(frame + 2, frame[2] | (uint32_t)payload_size << 8);
	miner->transport->write(miner->transport, miner->fd, frame, frame_size, &error);
	free(frame);
	return frame_size;
}

static void feed_input(struct fuzzed_miner *miner, uint8_t flags, const uint8_t *data, const uint8_t *end)
{
	uint32_t job_number = 1;

	broadcast_job(job_number);
	if (!(flags & SKIPS_HANDSHAKE))
		complete_handshake(miner);
	for (unsigned step = 1; data < end; step++) {
		size_t size = (size_t)(end - data);

		if (!miner->transport || flags & SKIPS_SEALING)
			send(miner->fd, data, size = MIN(size, RAW_CHUNK_SIZE), MSG_NOSIGNAL);
		else
			size = send_frame(miner, data, size);
		data += size;
		if (flags & CHANGES_JOBS)
			broadcast_job(++job_number);
		if (!(flags & PIPELINES_FRAMES) || step % 4 == 0)
			run_server(miner);
	}
	for (int i = 0; i < 4; i++)
		run_server(miner);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fds[2];

	if (size == 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) != 0)
		return 0;
	struct session_group_params params = start_pool();
	struct session_group *server = sv2_server_create(&params, &authority);
	struct fuzzed_miner miner = {.fd = fds[1]};

	admit_miner(server, fds[0]);
	feed_input(&miner, *data, data + 1, data + size);
	stop_pool(server);
	if (miner.transport)
		miner.transport->close(miner.transport);
	bytes_clear(&miner.received);
	close(miner.fd);
	return 0;
}
