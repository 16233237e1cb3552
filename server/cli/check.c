/* assay check: runs the pool without listeners until the nodes have answered, then reports each check and the outputs
 * of the coinbase. */
#include "cli/check.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/check_auxiliary.h"
#include "cli/check_chain.h"
#include "cli/check_host.h"
#include "cli/check_payouts.h"
#include "cli/daemon.h"
#include "config/path.h"
#include "pool/pool.h"
#include "sqlite/sqlite_store.h"

static constexpr double TIMEOUT_SECONDS = 60;

static const char *get_conclusion(const struct pool_status *status)
{
	if (!status->settings->node_count)
		return "Ready. With no node, the upstream pool decides whom a block pays.";
	return "Ready: a block found now would be valid, and would pay as shown.";
}

static bool have_all_nodes_answered(const struct pool *pool, const struct settings *settings)
{
	struct auxiliary_status status;

	for (size_t i = 0; i < settings->node_count; i++) {
		pool_get_node_status(pool, &status.node, i);
		if (status.node.state == HEALTH_UNKNOWN ||
		    (status.node.healthy && status.node.agreement == AGREEMENT_PENDING))
			return false;
	}
	for (size_t i = 0; i < settings->auxiliary_count; i++) {
		pool_get_auxiliary_status(pool, &status, i);
		if (status.is_pending)
			return false;
	}
	return true;
}

static bool have_all_upstreams_answered(const struct pool *pool, const struct settings *settings)
{
	struct upstream_status status;

	for (size_t i = 0; i < settings->upstream_count; i++) {
		pool_get_upstream_status(pool, &status, i);
		if (!status.connected && !*status.error_message)
			return false;
	}
	return true;
}

static bool is_check_complete(struct daemon *daemon)
{
	struct pool_status status;

	pool_get_status(daemon->pool, &status);
	bool is_job_settled =
		!status.settings->node_count || *status.error_message ||
		(status.proposal.state != PROPOSAL_PENDING && status.ledger_scan.state != LEDGER_SCAN_PENDING);

	return get_wall_time() > status.start_time + TIMEOUT_SECONDS ||
	       (is_job_settled && have_all_upstreams_answered(daemon->pool, status.settings) &&
		have_all_nodes_answered(daemon->pool, status.settings));
}

/* A node that refuses a required method is unhealthy, and its error message names the method. */
static void check_methods(struct check_report *report, const struct node_status *node)
{
	struct error allowed = {};

	for (size_t i = 0; node->healthy && i < node->methods->count; i++) {
		const struct method_status *method = &node->methods->methods[i];

		if (method->state == METHOD_AVAILABLE)
			error_set(&allowed, "%s%s%s", allowed.text, *allowed.text ? ", " : "", method->name);
		else
			check_report_add(report, method->is_required ? CHECK_FAILED : CHECK_WARNING, "rpc",
					 "%s %s %s; Assay needs it to %s", node->url,
					 method->state == METHOD_REFUSED ? "refuses" : "did not answer a test of",
					 method->name, method->purpose);
	}
	if (*allowed.text)
		check_report_add(report, CHECK_OK, "rpc", "%s allows %s", node->url, allowed.text);
}

/* Returns the best state that any node is in. */
static enum health_state check_nodes(struct check_report *report, const struct pool *pool,
				     const struct settings *settings)
{
	enum health_state best = HEALTH_UNREACHABLE;
	struct node_status node;

	for (size_t i = 0; i < settings->node_count; i++) {
		pool_get_node_status(pool, &node, i);
		if (node.healthy)
			check_chain(report, &node, settings->coin);
		else
			check_report_add(report, CHECK_FAILED, "node", "%s",
					 *node.error_message ? node.error_message : "no response was received");
		check_methods(report, &node);
		if (node.healthy || (best != HEALTH_OK && node.state == HEALTH_INCOMPATIBLE))
			best = node.state;
	}
	return best;
}

static void check_proposal(struct check_report *report, const struct pool_status *status)
{
	if (status->proposal.state == PROPOSAL_PROVEN && !*status->error_message)
		check_report_add(report, CHECK_OK, "proposal",
				 "the node would accept this job as block %u of the %s network, with %zu transaction%s",
				 status->proposal.height, status->network, status->transactions,
				 status->transactions == 1 ? "" : "s");
	else if (*status->error_message)
		check_report_add(report, CHECK_FAILED, status->proposal.state == PROPOSAL_FAILED ? "proposal" : "job",
				 "%s", status->error_message);
	else
		check_report_add_unproven(report, "proposal", "that a block would be valid", "%s",
					  *status->proposal.reason ? status->proposal.reason
								   : "no response was received");
}

static void check_auxiliary(struct check_report *report, const struct pool *pool, const struct settings *settings)
{
	struct auxiliary_status chain;

	for (size_t i = 0; i < settings->auxiliary_count; i++) {
		pool_get_auxiliary_status(pool, &chain, i);
		if (!chain.node.healthy)
			check_report_add(report, CHECK_FAILED, "auxiliary", "%s: %s", chain.name,
					 *chain.node.error_message ? chain.node.error_message
								   : "no response was received");
		else if (chain.node.chain)
			check_chain(report, &chain.node, chain.coin);
		check_methods(report, &chain.node);
		check_auxiliary_block(report, pool, i);
	}
}

static void check_upstreams(struct check_report *report, const struct pool *pool, const struct settings *settings)
{
	struct upstream_status upstream;

	for (size_t i = 0; i < settings->upstream_count; i++) {
		pool_get_upstream_status(pool, &upstream, i);
		if (upstream.connected)
			check_report_add(report, CHECK_OK, "upstream", "%s gives work at difficulty %g", upstream.url,
					 upstream.difficulty);
		else if (*upstream.error_message)
			check_report_add(report, CHECK_FAILED, "upstream", "%s", upstream.error_message);
		else
			check_report_add(report, CHECK_FAILED, "upstream", "%s sent no work", upstream.url);
	}
}

