#include "stratum/session.h"

#include "base/timer.h"

enum {
	BACKLOG_TIMEOUT_SECONDS = 120,
	SESSIONS_PER_ITERATION = 256, /* that get a job, so that shares need not wait for all of them */
	REQUEST_BYTES_PER_SECOND_MAX = 131072,
};

/* In one loop iteration. A count would not bound it, because freeing a session releases up to 256 workers. */
static constexpr double SERVICE_SECONDS_MAX = 0.002;

static struct session_channel *find_open_channel(const struct session *session)
{
	struct session_channel *channel = session->channels;

	while (channel && channel_is_closed(channel->channel))
		channel = channel->next;
	return channel;
}

void session_schedule(struct session *session)
{
	if (!session->is_scheduled)
		TAILQ_INSERT_TAIL(&session->group->scheduled, session, link);
	session->is_scheduled = true;
	event_active(session->group->service, EV_TIMEOUT, 0);
}

void session_charge_request(struct session *session, size_t size)
{
	session->request_bytes += size;
}

bool session_is_throttled(const struct session *session)
{
	return session->request_bytes > REQUEST_BYTES_PER_SECOND_MAX;
}

/* Jobs and shares. */

static void send_job_if_needed(struct session_channel *channel)
{
	struct job_assignment assignment;

	if (!channel->session->connection.unsent.size && channel_assign_job(channel->channel, &assignment))
		channel->session->group->protocol->write_job(channel, &assignment);
}

static void send_jobs(struct connection *connection)
{
	for (struct session_channel *channel = session_from_connection(connection)->channels; channel;
	     channel = channel->next)
		send_job_if_needed(channel);
}

/* Goes from the last session to the first, because freeing a session moves the last one into its position. */
static TIMER_CALLBACK(broadcast_chunk, context)
{
	struct session_group *group = context;

	if (group->unsent_count > group->session_count)
		group->unsent_count = group->session_count;
	connection_group_defer_writes(&group->connections);
	for (int count = 0; group->unsent_count && count < SESSIONS_PER_ITERATION; count++)
		send_jobs(&group->sessions[--group->unsent_count]->connection);
	if (group->protocol->finish_jobs)
		group->protocol->finish_jobs(group);
	connection_group_flush(&group->connections);
	if (group->unsent_count)
		timer_start(group->broadcast, 0);
}

void session_group_broadcast_job(void *context)
{
	struct session_group *group = context;

	if (!channel_group_get_job(group->channels))
		return;
	if (!group->has_had_job && group->params.acceptor)
		acceptor_resume(group->params.acceptor);
	group->has_had_job = true;
	group->unsent_count = group->session_count;
	broadcast_chunk(-1, 0, group);
}

void session_group_flush(void *context)
{
	connection_group_flush(&((struct session_group *)context)->connections);
}

void session_channel_finish_shares(void *context)
{
	struct session_channel *channel = context;

	send_job_if_needed(channel);
	if ((channel->session->connection.paused || channel_is_closed(channel->channel)) &&
	    channel_is_idle(channel->channel))
		session_schedule(channel->session);
}

void session_channel_resume(void *context)
{
	connection_resume(&((struct session_channel *)context)->session->connection);
}

/* Opening and closing. */

struct session_channel *session_add_channel(struct session *session, const char **refusal)
{
	struct session_group *group = session->group;
	struct session_channel *channel = allocate_array(1, group->protocol->channel_size);
	struct channel_params params = group->channel_defaults;

	params.context = channel;
	params.address = session->address;
	params.peer_address = session->peer_address;
	params.difficulty = &session->listener->settings->difficulty;
	*channel =
		(struct session_channel){channel_create(group->channels, refusal, &params), session, session->channels};
	if (!channel->channel) {
		free(channel);
		return nullptr;
	}
	return session->channels = channel;
}

const char *session_group_admit_peer(void *context, const struct peer *peer)
{
	struct session_group *group = context;
	struct session *session = allocate_array(1, group->protocol->session_size);
	const char *refusal;

	session->group = group;
	session->listener = peer->listener;
	session->address = peer->address;
	memcpy(session->peer_address, peer->address_text, sizeof session->peer_address);
	if (!session_add_channel(session, &refusal)) {
		free(session);
		return refusal;
	}
	session->last_authorized_time = session->last_input_time = session->last_drained_time = get_monotonic_time();
	connection_accept(&session->connection, &group->connections, peer);
	RESERVE_ARRAY(group->sessions, group->session_capacity, group->session_count + 1);
	session->index = group->session_count++;
	group->sessions[session->index] = session;
	if (group->protocol->start_session)
		group->protocol->start_session(session);
	return nullptr;
}

void session_close(struct session *session, const char *reason)
{
	for (struct session_channel *channel; (channel = find_open_channel(session)); reason = nullptr)
		channel_close(channel->channel, reason);
}

void session_close_for_protocol(struct session *session, enum stratum_protocol peer_protocol)
{
	const struct settings *settings = session->group->params.settings;
	const struct listener_settings *other = settings->listeners, *end = other + settings->listener_count;
	int peer_version = peer_protocol == PROTOCOL_V1 ? 1 : 2;
	struct error reason;

	while (other < end && other->protocol != peer_protocol)
		other++;
	error_set(&reason, "the miner speaks Stratum V%d, but the port at %s is for Stratum V%d; change its protocol",
		  peer_version, session->listener->address, 3 - peer_version);
	if (other < end)
		error_set(&reason, "%s, or connect it to port %u", reason.text,
			  network_get_port(&other->listen.address));
	channel_report_refusal(session->channels->channel, reason.text);
	session_close(session, nullptr);
}

