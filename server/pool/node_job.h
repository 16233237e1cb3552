/* A job built from a node's template: its coinbase pays the finder or the PPLNS split, and its solutions become blocks.
 * Event loop thread only. */
#ifndef ASSAY_POOL_NODE_JOB_H
#define ASSAY_POOL_NODE_JOB_H

#include "chain/auxpow.h"
#include "chain/template.h"
#include "mining/work_source.h"
#include "node/address_cache.h"
#include "payout/payouts.h"
#include "pool/block_tracker.h"

enum { SPLIT_RENEWAL_SECONDS = 1 }; /* the least age of a job that is renewed only for new shares */

/* The auxiliary chains' blocks, as a job of the parent chain needs them. An implementation embeds this. */
struct aux_work {
	unsigned reference_count;
	struct bytes commitment;
	struct digest target; /* the highest of the blocks' */
	size_t retained_bytes;

	void (*bind_payee)(const struct aux_work *work, struct payee *payee); /* may replace payee->aux_commitment */
	void (*submit_solution)(const struct aux_work *work, const struct solution *solution,
				const struct auxpow_parent *parent);
	void (*count_share)(const struct share *share); /* as in struct job_context */
	void (*free)(struct aux_work *work);
};

void aux_work_unref(struct aux_work *work); /* `work` may be NULL */

/* For a job that is an auxiliary chain's block. It has one variant, and takes no shares. */
struct auxiliary_params {
	const char *chain_name;
	const struct template *parent_template; /* which sets the window size */
	const struct address *fee_address;      /* on this chain */
	bool pays_only_operator;
};

struct node_job_params {
	const struct settings *settings;
	struct template *template;                          /* the job adds a reference */
	const struct address *payout_address, *fee_address; /* they must be valid */
	uint32_t salt;                                      /* different for each job */
	size_t extranonce1_size, extranonce2_size;
	struct aux_work *aux_work; /* the job adds a reference; or NULL */
	const struct auxiliary_params
		*auxiliary; /* NULL on the parent chain, which the addresses above are always of */

	/* These must outlive the job. */
	struct ledger *ledger;
	const struct coin *coin;
	struct tracked_chain *chain;
};

/* The caller owns one reference. NULL on failure. The functions below accept only jobs from this one. */
[[nodiscard]] struct job *node_job_create(const struct node_job_params *params, struct error *error);

const struct template *node_job_get_template(const struct job *job);
const struct aux_work *node_job_get_aux_work(const struct job *job);

/* Returns the record of the block `id` from `job`, with the bound `payee`. The caller adds its payload. */
struct found_block node_job_describe_block(const struct job *job, const struct payee *payee, const struct digest *id,
					   const char *worker_name);

/* Returns NULL if the job pays the finder. */
const struct split_variant *node_job_get_split(const struct job *job, unsigned variant_index);

/* Each returns true if a PPLNS job would pay differently if it were built now: because a balance has changed, or
 * because a significant part of the window's work has arrived since. */
bool node_job_has_old_balances(const struct job *job);
bool node_job_has_old_window(const struct job *job);

enum output_role {
	OUTPUT_FINDER,     /* in solo mode, or with an empty window */
	OUTPUT_WINDOW,     /* a part of the PPLNS split */
	OUTPUT_FEE,        /* the operator's */
	OUTPUT_REQUIRED,   /* by the coin's consensus rules */
	OUTPUT_COMMITMENT, /* the witness commitment, whose amount is 0 */
};

const char *output_role_to_string(enum output_role role);

/* Borrowed for the call that receives it. */
struct output_status {
	enum output_role role;
	const char *address; /* empty unless the script is that of an address which Assay meant to pay */
	int64_t amount;      /* satoshis */
	const uint8_t *script;
	size_t script_size;
};

/* Decodes the serialized coinbase that payee's miners hash, so that what is shown is what would be paid. */
void node_job_visit_outputs(const struct job *job, const struct payee *payee,
			    void (*visit)(void *context, const struct output_status *output), void *context);

#endif