static void add_device_check(void *report, const struct device_status *device, const char *error_message)
{
	check_report_add(report, error_message ? CHECK_FAILED : CHECK_OK, "device", "%s (%s) %s%s", device->id,
			 device->name, error_message ? "failed its test: " : "gives the known answers",
			 error_message ? error_message : "");
}

/* Fails if no node could be asked. */
[[nodiscard]] static bool check_pool(struct check_report *report, const struct pool *pool,
				     const struct settings *settings, struct error *error)
{
	struct pool_status status;

	pool_get_status(pool, &status);
	json_object_update_new(report->root,
			       json_pack("{ss sI ss}", "network", status.network, "height", (json_int_t)status.height,
					 "proposal", proposal_state_to_string(status.proposal.state)));
	report->conclusion = get_conclusion(&status);
	enum health_state nodes = check_nodes(report, pool, settings);

	if (nodes == HEALTH_OK)
		check_proposal(report, &status);
	check_auxiliary(report, pool, settings);
	check_upstreams(report, pool, settings);
	check_payouts(report, pool, &status);
	return nodes != HEALTH_UNREACHABLE || !settings->node_count ||
	       fail(error, "%s", *status.error_message ? status.error_message : "no node has answered");
}

/* Runs the real pool on a copy of the ledger, without listeners or workers. */
[[nodiscard]] static bool perform_dry_run(struct check_report *report, struct running_pool running,
					  const struct settings *settings, struct ledger *ledger, struct error *error)
{
	struct daemon daemon = {.is_finished = is_check_complete};
	struct settings dry_run = *settings;

	dry_run.listener_count = 0;
	dry_run.validator = (struct device_settings){.kind = DEVICE_CPU, .threads = 1};
	dry_run.workers.kind = DEVICE_NONE;
	daemon_open(&daemon, &dry_run);
	log_mute(true);
	bool ok = daemon_start(&daemon, &dry_run,
			       (struct pool_options){.ledger = ledger,
						     .has_miners = settings->listener_count > 0,
						     .checks_upstreams = true},
			       error);

	if (ok) {
		daemon_run(&daemon, error); /* a startup error appears in the report */
		check_ports(report, running, settings, daemon.base, daemon.pool);
		ok = check_pool(report, daemon.pool, settings, error) &&
		     engine_self_test(settings->coin->algorithm, &settings->validator, &settings->workers,
				      add_device_check, report, error);
	}
	daemon_close(&daemon);
	log_mute(false);
	return ok;
}

static enum exit_status run_all_checks(struct check_report *report, struct settings *settings, const char *path,
				       struct error *error)
{
	struct running_pool running;

	json_object_set_new(report->root, "coin", json_string(settings->coin->name));
	report->ticker = settings->coin->ticker;
	report->decimals = settings->coin->decimals;
	json_object_set_new(report->root, "decimals", json_integer(report->decimals));
	check_data_directory(report, &running, settings, path);
	check_certificates(report, settings);
	check_zmq_publishers(report, settings);
	struct ledger *ledger = ledger_create_copy(&sqlite_backend, settings, error);

	if (!ledger && report->worst_result == CHECK_FAILED) { /* an inaccessible data_dir is the likely cause */
		check_report_add(report, CHECK_FAILED, "ledger", "%s", error->text);
		return EXIT_CHECK_FAILED;
	}
	if (ledger && ledger_get_dropped_row_count(ledger))
		check_report_add(report, CHECK_FAILED, "ledger",
				 "%zu rows of the ledger are corrupt beyond repair, so payouts may be wrong; restore a "
				 "backup, or start the pool to continue without them",
				 ledger_get_dropped_row_count(ledger));
	bool is_complete = ledger && perform_dry_run(report, running, settings, ledger, error);

	ledger_close(ledger);
	return !is_complete ? EXIT_ERROR : report->worst_result == CHECK_FAILED ? EXIT_CHECK_FAILED : EXIT_OK;
}

enum exit_status check_settings(struct settings *settings, const char *path, struct error *error)
{
	struct check_report report;

	check_report_init(&report);
	enum exit_status status = run_all_checks(&report, settings, path, error);

	if (status != EXIT_ERROR || report.worst_result == CHECK_FAILED)
		check_report_print(&report);
	check_report_clear(&report);
	return status;
}

/* Prints one object, also if `settings` is null because they could not be loaded. */
static enum exit_status check_settings_as_json(struct settings *settings, const char *path, struct error *error)
{
	struct check_report report;

	check_report_init(&report);
	enum exit_status status = settings ? run_all_checks(&report, settings, path, error) : EXIT_ERROR;

	check_report_print_json(&report, status == EXIT_ERROR ? error : nullptr);
	check_report_clear(&report);
	return status;
}

static enum exit_status run_check(const struct arguments *arguments, struct error *error)
{
	char *path = path_resolve(nullptr, get_argument(arguments, "config"));
	struct settings *settings = settings_load(path, error);
	enum exit_status status = EXIT_ERROR;

	if (get_argument(arguments, "json"))
		status = check_settings_as_json(settings, path, error);
	else if (settings)
		status = check_settings(settings, path, error);
	settings_free(settings);
	free(path);
	return status;
}

const struct command command_check = {
	.name = "check",
	.summary = "Prove that this set-up would find a valid block, and show whom it would pay",
	.details = "It changes nothing, and may run beside the pool. The exit status is 1 if any check fails.",
	.options = {CONFIG_OPTION, {"json", 0, nullptr, "print one JSON object"}},
	.run = run_check,
};
