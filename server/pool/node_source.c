#include "pool/node_source.h"

#include "base/amount.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/target.h"

#include "mining/job_table.h"
#include "node/failover.h"
#include "node/submission.h"

enum { JOB_RENEWAL_SECONDS = 40 }; /* some firmware disconnects after 90 s without a job */

/* payout.address or payout.fee_address. */
struct configured_address {
	struct address *address; /* NULL in a pool without nodes */
	struct address_waiter waiter;
	struct node_source *source;
};

struct node_source {
	struct work_source interface;
	struct node_source_params params;
	const struct coin *coin; /* from the first settings, which outlive every job */
	struct failover *nodes;
	struct address_cache *addresses;
	struct configured_address payout, fee;
	struct tracked_chain *chain;
	struct merged_mining *merged;
	struct proposer *proposer;
	struct ledger_scan *scan;

	enum source_state state;
	struct error error; /* why it is not ready; may be empty */
	bool is_starting;

	struct template *template;
	struct job *job;
	double job_time; /* monotonic */
	bool is_job_outdated;
	uint32_t next_salt;
};

bool node_source_check_payee(struct node_source *source, const struct address *address, struct error *error)
{
	if (address->state != ADDRESS_VALID)
		return fail(error, "%s is not a valid %s address on the %s network; check it for a typing error",
			    address->text, source->coin->name, failover_get_network(source->nodes));
	bool is_in_every_proposal = address == source->payout.address || address == source->fee.address;

	return (template_check_payee(source->template, source->coin, address->text, &address->script, error) &&
		(is_in_every_proposal || proposer_check_script(source->proposer, &address->script, error))) ||
	       fail(error, "%s %s", address->text, error->text);
}

static enum source_state apply_template(struct node_source *source, struct node *node, struct error *error)
{
	struct template *template = template_ref(node_get_template(node));

	source->is_job_outdated |= template != source->template;
	template_unref(source->template);
	source->template = template;
	if (!*failover_get_network(source->nodes) &&
	    !ledger_bind_network(source->params.ledger, node_get_network(node), error))
		return SOURCE_MISCONFIGURED;
	failover_set_network(source->nodes, node_get_network(node));
	chain_set_tip(source->chain, node_get_rpc(node), &template->prevhash, template->height - 1);
	address_cache_set_node(source->addresses, node_get_rpc(node));
	if (source->payout.address->state == ADDRESS_UNKNOWN || source->fee.address->state == ADDRESS_UNKNOWN)
		return address_check_lookup(source->payout.address, error) &&
				       address_check_lookup(source->fee.address, error)
			       ? SOURCE_PENDING
			       : SOURCE_INVALID;
	if (!node_source_check_payee(source, source->payout.address, error))
		error_set(error, "the payout address: %s", error->text);
	else if (!node_source_check_payee(source, source->fee.address, error))
		error_set(error, "the fee address: %s", error->text);
	else
		return SOURCE_READY;
	return SOURCE_MISCONFIGURED;
}

static bool is_job_current(const struct node_source *source, double now)
{
	const struct job *job = source->job;

	return job && !source->is_job_outdated && now < source->job_time + JOB_RENEWAL_SECONDS &&
	       node_job_get_aux_work(job) == merged_mining_get_work(source->merged) &&
	       !node_job_has_old_balances(job) &&
	       !(now > source->job_time + SPLIT_RENEWAL_SECONDS && node_job_has_old_window(job)) &&
	       !(job_was_broadcast(job) && (job_is_stale(job) || job_needs_renewal(job)));
}

static enum source_state renew_job(struct node_source *source, struct error *error)
{
	double now = get_monotonic_time();

	block_tracker_update_ledger(source->params.blocks); /* the split needs every found block's balances */
	struct node_job_params params = {.settings = source->params.settings,
					 .template = source->template,
					 .payout_address = source->payout.address,
					 .fee_address = source->fee.address,
					 .ledger = source->params.ledger,
					 .coin = source->coin,
					 .chain = source->chain};

	/* The first job on a tip keeps the auxiliary blocks that it finds, so that their splits do not delay it. */
	if (!source->job || digest_equal(&source->job->prevhash, &source->template->prevhash))
		merged_mining_update(source->merged, &params, failover_get_network(source->nodes));
	if (is_job_current(source, now))
		return SOURCE_READY;
	params.salt = source->next_salt++;
	params.aux_work = merged_mining_get_work(source->merged);

	/* A later change of the extranonce sizes would disconnect most miners. */
	if (!upstream_source_get_extranonce_sizes(source->params.upstream, &params.extranonce1_size,
						  &params.extranonce2_size))
		return SOURCE_PENDING;

	struct job *job = node_job_create(&params, error);

