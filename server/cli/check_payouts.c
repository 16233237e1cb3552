#include "cli/check_payouts.h"

#include "base/amount.h"
#include "base/memory.h"

json_t *serialize_output(const struct output_status *output)
{
	char *script = allocate_array(2 * output->script_size + 1, 1);

	hex_encode(script, output->script, output->script_size);
	json_t *json = json_pack("{ss ss sI ss}", "role", output_role_to_string(output->role), "address",
				 output->address, "amount", (json_int_t)output->amount, "script", script);

	free(script);
	return json;
}

json_t *serialize_omitted_member(const struct payment *payment, enum omission_reason reason)
{
	return json_pack("{ss ss ss sI sI}", "address", payment->address, "reason", omission_reason_to_string(reason),
			 "text", omission_reason_describe(reason), "balance", (json_int_t)payment->balance,
			 "balance_after", (json_int_t)payment->balance + payment->carried);
}

static void add_output(void *report, const struct output_status *output)
{
	json_array_append_new(((struct check_report *)report)->outputs, serialize_output(output));
}

static bool add_omitted_member(void *members, const struct payment *payment, enum omission_reason reason)
{
	json_array_append_new(members, serialize_omitted_member(payment, reason));
	return true;
}

static void check_coinbase(struct check_report *report, const struct coinbase_status *coinbase, bool is_proven)
{
	json_t *members = check_allocation(json_array());

	if (coinbase->variant)
		split_variant_visit_omitted(coinbase->variant, add_omitted_member, members);
	json_array_append_new(report->coinbases,
			      json_pack("{sI sI sb sb sI so}", "size", (json_int_t)coinbase->size, "size_limit",
					(json_int_t)coinbase->size_limit, "default", coinbase->is_default, "proven",
					is_proven, "paid", (json_int_t)coinbase->paid_count, "omitted", members));
	check_report_add(report, is_proven && !coinbase->omitted_count ? CHECK_OK : CHECK_WARNING, "coinbase",
			 "%zu bytes, %s: pays %zu address%s and omits %zu%s", coinbase->size,
			 is_proven ? "proven" : "unproven", coinbase->paid_count, coinbase->paid_count == 1 ? "" : "es",
			 coinbase->omitted_count, coinbase->is_default ? "; unknown miners get this one" : "");
}

void check_balances(struct check_report *report, const struct pool *pool, const char *chain, const struct coin *coin,
		    const struct ledger_scan_status *scan)
{
	struct payouts *payouts = ledger_get_payouts(pool_get_ledger(pool));
	struct outstanding_balances owed = payouts_get_chain_outstanding(payouts, payouts_get_chain(payouts, chain));
	struct pool_status status;

	pool_get_status(pool, &status);
	if (scan->state == LEDGER_SCAN_CURRENT)
		check_report_add(report, CHECK_OK, "balances",
				 "%s: the ledger has all of this pool's blocks on the chain", chain);
	else if (*scan->message)
		check_report_add(report,
				 scan->state == LEDGER_SCAN_BEHIND && scan->is_withholding ? CHECK_FAILED
											   : CHECK_WARNING,
				 "balances", "%s: %s", chain, scan->message);
	if (status.settings->payout.mode == PAYOUT_SOLO && owed.total > 0)
		check_report_add(report, CHECK_WARNING, "balances",
				 "%s %s is owed to %zu address%s, and solo mode pays no balances; set \"payout.mode\" "
				 "to pplns to pay them",
				 amount_format(owed.total, coin->decimals).text, coin->ticker, owed.member_count,
				 owed.member_count == 1 ? "" : "es");
}

void check_payouts(struct check_report *report, const struct pool *pool, const struct pool_status *status)
{
	struct coinbase_status coinbase;
	bool has_job = pool_visit_outputs(pool, nullptr, add_output, report);

	for (size_t i = 0; has_job && i < status->coinbase_count; i++) {
		pool_get_coinbase_status(pool, &coinbase, i);
		check_coinbase(report, &coinbase, status->proposal.state == PROPOSAL_PROVEN);
	}
	report->pays_finder = !pool_get_default_variant(pool);
	check_balances(report, pool, status->settings->coin->name, status->settings->coin, &status->ledger_scan);
}
