/* The local workers as a front end: one channel, named "local", whose jobs go to the engine and whose shares are the
 * nonces that the engine finds. Event loop thread only.
 *
 * After a block the workers pause until the tip changes, so that an easy chain does not flood the node. */
#ifndef ASSAY_POOL_LOCAL_MINER_H
#define ASSAY_POOL_LOCAL_MINER_H

#include "engine/engine.h"
#include "mining/channel.h"
#include "pool/block_tracker.h"

/* The pointers must outlive the miner. */
struct local_miner_params {
	struct event_base *base;
	struct engine *engine;
	struct channel_manager *channels;
	const struct block_tracker *blocks;
	double pause_seconds; /* the least, after each block */
	bool is_only_miner;   /* there are no listeners */
};

struct local_miner *local_miner_create(const struct local_miner_params *params);
void local_miner_stop(struct local_miner *miner); /* the engine gets no more work */
void local_miner_free(struct local_miner *miner); /* with no login or share pending */

void local_miner_tick(struct local_miner *miner); /* call it once a second */
void local_miner_submit_nonce(struct local_miner *miner, const struct found_nonce *found);
double local_miner_get_hashrate(const struct local_miner *miner);

#endif
