#include "node/aux_node.h"

#include <stdio.h>

#include "base/target.h"
#include "base/timer.h"
#include "node/template_fetch.h"

constexpr double POLL_SECONDS = 0.5; /* cheap, because a node caches its block until the tip or the mempool changes */

struct aux_node {
	const struct auxiliary_settings *settings;
	struct rpc *rpc;
	struct rpc **rpcs; /* with those of earlier settings, which a block may still be submitted to */
	size_t rpc_count;
	struct address_cache *addresses;
	struct node *template_node; /* NULL once createauxblock has replaced it */
	char network[32];
	struct aux_template current;
	void (*changed)(void *context);
	void *context;

	/* The calls that struct node does not make. */
	struct event *timer;
	struct rpc_call *call;
	struct method_probe *probe;
	struct health health;
	bool is_probing, lacks_templates, has_looked_for_templates;
};

/* A profile's chain_id is 0 if it is unknown. */
static bool needs_createauxblock(const struct coin *coin)
{
	return !coin->auxpow.chain_id || coin->auxpow.bits_from_createauxblock;
}

static uint32_t make_merged_version(const struct coin *coin, uint32_t version, uint32_t chain_id)
{
	uint32_t id_bits = chain_id << AUXPOW_CHAIN_ID_SHIFT;
	uint32_t id_mask = coin->auxpow.chain_id            ? coin->auxpow.chain_id_mask
			   : (version & id_bits) == id_bits ? id_bits /* the node has placed the id itself */
							    : UINT32_MAX << AUXPOW_CHAIN_ID_SHIFT;

	return (version & ~id_mask) | id_bits | coin->auxpow_version_bit;
}

/* `merged` has the target, and `template` the rest. */
static void set_template(struct aux_node *node, struct template *template, const struct template *merged,
			 uint32_t chain_id)
{
	template_ref(template);
	template_unref(node->current.template);
	node->current = (struct aux_template){
		template,      chain_id,       make_merged_version(node->settings->coin, template->version, chain_id),
		merged->nbits, merged->target, .is_built_by_node = !node->template_node};
}

/* Returns NULL if `json` is not a createauxblock result. */
static struct template *parse_block(struct digest *id, uint32_t *chain_id, json_t *json, const struct coin *coin)
{
	const char *hash, *prevhash, *bits;
	json_int_t id_number, height, reward;

	if (json_unpack(json, "{ss ss ss sI sI sI}", "hash", &hash, "previousblockhash", &prevhash, "bits", &bits,
			"chainid", &id_number, "height", &height, "coinbasevalue", &reward) != 0 ||
	    !digest_parse(id, hash))
		return nullptr;
	json_t *fields = check_allocation(json_pack("{ss ss sI sI si sI s[]}", "previousblockhash", prevhash, "bits",
						    bits, "height", height, "coinbasevalue", reward, "version", 0,
						    "curtime", (json_int_t)get_wall_time(), "transactions"));
	struct template *template = template_parse(fields, coin, &(struct error){});

	*chain_id = (uint32_t)id_number;
	json_decref(fields);
	return template;
}

static void handle_failure(struct aux_node *node, enum rpc_outcome outcome, const struct error *error)
{
	method_probe_invalidate(node->probe);
	if (!health_record_failure(&node->health, outcome, error))
		node->changed(node->context);
}

static void use_block(struct aux_node *node, struct template *block, const struct digest *id, uint32_t chain_id)
{
	struct template *template = node->template_node ? node_get_template(node->template_node) : block;
	bool is_known = !node->template_node && digest_equal(id, &node->current.block_id);

	health_record_success(&node->health);
	if (!is_known && digest_equal(&template->prevhash, &block->prevhash)) {
		set_template(node, template, block, chain_id);
		node->current.block_id = *id;
	}
	node->changed(node->context);
}

static void handle_block_reply(void *context, struct rpc_reply *reply)
{
	struct aux_node *node = context;
	struct digest id;
	uint32_t chain_id;
	struct template *block = parse_block(&id, &chain_id, reply->result, node->settings->coin);

	timer_start(node->timer, POLL_SECONDS);
	if (block) {
		use_block(node, block, &id, chain_id);
		template_unref(block);
		return;
	}
	if (reply->outcome == RPC_OK)
		error_set(&reply->error, "the node at %s answered createauxblock with no usable block",
			  rpc_get_url(node->rpc));
	else if (reply->code == RPC_CODE_NOT_FOUND || reply->code == RPC_CODE_BAD_PARAMETER) /* Namecoin; Dogecoin */
		error_set(&reply->error, "%s is not a %s address; correct it under \"auxiliary\"",
			  node->settings->address, node->settings->name);
	handle_failure(node, reply->outcome == RPC_OK ? RPC_ERROR : reply->outcome, &reply->error);
}

static void handle_method_probe(void *context, const struct error *refusal)
{
	struct aux_node *node = context;

	node->is_probing = false;
	timer_start(node->timer, refusal ? POLL_SECONDS : 0);
	if (refusal)
		handle_failure(node, RPC_ERROR, refusal);
}

/* Only a missing method counts. One that rpcwhitelist forbids is an error, since it would cost the members their split.
 */
static void handle_template_reply(void *context, struct rpc_reply *reply)
{
	struct aux_node *node = context;

	node->lacks_templates = reply->outcome == RPC_ERROR && reply->code == RPC_CODE_METHOD_NOT_FOUND;
	node->has_looked_for_templates = !node->lacks_templates;
	timer_start(node->timer, 0);
	node->changed(node->context);
}

