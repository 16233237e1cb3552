#include <limits.h>
#include <stdio.h>

#include "base/memory.h"
#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/node_arguments.h"
#include "pool/pool.h"
#include "sqlite/sqlite_store.h"

static constexpr double REPORT_SECONDS = 10;

struct mine_state {
	struct daemon daemon;
	unsigned block_quota; /* 0: unlimited */
};

static bool validate_options(const struct arguments *arguments, struct error *error)
{
	static const char *const solo_options[] = {"coin",    "node",   "node-dir", "node-conf",
						   "address", "cookie", "blocks"};
	static const char *const upstream_options[] = {"algo", "user", "password", "fingerprint"};
	bool for_pool = get_argument(arguments, "pool");

	for (size_t i = 0; for_pool && i < COUNT_OF(solo_options); i++)
		if (get_argument(arguments, solo_options[i]))
			return fail(error, "--%s is for solo mining and cannot be used with --pool", solo_options[i]);
	for (size_t i = 0; !for_pool && i < COUNT_OF(upstream_options); i++)
		if (get_argument(arguments, upstream_options[i]))
			return fail(error, "--%s requires --pool; for solo mining give --coin and --address",
				    upstream_options[i]);
	if (get_argument(arguments, "password") && get_argument(arguments, "password-file"))
		return fail(error, "--password and --password-file both give the password; pass only one");
	if (for_pool)
		return (get_argument(arguments, "algo") && get_argument(arguments, "user")) ||
		       fail(error, "--pool requires --algo and --user");
	return (get_argument(arguments, "coin") && get_argument(arguments, "address")) ||
	       fail(error, "give --coin and --address to mine solo, or --algo, --pool and --user to mine for a pool");
}

[[nodiscard]] static bool add_solo_settings(json_t *root, const struct arguments *arguments, struct error *error)
{
	struct coin *coin = coin_load(get_argument(arguments, "coin"), error);
	json_t *node = coin ? build_node_json(arguments, coin, error) : nullptr;

	coin_free(coin);
	json_set_text(root, "coin", get_argument(arguments, "coin"));
	json_set_text(root, "payout", get_argument(arguments, "address"));
	json_object_set_new(root, "nodes", node);
	return node;
}

/* Mining for a pool uses only the coin's algorithm, which apply_options replaces with --algo. */
static void add_upstream_settings(json_t *root, const struct arguments *arguments)
{
	json_t *pools = check_allocation(json_array());

	for (size_t i = 0; get_argument_at(arguments, "pool", i); i++) {
		json_t *pool = check_allocation(json_object());

		json_set_text(pool, "url", get_argument_at(arguments, "pool", i));
		json_set_text(pool, "user", get_argument(arguments, "user"));
		json_object_set_new(pool, "password", build_password_json(arguments, "ASSAY_POOL_PASSWORD"));
		json_set_text(pool, "password", get_argument(arguments, "password"));
		json_set_text(pool, "fingerprint", get_attached_argument(arguments, "fingerprint", "pool", i));
		json_array_append_new(pools, pool);
	}
	json_set_text(root, "coin", "bitcoin");
	json_object_set_new(root, "upstream", pools);
}

static bool apply_options(struct settings *settings, const struct arguments *arguments, struct error *error)
{
	const char *algorithm = get_argument(arguments, "algo"), *device = get_argument(arguments, "device");

	settings->listener_count = 0;
	settings->validator.kind = DEVICE_CPU;
	settings->validator.threads = 1;
	if (algorithm)
		settings->coin->algorithm = algorithm_find(algorithm, error);
	return settings->coin->algorithm &&
	       device_settings_parse(&settings->workers, device ? device : "auto", error) &&
	       get_integer_argument(arguments, &settings->workers.threads, "threads", 1, THREADS_MAX, error) &&
	       get_integer_argument(arguments, &settings->workers.intensity, "intensity", 1, 100, error);
}

static struct settings *create_settings(const struct arguments *arguments, struct error *error)
{
	json_t *json = check_allocation(json_pack("{s[]}", "stratum"));
	bool for_pool = get_argument(arguments, "pool");

