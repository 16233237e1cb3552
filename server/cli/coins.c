/* `assay coins`: lists the built-in coin profiles. */
#include <jansson.h>
#include <stdio.h>

#include "cli/command.h"
#include "config/coin.h"

static void print_json(const struct coin *coin)
{
	json_t *row = json_pack("{ss ss ss si si sb}", "name", coin->name, "ticker", coin->ticker, "algorithm",
				coin->algorithm->name, "decimals", coin->decimals, "maturity", coin->maturity,
				"auxiliary", coin->auxpow.chain_id != 0);

	json_dumpf(row, stdout, 0);
	putchar('\n');
	json_decref(row);
}

static void print_text(const struct coin *coin)
{
	printf("%-18s %-7s %-10s %s\n", coin->name, coin->ticker, coin->auxpow.chain_id ? "yes" : "no",
	       coin->algorithm->name);
}

static enum exit_status run_coins(const struct arguments *arguments, struct error *)
{
	bool is_json = get_argument(arguments, "json");
	struct coin *coin;

	if (!is_json)
		printf("%-18s %-7s %-10s %s\n", "name", "ticker", "auxiliary", "algorithm");
	for (size_t i = 0; (coin = coin_load_builtin(i)); i++) {
		(is_json ? print_json : print_text)(coin);
		coin_free(coin);
	}
	return EXIT_OK;
}

const struct command command_coins = {
	.name = "coins",
	.summary = "List the built-in coins.",
	.details = "An auxiliary coin can also be merge-mined under another coin with the same algorithm.",
	.options = {{"json", 0, nullptr, .help = "print one JSON object per line"}},
	.run = run_coins,
};
