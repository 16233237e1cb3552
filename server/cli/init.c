/* assay init: finds the local node, checks the resulting settings, and writes them if the check passes. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_io.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/check.h"
#include "cli/node_arguments.h"
#include "config/discovery.h"
#include "config/json_file.h"
#include "config/path.h"

enum { V2_PORT_OFFSET = 3 }; /* 3336 is the usual V2 port beside 3333 */

struct prompt_input {
	char text[512];
};

/* Returns the value of `option`, or else a line from standard input, stored in `input`. Returns null if it is empty. */
static const char *get_option_or_prompt(struct prompt_input *input, const struct arguments *arguments,
					const char *option, const char *question, struct error *error)
{
	if (get_argument(arguments, option))
		return get_argument(arguments, option);
	fprintf(stderr, "%s ", question);
	bool answered = fgets(input->text, sizeof input->text, stdin);
	char *text = input->text + (answered ? strspn(input->text, " \t") : 0);

	if (!answered || !isatty(STDIN_FILENO))
		fputc('\n', stderr);
	for (size_t end = answered ? strlen(text) : 0; end > 0 && strchr(" \t\r\n", text[end - 1]);)
		text[--end] = '\0';
	if (answered && *text)
		return text;
	error_set(error, "no value was entered; type one, or pass --%s", option);
	return nullptr;
}

/* Writes the names of the coins that have a local node to `list`, and returns their count. */
static size_t list_local_coins(struct prompt_input *list)
{
	size_t count = 0, length = 0;
	struct coin *coin;

	for (size_t i = 0; (coin = coin_load_builtin(i)); i++) {
		struct local_node node;

		if (local_node_find(&node, coin, &(struct node_search){}, &(struct error){}))
			length += (size_t)snprintf(list->text + length, sizeof list->text - length, "%s%s",
						   count++ ? " or " : "", coin->name);
		local_node_clear(&node);
		coin_free(coin);
	}
	return count;
}

static struct coin *choose_coin(json_t *root, const struct arguments *arguments, struct error *error)
{
	struct prompt_input local = {"such as bitcoin or litecoin"}, input;
	bool has_node_option = get_argument(arguments, "node") || get_argument(arguments, "node-dir") ||
			       get_argument(arguments, "node-conf");
	bool is_unambiguous = !get_argument(arguments, "coin") && !has_node_option && list_local_coins(&local) == 1;
	char *question = format_string("Which coin (%s)?", local.text);
	const char *name =
		is_unambiguous ? local.text : get_option_or_prompt(&input, arguments, "coin", question, error);
	struct coin *coin = name ? coin_load(name, error) : nullptr;

	if (coin && coin_is_path(name))
		json_set_path(root, "coin", name);
	else if (coin)
		json_set_text(root, "coin", coin->name);
	free(question);
	return coin;
}

static bool choose_node(json_t *root, const struct coin *coin, const struct arguments *arguments, struct error *error)
{
	json_t *node = build_node_json(arguments, coin, error);

	if (node)
		json_object_set_new(root, "nodes", json_pack("[o]", node));
	return node;
}

static bool choose_payout(json_t *root, const struct coin *coin, const struct arguments *arguments, struct error *error)
{
	struct prompt_input input;
	char *question = format_string("The %s address that blocks should pay?", coin->name);
	const char *address = get_option_or_prompt(&input, arguments, "address", question, error);
	json_t *payout = check_allocation(json_object());

	json_set_text(payout, "mode", get_argument(arguments, "mode"));
	json_set_text(payout, "address", address);
	json_object_set_new(root, "payout", payout);
	free(question);
	return address;
}

/* Reads the "data_dir" of the file that is being replaced, which may be otherwise invalid. Returns null if it has none.
 * Sets `*is_same_pool` if the file has the coin and the payout address of `root`. */
