#include "pool/pool.h"

#include <inttypes.h>
#include <math.h>

#include "base/target.h"
#include "base/text.h"
#include "base/timer.h"
#include "mining/job_table.h"
#include "pool/auth.h"
#include "pool/local_miner.h"
#include "pool/scheduler.h"

enum { NODE_LOST_SECONDS = 3, FIRST_REPORT_SECONDS = 10 };

/* In creation order. Each part is given those that it depends on, and reaches the later ones through the callbacks in
 * this file. */
struct pool {
	struct event_base *base;
	const struct settings *settings;
	struct pool_options options;
	struct event *tick, *update;

	struct job_table *jobs;
	struct block_tracker *blocks;
	struct workers *workers;
	struct upstream_source *upstream; /* or NULL */
	struct node_source *nodes;
	struct engine *engine;
	struct channel_manager *channels;
	struct auth *auth;
	struct scheduler *scheduler;
	struct stratum_server *stratum;
	struct local_miner *local; /* or NULL */

	double start_time;
	bool is_stopping;
	bool is_node_lost[NODES_MAX + AUXILIARY_MAX];
	double next_report_time; /* monotonic */
};

/* The log. */

static void report_node_health(const struct pool *pool, bool *is_lost, struct node_status node)
{
	const struct event_handler *events = &pool->options.event_handler;
	bool is_failing = *node.error_message && get_wall_time() > node.since + NODE_LOST_SECONDS;

	if (is_failing && !*is_lost)
		emit_event(events, EVENT_NODE_LOST, node.url, "no work is coming from %s, and Assay keeps trying: %s",
			   node.url, node.error_message);
	if (node.healthy && *is_lost)
		emit_event(events, EVENT_NODE_BACK, node.url, "the node at %s is back", node.url);
	*is_lost = (*is_lost || is_failing) && !node.healthy;
}

static void log_hashrate(const struct pool *pool)
{
	const struct ledger_totals *totals = ledger_get_totals(pool->options.ledger);
	double local_hashrate = pool->local ? local_miner_get_hashrate(pool->local) : 0;
	struct pool_status status;
	struct error line = {};

	pool_get_status(pool, &status);
	double hashrate = status.listener_count ? fmax(status.hashes_per_second, local_hashrate) : local_hashrate;
	double block_hashes =
		difficulty_to_hashes(status.network_difficulty, pool->settings->coin->algorithm->share_scale);

	if (status.listener_count)
		error_set(&line, "pool %s, %zu connected; ", format_hashrate(status.hashes_per_second).text,
			  status.connection_count);
	if (pool->local)
		error_set(&line, "%smining at %s; ", line.text, format_hashrate(local_hashrate).text);
	error_set(&line, "%sshares %" PRIu64 " accepted, %" PRIu64 " refused", line.text, totals->accepted,
		  totals->rejected);
	if (status.source == SOURCE_UPSTREAM)
		log_info("%s; the upstream has accepted %" PRIu64 " and refused %" PRIu64, line.text,
			 totals->upstream_accepted, totals->upstream_rejected);
	else if (status.source == SOURCE_NONE)
		log_info("%s; no work", line.text);
	else if (hashrate <= 0)
		log_info("%s; height %u", line.text, status.height);
	else
		log_info("%s; height %u; a block expected every %s", line.text, status.height,
			 format_duration(block_hashes / hashrate).text);
}

static void report_periodically(struct pool *pool)
{
	const struct settings *settings = pool->settings;
	double now = get_monotonic_time();

	for (size_t i = 0; i < settings->node_count; i++)
		report_node_health(pool, &pool->is_node_lost[i], node_source_get_node_status(pool->nodes, i));
	for (size_t i = 0; i < settings->auxiliary_count; i++)
		report_node_health(pool, &pool->is_node_lost[NODES_MAX + i],
				   node_source_get_auxiliary_status(pool->nodes, i).node);
	if (now > pool->next_report_time && pool->options.report_seconds > 0) {
		pool->next_report_time = now + pool->options.report_seconds - 0.5; /* half a tick early */
		log_hashrate(pool);
	}
}

