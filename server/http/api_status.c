#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/target.h"
#include "http/api.h"
#include "http/json.h"
#include "net/listener.h"
#include "pool/pool_health.h"

static struct pool_status get_pool_status(const struct pool *pool)
{
	struct pool_status status;

	pool_get_status(pool, &status);
	return status;
}

static double convert_work_to_hashes(const struct pool_status *status, double work)
{
	return work * difficulty_to_hashes(1, status->settings->coin->algorithm->share_scale);
}

static json_t *serialize_seconds_to_block(const struct pool_status *status, double difficulty)
{
	return serialize_number(difficulty > 0 ? convert_work_to_hashes(status, difficulty) / status->hashes_per_second
					       : INFINITY);
}

static json_t *serialize_coin(const struct pool_status *status)
{
	const struct coin *coin = status->settings->coin;

	return serialize_object((struct json_member[]){
		{"name", serialize_text(coin->name)},
		{"ticker", serialize_text(coin->ticker)},
		{"algorithm", json_string(coin->algorithm->name)},
		{"network", serialize_text(status->network)},
		{"maturity", json_integer(coin->maturity)},
		{"decimals", json_integer(coin->decimals)},
		{},
	});
}

static json_t *serialize_work(const struct pool_status *status)
{
	static const char *const source_names[] = {
		[SOURCE_NONE] = "none", [SOURCE_NODE] = "node", [SOURCE_UPSTREAM] = "upstream"};

	return serialize_object((struct json_member[]){
		{"source", json_string(source_names[status->source])},
		{"problem", serialize_text(status->error_message)},
		{"height", json_integer(status->height)},
		{"transactions", serialize_count(status->transactions)},
		{"reward", json_integer(status->reward)},
		{"difficulty", serialize_number(status->network_difficulty)},
		{"time", serialize_time(status->job_time)},
		{"seconds_to_block", serialize_seconds_to_block(status, status->network_difficulty)},
		{},
	});
}

static json_t *serialize_proposal(const struct proposal_status *proposal)
{
	return serialize_object((struct json_member[]){
		{"state", json_string(proposal_state_to_string(proposal->state))},
		{"reason", serialize_text(proposal->reason)},
		{"height", json_integer(proposal->height)},
		{"time", serialize_time(proposal->time)},
		{},
	});
}

static json_t *serialize_payout(const struct payout_settings *payout, struct ledger *ledger)
{
	struct outstanding_balances outstanding = payouts_get_outstanding(ledger_get_payouts(ledger));

	return serialize_object((struct json_member[]){
		{"mode", json_string(payout->mode == PAYOUT_PPLNS ? "pplns" : "solo")},
		{"address", serialize_text(payout->address ? payout->address : "")},
		{"window", json_real(payout->window)},
		{"fee_percent", json_real(payout->fee_percent)},
		{"owed", json_integer(outstanding.total)},
		{"owed_addresses", serialize_count(outstanding.member_count)},
		{},
	});
}

static json_t *serialize_ledger_scan(const struct ledger_scan_status *scan)
{
	return serialize_object((struct json_member[]){
		{"state", json_string(ledger_scan_state_to_string(scan->state))},
		{"balances_withheld", json_boolean(scan->is_withholding)},
		{"missing_blocks", serialize_count(scan->missing_block_count)},
		{"problem", serialize_text(scan->message)},
		{},
	});
}

static json_t *serialize_shares(const struct ledger_totals *totals)
{
	return serialize_object((struct json_member[]){
		{"accepted", serialize_count(totals->accepted)},
		{"rejected", serialize_count(totals->rejected)},
		{"work", serialize_number(totals->work)},
		{"best_difficulty", serialize_number(totals->best_difficulty)},
		{},
	});
}

static json_t *serialize_block_counts(struct ledger *ledger)
{
	json_t *object = json_object();
	uint64_t counts[BLOCK_STATUS_COUNT];

	ledger_count_blocks(ledger, counts);
	for (enum block_status status = 0; status <= BLOCK_MATURE; status++)
		json_object_set_new(object, block_status_to_string(status), serialize_count(counts[status]));
	return object;
}

