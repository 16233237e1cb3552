#include "sv2/server.h"

#include <math.h>

#include "base/target.h"
#include "base/timer.h"
#include "sv2/message.h"
#include "sv2/responder.h"
#include "sv2/transport.h"

enum {
	REQUEST_PAYLOAD_MAX = 4096, /* the longest request has 1,291 bytes; the rest is for extensions */
	CHANNELS_PER_SESSION_MAX = 256,
	PENDING_ROOTS_MAX = 64,
	TEXT_MAX = 255,
};

/* Exceeds the relative error of converting a target to a difficulty and back. */
static constexpr double ROUNDING_MARGIN = 1 + 0x1p-50;

enum sv2_channel_state {
	CHANNEL_UNUSED,  /* the miner knows no such channel; the next request to open one takes it */
	CHANNEL_OPENING, /* its login is pending */
	CHANNEL_OPEN,
};

struct sv2_channel {
	struct session_channel base;
	enum sv2_channel_state state;
	bool is_standard, has_reported_version;
	uint32_t id, request_id;
	struct firmware firmware;

	/* As last sent. */
	double difficulty;
	struct digest prevhash;
	uint32_t nbits, job_id;
	struct digest merkle_root; /* of a standard job; most shares are for the last one */
};

struct sv2_session {
	struct session base;
	bool is_set_up;
	uint32_t last_channel_id;
	char user_agent[96];
};

struct share_token {
	uint32_t sequence, job_id;
};

struct sv2_server {
	struct session_group base;
	struct responder *responder;

	/* The accepted shares in the current run of one channel's results. One message acknowledges them all. */
	uint32_t accepted_count, last_sequence;
	double difficulty_sum;

	/* The standard jobs in the output that lack their merkle roots, which are faster to compute together. */
	struct pending_root {
		struct share share;
		struct sv2_channel *channel;
		size_t output_offset;
	} pending_roots[PENDING_ROOTS_MAX];
	size_t pending_root_count;
};

static struct sv2_server *get_server(const struct session *session)
{
	return (struct sv2_server *)session->group;
}

static double get_share_scale(const struct session *session)
{
	return session->group->params.settings->coin->algorithm->share_scale;
}

static void write_message(struct session *session, const struct sv2_message *message)
{
	sv2_message_encode(session_get_output(session), message);
}

/* Writes one of the messages whose only fields are ids and an error code. */
static void write_error(struct session *session, enum sv2_message_type type, uint32_t id, uint32_t sequence,
			const char *code)
{
	write_message(session, &(struct sv2_message){type, .request_id = id, .channel_id = id, .sequence = sequence,
						     .code = sv2_span_from_text(code)});
}

static struct sv2_channel *find_channel(const struct session *session, enum sv2_channel_state state, uint32_t id)
{
	struct sv2_channel *channel = (struct sv2_channel *)session->channels;

	while (channel && (channel->state != state || channel->id != id || channel_is_closed(channel->base.channel)))
		channel = (struct sv2_channel *)channel->base.next;
	return channel;
}

/* Jobs. */

static void write_merkle_roots(struct session_group *group)
{
	struct sv2_server *server = (struct sv2_server *)group;
	struct share *shares[PENDING_ROOTS_MAX] = {};
	struct header headers[PENDING_ROOTS_MAX];

	for (size_t i = 0; i < server->pending_root_count; i++)
		shares[i] = &server->pending_roots[i].share;
	shares_build_headers(headers, shares, server->pending_root_count);
	for (size_t i = 0; i < server->pending_root_count; i++) {
		struct digest *root = &server->pending_roots[i].channel->merkle_root;

		memcpy(root, headers[i].bytes + HEADER_MERKLE_ROOT, sizeof *root);
		memcpy(group->connections.output.data + server->pending_roots[i].output_offset, root, sizeof *root);
	}
	server->pending_root_count = 0;
}

