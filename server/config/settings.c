#include "config/settings.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "config/discovery.h"
#include "config/field_types.h"
#include "config/json_file.h"
#include "config/path.h"

static constexpr uint16_t HTTP_PORT = 80;
static constexpr uint16_t HTTPS_PORT = 443;
static constexpr unsigned NTFY_DAILY_LIMIT = 250;
static constexpr double YEAR_SECONDS = 31557600;

static const char *const http_schemes[] = {"http", "https", nullptr};
static const char *const stratum_v2_schemes[] = {"stratum2+tcp", nullptr};
static const char *const stratum_schemes[] = {"stratum+tcp", "stratum+ssl", "stratum+tls", "stratum2+tcp", nullptr};

/* Moves the userinfo of `url` to `*user` and `*password`. */
static bool move_url_credentials(struct schema_reader *reader, char **user, char **password, struct url *url)
{
	if (!url->user)
		return true;
	if (*user || (*password && url->password))
		return schema_fail(reader,
				   "has credentials both in its URL and in \"user\" or \"password\"; remove one");
	*user = url->user;
	if (url->password)
		*password = url->password;
	url->user = url->password = nullptr;
	return true;
}

/* Converts the address that a node binds, as its -zmqpubhashblock has it, to one that a subscriber can connect to. */
static bool convert_zmq_address(struct schema_reader *reader, struct node_settings *node)
{
	static const char *const wildcards[] = {"tcp://*:", "tcp://0.0.0.0:", "tcp://[::]:"};
	char *address = node->zmq;
	uint64_t port = 0;

	if (strncmp(address, "unix:", 5) == 0)
		node->zmq = format_string("ipc://%s", address + 5);
	else if (strncmp(address, "ipc://", 6) != 0 &&
		 (strncmp(address, "tcp://", 6) != 0 || !parse_unsigned(&port, strrchr(address, ':') + 1, UINT16_MAX) ||
		  !port))
		return schema_fail(reader, "has an invalid \"zmq\"; expected the node's -zmqpubhashblock address, "
					   "tcp://HOST:PORT, unix:PATH or ipc://PATH");
	for (size_t i = 0; i < COUNT_OF(wildcards); i++) {
		if (strncmp(address, wildcards[i], strlen(wildcards[i])) == 0) {
			char *authority = format_host_port(node->url.host, (unsigned)port);

			node->zmq = format_string("tcp://%s", authority);
			free(authority);
		}
	}
	if (node->zmq != address)
		free(address);
	return true;
}

static bool finalize_node(struct schema_reader *reader, void *value)
{
	struct node_settings *node = value;

	if (!move_url_credentials(reader, &node->user, &node->password, &node->url))
		return false;
	if (node->cookie && (node->user || node->password))
		return schema_fail(reader, "has both \"cookie\" and a user or password; remove one");
	if (!node->user != !node->password)
		return schema_fail(reader, "needs both \"user\" and \"password\", or neither; for a node with no "
					   "rpcuser, \"user\" is \"\"");
	return !node->zmq || convert_zmq_address(reader, node);
}

static const struct schema_field node_fields[] = {
	{FIELD(node_settings, url, type_url), .choices = http_schemes,
	 .required = "the node's RPC address, such as http://127.0.0.1:8332"},
	{FIELD(node_settings, cookie, type_path)},
	{FIELD(node_settings, user, type_string), .max = 255},
	{FIELD(node_settings, password, type_secret), .min = 1, .max = 255},
	{FIELD(node_settings, zmq, type_string)},
	{},
};

static const struct schema_section node_section = {sizeof(struct node_settings), node_fields, finalize_node};

/* The local node's credentials are secret, and another loopback address or port may be a tunnel to any machine. */
static bool use_local_credentials(struct node_settings *node, const struct coin *coin, struct error *error)
{
	const char *host = node->url.host;
	struct local_node local;

	if (!url_is_loopback(&node->url))
		return fail(error, "it is not on this machine");
	if (!local_node_find(&local, coin, &(struct node_search){.port = node->url.port}, error))
		return false;
	bool is_localhost = strcasecmp(host, "localhost") == 0 && strcmp(local.host, "127.0.0.1") == 0;
	bool is_same_host =
		is_localhost || strcmp(host, local.host) == 0 || (strcmp(host, "::1") == 0 && local.has_ipv6_loopback);

	/* "localhost" also resolves to ::1, where another program may have the port. TLS authenticates the name. */
	if (is_localhost && !local.has_ipv6_loopback && !node->url.tls) {
		free(node->url.host);
		node->url.host = format_string("%s", local.host);
	}

	if (is_same_host) {
		node->cookie = local.cookie;
		node->user = local.user;
		node->password = local.password;
		local.cookie = local.user = local.password = nullptr;
	} else {
		error_set(error, "the local %s node is configured on %s", coin->name, local.host);
	}
	local_node_clear(&local);
	return is_same_host;
}