static json_t *serialize_stratum(const struct pool *pool, const struct pool_status *status)
{
	json_t *listeners = json_array();
	struct listener_status listener;

	for (size_t i = 0; i < status->listener_count; i++) {
		pool_get_listener_status(pool, &listener, i);
		json_array_append_new(
			listeners,
			serialize_object((struct json_member[]){
				{"address", serialize_text(listener.address)},
				{"port", json_integer(strtol(strrchr(listener.address, ':') + 1, nullptr, 10))},
				{"tls", json_boolean(listener.tls)},
				{"protocol", json_string(listener.protocol)},
				{"url", serialize_text(listener.url)},
				{},
			}));
	}
	return serialize_object((struct json_member[]){
		{"listeners", listeners},
		{"host", json_string(get_host_address().text)},
		{"needs_password", json_boolean(status->settings->access.password)},
		{"connections", serialize_count(status->connection_count)},
		{"workers", serialize_count(workers_get_count(pool_get_workers(pool)))},
		{},
	});
}

static json_t *serialize_node(const struct node_status *node)
{
	return serialize_object((struct json_member[]){
		{"url", serialize_text(node->url)},
		{"healthy", json_boolean(node->healthy)},
		{"in_use", json_boolean(node->in_use)},
		{"problem", serialize_text(node->error_message)},
		{"height", json_integer(node->height)},
		{"since", serialize_time(node->since)},
		{"responds", json_boolean(node->silent_seconds <= NODE_SILENCE_SECONDS)},
		{},
	});
}

static json_t *serialize_nodes(const struct pool *pool, const struct pool_status *status)
{
	json_t *nodes = json_array();
	struct node_status node;

	for (size_t i = 0; i < status->settings->node_count; i++) {
		pool_get_node_status(pool, &node, i);
		json_array_append_new(nodes, serialize_node(&node));
	}
	return nodes;
}

static json_t *serialize_aux_chain(const struct pool_status *status, const struct auxiliary_status *chain,
				   unsigned maturity)
{
	return serialize_object((struct json_member[]){
		{"name", serialize_text(chain->name)},
		{"address", serialize_text(chain->address)},
		{"node", serialize_node(&chain->node)},
		{"reward", json_integer(chain->reward)},
		{"maturity", json_integer(maturity)},
		{"difficulty", serialize_number(chain->difficulty)},
		{"seconds_to_block", serialize_seconds_to_block(status, chain->difficulty)},
		{},
	});
}

static json_t *serialize_aux_chains(const struct pool *pool, const struct pool_status *status)
{
	json_t *chains = json_array();
	struct auxiliary_status chain;

	for (size_t i = 0; i < status->settings->auxiliary_count; i++) {
		pool_get_auxiliary_status(pool, &chain, i);
		json_array_append_new(chains,
				      serialize_aux_chain(status, &chain, status->settings->auxiliary[i].maturity));
	}
	return chains;
}

static json_t *serialize_upstream(const struct upstream_status *upstream, const struct ledger_totals *totals)
{
	return serialize_object((struct json_member[]){
		{"url", serialize_text(upstream->url)},
		{"connected", json_boolean(upstream->connected)},
		{"problem", serialize_text(upstream->error_message)},
		{"difficulty", serialize_number(upstream->difficulty)},
		{"shares", serialize_count(totals->upstream_shares)},
		{"work", serialize_number(totals->upstream_work)},
		{"accepted", serialize_count(totals->upstream_accepted)},
		{"rejected", serialize_count(totals->upstream_rejected)},
		{"accepted_work", serialize_number(totals->upstream_accepted_work)},
		{},
	});
}

/* Stratum V2 has no password field, so a password may follow the user name, which a V1 upstream may share. */
static json_t *serialize_upstream_user(const struct upstream_settings *upstream)
{
	char user[256];

	snprintf(user, sizeof user, "%.*s", (int)strcspn(upstream->user, ","), upstream->user);
	return serialize_text(user);
}

