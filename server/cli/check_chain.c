#include "cli/check_chain.h"

#include "base/text.h"

static constexpr double OLD_TIP_SECONDS = 24 * 3600;

/* A regtest chain is private, so it has no identity and no expected pace. */
static void check_public_chain(struct check_report *report, const struct node_status *node, const struct coin *coin)
{
	const struct chain_check_result *chain = node->chain;

	if (!chain->checkpoint)
		check_report_add_unproven(
			report, "chain", "that the node is on the coin's chain",
			"the %s profile has no checkpoint for the network \"%s\", so %s may serve another "
			"coin with the same proof of work",
			coin->name, chain->network, node->url);
	if (!chain->header_count)
		check_report_add_unproven(report, "chain", "that the chain's proof of work is the profile's",
					  "no recent header of %s has a proof of work of %s", node->url,
					  coin->algorithm->name);
	if (chain->tip_age_seconds > OLD_TIP_SECONDS)
		check_report_add_unproven(report, "chain", "that the node is up to date",
					  "the tip of %s is %s old; check the node's peers and version", node->url,
					  format_duration(chain->tip_age_seconds).text);
}

void check_chain(struct check_report *report, const struct node_status *node, const struct coin *coin)
{
	check_report_add(report, CHECK_OK, "node", "%s offers block %u, and its last %zu headers pass %s", node->url,
			 node->height, node->chain->header_count, coin->algorithm->name);
	if (node->chain->checkpoint)
		check_report_add(report, CHECK_OK, "chain", "%s has %s's checkpoint, block %u", node->url, coin->name,
				 node->chain->checkpoint->height);
	if (!chain_is_regtest(node->chain))
		check_public_chain(report, node, coin);
	if (node->agreement == AGREEMENT_UNVERIFIED)
		check_report_add_unproven(report, "chain", "that the backup nodes are on the primary's chain",
					  "%s was not compared with the primary node; both must answer getblockhash",
					  node->url);
	if (*node->template->ignored_fields)
		check_report_add_unproven(
			report, "template", "that a block may ignore the template's unknown fields",
			"the %s profile does not know %s; list each in \"known_fields\" if a block may "
			"ignore it",
			coin->name, node->template->ignored_fields);
}
