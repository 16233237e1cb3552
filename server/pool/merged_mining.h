/* Merged mining: commits the auxiliary chains' blocks into jobs, and submits their solutions. Event loop thread only.
 *
 * All miners share one commitment, unless a block pays the finder. A chain that has no block is omitted, so a failed
 * node affects no other chain. */
#ifndef ASSAY_POOL_MERGED_MINING_H
#define ASSAY_POOL_MERGED_MINING_H

#include "pool/aux_login.h"

/* Borrows `settings`, and copies `params`. NULL on failure. */
[[nodiscard]] struct merged_mining *merged_mining_create(const struct settings *settings,
							 const struct aux_chain_params *params, struct error *error);
void merged_mining_free(struct merged_mining *merged); /* after params->blocks; `merged` may be NULL */

/* Adds, changes and removes chains to match loaded->auxiliary, which it borrows. Sets settings->auxiliary to what is in
 * effect, and appends each difference to `unapplied`. */
void merged_mining_reload(struct merged_mining *merged, struct settings *settings, const struct settings *loaded,
			  json_t *unapplied);

struct aux_chain_set *merged_mining_get_chains(struct merged_mining *merged);
void merged_mining_refresh(struct merged_mining *merged);    /* polls every node, as a tip may have moved */
void merged_mining_invalidate(struct merged_mining *merged); /* the next update rebuilds every block */

/* Calls aux_chain_update for each chain, which costs a split for each block that is out of date. */
void merged_mining_update(struct merged_mining *merged, const struct node_job_params *parent, const char *network);

/* Returns the blocks of the last update, borrowed until the next; NULL if there are no auxiliary chains. */
struct aux_work *merged_mining_get_work(const struct merged_mining *merged);

/* As aux_chain_get_status, except that it accounts for a chain ID that is in use twice. */
struct aux_chain_status merged_mining_get_status(const struct merged_mining *merged, size_t chain_index);

/* A member on one auxiliary chain. The strings are borrowed until control returns to the event loop. */
struct aux_member_status {
	const char *address;         /* that its rewards are paid to, or empty */
	const char *pending_address; /* named by its logins but not confirmed, or empty */
	double missing_work;         /* that must name pending_address before it is; in share difficulty */
	int64_t next_amount;         /* of its output in the next block; 0 if that pays the finder */
	int64_t balance;
	enum omission_reason omission; /* from the next block */
};

/* `member` is a script of the parent chain. Linear in the members. */
struct aux_member_status merged_mining_get_member_status(const struct merged_mining *merged, size_t chain_index,
							 const struct script *member);

#endif