static void log_source_change(const struct pool *pool, enum source_type previous, enum source_type current)
{
	struct node_source_status nodes = node_source_get_status(pool->nodes);

	if (current == SOURCE_NODE && previous == SOURCE_NONE)
		log_info("working on block %u of %s's %s network", nodes.template->height, pool->settings->coin->name,
			 nodes.network);
	else if (current == SOURCE_NODE)
		log_info("mining the pool's own work");
	else if (pool->settings->node_count)
		log_info("mining for the upstream pool while no node gives work");
}

/* Callbacks. */

/* Callbacks only request an update, which runs once, later in the same loop iteration. No part is re-entered. */
static void request_update(void *context)
{
	event_active(((struct pool *)context)->update, EV_TIMEOUT, 0);
}

static TIMER_CALLBACK(run_update, context)
{
	struct pool *pool = context;
	enum source_type previous = scheduler_get_source_type(pool->scheduler);

	if (!pool->is_stopping)
		scheduler_update(pool->scheduler, pool->settings);
	enum source_type current = scheduler_get_source_type(pool->scheduler);

	if (current != previous && current != SOURCE_NONE) {
		node_source_end_startup(pool->nodes);
		log_source_change(pool, previous, current);
	}
	pool->options.changed(pool->options.context);
}

static TIMER_CALLBACK(handle_tick, context)
{
	struct pool *pool = context;

	block_tracker_tick(pool->blocks);
	if (block_tracker_is_spooled(pool->blocks)) /* a block's file comes before the ledger's disk traffic */
		ledger_tick(pool->options.ledger);
	job_table_evict_expired(pool->jobs);
	auth_tick(pool->auth);
	workers_tick(pool->workers);
	if (pool->local)
		local_miner_tick(pool->local);
	report_periodically(pool);
	request_update(pool);
}

static bool are_blocks_stored(void *context)
{
	return block_tracker_is_spooled(((struct pool *)context)->blocks);
}

static void handle_blocks_stored(void *context)
{
	const struct pool *pool = context;

	if (pool->channels)
		channel_manager_resume(pool->channels);
}

static void handle_block_reply(void *context)
{
	node_source_refresh(((struct pool *)context)->nodes);
	request_update(context);
}

static void schedule_worker_recheck(void *context)
{
	auth_schedule_recheck(((struct pool *)context)->auth);
}

static bool verify_payees(void *context)
{
	return auth_verify_payees(((struct pool *)context)->auth);
}

static void authorize_login(void *context, struct login_request *login)
{
	auth_begin_login(((struct pool *)context)->auth, login);
}

static void release_worker(void *context, struct worker *worker)
{
	auth_release_worker(((struct pool *)context)->auth, worker);
}

static void handle_found_nonce(void *context, const struct found_nonce *found)
{
	const struct pool *pool = context;

	if (pool->local)
		local_miner_submit_nonce(pool->local, found);
}

static void handle_device_retired(void *context, const char *device, const char *reason)
{
	emit_event(&((struct pool *)context)->options.event_handler, EVENT_DEVICE_RETIRED, device,
		   "%s is retired, and the CPU does its work: %s", device, reason);
}

/* Life cycle. */

[[nodiscard]] static bool create_sources(struct pool *pool, struct error *error)
{
	const struct settings *settings = pool->settings;
	const struct pool_options *options = &pool->options;

	pool->blocks = block_tracker_create(
		pool->base, options->ledger, options->block_directory, &options->event_handler,
		&(struct block_tracker_hooks){pool, handle_blocks_stored, handle_block_reply, request_update});
	block_tracker_set_quota(pool->blocks, options->block_quota);
	if (settings->upstream_count)
		pool->upstream = upstream_source_create(pool->base, settings, options->ledger, options->has_miners,
							request_update, pool);
	if (pool->upstream && options->checks_upstreams)
		upstream_client_connect_all(upstream_source_get_client(pool->upstream));
	pool->nodes = node_source_create(&(struct node_source_params){.base = pool->base,
								      .settings = settings,
								      .ledger = options->ledger,
								      .blocks = pool->blocks,
								      .upstream = pool->upstream,
								      .events = &options->event_handler,
								      .fail_fast = options->fail_fast,
								      .context = pool,
								      .changed = request_update,
								      .payees_changed = schedule_worker_recheck},
					 error);
	return pool->nodes && block_tracker_recover(pool->blocks, error);
}

