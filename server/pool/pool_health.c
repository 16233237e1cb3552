#include "pool/pool_health.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/amount.h"
#include "base/clock.h"

struct health_context {
	const struct pool *pool;
	struct pool_status status;
	const struct member_filter *member; /* or NULL */
	const struct worker_summary *workers;
};

const char *severity_to_string(enum severity severity)
{
	static const char *const names[] = {"ok", "idle", "warning", "error"};

	return names[severity];
}

PRINTF_LIKE(4, 5)
static void set_finding(struct health_finding *finding, enum severity severity, const char *advice, const char *format,
			...)
{
	va_list arguments;

	finding->severity = severity;
	finding->advice = advice;
	va_start(arguments, format);
	vsnprintf(finding->summary, sizeof finding->summary, format, arguments);
	va_end(arguments);
}

static const char *get_plural_suffix(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* A failure of the nodes costs only the difference in earnings while an upstream gives work. */
static enum severity get_node_failure_severity(const struct health_context *context)
{
	return context->status.source == SOURCE_UPSTREAM ? SEVERITY_WARNING : SEVERITY_ERROR;
}

static void check_proof(const struct health_context *context, struct health_finding *finding)
{
	const struct proposal_status *proposal = &context->status.proposal;

	if (!context->status.settings->node_count)
		return;
	error_set(&finding->detail, "%s", proposal->reason);
	if (proposal->state == PROPOSAL_FAILED)
		set_finding(finding, get_node_failure_severity(context),
			    "run \"assay check\", and update Assay or the node", "the node would reject a block");
	else if (proposal->state == PROPOSAL_UNPROVEN)
		set_finding(finding, SEVERITY_WARNING, "use a node that validates block proposals",
			    "the node has not checked the block");
	else if (proposal->state == PROPOSAL_PENDING)
		set_finding(finding, SEVERITY_IDLE, nullptr, "the node has not been asked yet");
	else
		set_finding(finding, SEVERITY_OK, nullptr, "block %" PRIu32 " checked valid", proposal->height);
}

/* Returns whether the node has failed, and then sets `detail` unless an earlier node has. */
static bool describe_node_failure(struct error *detail, const struct node_status *node)
{
	bool is_silent = node->silent_seconds > NODE_SILENCE_SECONDS;

	if (!*detail->text && *node->error_message)
		error_set(detail, "%s", node->error_message);
	else if (!*detail->text && is_silent)
		error_set(detail, "the node at %s has not responded for %.0f s", node->url, node->silent_seconds);
	return *node->error_message || is_silent;
}

static void check_nodes(const struct health_context *context, struct health_finding *finding)
{
	size_t node_count = context->status.settings->node_count, failed_count = 0, healthy_count = 0;
	const char *advice = "check that the node is running, in sync and reachable";

	for (size_t i = 0; i < node_count; i++) {
		struct node_status node;

		pool_get_node_status(context->pool, &node, i);
		if (describe_node_failure(&finding->detail, &node))
			failed_count++;
		else
			healthy_count += node.healthy;
	}
	if (failed_count && !healthy_count)
		set_finding(finding, get_node_failure_severity(context), advice, "%s",
			    node_count == 1 ? "the node gives no work" : "no node gives work");
	else if (failed_count)
		set_finding(finding, SEVERITY_WARNING, advice, "only %zu of %zu nodes give%s work", healthy_count,
			    node_count, healthy_count == 1 ? "s" : "");
	else if (healthy_count)
		set_finding(finding, SEVERITY_OK, nullptr, "in sync and giving work");
	else if (node_count)
		set_finding(finding, SEVERITY_IDLE, nullptr, "waiting for the first response");
}

static void check_upstream(const struct health_context *context, struct health_finding *finding)
{
	const struct pool_status *status = &context->status;
	const char *advice = "check the upstream's URL, user and algorithm, or add another upstream";
	bool is_needed = status->source == SOURCE_UPSTREAM || !status->settings->node_count;
	struct upstream_status upstream = status->upstream;

	if (!status->has_upstream)
		return;
	if (*upstream.error_message || *upstream.warning_message) {
		bool has_failed = *upstream.error_message || upstream.accepts_no_shares;

		error_set(&finding->detail, "%s",
			  *upstream.error_message ? upstream.error_message : upstream.warning_message);
		set_finding(finding, is_needed && has_failed ? SEVERITY_ERROR : SEVERITY_WARNING, advice,
			    "the upstream pool %s",
			    !upstream.connected ? "gives no work"
			    : has_failed        ? "accepts no shares"
						: "rejects many shares");
		return;
	}
	set_finding(finding, upstream.connected ? SEVERITY_OK : SEVERITY_IDLE, nullptr, "%s",
		    upstream.connected ? "connected" : "connecting");
	for (size_t i = 0; i < status->settings->upstream_count && !*finding->detail.text; i++) {
		pool_get_upstream_status(context->pool, &upstream, i);
		error_set(&finding->detail, "%s", upstream.error_message);
	}
	if (*finding->detail.text)
		set_finding(finding, SEVERITY_WARNING, advice, "one upstream pool has failed, and another is selected");
}

static void check_work(const struct health_context *context, struct health_finding *finding)
{
	const struct pool_status *status = &context->status;

	if (status->source == SOURCE_NONE)
		set_finding(finding, SEVERITY_ERROR, "if this lasts, run \"assay check\"", "there is no work yet");
	else if (status->source == SOURCE_UPSTREAM && status->settings->node_count)
		set_finding(finding, SEVERITY_WARNING, nullptr, "miners work for the upstream pool");
	else
		return;
	error_set(&finding->detail, "%s", status->error_message);
}

static void check_ledger(const struct health_context *context, struct health_finding *finding)
{
	const char *ledger_error = ledger_get_error(pool_get_ledger(context->pool));
	const struct ledger_scan_status *scan = &context->status.ledger_scan;

	error_set(&finding->detail, "%s", *ledger_error ? ledger_error : scan->message);
	if (*ledger_error)
		set_finding(finding, SEVERITY_ERROR, "check the disk that holds data_dir", "shares cannot be stored");
	else if (*scan->message)
		set_finding(finding, SEVERITY_WARNING, nullptr, "the ledger may lack some of this pool's blocks%s",
			    scan->is_withholding ? ", so balances are withheld" : "");
}

/* Returns the worker in `state` with the latest error, or NULL. */
static const struct worker *find_example(const struct health_context *context, enum worker_state state)
{
	return workers_find_by_id(pool_get_workers(context->pool), context->workers->example_ids[state]);
}

static void describe_worker_error(struct error *detail, const struct worker *worker)
{
	if (worker)
		error_set(detail, "worker %s: %s", quote_name(worker->name).text, worker_get_error(worker));
}

static void check_workers(const struct health_context *context, struct health_finding *finding)
{
	const size_t *counts = context->workers->counts;
	size_t rejected_count = counts[WORKER_REJECTED], stopped_count = counts[WORKER_STALLED] + counts[WORKER_QUIET];
	const struct worker *refused = find_example(context, WORKER_REFUSED);

	/* Anybody can have a login refused, so that does not make a pool with working miners unhealthy. */
	bool is_refusal_relevant = refused && (context->member || !(counts[WORKER_MINING] + counts[WORKER_STARTING])) &&
				   get_wall_time() < refused->error_time + context->status.settings->quiet_seconds;

	if (rejected_count) {
		set_finding(finding, SEVERITY_WARNING, "check the miner's algorithm, firmware and hardware",
			    "the recent shares of %zu worker%s were rejected", rejected_count,
			    get_plural_suffix(rejected_count));
		describe_worker_error(&finding->detail, find_example(context, WORKER_REJECTED));
	} else if (stopped_count) {
		set_finding(finding, SEVERITY_WARNING, "check that the miner is hashing, or restart it",
			    "%zu connected worker%s stopped sending shares", stopped_count,
			    stopped_count == 1 ? " has" : "s have");
	} else if (is_refusal_relevant) {
		set_finding(finding, SEVERITY_WARNING, "correct the miner's URL, user or password",
			    "a worker was refused");
		describe_worker_error(&finding->detail, refused);
	} else if (counts[WORKER_MINING]) {
		set_finding(finding, SEVERITY_OK, nullptr, "%zu worker%s mining", counts[WORKER_MINING],
			    get_plural_suffix(counts[WORKER_MINING]));
	} else if (counts[WORKER_STARTING]) {
		set_finding(finding, SEVERITY_IDLE,
			    "vardiff is converging: the difficulty falls until shares arrive, which can take minutes",
			    "waiting for the first share");
	} else if (context->member && counts[WORKER_OFFLINE] + counts[WORKER_REFUSED]) {
		set_finding(finding, SEVERITY_WARNING, "check the miner's power and network", "disconnected");
	} else {
		set_finding(finding, SEVERITY_IDLE, nullptr, "no worker is connected");
	}
}

static struct outstanding_balances get_outstanding_balances(const struct health_context *context)
{
	struct payouts *payouts = ledger_get_payouts(pool_get_ledger(context->pool));

	if (!context->member)
		return payouts_get_outstanding(payouts);
	int64_t balance =
		payouts_get_member_balance(payouts, payouts_get_chain(payouts, nullptr), &context->member->script);

	return (struct outstanding_balances){balance, balance > 0 && context->member->script.size};
}

static void check_payouts(const struct health_context *context, struct health_finding *finding)
{
	const struct settings *settings = context->status.settings;
	const struct split_variant *variant = pool_get_default_variant(context->pool);
	struct outstanding_balances owed = {};
	struct payment payment;

	if (context->status.source != SOURCE_NODE)
		return;
	if (settings->payout.mode == PAYOUT_SOLO)
		owed = get_outstanding_balances(context);
	if (owed.member_count)
		set_finding(finding, SEVERITY_WARNING,
			    "the operator must return to pplns, or pay it and run \"assay admin settle\"",
			    "solo mode does not pay the %s %s that is owed to %zu member%s",
			    amount_format(owed.total, settings->coin->decimals).text, settings->coin->ticker,
			    owed.member_count, get_plural_suffix(owed.member_count));
	else if (variant && !context->member && variant->omitted_count)
		set_finding(
			finding, SEVERITY_WARNING,
			"their earnings are carried to a later block; see the list of omitted members for each reason",
			"%zu member%s omitted from the coinbase", variant->omitted_count,
			variant->omitted_count == 1 ? " is" : "s are");
	else if (variant && context->member &&
		 split_variant_find_payment(variant, &payment, &context->member->script) &&
		 split_variant_get_omission(variant, &payment) != OMISSION_NONE)
		set_finding(finding, SEVERITY_WARNING, "its earnings are added to its balance",
			    "this address is omitted from the coinbase");
}

static void check_auxiliary(const struct health_context *context, struct health_finding *finding)
{
	size_t chain_count = context->status.settings->auxiliary_count;

	if (chain_count)
		set_finding(finding, SEVERITY_OK, nullptr, "%zu chain%s", chain_count, get_plural_suffix(chain_count));
	for (size_t i = 0; i < chain_count && finding->severity < SEVERITY_WARNING; i++) {
		struct auxiliary_status chain;

		pool_get_auxiliary_status(context->pool, &chain, i);
		if (describe_node_failure(&finding->detail, &chain.node)) {
			set_finding(finding, SEVERITY_WARNING, "check that its node is running, in sync and reachable",
				    "%s is not being merge-mined", chain.name);
		} else if (chain.ledger_scan.message && *chain.ledger_scan.message) {
			set_finding(finding, SEVERITY_WARNING, nullptr, "the ledger may lack some blocks of %s",
				    chain.name);
			error_set(&finding->detail, "%s", chain.ledger_scan.message);
		} else if (chain.proposal.state == PROPOSAL_UNPROVEN && !chain.uses_createauxblock) {
			set_finding(finding, SEVERITY_WARNING, nullptr, "the node of %s has not checked the block",
				    chain.name);
			error_set(&finding->detail, "%s", chain.proposal.reason);
		} else if (!chain.node.healthy) {
			set_finding(finding, SEVERITY_IDLE, nullptr, "waiting for the node of %s", chain.name);
		}
	}
}

static void check_devices(const struct health_context *context, struct health_finding *finding)
{
	size_t device_count = context->status.device_count, retired_count = 0;
	uint64_t error_count = 0;

	for (size_t i = 0; i < device_count; i++) {
		struct device_status device;

		pool_get_device_status(context->pool, &device, i);
		error_count += device.hardware_errors;
		if (device.state == DEVICE_RETIRED && !retired_count++)
			error_set(&finding->detail, "%s: %s", device.id, device.error_message);
	}
	if (retired_count)
		set_finding(finding, SEVERITY_WARNING, "the CPU does its work; check its driver, cooling and clocks",
			    "%zu device%s retired", retired_count, retired_count == 1 ? " is" : "s are");
	else
		set_finding(finding, SEVERITY_OK, nullptr, "%zu in use, %" PRIu64 " hardware error%s", device_count,
			    error_count, get_plural_suffix(error_count));
}

static const struct {
	const char *name;
	void (*check)(const struct health_context *context, struct health_finding *finding);
} topics[TOPIC_COUNT] = {
	[TOPIC_PROOF] = {"proof", check_proof},          [TOPIC_NODES] = {"nodes", check_nodes},
	[TOPIC_UPSTREAM] = {"upstream", check_upstream}, [TOPIC_WORK] = {"work", check_work},
	[TOPIC_LEDGER] = {"ledger", check_ledger},       [TOPIC_WORKERS] = {"workers", check_workers},
	[TOPIC_PAYOUTS] = {"payouts", check_payouts},    [TOPIC_AUXILIARY] = {"auxiliary", check_auxiliary},
	[TOPIC_DEVICES] = {"devices", check_devices},
};

const char *health_topic_to_string(enum health_topic topic)
{
	return topics[topic].name;
}

void pool_get_health(const struct pool *pool, struct pool_health *health, const struct member_filter *member)
{
	struct health_context context = {pool, .member = member, .workers = &health->workers};
	enum severity worst_severity = SEVERITY_IDLE;

	*health = (struct pool_health){.worst_topic = TOPIC_WORKERS,
				       .workers = workers_summarize(pool_get_workers(pool), member)};
	pool_get_status(pool, &context.status);
	for (enum health_topic topic = 0; topic <= TOPIC_DEVICES; topic++) {
		topics[topic].check(&context, &health->findings[topic]);
		if (health->findings[topic].severity > worst_severity) {
			worst_severity = health->findings[topic].severity;
			health->worst_topic = topic;
		}
	}
}
