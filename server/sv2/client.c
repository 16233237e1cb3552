#include "sv2/client.h"

#include <sys/param.h>

#include "base/memory.h"
#include "base/target.h"
#include "sv2/message.h"

enum {
	STORED_JOBS_MAX = 16,
	PREFERRED_EXTRANONCE2_SIZE = 8,
	ASSUMED_BATCH_SIZE = 10, /* until the first confirmation; the reference pool's default */
	SHARE_INTERVAL_SECONDS = 10,
	RIG_HASHRATE_DIVISOR = 4096,
};

enum client_state { CLIENT_SETTING_UP, CLIENT_OPENING_CHANNEL, CLIENT_MINING };

/* A job that SetNewPrevHash may name. */
struct stored_job {
	struct job *job; /* without prevhash and nbits; NULL if the slot is free */
	uint32_t id;
	bool allows_version_rolling;
	struct upstream_extranonce extranonce;
};

struct sv2_client {
	struct upstream_session session;
	enum client_state state;
	uint16_t requested_extranonce2_size;
	bool has_fixed_version;
	float stated_hashrate;
	uint32_t open_request_id, channel_id, group_id;
	struct upstream_extranonce next_extranonce; /* applies from the next job */

	struct stored_job jobs[STORED_JOBS_MAX];
	size_t next_job_index;

	/* The latest SetNewPrevHash. */
	struct sv2_message tip;
	struct digest block_target;
	bool has_tip, has_tip_job;
};

struct span_text {
	char text[256];
};

static struct span_text format_span(struct sv2_span span)
{
	struct span_text result = {};

	memcpy(result.text, span.data, span.size);
	return result;
}

/* A pool may quote the user name, in which a password may follow a comma. */
static struct span_text get_reason(const struct upstream_session *session, const struct sv2_message *message)
{
	struct span_text reason = format_span(message->code);
	const char *password = strchr(session->params.settings->user, ',');

	for (char *quoted = reason.text; password && password[1] && (quoted = strstr(quoted, password)); quoted++)
		memset(quoted + 1, '*', strlen(password) - 1);
	return *reason.text ? reason : (struct span_text){"no reason given"};
}

static struct sv2_client *get_client(struct upstream_session *session)
{
	return CONTAINER_OF(session, struct sv2_client, session);
}

/* Opening the channel */

static struct upstream_session *create_client(const struct upstream_session_params *params)
{
	struct sv2_client *client = allocate_array(1, sizeof *client);
	struct upstream_session *session = &client->session;
	bool requests_rolling = params->algorithm->has_version_rolling && !params->has_refused_version_rolling;

	upstream_session_init(session, &sv2_upstream_protocol, params);
	session->batch_size = ASSUMED_BATCH_SIZE;
	session->identity.accepts_whole_version = true;
	sv2_message_encode(
		&session->output,
		&(struct sv2_message){.type = SV2_SETUP_CONNECTION,
				      .protocol = SV2_MINING_PROTOCOL,
				      .min_version = SV2_VERSION,
				      .max_version = SV2_VERSION,
				      .flags = requests_rolling ? SV2_REQUIRES_VERSION_ROLLING : 0,
				      .host = sv2_span_from_text(params->settings->url.host),
				      .port = params->settings->url.port,
				      .vendor = sv2_span_from_text(upstream_session_get_user_agent(session))});
	return session;
}

/* The client first states a hashrate of 0, for unknown, so that the pool uses its own start difficulty. This is for a
 * pool that refuses 0 or takes it literally. A proxy states the algorithm's typical hardware, which cannot go much
 * lower. A rig states far less, because a pool corrects a difficulty that is too low sooner than one that is too high.
 */
static float estimate_hashrate(const struct upstream_session_params *params)
{
	double hashes = difficulty_to_hashes(params->algorithm->start_difficulty, params->algorithm->share_scale);

	return (float)(hashes / SHARE_INTERVAL_SECONDS / (params->is_proxy ? 1 : RIG_HASHRATE_DIVISOR));
}