/* Sets the coin's default RPC port, and the local node's credentials. */
static bool apply_node_defaults(struct schema_reader *reader, struct node_settings *node, const struct coin *coin)
{
	if (!url_finalize(reader, &node->url, http_schemes, node->url.tls ? HTTPS_PORT : coin->rpc_port))
		return false;
	return node->cookie || node->user || use_local_credentials(node, coin, reader->error) ||
	       schema_fail(reader, "needs the path of the node's \"cookie\", or a \"user\" and \"password\": %s",
			   reader->error->text);
}

static bool parse_coin(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	char *name = coin_is_path(text) ? path_resolve(reader->base_directory, text) : check_allocation(strdup(text));
	const struct coin *coin = *(struct coin **)value = coin_load(name, reader->error);

	free(name);
	return coin || schema_fail(reader, "is invalid: %s", reader->error->text);
}

static void release_coin(const struct schema_field *, void *value)
{
	coin_free(*(struct coin **)value);
}

static bool are_coins_equal(const struct schema_field *, const void *a, const void *b)
{
	const struct coin *left = *(struct coin *const *)a, *right = *(struct coin *const *)b;

	return left && right ? coin_equal(left, right) : left == right;
}

static const struct field_type type_coin = {.parse = parse_coin, .release = release_coin, .equal = are_coins_equal};

/* A chain with no profile is assumed to follow Namecoin's rules. Its algorithm is set later, to the parent's. */
static struct coin *load_auxiliary_coin(const char *name, struct error *error)
{
	struct coin *coin = coin_load(name, error);
	char *profile = format_string("{\"name\": \"%s\", \"algorithm\": \"sha256d\", \"rules\": [\"segwit\"],"
				      " \"auxpow_version_bit\": \"00000100\"}",
				      name);

	if (!coin && (coin = coin_parse(profile, error)))
		coin->algorithm = nullptr;
	free(profile);
	return coin;
}

static bool finalize_auxiliary(struct schema_reader *reader, void *value)
{
	struct auxiliary_settings *chain = value;

	if (!chain->coin && !(chain->coin = load_auxiliary_coin(chain->name, reader->error)))
		return false;
	size_t path_length = schema_push_key(reader, ".node");
	bool ok = apply_node_defaults(reader, &chain->node, chain->coin);

	schema_pop_key(reader, path_length);
	if (!chain->maturity)
		chain->maturity = chain->coin->maturity;
	chain->coin->is_auxiliary = true;
	if (!chain->fee_address)
		chain->fee_address = check_allocation(strdup(chain->address));
	return ok;
}

static const struct schema_field auxiliary_fields[] = {
	{FIELD(auxiliary_settings, name, type_identifier), .required = "the chain's name, such as dogecoin"},
	{FIELD(auxiliary_settings, node, type_object), .section = &node_section,
	 .required = "the chain's node, as {\"url\": ...}"},
	{FIELD(auxiliary_settings, address, type_string), .min = 1, .max = ADDRESS_MAX,
	 .required = "the payout address on the auxiliary chain"},
	{FIELD(auxiliary_settings, fee_address, type_string), .min = 1, .max = ADDRESS_MAX},
	{FIELD(auxiliary_settings, coin, type_coin)},
	{FIELD(auxiliary_settings, maturity, type_integer), .min = 1, .max = 1e6},
	{},
};

static const struct schema_section auxiliary_section = {sizeof(struct auxiliary_settings), auxiliary_fields,
							finalize_auxiliary};

