/* The operator's nodes as a work source. It owns them, their address cache, the auxiliary chains and the proposals,
 * and keeps one job up to date with the active node's template. Event loop thread only.
 *
 * The first job, and the first after a failed proposal, waits for its proposal. Any other is ready at once and is
 * proposed meanwhile. A pool without nodes has this source too; it is then always SOURCE_UNAVAILABLE. */
#ifndef ASSAY_POOL_NODE_SOURCE_H
#define ASSAY_POOL_NODE_SOURCE_H

#include "node/chain_comparison.h"
#include "pool/merged_mining.h"
#include "pool/upstream_source.h"

/* The pointers must outlive the source, except that `blocks` is freed first. */
struct node_source_params {
	struct event_base *base;
	const struct settings *settings;
	struct ledger *ledger;
	struct block_tracker *blocks;
	struct upstream_source *upstream; /* or NULL; jobs match its extranonce sizes */
	const struct event_handler *events;
	bool fail_fast; /* at startup, unusable nodes or invalid work are a startup error and not a reason to wait */

	void *context;
	void (*changed)(void *context);        /* call update_state soon */
	void (*payees_changed)(void *context); /* an address that was accepted may have become unpayable */
};

[[nodiscard]] struct node_source *node_source_create(const struct node_source_params *params, struct error *error);
void node_source_free(struct node_source *source); /* after its jobs and `blocks`; `source` may be NULL */

struct work_source *node_source_get_interface(struct node_source *source);
void node_source_reload(struct node_source *source, const struct settings *settings);

/* The part of pool_reload for `nodes` and `auxiliary`. Call node_source_reload next. */
void node_source_reload_nodes(struct node_source *source, struct settings *settings, const struct settings *loaded,
			      json_t *unapplied);

void node_source_invalidate_job(struct node_source *source); /* the next update builds a new one */
void node_source_refresh(struct node_source *source);        /* polls every healthy node, as a tip may have moved */

/* Returns why these settings can never give work, or NULL. Always NULL after node_source_end_startup. */
const char *node_source_get_startup_error(const struct node_source *source);
void node_source_end_startup(struct node_source *source); /* the pool has had work, from any source */

struct address_cache *node_source_get_addresses(const struct node_source *source);
struct merged_mining *node_source_get_merged_mining(const struct node_source *source);
bool node_source_has_active_node(const struct node_source *source);

/* Fails unless a coinbase may pay `address`, whose state must not be ADDRESS_UNKNOWN. */
[[nodiscard]] bool node_source_check_payee(struct node_source *source, const struct address *address,
					   struct error *error);

/* In what follows, pointers are borrowed until control returns to the event loop, and no string is NULL. */

struct node_source_status {
	const char *error_message;       /* why it has no work, or empty */
	const char *network;             /* such as "main" or "regtest"; empty until a node has replied */
	const struct template *template; /* the latest, as `job` uses it; or NULL */
	const struct job *job;           /* the latest, or NULL */
	struct proposal_status proposal;
	struct ledger_scan_status ledger_scan;
};

struct node_status {
	const char *url;
	bool healthy, in_use;
	enum health_state state;
	const struct method_report *methods;    /* the probed RPC methods */
	const struct chain_check_result *chain; /* what is proven of its chain; NULL if it was not checked */
	enum chain_agreement agreement;         /* with the primary's chain */
	const struct template *template;        /* its latest, or NULL */
	const char *error_message;              /* or empty */
	uint32_t height;                        /* of the block that it offers */
	double since;                           /* when `healthy` last changed, in seconds since 1970 */
	double silent_seconds; /* since it last answered a poll or a template request; 0 if it never has */
};

struct auxiliary_status {
	const char *name, *address; /* `address` is the operator's */
	const struct coin *coin;
	struct node_status node;  /* unhealthy too if its work cannot be used */
	bool uses_createauxblock; /* so that a block pays `address` alone */
	bool is_pending;          /* a reply is awaited that decides whether it has a block, or what that pays */
	struct proposal_status proposal;
	struct ledger_scan_status ledger_scan;

	/* Zero unless jobs have a block of this chain. */
	const struct aux_block *block;
	const struct split_variant *variant; /* NULL if the block pays the finder */
	int64_t reward;                      /* satoshis */
	double difficulty;                   /* on the scale of share difficulty */
};

struct node_source_status node_source_get_status(const struct node_source *source);
struct node_status node_source_get_node_status(const struct node_source *source, size_t index);
struct auxiliary_status node_source_get_auxiliary_status(const struct node_source *source, size_t index);

#endif
