/* Selects the active node: the first configured one that is healthy, is on the primary's chain and does not lag
 * behind the others.
 *
 * Every node is polled continuously, so a switch needs no request. Call from the event loop thread. */
#ifndef ASSAY_NODE_FAILOVER_H
#define ASSAY_NODE_FAILOVER_H

#include "node/chain_comparison.h"

/* Calls `changed` whenever the active node, its template or any node's health may have changed. Borrows `settings`.
 * Returns NULL on failure. */
struct failover *failover_create(struct event_base *base, const struct settings *settings,
				 void (*changed)(void *context), void *context, struct error *error);
void failover_free(struct failover *failover); /* NULL is allowed */

/* Replaces the nodes with those of `settings`, which it borrows too, and keeps the unchanged ones. The struct rpc of a
 * removed node stays valid until failover_free. Changes nothing on failure. */
[[nodiscard]] bool failover_reload(struct failover *failover, const struct settings *settings, struct error *error);

size_t failover_get_node_count(const struct failover *failover);
struct node *failover_get_node(const struct failover *failover, size_t index);
struct node *failover_get_active_node(const struct failover *failover); /* NULL if no node is usable */

/* Returns the reason that node `index` is unusable, or an empty string. */
const char *failover_get_node_error(const struct failover *failover, size_t index);

enum chain_agreement failover_get_agreement(const struct failover *failover, size_t index);

/* Makes nodes of any other network unusable. */
void failover_set_network(struct failover *failover, const char *network);
const char *failover_get_network(const struct failover *failover); /* empty until it is set */

/* Marks a node whose template failed validation. It is selected only if no other is usable, until the mark is cleared
 * or the node becomes unreachable, as in a restart. Calls `changed` before returning. */
void failover_set_suspect(struct failover *failover, const struct rpc *rpc, bool is_suspect);
bool failover_is_active_node_suspect(const struct failover *failover);

#endif
