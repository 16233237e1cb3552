/* What the Stratum V1 and V2 servers have in common: accepted connections, their mining channels, their timeouts, and
 * the distribution of jobs. A protocol adds decoding and encoding. Event loop thread only.
 *
 *   session_group     one for each protocol; it is a front end of mining/channel.h
 *   session           one for each connection. It has a channel from the start, through which the access rules and the
 *                     limits apply to it, and it ends with its last channel.
 *   session_channel   one for each of a session's channels; it is the channel's context
 *
 * A protocol extends each struct by making it the first member of its own. Sessions and channels are freed only by a
 * timer, so no callback can invalidate one. */
#ifndef ASSAY_STRATUM_SESSION_H
#define ASSAY_STRATUM_SESSION_H

#include "mining/channel.h"
#include "net/connection.h"

struct session_channel {
	struct channel *channel;
	struct session *session;
	struct session_channel *next;
};

struct session {
	struct connection connection;
	struct session_group *group;
	struct session_channel *channels; /* the newest first */
	const struct listener *listener;
	struct in6_addr address;
	char peer_address[INET6_ADDRSTRLEN]; /* `address` as text */

	bool has_input;                                                  /* in this second; the protocol sets it */
	bool is_scheduled;                                               /* it is in group->scheduled */
	size_t request_bytes;                                            /* in this second */
	double last_authorized_time, last_input_time, last_drained_time; /* monotonic */
	size_t index;                                                    /* in group->sessions */
	TAILQ_ENTRY(session) link;
};

struct session_protocol {
	struct frontend frontend;          /* may name the session_ functions at the end of this file */
	size_t session_size, channel_size; /* of the protocol's structs, which start zeroed */

	void (*write_job)(struct session_channel *channel, const struct job_assignment *assignment);
	void (*free_group)(struct session_group *group); /* the last step of session_group_free */

	/* These may be NULL. */
	void (*start_session)(struct session *session);
	void (*finish_jobs)(struct session_group *group);        /* before the output of many write_job calls is sent */
	void (*report_release)(struct session_channel *channel); /* it is closed and idle, and will now be freed */
};

struct session_group_params {
	struct event_base *base;
	const struct settings *settings; /* borrowed until session_group_reload */
	struct channel_manager *channels;
	struct acceptor *acceptor; /* resumed at the first job, and borrowed until session_group_stop; may be NULL */
};

struct session_group {
	struct session_group_params params;
	const struct session_protocol *protocol;
	struct channel_group *channels;
	struct channel_params channel_defaults; /* the protocol may set `firmware` and has_fixed_extranonce */
	struct event *tick, *service, *broadcast;

	struct session **sessions;
	size_t session_count, session_capacity;
	TAILQ_HEAD(, session) scheduled; /* to be resumed or freed in this loop iteration */

	bool has_had_job;
	size_t unsent_count; /* the sessions below this index may lack the current job */

	/* The protocol sets `frame`, message_bytes_max, handle_message, handle_end and check_first_input. */
	struct connection_group connections;
};

/* The owner's side. */

acceptor_admit_fn session_group_admit_peer; /* starts a session; the context is the group */

/* Applies new limits, and the difficulties of each session's listener, without closing a connection. */
void session_group_reload(struct session_group *group, const struct settings *settings);

void session_group_stop(struct session_group *group); /* stops reading, so that no login or share follows */

/* Every login and share must have its result. Sends what it can without blocking. */
void session_group_free(struct session_group *group);

/* A protocol's side. */

/* `group` must be zeroed, and `protocol` static. */
void session_group_init(struct session_group *group, const struct session_protocol *protocol,
			const struct session_group_params *params);

static inline struct session *session_from_connection(struct connection *connection)
{
	return (struct session *)connection;
}

static inline struct bytes *session_get_output(struct session *session)
{
	return connection_get_output(&session->connection);
}

/* Returns NULL, with a static message in *refusal, if the pool admits no further channel of this peer. */
struct session_channel *session_add_channel(struct session *session, const char **refusal);

void session_close(struct session *session, const char *reason); /* logs `reason` unless it is NULL */

/* Closes a session whose peer speaks the other version of Stratum, and says so in the log and in the workers' status.
 */
void session_close_for_protocol(struct session *session, enum stratum_protocol peer_protocol);

/* Later in this loop iteration, offers a paused session its message again, and sends any job that is due. */
void session_schedule(struct session *session);

/* Limit the work that a peer can cause with anything but shares. Refuse the messages of a throttled session: it is
 * resumed within a second. */
enum { REQUEST_OVERHEAD_BYTES = 64 }; /* to add to the size of a message that takes any work */
void session_charge_request(struct session *session, size_t size);
bool session_is_throttled(const struct session *session);

/* For struct frontend. `context` is the struct that the name starts with. */
void session_group_broadcast_job(void *context);
void session_group_flush(void *context);
void session_channel_finish_shares(void *context);
void session_channel_resume(void *context);
void session_channel_handle_closed(void *context);

#endif