static char *read_previous_data_dir(bool *is_same_pool, const json_t *root, const char *path)
{
	json_t *previous = json_file_load(path, &(struct error){});
	const char *data_dir = json_string_value(json_object_get(previous, "data_dir"));
	bool is_same_coin = json_equal(json_object_get(previous, "coin"), json_object_get(root, "coin"));
	char *directory = path_get_directory(path);
	char *resolved = is_same_coin && data_dir ? path_resolve(directory, data_dir) : nullptr;

	*is_same_pool = is_same_coin && json_equal(json_object_get(json_object_get(previous, "payout"), "address"),
						   json_object_get(json_object_get(root, "payout"), "address"));
	free(directory);
	json_decref(previous);
	return resolved;
}

/* The file always names its directory, so that it has one ledger whichever user or service reads it. */
static bool choose_data_dir(json_t *root, const struct coin *coin, const char *path, const struct arguments *arguments,
			    struct error *error)
{
	if (get_argument(arguments, "data-dir")) {
		json_set_path(root, "data_dir", get_argument(arguments, "data-dir"));
		return true;
	}
	const char *address = json_string_value(json_object_get(json_object_get(root, "payout"), "address"));
	const struct pool_identity identity = {coin->name, path, address};
	bool is_same_pool;
	char *directory = read_previous_data_dir(&is_same_pool, root, path);

	if (!directory && is_same_pool) {
		directory = data_directory_choose(&identity, error);
		is_same_pool = directory;
	}
	if (!directory)
		directory = data_directory_choose_for_new_pool(&identity);
	bool ok = is_same_pool || !data_directory_has_ledger(directory) ||
		  fail(error,
		       "%s already has a ledger, whose shares and balances this pool would pay; pass --data-dir with a "
		       "new directory for a new pool, or with that one to continue its ledger",
		       directory);

	json_set_path(root, "data_dir", directory);
	free(directory);
	return ok;
}

/* Sets root[key] to {subkey: value}, unless `value` is null. */
static void set_section(json_t *root, const char *key, const char *subkey, const char *value)
{
	if (value)
		json_object_set_new(root, key, json_pack("{so}", subkey, json_string_nocheck(value)));
}

/* Returns the V1 address with the V2 port, or null if it is invalid. Port 0 stays 0. The caller frees it. */
static char *derive_v2_address(const char *v1_address)
{
	const char *colon = strrchr(v1_address, ':');
	uint64_t port;

	if (!colon || !parse_unsigned(&port, colon + 1, UINT16_MAX))
		return nullptr;
	if (port)
		port = port + V2_PORT_OFFSET <= UINT16_MAX ? port + V2_PORT_OFFSET : port - V2_PORT_OFFSET;
	return format_string("%.*s:%u", (int)(colon - v1_address), v1_address, (unsigned)port);
}

static void choose_listeners(json_t *root, const struct coin *coin, const struct arguments *arguments)
{
	const char *v1_address = get_argument(arguments, "listen"), *v2_address = get_argument(arguments, "listen-v2");

	v1_address = v1_address ? v1_address : "0.0.0.0:3333";
	json_t *listeners = json_pack("[{so}]", "listen", json_string_nocheck(v1_address));
	char *derived =
		coin->algorithm->load_program ? nullptr : derive_v2_address(v1_address); /* V2 has no programs */

	if (v2_address || derived)
		json_array_append_new(listeners, json_pack("{soss}", "listen",
							   json_string_nocheck(v2_address ? v2_address : derived),
							   "protocol", "v2"));
	json_object_set_new(root, "stratum", listeners);
	free(derived);
}

static bool build_settings(json_t *root, const char *path, const struct arguments *arguments, struct error *error)
{
	struct coin *coin = choose_coin(root, arguments, error);
	bool ok = coin && choose_node(root, coin, arguments, error) && choose_payout(root, coin, arguments, error) &&
		  choose_data_dir(root, coin, path, arguments, error);

	if (ok)
		choose_listeners(root, coin, arguments);
	set_section(root, "workers", "device", get_argument(arguments, "device"));
	coin_free(coin);
	return ok;
}

