/* Submits a found block to several nodes concurrently, and retries each node until it returns a final result.
 *
 * Submitting a block is idempotent, so every other outcome is retried. Call from the event loop thread. */
#ifndef ASSAY_NODE_SUBMISSION_H
#define ASSAY_NODE_SUBMISSION_H

#include "node/rpc.h"

enum submission_result {
	SUBMISSION_ACCEPTED,     /* or "duplicate" */
	SUBMISSION_INCONCLUSIVE, /* usually stored as a side branch, with a competing block at its height */
	SUBMISSION_REJECTED,
};

/* Delays a block for as long as `node` would not build on it yet. */
struct submission_filter {
	bool (*is_premature)(void *context, const struct rpc *node, const struct header *header); /* or NULL */
	void *context;
};

struct submission_request {
	struct rpc *const *nodes;
	size_t node_count;
	const char *name;            /* of the block, for the log */
	const char *method, *params; /* `params` is serialized JSON */

	/* Called once per node. It must not free the submission. */
	void (*handle_result)(void *context, struct rpc *node, enum submission_result result, const char *reason);
	void *context;

	/* Called, unless NULL, for each rejection that is retried although the node has the block's parent. */
	void (*handle_transient_rejection)(void *context, const char *reason);

	struct submission_filter filter; /* for submitblock only */
};

/* Starts sending. The nodes and strings in `request` must outlive the submission. */
struct submission *submission_create(struct event_base *base, const struct submission_request *request);
void submission_free(struct submission *submission); /* NULL is allowed */

bool submission_is_finished(const struct submission *submission); /* every node has returned a result */

#endif
