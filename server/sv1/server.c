#include "sv1/server.h"

#include "base/memory.h"
#include "base/target.h"
#include "sv1/codec.h"

enum {
	MESSAGE_BYTES_MAX = 16384,
	ORDINARY_SHARE_BYTES = 1024, /* a longer share is charged as a request */
	NOISE_REQUEST_BYTES = 64,
};

/* Not logged: miners probe for extensions. */
static const char UNKNOWN_METHOD[] = "Unknown method";

struct sv1_session {
	struct session base;
	struct sv1_server *server;
	struct channel *channel; /* its only one */
	bool rolls_versions;     /* negotiated with mining.configure */
	uint32_t sent_version_mask;
};

struct sv1_server {
	struct session_group base;
	const struct dialect *dialect;
	struct notify_message notify; /* the current job, encoded once */
};

static struct sv1_session *get_session(struct connection *connection)
{
	return (struct sv1_session *)session_from_connection(connection);
}

static struct sv1_session *get_channel_session(const struct session_channel *channel)
{
	return (struct sv1_session *)channel->session;
}

static struct bytes *get_output(struct sv1_session *session)
{
	return session_get_output(&session->base);
}

static void refuse_request(struct sv1_session *session, const struct request_id *id, enum error_code code,
			   const char *reason)
{
	write_error(get_output(session), id, code, reason);
	channel_penalize(session->channel, code == CODE_OTHER && reason != UNKNOWN_METHOD ? reason : nullptr);
}

/* Jobs. */

static json_t *serialize_extranonce1(const struct channel_extranonce *extranonce)
{
	char text[2 * EXTRANONCE_MAX + 1];

	hex_encode(text, extranonce->extranonce1, extranonce->extranonce1_size);
	return json_string(text);
}

static void write_job_parameters(struct sv1_session *session, struct bytes *output, const struct job_assignment *job)
{
	if (job->has_new_extranonce) {
		struct channel_extranonce extranonce = channel_get_extranonce(session->channel);

		write_text(output, "{\"id\":null,\"method\":\"mining.set_extranonce\",\"params\":");
		write_json(output,
			   json_pack("[oi]", serialize_extranonce1(&extranonce), (int)extranonce.extranonce2_size));
		write_text(output, "}\n");
	}
	if (session->rolls_versions && job->version_mask != session->sent_version_mask)
		write_format(output, "{\"id\":null,\"method\":\"mining.set_version_mask\",\"params\":[\"%08x\"]}\n",
			     job->version_mask);
	if (job->has_new_difficulty)
		write_format(output, "{\"id\":null,\"method\":\"mining.set_difficulty\",\"params\":[%.15g]}\n",
			     job->difficulty);
	session->sent_version_mask = job->version_mask;
}

static void write_job(struct session_channel *channel, const struct job_assignment *job)
{
	struct sv1_session *session = get_channel_session(channel);
	struct bytes *output = get_output(session);

	write_job_parameters(session, output, job);
	notify_message_write(&session->server->notify, output,
			     &(struct notify_fields){.job_id = job->job_id,
						     .ntime = job->ntime,
						     .extranonce = job->extranonce,
						     .extranonce_size = job->coinb1_extranonce_size,
						     .payee = job->payee,
						     .clean = job->is_clean});
}

static void broadcast_job(void *group)
{
	struct sv1_server *server = group;

	notify_message_set_job(&server->notify, channel_group_get_job(server->base.channels), server->dialect);
	session_group_broadcast_job(group);
}

/* mining.submit. */

/* Firmware that formats with "%8x" pads with spaces. */
static bool decode_uint32(uint32_t *value, struct text_span field)
{
	if (hex_parse_uint32(value, field.text, field.size))
		return true;
	while (field.size && *field.text == ' ')
		field = (struct text_span){field.text + 1, field.size - 1};

	return hex_parse_uint32(value, field.text, field.size);
}

/* Returns the size in bytes, or SIZE_MAX. A space stands for the digit 0. */
static size_t decode_extranonce2(uint8_t extranonce2[EXTRANONCE_MAX], struct text_span field)
{
	char digits[2 * EXTRANONCE_MAX];

	if (!field.text || field.size % 2 || field.size > sizeof digits)
		return SIZE_MAX;
	for (size_t i = 0; i < field.size; i++)
		digits[i] = (char)(field.text[i] == ' ' ? '0' : field.text[i]);
	return hex_decode(extranonce2, field.size / 2, digits) ? field.size / 2 : SIZE_MAX;
}

