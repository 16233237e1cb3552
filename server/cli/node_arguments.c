#include "cli/node_arguments.h"

#include "base/memory.h"
#include "base/text.h"
#include "config/discovery.h"
#include "config/path.h"

void json_set_text(json_t *object, const char *key, const char *text)
{
	if (text)
		json_object_set_new(object, key, json_string_nocheck(text));
}

void json_set_path(json_t *object, const char *key, const char *path)
{
	char *absolute = path ? path_make_absolute(path) : nullptr;

	json_set_text(object, key, absolute);
	free(absolute);
}

json_t *build_password_json(const struct arguments *arguments, const char *variable_name)
{
	const char *path = get_argument(arguments, "password-file"), *password = getenv(variable_name);

	if (!path)
		return password && *password ? json_string_nocheck(password) : nullptr;
	json_t *source = check_allocation(json_object());

	json_set_path(source, "file", path);
	return source;
}

/* Adds the address and the credentials of the local node, except those that the options give. */
[[nodiscard]] static bool add_local_node(json_t *node, const struct coin *coin, const struct node_search *search,
					 bool has_credentials, struct error *error)
{
	struct local_node local;

	if (!local_node_find(&local, coin, search, error))
		return fail(error, "%s; select a node with --node-dir DIR, or with --node URL and --cookie FILE",
			    error->text);
	char *authority = format_host_port(local.host, local.port), *url = format_string("http://%s", authority);
	bool ok = json_object_get(node, "url") || local.port ||
		  fail(error, "the RPC port of this %s node is unknown; add --node http://127.0.0.1:PORT", coin->name);

	if (!json_object_get(node, "url"))
		json_set_text(node, "url", url);
	if (!has_credentials) {
		json_set_text(node, "cookie", local.cookie);
		json_set_text(node, "user", local.user);
		json_set_text(node, "password", local.password);
	}
	free(url);
	free(authority);
	local_node_clear(&local);
	return ok;
}

/* Returns whether `node` then has credentials. A URL has at most one @, at the end of USER[:PASSWORD]. */
static bool add_given_credentials(json_t *node, const struct arguments *arguments, const char *url)
{
	const char *authority = strstr(url, "://") ? strstr(url, "://") + 3 : url;
	bool has_user = strchr(authority, '@'), has_password = has_user && authority[strcspn(authority, ":@")] == ':';
	bool has_credentials = has_password || get_argument(arguments, "cookie");

	/* An explicit --password-file is kept even then, so that the conflict is reported. */
	json_t *password = !has_credentials || get_argument(arguments, "password-file")
				   ? build_password_json(arguments, "ASSAY_NODE_PASSWORD")
				   : nullptr;

	json_set_path(node, "cookie", get_argument(arguments, "cookie"));
	if (!password)
		return has_credentials || has_user;
	if (!has_user)
		json_set_text(node, "user", "");
	json_object_set_new(node, "password", password);
	return true;
}

json_t *build_node_json(const struct arguments *arguments, const struct coin *coin, struct error *error)
{
	const struct node_search search = {.directory = get_argument(arguments, "node-dir"),
					   .config_path = get_argument(arguments, "node-conf")};
	const char *url = get_argument(arguments, "node");
	json_t *node = check_allocation(json_object());
	bool has_location = search.directory || search.config_path;

	json_set_text(node, "url", url);
	bool has_credentials = add_given_credentials(node, arguments, url ? url : "");

	/* Given only a URL, the settings take the local node's credentials if that is its address. */
	if (url && !has_location)
		return node;
	if (add_local_node(node, coin, &search, has_credentials, error))
		return node;
	/* The node's directory may be private, with a copy of its cookie elsewhere. */
	if (has_credentials && !has_location && coin->rpc_port) {
		json_object_set_new(node, "url", json_sprintf("http://127.0.0.1:%u", coin->rpc_port));
		return node;
	}
	json_decref(node);
	return nullptr;
}
