#include "pool/upstream_endpoint.h"

#include "base/log.h"
#include "base/rate_limit.h"
#include "base/timer.h"
#include "net/connection.h"
#include "net/resolver.h"
#include "sv1/client.h"
#include "sv2/client.h"
#include "sv2/transport.h"

enum {
	SLOW_ATTEMPT_SECONDS = 4,
	FIRST_JOB_TIMEOUT_SECONDS = 15,
	RESPONSE_TIMEOUT_SECONDS = 60, /* for any message at all after a batch of shares */
	IDLE_TIMEOUT_SECONDS = 600,
	LINGER_SECONDS = 8,
	RETRY_SECONDS_MAX = 30,
	STABLE_SECONDS = 60, /* a connection that had jobs for this long restarts the backoff */
	REDIRECTS_MAX = 8,
	BACKLOG_BYTES_MAX = 1 << 20,

	PENDING_BLOCKS_MAX = 16,
	BLOCK_RESPONSE_SECONDS = 3, /* how long a shutdown waits */
	BLOCK_RESEND_SECONDS = 10,
	BLOCK_RETENTION_SECONDS = 60,
};

static constexpr double INITIAL_RETRY_SECONDS = 0.5;

enum endpoint_state {
	ENDPOINT_IDLE,
	ENDPOINT_WAITING,    /* for its next attempt */
	ENDPOINT_CONNECTING, /* from name resolution until the first job */
	ENDPOINT_READY,
};

/* Times are monotonic seconds. */
struct endpoint_block {
	struct upstream_share share;
	double found_time, send_time; /* send_time is 0 if it was never sent */
	uint64_t first_request_id,
		request_id; /* the first and the latest on the current connection; 0 if there is none */
};

struct upstream_endpoint {
	struct upstream_endpoint_params params;
	enum endpoint_state state;
	bool is_enabled;
	double last_enabled_time;
	double transition_time; /* when it last left ENDPOINT_IDLE, or entered or left ENDPOINT_READY */
	struct event *timer;    /* the next attempt in ENDPOINT_WAITING; otherwise the current timeout */
	unsigned failure_count;
	struct error error; /* why the last attempt failed; empty in ENDPOINT_IDLE and ENDPOINT_READY */
	struct log_limit log;
	struct upstream_counters counters;

	struct resolver *resolver;
	struct resolver_result resolved;
	size_t address_index;
	uint16_t port; /* differs from the URL's after a redirect */

	struct upstream_session *session; /* NULL unless `connection` is open */
	struct connection connection;
	struct connection_group connections;
	unsigned connection_count;
	char session_id[UPSTREAM_SESSION_ID_MAX + 1];
	bool has_refused_version_rolling;
	unsigned unanswered_count; /* the shares sent since the last message */
	struct job *job;           /* NULL unless ENDPOINT_READY */
	struct upstream_job identity;

	/* A connection's handlers must not close it, so they stop it, set these and activate `close_event`. */
	struct event *close_event;
	struct error close_error;
	bool transport_failed; /* as opposed to a protocol error */

	struct endpoint_block blocks[PENDING_BLOCKS_MAX]; /* oldest first */
	size_t block_count;
};

static void open_connection(struct upstream_endpoint *endpoint);

static const char *get_name(const struct upstream_endpoint *endpoint)
{
	return endpoint->params.settings->url.display_name;
}

static const struct upstream_protocol *get_protocol(const struct upstream_settings *settings)
{
	return settings->is_v2 ? &sv2_upstream_protocol : &sv1_upstream_protocol;
}

/* Shares and blocks */

static bool has_backlog(const struct upstream_endpoint *endpoint)
{
	return endpoint->connection.unsent.size >= BACKLOG_BYTES_MAX;
}

static void send_output(struct upstream_endpoint *endpoint)
{
	struct bytes *output = &endpoint->session->output;

	bytes_append(connection_get_output(&endpoint->connection), output->data, output->size);
	output->size = 0;
	connection_group_flush(&endpoint->connections);
}

static bool can_send(const struct upstream_endpoint *endpoint, const struct upstream_share *share)
{
	return endpoint->state == ENDPOINT_READY && !endpoint->connection.stopped &&
	       (share->is_block || !has_backlog(endpoint)) &&
	       (share->job.connection_number == endpoint->connection_count ||
		upstream_extranonce_equal(&share->job.extranonce, &endpoint->identity.extranonce));
}

