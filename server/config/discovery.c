#include "config/discovery.h"

#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "config/node_options.h"
#include "config/path.h"

/* The evidence that a node uses a directory and a network, in ascending order. */
enum node_evidence { EVIDENCE_NONE, EVIDENCE_DEFAULTS, EVIDENCE_CONFIGURED, EVIDENCE_CHAINSTATE, EVIDENCE_RUNNING };

struct node_network {
	const char *section, *subdirectory;
	unsigned default_port;
};

struct node_finder {
	const struct coin *coin;
	const struct node_search *search;
	struct local_node *best;
	enum node_evidence best_evidence;
	struct error *error; /* of a configuration that could not be read; otherwise empty */
};

static bool has_file(const char *directory, const char *name)
{
	char *path = path_resolve(directory, name);
	bool exists = access(path, F_OK) == 0;

	free(path);
	return exists;
}

static char *join_network_directory(const char *directory, const struct node_network *network)
{
	return format_string("%s%s%s", directory, *network->subdirectory ? "/" : "", network->subdirectory);
}

/* Splits an rpcbind value, HOST[:PORT]. Returns whether the node then listens on loopback. The node skips a value
 * with an invalid port, so that leaves `node` unchanged. */
static bool apply_bind_address(struct local_node *node, const char *text, unsigned default_port)
{
	const char *colon = strrchr(text, ':');
	bool has_port = colon && (strchr(text, ':') == colon || colon[-1] == ']');
	uint64_t port = default_port;

	if (has_port && !parse_unsigned(&port, colon + 1, UINT16_MAX))
		return false;
	const char *start = text + (text[0] == '[');
	char *host = check_allocation(strndup(start, strcspn(start, has_port && start == text ? ":" : "]")));
	bool is_wildcard = !*host || strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;

	free(node->host);
	node->host = format_string("%s", !is_wildcard ? host : strchr(host, ':') ? "::1" : "127.0.0.1");
	node->port = (unsigned)port;
	free(host);
	return strncmp(node->host, "127.", 4) == 0 || strcmp(node->host, "::1") == 0;
}

static bool binds_ipv6_loopback(const json_t *addresses, unsigned default_port, unsigned port)
{
	struct local_node bound = {};
	bool is_found = false;

	for (size_t i = 0; !is_found && i < json_array_size(addresses); i++)
		is_found = apply_bind_address(&bound, json_string_value(json_array_get(addresses, i)), default_port) &&
			   strcmp(bound.host, "::1") == 0 && bound.port == port;
	local_node_clear(&bound);
	return is_found;
}

static void read_address(struct local_node *node, const struct node_options *options, unsigned default_port)
{
	const char *port_text = node_options_get(options, "rpcport");
	/* The node reads rpcport with atoi, which ignores any text after the number. */
	unsigned port = port_text ? (unsigned)strtoul(port_text, nullptr, 10) : default_port;
	/* The node ignores rpcbind without rpcallowip. */
	const json_t *addresses =
		node_options_get(options, "rpcallowip") ? node_options_get_all(options, "rpcbind") : nullptr;

	apply_bind_address(node, "", port);
	for (size_t i = 0; i < json_array_size(addresses); i++)
		if (apply_bind_address(node, json_string_value(json_array_get(addresses, i)), port))
			break;
	node->has_ipv6_loopback = !json_array_size(addresses) || binds_ipv6_loopback(addresses, port, node->port);
}

/* A node with an rpcpassword writes no cookie. */
static void read_credentials(struct local_node *node, const struct node_options *options, const char *network_directory)
{
	const char *user = node_options_get(options, "rpcuser"), *password = node_options_get(options, "rpcpassword");
	const char *cookie = node_options_get(options, "rpccookiefile");

	if (password) {
		node->user = format_string("%s", user ? user : "");
		node->password = format_string("%s", password);
	} else {
		node->cookie = path_resolve(network_directory, cookie ? cookie : ".cookie");
	}
}

/* A fork may keep the name bitcoind.pid, as Litecoin 0.21 does. */
static bool read_command_line(struct node_options *options, const struct coin *coin, const char *network_directory)
{
	const char *const names[] = {coin->node_name, "bitcoin"};
	bool is_running = false;

	for (size_t i = 0; !is_running && i < COUNT_OF(names); i++) {
		char *pid_path = format_string("%s/%sd.pid", network_directory, names[i]);

		is_running = node_options_read_command_line(options, pid_path, coin->node_name);
		free(pid_path);
	}
	return is_running;
}

/* Reads the options of the node that was started on `directory`. Its configuration can move its data elsewhere, so
 * this sets `*network_directory`, which the caller frees. */