static bool may_lack_templates(const struct aux_node *node)
{
	return !node->has_looked_for_templates && *node->network && !node_get_template(node->template_node) &&
	       node_get_health(node->template_node)->state == HEALTH_INCOMPATIBLE;
}

static bool has_new_template(const struct aux_node *node)
{
	return node_get_health(node->template_node)->state == HEALTH_OK &&
	       node_get_template(node->template_node) != node->current.template;
}

static TIMER_CALLBACK(start_next_request, context)
{
	struct aux_node *node = context;

	timer_start(node->timer, POLL_SECONDS);
	address_cache_set_node(node->addresses, node->rpc);
	if (node->call || node->is_probing)
		return;
	if (node->lacks_templates && *node->network) { /* the chain has been checked */
		node_free(node->template_node);
		node->template_node = nullptr;
	}
	if (!node->template_node && method_probe_is_due(node->probe)) {
		node->is_probing = true;
		method_probe_start(node->probe);
	} else if (!node->template_node || has_new_template(node)) {
		rpc_call(node->rpc, &node->call,
			 &(struct rpc_request){"createauxblock", json_pack("[s]", node->settings->address),
					       .done = handle_block_reply, .context = node});
	} else if (may_lack_templates(node)) {
		rpc_call(node->rpc, &node->call,
			 &(struct rpc_request){"getblocktemplate", json_pack("[{ss}]", "mode", "none"),
					       .done = handle_template_reply, .context = node});
	}
}

static void handle_node_change(void *context)
{
	struct aux_node *node = context;
	const struct coin *coin = node->settings->coin;
	struct template *template = node_get_template(node->template_node);

	snprintf(node->network, sizeof node->network, "%s", node_get_network(node->template_node));
	if (!node->lacks_templates && !needs_createauxblock(coin) && has_new_template(node))
		set_template(node, template, template, coin->auxpow.chain_id);
	else
		timer_start(node->timer, 0);
	node->changed(node->context);
}

void aux_node_disconnect(struct aux_node *node)
{
	event_del(node->timer);
	rpc_cancel(&node->call);
	address_cache_set_node(node->addresses, nullptr);
	node_free(node->template_node);
	if (node->probe)
		method_probe_free(node->probe);
	template_unref(node->current.template);
	*node = (struct aux_node){.settings = node->settings,
				  .rpc = node->rpc,
				  .rpcs = node->rpcs,
				  .rpc_count = node->rpc_count,
				  .addresses = node->addresses,
				  .changed = node->changed,
				  .context = node->context,
				  .timer = node->timer};
}

bool aux_node_connect(struct aux_node *node, const struct auxiliary_settings *settings, struct error *error)
{
	struct event_base *base = event_get_base(node->timer);
	struct node *template_node =
		node_create(base, &settings->node, settings->coin, handle_node_change, node, error);

	if (!template_node)
		return false;
	aux_node_disconnect(node);
	node->settings = settings;
	node->template_node = template_node;
	node->lacks_templates = settings->coin->auxpow.createauxblock_only;
	node->rpcs = (struct rpc **)resize_array((void *)node->rpcs, node->rpc_count + 1, sizeof(struct rpc *));
	node->rpc = node->rpcs[node->rpc_count++] = rpc_create(base, &settings->node);
	node->probe = method_probe_create(node->rpc, true, handle_method_probe, node);
	timer_start(node->timer, 0);
	return true;
}

struct aux_node *aux_node_create(struct event_base *base, const struct auxiliary_settings *settings,
				 void (*changed)(void *context), void *context, struct error *error)
{
	struct aux_node *node = allocate_array(1, sizeof *node);

	*node = (struct aux_node){.addresses = address_cache_create(),
				  .changed = changed,
				  .context = context,
				  .timer = timer_create_oneshot(base, start_next_request, node)};
	if (aux_node_connect(node, settings, error))
		return node;
	aux_node_free(node);
	return nullptr;
}

void aux_node_free(struct aux_node *node)
{
	if (!node)
		return;
	aux_node_disconnect(node);
	address_cache_free(node->addresses);
	while (node->rpc_count)
		rpc_free(node->rpcs[--node->rpc_count]);
	free((void *)node->rpcs);
	event_free(node->timer);
	free(node);
}

void aux_node_refresh(struct aux_node *node)
{
	if (!node->template_node)
		timer_start(node->timer, 0);
	else if (node_get_health(node->template_node)->state == HEALTH_OK)
		node_refresh(node->template_node);
}

struct rpc *aux_node_get_rpc(const struct aux_node *node)
{
	return node->rpc;
}

struct address_cache *aux_node_get_addresses(const struct aux_node *node)
{
	return node->addresses;
}

const struct aux_template *aux_node_get_template(const struct aux_node *node)
{
	return &node->current;
}

const char *aux_node_get_network(const struct aux_node *node)
{
	return node->network;
}

const struct health *aux_node_get_health(const struct aux_node *node)
{
	if (!node->template_node || may_lack_templates(node) || (node->lacks_templates && *node->network))
		return &node->health;
	const struct health *health = node_get_health(node->template_node);
	bool lacks_block = needs_createauxblock(node->settings->coin) && node->health.state != HEALTH_OK;

	return health->state == HEALTH_OK && lacks_block ? &node->health : health;
}

const struct method_report *aux_node_get_method_report(const struct aux_node *node)
{
	return node->template_node ? node_get_method_report(node->template_node) : method_probe_get_report(node->probe);
}

struct node *aux_node_get_template_node(const struct aux_node *node)
{
	return node->template_node;
}
