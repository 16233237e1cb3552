#include "pool/transfer.h"

#include <stdio.h>

#include "base/amount.h"
#include "base/clock.h"
#include "base/memory.h"

enum { MOVE_FOLLOW_UP_SECONDS = 2 * 86400 };

/* Frees `weights`. Returns a zeroed weight if `script` has none. */
static struct payee_weight take_weight(struct payee_weight *weights, size_t count, const struct script *script)
{
	struct payee_weight weight = {};

	for (size_t i = 0; i < count; i++)
		if (script_equal(weights[i].script, script))
			weight = weights[i];
	free(weights);
	return weight;
}

/* These two omit what is under plain names, which follows payout.address. */

static struct payee_weight get_balance(const struct payout_chain *chain, const struct script *script)
{
	size_t count;
	struct payee_weight *weights = balances_get_weights(chain->balances, &count);

	return take_weight(weights, count, script);
}

static work_units get_window_work(struct payouts *payouts, const struct script *script)
{
	size_t count;
	struct payee_weight *weights = window_compute_weights(payouts_get_window(payouts), &count);

	return take_weight(weights, count, script).work;
}

static bool has_any_balance(struct payouts *payouts, const struct script *script)
{
	for (const struct payout_chain *chain = payouts_get_chain(payouts, nullptr); chain; chain = chain->next)
		if (get_balance(chain, script).balance)
			return true;
	return false;
}

/* Appends the transfer of the whole balance on `chain`. */
static struct adjustment *append_adjustment(struct transfer *transfer, const struct ledger *ledger,
					    const struct payout_chain *chain, const struct adjustment *request)
{
	struct payee_weight weight = get_balance(chain, &request->from_script);

	transfer->adjustments = resize_array(transfer->adjustments, transfer->count + 1, sizeof *transfer->adjustments);
	struct adjustment *adjustment = &transfer->adjustments[transfer->count++];

	*adjustment = *request;
	adjustment->time = get_wall_time();
	adjustment->amount = weight.balance;
	adjustment->queue_height = weight.queue_height;
	adjustment->last_share = ledger_get_totals(ledger)->accepted;
	adjustment->last_slice = 0;
	snprintf(adjustment->chain, sizeof adjustment->chain, "%s", chain->name);
	return adjustment;
}

static bool check_not_withheld(const struct payout_chain *chain, struct error *error)
{
	return !chain->withholds_balances ||
	       fail(error,
		    "the %s balances are withheld until the ledger is known to have every block; see assay check",
		    chain->name);
}

/* The moved work must count against a stranger's claim to the new member's auxiliary address, as it did for the old. */
static void move_aux_address(struct aux_addresses *addresses, const struct adjustment *move)
{
	const struct aux_address *source = aux_addresses_find(addresses, &move->from_script);

	if (!source)
		return;
	struct aux_address *receiver = aux_addresses_find_or_create(addresses, &move->to_script);

	if (source->is_confirmed && !receiver->is_confirmed)
		aux_addresses_set(addresses, &move->to_script, source->payee->address, &source->payee->script);
	else if (!receiver->is_confirmed)
		aux_addresses_add_work(addresses, receiver, nullptr, source->total_work);
}

bool transfer_build_move(struct transfer *transfer, struct ledger *ledger, const struct adjustment *request,
			 struct error *error)
{
	struct payouts *payouts = ledger_get_payouts(ledger);
	const struct script *script = &request->from_script;

	*transfer = (struct transfer){.window_work = units_to_difficulty(get_window_work(payouts, script))};
	if (script_equal(script, &request->to_script))
		return fail(error, "%s and %s are the same member", request->from_address, request->to_address);
	if (!window_has_work(payouts_get_window(payouts), script) && !has_any_balance(payouts, script))
		return fail(error, "%s has no work and no balance; that of plain worker names follows payout.address",
			    request->from_address);
	for (const struct payout_chain *chain = payouts_get_chain(payouts, nullptr); chain; chain = chain->next)
		if (get_balance(chain, script).balance && !check_not_withheld(chain, error))
			return false;
	const struct payout_chain *parent = payouts_get_chain(payouts, nullptr);

	append_adjustment(transfer, ledger, parent, request)->kind = ADJUSTMENT_MOVE;
	for (struct payout_chain *chain = parent->next; chain; chain = chain->next) {
		if (get_balance(chain, script).balance)
			append_adjustment(transfer, ledger, chain, request)->kind = ADJUSTMENT_MOVE;
		move_aux_address(&chain->addresses, request);
	}
	transfer->adjustments->last_slice = window_close_slice(payouts_get_window(payouts));
	return true;
}

bool transfer_build_settlement(struct transfer *transfer, struct ledger *ledger, const struct adjustment *request,
			       unsigned decimals, struct error *error)
{
	struct payouts *payouts = ledger_get_payouts(ledger);
	const struct payout_chain *chain = payouts_get_chain(payouts, request->chain);
	const struct member *default_payee = payouts_get_default_payee(payouts);

	*transfer = (struct transfer){};
	struct adjustment *adjustment = append_adjustment(transfer, ledger, chain, request);

	if (default_payee && script_equal(&default_payee->script, &request->from_script))
		return fail(error, "%s is payout.address, to which a settlement transfers a balance",
			    request->from_address);
	if (adjustment->amount <= 0)
		return fail(error, "%s is owed nothing on %s: its balance is %s", request->from_address, chain->name,
			    amount_format(adjustment->amount, decimals).text);
	if (request->amount > adjustment->amount)
		return fail(error, "AMOUNT is %s; expected at most the balance, %s",
			    amount_format(request->amount, decimals).text,
			    amount_format(adjustment->amount, decimals).text);
	adjustment->kind = ADJUSTMENT_SETTLE;
	if (request->amount)
		adjustment->amount = request->amount;
	return check_not_withheld(chain, error);
}

static bool is_endpoint(const struct adjustment *adjustment, const struct script *script)
{
	return adjustment->kind == ADJUSTMENT_MOVE &&
	       (script_equal(&adjustment->from_script, script) || script_equal(&adjustment->to_script, script));
}

/* Returns the address that has the balance of `move` now. `end` is the end of the array that contains `move`. */
static const char *find_final_address(const struct adjustment *move, const struct adjustment *end)
{
	for (const struct adjustment *later = move + 1; later < end; later++)
		if (later->kind == ADJUSTMENT_MOVE && script_equal(&later->from_script, &move->to_script))
			move = later;
	return move->to_address;
}

const struct adjustment *transfer_find_incomplete_move(struct ledger *ledger, const char **to_address)
{
	struct payouts *payouts = ledger_get_payouts(ledger);
	size_t count;
	const struct adjustment *adjustments = ledger_get_adjustments(ledger, &count);

	for (size_t i = count; i-- > 0 && adjustments[i].time > get_wall_time() - MOVE_FOLLOW_UP_SECONDS;) {
		const struct script *script = &adjustments[i].from_script;
		bool is_latest = adjustments[i].kind == ADJUSTMENT_MOVE;

		for (size_t later = i + 1; is_latest && later < count; later++)
			is_latest = !is_endpoint(&adjustments[later], script);
		if (is_latest && has_any_balance(payouts, script) &&
		    !window_has_work(payouts_get_window(payouts), script)) {
			*to_address = find_final_address(&adjustments[i], adjustments + count);
			return &adjustments[i];
		}
	}
	return nullptr;
}