[[nodiscard]] static bool read_options(struct node_options *options, char **network_directory, bool *is_running,
				       const struct node_finder *finder, const struct node_network *network,
				       const char *directory, const char *config_path)
{
	*network_directory = join_network_directory(directory, network);
	*is_running = read_command_line(options, finder->coin, *network_directory);
	const char *config_option = node_options_get(options, "conf");
	char *path = config_option ? path_resolve(directory, config_option) : path_make_absolute(config_path);
	bool ok = node_options_read_files(options, path, directory, finder->error);

	free(path);
	if (ok && !*is_running && node_options_get(options, "datadir")) {
		char *data_directory = path_resolve_in_home(node_options_get(options, "datadir"));

		free(*network_directory);
		*network_directory = join_network_directory(data_directory, network);
		*is_running = read_command_line(options, finder->coin, *network_directory);
		free(data_directory);
	}
	return ok;
}

/* Replaces finder->best if there is more evidence for the node of this directory and network. */
static void examine_network(struct node_finder *finder, const struct node_network *network, const char *directory,
			    const char *config_path)
{
	struct node_options options;
	struct local_node node = {};
	enum node_evidence evidence = EVIDENCE_NONE;
	char *network_directory;
	bool is_running;

	node_options_init(&options, network->section);
	bool ok = read_options(&options, &network_directory, &is_running, finder, network, directory, config_path);
	const char *selected = node_options_get_network(&options);

	if (ok && (!selected || strcmp(selected, network->section) == 0)) {
		read_address(&node, &options, network->default_port);
		read_credentials(&node, &options, network_directory);
		if (is_running || (node.cookie && access(node.cookie, F_OK) == 0))
			evidence = EVIDENCE_RUNNING;
		else if (has_file(network_directory, "chainstate"))
			evidence = EVIDENCE_CHAINSTATE;
		else if (selected || !*network->subdirectory)
			evidence = json_object_size(options.from_files) ? EVIDENCE_CONFIGURED : EVIDENCE_DEFAULTS;
	}
	/* One rpcpassword serves every network, so a leftover test directory must not send it to that network's port.
	 */
	bool is_leftover = *network->subdirectory && !selected && evidence < EVIDENCE_RUNNING;
	bool matches = finder->search->port ? finder->search->port == node.port && !(is_leftover && node.password)
					    : evidence > EVIDENCE_DEFAULTS;

	if (matches && evidence > finder->best_evidence) {
		local_node_clear(finder->best);
		*finder->best = node;
		finder->best_evidence = evidence;
	} else {
		local_node_clear(&node);
	}
	node_options_clear(&options);
	free(network_directory);
}

/* `fallback_config_path`, which may be null, applies if `directory` has no configuration file. */
static void examine_directory(struct node_finder *finder, const char *directory, const char *fallback_config_path)
{
	const struct coin *coin = finder->coin;
	const struct node_network networks[] = {
		{"main", "", coin->rpc_port},
		{"test", coin->test_directory, coin->test_rpc_port},
		{"testnet4", "testnet4", 0},
		{"signet", "signet", 0},
		{"regtest", "regtest", coin->regtest_rpc_port},
	};
	char *default_path = format_string("%s/%s.conf", directory, coin->node_name);
	const char *config_path = finder->search->config_path;

	if (!config_path)
		config_path =
			fallback_config_path && access(default_path, F_OK) != 0 ? fallback_config_path : default_path;
	for (size_t i = 0; i < COUNT_OF(networks); i++)
		examine_network(finder, &networks[i], directory, config_path);
	free(default_path);
}

/* The home directory, then the layouts of the systemd unit that the nodes ship and of distributions' packages. */
static void examine_default_directories(struct node_finder *finder)
{
	const char *name = finder->coin->node_name;
	char *home_directory = path_resolve_in_home(finder->coin->node_directory);
	char *service_directories[] = {format_string("/var/lib/%sd", name), format_string("/var/lib/%s", name)};
	char *service_config_path = format_string("/etc/%s/%s.conf", name, name);

	examine_directory(finder, home_directory, nullptr);
	for (size_t i = 0; i < COUNT_OF(service_directories); i++) {
		if (access(service_directories[i], F_OK) == 0)
			examine_directory(finder, service_directories[i], service_config_path);
		free(service_directories[i]);
	}
	free(service_config_path);
	free(home_directory);
}

bool local_node_find(struct local_node *node, const struct coin *coin, const struct node_search *search,
		     struct error *error)
{
	struct node_finder finder = {.coin = coin, .search = search, .best = node, .error = error};

	*node = (struct local_node){};
	*error = (struct error){};
	if (search->directory) {
		char *directory = path_make_absolute(search->directory);

		examine_directory(&finder, directory, nullptr);
		free(directory);
	} else if (coin->node_directory) {
		examine_default_directories(&finder);
	}
	if (finder.best_evidence > EVIDENCE_NONE)
		return true;
	if (*error->text)
		return false;
	const char *location = search->directory ? search->directory : "the default directories";

	if (search->port)
		return fail(error, "no %s node in %s is configured on port %u", coin->name, location, search->port);
	return fail(error, "found no %s node in %s", coin->name, location);
}

void local_node_clear(struct local_node *node)
{
	free(node->cookie);
	free(node->user);
	free(node->password);
	free(node->host);
	*node = (struct local_node){};
}