static bool finalize_v2_upstream(struct schema_reader *reader, struct upstream_settings *pool)
{
	char *key = pool->url.path + 1;
	struct error error;

	if (*key && key[strlen(key) - 1] == '/')
		key[strlen(key) - 1] = '\0';
	if (!*key)
		return schema_fail(reader, "has no authority key in its URL; expected stratum2+tcp://HOST:PORT/KEY");
	if (!authority_key_parse(&pool->authority_key, key, &error))
		return schema_fail(reader, "has an invalid URL: %s", error.text);
	if (*pool->password && strcmp(pool->password, "x") != 0)
		return schema_fail(reader, "has a password, which Stratum V2 cannot send; if the pool is Assay, make "
					   "the user name USER,PASSWORD");
	return url_finalize(reader, &pool->url, stratum_v2_schemes, 0);
}

static bool finalize_upstream(struct schema_reader *reader, void *value)
{
	struct upstream_settings *pool = value;

	if (!move_url_credentials(reader, &pool->user, &pool->password, &pool->url))
		return false;
	if (!pool->user)
		return schema_fail(reader, "needs \"user\", the user name at the upstream pool");
	if (pool->fingerprint.is_set && !pool->url.tls)
		return schema_fail(reader, "has a \"fingerprint\", which requires a stratum+ssl:// URL");
	if (!pool->password)
		pool->password = check_allocation(strdup("x"));
	pool->is_v2 = strcmp(pool->url.scheme, *stratum_v2_schemes) == 0;
	return pool->is_v2 ? finalize_v2_upstream(reader, pool) : url_finalize(reader, &pool->url, stratum_schemes, 0);
}

static const struct schema_field upstream_fields[] = {
	{FIELD(upstream_settings, url, type_url), .choices = stratum_schemes, .required = "stratum+tcp://HOST:PORT"},
	{FIELD(upstream_settings, user, type_string), .min = 1, .max = 255},
	{FIELD(upstream_settings, password, type_secret), .max = 255},
	{FIELD(upstream_settings, fingerprint, type_fingerprint)},
	{},
};

static const struct schema_section upstream_section = {sizeof(struct upstream_settings), upstream_fields,
						       finalize_upstream};

/* These services reject ALERT_JSON, which would go unnoticed until a block is found. */
static enum alert_format get_default_alert_format(const char *host)
{
	static const char *const patterns[] = {
		[ALERT_NTFY] = "ntfy.sh?(.)",
		[ALERT_DISCORD] = "?(@(www|canary|ptb).)discord?(app).com?(.)",
		[ALERT_SLACK] = "hooks.slack?(-gov).com?(.)",
		[ALERT_TELEGRAM] = "api.telegram.org?(.)",
	};

