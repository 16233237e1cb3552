/* The options with which `init` and `mine` select a node and its credentials. Main thread only. */
#ifndef ASSAY_CLI_NODE_ARGUMENTS_H
#define ASSAY_CLI_NODE_ARGUMENTS_H

#include <jansson.h>

#include "cli/command.h"
#include "config/coin.h"

/* A command that uses this module also declares "password-file". */
#define NODE_OPTIONS                                                                                            \
	{"node", 0, "URL", "the node's RPC URL, http://[USER[:PASSWORD]@]HOST:PORT (default: the local node)"}, \
		{"node-dir", 0, "DIR", "the local node's -datadir, if it is not the default"},                  \
		{"node-conf", 0, "FILE", "the local node's -conf, if it is not the default"},                   \
		{"cookie", 0, "FILE", "the node's cookie file"}

/* Returns a new item for the "nodes" setting, with absolute paths, or null on failure. */
[[nodiscard]] json_t *build_node_json(const struct arguments *arguments, const struct coin *coin, struct error *error);

/* Returns a new value for a "password" setting from --password-file or else from the environment variable
 * `variable_name`, or null if there is neither. */
json_t *build_password_json(const struct arguments *arguments, const char *variable_name);

/* These do nothing if the value is null. It need not be UTF-8. A path is made absolute, because a relative one would be
 * resolved against the settings file's directory. */
void json_set_text(json_t *object, const char *key, const char *text);
void json_set_path(json_t *object, const char *key, const char *path);

#endif