	if (!job)
		return SOURCE_INVALID;
	if (proposer_has_rejected_rolling(source->proposer))
		job->version_mask = 0;
	job_unref(source->job);
	source->job = job;
	source->job_time = now;
	source->is_job_outdated = false;
	return SOURCE_READY;
}

static enum source_state propose_job(struct node_source *source, struct node *node, struct error *error)
{
	const struct proposal_status *proposal = proposer_get_status(source->proposer);

	proposer_set_job(source->proposer, source->job, node_job_get_template(source->job), node_get_rpc(node),
			 &source->payout.address->script);
	if (failover_is_active_node_suspect(source->nodes)) {
		error_set(error, "%s",
			  proposal->state == PROPOSAL_FAILED ? proposal->reason
							     : "the only usable node has given invalid work before");
		return SOURCE_INVALID;
	}
	if (proposal->state == PROPOSAL_FAILED)
		return SOURCE_RECOVERING;
	return proposal->state == PROPOSAL_PENDING ? SOURCE_PENDING : SOURCE_READY;
}

static enum source_state prepare_job(struct node_source *source, bool is_active, struct error *error)
{
	struct node *node = failover_get_active_node(source->nodes);

	if (!node) {
		address_cache_set_node(source->addresses, nullptr);
		if (is_active) /* from the last template: a block is spooled until a node returns */
			renew_job(source, error);
		error_set(error, "%s",
			  failover_get_node_count(source->nodes) ? failover_get_node_error(source->nodes, 0) : "");
		return SOURCE_UNAVAILABLE;
	}
	enum source_state state = apply_template(source, node, error);

	if (state != SOURCE_READY)
		return state;
	ledger_scan_set_tip(source->scan, node_get_rpc(node),
			    &(struct chain_checkpoint){source->template->height - 1, .id = source->template->prevhash},
			    &source->payout.address->script);
	if (chain_is_verifying_tip(source->chain)) /* the new tip may have orphaned a block, and so changed balances */
		return SOURCE_PENDING;
	state = renew_job(source, error);
	return state == SOURCE_READY ? propose_job(source, node, error) : state;
}

static enum source_state update_state(struct work_source *interface, bool is_active)
{
	struct node_source *source = CONTAINER_OF(interface, struct node_source, interface);
	struct error error = {};

	source->state = prepare_job(source, is_active, &error);
	bool is_new_error = *error.text && strcmp(error.text, source->error.text) != 0;
	bool is_logged_elsewhere =
		source->state == SOURCE_UNAVAILABLE || proposer_get_status(source->proposer)->state == PROPOSAL_FAILED;

	source->error = error;
	if (is_new_error && !is_logged_elsewhere && !node_source_get_startup_error(source))
		log_error("%s", error.text);
	return source->state;
}

static struct job *get_job(struct work_source *interface, bool *is_clean, bool)
{
	struct job *job = CONTAINER_OF(interface, struct node_source, interface)->job;

	*is_clean = false; /* the scheduler detects a new prevhash */
	return job && !job_was_broadcast(job) ? job_ref(job) : nullptr;
}

static void handle_address_resolved(struct address_waiter *waiter)
{
	const struct node_source_params *params =
		&CONTAINER_OF(waiter, struct configured_address, waiter)->source->params;

	params->changed(params->context);
}

static void handle_proposal(void *context, const struct rpc *deciding_node)
{
	struct node_source *source = context;

	source->is_job_outdated |= proposer_has_rejected_rolling(source->proposer) && source->job->version_mask;
	if (proposer_has_rejected_script(source->proposer))
		source->params.payees_changed(source->params.context);
	if (deciding_node)
		failover_set_suspect(source->nodes, deciding_node,
				     proposer_get_status(source->proposer)->state == PROPOSAL_FAILED);
	source->params.changed(source->params.context);
}

/* A node parks a block that misses its real-time target, but accepts the same block once that target has eased. */
static bool is_block_premature(void *context, const struct rpc *rpc, const struct header *header)
{
	const struct node_source *source = context;

	for (size_t i = 0; i < failover_get_node_count(source->nodes); i++) {
		struct node *node = failover_get_node(source->nodes, i);
		const struct template *template = node_get_template(node);
		struct digest digest;

		if (node_get_rpc(node) != rpc || node_get_health(node)->state != HEALTH_OK ||
		    meets_target(&template->target, &template->real_time_target) ||
		    memcmp(header->bytes + HEADER_PREVHASH, &template->prevhash, sizeof template->prevhash) != 0)
			continue;
		template->algorithm->compute_reference(template->algorithm, &digest, header);
		if (meets_target(&digest, &template->real_time_target))
			return false;
		node_refresh(node);
		return true;
	}
	return false;
}

