/* The pool: creates the work sources, the front ends and everything between them, and reports their status. `serve`,
 * `mine` and `check` are each a pool with different settings. Event loop thread only. */
#ifndef ASSAY_POOL_POOL_H
#define ASSAY_POOL_POOL_H

#include "engine/engine.h"
#include "mining/workers.h"
#include "pool/node_source.h"
#include "pool/stratum_server.h"

struct pool_options {
	struct ledger *ledger;       /* must outlive the pool */
	const char *block_directory; /* the block spool; NULL if no block can be found */
	bool has_miners;             /* remote ones, among which an upstream's extranonce2 is divided */
	bool fail_fast;              /* see struct node_source_params */
	bool checks_upstreams;       /* the backup upstreams are connected too, so that each has a status */
	unsigned block_quota;        /* if not 0, no more blocks than this are submitted */
	double report_seconds;       /* the interval of the hashrate line in the log; 0 for none */
	struct event_handler event_handler;
	const struct ban_list *bans; /* must outlive the pool; or NULL */

	/* Called when any status below may have changed, and at least once a second. */
	void (*changed)(void *context);
	void *context;
};

/* `settings` must outlive the pool. NULL on failure. */
[[nodiscard]] struct pool *pool_create(struct event_base *base, const struct settings *settings,
				       const struct pool_options *options, struct error *error);

/* Stops taking logins and shares. Then run the loop until pool_is_drained, or until a timeout. */
void pool_stop(struct pool *pool);
bool pool_is_drained(const struct pool *pool); /* every share has a result, and every block a node's reply */
void pool_free(struct pool *pool);             /* `pool` may be NULL */

/* Applies `settings`, from settings_combine of the current ones and `loaded`. Reverts in `settings` what cannot be
 * applied, and appends that to `unapplied`. Borrows both until the next reload, or for as long as the pool exists if
 * settings_have_same_peers is false or anything is unapplied; the previous settings likewise. */
void pool_reload(struct pool *pool, struct settings *settings, const struct settings *loaded, json_t *unapplied);

void pool_request_update(struct pool *pool); /* renews the job at once if the balances have changed */

/* Returns why the pool has never had work and cannot get any with its settings, or NULL. */
const char *pool_get_startup_error(const struct pool *pool);

size_t pool_count_accepted_blocks(const struct pool *pool); /* since it was created */

/* Status, for the API, the dashboard and `check`. It contains no secret. Pointers are borrowed until control returns to
 * the event loop, and no string is NULL. Times are seconds since 1970, or 0 for never. */

struct pool_status {
	const struct settings *settings;
	double start_time;
	enum source_type source;
	const char *error_message; /* why the nodes give no work, or empty */
	const char *network;       /* such as "main" or "regtest"; empty until a node has replied */
	uint32_t height;           /* of the block being mined; 0 without a template */
	size_t transactions;
	int64_t reward;            /* satoshis, for the miners and the fee */
	double network_difficulty; /* on the scale of share difficulty; 0 without work */
	double hashes_per_second;  /* from accepted shares, over about five minutes */
	double job_time;
	struct proposal_status proposal;
	struct ledger_scan_status ledger_scan;

	size_t coinbase_count; /* the variants of the nodes' latest job, smallest first; `proposal` covers them all */
	size_t default_coinbase_index; /* an unknown miner's */
	size_t connection_count, listener_count, device_count;
	const char *authority_key; /* Stratum V2's public key, as base58check; or empty */
	bool has_upstream;
	struct upstream_status upstream; /* zeroed unless has_upstream */
};

struct coinbase_status {
	size_t size_limit;                /* it is for firmware that accepts this many bytes */
	size_t size;                      /* in bytes, as a plain name receives it */
	size_t paid_count, omitted_count; /* members */
	bool is_default;
	const struct split_variant *variant; /* NULL if it pays the finder */
};

void pool_get_status(const struct pool *pool, struct pool_status *status);

/* `index` is below the corresponding count in struct pool_status or struct settings. */
void pool_get_coinbase_status(const struct pool *pool, struct coinbase_status *status, size_t index);
void pool_get_listener_status(const struct pool *pool, struct listener_status *status, size_t index);
void pool_get_device_status(const struct pool *pool, struct device_status *status, size_t index);
void pool_get_node_status(const struct pool *pool, struct node_status *status, size_t index);
void pool_get_auxiliary_status(const struct pool *pool, struct auxiliary_status *status, size_t index);
void pool_get_aux_member_status(const struct pool *pool, struct aux_member_status *status, size_t chain_index,
				const struct script *member); /* `member` is a script of the parent chain */
void pool_get_upstream_status(const struct pool *pool, struct upstream_status *status, size_t index);

struct workers *pool_get_workers(const struct pool *pool);
struct ledger *pool_get_ledger(const struct pool *pool);
struct auth *pool_get_auth(const struct pool *pool);
struct aux_chain_set *pool_get_aux_chains(const struct pool *pool);
struct channel_manager *pool_get_channels(const struct pool *pool);

const struct split_variant *pool_get_default_variant(const struct pool *pool); /* of the nodes' latest job, or NULL */

/* Visits the outputs of the nodes' latest job, as an unknown miner for `address` receives it; NULL means
 * payout.address. Returns false if there is no such job, or if the address is not known to be payable. */
bool pool_visit_outputs(const struct pool *pool, const char *address,
			void (*visit)(void *context, const struct output_status *output), void *context);

#endif
