/* Finds a coin's local node from its data directory, its configuration and its command line. Opens no connection.
 * Thread-safe; blocks on the disk. */
#ifndef ASSAY_CONFIG_DISCOVERY_H
#define ASSAY_CONFIG_DISCOVERY_H

#include "config/coin.h"

/* The RPC server of a node. Either `cookie`, or `user` and `password`, is set. `user` may be empty. */
struct local_node {
	char *cookie, *user, *password;
	char *host;
	unsigned port;          /* 0 if unknown */
	bool has_ipv6_loopback; /* it listens on that port of ::1, whatever `host` is */
};

struct node_search {
	const char *directory;   /* the node's -datadir; null for the coin's default directories */
	const char *config_path; /* the node's -conf, or null */

	/* If not 0, only a node that is configured on this port matches. With no trace of any node, that is one with
	 * every default, which may not have started yet. */
	unsigned port;
};

/* A running node is preferred to a stopped one, and the main network to a test network. On success, free `node` with
 * local_node_clear. */
[[nodiscard]] bool local_node_find(struct local_node *node, const struct coin *coin, const struct node_search *search,
				   struct error *error);
void local_node_clear(struct local_node *node);

#endif