static enum share_result decode_share(struct share_fields *share, const struct text_span *fields,
				      const struct dialect *dialect)
{
	if (!fields[SUBMIT_JOB].text || !decode_uint32(&share->ntime, fields[SUBMIT_NTIME]) ||
	    !decode_uint32(&share->nonce, fields[SUBMIT_NONCE]) ||
	    (fields[SUBMIT_VERSION].size && !decode_uint32(&share->version_bits, fields[SUBMIT_VERSION])))
		return SHARE_MALFORMED;
	if (dialect->nonce_swapped)
		share->nonce = __builtin_bswap32(share->nonce);
	share->extranonce2_size = decode_extranonce2(share->extranonce2, fields[SUBMIT_EXTRANONCE2]);
	return decode_uint32(&share->job_id, fields[SUBMIT_JOB]) ? SHARE_ACCEPTED : SHARE_STALE;
}

/* Returns false if the message must be offered again later. */
static bool handle_submit(struct sv1_session *session, const struct submit *submit)
{
	const struct dialect *dialect = session->server->dialect;
	struct share_fields share = {.user = submit->fields[SUBMIT_USER].text,
				     .user_size = submit->fields[SUBMIT_USER].size};

	if (!dialect->no_extranonce && !channel_is_subscribed(session->channel)) {
		refuse_request(session, &submit->id, CODE_NOT_SUBSCRIBED, "Not subscribed");
		return true;
	}
	if (!channel_is_authorized(session->channel)) {
		refuse_request(session, &submit->id, CODE_UNAUTHORIZED, share_result_to_string(SHARE_UNAUTHORIZED));
		return true;
	}
	share.decode_result = decode_share(&share, submit->fields, dialect);
	return channel_submit_share(session->channel, &submit->id, &share);
}

static enum error_code get_error_code(enum share_result result)
{
	switch (result) {
	case SHARE_STALE:
		return CODE_STALE;
	case SHARE_DUPLICATE:
		return CODE_DUPLICATE;
	case SHARE_LOW_DIFFICULTY:
		return CODE_LOW_DIFFICULTY;
	case SHARE_UNAUTHORIZED:
		return CODE_UNAUTHORIZED;
	default:
		return CODE_OTHER;
	}
}

static void report_share(void *channel, const void *id, enum share_result result)
{
	struct sv1_session *session = get_channel_session(channel);

	if (result == SHARE_ACCEPTED)
		write_true_result(get_output(session), id);
	else
		write_error(get_output(session), id, get_error_code(result), share_result_to_string(result));
}

/* The other requests. */

/* Miners send a single parameter either bare or in an array. */
static const json_t *get_first_parameter(const json_t *params)
{
	return json_is_array(params) ? json_array_get(params, 0) : params;
}

static void handle_subscribe(struct sv1_session *session, const struct request_id *id, const json_t *params)
{
	char subscription_id[9];

	if (!channel_subscribe(session->channel, json_string_value(get_first_parameter(params))))
		return;
	struct channel_extranonce extranonce = channel_get_extranonce(session->channel);

	snprintf(subscription_id, sizeof subscription_id, "%08x", extranonce.number);
	write_result(get_output(session), id,
		     json_pack("[[[ss][ss]]oi]", "mining.set_difficulty", subscription_id, "mining.notify",
			       subscription_id, serialize_extranonce1(&extranonce), (int)extranonce.extranonce2_size));
}

static void handle_authorize(struct sv1_session *session, const struct request_id *id, const json_t *params)
{
	channel_login(session->channel, id, json_string_value(json_array_get(params, 0)),
		      json_get_string_or_empty(json_array_get(params, 1)));
}

static void report_login(void *channel, const void *id, const char *error_message)
{
	struct sv1_session *session = get_channel_session(channel);

	if (error_message)
		write_error(get_output(session), id, CODE_UNAUTHORIZED, error_message);
	else
		write_true_result(get_output(session), id);
	session_schedule(&session->base);
}

/* min-bit-count is ignored: BIP310 notes that a miner is better off with fewer bits than with none. */
static bool configure_version_rolling(struct sv1_session *session, json_t *result, const json_t *options)
{
	const json_t *mask = json_object_get(options, "version-rolling.mask");
	uint32_t offered_mask = UINT32_MAX;

	if (mask && !hex_parse_uint32(&offered_mask, json_string_value(mask), json_string_length(mask)))
		return false;
	session->sent_version_mask = channel_offer_version_mask(session->channel, offered_mask);
	session->rolls_versions = session->sent_version_mask != 0;
	if (session->rolls_versions)
		json_object_set_new(result, "version-rolling.mask", json_sprintf("%08x", session->sent_version_mask));
	return session->rolls_versions;
}