static void resolve_address(struct node_source *source, struct configured_address *configured, const char *text)
{
	*configured = (struct configured_address){.address = address_acquire(source->addresses, text),
						  .waiter.resolved = handle_address_resolved,
						  .source = source};
	address_wait(configured->address, &configured->waiter);
}

static void set_nodes_silent(struct node_source *source, bool is_silent)
{
	for (size_t i = 0; i < failover_get_node_count(source->nodes); i++)
		node_get_health(failover_get_node(source->nodes, i))->silent = is_silent;
}

struct node_source *node_source_create(const struct node_source_params *params, struct error *error)
{
	const struct settings *settings = params->settings;
	struct failover *nodes = failover_create(params->base, settings, params->changed, params->context, error);

	if (!nodes)
		return nullptr;
	struct node_source *source = allocate_array(1, sizeof *source);
	struct chain_params chain = {.name = settings->coin->name,
				     .coin = settings->coin,
				     .maturity = settings->coin->maturity,
				     .filter = {is_block_premature, source},
				     .node_count = settings->node_count};

	for (size_t i = 0; i < settings->node_count; i++)
		chain.nodes[i] = node_get_rpc(failover_get_node(nodes, i));
	*source = (struct node_source){
		.interface = {SOURCE_NODE, update_state, get_job},
		.params = *params,
		.coin = settings->coin,
		.nodes = nodes,
		.addresses = address_cache_create(),
		.chain = block_tracker_add_chain(params->blocks, &chain),
		.proposer = proposer_create(params->base, settings->coin, params->events, handle_proposal, source),
		.scan = ledger_scan_create(params->ledger, params->changed, params->context),
		.state = SOURCE_PENDING,
		.is_starting = true,
		.next_salt = arc4random()};
	set_nodes_silent(source, params->fail_fast);
	if (settings->node_count) {
		resolve_address(source, &source->payout, settings->payout.address);
		resolve_address(source, &source->fee, settings->payout.fee_address);
	}
	source->merged = merged_mining_create(settings,
					      &(struct aux_chain_params){params->base, params->ledger, params->blocks,
									 params->events, params->context,
									 params->changed, params->payees_changed},
					      error);
	if (source->merged)
		return source;
	node_source_free(source);
	return nullptr;
}

void node_source_free(struct node_source *source)
{
	if (!source)
		return;
	proposer_free(source->proposer);
	ledger_scan_free(source->scan);
	job_unref(source->job);
	template_unref(source->template);
	merged_mining_free(source->merged);
	address_cache_free(source->addresses);
	failover_free(source->nodes);
	free(source);
}

struct work_source *node_source_get_interface(struct node_source *source)
{
	return &source->interface;
}

void node_source_reload_nodes(struct node_source *source, struct settings *settings, const struct settings *loaded,
			      json_t *unapplied)
{
	const struct settings *previous = source->params.settings;
	struct rpc *rpcs[NODES_MAX];
	struct error error;

	if (!failover_reload(source->nodes, settings, &error)) {
		append_unapplied(unapplied, "\"nodes\" is unchanged: %s", error.text);
		memcpy(settings->nodes, previous->nodes, sizeof settings->nodes);
		settings->node_count = previous->node_count;
	}
	for (size_t i = 0; i < settings->node_count; i++)
		rpcs[i] = node_get_rpc(failover_get_node(source->nodes, i));
	chain_set_nodes(source->chain, rpcs, settings->node_count, source->coin->maturity);
	merged_mining_reload(source->merged, settings, loaded, unapplied);
}

void node_source_reload(struct node_source *source, const struct settings *settings)
{
	source->params.settings = settings;
	merged_mining_invalidate(source->merged);
	node_source_invalidate_job(source);
}

void node_source_invalidate_job(struct node_source *source)
{
	source->is_job_outdated = true;
	source->params.changed(source->params.context);
}

void node_source_refresh(struct node_source *source)
{
	for (size_t i = 0; i < failover_get_node_count(source->nodes); i++) {
		struct node *node = failover_get_node(source->nodes, i);

		if (node_get_health(node)->state == HEALTH_OK)
			node_refresh(node);
	}
	merged_mining_refresh(source->merged);
}

static bool have_all_nodes_failed(const struct failover *nodes)
{
	for (size_t i = 0; i < failover_get_node_count(nodes); i++)
		if (node_get_health(failover_get_node(nodes, i))->state < HEALTH_UNREACHABLE)
			return false;
	return true;
}

