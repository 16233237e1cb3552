#include "node/chain_comparison.h"

#include "base/clock.h"
#include "base/memory.h"

/* Nodes of one chain may disagree about its last blocks. */
enum { ANCHOR_DEPTH = 6, ANCHOR_INTERVAL_SECONDS = 10 };

struct chain_comparison {
	void (*changed)(void *context);
	void *context;

	struct chain_member *reference; /* the last to be asked for the anchor; NULL once it is unhealthy */
	struct rpc_call *call;
	uint32_t requested_height;
	double next_request_at; /* monotonic seconds */

	bool has_anchor;
	uint32_t anchor_height;
	struct digest anchor_hash;
	unsigned anchor_revision;
};

static uint32_t get_tip_height(const struct chain_member *member)
{
	uint32_t next_height = node_get_template(member->node)->height;

	return next_height ? next_height - 1 : 0;
}

static void set_agreement(struct chain_member *member, enum chain_agreement agreement)
{
	member->agreement = agreement;
	member->error.text[0] = '\0';
}

static void reject_member(struct chain_member *member, const char *finding)
{
	error_set(&member->error,
		  "the node at %s %s: it lacks block %u %s; a backup node must follow the same chain as the first of "
		  "\"nodes\"",
		  rpc_get_url(node_get_rpc(member->node)), finding, member->expected_height,
		  digest_format(&member->expected_hash).text);
	if (member->agreement != AGREEMENT_DIFFERENT && !node_get_health(member->node)->silent)
		log_warning("%s", member->error.text);
	member->agreement = AGREEMENT_DIFFERENT;
}

static void handle_member_hash(void *context, struct rpc_reply *reply)
{
	struct chain_member *member = context;
	struct digest hash;

	if (!digest_parse(&hash, json_string_value(reply->result))) {
		if (member->agreement == AGREEMENT_PENDING)
			set_agreement(member, AGREEMENT_UNVERIFIED);
	} else if (digest_equal(&hash, &member->expected_hash)) {
		set_agreement(member, AGREEMENT_SAME);
	} else {
		reject_member(member, "is on another chain than the primary node");
	}
	member->comparison->changed(member->comparison->context);
}

static void compare_member(struct chain_member *member)
{
	const struct chain_comparison *comparison = member->comparison;

	member->anchor_revision = comparison->anchor_revision;
	member->expected_height = comparison->anchor_height;
	member->expected_hash = comparison->anchor_hash;
	if (!comparison->has_anchor)
		set_agreement(member, AGREEMENT_UNVERIFIED);
	else if (get_tip_height(member) < comparison->anchor_height)
		reject_member(member, "is behind the primary node's chain");
	else
		rpc_call(node_get_rpc(member->node), &member->call,
			 &(struct rpc_request){"getblockhash", json_pack("[I]", (json_int_t)comparison->anchor_height),
					       .done = handle_member_hash, .context = member});
}

static void handle_anchor_hash(void *context, struct rpc_reply *reply)
{
	struct chain_comparison *comparison = context;
	struct digest hash;

	if (digest_parse(&hash, json_string_value(reply->result))) {
		comparison->has_anchor = true;
		comparison->anchor_height = comparison->requested_height;
		comparison->anchor_hash = hash;
	}
	comparison->anchor_revision++;
	comparison->changed(comparison->context);
}

/* Without a reference, the last anchor is compared again, because a rejected node may have reached it. */
static void renew_anchor(struct chain_comparison *comparison, struct chain_member *reference)
{
	rpc_cancel(&comparison->call);
	comparison->reference = reference;
	comparison->next_request_at = get_monotonic_time() + ANCHOR_INTERVAL_SECONDS;
	if (!reference) {
		comparison->anchor_revision++;
		return;
	}
	uint32_t tip_height = get_tip_height(reference);

	comparison->requested_height = tip_height > ANCHOR_DEPTH ? tip_height - ANCHOR_DEPTH : 0;
	rpc_call(node_get_rpc(reference->node), &comparison->call,
		 &(struct rpc_request){"getblockhash", json_pack("[I]", (json_int_t)comparison->requested_height),
				       .done = handle_anchor_hash, .context = comparison});
}

static void reset_member(struct chain_comparison *comparison, struct chain_member *member)
{
	rpc_cancel(&member->call);
	set_agreement(member, AGREEMENT_PENDING);
	if (!comparison || comparison->reference != member)
		return;
	rpc_cancel(&comparison->call);
	comparison->reference = nullptr;
}

void chain_comparison_update(struct chain_comparison *comparison, struct chain_member *const *members, size_t count)
{
	struct chain_member *reference = nullptr;

	for (size_t i = 0; i < count; i++) {
		members[i]->comparison = comparison;
		if (!members[i]->is_healthy)
			reset_member(comparison, members[i]);
		else if (i == 0)
			set_agreement(members[i], AGREEMENT_SAME);
		if (!reference && chain_member_is_usable(members[i]))
			reference = members[i];
	}
	bool is_new_reference = reference != comparison->reference;

	if (count > 1 &&
	    (is_new_reference || (!comparison->call && get_monotonic_time() > comparison->next_request_at)))
		renew_anchor(comparison, reference);
	for (size_t i = 1; i < count; i++) {
		struct chain_member *member = members[i];

		if (is_new_reference && reference == members[0] && member->agreement == AGREEMENT_UNVERIFIED)
			set_agreement(member, AGREEMENT_PENDING);
		if (member->is_healthy && member != reference && !member->call && !comparison->call &&
		    (member->agreement == AGREEMENT_PENDING || member->anchor_revision != comparison->anchor_revision))
			compare_member(member);
	}
}

void chain_member_clear(struct chain_member *member)
{
	reset_member(member->comparison, member);
}

struct chain_comparison *chain_comparison_create(void (*changed)(void *context), void *context)
{
	struct chain_comparison *comparison = allocate_array(1, sizeof *comparison);

	*comparison = (struct chain_comparison){changed, context, .reference = nullptr};
	return comparison;
}

void chain_comparison_free(struct chain_comparison *comparison)
{
	free(comparison);
}
