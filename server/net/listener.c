#include "net/listener.h"

#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "net/descriptors.h"
#include "net/proxy_protocol.h"

enum { FIRST_SYSTEMD_FD = 3, BACKLOG = 65535, SEND_BUFFER_BYTES = 65536 };
enum { ACCEPTS_PER_ITERATION = 64, ACCEPT_RETRY_SECONDS = 1 };

/* Listening sockets */

static struct sockaddr_storage get_local_address(int fd)
{
	struct sockaddr_storage address = {};

	getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
	return address;
}

void socket_format_local_address(char *text, size_t capacity, int fd)
{
	struct sockaddr_storage address = get_local_address(fd);
	char host[NI_MAXHOST] = "";

	getnameinfo((struct sockaddr *)&address, sizeof address, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
	char *formatted = format_host_port(host, network_get_port(&address));

	snprintf(text, capacity, "%s", formatted);
	free(formatted);
}

struct host_address get_host_address(void)
{
	struct ifaddrs *interfaces = nullptr;
	struct host_address address = {};

	getifaddrs(&interfaces);
	for (const struct ifaddrs *item = interfaces; item && !*address.text; item = item->ifa_next)
		if (item->ifa_addr && item->ifa_addr->sa_family == AF_INET &&
		    (item->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING)
			getnameinfo(item->ifa_addr, sizeof(struct sockaddr_in), address.text, sizeof address.text,
				    nullptr, 0, NI_NUMERICHOST);
	freeifaddrs(interfaces);
	return address;
}

static void set_socket_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof value);
}

static long get_environment_integer(const char *name)
{
	const char *text = getenv(name);

	return text ? strtol(text, nullptr, 10) : 0;
}

static bool is_socket_in_use(const struct listeners *listeners, int fd)
{
	for (size_t i = 0; i < listeners->count; i++)
		if (listeners->items[i]->fd == fd)
			return true;
	return false;
}

/* Port 0 in `endpoint` matches any port. */
static bool is_bound_to(int fd, const struct endpoint *endpoint)
{
	struct sockaddr_storage local = get_local_address(fd);
	struct in6_addr actual = network_get_address((const struct sockaddr *)&local);
	struct in6_addr expected = network_get_address((const struct sockaddr *)&endpoint->address);
	uint16_t port = network_get_port(&endpoint->address);

	return local.ss_family == endpoint->address.ss_family && IN6_ARE_ADDR_EQUAL(&actual, &expected) &&
	       (!port || port == network_get_port(&local));
}

/* Returns an unused socket from systemd that is bound to `endpoint`, or to any address if it is null; otherwise -1. */
static int find_systemd_socket(const struct listeners *listeners, const struct endpoint *endpoint)
{
	long count = get_environment_integer("LISTEN_PID") == getpid() ? get_environment_integer("LISTEN_FDS") : 0;

	for (int fd = FIRST_SYSTEMD_FD; fd - FIRST_SYSTEMD_FD < count; fd++)
		if (!is_socket_in_use(listeners, fd) && (!endpoint || is_bound_to(fd, endpoint)))
			return fd;
	return -1;
}

static bool has_ipv4_listener(const struct settings *settings, uint16_t port)
{
	for (size_t i = 0; i < settings->listener_count; i++) {
		const struct sockaddr_storage *address = &settings->listeners[i].listen.address;

		if (address->ss_family == AF_INET && network_get_port(address) == port)
			return true;
	}
	return false;
}

static bool bind_socket(struct listener *listener, const struct settings *settings, struct error *error)
{
	const struct endpoint *endpoint = &listener->settings->listen;
	int fd = listener->fd = socket(endpoint->address.ss_family, SOCK_STREAM, 0);

	if (fd >= 0) {
		set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
		if (endpoint->address.ss_family == AF_INET6) /* [::] also takes IPv4, unless another listener does */
			set_socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY,
					  has_ipv4_listener(settings, network_get_port(&endpoint->address)));
		if (bind(fd, (const struct sockaddr *)&endpoint->address, endpoint->size) == 0 &&
		    listen(fd, BACKLOG) == 0)
			return true;
	}
	return fail(error, "cannot listen for miners on %s: %s; %s", endpoint->text, strerror(errno),
		    errno == EADDRINUSE ? "stop the program that has this port, or change \"listen\""
					: "change \"listen\"");
}