void session_channel_handle_closed(void *context)
{
	struct session *session = ((struct session_channel *)context)->session;

	if (!find_open_channel(session))
		connection_stop(&session->connection);
	session_schedule(session);
}

static void unschedule_session(struct session_group *group, struct session *session)
{
	if (session->is_scheduled)
		TAILQ_REMOVE(&group->scheduled, session, link);
	session->is_scheduled = false;
}

static void free_channel(struct session_channel **link)
{
	struct session_channel *channel = *link;

	*link = channel->next;
	channel_free(channel->channel);
	free(channel);
}

static void free_session(struct session_group *group, struct session *session)
{
	struct session *last = group->sessions[--group->session_count];

	connection_close(&session->connection);
	unschedule_session(group, session);
	last->index = session->index;
	group->sessions[last->index] = last;
	acceptor_release_slot(group->params.acceptor);
	while (session->channels)
		free_channel(&session->channels);
	free(session);
}

static void release_closed_channels(struct session *session)
{
	const struct session_protocol *protocol = session->group->protocol;

	for (struct session_channel **link = &session->channels; *link;) {
		if (!channel_is_closed((*link)->channel) || !channel_is_idle((*link)->channel)) {
			link = &(*link)->next;
			continue;
		}
		if (protocol->report_release)
			protocol->report_release(*link);
		free_channel(link);
	}
}

/* Runs after the sockets that are ready in this loop iteration, outside every connection handler. */
static TIMER_CALLBACK(service_sessions, context)
{
	struct session_group *group = context;
	struct session *session;
	double deadline = get_monotonic_time() + SERVICE_SECONDS_MAX;

	while ((session = TAILQ_FIRST(&group->scheduled))) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that TAILQ_REMOVE changes the head */
		unschedule_session(group, session);
		release_closed_channels(session);
		if (!session->channels)
			free_session(group, session);
		else if (find_open_channel(session))
			connection_resume(&session->connection);
		if (get_monotonic_time() > deadline)
			break;
	}
	connection_group_flush(&group->connections);
	if (!TAILQ_EMPTY(&group->scheduled))
		timer_start(group->service, 0);
}

/* Timeouts. */

static const char *find_expired_timeout(const struct session *session, bool has_pending_login, double now)
{
	const struct limit_settings *limits = &session->group->params.settings->limits;

	if (now - session->last_authorized_time > limits->login_seconds && !has_pending_login)
		return "it did not log in within \"limits.login_seconds\"";
	if (now - session->last_input_time > limits->idle_seconds)
		return "it has been silent for \"limits.idle_seconds\"";
	return now - session->last_drained_time > BACKLOG_TIMEOUT_SECONDS ? "it does not read what it is sent"
									  : nullptr;
}

static void tick_session(struct session *session, double now)
{
	/* The idle timeout does not run while the miner has no work, or is waiting for the pool. */
	bool is_waiting = !channel_group_get_job(session->group->channels) || session->connection.paused;
	bool has_pending_login = false;

	for (const struct session_channel *channel = session->channels; channel; channel = channel->next) {
		is_waiting |= !channel_is_idle(channel->channel);
		has_pending_login |= channel_has_pending_login(channel->channel);
		if (channel_is_authorized(channel->channel))
			session->last_authorized_time = now;
		channel_tick(channel->channel, session->connection.paused, now);
	}
	if (session->has_input || is_waiting)
		session->last_input_time = now;
	if (!session->connection.unsent.size)
		session->last_drained_time = now;
	if (session_is_throttled(session))
		session_schedule(session);
	session->has_input = false;
	session->request_bytes = 0;
	const char *timeout = find_expired_timeout(session, has_pending_login, now);

	if (timeout)
		session_close(session, timeout);
	send_jobs(&session->connection);
}

static TIMER_CALLBACK(handle_tick, context)
{
	struct session_group *group = context;
	double now = get_monotonic_time();

	for (size_t i = 0; i < group->session_count; i++)
		tick_session(group->sessions[i], now);
	connection_group_flush(&group->connections);
}

/* The group. */

void session_group_init(struct session_group *group, const struct session_protocol *protocol,
			const struct session_group_params *params)
{
	group->params = *params;
	group->protocol = protocol;
	group->channels = channel_group_create(params->channels, &protocol->frontend, group);
	group->tick = timer_create_periodic(params->base, 1, handle_tick, group);
	group->service = timer_create_oneshot(params->base, service_sessions, group);
	group->broadcast = timer_create_oneshot(params->base, broadcast_chunk, group);
	TAILQ_INIT(&group->scheduled);
	group->connections.base = params->base;
	group->connections.handle_io_complete = send_jobs;
	connection_group_start(&group->connections);
}

void session_group_reload(struct session_group *group, const struct settings *settings)
{
	group->params.settings = settings;
	for (size_t i = 0; i < group->session_count; i++) {
		const struct session *session = group->sessions[i];

		for (const struct session_channel *channel = session->channels; channel; channel = channel->next)
			channel_set_difficulty_settings(channel->channel, &session->listener->settings->difficulty);
	}
}

void session_group_stop(struct session_group *group)
{
	group->params.acceptor = nullptr;
	event_del(group->tick);
	for (size_t i = 0; i < group->session_count; i++)
		connection_stop(&group->sessions[i]->connection);
}

void session_group_free(struct session_group *group)
{
	while (group->session_count)
		free_session(group, group->sessions[group->session_count - 1]);
	event_free(group->tick);
	event_free(group->service);
	event_free(group->broadcast);
	channel_group_free(group->channels);
	connection_group_clear(&group->connections);
	free((void *)group->sessions);
	group->protocol->free_group(group);
}
