/* One node as a source of templates. It checks the node's chain and RPC methods, then detects new tips by long polling,
 * by polling getbestblockhash and optionally by ZMQ. Failed requests are retried indefinitely. Call from the event loop
 * thread. */
#ifndef ASSAY_NODE_NODE_H
#define ASSAY_NODE_NODE_H

#include "chain/template.h"
#include "node/chain_check.h"
#include "node/health.h"
#include "node/method_probe.h"

/* Calls `changed` after each template and each change of health. Borrows `settings` and `coin`. Returns NULL on
 * failure. */
struct node *node_create(struct event_base *base, const struct node_settings *settings, const struct coin *coin,
			 void (*changed)(void *context), void *context, struct error *error);
void node_free(struct node *node);                   /* NULL is allowed */
struct rpc *node_free_except_rpc(struct node *node); /* the caller frees the result */

void node_refresh(struct node *node); /* requests a template as soon as possible */

struct rpc *node_get_rpc(const struct node *node);
struct health *node_get_health(struct node *node);
struct template *node_get_template(const struct node *node); /* borrowed, or NULL; may be stale unless HEALTH_OK */
const char *node_get_network(const struct node *node);       /* empty until the chain check passes */
const struct chain_check_result *node_get_chain(const struct node *node); /* the last check that passed, or zeroed */
const struct method_report *node_get_method_report(const struct node *node);

#endif
