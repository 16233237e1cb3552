#include "cli/check_auxiliary.h"

#include "base/amount.h"
#include "cli/check_payouts.h"

enum { LISTED_MEMBERS_MAX = 20 }; /* in lines of text; the JSON has all */

struct chain_report {
	struct check_report *report;
	const struct pool *pool;
	size_t chain_index;
	struct auxiliary_status status;
	json_t *outputs, *omitted;
};

static void add_output(void *context, const struct output_status *output)
{
	struct chain_report *chain = context;

	json_array_append_new(chain->outputs, serialize_output(output));
	if (*output->address && json_array_size(chain->outputs) <= LISTED_MEMBERS_MAX)
		check_report_add(chain->report, CHECK_OK, "auxiliary", "%s: %s %s to %s (%s)", chain->status.name,
				 amount_format(output->amount, chain->status.coin->decimals).text,
				 chain->status.coin->ticker, output->address, output_role_to_string(output->role));
}

static bool add_omitted_member(void *context, const struct payment *payment, enum omission_reason reason)
{
	struct chain_report *chain = context;
	struct aux_member_status member;

	json_array_append_new(chain->omitted, serialize_omitted_member(payment, reason));
	if (json_array_size(chain->omitted) > LISTED_MEMBERS_MAX)
		return true;
	pool_get_aux_member_status(chain->pool, &member, chain->chain_index, &payment->script);
	check_report_add(chain->report, CHECK_WARNING, "auxiliary", "%s: %s would be owed %s %s, because %s%s%s",
			 chain->status.name, payment->address,
			 amount_format(payment->balance + payment->carried, chain->status.coin->decimals).text,
			 chain->status.coin->ticker, omission_reason_describe(reason),
			 *member.pending_address ? "; too little of its work has named " : "", member.pending_address);
	return true;
}

static void check_validity(struct check_report *report, const struct auxiliary_status *chain)
{
	if (chain->uses_createauxblock)
		check_report_add_unproven(report, "auxiliary", "an auxiliary block",
					  "%s is mined with createauxblock, because its node allows nothing else: "
					  "block %u is not proposed, "
					  "is lost if the node restarts, and pays all of its %s %s to %s; the members' "
					  "parts are recorded as "
					  "owed",
					  chain->name, chain->node.height,
					  amount_format(chain->reward, chain->coin->decimals).text, chain->coin->ticker,
					  chain->address);
	else if (chain->proposal.state == PROPOSAL_PROVEN)
		check_report_add(
			report, CHECK_OK, "auxiliary",
			"%s: the node would accept block %u%s; a proposal does not cover its AuxPoW", chain->name,
			chain->node.height,
			chain->variant ? ""
				       : ", which pays the finder's address on that chain in place of the operator's");
	else
		check_report_add_unproven(report, "auxiliary", "an auxiliary block", "%s: %s", chain->name,
					  chain->proposal.reason);
}

void check_auxiliary_block(struct check_report *report, const struct pool *pool, size_t chain_index)
{
	struct chain_report chain = {report, pool, chain_index, .outputs = json_array(), .omitted = json_array()};
	const struct auxiliary_status *status = &chain.status;

	pool_get_auxiliary_status(pool, &chain.status, chain_index);
	if (status->block) {
		check_validity(report, status);
		if (!status->uses_createauxblock)
			aux_block_visit_outputs(status->block, add_output, &chain);
		if (status->variant)
			split_variant_visit_omitted(status->variant, add_omitted_member, &chain);
	} else if (status->node.healthy) {
		check_report_add(report, CHECK_FAILED, "auxiliary",
				 "%s: no block was built, because the parent chain has no job or a reply is missing",
				 status->name);
	}
	check_balances(report, pool, status->name, status->coin, &status->ledger_scan);
	if (!chain_index)
		json_object_set_new(report->root, "auxiliary", json_array());
	json_array_append_new(
		json_object_get(report->root, "auxiliary"),
		json_pack("{ss sI ss sb so so}", "name", status->name, "height", (json_int_t)status->node.height,
			  "proposal", proposal_state_to_string(status->proposal.state), "uses_createauxblock",
			  status->uses_createauxblock, "outputs", chain.outputs, "omitted", chain.omitted));
}
