/* A connection is a stream of messages over a transport, accepted or outgoing. An idle one holds no buffer.
 *
 * The connections of a group share its input and output buffers. Each gets one read in an event loop iteration.
 * Output for one connection accumulates until another is selected for output or the group is flushed, so it takes one
 * write. A connection is not read while its peer leaves too much output unread. Incoming TLS handshakes wait in a
 * queue that gets a fixed time in each iteration, so that they do not delay established connections.
 *
 * The caller allocates both structs, and must not move them while they are in use. Event loop thread only. */
#ifndef ASSAY_NET_CONNECTION_H
#define ASSAY_NET_CONNECTION_H

#include <sys/queue.h>

#include "base/bytes.h"
#include "net/listener.h"
#include "net/transport.h"

enum { DEFAULT_UNSENT_BYTES_MAX = 65536 };

struct connection;
struct event_base;

/* Returns the size in bytes of the first message in `text`, or 0 if it is incomplete. */
typedef size_t frame_fn(const char *text, size_t size);

/* The `error_message` of a connection whose peer sent too long a message. It may be compared by address. */
extern const char connection_error_too_long[];

/* The caller zeroes it and sets the members before `writer`. A handler must not close its own connection. */
struct connection_group {
	struct event_base *base;
	frame_fn *frame;
	size_t message_bytes_max; /* in bytes; a longer message ends the connection */
	size_t unsent_bytes_max;  /* reading stops at this backlog; 0 selects DEFAULT_UNSENT_BYTES_MAX */

	/* `text` is borrowed and not terminated. Returning false pauses the connection: nothing is read until
	 * connection_resume, which delivers the same message again. */
	bool (*handle_message)(struct connection *connection, const char *text, size_t size);

	/* Sees the result of a connection's first read, before `frame` does, and may stop it. May be NULL. */
	void (*check_first_input)(struct connection *connection, const char *text, size_t size);

	/* Called after each socket event or connection_resume, before the group is flushed. */
	void (*handle_io_complete)(struct connection *connection);

	/* No message will follow. `error_message` is borrowed, and NULL if the peer closed the connection. */
	void (*handle_end)(struct connection *connection, const char *error_message);

	struct connection *writer; /* owns the bytes of `output` after the last pending write */
	struct bytes output;
	bool defers_writes;
	struct pending_write *pending_writes;
	size_t pending_write_count, pending_write_capacity;
	struct thread_group *senders;
	TAILQ_HEAD(, connection) handshakes; /* their sockets are ready */
	struct event *handshake_timer;
	char input[TRANSPORT_BUFFER_BYTES];
};

/* The caller may read `unsent.size`, `paused` and `stopped`. */
struct connection {
	struct connection_group *group;
	struct event *event;
	struct transport *transport;
	struct bytes unhandled; /* input: an incomplete message, or the messages of a paused connection */
	struct bytes unsent;    /* output that the socket has not accepted */
	int fd;
	short watched_events;
	bool paused, stopped, connecting;
	bool needs_writable; /* the transport's `connect` or `read` is waiting to write */
	bool is_handshake_queued, has_read;
	TAILQ_ENTRY(connection) handshake_link;
};

/* Starts the sender threads and the handshake queue. Only a group that accepts connections needs it. */
void connection_group_start(struct connection_group *group);
void connection_group_clear(struct connection_group *group); /* after its connections are closed */

/* Takes ownership of `peer->fd`, and uses the transport of `peer->listener`. */
void connection_accept(struct connection *connection, struct connection_group *group, const struct peer *peer);

/* Starts connecting to the numeric `address`, with the transport and certificate name of `url`. Output is queued until
 * the handshake completes. A later failure is reported to the group's handler; after false there is nothing to close.
 */
[[nodiscard]] bool connection_connect(struct connection *connection, struct connection_group *group,
				      const struct url *url, const char *address, uint16_t port, struct error *error);

/* Replaces the transport of a connection that has just been accepted or started. Takes ownership of `transport`. */
void connection_set_transport(struct connection *connection, struct transport *transport);

void connection_close(struct connection *connection);  /* first writes what it can without blocking */
void connection_resume(struct connection *connection); /* not from a handler */
void connection_stop(struct connection *connection);   /* stops reading permanently; output is still sent */

/* Returns the buffer to append the connection's output to. It is valid until the next call on the same group. */
struct bytes *connection_get_output(struct connection *connection);

/* Until the next flush, accumulates the output of many connections, which the sender threads then write in parallel.
 * In that time, a connection must not be selected for output again after another has been. */
void connection_group_defer_writes(struct connection_group *group);
void connection_group_flush(struct connection_group *group);

#endif
