/* The pool's ports for miners: the listeners, "access.allow", the authority key, and the server of each protocol. Event
 * loop thread only. */
#ifndef ASSAY_POOL_STRATUM_SERVER_H
#define ASSAY_POOL_STRATUM_SERVER_H

#include "mining/channel.h"

/* Binds the listeners, or takes them from systemd. If there are any, loads or generates the authority key in data_dir,
 * which blocks. `settings` is borrowed until the next reload. NULL on failure. */
[[nodiscard]] struct stratum_server *stratum_server_create(struct event_base *base, const struct settings *settings,
							   struct channel_manager *channels, struct error *error);

/* Stops accepting and reading, so that no login or share follows. */
void stratum_server_stop(struct stratum_server *server);

/* Every login and share must have its result. Sends what it can without blocking. `server` may be NULL. */
void stratum_server_free(struct stratum_server *server);

/* Applies new listeners, limits, difficulties and certificates without closing a connection, as listeners_reload
 * describes. Not after stratum_server_stop. */
void stratum_server_apply_settings(struct stratum_server *server, struct settings *settings, json_t *unapplied);

struct miner_url {
	char text[160];
};

/* The host is the listener's, or get_host_address() in place of a wildcard. A V2 URL ends with authority_key. */
struct miner_url format_miner_url(const struct listener_settings *listener, uint16_t port, const char *authority_key);

struct listener_status {
	char address[64]; /* as bound, so with the real port */
	bool tls;
	const char *protocol; /* "v1" or "v2"; static */
	char url[sizeof(struct miner_url)];
};

size_t stratum_server_get_connection_count(const struct stratum_server *server);
void stratum_server_get_listener_status(const struct stratum_server *server, struct listener_status *status,
					size_t index);

/* Returns the public key as base58check, borrowed. It is empty if there is none. */
const char *stratum_server_get_authority_key(const struct stratum_server *server);

#endif