static json_t *serialize_upstreams(const struct pool *pool, const struct settings *settings)
{
	json_t *upstreams = json_array();
	struct upstream_status upstream;

	for (size_t i = 0; i < settings->upstream_count; i++) {
		pool_get_upstream_status(pool, &upstream, i);
		json_array_append_new(upstreams,
				      serialize_object((struct json_member[]){
					      {"url", serialize_text(upstream.url)},
					      {"user", serialize_upstream_user(&settings->upstream[i])},
					      {"connected", json_boolean(upstream.connected)},
					      {"selected", json_boolean(upstream.is_selected)},
					      {"problem", serialize_text(upstream.error_message)},
					      {"warning", serialize_text(upstream.warning_message)},
					      {"difficulty", serialize_number(upstream.difficulty)},
					      {"sent", serialize_count(upstream.counters.sent)},
					      {"accepted", serialize_count(upstream.counters.accepted)},
					      {"rejected", serialize_count(upstream.counters.rejected)},
					      {"dropped", serialize_count(upstream.counters.dropped)},
					      {"accepted_work", serialize_number(upstream.counters.accepted_work)},
					      {},
				      }));
	}
	return upstreams;
}

static json_t *serialize_device(const struct device_status *device)
{
	static const char *const state_names[] = {
		[DEVICE_STARTING] = "starting", [DEVICE_READY] = "ready", [DEVICE_RETIRED] = "retired"};

	return serialize_object((struct json_member[]){
		{"id", serialize_text(device->id)},
		{"name", serialize_text(device->name)},
		{"state", json_string(state_names[device->state])},
		{"validates", json_boolean(device->validates)},
		{"mines", json_boolean(device->mines)},
		{"hashrate", serialize_number(device->hashes_per_second)},
		{"batches", serialize_count(device->batches)},
		{"validated", serialize_count(device->validated)},
		{"hardware_errors", serialize_count(device->hardware_errors)},
		{"problem", serialize_text(device->error_message)},
		{},
	});
}

static json_t *serialize_devices(const struct pool *pool, size_t device_count)
{
	json_t *devices = json_array();
	struct device_status device;

	for (size_t i = 0; i < device_count; i++) {
		pool_get_device_status(pool, &device, i);
		json_array_append_new(devices, serialize_device(&device));
	}
	return devices;
}

static json_t *serialize_finding(const struct pool_health *health, enum health_topic topic)
{
	const struct health_finding *finding = &health->findings[topic];

	return serialize_object((struct json_member[]){
		{"topic", json_string(health_topic_to_string(topic))},
		{"severity", json_string(severity_to_string(finding->severity))},
		{"summary", serialize_text(finding->summary)},
		{"detail", serialize_text(finding->detail.text)},
		{"advice", serialize_text(finding->advice)},
		{},
	});
}

static json_t *serialize_health(const struct pool_health *health)
{
	json_t *worst = serialize_finding(health, health->worst_topic), *checks = json_array();

	for (enum health_topic topic = 0; topic <= TOPIC_DEVICES; topic++)
		if (*health->findings[topic].summary)
			json_array_append_new(checks, serialize_finding(health, topic));
	json_object_set_new(worst, "checks", checks);
	return worst;
}

static json_t *serialize_worker_summary(const struct worker_summary *summary)
{
	json_t *states = json_object();
	size_t failing_count = 0;

	for (enum worker_state state = 0; state <= WORKER_OFFLINE; state++) {
		json_object_set_new(states, worker_state_to_string(state), serialize_count(summary->counts[state]));
		failing_count += worker_state_is_failing(state) ? summary->counts[state] : 0;
	}
	return serialize_object((struct json_member[]){
		{"states", states},
		{"failing", serialize_count(failing_count)},
		{"hashrate", serialize_number(summary->hashes_per_second)},
		{"accepted", serialize_count(summary->accepted_count)},
		{"rejected", serialize_count(summary->rejected_count)},
		{"best_difficulty", serialize_number(summary->best_difficulty)},
		{"last_share", serialize_time(summary->last_share_time)},
		{},
	});
}