static void write_standard_job(struct sv2_channel *channel, struct sv2_message *message,
			       const struct job_assignment *assignment)
{
	struct session *session = channel->base.session;
	struct sv2_server *server = get_server(session);
	struct pending_root *root = &server->pending_roots[server->pending_root_count++];

	message->type = SV2_NEW_STANDARD_JOB;
	write_message(session, message);
	root->channel = channel;
	root->output_offset = session_get_output(session)->size - sizeof message->merkle_root;
	root->share = (struct share){.job = assignment->job, .payee = assignment->payee};
	memcpy(root->share.extranonce, assignment->extranonce, EXTRANONCE_MAX);
	if (!server->base.connections.defers_writes || server->pending_root_count == PENDING_ROOTS_MAX)
		write_merkle_roots(&server->base);
}

static void write_extended_job(struct session *session, struct sv2_message message,
			       const struct job_assignment *assignment)
{
	const struct job *job = assignment->job;
	uint8_t coinbase[COINBASE_MAX];
	const uint8_t *end = job_write_coinbase(job, coinbase, assignment->payee, assignment->extranonce);
	const uint8_t *coinb2 = coinbase + job->coinb1.size + job->extranonce1_size + job->extranonce2_size;

	message.type = SV2_NEW_EXTENDED_JOB;
	message.allows_version_rolling = assignment->version_mask;
	message.merkle_path = (struct sv2_span){job->merkle_branch, job->merkle_branch_length * sizeof(struct digest)};
	message.coinbase_prefix = (struct sv2_span){coinbase, job->coinb1.size + assignment->coinb1_extranonce_size};
	message.coinbase_suffix = (struct sv2_span){coinb2, (size_t)(end - coinb2)};
	write_message(session, &message);
}

/* Only SetNewPrevHash carries the previous block and nbits, so a job that changes either is a future job. */
static void write_job(struct session_channel *base, const struct job_assignment *assignment)
{
	struct sv2_channel *channel = (struct sv2_channel *)base;
	const struct job *job = assignment->job;
	bool is_future = assignment->is_clean || job->nbits != channel->nbits ||
			 !digest_equal(&job->prevhash, &channel->prevhash);
	struct sv2_message message = {.channel_id = channel->id,
				      .job_id = assignment->job_id,
				      .has_ntime = !is_future,
				      .ntime = assignment->ntime,
				      .version = job->version,
				      .prevhash = job->prevhash,
				      .nbits = job->nbits};

	if (assignment->difficulty != channel->difficulty) {
		message.type = SV2_SET_TARGET;
		message.target = target_from_difficulty(assignment->difficulty, job->algorithm->share_scale);
		write_message(base->session, &message);
	}
	if (channel->is_standard)
		write_standard_job(channel, &message, assignment);
	else
		write_extended_job(base->session, message, assignment);
	if (is_future) {
		message.type = SV2_SET_NEW_PREVHASH;
		write_message(base->session, &message);
	}
	channel->difficulty = assignment->difficulty;
	channel->prevhash = job->prevhash;
	channel->nbits = job->nbits;
	channel->job_id = assignment->job_id;
}

/* Shares. */

/* Returns false if the message must be offered again later. */
static bool submit_share(const struct sv2_channel *channel, const struct sv2_message *message)
{
	struct share_fields share = {.is_first_worker = true,
				     .job_id = message->job_id,
				     .ntime = message->ntime,
				     .nonce = message->nonce,
				     .version_bits = message->version,
				     .is_whole_version = true,
				     .extranonce2_size = SIZE_MAX};

	if (channel->is_standard && channel->nbits && message->job_id == channel->job_id)
		share.merkle_root = &channel->merkle_root;
	if (message->type == SV2_SUBMIT_EXTENDED_SHARE && message->extranonce.size <= EXTRANONCE_MAX) {
		share.extranonce2_size = message->extranonce.size;
		memcpy(share.extranonce2, message->extranonce.data, share.extranonce2_size);
	}
	return channel_submit_share(channel->base.channel, &(struct share_token){message->sequence, message->job_id},
				    &share);
}

