#include "pool/aux_chain.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/target.h"
#include "chain/block.h"
#include "hashes/sha256d/merkle.h"
#include "mining/workers.h"

/* `address` or fee_address in the settings. */
struct operator_address {
	struct address *address;
	struct address_waiter waiter;
	const struct aux_chain_params *params;
};

struct aux_chain {
	const struct auxiliary_settings *settings;
	const struct aux_chain_params *params;
	struct aux_node *node;
	struct payout_chain *payouts;
	struct tracked_chain *tracked;
	struct proposer *proposer;
	struct ledger_scan *scan;
	struct operator_address payout, fee;

	struct aux_block *block; /* or NULL */
	double block_time;       /* monotonic */
	bool is_block_outdated, is_block_offered, is_suspended;
	struct error error;
	uint64_t address_revision; /* when payees_changed was last called */
};

/* Blocks */

struct aux_block *aux_block_ref(struct aux_block *block)
{
	block->reference_count++;
	return block;
}

void aux_block_unref(struct aux_block *block)
{
	if (!block || --block->reference_count)
		return;
	template_unref(block->source.template);
	job_unref(block->job);
	member_unref(block->operator_member);
	member_unref(block->operator_payee);
	free(block);
}

/* Returns the ID of the block that pays `member`, and sets its `header` and its bound `payee`. */
static struct digest build_header(struct header *header, struct payee *payee, const struct aux_block *block,
				  const struct member *member)
{
	struct share share = {
		.job = block->job, .payee = payee, .version = block->source.version, .ntime = block->job->ntime};
	struct digest id;

	*payee = (struct payee){.script = member->script, .address = member->address};
	job_bind_payee(block->job, payee, SIZE_MAX, 1);
	shares_build_headers(header, &(struct share *){&share}, 1);
	store_le32(header->bytes + HEADER_NBITS, block->source.nbits);
	sha256d(&id, header, sizeof *header);
	return block->source.is_built_by_node ? block->source.block_id : id;
}

struct digest aux_block_compute_id(const struct aux_block *block, const struct member *payee)
{
	return block->pays_finder && payee ? build_header(&(struct header){}, &(struct payee){}, block, payee)
					   : block->id;
}

void aux_block_visit_outputs(const struct aux_block *block,
			     void (*visit)(void *context, const struct output_status *output), void *context)
{
	const struct member *payee = block->operator_payee;

	node_job_visit_outputs(block->job, &(struct payee){.script = payee->script, .address = payee->address}, visit,
			       context);
}

static void set_payment_member(struct payment *payment, const char *address, const struct script *script)
{
	snprintf(payment->address, sizeof payment->address, "%s", address);
	payment->script = *script;
}

/* found->payments[0] has the finder's output. If that pays the operator for another member, the operator owes it. */
static void record_finder(struct found_block *found, const struct aux_block *block, const struct payee *finder,
			  bool is_finder_paid)
{
	const struct member *operator = block->operator_member;
	struct payment *output = found->payments;

	memcpy(output->aux_address, output->address, sizeof output->aux_address);
	output->aux_script = output->script;
	set_payment_member(output, finder->address, &finder->script);
	if (is_finder_paid || script_equal(&finder->script, &operator->script))
		return;
	struct payment debt = {.carried = output->amount};

	set_payment_member(&debt, finder->address, &finder->script);
	set_payment_member(output, operator->address, &operator->script);
	output->carried = output->plain_carried = -output->amount;
	found->payments = resize_array(found->payments, found->payment_count + 1, sizeof *found->payments);
	found->payments[found->payment_count++] = debt;
}

static bool is_parent_version_allowed(const struct aux_block *block, const struct header *parent)
{
	const struct auxpow_profile *profile = &block->chain->settings->coin->auxpow;
	uint32_t version = load_le32(parent->bytes + HEADER_VERSION);

	return !profile->chain_id || (!(version & profile->forbidden_parent_bits) &&
				      (version & profile->chain_id_mask) >> AUXPOW_CHAIN_ID_SHIFT != profile->chain_id);
}