json_t *api_serialize_status(const struct pool *pool, const struct api_query *query)
{
	struct pool_status status = get_pool_status(pool);
	struct ledger *ledger = pool_get_ledger(pool);
	struct pool_health health;

	pool_get_health(pool, &health, api_get_member(query));
	const struct health_finding *worst = pool_health_get_worst(&health);

	return serialize_object((struct json_member[]){
		{"version", json_string(ASSAY_VERSION)},
		{"time", serialize_time(get_wall_time())},
		{"started", serialize_time(status.start_time)},
		{"problem", serialize_text(worst->severity == SEVERITY_ERROR ? health_finding_get_message(worst) : "")},
		{"health", serialize_health(&health)},
		{"workers", serialize_worker_summary(&health.workers)},
		{"authority_key", serialize_text(status.authority_key)},
		{"coin", serialize_coin(&status)},
		{"work", serialize_work(&status)},
		{"proof", serialize_proposal(&status.proposal)},
		{"payout", serialize_payout(&status.settings->payout, ledger)},
		{"ledger_scan", serialize_ledger_scan(&status.ledger_scan)},
		{"hashrate", serialize_number(status.hashes_per_second)},
		{"shares", serialize_shares(ledger_get_totals(ledger))},
		{"blocks", serialize_block_counts(ledger)},
		{"stratum", serialize_stratum(pool, &status)},
		{"nodes", serialize_nodes(pool, &status)},
		{"auxiliary", serialize_aux_chains(pool, &status)},
		{"upstream",
		 status.has_upstream ? serialize_upstream(&status.upstream, ledger_get_totals(ledger)) : json_null()},
		{"upstreams", serialize_upstreams(pool, status.settings)},
		{"devices", serialize_devices(pool, status.device_count)},
		{},
	});
}

static bool is_known_member(const struct pool *pool, const struct member_filter *member)
{
	const struct split_variant *variant = pool_get_default_variant(pool);
	struct worker_summary workers = workers_summarize(pool_get_workers(pool), member);
	size_t worker_count = 0;

	for (size_t i = 0; i < WORKER_STATE_COUNT; i++)
		worker_count += workers.counts[i];
	return worker_count || (variant && split_variant_find_payment(variant, &(struct payment){}, &member->script));
}

json_t *api_serialize_address(const struct pool *pool, const struct api_query *query)
{
	static const char *const status_names[] = {[PAYEE_VALID] = "valid",
						   [PAYEE_NOT_ALLOWED] = "not_allowed",
						   [PAYEE_INVALID] = "invalid",
						   [PAYEE_UNVERIFIED] = "unverified"};
	bool may_be_member = api_get_member(query) && query->member_status != PAYEE_INVALID;

	return serialize_object((struct json_member[]){
		{"address", serialize_text(query->member.address)},
		{"script", serialize_hex(query->member.script.bytes, query->member.script.size)},
		{"status", json_string(status_names[query->member_status])},
		{"active", json_boolean(may_be_member && is_known_member(pool, &query->member))},
		{"problem", serialize_text(query->address_error_message)},
		{},
	});
}

/* Returns the time from which work is averaged. The first login usually falls inside a period, of up to four hours, and
 * the time before it must not count. */
static double find_mining_start(const struct history *history, double first_login_time)
{
	size_t first_index = 0;

	while (first_index + 1 < history->count && history->work[first_index] <= 0)
		first_index++;
	double period_start = history->start + (double)(first_index * history->period_seconds);

	if (first_login_time <= 0 || first_login_time >= period_start + history->period_seconds)
		return period_start; /* the worker that did this work is no longer known */
	return fmax(first_login_time, history->start);
}

json_t *api_serialize_history(const struct pool *pool, const struct api_query *query, const struct history *history)
{
	struct pool_status status = get_pool_status(pool);
	struct worker_summary workers = workers_summarize(pool_get_workers(pool), api_get_member(query));
	double since = find_mining_start(history, workers.first_login_time), hash_total = 0;
	json_t *hashrates = json_array();

	for (size_t i = 0; i < history->count; i++) {
		double start = history->start + (double)(i * history->period_seconds);
		double seconds = fmin(start + history->period_seconds, history->end) - fmax(start, since);
		double hash_count = convert_work_to_hashes(&status, history->work[i]);

		hash_total += hash_count;
		json_array_append_new(hashrates, serialize_number(hash_count / fmax(seconds, 1)));
	}
	return serialize_object((struct json_member[]){
		{"start", serialize_time(history->start)},
		{"end", serialize_time(history->end)},
		{"since", serialize_time(since)},
		{"period", json_integer(history->period_seconds)},
		{"hashrates", hashrates},
		{"average", serialize_number(hash_total / fmax(history->end - since, 1))},
		{},
	});
}