/* Settings can contain a password, so the file is group-readable only in a setgid directory. */
static mode_t choose_file_mode(const char *path)
{
	char *directory = path_get_directory(path);
	struct stat status;
	bool shared = stat(directory, &status) == 0 && (status.st_mode & S_ISGID);

	free(directory);
	return shared ? 0640 : 0600;
}

static bool fail_write(const char *path, struct error *error)
{
	return fail(error, "cannot write %s: %s; choose another path with --config", path, strerror(errno));
}

static bool save_settings(const json_t *root, const char *path, struct error *error)
{
	char *text = json_dumps(root, JSON_INDENT(2));

	if (!text)
		return fail(error, "an entered value or a path is not valid UTF-8");
	char *content = format_string("%s\n", text);
	bool ok = file_replace(path, nullptr, content, strlen(content), choose_file_mode(path)) ||
		  fail_write(path, error);

	free(content);
	free(text);
	return ok;
}

static bool check_destination(const char *path, bool may_replace, struct error *error)
{
	char *directory = path_get_directory(path);
	bool ok = access(directory, W_OK) == 0 || fail_write(path, error);

	free(directory);
	return ok &&
	       (may_replace || access(path, F_OK) != 0 ||
		fail(error, "%s already exists; name another file with --config, or replace it with --force", path));
}

static enum exit_status check_and_save(const json_t *root, const char *path, bool skip_check, struct error *error)
{
	struct settings *settings = settings_from_json(root, error);

	if (!settings)
		return EXIT_ERROR;
	struct pool_identity identity = settings_get_identity(settings, path);
	enum exit_status status = skip_check ? EXIT_OK : check_settings(settings, path, error);

	fflush(stdout);
	if (status != EXIT_OK)
		log_info("%s was not written; fix the failure, or pass --no-check to write it regardless", path);
	else if (!data_directory_claim(settings->data_dir, &identity, error) || !save_settings(root, path, error))
		status = EXIT_ERROR;
	else
		log_info("wrote %s; next, run: assay %s -c %s", path, skip_check ? "check" : "serve", path);
	settings_free(settings);
	return status;
}

static enum exit_status run_init(const struct arguments *arguments, struct error *error)
{
	char *path = path_make_absolute(get_argument(arguments, "config"));
	json_t *root = check_allocation(json_object());
	enum exit_status status = EXIT_ERROR;

	if (check_destination(path, get_argument(arguments, "force"), error) &&
	    build_settings(root, path, arguments, error))
		status = check_and_save(root, path, get_argument(arguments, "no-check"), error);
	json_decref(root);
	free(path);
	return status;
}

const struct command command_init = {
	.name = "init",
	.summary = "Find your node, check the set-up, and write a settings file",
	.details = "It asks for the coin and the address unless it finds them. If the check fails, it writes nothing.\n"
		   "The node's password may also be in the environment variable ASSAY_NODE_PASSWORD.",
	.options = {CONFIG_OPTION,
		    {"coin", 0, "COIN", "a coin's name, or the path of its profile"},
		    {"address", 0, "ADDRESS", "the address that blocks should pay"},
		    NODE_OPTIONS,
		    {"password-file", 0, "FILE", "a file with the node's password, which the settings refer to"},
		    {"mode", 0, "MODE", "solo (the default) or pplns"},
		    {"listen", 0, "IP:PORT", "the address for Stratum V1 miners (default: 0.0.0.0:3333)"},
		    {"listen-v2", 0, "IP:PORT", "that for Stratum V2 miners (default: the same, with a port 3 higher)"},
		    {"device", 0, "DEVICE", "mine here too, on auto, cpu, gpu or opencl:N"},
		    {"data-dir", 0, "DIR", "the directory of the ledger"},
		    {"force", 0, nullptr, "replace an existing file"},
		    {"no-check", 0, nullptr, "write the file without asking the node"}},
	.run = run_init,
};
