#include "sv1/client.h"

#include <inttypes.h>
#include <math.h>

#include "base/hex.h"
#include "base/memory.h"
#include "sv1/codec.h"

enum { ID_CONFIGURE = 1, ID_SUBSCRIBE, ID_AUTHORIZE, ID_EXTRANONCE_SUBSCRIBE };
enum { NOTIFY_FLAGS_INDEX = 8 }; /* clean_jobs, or a dialect's parameters before it */

struct sv1_client {
	struct upstream_session session;
	const struct dialect *dialect;

	bool subscribed, authorized;
	json_t *notify_params;                      /* of the latest mining.notify */
	struct upstream_extranonce next_extranonce; /* applies from the next job */
};

static struct sv1_client *get_client(struct upstream_session *session)
{
	return CONTAINER_OF(session, struct sv1_client, session);
}

/* Requests */

static void send_request(struct sv1_client *client, json_int_t id, const char *method, json_t *params)
{
	write_json(&client->session.output, json_pack("{sIssso}", "id", id, "method", method, "params", params));
	write_text(&client->session.output, "\n");
}

static void send_authorize(struct sv1_client *client)
{
	const struct upstream_settings *settings = client->session.params.settings;

	send_request(client, ID_AUTHORIZE, "mining.authorize",
		     json_pack("[ss]", settings->user, settings->password ? settings->password : "x"));
}

static struct upstream_session *create_client(const struct upstream_session_params *params)
{
	struct sv1_client *client = allocate_array(1, sizeof *client);

	upstream_session_init(&client->session, &sv1_upstream_protocol, params);
	client->dialect = dialect_select(params->algorithm, DIALECT_STANDARD);
	client->subscribed = client->dialect->no_extranonce;
	if (params->algorithm->has_version_rolling)
		send_request(client, ID_CONFIGURE, "mining.configure",
			     json_pack("[[s]{sosi}]", "version-rolling", "version-rolling.mask",
				       json_sprintf("%08x", BIP320_VERSION_MASK), "version-rolling.min-bit-count", 2));
	if (client->subscribed)
		send_authorize(client);
	else
		send_request(client, ID_SUBSCRIBE, "mining.subscribe",
			     json_pack("[ss*]", upstream_session_get_user_agent(&client->session),
				       *params->session_id ? params->session_id : nullptr));
	return &client->session;
}

static void free_client(struct upstream_session *session)
{
	json_decref(get_client(session)->notify_params);
	free(get_client(session));
}

static void write_share(struct upstream_session *session, const struct upstream_share *share, uint64_t request_id)
{
	const struct sv1_client *client = get_client(session);
	struct bytes *output = &session->output;

	write_format(output, "{\"id\":%" PRIu64 ",\"method\":\"mining.submit\",\"params\":[", request_id);
	write_json(output, json_string(client->session.params.settings->user));
	write_format(output, ",%s,\"", share->job.job_id);
	write_hex(output, share->extranonce2, share->job.extranonce.extranonce2_size);
	write_format(output, "\",\"%08x\",\"%08x\"", share->ntime,
		     client->dialect->nonce_swapped ? __builtin_bswap32(share->nonce) : share->nonce);
	if (share->job.version_mask || share->version_bits) /* p2pool rejects a sixth parameter */
		write_format(output, ",\"%08x\"", share->version_bits);
	write_text(output, "]}\n");
}

/* Jobs */

static bool is_true_value(const json_t *value)
{
	const char *text = json_get_string_or_empty(value);

	return json_is_true(value) || json_number_value(value) == 1 || strcasecmp(text, "true") == 0 ||
	       strcasecmp(text, "ok") == 0;
}

/* Parses extranonce1 from `items[index]`, and the size of extranonce2 from the next item, if there is one. */
static bool parse_extranonce(struct sv1_client *client, const json_t *items, size_t index, struct error *error)
{
	const json_t *extranonce1 = json_array_get(items, index), *size_item = json_array_get(items, index + 1);
	double size =
		size_item ? json_get_positive_number(size_item) : (double)client->next_extranonce.extranonce2_size;
	struct upstream_extranonce parsed = {.extranonce1_size = json_string_length(extranonce1) / 2};

	if (parsed.extranonce1_size > UPSTREAM_EXTRANONCE_MAX || size < 1 || size > UPSTREAM_EXTRANONCE_MAX ||
	    size != floor(size) ||
	    !(json_is_null(extranonce1) ||
	      hex_parse(parsed.extranonce1, parsed.extranonce1_size, json_string_value(extranonce1))))
		return fail(error,
			    "invalid extranonce: expected a hex extranonce1 and a positive integer extranonce2_size, "
			    "each of at most %d bytes",
			    UPSTREAM_EXTRANONCE_MAX);
	parsed.extranonce2_size = (size_t)size;
	client->next_extranonce = parsed;
	return upstream_session_check_extranonce2_size(&client->session, parsed.extranonce2_size, error);
}

