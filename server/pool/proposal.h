/* Block proposals (BIP23): the real job, serialized as a block without proof of work, is validated by the node.
 *
 * A job is proposed at startup, for each new tip or node, and when the coinbase layout changes. Its variants are
 * proposed in turn, and it is proven once all have passed. In solo mode each type of payee script is proposed too. One
 * proposal is in flight at a time. The status is that of the last reply, so only the first job waits for its proposal.
 * Event loop thread only. */
#ifndef ASSAY_POOL_PROPOSAL_H
#define ASSAY_POOL_PROPOSAL_H

#include "chain/template.h"
#include "mining/events.h"
#include "node/rpc.h"

enum proposal_state {
	PROPOSAL_PENDING,  /* no node has replied yet */
	PROPOSAL_PROVEN,   /* the node would accept the block */
	PROPOSAL_UNPROVEN, /* the node does not support proposals, or did not reply */
	PROPOSAL_FAILED,   /* the node would reject the block, so the job is withheld */
};

const char *proposal_state_to_string(enum proposal_state state);

struct proposal_status {
	enum proposal_state state;
	const char *reason; /* empty unless unproven or failed */
	double time;        /* seconds since 1970 */
	uint32_t height;
};

/* Calls `completed` after each proposal. deciding_node is the node if it has just found the job valid or invalid, and
 * otherwise NULL. `coin` and `events` are borrowed. */
struct proposer *proposer_create(struct event_base *base, const struct coin *coin, const struct event_handler *events,
				 void (*completed)(void *context, const struct rpc *deciding_node), void *context);
void proposer_free(struct proposer *proposer); /* before the nodes */

/* Sets the latest job, with the template that it keeps alive, its node and payout.address's script. Call it at least
 * once a second: it also retries a proposal that failed or had no reply. */
void proposer_set_job(struct proposer *proposer, struct job *job, const struct template *template, struct rpc *node,
		      const struct script *default_script);

/* Schedules a proposal for the type of `script`, if that is new. Fails if the node has rejected that type. */
[[nodiscard]] bool proposer_check_script(struct proposer *proposer, const struct script *script, struct error *error);

bool proposer_has_rejected_script(const struct proposer *proposer);

/* Returns whether a node has rejected the default version mask of a profile that has none. Jobs must then have none. */
bool proposer_has_rejected_rolling(const struct proposer *proposer);

const struct proposal_status *proposer_get_status(const struct proposer *proposer);

#endif
