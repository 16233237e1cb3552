/* One upstream pool: its connection, retried with backoff; its latest job; and the blocks that it has not answered.
 * Event loop thread only. */
#ifndef ASSAY_POOL_UPSTREAM_ENDPOINT_H
#define ASSAY_POOL_UPSTREAM_ENDPOINT_H

#include "config/settings.h"
#include "mining/upstream.h"

struct event_base;

/* What the pointers refer to must outlive the endpoint. */
struct upstream_endpoint_params {
	struct event_base *base;
	const struct algorithm *algorithm;
	const struct upstream_settings *settings;
	size_t upstream_index;
	size_t min_extranonce2_size; /* in bytes; a connection with a shorter extranonce2 fails */
	bool is_proxy;               /* the jobs go to remote miners */

	/* `handle_disconnect` is also called when an attempt fails. A hook may call any function below except
	 * upstream_endpoint_free and upstream_endpoint_reconnect. */
	struct upstream_hooks hooks;

	/* Precedes a job after which the upstream may reject the shares of its earlier ones. */
	void (*handle_job_expiry)(void *context);
};

struct upstream_endpoint *upstream_endpoint_create(const struct upstream_endpoint_params *params); /* disabled */
void upstream_endpoint_free(struct upstream_endpoint *endpoint);                                   /* calls no hook */

/* An enabled endpoint stays connected. A disabled one closes its connection some seconds later, because a miner may
 * still find a block on its last job. Calls no hook. */
void upstream_endpoint_set_enabled(struct upstream_endpoint *endpoint, bool is_enabled);

void upstream_endpoint_tick(struct upstream_endpoint *endpoint); /* once a second */

/* Replaces the connection with a new one, unless it is less than a minute old. */
void upstream_endpoint_reconnect(struct upstream_endpoint *endpoint);

/* Returns the latest job and sets *identity, both borrowed. Returns NULL if there is no connection with a job. */
struct job *upstream_endpoint_get_job(const struct upstream_endpoint *endpoint, const struct upstream_job **identity);

/* Returns true if it has no job, and an attempt has failed or is slow. */
bool upstream_endpoint_is_failing(const struct upstream_endpoint *endpoint);

/* Returns true if the share was sent. A block is also kept for a minute, and sent again until it has a response, on
 * the same connection or on a later one that has the same extranonce1. */
bool upstream_endpoint_submit_share(struct upstream_endpoint *endpoint, const struct upstream_share *share);

/* Returns how many accepted shares the upstream may confirm with one response. Requires a job. */
unsigned upstream_endpoint_get_batch_size(const struct upstream_endpoint *endpoint);

/* Returns true if a block of the last few seconds has no response yet. */
bool upstream_endpoint_is_submitting_block(const struct upstream_endpoint *endpoint);

/* status->is_selected is false. */
void upstream_endpoint_get_status(const struct upstream_endpoint *endpoint, struct upstream_status *status);

#endif
