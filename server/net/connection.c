#include "net/connection.h"

#include <errno.h>
#include <event2/event.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "base/thread_group.h"
#include "base/timer.h"

enum {
	PARALLEL_WRITES_MIN = 32, /* fewer writes finish before another thread wakes */
	SENDER_THREADS_MAX = 4,   /* more would wait for the event loop to serialize the messages */
};

/* Submitting a block takes about ten loop iterations, each of which this may prolong. */
static constexpr double HANDSHAKE_SECONDS_PER_ITERATION = 0.001;

/* The unwritten part, [start, end), of one connection's bytes in the group's output. */
struct pending_write {
	struct connection *connection;
	size_t start, end;
};

const char connection_error_too_long[] = "a message is too long";

static void handle_socket_event(evutil_socket_t, short events, void *context);

static bool is_reading(const struct connection *connection)
{
	size_t limit = connection->group->unsent_bytes_max;

	return !connection->paused && !connection->stopped &&
	       connection->unsent.size < (limit ? limit : DEFAULT_UNSENT_BYTES_MAX);
}

static int get_required_events(const struct connection *connection)
{
	if (connection->is_handshake_queued)
		return 0;
	if (connection->connecting)
		return connection->stopped ? 0 : connection->needs_writable ? EV_WRITE : EV_READ;
	int events = connection->unsent.size ? EV_WRITE : 0;

	return is_reading(connection) ? events | EV_READ | (connection->needs_writable ? EV_WRITE : 0) : events;
}

static void update_watched_events(struct connection *connection)
{
	short events = (short)get_required_events(connection);

	if (events == connection->watched_events)
		return;
	connection->watched_events = events;
	event_del(connection->event);
	event_assign(connection->event, connection->group->base, connection->fd, (short)(events | EV_PERSIST),
		     handle_socket_event, connection);
	if (events)
		event_add(connection->event, nullptr);
}

/* Output */

/* Returns the number of bytes consumed. A failed write discards all of them and does not end the connection: the
 * peer's last messages, which may include a block, must still be read. */
static size_t write_socket(struct connection *connection, const uint8_t *data, size_t size)
{
	struct error error;
	ssize_t result = connection->transport->write(connection->transport, connection->fd, data, size, &error);

	return result > 0 ? (size_t)result : result == TRANSPORT_CLOSED || result == TRANSPORT_FAILED ? size : 0;
}

static void queue_pending_write(struct connection_group *group)
{
	size_t count = group->pending_write_count, start = count ? group->pending_writes[count - 1].end : 0;

	if (group->output.size > start) {
		RESERVE_ARRAY(group->pending_writes, group->pending_write_capacity, count + 1);
		group->pending_writes[group->pending_write_count++] =
			(struct pending_write){group->writer, start, group->output.size};
	}
	group->writer = nullptr;
}

/* Runs on any thread. */
static void send_pending_write(void *context, size_t index)
{
	const struct connection_group *group = context;
	struct pending_write *pending = &group->pending_writes[index];

	if (!pending->connection->unsent.size && !pending->connection->connecting)
		pending->start += write_socket(pending->connection, group->output.data + pending->start,
					       pending->end - pending->start);
}

void connection_group_flush(struct connection_group *group)
{
	queue_pending_write(group);
	size_t count = group->pending_write_count;

	if (count >= PARALLEL_WRITES_MIN)
		thread_group_run(group->senders, count, send_pending_write, group);
	else
		for (size_t i = 0; i < count; i++)
			send_pending_write(group, i);
	for (size_t i = 0; i < count; i++) {
		const struct pending_write *pending = &group->pending_writes[i];

		if (pending->start == pending->end)
			continue;
		bytes_append(&pending->connection->unsent, group->output.data + pending->start,
			     pending->end - pending->start);
		update_watched_events(pending->connection);
	}
	group->output.size = group->pending_write_count = 0;
	group->defers_writes = false;
}

