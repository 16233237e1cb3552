/* null_pool PORT: a minimal Stratum V1 server. It answers every request with "true" and validates nothing, so its
 * throughput is the upper bound that the kernel's TCP stack sets for any pool on the same machine.
 *
 * It listens on 127.0.0.1 and assumes that each read returns whole lines, as stratum_load sends them. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static constexpr int INPUT_MAX = 1 << 17;
static constexpr int EVENTS_MAX = 256;

static const char job_messages[] = "{\"id\":null,\"method\":\"mining.set_difficulty\",\"params\":[1]}\n"
				   "{\"id\":null,\"method\":\"mining.notify\",\"params\":[\"1\","
				   "\"0000000000000000000000000000000000000000000000000000000000000000\","
				   "\"00\",\"00\",[],\"20000000\",\"17023a04\",\"6b38c61f\",true]}\n";

static char *append_reply(char *output, const char *line)
{
	const char *id = strchr(line, ':');

	if (!id++)
		return output;
	if (strstr(line, "mining.subscribe"))
		return stpcpy(output, "{\"id\":1,\"result\":[[],\"00000000\",8],\"error\":null}\n");
	output = mempcpy(stpcpy(output, "{\"id\":"), id, strcspn(id, ",}"));
	output = stpcpy(output, ",\"result\":true,\"error\":null}\n");
	return strstr(line, "mining.authorize") ? stpcpy(output, job_messages) : output;
}

static void handle_readable(int fd)
{
	static char input[INPUT_MAX], output[16 * INPUT_MAX];
	ssize_t size = read(fd, input, sizeof input - 1);
	char *end = output, *remaining = input, *line;

	if (size > 0) {
		input[size] = '\0';
		while ((line = strsep(&remaining, "\n")) && *line)
			end = append_reply(end, line);
	}
	if (size <= 0 || write(fd, output, (size_t)(end - output)) < 0)
		close(fd);
}

static void add_to_epoll(int epoll_fd, int fd)
{
	epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: null_pool PORT");
	struct sockaddr_in address = {AF_INET, htons((uint16_t)strtol(argv[1], nullptr, 10)),
				      .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int enabled = 1, listen_fd = socket(AF_INET, SOCK_STREAM, 0), epoll_fd = epoll_create1(0);
	struct epoll_event events[EVENTS_MAX];

	setsockopt(listen_fd, SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof enabled);
	setsockopt(listen_fd, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
	if (listen_fd < 0 || bind(listen_fd, (struct sockaddr *)&address, sizeof address) != 0 ||
	    listen(listen_fd, SOMAXCONN) != 0)
		err(1, "listen");
	add_to_epoll(epoll_fd, listen_fd);
	for (;;) {
		for (int i = 0, count = epoll_wait(epoll_fd, events, EVENTS_MAX, -1); i < count; i++) {
			if (events[i].data.fd == listen_fd)
				add_to_epoll(epoll_fd, accept(listen_fd, nullptr, nullptr));
			else
				handle_readable(events[i].data.fd);
		}
	}
}