static void acknowledge_shares(const struct sv2_channel *channel)
{
	struct sv2_server *server = get_server(channel->base.session);

	if (!server->accepted_count)
		return;
	write_message(channel->base.session,
		      &(struct sv2_message){SV2_SUBMIT_SUCCESS, .channel_id = channel->id,
					    .sequence = server->last_sequence, .accepted_count = server->accepted_count,
					    .difficulty_sum = (uint64_t)fmin(server->difficulty_sum + 0.5, 0x1p63)});
	server->accepted_count = 0;
	server->difficulty_sum = 0;
}

static const char *get_share_error_code(enum share_result result, bool is_job_known)
{
	switch (result) {
	case SHARE_STALE:
		return is_job_known ? "stale-share" : "invalid-job-id";
	case SHARE_DUPLICATE:
		return "duplicate-share";
	case SHARE_LOW_DIFFICULTY:
		return "difficulty-too-low";
	case SHARE_BAD_NTIME:
		return "invalid-timestamp";
	case SHARE_BAD_VERSION:
		return "invalid-non-rollable-version-bit";
	case SHARE_MALFORMED:
		return "bad-extranonce-size";
	default:
		return "pool-storage-failed";
	}
}

static void report_share(void *context, const void *token, enum share_result result)
{
	struct sv2_channel *channel = context;
	const struct share_token *share = token;
	struct sv2_server *server = get_server(channel->base.session);

	if (result == SHARE_ACCEPTED) {
		server->accepted_count++;
		server->last_sequence = share->sequence;
		server->difficulty_sum += channel_get_job_difficulty(channel->base.channel, share->job_id);
		return;
	}
	if (result == SHARE_BAD_VERSION && !channel->has_reported_version)
		channel_report_error(channel->base.channel,
				     "it rolls version bits that these jobs do not allow, and Stratum V2 cannot tell "
				     "it which; connect it with Stratum V1");
	channel->has_reported_version |= result == SHARE_BAD_VERSION;
	acknowledge_shares(channel);
	write_error(channel->base.session, SV2_SUBMIT_ERROR, channel->id, share->sequence,
		    get_share_error_code(result, channel_find_job(channel->base.channel, share->job_id)));
}

static void report_shares_done(void *channel)
{
	acknowledge_shares(channel);
	session_channel_finish_shares(channel);
}

/* Channels. */

/* Applies a request's max_target. Returns an error code, and changes nothing, if it or the hashrate is unusable. */
static const char *apply_max_target(const struct sv2_channel *channel, const struct sv2_message *request)
{
	double scale = get_share_scale(channel->base.session);
	double difficulty = target_to_difficulty(&request->target, scale);

	if (!isfinite(request->hashrate) || request->hashrate < 0)
		return "invalid-nominal-hashrate";
	if (difficulty_to_hashes(difficulty, scale) <= 1) /* every hash meets it */
		difficulty = 0;
	if (difficulty / ROUNDING_MARGIN > channel_get_max_difficulty(channel->base.channel))
		return "max-target-out-of-range";
	channel_set_min_difficulty(channel->base.channel, difficulty * ROUNDING_MARGIN);
	return nullptr;
}

/* The error code is followed by the reason, which a miner may show to its owner. */
static void refuse_channel(struct session *session, uint32_t request_id, const char *code, const char *reason)
{
	char text[TEXT_MAX + 1];

	snprintf(text, sizeof text, "%s: %s", code, reason);
	for (char *character = text; *character; character++)
		if (*character < ' ' || *character > '~')
			*character = '?';
	write_error(session, SV2_OPEN_CHANNEL_ERROR, request_id, 0, text);
}

/* Returns an error code and sets `reason` if the pool cannot serve this request. */
static const char *configure_channel(struct sv2_channel *channel, const struct sv2_message *request,
				     struct error *reason)
{
	const struct sv2_session *session = (struct sv2_session *)channel->base.session;
	size_t extranonce_size = channel_get_extranonce(channel->base.channel).extranonce2_size;

