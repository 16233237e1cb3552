/* Checks that a node follows the configured coin's chain: it must have the coin's checkpoints, its recent headers must
 * pass the coin's proof of work, and its tip must not be behind the headers that its peers have sent.
 *
 * Call from the event loop thread. Headers are hashed on `background`, which is borrowed like `rpc` and `coin`. */
#ifndef ASSAY_NODE_CHAIN_CHECK_H
#define ASSAY_NODE_CHAIN_CHECK_H

#include "base/background.h"
#include "node/checkpoint_check.h"

struct chain_check_result {
	enum rpc_outcome outcome; /* RPC_ERROR for the wrong coin; RPC_NOT_READY for a node that is behind */
	struct error error;
	char network[32];                         /* getblockchaininfo's "chain" */
	size_t header_count;                      /* headers that passed the proof of work */
	const struct coin_checkpoint *checkpoint; /* the highest that it has; NULL if the profile has none there */
	double tip_age_seconds;                   /* 0 if the node does not report it */
};

static inline bool chain_is_regtest(const struct chain_check_result *chain)
{
	return strcmp(chain->network, "regtest") == 0;
}

static inline bool chain_is_main(const struct chain_check_result *chain)
{
	return strcmp(chain->network, "main") == 0;
}

struct chain_check *chain_check_create(struct rpc *rpc, const struct coin *coin, struct background *background,
				       void (*done)(void *context, const struct chain_check_result *result),
				       void *context);
void chain_check_free(struct chain_check *check); /* free `background` first */

/* Calls `done` once; do not restart before that. `is_recheck` says that the last check passed and the node has not
 * restarted since, so that what was proven is not requested again. */
void chain_check_start(struct chain_check *check, bool is_recheck);

#endif