	for (size_t i = 0; i < COUNT_OF(patterns); i++)
		if (patterns[i] && fnmatch(patterns[i], host, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
			return (enum alert_format)i;
	return ALERT_JSON;
}

static bool read_events(struct schema_reader *reader, const struct schema_field *, void *value, json_t *json)
{
	static const struct schema_field item = {
		.type = &type_enum, .size = sizeof(unsigned), .choices = pool_event_names};
	size_t count = schema_count_items(json);
	unsigned *events = allocate_array(count, sizeof *events);
	bool ok = count ? schema_read_items(reader, &item, events, json)
			: schema_fail(reader, "is empty; name an event, or remove the key to send all");

	for (size_t i = 0; i < count; i++)
		*(unsigned *)value |= 1U << events[i];
	free(events);
	return ok;
}

static const struct field_type type_events = {.read = read_events};

static bool finalize_alert(struct schema_reader *reader, void *value)
{
	struct alert_settings *alert = value;

	if (!move_url_credentials(reader, &alert->user, &alert->password, &alert->url))
		return false;
	if (alert->token && (alert->user || alert->password))
		return schema_fail(reader, "has both \"token\" and a user or password; remove one");
	if (!alert->events)
		alert->events = (1U << POOL_EVENT_COUNT) - 1;
	if (alert->format == ALERT_JSON)
		alert->format = get_default_alert_format(alert->url.host);
	if (alert->format == ALERT_NTFY && !alert->daily_limit)
		alert->daily_limit = NTFY_DAILY_LIMIT;
	if (alert->format == ALERT_TELEGRAM && !alert->chat_id)
		return schema_fail(reader, "needs \"chat_id\" for the telegram format");
	return url_finalize(reader, &alert->url, http_schemes, alert->url.tls ? HTTPS_PORT : HTTP_PORT);
}

static const struct schema_field alert_fields[] = {
	{FIELD(alert_settings, url, type_webhook_url), .choices = http_schemes, .required = "the webhook's URL"},
	{FIELD(alert_settings, format, type_enum),
	 .choices = (const char *const[]){"json", "ntfy", "discord", "slack", "telegram", nullptr}},
	{FIELD(alert_settings, chat_id, type_string), .min = 1, .max = 255},
	{FIELD(alert_settings, token, type_secret), .min = 1},
	{FIELD(alert_settings, user, type_string), .max = 255},
	{FIELD(alert_settings, password, type_secret), .max = 255},
	{FIELD(alert_settings, events, type_events)},
	{FIELD(alert_settings, daily_limit, type_integer), .min = 1, .max = 1e6},
	{},
};

static const struct schema_section alert_section = {sizeof(struct alert_settings), alert_fields, finalize_alert};

bool device_settings_parse(struct device_settings *device, const char *text, struct error *error)
{
	static const char *const kinds[] = {[DEVICE_AUTO] = "auto", [DEVICE_CPU] = "cpu", [DEVICE_GPU] = "gpu"};
	static const char opencl_prefix[] = "opencl:";
	uint64_t index;

	device->index = 0;
	for (device->kind = DEVICE_AUTO; device->kind < DEVICE_OPENCL; device->kind++)
		if (strcasecmp(kinds[device->kind], text) == 0)
			return true;
	if (strncasecmp(text, opencl_prefix, strlen(opencl_prefix)) == 0 &&
	    parse_unsigned(&index, text + strlen(opencl_prefix), 9999)) {
		device->index = (unsigned)index;
		return true;
	}
	return fail(error, "unknown device \"%.32s\"; expected auto, cpu, gpu or opencl:N, with N from assay devices",
		    text);
}

static bool parse_device(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	return device_settings_parse(value, text, reader->error) ||
	       schema_fail(reader, "is invalid: %s", reader->error->text);
}

/* The kernels define the parameter names, so the engine validates them. */
static bool read_tuning(struct schema_reader *reader, const struct schema_field *, void *value, json_t *json)
{
	static const struct schema_field value_field = {
		.type = &type_integer, .size = sizeof(unsigned), .max = INT_MAX};
	struct device_settings *device = value;
	const char *name;
	json_t *json_value;

	if (!json_is_object(json))
		return schema_fail(reader, "must be an object of tuning parameters and their values");
	device->tuning = allocate_array(json_object_size(json) + 1, sizeof *device->tuning);
	json_object_foreach (json, name, json_value) {
		struct tuning_setting *parameter = &device->tuning[device->tuning_count++];
		size_t path_length = schema_push_key(reader, ".%s", name);

		parameter->name = check_allocation(strdup(name));
		if (!schema_read_value(reader, &value_field, &parameter->value, json_value))
			return false;
		schema_pop_key(reader, path_length);
	}
	return true;
}

static void release_tuning(const struct schema_field *, void *value)
{
	struct device_settings *device = value;

	for (size_t i = 0; i < device->tuning_count; i++)
		free(device->tuning[i].name);
	free(device->tuning);
}

static bool are_devices_equal(const struct schema_field *, const void *value_a, const void *value_b)
{
	const struct device_settings *a = value_a, *b = value_b;

	return a->kind == b->kind && a->index == b->index;
}

static bool is_tuning_equal(const struct schema_field *, const void *value_a, const void *value_b)
{
	const struct device_settings *a = value_a, *b = value_b;
	bool equal = a->tuning_count == b->tuning_count;

	for (size_t i = 0; equal && i < a->tuning_count; i++)
		equal = strcmp(a->tuning[i].name, b->tuning[i].name) == 0 && a->tuning[i].value == b->tuning[i].value;
	return equal;
}

/* These two types set several members, so their fields have offset 0 and refer to the enclosing struct. */
static const struct field_type type_device = {.parse = parse_device, .equal = are_devices_equal};
static const struct field_type type_tuning = {.read = read_tuning, .release = release_tuning, .equal = is_tuning_equal};

static const struct schema_field device_fields[] = {
	{.key = "device", .type = &type_device, .default_json = "\"auto\""},
	{FIELD(device_settings, threads, type_integer), .max = 1024},
	{FIELD(device_settings, intensity, type_integer), .min = 1, .max = 100},
	{FIELD(device_settings, memory_mb, type_integer), .max = 1e7},
	{FIELD(device_settings, rest_seconds, type_number), .max = 3600},
	{.key = "tuning", .type = &type_tuning},
	{},
};

static const struct schema_section device_section = {.size = sizeof(struct device_settings), .fields = device_fields};

static bool finalize_payout(struct schema_reader *, void *value)
{
	struct payout_settings *payout = value;

	if (!payout->fee_address && payout->address)
		payout->fee_address = check_allocation(strdup(payout->address));
	return true;
}

static const struct schema_field payout_fields[] = {
	{FIELD(payout_settings, address, type_string), .min = 1, .max = ADDRESS_MAX},
	{FIELD(payout_settings, mode, type_enum), .choices = (const char *const[]){"solo", "pplns", nullptr}},
	{FIELD(payout_settings, window, type_positive), .default_json = "2", .reloadable = true},
	{FIELD(payout_settings, fee_percent, type_number), .max = 100, .reloadable = true},
	{FIELD(payout_settings, fee_address, type_string), .min = 1, .max = ADDRESS_MAX},
	{FIELD(payout_settings, coinbase_bytes, type_integer), .min = 128, .max = 16384, .default_json = "16384",
	 .reloadable = true},
	{FIELD(payout_settings, tag, type_string), .max = 20, .default_json = "\"/assay/\"", .reloadable = true},
	{},
};

static const struct schema_section payout_section = {sizeof(struct payout_settings), payout_fields, finalize_payout};

static bool validate_difficulty(struct schema_reader *reader, void *value)
{
	const struct difficulty_settings *difficulty = value;

	if (difficulty->max && difficulty->min > difficulty->max)
		return schema_fail(reader, "has \"min\" %g above \"max\" %g", difficulty->min, difficulty->max);
	if (difficulty->start && difficulty->start < difficulty->min)
		return schema_fail(reader, "has \"start\" %g below \"min\" %g", difficulty->start, difficulty->min);
	if (difficulty->max && difficulty->start > difficulty->max)
		return schema_fail(reader, "has \"start\" %g above \"max\" %g", difficulty->start, difficulty->max);
	return true;
}

static const struct schema_field difficulty_fields[] = {
	{FIELD(difficulty_settings, start, type_positive)},
	{FIELD(difficulty_settings, min, type_positive)},
	{FIELD(difficulty_settings, max, type_positive)},
	{FIELD(difficulty_settings, share_seconds, type_number), .min = 0.001, .max = 600, .default_json = "10"},
	{},
};

static const struct schema_section difficulty_section = {sizeof(struct difficulty_settings), difficulty_fields,
							 validate_difficulty};

static bool validate_listener(struct schema_reader *reader, void *value)
{
	const struct listener_settings *listener = value;

	if (listener->protocol == PROTOCOL_V2 && listener->tls_certificate)
		return schema_fail(reader, "cannot have TLS, because \"protocol\" v2 has its own encryption");
	return !listener->tls_certificate == !listener->tls_key ||
	       schema_fail(reader, "needs both \"tls_certificate\" and \"tls_key\", or neither");
}

static const struct schema_field listener_fields[] = {
	{FIELD(listener_settings, listen, type_endpoint), .default_json = "\"0.0.0.0:3333\""},
	{FIELD(listener_settings, protocol, type_enum), .choices = (const char *const[]){"v1", "v2", nullptr}},
	{FIELD(listener_settings, difficulty, type_object), .section = &difficulty_section, .default_json = "{}"},
	{FIELD(listener_settings, tls_certificate, type_path)},
	{FIELD(listener_settings, tls_key, type_path)},
	{FIELD(listener_settings, proxies, type_subnets)},
	{},
};

static const struct schema_section listener_section = {sizeof(struct listener_settings), listener_fields,
						       validate_listener};

static bool validate_access(struct schema_reader *reader, void *value)
{
	const struct access_settings *access = value;

	return access->allow.count > 0 ||
	       schema_fail(reader, "has an empty \"allow\", so no miner could connect; add a subnet or remove the key");
}

static const struct schema_field access_fields[] = {
	{FIELD(access_settings, allow, type_subnets), .default_json = "[\"private\"]"},
	{FIELD(access_settings, password, type_secret), .min = 1, .max = 255},
	{FIELD(access_settings, addresses, type_string_list), .max = ADDRESS_MAX},
	{},
};

static const struct schema_section access_section = {sizeof(struct access_settings), access_fields, validate_access};

static const struct schema_field limit_fields[] = {
	{FIELD(limit_settings, connections, type_integer), .min = 1, .max = 1e7, .default_json = "250000"},
	{FIELD(limit_settings, connections_per_source, type_integer), .min = 1, .max = 1e7, .default_json = "125000"},
	{FIELD(limit_settings, login_seconds, type_number), .min = 0.01, .max = YEAR_SECONDS, .default_json = "60"},
	{FIELD(limit_settings, idle_seconds, type_number), .min = 0.01, .max = YEAR_SECONDS, .default_json = "3600"},
	{FIELD(limit_settings, ban_seconds, type_number), .max = YEAR_SECONDS, .default_json = "60"},
	{FIELD(limit_settings, workers, type_integer), .min = 1, .max = 1e7, .default_json = "250000"},
	{FIELD(limit_settings, no_work_seconds, type_number), .min = 0.01, .max = YEAR_SECONDS, .default_json = "120"},
	{},
};

static const struct schema_section limit_section = {.size = sizeof(struct limit_settings), .fields = limit_fields};

static bool finalize_http(struct schema_reader *reader, void *value)
{
	struct http_settings *http = value;

	http->enabled = true;
	return http->password || network_is_loopback((const struct sockaddr *)&http->listen.address) ||
	       schema_fail(reader, "listens on a non-loopback address; add a \"password\", or listen on 127.0.0.1");
}

static const struct schema_field http_fields[] = {
	{FIELD(http_settings, listen, type_endpoint), .default_json = "\"127.0.0.1:8080\""},
	{FIELD(http_settings, password, type_secret), .min = 1, .max = 255},
	{FIELD(http_settings, hosts, type_string_list), .max = 255},
	{FIELD(http_settings, proxies, type_subnets)},
	{},
};

static const struct schema_section http_section = {sizeof(struct http_settings), http_fields, finalize_http};

static const struct schema_field member_fields[] = {
	{FIELD(member_settings, listen, type_endpoint),
	 .required = "the address of the members' pages, such as 0.0.0.0:8081"},
	{},
};

static const struct schema_section member_section = {.size = sizeof(struct member_settings), .fields = member_fields};

static const struct schema_field ledger_fields[] = {
	{FIELD(ledger_settings, keep_days, type_number), .max = 36500, .default_json = "7"},
	{FIELD(ledger_settings, keep_mb, type_integer), .min = 1, .max = 1e7, .default_json = "1024"},
	{},
};

static const struct schema_section ledger_section = {.size = sizeof(struct ledger_settings), .fields = ledger_fields};

static bool validate_payout(const struct settings *settings, struct error *error)
{
	const struct payout_settings *payout = &settings->payout;
	const struct coin *coin = settings->coin;

	if (settings->node_count > 0 && !payout->address)
		return fail(error, "\"payout.address\" is missing; expected the %s payout address", coin->name);
	if (coin->one_payee && payout->mode == PAYOUT_PPLNS)
		return fail(error,
			    "\"payout.mode\" cannot be pplns, because a %s coinbase has only one payee; use solo",
			    coin->name);
	if (coin->one_payee && payout->fee_percent > 0)
		return fail(error, "\"payout.fee_percent\" is %g; expected 0, because a %s coinbase has only one payee",
			    payout->fee_percent, coin->name);
	return true;
}

static bool adopt_parent_algorithm(struct coin *coin, const struct coin *parent, struct error *error)
{
	if (!coin->algorithm)
		coin->algorithm = parent->algorithm;
	if (coin->algorithm != parent->algorithm)
		return fail(error, "%s uses %s, and %s uses %s; expected the same algorithm", coin->name,
			    coin->algorithm->name, parent->name, parent->algorithm->name);
	return coin->auxpow_version_bit || fail(error, "the %s profile has no \"auxpow_version_bit\"", coin->name);
}

static bool validate_auxiliary(const struct settings *settings, struct error *error)
{
	if (settings->auxiliary_count > 0 && settings->node_count == 0)
		return fail(error, "\"auxiliary\" requires \"nodes\", because merged mining modifies the coinbase");
	for (size_t i = 0; i < settings->auxiliary_count; i++) {
		const char *name = settings->auxiliary[i].name;
		bool is_duplicate = strcmp(name, settings->coin->name) == 0;

		for (size_t j = 0; j < i; j++)
			is_duplicate |= strcmp(name, settings->auxiliary[j].name) == 0;
		if (is_duplicate)
			return fail(error,
				    "\"auxiliary[%zu].name\" is \"%s\", which is already in use; chain names must be "
				    "unique",
				    i, name);
		if (!adopt_parent_algorithm(settings->auxiliary[i].coin, settings->coin, error))
			return fail(error, "\"auxiliary[%zu]\" cannot be merge-mined: %s", i, error->text);
	}
	return true;
}

static bool validate_protocols(const struct settings *settings, struct error *error)
{
	for (size_t i = 0; i < settings->listener_count; i++)
		if (settings->listeners[i].protocol == PROTOCOL_V2 && settings->coin->algorithm->load_program)
			return fail(error,
				    "\"stratum[%zu].protocol\" cannot be v2, whose jobs cannot carry a %s program", i,
				    settings->coin->algorithm->name);
	return true;
}

static bool finalize_settings(struct schema_reader *reader, void *value)
{
	struct settings *settings = value;

	if (settings->node_count == 0 && settings->upstream_count == 0)
		return fail(reader->error,
			    "\"nodes\" is missing; expected a list such as [{\"url\": \"http://127.0.0.1:%u\"}]",
			    settings->coin->rpc_port ? settings->coin->rpc_port : 8332);
	for (size_t i = 0; i < settings->node_count; i++) {
		size_t path_length = schema_push_key(reader, "nodes[%zu]", i);

		if (!apply_node_defaults(reader, &settings->nodes[i], settings->coin))
			return false;
		schema_pop_key(reader, path_length);
	}
	return validate_protocols(settings, reader->error) && validate_payout(settings, reader->error) &&
	       validate_auxiliary(settings, reader->error);
}

#define LIST_OF(item, count) .section = &(item), .count_offset = offsetof(struct settings, count)

static const struct schema_field settings_fields[] = {
	{FIELD(settings, coin, type_coin), .required = "a coin's name, such as bitcoin, or the path of its profile"},
	{FIELD(settings, nodes, type_object_list), LIST_OF(node_section, node_count), .reloadable = true},
	{FIELD(settings, auxiliary, type_object_list), LIST_OF(auxiliary_section, auxiliary_count), .reloadable = true},
	{FIELD(settings, upstream, type_object_list), LIST_OF(upstream_section, upstream_count), .reloadable = true},
	{FIELD(settings, payout, type_object), .section = &payout_section, .default_json = "{}"},
	{.key = "stratum",
	 MEMBER(settings, listeners),
	 .type = &type_object_list,
	 LIST_OF(listener_section, listener_count),
	 .default_json = "[{}]",
	 .reloadable = true},
	{FIELD(settings, access, type_object), .section = &access_section, .default_json = "{}", .reloadable = true},
	{FIELD(settings, limits, type_object), .section = &limit_section, .default_json = "{}", .reloadable = true},
	{FIELD(settings, validator, type_object), .section = &device_section, .default_json = "{}"},
	{FIELD(settings, workers, type_optional_object), .section = &device_section},
	{FIELD(settings, http, type_optional_object), .section = &http_section, .default_json = "{}",
	 .reloadable = true},
	{FIELD(settings, members, type_optional_object), .section = &member_section},
	{FIELD(settings, alerts, type_object_list), LIST_OF(alert_section, alert_count), .reloadable = true},
	{FIELD(settings, quiet_seconds, type_number), .min = 0.01, .max = YEAR_SECONDS, .default_json = "600",
	 .reloadable = true},
	{FIELD(settings, ledger, type_object), .section = &ledger_section, .default_json = "{}"},
	{FIELD(settings, data_dir, type_path)},
	{},
};

static const struct schema_section settings_section = {sizeof(struct settings), settings_fields, finalize_settings};

struct pool_identity settings_get_identity(const struct settings *settings, const char *path)
{
	return (struct pool_identity){settings->coin->name, path, settings->payout.address};
}

const struct coin *settings_find_coin(const struct settings *settings, const char *name)
{
	for (size_t i = 0; i < settings->auxiliary_count; i++)
		if (strcmp(settings->auxiliary[i].name, name) == 0)
			return settings->auxiliary[i].coin;
	return strcmp(settings->coin->name, name) == 0 ? settings->coin : nullptr;
}

/* `path` is the settings file, or null if there is none. */
static struct settings *read_settings(json_t *root, const char *path, struct error *error)
{
	struct settings *settings = allocate_array(1, sizeof *settings);
	char *base_directory = path ? path_get_directory(path) : nullptr;
	bool ok = schema_read(&(struct schema_reader){.base_directory = base_directory, .error = error},
			      &settings_section, settings, root);

	free(base_directory);
	if (ok && !settings->data_dir) {
		struct pool_identity identity = settings_get_identity(settings, path);

		settings->data_dir = path ? data_directory_choose(&identity, error)
					  : data_directory_get_default(settings->coin->name);
	}
	if (ok && settings->data_dir) {
		settings->http.is_default = !json_object_get(root, "http");
		return settings;
	}
	settings_free(settings);
	return nullptr;
}

struct settings *settings_from_json(const json_t *root, struct error *error)
{
	return read_settings((json_t *)root, nullptr, error); /* jansson's iterators have no const form */
}

struct settings *settings_load(const char *path, struct error *error)
{
	char *resolved_path = path_resolve(nullptr, path);
	json_t *root = json_file_load(resolved_path, error);
	struct settings *settings = root ? read_settings(root, resolved_path, error) : nullptr;

	if (!settings)
		error_set(error, "%s: %s", path, error->text);
	json_decref(root);
	free(resolved_path);
	return settings;
}

bool node_settings_equal(const struct node_settings *a, const struct node_settings *b)
{
	return schema_equal(&node_section, a, b);
}

bool auxiliary_settings_equal(const struct auxiliary_settings *a, const struct auxiliary_settings *b)
{
	return schema_equal(&auxiliary_section, a, b) && coin_equal(a->coin, b->coin);
}

bool upstream_settings_equal(const struct upstream_settings *a, const struct upstream_settings *b)
{
	return schema_equal(&upstream_section, a, b);
}

void append_unapplied(json_t *unapplied, const char *format, ...)
{
	struct error message, escaped;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message.text, sizeof message.text, format, arguments);
	va_end(arguments);
	text_escape(escaped.text, sizeof escaped.text, message.text);
	json_array_append_new(unapplied, json_string(escaped.text));
}

bool settings_have_same_peers(const struct settings *a, const struct settings *b)
{
	bool is_same = a->node_count == b->node_count && a->auxiliary_count == b->auxiliary_count &&
		       a->upstream_count == b->upstream_count && a->listener_count == b->listener_count;

	for (size_t i = 0; is_same && i < a->node_count; i++)
		is_same = node_settings_equal(&a->nodes[i], &b->nodes[i]);
	for (size_t i = 0; is_same && i < a->auxiliary_count; i++)
		is_same = auxiliary_settings_equal(&a->auxiliary[i], &b->auxiliary[i]);
	for (size_t i = 0; is_same && i < a->upstream_count; i++)
		is_same = upstream_settings_equal(&a->upstream[i], &b->upstream[i]);
	for (size_t i = 0; is_same && i < a->listener_count; i++)
		is_same = strcmp(a->listeners[i].listen.text, b->listeners[i].listen.text) == 0;
	return is_same;
}

static void require_restart(void *unapplied, const char *key_path)
{
	append_unapplied(unapplied, "the change to \"%s\" takes effect only at a restart", key_path);
}

void settings_combine(struct settings *combined, const struct settings *running, const struct settings *updated,
		      json_t *unapplied)
{
	const struct payout_settings *payout = &running->payout;
	bool same_fee_address = string_equal(payout->fee_address, updated->payout.fee_address);

	*combined = *running;
	schema_reload(&settings_section, combined, updated, "", require_restart, unapplied);

	/* A fee that was set for a new address must not be paid to the old one. */
	if (!same_fee_address || running->coin->one_payee)
		combined->payout.fee_percent = payout->fee_percent;
	if (combined->payout.fee_percent != updated->payout.fee_percent)
		require_restart(unapplied, "payout.fee_percent");

	if (!string_equal(running->http.listen.text, updated->http.listen.text)) {
		if (!updated->http.password) /* the address that is bound may require one */
			combined->http = running->http;
		combined->http.enabled = running->http.enabled;
		combined->http.listen = running->http.listen;
		require_restart(unapplied, "http");
	}
}

void settings_free(struct settings *settings)
{
	if (settings)
		schema_release(&settings_section, settings);
	free(settings);
}