	channel->is_standard = request->type == SV2_OPEN_STANDARD_CHANNEL;
	channel->firmware = firmware_find_v2(session->user_agent, channel->is_standard, request->extranonce_size);
	channel_set_firmware(channel->base.channel, &channel->firmware, channel->is_standard);
	if (memchr(request->user.data, '\0', request->user.size)) {
		error_set(reason, "the user name contains a null byte");
		return "invalid-user-identity";
	}
	if (!channel->is_standard && request->extranonce_size > extranonce_size) {
		error_set(reason,
			  "the miner needs %u bytes of extranonce, and the pool has %zu; use a standard channel",
			  request->extranonce_size, extranonce_size);
		return "min-extranonce-size-too-large";
	}
	const char *code = apply_max_target(channel, request);

	if (code)
		error_set(reason, "the miner states %g H/s and a difficulty of at least %g; the port's maximum is %g",
			  (double)request->hashrate,
			  target_to_difficulty(&request->target, get_share_scale(&session->base)),
			  channel_get_max_difficulty(channel->base.channel));
	else if (request->hashrate > 0)
		channel_suggest_hashrate(channel->base.channel, request->hashrate);
	return code;
}

static size_t count_channels(const struct session *session)
{
	size_t count = 0;

	for (const struct session_channel *channel = session->channels; channel; channel = channel->next)
		count += !channel_is_closed(channel->channel);
	return count;
}

static struct sv2_channel *get_unused_channel(struct session *session, const char **refusal)
{
	struct sv2_channel *unused = find_channel(session, CHANNEL_UNUSED, 0);

	*refusal = "one connection can carry only 256 channels";
	if (unused || count_channels(session) == CHANNELS_PER_SESSION_MAX)
		return unused;
	return (struct sv2_channel *)session_add_channel(session, refusal);
}

/* Cuts `user` at its first comma, and returns the rest. A cut inside pool_password, which may be NULL, would leave a
 * part of it in the name, where it could not be recognized and redacted. */
static const char *split_password(char *user, const char *pool_password)
{
	char *comma = strchr(user, ',');
	const char *secret = pool_password ? strstr(user, pool_password) : nullptr;

	if (!comma || (secret && secret < comma && secret + strlen(pool_password) > comma))
		return "";
	*comma = '\0';
	return comma + 1;
}

static void open_channel(struct sv2_session *session, const struct sv2_message *request)
{
	const char *refusal;
	struct sv2_channel *channel = get_unused_channel(&session->base, &refusal);
	char user[TEXT_MAX + 1] = {};
	struct error reason;

	if (!channel) {
		channel_report_refusal(session->base.channels->channel, refusal);
		refuse_channel(&session->base, request->request_id, "too-many-channels", refusal);
		return;
	}
	channel->state = CHANNEL_OPENING;
	channel->request_id = request->request_id;
	if (!channel_subscribe(channel->base.channel, session->user_agent))
		return;
	const char *code = configure_channel(channel, request, &reason);

	if (code) {
		channel->state = CHANNEL_UNUSED;
		channel_report_refusal(channel->base.channel, reason.text);
		refuse_channel(&session->base, request->request_id, code, reason.text);
		return;
	}
	memcpy(user, request->user.data, request->user.size);
	const char *password = split_password(user, session->base.group->params.settings->access.password);

	channel_login(channel->base.channel, &(struct share_token){}, user, password);
}

static void confirm_channel(struct sv2_channel *channel)
{
	struct sv2_session *session = (struct sv2_session *)channel->base.session;
	struct channel_extranonce extranonce = channel_get_extranonce(channel->base.channel);

	channel->state = CHANNEL_OPEN;
	channel->id = ++session->last_channel_id;
	channel->difficulty = channel_get_difficulty(channel->base.channel);
	write_message(
		&session->base,
		&(struct sv2_message){
			channel->is_standard ? SV2_OPEN_STANDARD_CHANNEL_SUCCESS : SV2_OPEN_EXTENDED_CHANNEL_SUCCESS,
			.request_id = channel->request_id, .channel_id = channel->id,
			.target = target_from_difficulty(channel->difficulty, get_share_scale(&session->base)),
			.extranonce_size = (uint16_t)extranonce.extranonce2_size,
			.extranonce = {extranonce.extranonce1, extranonce.extranonce1_size}});
}