/* A job that precedes authorization starts after it. */
static bool start_latest_job(struct sv1_client *client, struct error *error)
{
	if (!client->notify_params || !client->authorized)
		return true;
	const json_t *id = json_array_get(client->notify_params, 0);
	struct upstream_job *identity = &client->session.identity;
	size_t id_size = json_dumpb(id, identity->job_id, sizeof identity->job_id, JSON_ENCODE_ANY);

	if (!(json_is_string(id) || json_is_integer(id)) || id_size >= sizeof identity->job_id)
		return fail(error, "mining.notify: job_id is not a string or an integer of at most %zu bytes of JSON",
			    sizeof identity->job_id - 1);
	identity->job_id[id_size] = '\0';
	if (client->dialect->no_extranonce && client->session.params.is_proxy)
		return fail(error, "the upstream's dialect has no extranonce to divide among miners");
	struct job *job =
		notify_parse_job(client->notify_params, client->session.params.algorithm, client->dialect, error);
	bool is_clean = false;

	for (size_t i = NOTIFY_FLAGS_INDEX; i < json_array_size(client->notify_params); i++)
		is_clean |= is_true_value(json_array_get(client->notify_params, i));
	identity->extranonce = client->next_extranonce;
	return job && upstream_session_start_job(&client->session, job, is_clean, error);
}

/* BIP 310: a new mask applies at once. */
static void set_version_mask(struct sv1_client *client, const json_t *value)
{
	uint32_t mask;

	if (!hex_parse_uint32(&mask, json_string_value(value), json_string_length(value)))
		mask = 0;
	upstream_session_set_version_mask(&client->session, mask & BIP320_VERSION_MASK);
}

static bool set_target(struct sv1_client *client, const json_t *value, struct error *error)
{
	struct digest target;

	if (!digest_parse(&target, json_string_value(value)))
		return fail(error, "mining.set_target: the target must be 64 hex digits");
	return upstream_session_set_target(&client->session, &target, error);
}

/* Messages from the upstream */

static bool handle_reconnect(struct sv1_client *client, const json_t *params, struct error *error)
{
	return upstream_session_handle_redirect(&client->session, "client.reconnect",
						json_get_string_or_empty(json_array_get(params, 0)),
						json_get_positive_number(json_array_get(params, 1)),
						json_get_positive_number(json_array_get(params, 2)), error);
}

/* A NULL `result` means an unknown method, which gets an error unless `request` is a notification. */
static void send_response(struct sv1_client *client, const json_t *request, const char *result)
{
	struct request_id id = request_get_id(request);

	if (result)
		write_result(&client->session.output, &id, json_string(result));
	else if (json_is_integer(json_object_get(request, "id")) || json_is_string(json_object_get(request, "id")))
		write_error(&client->session.output, &id, CODE_OTHER, "Unknown method");
}

static bool handle_request(struct sv1_client *client, const char *method, const json_t *message, struct error *error)
{
	json_t *params = json_object_get(message, "params");
	const json_t *first_param = json_is_array(params) ? json_array_get(params, 0) : params;

	if (strcmp(method, "mining.notify") == 0) {
		json_decref(client->notify_params);
		client->notify_params = json_incref(params);
		return start_latest_job(client, error);
	}
	if (strcmp(method, "mining.set_difficulty") == 0)
		return upstream_session_set_difficulty(&client->session, json_get_positive_number(first_param), error);
	if (strcmp(method, "mining.set_target") == 0)
		return set_target(client, first_param, error);
	if (strcmp(method, "mining.set_extranonce") == 0)
		return parse_extranonce(client, params, 0, error);
	if (strcmp(method, "client.reconnect") == 0)
		return handle_reconnect(client, params, error);
	if (strcmp(method, "mining.set_version_mask") == 0)
		set_version_mask(client, first_param);
	else if (strcmp(method, "client.show_message") == 0)
		log_warning_limited(&client->session.message_log, "%s sent client.show_message: %.200s",
				    client->session.params.settings->url.display_name,
				    json_get_string_or_empty(first_param));
	else if (strcmp(method, "client.get_version") == 0)
		send_response(client, message, upstream_session_get_user_agent(&client->session));
	else
		send_response(client, message, strcmp(method, "mining.ping") == 0 ? "pong" : nullptr);
	return true;
}

/* For no error, pools send null, false, 0, or an empty string, array or object. */
static bool has_error(const json_t *response)
{
	const json_t *error = json_object_get(response, "error");

	return json_is_true(error) || json_number_value(error) != 0 || json_string_length(error) ||
	       json_array_size(error) || json_object_size(error) ||
	       json_is_string(json_object_get(response, "reject-reason"));
}

static bool is_success(const json_t *response)
{
	const json_t *result = json_object_get(response, "result");

	return !has_error(response) && (is_true_value(result) || is_true_value(json_object_get(result, "status")));
}