void aux_block_submit(const struct aux_block *block, const struct member *payee, const struct solution *solution,
		      const struct bytes *proof)
{
	struct aux_chain *chain = block->chain;
	const struct template *template = node_job_get_template(block->job);
	const struct template *latest = aux_node_get_template(chain->node)->template; /* NULL after a reload */
	bool is_finder_paid = block->pays_finder && payee;
	struct header header;
	struct payee bound_payee;
	struct digest id = build_header(&header, &bound_payee, block, is_finder_paid ? payee : block->operator_payee);

	if ((latest && latest->height > template->height) || !is_parent_version_allowed(block, solution->header) ||
	    !chain_needs_block(chain->tracked, &id, &template->prevhash))
		return;
	uint8_t coinbase[COINBASE_MAX];
	size_t size = (size_t)(job_write_coinbase(block->job, coinbase, &bound_payee, (uint8_t[1]){}) - coinbase);
	struct found_block found =
		node_job_describe_block(block->job, &bound_payee, &id, solution->share->worker->name);

	found.difficulty = target_to_difficulty(&block->source.target, template->algorithm->share_scale);
	if (block->source.is_built_by_node) {
		char *proof_hex = bytes_to_hex(proof);

		found.params = format_string("[\"%s\",\"%s\"]", digest_format(&id).text, proof_hex);
		free(proof_hex);
	} else {
		found.params = block_serialize_auxpow_hex("[\"", template, &header, proof, coinbase, size, "\"]");
		sha256d(&found.coinbase_txid, coinbase, size);
	}
	if (block->job->has_payee)
		record_finder(&found, block, solution->share->payee, is_finder_paid);
	chain_submit_block(chain->tracked, &found);
	aux_chain_invalidate_block(chain); /* if this one is rejected, its ID cannot be submitted again */
}

/* Updates */

bool aux_chain_can_check_payee(const struct aux_chain *chain, const struct address *address)
{
	return address->state == ADDRESS_INVALID ||
	       (address->state == ADDRESS_VALID && aux_node_get_template(chain->node)->template);
}

bool aux_chain_check_payee(struct aux_chain *chain, const struct address *address, struct error *error)
{
	const struct aux_template *source = aux_node_get_template(chain->node);

	if (address->state != ADDRESS_VALID)
		return fail(error, "is not a %s address; check it for a typing error", chain->settings->name);
	return template_check_payee(source->is_built_by_node ? nullptr : source->template, chain->settings->coin,
				    address->text, &address->script, error) &&
	       (address == chain->payout.address || address == chain->fee.address ||
		proposer_check_script(chain->proposer, &address->script, error));
}

/* `error` stays empty if the node has yet to answer. */
static bool check_operator_address(struct aux_chain *chain, const struct address *address, struct error *error)
{
	return address_check_lookup(address, error) && aux_chain_can_check_payee(chain, address) &&
	       (aux_chain_check_payee(chain, address, error) ||
		fail(error, "under \"auxiliary\", %s %s", address->text, error->text));
}

/* A test network's blocks would otherwise leave balances that real coins pay. */
static bool check_network(const struct aux_chain *chain, const char *parent_network, struct error *error)
{
	const char *network = aux_node_get_network(chain->node);

	return (strcmp(network, "main") == 0) == (strcmp(parent_network, "main") == 0) ||
	       fail(error,
		    "the node at %s is on the network \"%s\" and the pool on \"%s\"; use both or neither on \"main\"",
		    rpc_get_url(aux_node_get_rpc(chain->node)), network, parent_network);
}

/* A restarted node has forgotten the blocks that it built, so those are not mined through an outage. */
static bool is_template_usable(const struct aux_chain *chain, const struct settings *settings)
{
	const struct aux_template *source = aux_node_get_template(chain->node);
	const struct health *health = aux_node_get_health(chain->node);

	return source->template &&
	       (health->state == HEALTH_OK ||
		(health->state != HEALTH_INCOMPATIBLE && !source->is_built_by_node &&
		 get_monotonic_time() < health->changed_monotonic_time + settings->limits.no_work_seconds));
}

static bool is_block_current(const struct aux_chain *chain)
{
	const struct aux_block *block = chain->block;

	return block && !chain->is_block_outdated &&
	       block->source.template == aux_node_get_template(chain->node)->template &&
	       !node_job_has_old_balances(block->job) &&
	       !(get_monotonic_time() > chain->block_time + SPLIT_RENEWAL_SECONDS &&
		 node_job_has_old_window(block->job));
}