static void report_login(void *context, const void *, const char *error_message)
{
	struct sv2_channel *channel = context;

	if (error_message) {
		channel->state = CHANNEL_UNUSED;
		refuse_channel(channel->base.session, channel->request_id, "unknown-user", error_message);
	} else {
		confirm_channel(channel);
	}
	session_schedule(channel->base.session);
}

/* The connection stays open, so that the miner can open another channel. */
static void close_channel(struct sv2_channel *channel)
{
	const char *refusal;

	if (count_channels(channel->base.session) == 1)
		session_add_channel(channel->base.session, &refusal);
	channel->state = CHANNEL_UNUSED;
	channel_close(channel->base.channel, nullptr);
}

static void report_release(struct session_channel *base)
{
	const struct sv2_channel *channel = (struct sv2_channel *)base;

	if (channel->state == CHANNEL_OPEN)
		write_error(base->session, SV2_CLOSE_CHANNEL, channel->id, 0, "closed-by-pool");
	else if (channel->state == CHANNEL_OPENING)
		write_error(base->session, SV2_OPEN_CHANNEL_ERROR, channel->request_id, 0, "closed-by-pool");
}

/* Sessions. */

static void refuse_setup(struct session *session, uint32_t flags, const char *code, const char *reason)
{
	write_message(session, &(struct sv2_message){SV2_SETUP_CONNECTION_ERROR, .flags = flags,
						     .code = sv2_span_from_text(code)});
	channel_report_refusal(session->channels->channel, reason);
	session_close(session, nullptr);
}

/* As in V1: "bitaxe/BM1370/v2.10.0". */
static void set_user_agent(struct sv2_session *session, const struct sv2_message *setup)
{
	const struct sv2_span parts[] = {setup->vendor, setup->hardware, setup->firmware};

	for (const struct sv2_span *part = parts; part < parts + COUNT_OF(parts); part++) {
		size_t length = strlen(session->user_agent);

		if (part->size)
			snprintf(session->user_agent + length, sizeof session->user_agent - length, "%s%.*s",
				 length ? "/" : "", (int)part->size, (const char *)part->data);
	}
}

static void set_up_session(struct sv2_session *session, const struct sv2_message *setup)
{
	bool allows_rolling = channel_offer_version_mask(session->base.channels->channel, UINT32_MAX);
	uint32_t supported_flags = SV2_REQUIRES_STANDARD_JOBS | (allows_rolling ? SV2_REQUIRES_VERSION_ROLLING : 0);
	uint32_t unsupported_flags = setup->flags & ~supported_flags;

	if (setup->protocol != SV2_MINING_PROTOCOL) {
		refuse_setup(&session->base, 0, "unsupported-protocol",
			     "the client asks for a part of Stratum V2 other than the mining protocol");
	} else if (setup->min_version > SV2_VERSION || setup->max_version < SV2_VERSION) {
		refuse_setup(&session->base, 0, "protocol-version-mismatch", "the miner lacks version 2 of Stratum V2");
	} else if (unsupported_flags) {
		refuse_setup(&session->base, unsupported_flags, "unsupported-feature-flags",
			     unsupported_flags == SV2_REQUIRES_VERSION_ROLLING
				     ? "the miner needs version rolling, which this pool's jobs do not allow"
				     : "the miner needs work selection, or another feature that this pool lacks");
	} else {
		session->is_set_up = true;
		set_user_agent(session, setup);
		write_message(&session->base,
			      &(struct sv2_message){SV2_SETUP_CONNECTION_SUCCESS, .max_version = SV2_VERSION,
						    .flags = allows_rolling ? 0 : SV2_REQUIRES_FIXED_VERSION});
	}
}

