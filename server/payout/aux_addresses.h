/* Each member's address on one auxiliary chain. No I/O; it belongs to one thread. Work is in share difficulty.
 *
 * A member's own address is public, so a login proves nothing, and only work counts: an auxiliary address is confirmed
 * once the shares that name it are more than half of all the member's work. After that only aux_addresses_set changes
 * it. One candidate is counted for each member, as in the Boyer-Moore majority vote, so `named_work` is a lower bound.
 */
#ifndef ASSAY_PAYOUT_AUX_ADDRESSES_H
#define ASSAY_PAYOUT_AUX_ADDRESSES_H

#include "payout/member.h"

struct aux_address {
	struct member *member; /* the member_map key; its address is empty, so that all spellings share the entry */
	struct member *payee;  /* the confirmed address or the candidate; nullptr if there is neither */
	double named_work, total_work; /* no longer updated once it is confirmed */
	bool is_confirmed;
	bool is_unsaved; /* set by each change, and cleared by the ledger */
};

/* A zeroed one is empty. */
struct aux_addresses {
	struct member_map entries;     /* of struct aux_address, which are never removed */
	struct member *operator_payee; /* paid for the default payee's member, whatever its entry says; or nullptr */
	uint64_t revision;             /* increases when a confirmed address or operator_payee changes */
	uint64_t saved_revision;       /* the last that the ledger has stored */
};

void aux_addresses_clear(struct aux_addresses *addresses);

/* `member` is a member's script on the parent chain. An entry is valid while `addresses` is. */
struct aux_address *aux_addresses_find(const struct aux_addresses *addresses,
				       const struct script *member); /* or nullptr */
struct aux_address *aux_addresses_find_or_create(struct aux_addresses *addresses, const struct script *member);

/* Counts `work` of the member of `entry`, from a login that names `named`, or no address if that is nullptr. */
void aux_addresses_add_work(struct aux_addresses *addresses, struct aux_address *entry, struct member *named,
			    double work);

/* Counts `work` that aux_addresses_add_work had with no address as naming `named`. `entry` must not be confirmed. */
void aux_addresses_name_work(struct aux_addresses *addresses, struct aux_address *entry, struct member *named,
			     double work);

/* Raises each member's total_work to its weight's, for work from before the chain was mined. */
void aux_addresses_cover_work(struct aux_addresses *addresses, const struct payee_weight *weights, size_t weight_count);

/* Confirms `address` without a vote. These two copy their arguments. */
void aux_addresses_set(struct aux_addresses *addresses, const struct script *member, const char *address,
		       const struct script *script);
void aux_addresses_set_operator(struct aux_addresses *addresses, const char *address, const struct script *script);

/* Sets each weight's aux_payee to its member's confirmed address, if it has one. `weights` is in script order. */
void aux_addresses_assign(struct aux_addresses *addresses, struct payee_weight *weights, size_t weight_count);

/* Returns the work beyond which the candidate of `entry` is confirmed, if all of it names the candidate. */
static inline double aux_address_get_missing_work(const struct aux_address *entry)
{
	return entry->is_confirmed ? 0 : entry->total_work - 2 * entry->named_work;
}

#endif