/* Returns the request id. */
static uint64_t send_share(struct upstream_endpoint *endpoint, const struct upstream_share *share)
{
	uint64_t request_id = upstream_session_submit_share(endpoint->session, share);

	send_output(endpoint);
	endpoint->counters.sent++;
	if (++endpoint->unanswered_count == endpoint->session->batch_size)
		timer_start(endpoint->timer, RESPONSE_TIMEOUT_SECONDS);
	return request_id;
}

static void send_pending_blocks(struct upstream_endpoint *endpoint)
{
	double now = get_monotonic_time();

	for (size_t i = 0; i < endpoint->block_count; i++) {
		struct endpoint_block *block = &endpoint->blocks[i];

		if ((!block->request_id || now > block->send_time + BLOCK_RESEND_SECONDS) &&
		    can_send(endpoint, &block->share)) {
			block->request_id = send_share(endpoint, &block->share);
			if (!block->first_request_id)
				block->first_request_id = block->request_id;
			block->send_time = now;
		}
	}
}

static void remove_block(struct upstream_endpoint *endpoint, size_t index)
{
	memmove(&endpoint->blocks[index], &endpoint->blocks[index + 1],
		(--endpoint->block_count - index) * sizeof *endpoint->blocks);
}

static void discard_oldest_block(struct upstream_endpoint *endpoint)
{
	if (endpoint->blocks->send_time > 0) {
		log_warning_limited(&endpoint->log, "%s has not responded to a block", get_name(endpoint));
	} else {
		endpoint->counters.dropped++;
		log_error("a block could not be sent to %s: the connection of its job has closed, and no later "
			  "connection has had the same extranonce1",
			  get_name(endpoint));
	}
	remove_block(endpoint, 0);
}

bool upstream_endpoint_submit_share(struct upstream_endpoint *endpoint, const struct upstream_share *share)
{
	bool is_sendable = can_send(endpoint, share);

	if (share->is_block) {
		if (endpoint->block_count == PENDING_BLOCKS_MAX)
			discard_oldest_block(endpoint);
		endpoint->blocks[endpoint->block_count++] =
			(struct endpoint_block){.share = *share, .found_time = get_monotonic_time()};
		send_pending_blocks(endpoint);
	} else if (is_sendable) {
		send_share(endpoint, share);
	} else {
		endpoint->counters.dropped++;
		log_warning_limited(&endpoint->log,
				    "a share could not be sent to %s: the connection has closed or is backlogged",
				    get_name(endpoint));
	}
	return is_sendable;
}

unsigned upstream_endpoint_get_batch_size(const struct upstream_endpoint *endpoint)
{
	return endpoint->session->batch_size;
}

bool upstream_endpoint_is_submitting_block(const struct upstream_endpoint *endpoint)
{
	return endpoint->block_count &&
	       get_monotonic_time() < endpoint->blocks[endpoint->block_count - 1].found_time + BLOCK_RESPONSE_SECONDS;
}

static void handle_share_result(void *context, const struct upstream_result *result)
{
	struct upstream_endpoint *endpoint = context;

	for (size_t i = 0; i < endpoint->block_count; i++) {
		const struct endpoint_block *block = &endpoint->blocks[i];

		/* A slow pool answers the first request after the second was sent, and rejects that as a duplicate. */
		if (result->request_id == block->first_request_id || result->request_id == block->request_id) {
			log_info("%s has %s a block", get_name(endpoint),
				 result->rejection_reason ? "refused" : "accepted");
			remove_block(endpoint, i);
			break;
		}
	}
	if (result->rejection_reason) {
		endpoint->counters.rejected++;
		log_warning_limited(&endpoint->log, "%s refused a share: %.200s", get_name(endpoint),
				    result->rejection_reason);
	} else {
		endpoint->counters.accepted++;
		endpoint->counters.accepted_work += result->difficulty;
	}
	endpoint->params.hooks.handle_share_result(endpoint->params.hooks.context, result);
}