static bool renew_block(struct aux_chain *chain, const struct node_job_params *parent, struct error *error)
{
	const struct aux_template *source = aux_node_get_template(chain->node);
	const struct address *payout = chain->payout.address;
	struct node_job_params params = *parent;

	/* The AuxPoW can take all the space that a full template leaves, and the coinbase may be of any size. */
	struct template *reduced = template_free_space(source->template, COINBASE_MAX);

	params.template = reduced ? reduced : source->template;
	params.coin = chain->settings->coin;
	params.chain = chain->tracked;
	params.extranonce1_size = params.extranonce2_size = 0;
	params.salt = arc4random();
	params.aux_work = nullptr;
	params.auxiliary = &(struct auxiliary_params){chain->settings->name, parent->template,
						      source->is_built_by_node ? payout : chain->fee.address,
						      source->is_built_by_node};
	aux_addresses_set_operator(&chain->payouts->addresses, payout->text, &payout->script);
	struct job *job = node_job_create(&params, error);

	template_unref(reduced);
	aux_block_unref(chain->block);
	chain->block = nullptr;
	if (!job)
		return false;
	struct aux_block *block = chain->block = allocate_array(1, sizeof *block);

	*block = (struct aux_block){
		1,
		chain,
		*source,
		job,
		.operator_member = member_create(parent->payout_address->text, &parent->payout_address->script),
		.operator_payee = member_ref(chain->payouts->addresses.operator_payee),
		.pays_finder = job->has_payee && !source->is_built_by_node};
	template_ref(source->template);
	block->id = build_header(&(struct header){}, &(struct payee){}, block, block->operator_payee);
	chain->block_time = get_monotonic_time();
	chain->is_block_outdated = false;
	return true;
}

static bool prepare_block(struct aux_chain *chain, const struct node_job_params *parent, const char *network,
			  struct error *error)
{
	const struct aux_template *source = aux_node_get_template(chain->node);
	const struct proposal_status *proposal = proposer_get_status(chain->proposer);
	struct rpc *rpc = aux_node_get_rpc(chain->node);
	bool has_own_coinbase = !source->is_built_by_node;

	if (!is_template_usable(chain, parent->settings) || !check_network(chain, network, error) ||
	    !check_operator_address(chain, chain->payout.address, error) ||
	    !check_operator_address(chain, chain->fee.address, error))
		return false;
	bool can_ask_node = has_own_coinbase && aux_node_get_health(chain->node)->state == HEALTH_OK;

	if (can_ask_node)
		ledger_scan_set_tip(
			chain->scan, rpc,
			&(struct chain_checkpoint){source->template->height - 1, .id = source->template->prevhash},
			&chain->payout.address->script);
	/* The new tip may have orphaned a block, and so changed balances. */
	if (!chain_is_verifying_tip(chain->tracked) && !is_block_current(chain) && !renew_block(chain, parent, error))
		return false;
	if (can_ask_node && chain->block)
		proposer_set_job(chain->proposer, chain->block->job, node_job_get_template(chain->block->job), rpc,
				 &chain->payout.address->script);
	if (proposal->state == PROPOSAL_FAILED)
		return fail(error, "%s", proposal->reason);
	return chain->block && (!has_own_coinbase || proposal->state != PROPOSAL_PENDING);
}

struct aux_block *aux_chain_update(struct aux_chain *chain, const struct node_job_params *parent, const char *network)
{
	struct error error = {};

	chain->is_block_offered = prepare_block(chain, parent, network, &error);
	if (*error.text && strcmp(error.text, chain->error.text) != 0)
		log_error("%s is not being mined: %s", chain->settings->name, error.text);
	chain->error = error;
	if (chain->address_revision != chain->payouts->addresses.revision)
		chain->params->payees_changed(chain->params->context);
	chain->address_revision = chain->payouts->addresses.revision;
	return chain->is_block_offered ? chain->block : nullptr;
}

void aux_chain_invalidate_block(struct aux_chain *chain)
{
	chain->is_block_outdated = true;
	chain->params->changed(chain->params->context);
}

static void handle_node_change(void *context)
{
	struct aux_chain *chain = context;
	const struct template *template = aux_node_get_template(chain->node)->template;

	if (template)
		chain_set_tip(chain->tracked, aux_node_get_rpc(chain->node), &template->prevhash, template->height - 1);
	chain->params->changed(chain->params->context);
}

static void handle_proposal(void *context, const struct rpc *)
{
	const struct aux_chain *chain = context;

	if (proposer_has_rejected_script(chain->proposer))
		chain->params->payees_changed(chain->params->context);
	chain->params->changed(chain->params->context);
}

/* Life cycle */