static bool configure_extension(struct sv1_session *session, json_t *result, const char *name, const json_t *options)
{
	if (strcmp(name, "version-rolling") == 0)
		return configure_version_rolling(session, result, options);
	if (strcmp(name, "subscribe-extranonce") == 0) {
		channel_allow_extranonce_change(session->channel);
		return true;
	}
	if (strcmp(name, "minimum-difficulty") == 0) {
		const json_t *value = json_object_get(options, "minimum-difficulty.value");

		channel_set_min_difficulty(session->channel, json_get_positive_number(value));
		return value != nullptr;
	}
	return strcmp(name, "info") == 0;
}

static void handle_configure(struct sv1_session *session, const struct request_id *id, const json_t *params)
{
	json_t *result = check_allocation(json_object()), *item;
	size_t index;

	json_array_foreach (json_array_get(params, 0), index, item) {
		const char *name = json_string_value(item);

		if (name)
			json_object_set_new(
				result, name,
				json_boolean(configure_extension(session, result, name, json_array_get(params, 1))));
	}
	write_result(get_output(session), id, result);
}

static void apply_suggestion(struct sv1_session *session, const struct request_id *id, double difficulty)
{
	if (difficulty == 0) {
		refuse_request(session, id, CODE_OTHER, "That is not a difficulty or a target");
		return;
	}
	channel_suggest_difficulty(session->channel, difficulty);
	write_true_result(get_output(session), id);
}

static void handle_suggest_difficulty(struct sv1_session *session, const struct request_id *id, const json_t *params)
{
	apply_suggestion(session, id, json_get_positive_number(get_first_parameter(params)));
}

static void handle_suggest_target(struct sv1_session *session, const struct request_id *id, const json_t *params)
{
	const char *hex = json_string_value(get_first_parameter(params));
	struct digest_text padded = digest_format(&(struct digest){});
	struct digest target;
	double difficulty = 0;

	if (hex && strncasecmp(hex, "0x", 2) == 0)
		hex += 2;
	if (hex && hex[strspn(hex, "0")] && strlen(hex) < sizeof padded.text) {
		memcpy(padded.text + sizeof padded.text - 1 - strlen(hex), hex, strlen(hex) + 1);
		if (digest_parse(&target, padded.text))
			difficulty = target_to_difficulty(
				&target, session->server->base.params.settings->coin->algorithm->share_scale);
	}
	apply_suggestion(session, id, difficulty);
}

static void handle_extranonce_subscribe(struct sv1_session *session, const struct request_id *id, const json_t *)
{
	channel_allow_extranonce_change(session->channel);
	write_true_result(get_output(session), id);
}

/* Bitmain's predecessor of mining.configure, which has no mask. */
static void handle_multi_version(struct sv1_session *session, const struct request_id *id, const json_t *)
{
	uint32_t mask = session->rolls_versions ? session->sent_version_mask
						: channel_offer_version_mask(session->channel, UINT32_MAX);

	write_result(get_output(session), id, json_boolean(mask));
}

static const struct sv1_method {
	const char *name;
	void (*handle)(struct sv1_session *session, const struct request_id *id, const json_t *params);
	const char *constant_result; /* JSON, for a method without a handler */
} methods[] = {
	{"mining.subscribe", .handle = handle_subscribe},
	{"mining.authorize", .handle = handle_authorize},
	{"mining.configure", .handle = handle_configure},
	{"mining.suggest_difficulty", .handle = handle_suggest_difficulty},
	{"mining.suggest_target", .handle = handle_suggest_target},
	{"mining.extranonce.subscribe", .handle = handle_extranonce_subscribe},
	{"mining.multi_version", .handle = handle_multi_version},
	{"mining.ping", .constant_result = "\"pong\""},
	{"mining.get_transactions", .constant_result = "[]"},
	{"mining.capabilities", .constant_result = "true"},
};