static void handle_job(void *context, struct job *job, const struct upstream_job *identity, bool is_clean)
{
	struct upstream_endpoint *endpoint = context;

	if (endpoint->job && (is_clean || !digest_equal(&job->prevhash, &endpoint->job->prevhash) ||
			      identity->difficulty > endpoint->identity.difficulty))
		endpoint->params.handle_job_expiry(endpoint->params.hooks.context);
	job_unref(endpoint->job);
	endpoint->job = job_ref(job);
	endpoint->identity = *identity;
	endpoint->identity.upstream_index = endpoint->params.upstream_index;
	endpoint->identity.connection_number = endpoint->connection_count;
	if (endpoint->state != ENDPOINT_READY) {
		endpoint->state = ENDPOINT_READY;
		endpoint->transition_time = get_monotonic_time();
		endpoint->error.text[0] = '\0';
		send_pending_blocks(endpoint);
	}
	endpoint->params.hooks.handle_job(endpoint->params.hooks.context, job, &endpoint->identity, is_clean);
}

/* Retries */

static void close_connection(struct upstream_endpoint *endpoint)
{
	if (!endpoint->session)
		return;
	/* A pool that dropped the connection before its first job may not accept the session id. */
	if (!endpoint->connection.connecting)
		snprintf(endpoint->session_id, sizeof endpoint->session_id, "%s",
			 endpoint->job ? endpoint->session->session_id : "");
	endpoint->has_refused_version_rolling = endpoint->session->params.has_refused_version_rolling;
	connection_close(&endpoint->connection);
	event_del(endpoint->close_event);
	upstream_session_free(endpoint->session);
	endpoint->session = nullptr;
	job_unref(endpoint->job);
	endpoint->job = nullptr;
	for (size_t i = 0; i < endpoint->block_count; i++)
		endpoint->blocks[i].first_request_id = endpoint->blocks[i].request_id = 0;
}

static void start_waiting(struct upstream_endpoint *endpoint, uint16_t port, double delay_seconds)
{
	if (endpoint->state == ENDPOINT_IDLE || endpoint->state == ENDPOINT_READY)
		endpoint->transition_time = get_monotonic_time();
	endpoint->state = ENDPOINT_WAITING;
	endpoint->port = port;
	timer_start(endpoint->timer, delay_seconds);
}

static void schedule_attempt(struct upstream_endpoint *endpoint, uint16_t port, double delay_seconds)
{
	close_connection(endpoint);
	start_waiting(endpoint, port, delay_seconds);
	endpoint->params.hooks.handle_disconnect(endpoint->params.hooks.context);
}

static bool is_stable(const struct upstream_endpoint *endpoint)
{
	return endpoint->state == ENDPOINT_READY && get_monotonic_time() > endpoint->transition_time + STABLE_SECONDS;
}

/* Returns the number of failures and redirects since the upstream was last stable. */
static unsigned count_failure(struct upstream_endpoint *endpoint)
{
	endpoint->failure_count = is_stable(endpoint) ? 1 : endpoint->failure_count + 1;
	return endpoint->failure_count;
}

static void fail_attempt(struct upstream_endpoint *endpoint, const char *error_message)
{
	struct error error;

	error_set(&error, "%s: %s", get_name(endpoint), error_message);
	if (strcmp(error.text, endpoint->error.text) != 0)
		log_warning_limited(&endpoint->log, "no work from %s", error.text);
	endpoint->error = error;
	schedule_attempt(endpoint, endpoint->params.settings->url.port,
			 backoff_get_seconds(count_failure(endpoint), INITIAL_RETRY_SECONDS, RETRY_SECONDS_MAX));
}

/* Tries the host's next address if the current one has not supplied a job; otherwise fails the attempt. */
static void fail_address(struct upstream_endpoint *endpoint, const char *error_message)
{
	if (endpoint->state == ENDPOINT_CONNECTING && ++endpoint->address_index < endpoint->resolved.count) {
		close_connection(endpoint);
		open_connection(endpoint);
	} else {
		fail_attempt(endpoint, error_message);
	}
}

/* The connection */

static struct upstream_endpoint *get_endpoint(struct connection *connection)
{
	return CONTAINER_OF(connection, struct upstream_endpoint, connection);
}

