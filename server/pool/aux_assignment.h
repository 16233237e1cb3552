/* The operator's choice of a member's address on an auxiliary chain. Event loop thread only. */
#ifndef ASSAY_POOL_AUX_ASSIGNMENT_H
#define ASSAY_POOL_AUX_ASSIGNMENT_H

#include "pool/aux_login.h"

/* Zero it, and set the first three members. The strings are borrowed. */
struct aux_assignment {
	const char *chain_name; /* may be NULL if there is only one auxiliary chain */
	const char *address_text;
	struct script member;

	struct address *address; /* the owner releases it, before the chains are freed */
	double deadline;         /* monotonic */
	uint64_t revision;       /* of the chain's addresses, once they have it; or 0 */
};

enum assignment_result { ASSIGNMENT_PENDING, ASSIGNMENT_STORED, ASSIGNMENT_FAILED };

/* Has the node check the address, confirms it, and waits for the ledger to store it. Call it again shortly while it is
 * pending. Otherwise `message` describes the result. */
enum assignment_result aux_assignment_advance(struct aux_assignment *assignment, const struct aux_chain_set *set,
					      struct error *message);

#endif
