/* A JSON-RPC client for one node. It sends version 1.0 requests and accepts 1.0 and 2.0 replies.
 *
 * Each call opens its own connection. A node rewrites its cookie file at every start, so after a failure another thread
 * reads that again, and a call with outdated credentials is repeated. Call from the event loop thread unless stated
 * otherwise. */
#ifndef ASSAY_NODE_RPC_H
#define ASSAY_NODE_RPC_H

#include "chain/transaction_list.h"
#include "config/settings.h"
#include "net/http_client.h"

enum rpc_outcome {
	RPC_OK,
	RPC_ERROR,     /* the node returned a JSON-RPC error */
	RPC_NOT_READY, /* transient: the node is starting, syncing, overloaded or has no peers */
	RPC_TIMED_OUT,
	RPC_UNREACHABLE, /* connection or authentication failure, or no JSON-RPC reply */
};

enum rpc_code {
	RPC_CODE_NOT_FOUND = -5,
	RPC_CODE_BAD_PARAMETER = -8,
	RPC_CODE_DESERIALIZATION = -22,
	RPC_CODE_VERIFY = -25,
	RPC_CODE_METHOD_NOT_FOUND = -32601,
};

struct rpc_reply {
	enum rpc_outcome outcome;
	json_t *result;     /* for RPC_OK */
	int code;           /* for RPC_ERROR */
	char message[256];  /* for RPC_ERROR: the node's error message */
	struct error error; /* unless RPC_OK; includes the node's URL */

	struct evbuffer *unparsed_body; /* see `defer_parsing` */
	int status;                     /* HTTP status code, or 0 */
};

/* Returns whether the node processed the call, successfully or not. Otherwise a retry may have another outcome. */
static inline bool rpc_has_answer(const struct rpc_reply *reply)
{
	return reply->outcome == RPC_OK || reply->outcome == RPC_ERROR;
}

/* Returns whether the node, or a proxy in front of it, forbids the method or does not implement it. */
bool rpc_is_refused(const struct rpc_reply *reply);

/* Returns whether the node answered that it has no block with the requested ID. */
bool rpc_is_block_unknown(const struct rpc_reply *reply);

/* A reply above these limits fails the call. The large ones apply with `defer_parsing`. */
enum {
	RPC_REPLY_BYTES_MAX = 512 << 10,
	RPC_REPLY_VALUES_MAX = 20000,
	RPC_LARGE_REPLY_BYTES_MAX = 256 << 20,
	RPC_LARGE_REPLY_VALUES_MAX = 250000, /* without the transactions of a template */
};

enum { RPC_TIMEOUT_SECONDS = 10, RPC_LONG_TIMEOUT_SECONDS = 60 };

struct rpc_request {
	const char *method;      /* must outlive the call */
	json_t *params;          /* rpc_call takes this reference; may be NULL */
	const char *params_text; /* serialized JSON, copied if `params` is NULL; NULL means [] */
	double timeout_seconds;  /* timeout; 0 means RPC_TIMEOUT_SECONDS */

	bool is_urgent; /* see struct http_request_params */

	/* For large replies: `done` may take reply->unparsed_body, if not NULL, to parse it on another thread. */
	bool defer_parsing;

	/* Called once unless the call is cancelled, and never from inside rpc_call. `reply` is borrowed. */
	void (*done)(void *context, struct rpc_reply *reply);
	void *context;

	void (*handle_partial_body)(void *context, const char *data, size_t size); /* see struct http_request_params */
};

/* Several calls of one method in one HTTP request. */
struct rpc_batch_request {
	const char *method;  /* must outlive the call */
	json_t *params_list; /* an array of one params array per call, not empty; rpc_call_batch takes this reference */

	/* As in struct rpc_request. replies[i] answers params_list[i]; a failure of the request is copied to each. */
	void (*done)(void *context, struct rpc_reply *replies, size_t reply_count);
	void *context;
};

/* Borrows `settings`. Reads the cookie file on the calling thread, so call it before the event loop runs,
 * unless settings->defers_cookie_read is set. */
struct rpc *rpc_create(struct event_base *base, const struct node_settings *settings);
void rpc_free(struct rpc *rpc);                 /* cancels its calls; NULL is allowed */
const char *rpc_get_url(const struct rpc *rpc); /* without credentials */

/* Stores the call in `*slot`, and resets that to NULL before calling `done`. `slot` may be NULL. */
struct rpc_call;
void rpc_call(struct rpc *rpc, struct rpc_call **slot, const struct rpc_request *request);
void rpc_call_batch(struct rpc *rpc, struct rpc_call **slot, const struct rpc_batch_request *request);
void rpc_cancel(struct rpc_call **slot); /* does nothing if `*slot` is NULL */

/* Any thread may call these three. The first two free reply->unparsed_body and set the other members. The second, for
 * getblocktemplate, has the large limits, and sets `transactions` as reply_json_parse does. */
void rpc_parse_reply(const struct rpc *rpc, struct rpc_reply *reply, const char *method);
void rpc_parse_template_reply(const struct rpc *rpc, struct rpc_reply *reply, struct transaction_list *transactions);
void rpc_reply_clear(struct rpc_reply *reply);

#endif