/* Both requests that describe the channel have these members. */
static void write_channel_request(struct sv2_client *client, enum sv2_message_type type)
{
	struct sv2_message request = {.type = type,
				      .request_id = ++client->open_request_id,
				      .channel_id = client->channel_id,
				      .user = sv2_span_from_text(client->session.params.settings->user),
				      .hashrate = client->stated_hashrate,
				      .extranonce_size = client->requested_extranonce2_size};

	memset(&request.target, 0xff, sizeof request.target);
	sv2_message_encode(&client->session.output, &request);
}

static bool handle_setup_success(struct sv2_client *client, const struct sv2_message *message, struct error *error)
{
	const struct algorithm *algorithm = client->session.params.algorithm;

	if (message->max_version != SV2_VERSION)
		return fail(error, "the upstream selected protocol version %u; expected %d", message->max_version,
			    SV2_VERSION);
	if (algorithm->program)
		return fail(error, "a Stratum V2 job cannot carry the program that %s runs; use a V1 port",
			    algorithm->name);
	client->has_fixed_version = message->flags & SV2_REQUIRES_FIXED_VERSION || !algorithm->has_version_rolling;
	client->state = CLIENT_OPENING_CHANNEL;
	client->requested_extranonce2_size = PREFERRED_EXTRANONCE2_SIZE;
	write_channel_request(client, SV2_OPEN_EXTENDED_CHANNEL);
	return true;
}

static bool handle_setup_error(struct upstream_session *session, const struct sv2_message *message, struct error *error)
{
	if (message->flags & SV2_REQUIRES_VERSION_ROLLING && !session->params.has_refused_version_rolling) {
		session->params.has_refused_version_rolling = true;
		session->redirect.port = session->params.settings->url.port;
	}
	return fail(error, "the upstream refused the connection (%s)", get_reason(session, message).text);
}

static bool handle_channel_error(struct sv2_client *client, const struct sv2_message *message, struct error *error)
{
	struct span_text reason = get_reason(&client->session, message);

	if (strcasestr(reason.text, "nominal-hashrate") && client->stated_hashrate == 0)
		client->stated_hashrate = estimate_hashrate(&client->session.params);
	else if (!strcasestr(reason.text, "extranonce"))
		return fail(error, "the upstream refused the login (%s); check the user", reason.text);
	else if (client->requested_extranonce2_size > client->session.params.min_extranonce2_size)
		client->requested_extranonce2_size--;
	else
		return fail(error, "the upstream refused an extranonce2 of %u bytes (%s); use another pool or port",
			    client->requested_extranonce2_size, reason.text);
	write_channel_request(client, SV2_OPEN_EXTENDED_CHANNEL);
	return true;
}

static void set_extranonce_prefix(struct sv2_client *client, struct sv2_span prefix, size_t extranonce2_size)
{
	client->next_extranonce =
		(struct upstream_extranonce){.extranonce1_size = prefix.size, .extranonce2_size = extranonce2_size};
	memcpy(client->next_extranonce.extranonce1, prefix.data, prefix.size);
}

static bool handle_channel_success(struct sv2_client *client, const struct sv2_message *message, struct error *error)
{
	client->state = CLIENT_MINING;
	client->channel_id = message->channel_id;
	client->group_id = message->group_id;
	set_extranonce_prefix(client, message->extranonce, message->extranonce_size);
	if (digest_get_high_word(&message->target) == UINT32_MAX) { /* every hash would be a share */
		client->stated_hashrate = estimate_hashrate(&client->session.params);
		write_channel_request(client, SV2_UPDATE_CHANNEL);
	}
	return upstream_session_check_extranonce2_size(&client->session, message->extranonce_size, error) &&
	       upstream_session_set_target(&client->session, &message->target, error);
}

