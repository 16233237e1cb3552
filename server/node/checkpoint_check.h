/* Checks that a node's chain contains the checkpoints of a coin's profile, which tells apart chains that share a proof
 * of work. Call from the event loop thread. */
#ifndef ASSAY_NODE_CHECKPOINT_CHECK_H
#define ASSAY_NODE_CHECKPOINT_CHECK_H

#include "node/rpc.h"

struct checkpoint_result {
	/* RPC_ERROR for another chain, which `error` names if it is a built-in coin's. RPC_NOT_READY for an
	 * unidentified chain that ends below a checkpoint. */
	enum rpc_outcome outcome;
	struct error error;
	const struct coin_checkpoint *highest; /* NULL if the profile has none for the node's network */
};

/* Borrows `rpc` and `coin`. */
struct checkpoint_check *checkpoint_check_create(struct rpc *rpc, const struct coin *coin,
						 void (*done)(void *context, const struct checkpoint_result *result),
						 void *context);
void checkpoint_check_free(struct checkpoint_check *check);

/* Calls `done` once, possibly before it returns. `network` must stay valid until then. */
void checkpoint_check_start(struct checkpoint_check *check, const char *network, int64_t tip_height);

#endif