void connection_group_defer_writes(struct connection_group *group)
{
	connection_group_flush(group);
	group->defers_writes = true;
}

struct bytes *connection_get_output(struct connection *connection)
{
	struct connection_group *group = connection->group;

	if (group->writer != connection) {
		(group->defers_writes ? queue_pending_write : connection_group_flush)(group);
		group->writer = connection;
	}
	return &group->output;
}

/* Input */

static void end_connection(struct connection *connection, const char *error_message)
{
	connection_stop(connection);
	connection->group->handle_end(connection, error_message);
}

/* Applies the result of the transport's `connect` or `read`. */
static void apply_transport_result(struct connection *connection, ssize_t result, const struct error *error)
{
	connection->needs_writable = result == TRANSPORT_NEEDS_WRITABLE;
	if (result == TRANSPORT_CLOSED || result == TRANSPORT_FAILED)
		end_connection(connection, result == TRANSPORT_FAILED ? error->text : nullptr);
}

/* Returns the number of bytes consumed. */
static size_t dispatch_messages(struct connection *connection, const char *text, size_t size)
{
	const struct connection_group *group = connection->group;
	size_t offset = 0;

	while (offset < size && !connection->stopped) {
		size_t message_size = group->frame(text + offset, size - offset);

		if ((message_size ? message_size : size - offset) > group->message_bytes_max) {
			end_connection(connection, connection_error_too_long);
			return size;
		}
		connection->paused = message_size && !group->handle_message(connection, text + offset, message_size);
		if (!message_size || connection->paused)
			break;
		offset += message_size;
	}
	return offset;
}

static void dispatch_unhandled_input(struct connection *connection)
{
	struct bytes *input = &connection->unhandled;

	transport_remove_prefix(input, dispatch_messages(connection, (const char *)input->data, input->size));
}

static void read_socket(struct connection *connection)
{
	char *input = connection->group->input;
	struct error error;
	ssize_t size = connection->transport->read(connection->transport, connection->fd, input, &error);

	apply_transport_result(connection, size, &error);
	if (size <= 0)
		return;
	if (!connection->has_read && connection->group->check_first_input)
		connection->group->check_first_input(connection, input, (size_t)size);
	connection->has_read = true;
	if (connection->unhandled.size) {
		bytes_append(&connection->unhandled, input, (size_t)size);
		dispatch_unhandled_input(connection);
	} else {
		size_t consumed_size = dispatch_messages(connection, input, (size_t)size);

		bytes_append(&connection->unhandled, input + consumed_size, (size_t)size - consumed_size);
	}
}

static void continue_handshake(struct connection *connection)
{
	struct error error;
	enum transport_status status = connection->transport->connect(connection->transport, connection->fd, &error);

	connection->connecting = status != TRANSPORT_CONNECTED;
	apply_transport_result(connection, status, &error);
}

static void finish_io(struct connection *connection)
{
	connection->group->handle_io_complete(connection);
	connection_group_flush(connection->group);
	update_watched_events(connection);
}

static void perform_io(struct connection *connection, bool is_readable)
{
	struct bytes *unsent = &connection->unsent;

	if (connection->connecting) {
		continue_handshake(connection);
	} else {
		if (unsent->size)
			transport_remove_prefix(unsent, write_socket(connection, unsent->data, unsent->size));
		if ((is_readable || connection->needs_writable) && is_reading(connection))
			read_socket(connection);
	}
	finish_io(connection);
}

static void dequeue_handshake(struct connection *connection)
{
	if (connection->is_handshake_queued)
		TAILQ_REMOVE(&connection->group->handshakes, connection, handshake_link);
	connection->is_handshake_queued = false;
}

