/* Builds a job's coinbase from a template and a list of outputs. Call from the event loop thread.
 *
 * The input script is the height (BIP34), the tag, and one push that holds a salt, the extranonces, the share
 * commitment and any AuxPoW commitment. The salt gives each job distinct headers. The lock time and sequence follow
 * BIP54. */
#ifndef ASSAY_CHAIN_COINBASE_H
#define ASSAY_CHAIN_COINBASE_H

#include "chain/output.h"
#include "chain/template.h"

struct coinbase_params {
	uint32_t salt;
	size_t extranonce1_size, extranonce2_size;
	const char *tag;
	const struct bytes *commitments; /* as in struct job; empty without merged mining */

	/* Output order: the payee's if pays_finder, then `outputs`, then the template's required outputs. finder_amount
	 * and the amounts of `outputs` are in satoshis, and must sum to template->reward. */
	bool pays_finder;
	int64_t finder_amount;
	const struct output *outputs;
	size_t output_count;
};

/* Returns the coinbase size in bytes without the payee's output, plus 2 for a longer output count. */
size_t coinbase_get_base_size(const struct template *template, const struct coinbase_params *params);

/* Returns a job with one reference, or NULL if its coinbase could exceed the block's limits. `now` is in seconds on
 * the monotonic clock; ntime advances by the age of `template`. Nothing in `params` is retained. */
struct job *job_create_from_template(const struct template *template, const struct coin *coin,
				     const struct coinbase_params *params, double now, struct error *error);

/* Adds a variant for miners that accept size_limit bytes, which must exceed the last variant's. `params` must differ
 * from the job's only in `outputs`. Fails as job_create_from_template does. */
[[nodiscard]] bool job_add_variant(struct job *job, const struct template *template,
				   const struct coinbase_params *params, size_t size_limit, struct error *error);

#endif
