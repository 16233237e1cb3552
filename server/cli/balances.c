/* assay balances: the operator's decision on the balances that pool/ledger_scan.h withholds. */
#include <stdio.h>

#include "base/amount.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/daemon.h"
#include "sqlite/sqlite_store.h"

enum { SCAN_TIMEOUT_SECONDS = 60 };

/* One for the parent chain, then one for each auxiliary chain. */
struct chain_decision {
	const char *name;
	const struct coin *coin;
	bool applies;    /* a discard applies only to a chain whose balances are withheld */
	json_t *amounts; /* by address */
};

struct decision {
	const struct settings *settings;
	bool is_discard;
	struct chain_decision chains[1 + AUXILIARY_MAX];
	size_t chain_count;
};

static struct payout_chain *get_payout_chain(const struct ledger *ledger, const struct chain_decision *chain)
{
	return payouts_get_chain(ledger_get_payouts(ledger), chain->name);
}

/* Adds `sign` times each balance to the member's entry in chain->amounts, and removes an entry that becomes 0. */
static void accumulate_balances(const struct chain_decision *chain, const struct ledger *ledger, int sign)
{
	size_t weight_count;
	struct payee_weight *weights = balances_get_weights(get_payout_chain(ledger, chain)->balances, &weight_count);

	for (size_t i = 0; i < weight_count; i++) {
		const char *address = *weights[i].address ? weights[i].address : "payout.address";
		json_int_t amount =
			json_integer_value(json_object_get(chain->amounts, address)) + sign * weights[i].balance;

		if (amount)
			json_object_set_new(chain->amounts, address, json_integer(amount));
		else
			json_object_del(chain->amounts, address);
	}
	free(weights);
}

static bool is_scan_finished(struct daemon *daemon)
{
	struct pool_status status;
	struct auxiliary_status auxiliary = {};

	pool_get_status(daemon->pool, &status);
	for (size_t i = 0; i < status.settings->auxiliary_count && !auxiliary.is_pending; i++)
		pool_get_auxiliary_status(daemon->pool, &auxiliary, i);
	return (status.ledger_scan.state != LEDGER_SCAN_PENDING && !auxiliary.is_pending) ||
	       get_wall_time() > status.start_time + SCAN_TIMEOUT_SECONDS;
}

/* An auxiliary chain whose node is down is left for a later decision. */
static bool select_withheld_chains(struct decision *decision, const struct pool *pool, struct error *error)
{
	struct pool_status status;
	struct auxiliary_status auxiliary;

	pool_get_status(pool, &status);
	bool is_any_withheld = decision->chains[0].applies = status.ledger_scan.is_withholding;

	for (size_t i = 1; i < decision->chain_count; i++) {
		pool_get_auxiliary_status(pool, &auxiliary, i - 1);
		decision->chains[i].applies =
			auxiliary.ledger_scan.is_withholding && auxiliary.ledger_scan.state != LEDGER_SCAN_PENDING;
		is_any_withheld |= decision->chains[i].applies;
	}
	return is_any_withheld || fail(error, "nothing was discarded: %s",
				       status.ledger_scan.state == LEDGER_SCAN_CURRENT
					       ? "the ledger has all of this pool's blocks, so its balances are owed"
					       : "no balances are withheld");
}

/* Runs the scan on a copy of the ledger, so that a mistaken `discard` cannot cancel balances that are owed. */
static bool check_withheld(struct decision *decision, struct error *error)
{
	struct ledger *ledger = ledger_create_copy(&sqlite_backend, decision->settings, error);
	struct daemon daemon = {.is_finished = is_scan_finished};
	struct settings dry_run = *decision->settings;

	if (!ledger)
		return false;
	dry_run.listener_count = dry_run.upstream_count = 0;
	dry_run.validator = (struct device_settings){.kind = DEVICE_CPU, .threads = 1};
	dry_run.workers.kind = DEVICE_NONE;
	daemon_open(&daemon, &dry_run);
	log_mute(true);
	bool ok = daemon_start(&daemon, &dry_run, (struct pool_options){.ledger = ledger, .fail_fast = true}, error) &&
		  daemon_run(&daemon, error) && (is_scan_finished(&daemon) || fail(error, "interrupted by a signal")) &&
		  select_withheld_chains(decision, daemon.pool, error);

	daemon_close(&daemon);
	log_mute(false);
	ledger_close(ledger);
	return ok;
}