[[nodiscard]] static bool create_channels(struct pool *pool, struct error *error)
{
	const struct settings *settings = pool->settings;
	struct ledger *ledger = pool->options.ledger;

	pool->workers = workers_create(&(struct workers_params){ledger, &pool->options.event_handler,
								settings->limits.workers, request_update, pool},
				       error);
	if (!pool->workers)
		return false;
	workers_apply_settings(pool->workers, settings);
	pool->engine = engine_create(pool->base, settings->coin->algorithm, &settings->validator, &settings->workers,
				     &(struct engine_hooks){pool, handle_found_nonce, handle_device_retired}, error);
	if (!pool->engine)
		return false;
	pool->channels = channel_manager_create(
		&(struct channel_manager_params){.base = pool->base,
						 .settings = settings,
						 .jobs = pool->jobs,
						 .workers = pool->workers,
						 .processor = {pool->engine, ledger, are_blocks_stored, pool},
						 .context = pool,
						 .authorize = authorize_login,
						 .release_worker = release_worker,
						 .request_job = request_update});
	pool->auth = auth_create(&(struct auth_params){settings, pool->nodes, pool->jobs, pool->workers, ledger,
						       pool->channels, .base = pool->base, .bans = pool->options.bans,
						       .changed = request_update, .context = pool});
	pool->scheduler = scheduler_create(&(struct scheduler_params){
		.nodes = node_source_get_interface(pool->nodes),
		.upstream = pool->upstream ? upstream_source_get_interface(pool->upstream) : nullptr,
		.jobs = pool->jobs,
		.channels = pool->channels,
		.verify_payees = verify_payees,
		.context = pool});
	return true;
}

[[nodiscard]] static bool create_frontends(struct pool *pool, struct error *error)
{
	const struct settings *settings = pool->settings;

	pool->stratum = stratum_server_create(pool->base, settings, pool->channels, error);
	if (pool->stratum && settings->workers.kind != DEVICE_NONE)
		pool->local =
			local_miner_create(&(struct local_miner_params){.base = pool->base,
									.engine = pool->engine,
									.channels = pool->channels,
									.blocks = pool->blocks,
									.pause_seconds = settings->workers.rest_seconds,
									.is_only_miner = !settings->listener_count});
	return pool->stratum;
}

struct pool *pool_create(struct event_base *base, const struct settings *settings, const struct pool_options *options,
			 struct error *error)
{
	struct pool *pool = allocate_array(1, sizeof *pool);

	*pool = (struct pool){.base = base,
			      .settings = settings,
			      .options = *options,
			      .tick = timer_create_periodic(base, 1, handle_tick, pool),
			      .update = timer_create_oneshot(base, run_update, pool),
			      .jobs = job_table_create(),
			      .start_time = get_wall_time(),
			      .next_report_time = get_monotonic_time() + FIRST_REPORT_SECONDS - 0.5};
	if (!create_sources(pool, error) || !create_channels(pool, error) || !create_frontends(pool, error)) {
		pool_free(pool);
		return nullptr;
	}
	ledger_start(options->ledger, base);
	return pool;
}

void pool_stop(struct pool *pool)
{
	if (pool->is_stopping)
		return;
	pool->is_stopping = true;
	if (pool->stratum)
		stratum_server_stop(pool->stratum);
	if (pool->local)
		local_miner_stop(pool->local);
	if (pool->auth)
		auth_reject_pending(pool->auth);
}

bool pool_is_drained(const struct pool *pool)
{
	return channel_manager_is_idle(pool->channels) && !block_tracker_count_unanswered(pool->blocks) &&
	       !(pool->upstream && upstream_client_is_submitting_block(upstream_source_get_client(pool->upstream)));
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	pool_stop(pool);
	/* An undelivered local result, or a batch that the engine still holds, may contain a block. */
	if (pool->local)
		event_base_loop(pool->base, EVLOOP_NONBLOCK);
	while (pool->channels && !channel_manager_is_idle(pool->channels))
		event_base_loop(pool->base, EVLOOP_ONCE);
	ledger_stop(pool->options.ledger);
	if (pool->local)
		local_miner_free(pool->local);
	pool->local = nullptr;
	engine_free(pool->engine);
	block_tracker_stop(pool->blocks);
	stratum_server_free(pool->stratum);
	scheduler_free(pool->scheduler);
	auth_free(pool->auth);
	channel_manager_free(pool->channels);
	pool->channels = nullptr;
	workers_free(pool->workers);
	job_table_free(pool->jobs);
	block_tracker_free(pool->blocks);
	node_source_free(pool->nodes);
	upstream_source_free(pool->upstream);
	event_free(pool->tick);
	event_free(pool->update);
	free(pool);
}