static void dispatch_request(struct sv1_session *session, const json_t *message)
{
	const char *name = json_string_value(json_object_get(message, "method"));
	struct request_id id = request_get_id(message);

	if (!name && json_object_get(message, "result"))
		return; /* an unsolicited response */
	for (const struct sv1_method *method = methods; name && method < methods + COUNT_OF(methods); method++) {
		if (strcmp(name, method->name) != 0)
			continue;
		if (method->handle)
			method->handle(session, &id, json_object_get(message, "params"));
		else
			write_result(get_output(session), &id,
				     json_loads(method->constant_result, JSON_DECODE_ANY, nullptr));
		return;
	}
	refuse_request(session, &id, CODE_OTHER, UNKNOWN_METHOD);
}

/* Sessions. */

/* The slow path, through jansson. Returns false if the message must be offered again later. */
static bool parse_message(struct sv1_session *session, const char *text, size_t size)
{
	struct error error;
	struct submit submit;

	if (session_is_throttled(&session->base))
		return false;
	if (frame_is_blank(text, size)) {
		session_charge_request(&session->base, size);
		return true;
	}
	json_t *message = frame_parse(text, size, &error);
	bool is_share = submit_read(&submit, message);
	bool is_consumed = is_share ? handle_submit(session, &submit) : channel_is_idle(session->channel);
	struct request_id null_id = request_get_id(nullptr);

	if (is_consumed && !message)
		refuse_request(session, &null_id, CODE_OTHER, error.text);
	else if (is_consumed && !is_share)
		dispatch_request(session, message);
	if (is_consumed && (!is_share || size > ORDINARY_SHARE_BYTES))
		session_charge_request(&session->base, size + REQUEST_OVERHEAD_BYTES);
	json_decref(message);
	return is_consumed;
}

static bool handle_message(struct connection *connection, const char *text, size_t size)
{
	struct sv1_session *session = get_session(connection);
	struct submit submit;

	session->base.has_input = true;
	if (channel_has_pending_login(session->channel))
		return false;
	return submit_scan(&submit, text, size) ? handle_submit(session, &submit) : parse_message(session, text, size);
}

/* A V2 miner opens with random bytes, of which about 40 are not ASCII text, and then waits. */
static void check_first_input(struct connection *connection, const char *text, size_t size)
{
	size_t binary_count = 0;

	for (size_t i = 0; size == NOISE_REQUEST_BYTES && i < size; i++)
		binary_count += text[i] < ' ' || text[i] > '~';
	if (binary_count > NOISE_REQUEST_BYTES / 4 && !memmem(text, size, "\"method\"", 8))
		session_close_for_protocol(session_from_connection(connection), PROTOCOL_V2);
}

static void handle_disconnect(struct connection *connection, const char *error_message)
{
	struct sv1_session *session = get_session(connection);
	struct request_id null_id = request_get_id(nullptr);

	if (error_message)
		write_error(get_output(session), &null_id, CODE_OTHER, error_message);
	session_close(&session->base, error_message);
}

static void start_session(struct session *base)
{
	struct sv1_session *session = (struct sv1_session *)base;

	session->server = (struct sv1_server *)base->group;
	session->channel = base->channels->channel;
}

/* The server. */

static void free_server(struct session_group *group)
{
	struct sv1_server *server = (struct sv1_server *)group;

	notify_message_set_job(&server->notify, nullptr, server->dialect);
	free(server);
}

static const struct session_protocol sv1_protocol = {
	.frontend = {.protocol = "v1",
		     .token_size = sizeof(struct request_id),
		     .broadcast_job = broadcast_job,
		     .report_login = report_login,
		     .report_share = report_share,
		     .report_shares_done = session_channel_finish_shares,
		     .flush = session_group_flush,
		     .resume = session_channel_resume,
		     .report_closed = session_channel_handle_closed},
	.session_size = sizeof(struct sv1_session),
	.channel_size = sizeof(struct session_channel),
	.write_job = write_job,
	.free_group = free_server,
	.start_session = start_session,
};

struct session_group *sv1_server_create(const struct session_group_params *params)
{
	struct sv1_server *server = allocate_array(1, sizeof *server);
	struct connection_group *connections = &server->base.connections;

	session_group_init(&server->base, &sv1_protocol, params);
	server->dialect = dialect_select(params->settings->coin->algorithm, params->settings->coin->dialect);
	server->base.channel_defaults.firmware = server->dialect->firmware;
	server->base.channel_defaults.has_fixed_extranonce = server->dialect->no_extranonce;
	connections->frame = server->dialect->frame;
	connections->message_bytes_max = MESSAGE_BYTES_MAX;
	connections->check_first_input = check_first_input;
	connections->handle_message = handle_message;
	connections->handle_end = handle_disconnect;
	return &server->base;
}