/* A block found on the checkpoint is in the copy. Any later one was found since, with the old balances withheld. */
static bool store_decision(struct decision *decision, struct error *error)
{
	struct ledger *ledger = ledger_create(&sqlite_backend, decision->settings, error);

	if (!ledger)
		return false;
	daemon_import_spool(decision->settings, ledger);
	bool ok = !decision->is_discard || check_withheld(decision, error);

	for (const struct chain_decision *chain = decision->chains;
	     ok && chain < decision->chains + decision->chain_count; chain++) {
		if (!chain->applies)
			continue;
		ok = !decision->is_discard ||
		     ledger_discard_balances(ledger, chain->name,
					     get_payout_chain(ledger, chain)->checkpoint.height + 1, error);
		accumulate_balances(chain, ledger, 1);
		if (ok)
			ledger_set_checkpoint(ledger, chain->name, &(struct chain_checkpoint){});
	}
	ledger_close(ledger);
	return ok;
}

static bool verify_decision(const struct decision *decision, struct error *error)
{
	struct ledger *ledger = ledger_create_copy(&sqlite_backend, decision->settings, error);
	bool ok = ledger;

	for (const struct chain_decision *chain = decision->chains;
	     ok && chain < decision->chains + decision->chain_count; chain++) {
		if (!chain->applies)
			continue;
		ok = !get_payout_chain(ledger, chain)->checkpoint.height ||
		     fail(error, "the ledger in %s could not be written; see above", decision->settings->data_dir);
		if (decision->is_discard)
			accumulate_balances(chain, ledger, -1);
	}
	ledger_close(ledger);
	return ok;
}

static void print_json(const struct decision *decision, const char *action)
{
	json_t *auxiliary = check_allocation(json_object());

	for (size_t i = 1; i < decision->chain_count; i++)
		json_object_set(auxiliary, decision->chains[i].name, decision->chains[i].amounts);
	json_t *root = check_allocation(json_pack("{sb ss sO so}", "ok", true, "action", action, "balances",
						  decision->chains[0].amounts, "auxiliary", auxiliary));

	json_dumpf(root, stdout, JSON_COMPACT);
	putchar('\n');
	json_decref(root);
}

static void print_text(const struct decision *decision)
{
	size_t balance_count = 0;
	const char *address;
	json_t *amount;

	for (const struct chain_decision *chain = decision->chains; chain < decision->chains + decision->chain_count;
	     chain++) {
		json_object_foreach (chain->amounts, address, amount)
			printf("%18s %s  %s\n", amount_format(json_integer_value(amount), chain->coin->decimals).text,
			       chain->coin->ticker, address);
		balance_count += json_object_size(chain->amounts);
	}
	printf("%zu balances were %s.\n", balance_count,
	       decision->is_discard ? "discarded" : "confirmed, and later blocks will pay them");
}

static bool apply_decision(const struct arguments *arguments, const struct settings *settings, bool is_discard,
			   struct error *error)
{
	struct decision decision = {
		settings, is_discard, {{settings->coin->name, settings->coin, true, json_object()}}, 1};

	for (size_t i = 0; i < settings->auxiliary_count; i++)
		decision.chains[decision.chain_count++] = (struct chain_decision){
			settings->auxiliary[i].name, settings->auxiliary[i].coin, true, json_object()};
	bool ok = store_decision(&decision, error) && verify_decision(&decision, error);

	if (ok && get_argument(arguments, "json"))
		print_json(&decision, arguments->operand);
	else if (ok)
		print_text(&decision);
	for (size_t i = 0; i < decision.chain_count; i++)
		json_decref(decision.chains[i].amounts);
	return ok;
}

static enum exit_status run_balances(const struct arguments *arguments, struct error *error)
{
	bool is_discard = strcmp(arguments->operand, "discard") == 0;

	if (!is_discard && strcmp(arguments->operand, "confirm") != 0) {
		error_set(error, "the action is \"%s\"; expected confirm or discard", arguments->operand);
		return EXIT_ERROR;
	}
	struct settings *settings = settings_load(get_argument(arguments, "config"), error);
	bool ok = settings &&
		  (!sqlite_backend.is_absent(settings) ||
		   fail(error, "there is no ledger in the data_dir %s", settings->data_dir)) &&
		  apply_decision(arguments, settings, is_discard, error);

	settings_free(settings);
	return ok ? EXIT_OK : EXIT_ERROR;
}

const struct command command_balances = {
	.name = "balances",
	.summary = "Confirm or discard the balances of a ledger that is behind the chain",
	.operand = "confirm|discard",
	.details = "Stop the pool first. confirm lets later blocks pay the withheld balances, and discard sets them to "
		   "0.\n"
		   "Both list the balances.",
	.options = {CONFIG_OPTION, {"json", 0, nullptr, "print one JSON object"}},
	.run = run_balances,
};