const char *node_source_get_startup_error(const struct node_source *source)
{
	bool is_fatal =
		source->state == SOURCE_MISCONFIGURED ||
		(source->params.fail_fast && (source->state == SOURCE_INVALID || have_all_nodes_failed(source->nodes)));

	return source->is_starting && is_fatal && *source->error.text ? source->error.text : nullptr;
}

/* A balance is paid only by a PPLNS block. */
static void warn_of_unpaid_balances(const struct node_source *source)
{
	if (source->params.settings->payout.mode != PAYOUT_SOLO)
		return;
	struct outstanding_balances balances = payouts_get_outstanding(ledger_get_payouts(source->params.ledger));

	if (balances.member_count)
		log_warning("payout.mode is \"solo\", so the %s %s that is owed to %zu address%s is not paid until it "
			    "is \"pplns\" again",
			    amount_format(balances.total, source->coin->decimals).text, source->coin->ticker,
			    balances.member_count, balances.member_count == 1 ? "" : "es");
}

void node_source_end_startup(struct node_source *source)
{
	if (source->is_starting)
		warn_of_unpaid_balances(source);
	source->is_starting = false;
	set_nodes_silent(source, false);
}

struct address_cache *node_source_get_addresses(const struct node_source *source)
{
	return source->addresses;
}

struct merged_mining *node_source_get_merged_mining(const struct node_source *source)
{
	return source->merged;
}

bool node_source_has_active_node(const struct node_source *source)
{
	return failover_get_active_node(source->nodes);
}

struct node_source_status node_source_get_status(const struct node_source *source)
{
	return (struct node_source_status){.error_message = source->error.text,
					   .network = failover_get_network(source->nodes),
					   .template = source->job && !source->is_job_outdated
							       ? node_job_get_template(source->job)
							       : source->template,
					   .job = source->job,
					   .proposal = *proposer_get_status(source->proposer),
					   .ledger_scan = ledger_scan_get_status(source->scan)};
}

static struct node_status make_node_status(const struct rpc *rpc, const struct health *health,
					   const char *error_message)
{
	return (struct node_status){.url = rpc_get_url(rpc),
				    .healthy = health->state == HEALTH_OK && !*error_message,
				    .state = health->state == HEALTH_OK && *error_message ? HEALTH_INCOMPATIBLE
											  : health->state,
				    .error_message = error_message,
				    .since = health_get_change_time(health),
				    .silent_seconds = health->answered_monotonic_time > 0
							      ? get_monotonic_time() - health->answered_monotonic_time
							      : 0};
}

struct node_status node_source_get_node_status(const struct node_source *source, size_t index)
{
	struct node *node = failover_get_node(source->nodes, index);
	struct node_status status = make_node_status(node_get_rpc(node), node_get_health(node),
						     failover_get_node_error(source->nodes, index));

	status.methods = node_get_method_report(node);
	status.in_use = node == failover_get_active_node(source->nodes);
	status.chain = node_get_chain(node);
	status.agreement = failover_get_agreement(source->nodes, index);
	status.template = node_get_template(node);
	status.height = node_get_template(node) ? node_get_template(node)->height : 0;
	return status;
}

struct auxiliary_status node_source_get_auxiliary_status(const struct node_source *source, size_t index)
{
	const struct auxiliary_settings *settings = &source->params.settings->auxiliary[index];
	const struct aux_node *node = aux_chain_get_node(merged_mining_get_chains(source->merged)->chains[index]);
	struct node *template_node = aux_node_get_template_node(node);
	struct aux_chain_status chain = merged_mining_get_status(source->merged, index);
	const struct health *health = aux_node_get_health(node);
	struct auxiliary_status status = {
		.name = settings->name,
		.address = settings->address,
		.coin = settings->coin,
		.node = make_node_status(aux_node_get_rpc(node), health,
					 *health->error.text ? health->error.text : chain.error_message),
		.uses_createauxblock = !template_node,
		.proposal = chain.proposal,
		.ledger_scan = chain.ledger_scan,
		.block = chain.block};

	status.is_pending = health->state == HEALTH_UNKNOWN ||
			    (status.node.healthy && source->job &&
			     (!chain.block || (template_node && chain.ledger_scan.state == LEDGER_SCAN_PENDING)));
	status.node.methods = aux_node_get_method_report(node);
	status.node.agreement = AGREEMENT_SAME;
	if (template_node) {
		status.node.chain = node_get_chain(template_node);
		status.node.template = node_get_template(template_node);
	}
	if (chain.block) {
		const struct template *template = node_job_get_template(chain.block->job);

		status.node.in_use = true;
		status.node.height = template->height;
		status.variant = node_job_get_split(chain.block->job, 0);
		status.reward = template->reward;
		status.difficulty = target_to_difficulty(&chain.block->source.target, template->algorithm->share_scale);
	}
	return status;
}
