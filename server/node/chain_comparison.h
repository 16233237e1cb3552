/* Compares the chains of a pool's nodes, so that a backup on another chain never supplies work, however long that is.
 *
 * The anchor is a recent block of the reference node: the primary, or while that is unhealthy, a backup that has not
 * been rejected. Every other node must have the anchor in its chain. Call from the event loop thread. */
#ifndef ASSAY_NODE_CHAIN_COMPARISON_H
#define ASSAY_NODE_CHAIN_COMPARISON_H

#include "node/node.h"

enum chain_agreement {
	AGREEMENT_PENDING,
	AGREEMENT_UNVERIFIED, /* there is no anchor, or the node did not answer getblockhash */
	AGREEMENT_SAME,       /* or it is the primary */
	AGREEMENT_DIFFERENT,
};

/* One node's part. Zero it and set `node`; it must then keep its address until chain_member_clear. */
struct chain_member {
	struct node *node;
	bool is_healthy; /* set before each update; if true, `node` has a template */

	enum chain_agreement agreement;
	struct error error; /* empty unless AGREEMENT_DIFFERENT */

	struct chain_comparison *comparison;
	struct rpc_call *call;
	unsigned anchor_revision;
	struct digest expected_hash;
	uint32_t expected_height;
};

/* Calls `changed` after each reply, never from inside another function of this header. */
struct chain_comparison *chain_comparison_create(void (*changed)(void *context), void *context);
void chain_comparison_free(struct chain_comparison *comparison); /* after clearing its members */

/* Call when a node's health changes, and at least once a second. members[0] is the primary. */
void chain_comparison_update(struct chain_comparison *comparison, struct chain_member *const *members, size_t count);

void chain_member_clear(struct chain_member *member); /* before its node is freed */

static inline bool chain_member_is_usable(const struct chain_member *member)
{
	return member->is_healthy && (member->agreement == AGREEMENT_SAME || member->agreement == AGREEMENT_UNVERIFIED);
}

#endif