/* `channel` is the open one that the message names, or NULL. */
static void dispatch_request(struct sv2_session *session, struct sv2_channel *channel,
			     const struct sv2_message *message)
{
	const char *code = "invalid-channel-id";

	switch (message->type) {
	case SV2_SETUP_CONNECTION:
		set_up_session(session, message);
		break;
	case SV2_OPEN_STANDARD_CHANNEL:
	case SV2_OPEN_EXTENDED_CHANNEL:
		open_channel(session, message);
		break;
	case SV2_UPDATE_CHANNEL:
		code = channel ? apply_max_target(channel, message) : code;
		if (code)
			write_error(&session->base, SV2_UPDATE_CHANNEL_ERROR, message->channel_id, 0, code);
		break;
	case SV2_CLOSE_CHANNEL:
		if (channel)
			close_channel(channel);
		break;
	case SV2_SUBMIT_STANDARD_SHARE:
	case SV2_SUBMIT_EXTENDED_SHARE:
		write_error(&session->base, SV2_SUBMIT_ERROR, message->channel_id, message->sequence, code);
		break;
	default: /* an extension's, or one that only a server sends */
		break;
	}
}

[[nodiscard]] static bool check_message_order(const struct sv2_session *session, enum sv2_message_type type,
					      struct error *error)
{
	return session->is_set_up != (type == SV2_SETUP_CONNECTION) ||
	       fail(error, "it sent %s %s SetupConnection", sv2_message_get_name(type),
		    session->is_set_up ? "after" : "before");
}

static bool handle_message(struct connection *connection, const char *frame, size_t size)
{
	struct sv2_session *session = (struct sv2_session *)session_from_connection(connection);
	struct sv2_message message = {};
	struct error error;

	session->base.has_input = true;
	if (!sv2_message_decode(&message, frame, &error) || !check_message_order(session, message.type, &error)) {
		session_close(&session->base, error.text);
		return true;
	}
	struct sv2_channel *channel = find_channel(&session->base, CHANNEL_OPEN, message.channel_id);

	if (channel && (message.type == SV2_SUBMIT_EXTENDED_SHARE || message.type == SV2_SUBMIT_STANDARD_SHARE))
		return submit_share(channel, &message);
	if (session_is_throttled(&session->base))
		return false;
	session_charge_request(&session->base, size + REQUEST_OVERHEAD_BYTES);
	dispatch_request(session, channel, &message);
	return true;
}

static void handle_disconnect(struct connection *connection, const char *error_message)
{
	if (noise_transport_has_v1_peer(connection->transport))
		session_close_for_protocol(session_from_connection(connection), PROTOCOL_V1);
	else
		session_close(session_from_connection(connection), error_message);
}

static void start_session(struct session *session)
{
	connection_set_transport(&session->connection,
				 noise_transport_create_server(get_server(session)->responder, REQUEST_PAYLOAD_MAX));
}

/* The server. */

static void free_server(struct session_group *group)
{
	responder_free(((struct sv2_server *)group)->responder);
	free(group);
}

static const struct session_protocol sv2_protocol = {
	.frontend = {.protocol = "v2",
		     .password_hint = "; over Stratum V2, it follows the user name and a comma",
		     .token_size = sizeof(struct share_token),
		     .broadcast_job = session_group_broadcast_job,
		     .report_login = report_login,
		     .report_share = report_share,
		     .report_shares_done = report_shares_done,
		     .flush = session_group_flush,
		     .resume = session_channel_resume,
		     .report_closed = session_channel_handle_closed},
	.session_size = sizeof(struct sv2_session),
	.channel_size = sizeof(struct sv2_channel),
	.write_job = write_job,
	.free_group = free_server,
	.start_session = start_session,
	.finish_jobs = write_merkle_roots,
	.report_release = report_release,
};

struct session_group *sv2_server_create(const struct session_group_params *params, const struct secret_key *authority)
{
	struct sv2_server *server = allocate_array(1, sizeof *server);
	struct connection_group *connections = &server->base.connections;

	session_group_init(&server->base, &sv2_protocol, params);
	server->responder = responder_create(params->base, authority, get_wall_time);
	connections->frame = sv2_find_frame;
	connections->message_bytes_max = SV2_HEADER_SIZE + REQUEST_PAYLOAD_MAX;
	connections->handle_message = handle_message;
	connections->handle_end = handle_disconnect;
	return &server->base;
}