/* Pools put the reason in any of these members. */
static const char *get_rejection_reason(const json_t *response)
{
	const json_t *error = json_object_get(response, "error");
	const json_t *candidates[] = {json_array_get(error, 1),
				      json_array_get(error, 0),
				      json_object_get(error, "message"),
				      error,
				      json_object_get(response, "reject-reason"),
				      json_object_get(response, "result")};

	for (size_t i = 0; i < COUNT_OF(candidates); i++)
		if (json_string_length(candidates[i]))
			return json_string_value(candidates[i]);
	return "no reason given";
}

static bool has_stale_code(const json_t *response)
{
	const json_t *error = json_object_get(response, "error");
	const json_t *code = json_is_array(error) ? json_array_get(error, 0) : json_object_get(error, "code");

	return json_get_positive_number(code) == CODE_STALE;
}

/* `subscriptions` is one ["mining.notify", ID] pair, or an array of such pairs. */
static void parse_session_id(struct sv1_client *client, const json_t *subscriptions)
{
	for (size_t i = 0; i < json_array_size(subscriptions); i++) {
		const json_t *item = json_array_get(subscriptions, i),
			     *pair = json_is_array(item) ? item : subscriptions;
		const char *id = json_get_string_or_empty(json_array_get(pair, 1));

		if (strcmp(json_get_string_or_empty(json_array_get(pair, 0)), "mining.notify") == 0 &&
		    strlen(id) <= UPSTREAM_SESSION_ID_MAX)
			snprintf(client->session.session_id, sizeof client->session.session_id, "%s", id);
	}
}

static bool handle_subscribe_response(struct sv1_client *client, const json_t *response, struct error *error)
{
	const json_t *result = json_object_get(response, "result");

	if (has_error(response) || !json_is_array(result))
		return fail(error, "the upstream rejected mining.subscribe: %.200s", get_rejection_reason(response));
	if (!parse_extranonce(client, result, 1, error))
		return false;
	parse_session_id(client, json_array_get(result, 0));
	client->subscribed = true;
	send_authorize(client);
	return true;
}

static bool handle_authorize_response(struct sv1_client *client, const json_t *response, struct error *error)
{
	bool is_null_result = json_is_null(json_object_get(response, "result")) && !has_error(response); /* p2pool */

	if (!is_success(response) && !is_null_result)
		return fail(error, "the upstream refused the login (%.200s); check the user and the password",
			    get_rejection_reason(response));
	client->authorized = true;
	if (!client->dialect->no_extranonce)
		send_request(client, ID_EXTRANONCE_SUBSCRIBE, "mining.extranonce.subscribe", json_array());
	return start_latest_job(client, error);
}

static bool handle_response(struct sv1_client *client, const json_t *response, struct error *error)
{
	const json_t *result = json_object_get(response, "result");
	uint64_t id = (uint64_t)fmin(json_get_positive_number(json_object_get(response, "id")), 0x1p63);

	if (id == ID_SUBSCRIBE && !client->subscribed)
		return handle_subscribe_response(client, response, error);
	if (id == ID_AUTHORIZE && client->subscribed && !client->authorized)
		return handle_authorize_response(client, response, error);
	if (id <= ID_CONFIGURE && is_true_value(json_object_get(result, "version-rolling"))) /* its id may be null */
		set_version_mask(client, json_object_get(result, "version-rolling.mask"));
	else if (!id && has_error(response))
		log_warning_limited(&client->session.message_log, "%s sent an error without a request id: %.200s",
				    client->session.params.settings->url.display_name, get_rejection_reason(response));
	else if (is_success(response))
		upstream_session_accept_share(&client->session, id);
	else
		upstream_session_reject_share(&client->session, id, get_rejection_reason(response),
					      has_stale_code(response));
	return true;
}

static bool handle_message(struct upstream_session *session, const char *text, size_t size, struct error *error)
{
	struct sv1_client *client = get_client(session);

	if (frame_is_blank(text, size))
		return true;
	json_t *message = frame_parse(text, size, error);

	if (!message) {
		log_warning_limited(&client->session.message_log, "ignored a message from %s: %s",
				    client->session.params.settings->url.display_name, error->text);
		return true;
	}
	const char *method = json_string_value(json_object_get(message, "method"));
	/* A response may repeat its request's method. */
	bool is_request = method && (json_object_get(message, "params") || !json_object_get(message, "result"));
	bool ok = is_request ? handle_request(client, method, message, error) : handle_response(client, message, error);

	json_decref(message);
	return ok;
}

const struct upstream_protocol sv1_upstream_protocol = {
	.find_message = frame_object, /* a pool may omit the newline between two messages */
	.create = create_client,
	.handle_message = handle_message,
	.write_share = write_share,
	.free = free_client,
};
