#include "http/http_listener.h"

#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/timer.h"
#include "net/descriptors.h"
#include "net/listener.h"

enum {
	HEADER_BYTES_MAX = 16384,
	READ_AHEAD_BYTES_MAX = 65536,
	SEND_BUFFER_BYTES = 131072, /* bounds the kernel memory, and the work, for a client that does not read */
	IDLE_TIMEOUT_SECONDS = 30,
	SWEEP_INTERVAL_SECONDS = 2,
	BACKLOG = 128
};

static constexpr double ACCEPT_RETRY_SECONDS = 0.02;

/* A reverse proxy opens a connection for each request. In a burst, the later ones wait in the backlog. */
static constexpr double EVICTION_AGE_SECONDS = 0.25;

/* libevent does not report a closed connection, so the listener holds a reference to each and polls its state. */
struct http_listener {
	struct evconnlistener *acceptor; /* owned by the evhttp server */
	struct event *sweep_timer;
	struct bufferevent *connections[HTTP_CONNECTIONS_MAX]; /* oldest first */
	double accept_times[HTTP_CONNECTIONS_MAX];             /* of each connection; monotonic */
	size_t connection_count;
	char address[64];
};

static bool is_connection_closed(struct bufferevent *connection)
{
	void *owner;

	bufferevent_getcb(connection, nullptr, nullptr, nullptr, &owner);
	return !owner;
}

/* Releases the closed connections, and shuts down the `eviction_count` oldest. */
static void sweep_connections(struct http_listener *listener, size_t eviction_count)
{
	size_t kept_count = 0;

	for (size_t i = 0; i < listener->connection_count; i++) {
		if (i < eviction_count)
			shutdown(bufferevent_getfd(listener->connections[i]), SHUT_RDWR);
		if (i < eviction_count || is_connection_closed(listener->connections[i])) {
			bufferevent_decref(listener->connections[i]);
			continue;
		}
		listener->accept_times[kept_count] = listener->accept_times[i];
		listener->connections[kept_count++] = listener->connections[i];
	}
	listener->connection_count = kept_count;
}

static bool is_next_descriptor_reserved(int listening_fd)
{
	int fd = fcntl(listening_fd, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return true;
	close(fd);
	return descriptor_is_reserved(fd, CLIENT_HTTP);
}

/* Allows one accept if a descriptor is available, or else evicts a connection for a client that is waiting. */
static TIMER_CALLBACK(handle_sweep_timer, context)
{
	struct http_listener *listener = context;
	struct pollfd backlog = {.fd = evconnlistener_get_fd(listener->acceptor), .events = POLLIN};
	bool is_full = is_next_descriptor_reserved(backlog.fd);

	sweep_connections(listener, 0);
	if (is_full && listener->connection_count > 1 && poll(&backlog, 1, 0) == 1)
		sweep_connections(listener, 1);
	is_full |= listener->connection_count == HTTP_CONNECTIONS_MAX &&
		   get_monotonic_time() < listener->accept_times[0] + EVICTION_AGE_SECONDS;
	(is_full ? evconnlistener_disable : evconnlistener_enable)(listener->acceptor);
	timer_start(listener->sweep_timer, is_full ? ACCEPT_RETRY_SECONDS : SWEEP_INTERVAL_SECONDS);
}

/* The usual cause is descriptor exhaustion, so an immediate retry would spin. The sweep timer enables accepts again. */
static void handle_accept_error(struct evconnlistener *acceptor, void *)
{
	evconnlistener_disable(acceptor);
}

static struct bufferevent *create_connection(struct event_base *base, void *context)
{
	struct http_listener *listener = context;
	struct bufferevent *connection = check_allocation(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));

	evconnlistener_disable(listener->acceptor); /* or libevent would accept the whole backlog at once */
	timer_start(listener->sweep_timer, 0);
	sweep_connections(listener, 0);
	if (listener->connection_count == HTTP_CONNECTIONS_MAX)
		sweep_connections(listener, 1);
	bufferevent_setwatermark(connection, EV_READ, 0, READ_AHEAD_BYTES_MAX);
	bufferevent_incref(connection);
	listener->accept_times[listener->connection_count] = get_monotonic_time();
	return listener->connections[listener->connection_count++] = connection;
}

struct http_listener *http_listener_create(struct event_base *base, struct evhttp *server,
					   const struct endpoint *endpoint)
{
	struct evconnlistener *acceptor = evconnlistener_new_bind(
		base, nullptr, nullptr, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, BACKLOG,
		(const struct sockaddr *)&endpoint->address, (int)endpoint->size);

	if (!acceptor)
		return nullptr;
	struct http_listener *listener = allocate_array(1, sizeof *listener);

	listener->acceptor = acceptor;
	socket_format_local_address(listener->address, sizeof listener->address, evconnlistener_get_fd(acceptor));
	listener->sweep_timer = timer_create_oneshot(base, handle_sweep_timer, listener);
	timer_start(listener->sweep_timer, 0);
	setsockopt(evconnlistener_get_fd(acceptor), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(evconnlistener_get_fd(acceptor), SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
	evconnlistener_set_error_cb(acceptor, handle_accept_error);
	evhttp_set_bevcb(server, create_connection, listener);
	evhttp_set_max_headers_size(server, HEADER_BYTES_MAX);
	evhttp_set_max_body_size(server, HEADER_BYTES_MAX);
	evhttp_set_timeout(server, IDLE_TIMEOUT_SECONDS);
	check_allocation(evhttp_bind_listener(server, acceptor));
	return listener;
}

void http_listener_free(struct http_listener *listener)
{
	if (!listener)
		return;
	sweep_connections(listener, listener->connection_count);
	event_free(listener->sweep_timer);
	free(listener);
}

const char *http_listener_get_address(const struct http_listener *listener)
{
	return listener->address;
}