static TIMER_CALLBACK(run_queued_handshakes, context)
{
	struct connection_group *group = context;
	double deadline = get_monotonic_time() + HANDSHAKE_SECONDS_PER_ITERATION;

	for (struct connection *connection; (connection = TAILQ_FIRST(&group->handshakes));) {
		dequeue_handshake(connection);
		perform_io(connection, true);
		if (get_monotonic_time() > deadline)
			break;
	}
	if (!TAILQ_EMPTY(&group->handshakes))
		timer_start(group->handshake_timer, 0);
}

static void handle_socket_event(evutil_socket_t, short events, void *context)
{
	struct connection *connection = context;
	struct connection_group *group = connection->group;

	if (!group->handshake_timer || !connection->transport->is_handshaking(connection->transport)) {
		perform_io(connection, events & EV_READ);
		return;
	}
	if (TAILQ_EMPTY(&group->handshakes))
		timer_start(group->handshake_timer, 0);
	TAILQ_INSERT_TAIL(&group->handshakes, connection, handshake_link);
	connection->is_handshake_queued = true;
	update_watched_events(connection);
}

void connection_resume(struct connection *connection)
{
	connection->paused = false;
	dispatch_unhandled_input(connection);
	finish_io(connection);
}

void connection_stop(struct connection *connection)
{
	connection->stopped = true;
	update_watched_events(connection);
}

/* Life cycle */

static void open_connection(struct connection *connection, struct connection_group *group, int fd,
			    struct transport *transport, bool connecting)
{
	*connection = (struct connection){
		.group = group,
		.event = check_allocation(event_new(group->base, fd, 0, handle_socket_event, connection)),
		.transport = transport,
		.fd = fd,
		.connecting = connecting,
		.needs_writable = connecting,
	};
	update_watched_events(connection);
}

void connection_accept(struct connection *connection, struct connection_group *group, const struct peer *peer)
{
	SSL_CTX *tls = peer->listener->tls;

	open_connection(connection, group, peer->fd,
			tls ? transport_create_tls(tls_create_server(tls), peer->fd) : transport_get_plain(), false);
}

bool connection_connect(struct connection *connection, struct connection_group *group, const struct url *url,
			const char *address, uint16_t port, struct error *error)
{
	struct addrinfo *remote, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
	char service[sizeof "65535"];

	snprintf(service, sizeof service, "%u", port);
	int status = getaddrinfo(address, service, &hints, &remote);

	if (status != 0)
		return fail(error, "address %s: %s", address, gai_strerror(status));
	int fd = socket(remote->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	bool started = (fd >= 0 && (connect(fd, remote->ai_addr, remote->ai_addrlen) == 0 || errno == EINPROGRESS)) ||
		       fail(error, "%s", strerror(errno));

	freeaddrinfo(remote);
	if (!started) {
		if (fd >= 0)
			close(fd);
		return false;
	}
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	open_connection(connection, group, fd,
			url->tls ? transport_create_tls(tls_create_client(url->host), fd) : transport_get_plain(),
			true);
	return true;
}

void connection_set_transport(struct connection *connection, struct transport *transport)
{
	connection->transport->close(connection->transport);
	connection->transport = transport;
}

void connection_close(struct connection *connection)
{
	connection->stopped = true;
	connection_group_flush(connection->group);
	dequeue_handshake(connection);
	connection->transport->close(connection->transport);
	event_free(connection->event);
	close(connection->fd);
	bytes_clear(&connection->unhandled);
	bytes_clear(&connection->unsent);
}

void connection_group_start(struct connection_group *group)
{
	group->senders = thread_group_create("send", MIN(get_cpu_count(), SENDER_THREADS_MAX) - 1);
	group->handshake_timer = timer_create_oneshot(group->base, run_queued_handshakes, group);
	TAILQ_INIT(&group->handshakes);
}

void connection_group_clear(struct connection_group *group)
{
	if (group->handshake_timer)
		event_free(group->handshake_timer);
	thread_group_free(group->senders);
	free(group->pending_writes);
	bytes_clear(&group->output);
}
