/* An auxiliary chain's node as a source of templates for merged mining. Call from the event loop thread.
 *
 * The templates come from a struct node, with all of its checks. createauxblock is called only for what a template does
 * not say, or in its place if the node has no getblocktemplate or the profile has createauxblock_only. */
#ifndef ASSAY_NODE_AUX_NODE_H
#define ASSAY_NODE_AUX_NODE_H

#include "node/address_cache.h"
#include "node/node.h"

struct aux_template {
	struct template *template; /* NULL until there is one */

	/* For the header of a merged block, in place of the template's. */
	uint32_t chain_id, version, nbits;
	struct digest target;

	/* If the node has built the block, `template` has only its height, prevhash, reward and target. */
	bool is_built_by_node;
	struct digest block_id;
};

/* Calls `changed` when the template or the node's health may have changed. Borrows `settings`. NULL on failure. */
struct aux_node *aux_node_create(struct event_base *base, const struct auxiliary_settings *settings,
				 void (*changed)(void *context), void *context, struct error *error);
void aux_node_free(struct aux_node *node); /* NULL is allowed */

/* Makes no further call of its own, until aux_node_connect. Its struct rpc and its address cache stay valid. */
void aux_node_disconnect(struct aux_node *node);

/* Replaces the settings and the struct rpc; the previous one stays valid too. Changes nothing on failure. */
[[nodiscard]] bool aux_node_connect(struct aux_node *node, const struct auxiliary_settings *settings,
				    struct error *error);

void aux_node_refresh(struct aux_node *node); /* polls as soon as possible */

/* These are valid while `node` is. */
struct rpc *aux_node_get_rpc(const struct aux_node *node);
struct address_cache *aux_node_get_addresses(const struct aux_node *node);
const struct aux_template *aux_node_get_template(const struct aux_node *node); /* may be stale unless HEALTH_OK */
const char *aux_node_get_network(const struct aux_node *node);                 /* empty until it is known */

/* These are borrowed until control returns to the event loop. */
const struct health *aux_node_get_health(const struct aux_node *node);
const struct method_report *aux_node_get_method_report(const struct aux_node *node);
struct node *aux_node_get_template_node(const struct aux_node *node); /* NULL once createauxblock has replaced it */

#endif