/* The caller has set `close_error`. */
static void schedule_close(struct upstream_endpoint *endpoint, bool transport_failed)
{
	endpoint->transport_failed = transport_failed;
	connection_stop(&endpoint->connection);
	event_active(endpoint->close_event, EV_TIMEOUT, 0);
}

static TIMER_CALLBACK(handle_close_event, context)
{
	struct upstream_endpoint *endpoint = context;
	struct upstream_redirect redirect = endpoint->session->redirect;

	if (endpoint->transport_failed)
		fail_address(endpoint, endpoint->close_error.text);
	else if (redirect.port && count_failure(endpoint) <= REDIRECTS_MAX)
		schedule_attempt(endpoint, redirect.port, redirect.delay_seconds);
	else
		fail_attempt(endpoint, endpoint->close_error.text);
}

static bool handle_message(struct connection *connection, const char *text, size_t size)
{
	struct upstream_endpoint *endpoint = get_endpoint(connection);
	struct upstream_session *session = endpoint->session;

	endpoint->unanswered_count = 0; /* a hook may send a share */
	if (!session->protocol->handle_message(session, text, size, &endpoint->close_error))
		schedule_close(endpoint, false);
	else if (endpoint->state == ENDPOINT_READY && endpoint->unanswered_count < session->batch_size)
		timer_start(endpoint->timer, IDLE_TIMEOUT_SECONDS);
	return true;
}

static void handle_io_complete(struct connection *connection)
{
	struct upstream_endpoint *endpoint = get_endpoint(connection);

	if (connection->stopped)
		return;
	send_output(endpoint);
	if (connection->unsent.size >= endpoint->connections.unsent_bytes_max) {
		error_set(&endpoint->close_error, "the upstream has left %zu bytes unread", connection->unsent.size);
		schedule_close(endpoint, false);
	}
}

static void handle_connection_end(struct connection *connection, const char *error_message)
{
	struct upstream_endpoint *endpoint = get_endpoint(connection);
	bool too_long = error_message == connection_error_too_long;

	if (too_long)
		error_set(&endpoint->close_error, "received a line of more than %d bytes", UPSTREAM_MESSAGE_BYTES_MAX);
	else
		error_set(&endpoint->close_error, "%s",
			  error_message ? error_message : "the upstream closed the connection");
	schedule_close(endpoint, !too_long);
}

static void open_connection(struct upstream_endpoint *endpoint)
{
	const struct upstream_settings *settings = endpoint->params.settings;
	struct error error;

	if (!connection_connect(&endpoint->connection, &endpoint->connections, &settings->url,
				endpoint->resolved.addresses[endpoint->address_index], endpoint->port, &error)) {
		fail_address(endpoint, error.text);
		return;
	}
	if (settings->fingerprint.is_set)
		transport_pin_certificate(endpoint->connection.transport, &settings->fingerprint);
	if (settings->is_v2)
		connection_set_transport(&endpoint->connection,
					 noise_transport_create_client(&settings->authority_key));
	endpoint->connection_count++;
	endpoint->session = get_protocol(settings)->create(&(struct upstream_session_params){
		.settings = settings,
		.algorithm = endpoint->params.algorithm,
		.min_extranonce2_size = endpoint->params.min_extranonce2_size,
		.is_proxy = endpoint->params.is_proxy,
		.session_id = endpoint->session_id,
		.has_refused_version_rolling = endpoint->has_refused_version_rolling,
		.hooks = {.context = endpoint, .handle_job = handle_job, .handle_share_result = handle_share_result},
	});
	timer_start(endpoint->timer, FIRST_JOB_TIMEOUT_SECONDS);
	send_output(endpoint);
}

static void handle_lookup_result(void *context, const struct resolver_result *result)
{
	struct upstream_endpoint *endpoint = context;

	if (endpoint->state != ENDPOINT_CONNECTING)
		return;
	endpoint->resolved = *result;
	endpoint->address_index = 0;
	if (result->count)
		open_connection(endpoint);
	else
		fail_attempt(endpoint, result->error_message);
}