static void handle_address_resolved(struct address_waiter *waiter)
{
	const struct aux_chain_params *params = CONTAINER_OF(waiter, struct operator_address, waiter)->params;

	params->changed(params->context);
}

static void resolve_address(const struct aux_chain *chain, struct operator_address *configured, const char *text)
{
	*configured = (struct operator_address){address_acquire(aux_node_get_addresses(chain->node), text),
						.waiter.resolved = handle_address_resolved, chain->params};
	if (configured->address->state == ADDRESS_UNKNOWN)
		address_wait(configured->address, &configured->waiter);
}

/* Work from before the chain was mined earns its rewards too, so an address must outweigh that as well. */
static void count_earlier_work(const struct aux_chain *chain)
{
	size_t weight_count;
	struct payee_weight *weights =
		window_compute_weights(payouts_get_window(ledger_get_payouts(chain->params->ledger)), &weight_count);

	aux_addresses_cover_work(&chain->payouts->addresses, weights, weight_count);
	free(weights);
}

struct aux_chain *aux_chain_create(const struct auxiliary_settings *settings, const struct aux_chain_params *params,
				   struct error *error)
{
	struct aux_chain *chain = allocate_array(1, sizeof *chain);
	struct aux_node *node = aux_node_create(params->base, settings, handle_node_change, chain, error);

	if (!node) {
		free(chain);
		return nullptr;
	}
	*chain = (struct aux_chain){
		.settings = settings,
		.params = params,
		.node = node,
		.payouts = payouts_get_chain(ledger_get_payouts(params->ledger), settings->name),
		.tracked = block_tracker_add_chain(params->blocks,
						   &(struct chain_params){.name = settings->name,
									  .coin = settings->coin,
									  .maturity = settings->maturity,
									  .nodes = {aux_node_get_rpc(node)},
									  .node_count = 1}),
		.proposer = proposer_create(params->base, settings->coin, params->events, handle_proposal, chain),
		.scan = ledger_scan_create_auxiliary(params->ledger, settings, params->changed, params->context)};
	resolve_address(chain, &chain->payout, settings->address);
	resolve_address(chain, &chain->fee, settings->fee_address);
	count_earlier_work(chain);
	return chain;
}

static void replace_address(const struct aux_chain *chain, struct operator_address *configured, const char *text)
{
	struct address *previous = configured->address;

	if (previous->state == ADDRESS_UNKNOWN)
		address_cancel_wait(&configured->waiter);
	resolve_address(chain, configured, text);
	address_release(previous);
}

bool aux_chain_reload(struct aux_chain *chain, const struct auxiliary_settings *settings, struct error *error)
{
	if (!chain->is_suspended && auxiliary_settings_equal(chain->settings, settings))
		return true;
	if (!aux_node_connect(chain->node, settings, error))
		return false;
	if (chain->is_suspended)
		count_earlier_work(chain);
	chain->settings = settings;
	chain->is_suspended = false;
	chain_set_nodes(chain->tracked, (struct rpc *[]){aux_node_get_rpc(chain->node)}, 1, settings->maturity);
	replace_address(chain, &chain->payout, settings->address);
	replace_address(chain, &chain->fee, settings->fee_address);
	aux_chain_invalidate_block(chain);
	return true;
}

void aux_chain_suspend(struct aux_chain *chain)
{
	chain->is_suspended = true;
	aux_node_disconnect(chain->node);
}

void aux_chain_free(struct aux_chain *chain)
{
	if (!chain)
		return;
	proposer_free(chain->proposer);
	ledger_scan_free(chain->scan);
	aux_block_unref(chain->block);
	aux_node_free(chain->node);
	free(chain);
}

const struct auxiliary_settings *aux_chain_get_settings(const struct aux_chain *chain)
{
	return chain->settings;
}

struct aux_node *aux_chain_get_node(const struct aux_chain *chain)
{
	return chain->node;
}

struct payout_chain *aux_chain_get_payouts(const struct aux_chain *chain)
{
	return chain->payouts;
}

struct aux_chain_status aux_chain_get_status(const struct aux_chain *chain)
{
	struct aux_chain_status status = {chain->error.text, chain->is_block_offered ? chain->block : nullptr,
					  *proposer_get_status(chain->proposer), ledger_scan_get_status(chain->scan)};

	if (aux_node_get_template(chain->node)->is_built_by_node) {
		status.proposal.state = PROPOSAL_UNPROVEN;
		status.proposal.reason = "the node builds the block itself, with createauxblock";
	}
	return status;
}