/* Accepted sockets inherit the options. */
static void configure_socket(struct listener *listener)
{
	evutil_make_socket_nonblocking(listener->fd);
	evutil_make_socket_closeonexec(listener->fd);
	set_socket_option(listener->fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_socket_option(listener->fd, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES);
	socket_format_local_address(listener->address, sizeof listener->address, listener->fd);
}

static void apply_settings(struct listener *listener, const struct listener_settings *settings)
{
	assert(!settings->tls_certificate == !settings->tls_context);
	listener->own_settings = *settings;
	listener->settings = &listener->own_settings;
	listener->tls = settings->tls_context;
}

static struct listener *create_listener(const struct listener_settings *settings, int fd)
{
	struct listener *listener = allocate_array(1, sizeof *listener);

	listener->fd = fd;
	apply_settings(listener, settings);
	return listener;
}

static void close_socket(struct listener *listener)
{
	if (listener->fd >= 0)
		close(listener->fd);
	listener->fd = -1;
}

static void remove_listener(struct listeners *listeners, struct listener *listener)
{
	close_socket(listener);
	listener->next_removed = listeners->removed;
	listeners->removed = listener;
}

bool listeners_open(struct listeners *listeners, const struct settings *settings, struct error *error)
{
	for (size_t i = 0; i < settings->listener_count; i++, listeners->count++)
		listeners->items[i] = create_listener(&settings->listeners[i],
						      find_systemd_socket(listeners, &settings->listeners[i].listen));
	int unused_fd = listeners->count ? find_systemd_socket(listeners, nullptr) : -1;

	if (unused_fd >= 0) {
		char address[sizeof listeners->items[0]->address];

		socket_format_local_address(address, sizeof address, unused_fd);
		return fail(error,
			    "systemd passed a socket on %s, which is not the \"listen\" of any item in \"stratum\"; "
			    "change that, or ListenStream in the socket unit",
			    address);
	}
	for (size_t i = 0; i < listeners->count; i++) {
		struct listener *listener = listeners->items[i];

		if (listener->fd < 0 && !bind_socket(listener, settings, error))
			return false;
		configure_socket(listener);
	}
	return true;
}

void listeners_close(struct listeners *listeners)
{
	while (listeners->count)
		remove_listener(listeners, listeners->items[--listeners->count]);
	for (struct listener *listener; (listener = listeners->removed); free(listener))
		listeners->removed = listener->next_removed;
}

/* Sets the element of previous->items that has `endpoint`, or only its port, to NULL, and returns it; or NULL. */
static struct listener *take_listener(struct listeners *previous, const struct endpoint *endpoint, bool by_port)
{
	for (size_t i = 0; i < previous->count; i++) {
		struct listener *listener = previous->items[i];
		const struct endpoint *current = listener ? &listener->settings->listen : nullptr;

		if (current && (by_port ? network_get_port(&current->address) == network_get_port(&endpoint->address)
					: current->size == endpoint->size &&
						  memcmp(&current->address, &endpoint->address, current->size) == 0)) {
			previous->items[i] = nullptr;
			return listener;
		}
	}
	return nullptr;
}

static bool reopen_socket(struct listener *listener, const struct settings *settings, json_t *unapplied)
{
	struct error error;

	close_socket(listener);
	if (!bind_socket(listener, settings, &error)) {
		append_unapplied(unapplied, "%s", error.text);
		return false;
	}
	configure_socket(listener);
	return true;
}

/* A removed listener may hold the port, as when 127.0.0.1 becomes 0.0.0.0. That one is returned if the new one cannot
 * be bound. Returns NULL if there is neither. */
static struct listener *add_listener(struct listeners *listeners, struct listeners *previous,
				     const struct listener_settings *added, const struct settings *settings,
				     json_t *unapplied)
{
	struct listener *listener = create_listener(added, -1),
			*replaced = take_listener(previous, &added->listen, true);

	if (replaced)
		close_socket(replaced);
	bool is_bound = reopen_socket(listener, settings, unapplied);

	if (!is_bound) {
		close_socket(listener);
		free(listener);
		if (replaced && reopen_socket(replaced, settings, unapplied))
			return replaced;
	}
	if (replaced)
		remove_listener(listeners, replaced);
	return is_bound ? listener : nullptr;
}

void listeners_reload(struct listeners *listeners, struct settings *settings, json_t *unapplied)
{
	struct listeners previous = *listeners;
	struct listener *matches[LISTENERS_MAX] = {};
	bool has_failed = false;

	for (size_t i = 0; i < settings->listener_count; i++)
		matches[i] = take_listener(&previous, &settings->listeners[i].listen, false);
	listeners->count = 0;
	for (size_t i = 0; i < settings->listener_count; i++) {
		const struct listener_settings *updated = &settings->listeners[i];
		bool is_loaded = !updated->tls_certificate || updated->tls_context;

		if (is_loaded && matches[i])
			apply_settings(matches[i], updated);
		else if (is_loaded)
			matches[i] = add_listener(listeners, &previous, updated, settings, unapplied);
		if (matches[i])
			listeners->items[listeners->count++] = matches[i];
		has_failed |= !matches[i];
	}
	for (size_t i = 0; i < previous.count; i++) {
		if (previous.items[i] && has_failed && listeners->count < LISTENERS_MAX) {
			append_unapplied(unapplied,
					 "the listener %s stays open, because one that may replace it has failed",
					 previous.items[i]->address);
			listeners->items[listeners->count++] = previous.items[i];
		} else if (previous.items[i]) {
			remove_listener(listeners, previous.items[i]);
		}
	}
	settings->listener_count = listeners->count;
	for (size_t i = 0; i < listeners->count; i++)
		settings->listeners[i] = *listeners->items[i]->settings;
}

/* Accepting connections */

struct accept_event {
	struct acceptor *acceptor;
	const struct listener *listener;
	struct event *event;
};

/* A connection from a proxy whose PROXY header is incomplete. */
struct proxy_handshake {
	LIST_ENTRY(proxy_handshake) link;
	struct acceptor *acceptor;
	struct peer peer;
	struct event *event;
	double deadline; /* monotonic seconds */
	size_t header_size;
	uint8_t header[PROXY_HEADER_MAX];
};

struct acceptor {
	struct event_base *base;
	const struct settings *settings;
	acceptor_admit_fn *admit;
	void *context;

	struct accept_event accept_events[LISTENERS_MAX];
	size_t listener_count;
	struct event *resume_timer;
	LIST_HEAD(, proxy_handshake) handshakes;
	size_t connection_count; /* including `handshakes` */
	struct log_limit rejection_log, failure_log;
};

static void format_peer_address(struct peer *peer)
{
	if (IN6_IS_ADDR_V4MAPPED(&peer->address))
		inet_ntop(AF_INET, peer->address.s6_addr + 12, peer->address_text, sizeof peer->address_text);
	else
		inet_ntop(AF_INET6, &peer->address, peer->address_text, sizeof peer->address_text);
}

/* Logs nothing if `reason` is NULL. */
static void reject_peer(struct acceptor *acceptor, struct peer *peer, const char *reason)
{
	format_peer_address(peer);
	if (reason)
		log_warning_limited(&acceptor->rejection_log, "rejected a connection from %s: %s", peer->address_text,
				    reason);
	close(peer->fd);
	acceptor->connection_count--;
}

static void admit_peer(struct acceptor *acceptor, struct peer *peer)
{
	format_peer_address(peer);
	const char *reason = acceptor->admit(acceptor->context, peer);

	if (reason)
		reject_peer(acceptor, peer, *reason ? reason : nullptr);
}

static void free_proxy_handshake(struct proxy_handshake *handshake)
{
	LIST_REMOVE(handshake, link);
	event_free(handshake->event);
	free(handshake);
}

/* Peeks first, so that the bytes after the header stay in the socket. Returns the result of proxy_parse. */
static int read_proxy_header(struct proxy_handshake *handshake)
{
	uint8_t *end = handshake->header + handshake->header_size;
	ssize_t peeked_size = recv(handshake->peer.fd, end, PROXY_HEADER_MAX - handshake->header_size, MSG_PEEK);

	if (peeked_size <= 0)
		return PROXY_INVALID;
	int result =
		proxy_parse(&handshake->peer.address, handshake->header, handshake->header_size + (size_t)peeked_size);
	size_t read_size = result > 0 ? (size_t)result - handshake->header_size : (size_t)peeked_size;

	handshake->header_size += read_size;
	return recv(handshake->peer.fd, end, read_size, 0) == (ssize_t)read_size ? result : PROXY_INVALID;
}

static void handle_proxy_event(evutil_socket_t, short events, void *context)
{
	struct proxy_handshake *handshake = context;
	int result = events & EV_READ ? read_proxy_header(handshake) : PROXY_INCOMPLETE;
	double remaining_seconds = handshake->deadline - get_monotonic_time();

	if (result == PROXY_INCOMPLETE && remaining_seconds > 0) {
		timer_start(handshake->event, remaining_seconds);
		return;
	}
	if (result > 0)
		admit_peer(handshake->acceptor, &handshake->peer);
	else /* a connection that sent nothing is a load balancer's health check */
		reject_peer(handshake->acceptor, &handshake->peer,
			    handshake->header_size ? "the address is in \"proxies\", but sent no valid PROXY header"
						   : nullptr);
	free_proxy_handshake(handshake);
}

static void start_proxy_handshake(struct acceptor *acceptor, const struct peer *peer)
{
	struct proxy_handshake *handshake = allocate_array(1, sizeof *handshake);
	double timeout_seconds = acceptor->settings->limits.login_seconds;

	handshake->acceptor = acceptor;
	handshake->peer = *peer;
	handshake->deadline = get_monotonic_time() + timeout_seconds;
	handshake->event =
		check_allocation(event_new(acceptor->base, peer->fd, EV_READ, handle_proxy_event, handshake));
	timer_start(handshake->event, timeout_seconds);
	LIST_INSERT_HEAD(&acceptor->handshakes, handshake, link);
}

static void handle_new_peer(struct acceptor *acceptor, struct peer *peer)
{
	if (++acceptor->connection_count > acceptor->settings->limits.connections)
		reject_peer(acceptor, peer, "the connection limit is reached; raise \"limits.connections\"");
	else if (descriptor_is_reserved(peer->fd, CLIENT_MINER))
		reject_peer(acceptor, peer,
			    "no more files may be open; raise the hard limit (ulimit -Hn, or LimitNOFILE)");
	else if (subnets_contain(&peer->listener->settings->proxies, &peer->address))
		start_proxy_handshake(acceptor, peer);
	else
		admit_peer(acceptor, peer);
}

static void accept_connections(evutil_socket_t fd, short, void *context)
{
	const struct accept_event *accept_event = context;
	struct acceptor *acceptor = accept_event->acceptor;

	for (int i = 0; i < ACCEPTS_PER_ITERATION; i++) {
		struct sockaddr_storage address;
		struct peer peer = {.listener = accept_event->listener};

		peer.fd = accept4(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address},
				  SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (peer.fd < 0) {
			if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
				return;
			log_warning_limited(&acceptor->failure_log, "cannot accept miners for now: %s",
					    strerror(errno));
			acceptor_pause(acceptor, ACCEPT_RETRY_SECONDS);
			return;
		}
		peer.address = network_get_address((struct sockaddr *)&address);
		handle_new_peer(acceptor, &peer);
	}
}

void acceptor_pause(struct acceptor *acceptor, double seconds)
{
	for (size_t i = 0; i < acceptor->listener_count; i++)
		event_del(acceptor->accept_events[i].event);
	timer_start(acceptor->resume_timer, seconds);
}

void acceptor_resume(struct acceptor *acceptor)
{
	for (size_t i = 0; i < acceptor->listener_count; i++)
		event_add(acceptor->accept_events[i].event, nullptr);
}

static TIMER_CALLBACK(handle_resume_timer, acceptor)
{
	acceptor_resume(acceptor);
}

void acceptor_detach(struct acceptor *acceptor)
{
	while (acceptor->listener_count)
		event_free(acceptor->accept_events[--acceptor->listener_count].event);
}

void acceptor_reload(struct acceptor *acceptor, const struct listeners *listeners, const struct settings *settings)
{
	acceptor->settings = settings;
	acceptor->listener_count = listeners->count;
	for (size_t i = 0; i < listeners->count; i++) {
		struct accept_event *accept_event = &acceptor->accept_events[i];

		*accept_event = (struct accept_event){.acceptor = acceptor, .listener = listeners->items[i]};
		accept_event->event =
			check_allocation(event_new(acceptor->base, accept_event->listener->fd, EV_READ | EV_PERSIST,
						   accept_connections, accept_event));
	}
	acceptor_resume(acceptor);
}

struct acceptor *acceptor_create(struct event_base *base, const struct listeners *listeners,
				 const struct settings *settings, acceptor_admit_fn *admit, void *context)
{
	struct acceptor *acceptor = allocate_array(1, sizeof *acceptor);

	*acceptor = (struct acceptor){.base = base, .admit = admit, .context = context};
	acceptor->resume_timer = timer_create_oneshot(base, handle_resume_timer, acceptor);
	acceptor_reload(acceptor, listeners, settings);
	return acceptor;
}

void acceptor_free(struct acceptor *acceptor)
{
	if (!acceptor)
		return;
	for (struct proxy_handshake *handshake = LIST_FIRST(&acceptor->handshakes), *next; handshake;
	     handshake = next) {
		int fd = handshake->peer.fd;

		next = LIST_NEXT(handshake, link);
		free_proxy_handshake(handshake);
		close(fd);
	}
	acceptor_detach(acceptor);
	event_free(acceptor->resume_timer);
	free(acceptor);
}

void acceptor_release_slot(struct acceptor *acceptor)
{
	if (acceptor)
		acceptor->connection_count--;
}