static TIMER_CALLBACK(handle_timer, context)
{
	struct upstream_endpoint *endpoint = context;

	if (endpoint->state != ENDPOINT_WAITING) {
		fail_address(endpoint, endpoint->state == ENDPOINT_READY ? "timed out waiting for a message"
									 : "timed out waiting for the first job");
		return;
	}
	endpoint->state = ENDPOINT_CONNECTING;
	endpoint->resolved.count = 0;
	timer_start(endpoint->timer, FIRST_JOB_TIMEOUT_SECONDS);
	resolver_look_up(endpoint->resolver, endpoint->params.settings->url.host, handle_lookup_result, endpoint);
}

/* Life cycle */

struct upstream_endpoint *upstream_endpoint_create(const struct upstream_endpoint_params *params)
{
	struct upstream_endpoint *endpoint = allocate_array(1, sizeof *endpoint);

	endpoint->params = *params;
	endpoint->timer = timer_create_oneshot(params->base, handle_timer, endpoint);
	endpoint->close_event = timer_create_oneshot(params->base, handle_close_event, endpoint);
	endpoint->resolver = resolver_create(params->base);
	endpoint->connections = (struct connection_group){
		.base = params->base,
		.frame = get_protocol(params->settings)->find_message,
		.message_bytes_max = UPSTREAM_MESSAGE_BYTES_MAX,
		.unsent_bytes_max =
			2UL * BACKLOG_BYTES_MAX, /* a backlog of shares must not close it, and lose a block */
		.handle_message = handle_message,
		.handle_io_complete = handle_io_complete,
		.handle_end = handle_connection_end,
	};
	return endpoint;
}

void upstream_endpoint_free(struct upstream_endpoint *endpoint)
{
	while (endpoint->block_count)
		discard_oldest_block(endpoint);
	resolver_free(endpoint->resolver);
	close_connection(endpoint);
	connection_group_clear(&endpoint->connections);
	event_free(endpoint->close_event);
	event_free(endpoint->timer);
	free(endpoint);
}

void upstream_endpoint_set_enabled(struct upstream_endpoint *endpoint, bool is_enabled)
{
	if (endpoint->is_enabled)
		endpoint->last_enabled_time = get_monotonic_time();
	endpoint->is_enabled = is_enabled;
	if (is_enabled && endpoint->state == ENDPOINT_IDLE)
		start_waiting(endpoint, endpoint->params.settings->url.port, 0);
}

void upstream_endpoint_tick(struct upstream_endpoint *endpoint)
{
	double now = get_monotonic_time();

	while (endpoint->block_count && now > endpoint->blocks->found_time + BLOCK_RETENTION_SECONDS)
		discard_oldest_block(endpoint);
	send_pending_blocks(endpoint);
	if (endpoint->block_count && endpoint->state == ENDPOINT_IDLE) {
		start_waiting(endpoint, endpoint->params.settings->url.port, 0);
	} else if (!endpoint->is_enabled && !endpoint->block_count && endpoint->state != ENDPOINT_IDLE &&
		   now > endpoint->last_enabled_time + LINGER_SECONDS) {
		close_connection(endpoint);
		event_del(endpoint->timer);
		endpoint->state = ENDPOINT_IDLE;
		endpoint->error.text[0] = '\0';
		endpoint->params.hooks.handle_disconnect(endpoint->params.hooks.context);
	}
}

void upstream_endpoint_reconnect(struct upstream_endpoint *endpoint)
{
	if (is_stable(endpoint))
		schedule_attempt(endpoint, endpoint->params.settings->url.port, 0);
}

struct job *upstream_endpoint_get_job(const struct upstream_endpoint *endpoint, const struct upstream_job **identity)
{
	*identity = &endpoint->identity;
	return endpoint->job;
}

bool upstream_endpoint_is_failing(const struct upstream_endpoint *endpoint)
{
	return (endpoint->state == ENDPOINT_WAITING || endpoint->state == ENDPOINT_CONNECTING) &&
	       (*endpoint->error.text || get_monotonic_time() > endpoint->transition_time + SLOW_ATTEMPT_SECONDS);
}

void upstream_endpoint_get_status(const struct upstream_endpoint *endpoint, struct upstream_status *status)
{
	*status = (struct upstream_status){.url = get_name(endpoint),
					   .connected = endpoint->job != nullptr,
					   .difficulty = endpoint->job ? endpoint->identity.difficulty : 0,
					   .error_message = endpoint->error.text,
					   .warning_message = "",
					   .counters = endpoint->counters};
}
