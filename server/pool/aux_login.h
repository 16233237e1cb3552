/* A worker's addresses on the auxiliary chains. Event loop thread only.
 *
 * Its shares count towards confirming them as its member's: see payout/aux_addresses.h. A block that pays the finder
 * pays them directly, since nobody else's work is in it. An address that its node has not checked yet is neither
 * counted nor paid, and that chain is left out of such a block's commitment, so that no reward is redirected. */
#ifndef ASSAY_POOL_AUX_LOGIN_H
#define ASSAY_POOL_AUX_LOGIN_H

#include "pool/aux_chain.h"

/* What the logins of a pool share. */
struct aux_chain_set {
	struct aux_chain_params params;
	struct aux_chain *chains[AUXILIARY_MAX]; /* in the settings' order */
	size_t count;

	/* Every chain since the start. A reload changes `chains`, but never a chain's slot, by which logins refer to
	 * it. */
	struct aux_chain *slots[AUXILIARY_MAX];
	size_t slot_count;
	size_t slot_indices[AUXILIARY_MAX]; /* of each of `chains` */

	/* A job's commitments are computed again for each solution, so they must not change. An address that becomes
	 * known increments this, and applies only to the work that is created with that value or a later one. */
	uint64_t revision;
	struct log_limit unconfirmed_log;
};

/* The commitment that a login was last given, in the work of `revision`; that is 0 if it has had none. */
struct commitment_cache {
	uint64_t revision;
	uint8_t commitment[AUXPOW_COMMITMENT_SIZE];
};

/* Returns "name=address,..." for each chain i whose addresses[i] is not NULL. The caller frees it. */
char *aux_login_format_addresses(const struct aux_chain_set *set, const char *const addresses[]);

/* `addresses` is in that format. */
struct aux_login *aux_login_create(struct aux_chain_set *set, const char *addresses);
void aux_login_free(struct aux_login *login); /* `login` may be NULL */

/* Call it after aux_login_create if the login may have an address that no chain took. Should a reload add a chain, the
 * address may be for that, so the login is then left out of its blocks that pay the finder. */
void aux_login_mark_unused_address(struct aux_login *login);

/* Takes up the addresses that the nodes have checked since the last call. Fails if one cannot be paid, or if the split
 * would pay another in its place. `member` is the worker's parent address. `login` may be NULL. */
[[nodiscard]] bool aux_login_check(struct aux_login *login, const struct address *member, enum payout_mode mode,
				   struct error *error);

void aux_login_count_share(const struct share *share); /* an accepted one, of a job from the nodes */

/* Sets *payee to the login's address on a chain in the work of `revision`, or to NULL if it has none. Returns false if
 * it may name one that is not checked yet. `login` may be NULL. */
bool aux_login_get_payee(const struct aux_login *login, const struct member **payee, size_t slot_index,
			 uint64_t revision);

struct commitment_cache *aux_login_get_cache(struct aux_login *login);

#endif
