/* The Stratum V1 server and its channels, through a socket pair. The first byte selects the dialect and the read size;
 * the rest is a miner's input. Jobs change meanwhile, and logins and shares complete late. Every line of output must be
 * a JSON message. */
#include <unistd.h>

#include "pool_fixture.h"
#include "sv1/codec.h"
#include "sv1/server.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_output(struct bytes *output, int fd)
{
	char text[4096];

	for (ssize_t size; (size = read(fd, text, sizeof text)) > 0;)
		bytes_append(output, text, (size_t)size);
	for (size_t line_size; output->size && (line_size = frame_line((char *)output->data, output->size));) {
		json_t *message = json_loadb((char *)output->data, line_size, 0, nullptr);

		assert(json_object_get(message, "id"));
		json_decref(message);
		output->size -= line_size;
		memmove(output->data, output->data + line_size, output->size);
	}
}

static void feed_input(int fd, const uint8_t *data, size_t size)
{
	size_t chunk_size = 16U << (*data / 2 % 8);
	struct bytes output = {};
	uint32_t job_number = 0;

	for (size_t offset = 1; offset < size + 4 * chunk_size; offset += chunk_size) {
		if (offset == 1 || *data & 16)
			broadcast_job(++job_number);
		if (offset < size)
			send(fd, data + offset, size - offset < chunk_size ? size - offset : chunk_size, MSG_NOSIGNAL);
		event_base_loop(pool.base, EVLOOP_NONBLOCK);
		complete_requests();
		check_output(&output, fd);
	}
	bytes_clear(&output);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fds[2];

	if (size == 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) != 0)
		return 0;
	coin.dialect = *data % 2;
	struct session_group_params params = start_pool();
	struct session_group *server = sv1_server_create(&params);

	admit_miner(server, fds[0]);
	feed_input(fds[1], data, size);
	stop_pool(server);
	close(fds[1]);
	return 0;
}