static void handle_group_change(struct sv2_client *client, const struct sv2_message *message)
{
	for (size_t offset = 0; offset < message->channel_ids.size; offset += sizeof(uint32_t))
		if (load_le32((const uint8_t *)message->channel_ids.data + offset) == client->channel_id)
			client->group_id = message->group_id;
}

/* Jobs */

static void discard_jobs(struct sv2_client *client)
{
	for (size_t index = 0; index < STORED_JOBS_MAX; index++) {
		job_unref(client->jobs[index].job);
		client->jobs[index].job = nullptr;
	}
}

static bool start_job(struct sv2_client *client, const struct stored_job *stored, uint32_t ntime, struct error *error)
{
	struct upstream_job *identity = &client->session.identity;
	struct job *job = job_copy(stored->job);
	bool is_clean = !client->has_tip_job;

	job->prevhash = client->tip.prevhash;
	job->nbits = client->tip.nbits;
	job->block_target = client->block_target;
	job->ntime = MAX(ntime, client->tip.ntime);
	identity->job_number = stored->id;
	identity->extranonce = stored->extranonce;
	identity->version_mask = stored->allows_version_rolling && !client->has_fixed_version ? BIP320_VERSION_MASK : 0;
	client->has_tip_job = true;
	return upstream_session_start_job(&client->session, job, is_clean, error);
}

static bool handle_job(struct sv2_client *client, const struct sv2_message *message, struct error *error)
{
	if (message->merkle_path.size > MERKLE_BRANCH_MAX * sizeof(struct digest))
		return fail(error, "the upstream sent a merkle path of more than %d hashes", MERKLE_BRANCH_MAX);
	struct stored_job *stored = &client->jobs[client->next_job_index++ % STORED_JOBS_MAX];
	struct job *job = job_create();

	job->algorithm = client->session.params.algorithm;
	job->version = message->version;
	job->merkle_branch_length = message->merkle_path.size / sizeof(struct digest);
	memcpy(job->merkle_branch, message->merkle_path.data, message->merkle_path.size);
	bytes_append(&job->coinb1, message->coinbase_prefix.data, message->coinbase_prefix.size);
	bytes_append(&job->variants->coinb2_prefix, message->coinbase_suffix.data, message->coinbase_suffix.size);
	job_unref(stored->job);
	*stored = (struct stored_job){job, message->job_id, message->allows_version_rolling, client->next_extranonce};

	/* Some pools send SetNewPrevHash before the job that it names. */
	bool is_active = message->has_ntime || (!client->has_tip_job && message->job_id == client->tip.job_id);

	return !client->has_tip || !is_active || start_job(client, stored, message->ntime, error);
}

static bool handle_tip(struct sv2_client *client, const struct sv2_message *message, struct error *error)
{
	bool ok = true;

	if (!target_from_nbits(&client->block_target, message->nbits))
		return fail(error, "the upstream sent the invalid nbits %08x", message->nbits);
	client->tip = *message;
	client->has_tip = true;
	client->has_tip_job = false;
	for (size_t age = 1; age <= STORED_JOBS_MAX && !client->has_tip_job; age++) {
		const struct stored_job *stored = &client->jobs[(client->next_job_index - age) % STORED_JOBS_MAX];

		if (stored->job && stored->id == message->job_id)
			ok = start_job(client, stored, 0, error);
	}
	discard_jobs(client);
	return ok;
}

/* Shares */

static void write_share(struct upstream_session *session, const struct upstream_share *share, uint64_t request_id)
{
	sv2_message_encode(&session->output,
			   &(struct sv2_message){
				   .type = SV2_SUBMIT_EXTENDED_SHARE,
				   .channel_id = get_client(session)->channel_id,
				   .sequence = (uint32_t)request_id,
				   .job_id = share->job.job_number,
				   .nonce = share->nonce,
				   .ntime = share->ntime,
				   .version = share->version,
				   .extranonce = {share->extranonce2, share->job.extranonce.extranonce2_size},
			   });
}

