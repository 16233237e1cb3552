#include "pool/stratum_server.h"

#include <netdb.h>
#include <openssl/crypto.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "sv1/server.h"
#include "sv2/authority_file.h"
#include "sv2/server.h"

enum { FIRST_JOB_TIMEOUT_SECONDS = 5 };

struct stratum_server {
	struct listeners listeners;
	struct acceptor *acceptor;                    /* NULL once stopped */
	struct session_group *groups[PROTOCOL_COUNT]; /* V2's is NULL without an authority key */
	size_t group_count;
	struct base58_text authority_key;
	struct error authority_error; /* why there is no key */
};

static const char *admit_peer(void *context, const struct peer *peer)
{
	struct session_group *group = ((struct stratum_server *)context)->groups[peer->listener->settings->protocol];

	if (subnets_contain(&group->params.settings->access.allow, &peer->address))
		return session_group_admit_peer(group, peer);
	channel_manager_report_refusal(group->params.channels, peer->address_text,
				       "the address is not in \"access.allow\"; add its network to admit it");
	return "";
}

/* A pool without a V2 listener has a key too, so that a reload can add one, but it can mine without. */
static void start_v2_server(struct stratum_server *server, const struct session_group_params *params)
{
	struct secret_key authority;

	if (authority_file_load(&authority, params->settings->data_dir, &server->authority_error)) {
		server->authority_key = authority_format_public_key(&authority);
		server->groups[server->group_count++] = sv2_server_create(params, &authority);
	}
	OPENSSL_cleanse(&authority, sizeof authority);
}

[[nodiscard]] static bool check_protocols(const struct stratum_server *server, const struct settings *settings,
					  struct error *error)
{
	for (size_t i = 0; i < settings->listener_count; i++)
		if (!server->groups[settings->listeners[i].protocol])
			return fail(error, "%s", server->authority_error.text);
	return true;
}

struct stratum_server *stratum_server_create(struct event_base *base, const struct settings *settings,
					     struct channel_manager *channels, struct error *error)
{
	struct stratum_server *server = allocate_array(1, sizeof *server);

	if (!listeners_open(&server->listeners, settings, error)) {
		stratum_server_free(server);
		return nullptr;
	}
	server->acceptor = acceptor_create(base, &server->listeners, settings, admit_peer, server);
	struct session_group_params params = {base, settings, channels, server->acceptor};

	server->groups[server->group_count++] = sv1_server_create(&params);
	if (settings->listener_count)
		start_v2_server(server, &params);
	else
		error_set(&server->authority_error, "a pool that started without listeners needs a restart for V2");
	if (!check_protocols(server, settings, error)) {
		stratum_server_free(server);
		return nullptr;
	}
	if (settings->listener_count && !server->groups[PROTOCOL_V2])
		log_warning("%s", server->authority_error.text);
	if (settings->upstream_count) /* its first job determines the extranonce sizes that miners are told */
		acceptor_pause(server->acceptor, FIRST_JOB_TIMEOUT_SECONDS);
	return server;
}

void stratum_server_stop(struct stratum_server *server)
{
	for (size_t i = 0; i < server->group_count; i++)
		session_group_stop(server->groups[i]);
	acceptor_free(server->acceptor);
	server->acceptor = nullptr;
}

void stratum_server_free(struct stratum_server *server)
{
	if (!server)
		return;
	for (size_t i = 0; i < server->group_count; i++)
		session_group_free(server->groups[i]);
	acceptor_free(server->acceptor);
	listeners_close(&server->listeners);
	free(server);
}

void stratum_server_apply_settings(struct stratum_server *server, struct settings *settings, json_t *unapplied)
{
	struct error error;

	if (!check_protocols(server, settings, &error)) {
		append_unapplied(unapplied, "\"stratum\" is unchanged: %s", error.text);
		settings->listener_count = server->listeners.count;
		for (size_t i = 0; i < server->listeners.count; i++)
			settings->listeners[i] = *server->listeners.items[i]->settings;
	}
	acceptor_detach(server->acceptor);
	listeners_reload(&server->listeners, settings, unapplied);
	acceptor_reload(server->acceptor, &server->listeners, settings);
	for (size_t i = 0; i < server->group_count; i++)
		session_group_reload(server->groups[i], settings);
}

size_t stratum_server_get_connection_count(const struct stratum_server *server)
{
	size_t count = 0;

	for (size_t i = 0; i < server->group_count; i++)
		count += server->groups[i]->session_count;
	return count;
}

struct miner_url format_miner_url(const struct listener_settings *listener, uint16_t port, const char *authority_key)
{
	const struct sockaddr *address = (const struct sockaddr *)&listener->listen.address;
	bool is_v2 = listener->protocol == PROTOCOL_V2;
	struct host_address host = {};
	struct miner_url url;

	getnameinfo(address, listener->listen.size, host.text, sizeof host.text, nullptr, 0, NI_NUMERICHOST);
	if (strcmp(host.text, "0.0.0.0") == 0 || strcmp(host.text, "::") == 0)
		host = get_host_address();
	char *host_and_port = format_host_port(*host.text ? host.text : "127.0.0.1", port);

	snprintf(url.text, sizeof url.text, "stratum%s+%s://%s%s%s", is_v2 ? "2" : "",
		 listener->tls_certificate ? "ssl" : "tcp", host_and_port, is_v2 ? "/" : "",
		 is_v2 ? authority_key : "");
	free(host_and_port);
	return url;
}

void stratum_server_get_listener_status(const struct stratum_server *server, struct listener_status *status,
					size_t index)
{
	const struct listener *listener = server->listeners.items[index];
	uint16_t port = (uint16_t)strtoul(strrchr(listener->address, ':') + 1, nullptr, 10);

	snprintf(status->address, sizeof status->address, "%s", listener->address);
	status->tls = listener->tls != nullptr;
	status->protocol = server->groups[listener->settings->protocol]->protocol->frontend.protocol;
	snprintf(status->url, sizeof status->url, "%s",
		 format_miner_url(listener->settings, port, server->authority_key.text).text);
}

const char *stratum_server_get_authority_key(const struct stratum_server *server)
{
	return server->authority_key.text;
}