	if (for_pool)
		add_upstream_settings(json, arguments);
	bool ok = for_pool || add_solo_settings(json, arguments, error);
	char *text = json_dumps(json, 0);

	ok = ok && (text || fail(error, "an argument is not valid UTF-8"));
	struct settings *settings = ok ? settings_from_json(json, error) : nullptr;

	free(text);
	json_decref(json);
	if (!settings || apply_options(settings, arguments, error))
		return settings;
	settings_free(settings);
	return nullptr;
}

static bool has_reached_block_quota(struct daemon *daemon)
{
	const struct mine_state *state = CONTAINER_OF(daemon, struct mine_state, daemon);

	return state->block_quota && pool_count_accepted_blocks(daemon->pool) >= state->block_quota;
}

/* The ledger is in memory, but a block found while the node is unreachable is still spooled to disk. */
static bool run_miner(struct mine_state *state, struct settings *settings, struct error *error)
{
	const struct url *node = &settings->nodes[0].url;
	char *block_directory = settings->node_count
					? format_string("%s/mine/%s-%u", settings->data_dir, node->host, node->port)
					: nullptr;
	struct settings in_memory = *settings;

	in_memory.data_dir = nullptr;
	daemon_open(&state->daemon, settings);
	struct ledger *ledger = ledger_create(&sqlite_backend, &in_memory, error);

	daemon_log_settings(settings);
	bool ok = ledger &&
		  daemon_start(&state->daemon, settings,
			       (struct pool_options){.ledger = ledger,
						     .block_directory = block_directory,
						     .fail_fast = true,
						     .block_quota = state->block_quota,
						     .report_seconds = REPORT_SECONDS},
			       error) &&
		  daemon_run(&state->daemon, error);

	daemon_close(&state->daemon);
	ledger_close(ledger);
	free(block_directory);
	return ok;
}

static enum exit_status run_mine(const struct arguments *arguments, struct error *error)
{
	struct mine_state state = {.daemon.is_finished = has_reached_block_quota};

	if (!validate_options(arguments, error) ||
	    !get_integer_argument(arguments, &state.block_quota, "blocks", 1, INT_MAX, error))
		return EXIT_ERROR;
	struct settings *settings = create_settings(arguments, error);
	bool ok = settings && run_miner(&state, settings, error);

	settings_free(settings);
	return ok ? EXIT_OK : EXIT_ERROR;
}

const struct command command_mine = {
	.name = "mine",
	.summary = "Mine solo against a node, or for a stratum pool, with no settings file",
	.details =
		"Solo:        assay mine --coin litecoin --address ADDRESS\n"
		"For a pool:  assay mine --algo scrypt --pool stratum+tcp://HOST:PORT --user NAME\n"
		"Other users can see a password in the command line. Use --password-file, or the environment variable\n"
		"ASSAY_NODE_PASSWORD or ASSAY_POOL_PASSWORD.",
	.options = {{"coin", 0, "COIN", "solo: a coin's name, or a profile file"},
		    NODE_OPTIONS,
		    {"address", 0, "ADDRESS", "solo: whom the blocks pay"},
		    {"blocks", 0, "N", "solo: stop once the node has accepted this many"},
		    {"algo", 0, "ALGORITHM", "for a pool: what it mines"},
		    {"pool", 0, "URL", "stratum+tcp://, stratum+ssl:// or stratum2+tcp://; repeat it for backups",
		     .repeats = true},
		    {"fingerprint", 0, "SHA256", "the only certificate to accept from the preceding --pool",
		     .repeats = true},
		    {"user", 0, "NAME", "for a pool: the user name"},
		    {"password", 0, "PASSWORD", "for a pool: the password (default: x)"},
		    {"password-file", 0, "FILE", "a file with the password of the node or the pool"},
		    {"device", 0, "DEVICE", "auto, cpu, gpu or opencl:N (default: auto)"},
		    {"threads", 0, "N", "the most CPU threads to hash with (default: one for each core)"},
		    {"intensity", 0, "PERCENT", "how much of the time to keep a GPU busy (default: 100)"}},
	.run = run_mine,
};