/* Returns the latest request id whose low 32 bits are `sequence`. It wraps around if there has been none. */
static uint64_t get_request_id(const struct upstream_session *session, uint32_t sequence)
{
	uint64_t latest_id = session->next_request_id - 1;

	return latest_id - (uint32_t)(latest_id - sequence);
}

/* The message covers the latest shares up to its sequence that have had no response. */
static void handle_share_success(struct upstream_session *session, const struct sv2_message *message)
{
	uint64_t request_id = get_request_id(session, message->sequence);
	unsigned confirmed_count = 0;

	for (; confirmed_count < message->accepted_count && request_id >= UPSTREAM_FIRST_REQUEST_ID &&
	       session->next_request_id - request_id <= UPSTREAM_PENDING_SHARES_MAX;
	     request_id--)
		confirmed_count += upstream_session_accept_share(session, request_id);
	if (confirmed_count)
		session->batch_size = confirmed_count;
}

/* Dispatch */

static bool handle_channel_message(struct sv2_client *client, const struct sv2_message *message, struct error *error)
{
	struct upstream_session *session = &client->session;

	switch (message->type) {
	case SV2_NEW_EXTENDED_JOB:
		return handle_job(client, message, error);
	case SV2_SET_NEW_PREVHASH:
		return handle_tip(client, message, error);
	case SV2_SET_TARGET:
		return upstream_session_set_target(session, &message->target, error);
	case SV2_SET_EXTRANONCE_PREFIX:
		set_extranonce_prefix(client, message->extranonce, client->next_extranonce.extranonce2_size);
		return true;
	case SV2_SUBMIT_SUCCESS:
		handle_share_success(session, message);
		return true;
	case SV2_SUBMIT_ERROR:
		upstream_session_reject_share(session, get_request_id(session, message->sequence),
					      get_reason(session, message).text, false);
		return true;
	case SV2_CLOSE_CHANNEL:
		return fail(error, "the upstream closed the channel (%s)", get_reason(session, message).text);
	default:
		return true;
	}
}

/* A message that does not fit the state, or is for another channel, is ignored. */
static bool handle_message(struct upstream_session *session, const char *text, size_t, struct error *error)
{
	struct sv2_client *client = get_client(session);
	struct sv2_message message = {};

	if (!sv2_message_decode(&message, text, error))
		return fail(error, "the upstream sent an invalid message: %s", error->text);
	switch (message.type) {
	case SV2_SETUP_CONNECTION_SUCCESS:
		return client->state != CLIENT_SETTING_UP || handle_setup_success(client, &message, error);
	case SV2_SETUP_CONNECTION_ERROR:
		return handle_setup_error(session, &message, error);
	case SV2_OPEN_EXTENDED_CHANNEL_SUCCESS:
		return client->state != CLIENT_OPENING_CHANNEL || handle_channel_success(client, &message, error);
	case SV2_OPEN_CHANNEL_ERROR:
		return client->state != CLIENT_OPENING_CHANNEL || handle_channel_error(client, &message, error);
	case SV2_RECONNECT:
		return upstream_session_handle_redirect(session, "Reconnect", format_span(message.host).text,
							message.port, 0, error);
	case SV2_SET_GROUP_CHANNEL:
		handle_group_change(client, &message);
		return true;
	default:
		return client->state != CLIENT_MINING ||
		       (message.channel_id != client->channel_id && message.channel_id != client->group_id) ||
		       handle_channel_message(client, &message, error);
	}
}

static void free_client(struct upstream_session *session)
{
	discard_jobs(get_client(session));
	free(get_client(session));
}

const struct upstream_protocol sv2_upstream_protocol = {
	.find_message = sv2_find_frame,
	.create = create_client,
	.handle_message = handle_message,
	.write_share = write_share,
	.free = free_client,
};
