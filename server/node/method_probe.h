/* Finds out whether a node would execute each RPC method that the pool needs later, such as the one that submits a
 * block. It calls each with parameters that the node must refuse, so it changes nothing. Event loop thread only. */
#ifndef ASSAY_NODE_METHOD_PROBE_H
#define ASSAY_NODE_METHOD_PROBE_H

#include "node/rpc.h"

enum method_state {
	METHOD_UNKNOWN, /* not probed yet, or the node gave no answer */
	METHOD_AVAILABLE,
	METHOD_REFUSED, /* forbidden to this user, or not implemented */
};

struct method_status {
	const char *name, *purpose; /* static strings; `purpose` completes "Assay needs it to ..." */
	bool is_required;
	enum method_state state;
};

enum { PROBED_METHODS_MAX = 8 };

struct method_report {
	struct method_status methods[PROBED_METHODS_MAX];
	size_t count;
};

/* `refusal` is borrowed, and names a required method that is METHOD_REFUSED. It is NULL if there is none, even if some
 * are still METHOD_UNKNOWN: an unanswered probe is no reason to stop mining. */
typedef void method_probe_fn(void *context, const struct error *refusal);

struct method_probe *method_probe_create(struct rpc *rpc, bool is_auxiliary, method_probe_fn *done, void *context);
void method_probe_free(struct method_probe *probe); /* before its rpc */

/* Returns whether the owner should call method_probe_start before its next request: the probe has never run, was
 * invalidated, found a refusal, or left a method unknown some time ago. False while it runs. */
bool method_probe_is_due(const struct method_probe *probe);
void method_probe_start(struct method_probe *probe); /* calls `done` once, never before it returns */

/* Call after a failed request, because the node may have restarted with other permissions. */
void method_probe_invalidate(struct method_probe *probe);

const struct method_report *method_probe_get_report(const struct method_probe *probe);

#endif