/* Each of these lists determines how parts of the pool are created. */
static void keep_mode(const struct pool *pool, struct settings *settings, json_t *unapplied)
{
	const struct settings *current = pool->settings;

	if (!settings->node_count != !current->node_count) {
		append_unapplied(unapplied,
				 "adding the first of \"nodes\", or removing the last, needs a restart; so do the "
				 "other changes to \"nodes\", \"auxiliary\" and \"upstream\"");
		memcpy(settings->nodes, current->nodes, sizeof settings->nodes);
		memcpy(settings->auxiliary, current->auxiliary, sizeof settings->auxiliary);
		memcpy(settings->upstream, current->upstream, sizeof settings->upstream);
		settings->node_count = current->node_count;
		settings->auxiliary_count = current->auxiliary_count;
		settings->upstream_count = current->upstream_count;
	}
	if (settings->listener_count && !pool->options.has_miners) {
		append_unapplied(unapplied, "a pool that started with an empty \"stratum\" needs a restart to listen");
		settings->listener_count = 0;
	}
}

static void reload_upstreams(struct pool *pool, const struct settings *settings)
{
	if (pool->upstream) {
		upstream_client_reload(upstream_source_get_client(pool->upstream), settings->upstream,
				       settings->upstream_count);
	} else if (settings->upstream_count) { /* the nodes' jobs keep their extranonce sizes */
		pool->upstream = upstream_source_create(pool->base, settings, pool->options.ledger,
							pool->options.has_miners, request_update, pool);
		scheduler_set_upstream(pool->scheduler, upstream_source_get_interface(pool->upstream));
	}
}

void pool_reload(struct pool *pool, struct settings *settings, const struct settings *loaded, json_t *unapplied)
{
	if (!settings->node_count != !pool->settings->node_count)
		loaded = pool->settings;
	keep_mode(pool, settings, unapplied);
	stratum_server_apply_settings(pool->stratum, settings, unapplied);
	reload_upstreams(pool, settings);
	node_source_reload_nodes(pool->nodes, settings, loaded, unapplied);
	if (!settings_have_same_peers(pool->settings, settings)) /* it is by index */
		memset(pool->is_node_lost, 0, sizeof pool->is_node_lost);
	pool->settings = settings;
	workers_apply_settings(pool->workers, settings);
	channel_manager_reload(pool->channels, settings);
	node_source_reload(pool->nodes, settings);
	auth_reload(pool->auth, settings);
}

void pool_request_update(struct pool *pool)
{
	request_update(pool);
}

/* Status. */

const char *pool_get_startup_error(const struct pool *pool)
{
	return node_source_get_startup_error(pool->nodes);
}

size_t pool_count_accepted_blocks(const struct pool *pool)
{
	return block_tracker_count_accepted(pool->blocks);
}

void pool_get_status(const struct pool *pool, struct pool_status *status)
{
	struct node_source_status nodes = node_source_get_status(pool->nodes);
	const struct job *job = job_table_get_current(pool->jobs);
	struct digest target;

	*status = (struct pool_status){.settings = pool->settings,
				       .start_time = pool->start_time,
				       .source = scheduler_get_source_type(pool->scheduler),
				       .error_message = nodes.error_message,
				       .network = nodes.network,
				       .height = nodes.template ? nodes.template->height : 0,
				       .transactions = nodes.template ? nodes.template->transaction_count : 0,
				       .reward = nodes.template ? nodes.template->reward : 0,
				       .hashes_per_second = workers_summarize(pool->workers, nullptr).hashes_per_second,
				       .job_time = scheduler_get_job_time(pool->scheduler),
				       .proposal = nodes.proposal,
				       .ledger_scan = nodes.ledger_scan,
				       .coinbase_count = nodes.job ? nodes.job->variant_count : 0,
				       .default_coinbase_index =
					       nodes.job ? job_select_variant(nodes.job, COINBASE_SIZE_DEFAULT) : 0,
				       .connection_count = stratum_server_get_connection_count(pool->stratum),
				       .authority_key = stratum_server_get_authority_key(pool->stratum),
				       .listener_count = pool->settings->listener_count,
				       .device_count = engine_get_device_count(pool->engine),
				       .has_upstream = pool->settings->upstream_count};
	if (status->has_upstream)
		upstream_source_get_status(pool->upstream, &status->upstream);
	if (job && target_from_nbits(&target, job->nbits))
		status->network_difficulty = target_to_difficulty(&target, job->algorithm->share_scale);
}

void pool_get_listener_status(const struct pool *pool, struct listener_status *status, size_t index)
{
	stratum_server_get_listener_status(pool->stratum, status, index);
}

void pool_get_device_status(const struct pool *pool, struct device_status *status, size_t index)
{
	engine_get_device_status(pool->engine, status, index);
}

void pool_get_node_status(const struct pool *pool, struct node_status *status, size_t index)
{
	*status = node_source_get_node_status(pool->nodes, index);
}

void pool_get_auxiliary_status(const struct pool *pool, struct auxiliary_status *status, size_t index)
{
	*status = node_source_get_auxiliary_status(pool->nodes, index);
}

void pool_get_aux_member_status(const struct pool *pool, struct aux_member_status *status, size_t chain_index,
				const struct script *member)
{
	*status = merged_mining_get_member_status(node_source_get_merged_mining(pool->nodes), chain_index, member);
}

void pool_get_upstream_status(const struct pool *pool, struct upstream_status *status, size_t index)
{
	upstream_client_get_status(upstream_source_get_client(pool->upstream), status, index);
}

struct workers *pool_get_workers(const struct pool *pool)
{
	return pool->workers;
}

struct ledger *pool_get_ledger(const struct pool *pool)
{
	return pool->options.ledger;
}

struct aux_chain_set *pool_get_aux_chains(const struct pool *pool)
{
	return merged_mining_get_chains(node_source_get_merged_mining(pool->nodes));
}

struct auth *pool_get_auth(const struct pool *pool)
{
	return pool->auth;
}

struct channel_manager *pool_get_channels(const struct pool *pool)
{
	return pool->channels;
}

const struct split_variant *pool_get_default_variant(const struct pool *pool)
{
	const struct job *job = node_source_get_status(pool->nodes).job;

	return job ? node_job_get_split(job, job_select_variant(job, COINBASE_SIZE_DEFAULT)) : nullptr;
}

void pool_get_coinbase_status(const struct pool *pool, struct coinbase_status *status, size_t index)
{
	const struct job *job = node_source_get_status(pool->nodes).job;
	const struct address *address =
		address_find(node_source_get_addresses(pool->nodes), pool->settings->payout.address);
	struct payee payee = {.script = address->script, .variant_index = (unsigned)index};
	const struct split_variant *variant = node_job_get_split(job, payee.variant_index);

	*status = (struct coinbase_status){.size_limit = job->variants[index].size_limit,
					   .size = job_get_coinbase_size(job, &payee),
					   .paid_count = variant ? variant->output_count : 1,
					   .omitted_count = variant ? variant->omitted_count : 0,
					   .is_default = index == job_select_variant(job, COINBASE_SIZE_DEFAULT),
					   .variant = variant};
}

bool pool_visit_outputs(const struct pool *pool, const char *address,
			void (*visit)(void *context, const struct output_status *output), void *context)
{
	const struct job *job = node_source_get_status(pool->nodes).job;

	if (!job)
		return false;
	const struct address *known = address_find(node_source_get_addresses(pool->nodes),
						   address ? address : pool->settings->payout.address);

	if (!known || known->state != ADDRESS_VALID ||
	    !template_check_payee(node_job_get_template(job), pool->settings->coin, known->text, &known->script,
				  &(struct error){}))
		return false;
	node_job_visit_outputs(job,
			       &(struct payee){.script = known->script,
					       .address = known->text,
					       .variant_index = job_select_variant(job, COINBASE_SIZE_DEFAULT)},
			       visit, context);
	return true;
}
