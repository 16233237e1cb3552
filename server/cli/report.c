#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/report_audit.h"
#include "cli/report_filter.h"
#include "cli/table_output.h"
#include "sqlite/sqlite_store.h"

enum { DEFAULT_DECIMALS = 8 };

struct report {
	const struct settings *settings;
	struct report_filter filter;
	struct snapshot *snapshot;
	struct table_output *table;

	const struct ledger_block *block; /* whose payments are being visited */
	bool pays_member;                 /* of the filter */
	struct adjustment *adjustments;   /* those that are not listed yet, oldest first */
	size_t adjustment_count, adjustment_capacity;
};

/* The ledger may have a chain that the settings no longer name. */
static void select_chain(struct report *report, const char *name)
{
	const struct coin *coin = settings_find_coin(report->settings, name);
	struct coin *builtin = coin ? nullptr : coin_load(name, &(struct error){});

	table_output_set_decimals(report->table, coin      ? coin->decimals
						 : builtin ? builtin->decimals
							   : DEFAULT_DECIMALS);
	coin_free(builtin);
}

/* Amounts count only for such a block, so that a column's sum is what the chain has paid. */
static bool is_in_chain(const struct ledger_block *block)
{
	return block->status == BLOCK_ACCEPTED || block->status == BLOCK_MATURE;
}

static struct digest_text format_txid(const struct ledger_block *block)
{
	return digest_equal(&block->coinbase_txid, &(struct digest){}) ? (struct digest_text){}
								       : digest_format(&block->coinbase_txid);
}

static const struct table_column block_columns[] = {
	{"time", CELL_TIME},
	{"chain", CELL_TEXT},
	{"height", CELL_INTEGER},
	{"hash", CELL_TEXT},
	{"status", CELL_TEXT},
	{"confirmations", CELL_INTEGER},
	{"reward", CELL_COINS},
	{"worker", CELL_TEXT},
	{"window", CELL_REAL},
	{"last_share", CELL_INTEGER},
	{"reason", CELL_TEXT},
	{"as_of_height", CELL_INTEGER},
	{"as_of_time", CELL_TIME},
	{"paid", CELL_COINS},
	{"coinbase_txid", CELL_TEXT},
	{"mature_time", CELL_TIME},
	{},
};

static void match_payment(void *context, const struct payment *payment)
{
	struct report *report = context;

	report->pays_member |= payment->amount && report_filter_has_payment(&report->filter, payment);
}

static void add_block(void *context, const struct ledger_block *block)
{
	struct report *report = context;
	struct digest_text hash = digest_format(&block->id), txid = format_txid(block);
	union table_cell cells[] = {
		{.real = block->time},
		{.text = block->chain},
		{.integer = block->height},
		{.text = hash.text},
		{.text = block_status_to_string(block->status)},
		{.integer = block->confirmations},
		{.integer = block->reward},
		{.text = block->worker},
		{.real = block->mark.size},
		{.integer = (int64_t)block->mark.last_share},
		{.text = block->reason},
		{.integer = block->confirmations > 0 ? (int64_t)block->height + block->confirmations - 1 : 0},
		{.real = block->update_time},
		{.integer = is_in_chain(block) ? block->reward : 0},
		{.text = txid.text},
		{.real = block->mature_time},
	};

	report->pays_member = !report->filter.address;
	if (report->filter.address)
		snapshot_visit_payments(report->snapshot, &block->id, match_payment, report);
	if (!report->pays_member || !report_filter_has_block(&report->filter, block))
		return;
	select_chain(report, block->chain);
	table_output_add_row(report->table, cells);
}

static void list_blocks(struct report *report)
{
	snapshot_visit_blocks(report->snapshot, add_block, report);
}

static const struct table_column worker_columns[] = {
	{"name", CELL_TEXT},
	{"address", CELL_TEXT},
	{"accepted", CELL_INTEGER},
	{"rejected", CELL_INTEGER},
	{"work", CELL_REAL},
	{"upstream_work", CELL_REAL},
	{"best_difficulty", CELL_REAL},
	{"last_share", CELL_TIME},
	{},
};

static void add_worker(void *context, const struct account_record *record)
{
	struct report *report = context;
	const struct account *account = &record->account;
	union table_cell cells[] = {
		{.text = account->name},
		{.text = account->address},
		{.integer = (int64_t)account->accepted},
		{.integer = (int64_t)account->rejected},
		{.real = account->work},
		{.real = account->upstream_work},
		{.real = account->best_difficulty},
		{.real = account->last_share_time},
	};

	if (report_filter_has_member(&report->filter, account->address, &account->script))
		table_output_add_row(report->table, cells);
}

static void list_workers(struct report *report)
{
	snapshot_visit_accounts(report->snapshot, add_worker, report);
}

static const struct table_column payout_columns[] = {
	{"address", CELL_TEXT},     {"paid", CELL_COINS},          {"immature", CELL_COINS}, {"owed", CELL_COINS},
	{"window_work", CELL_REAL}, {"window_percent", CELL_REAL}, {"settled", CELL_COINS},  {},
};

static void add_payout(void *context, const struct payout_summary *summary)
{
	struct report *report = context;
	union table_cell cells[] = {
		{.text = summary->address},    {.integer = summary->paid},     {.integer = summary->immature},
		{.integer = summary->balance}, {.real = summary->window_work}, {.real = summary->window_percent},
		{.integer = summary->settled},
	};

	if (report_filter_has_member(&report->filter, summary->address, &summary->script))
		table_output_add_row(report->table, cells);
}

static void list_payouts(struct report *report)
{
	const char *chain = report->filter.chain ? report->filter.chain : report->settings->coin->name;

	select_chain(report, chain);
	snapshot_visit_payouts(report->snapshot, chain, add_payout, report);
}

static const struct table_column payment_columns[] = {
	{"time", CELL_TIME},
	{"chain", CELL_TEXT},
	{"height", CELL_INTEGER},
	{"hash", CELL_TEXT},
	{"status", CELL_TEXT},
	{"address", CELL_TEXT},
	{"amount", CELL_COINS},
	{"carried", CELL_COINS},
	{"owed_before", CELL_COINS},
	{"window_work", CELL_REAL},
	{"coinbase_amount", CELL_COINS},
	{"coinbase_txid", CELL_TEXT},
	{"mature_time", CELL_TIME},
	{"is_fee", CELL_BOOLEAN},
	{"aux_address", CELL_TEXT},
	{"settled", CELL_COINS},
	{},
};

static void add_payment(void *context, const struct payment *payment)
{
	struct report *report = context;
	const struct ledger_block *block = report->block;
	struct digest_text hash = digest_format(&block->id), txid = format_txid(block);
	union table_cell cells[] = {
		{.real = block->time},
		{.text = block->chain},
		{.integer = block->height},
		{.text = hash.text},
		{.text = block_status_to_string(block->status)},
		{.text = payment->address},
		{.integer = is_in_chain(block) ? payment->amount : 0},
		{.integer = block_status_is_payable(block->status) ? payment->carried : 0},
		{.integer = payment->balance},
		{.real = payment->work},
		{.integer = payment->amount},
		{.text = txid.text},
		{.real = block->mature_time},
		{.integer = payment->is_fee},
		{.text = payment->aux_address},
		{.integer = 0},
	};

	if (report_filter_has_payment(&report->filter, payment))
		table_output_add_row(report->table, cells);
}

/* The default payee has no address of its own. */
static const char *get_receiver(const struct report *report, const struct adjustment *adjustment)
{
	const char *payout_address = report->settings->payout.address;

	return *adjustment->to_address || !payout_address ? adjustment->to_address : payout_address;
}

/* An adjustment has one row for each member, with no amount in a coinbase. */
static void add_adjustment_side(struct report *report, const struct adjustment *adjustment, bool is_source)
{
	const char *address = is_source ? adjustment->from_address : get_receiver(report, adjustment);
	int64_t carried = is_source ? -adjustment->amount : adjustment->amount;
	union table_cell cells[] = {
		{.real = adjustment->time},
		{.text = adjustment->chain},
		{.integer = 0},
		{.text = ""},
		{.text = adjustment_kind_to_string(adjustment->kind)},
		{.text = address},
		{.integer = 0},
		{.integer = adjustment->is_discarded ? 0 : carried},
		{.integer = 0},
		{.real = 0},
		{.integer = 0},
		{.text = ""},
		{.real = 0},
		{.integer = false},
		{.text = ""},
		{.integer = is_source && adjustment->kind == ADJUSTMENT_SETTLE ? adjustment->amount : 0},
	};

	static_assert(COUNT_OF(cells) == COUNT_OF(payment_columns) - 1);
	if (report_filter_has_member(&report->filter, address,
				     is_source ? &adjustment->from_script : &adjustment->to_script))
		table_output_add_row(report->table, cells);
}

static void collect_adjustment(void *context, const struct adjustment *adjustment)
{
	struct report *report = context;

	if (!report_filter_has_adjustment(&report->filter, adjustment))
		return;
	RESERVE_ARRAY(report->adjustments, report->adjustment_capacity, report->adjustment_count + 1);
	report->adjustments[report->adjustment_count++] = *adjustment;
}

static void add_adjustments_since(struct report *report, double time)
{
	while (report->adjustment_count && report->adjustments[report->adjustment_count - 1].time >= time) {
		const struct adjustment *adjustment = &report->adjustments[--report->adjustment_count];

		select_chain(report, adjustment->chain);
		add_adjustment_side(report, adjustment, true);
		add_adjustment_side(report, adjustment, false);
	}
}

static void add_payments(void *context, const struct ledger_block *block)
{
	struct report *report = context;

	add_adjustments_since(report, block->time);
	if (!report_filter_has_block(&report->filter, block))
		return;
	select_chain(report, block->chain);
	report->block = block;
	snapshot_visit_payments(report->snapshot, &block->id, add_payment, report);
}

static void list_payments(struct report *report)
{
	snapshot_visit_adjustments(report->snapshot, collect_adjustment, report);
	snapshot_visit_blocks(report->snapshot, add_payments, report);
	add_adjustments_since(report, -INFINITY);
}

static const struct table_column adjustment_columns[] = {
	{"time", CELL_TIME},
	{"number", CELL_INTEGER},
	{"kind", CELL_TEXT},
	{"chain", CELL_TEXT},
	{"from", CELL_TEXT},
	{"to", CELL_TEXT},
	{"amount", CELL_COINS},
	{"is_discarded", CELL_BOOLEAN},
	{"last_share", CELL_INTEGER},
	{"note", CELL_TEXT},
	{},
};

static void add_adjustment(void *context, const struct adjustment *adjustment)
{
	struct report *report = context;
	const struct report_filter *filter = &report->filter;
	union table_cell cells[] = {
		{.real = adjustment->time},
		{.integer = (int64_t)adjustment->number},
		{.text = adjustment_kind_to_string(adjustment->kind)},
		{.text = adjustment->chain},
		{.text = adjustment->from_address},
		{.text = get_receiver(report, adjustment)},
		{.integer = adjustment->amount},
		{.integer = adjustment->is_discarded},
		{.integer = (int64_t)adjustment->last_share},
		{.text = adjustment->note},
	};

	select_chain(report, adjustment->chain);
	if (report_filter_has_adjustment(filter, adjustment) &&
	    (report_filter_has_member(filter, adjustment->from_address, &adjustment->from_script) ||
	     report_filter_has_member(filter, get_receiver(report, adjustment), &adjustment->to_script)))
		table_output_add_row(report->table, cells);
}

static void list_adjustments(struct report *report)
{
	snapshot_visit_adjustments(report->snapshot, add_adjustment, report);
}

static const struct table_column share_columns[] = {
	{"header", CELL_TEXT},    {"difficulty", CELL_REAL},
	{"number", CELL_INTEGER}, {"time", CELL_TIME},
	{"worker", CELL_TEXT},    {"address", CELL_TEXT},
	{"slice", CELL_INTEGER},  {"source", CELL_TEXT},
	{"payee", CELL_TEXT},     {},
};

static bool add_share(void *context, const struct stored_share *share)
{
	struct report *report = context;
	char header[2 * sizeof *share->header + 1];
	union table_cell cells[] = {
		{.text = header},
		{.real = share->difficulty},
		{.integer = (int64_t)share->number},
		{.real = share->time},
		{.text = share->worker},
		{.text = share->address},
		{.integer = (int64_t)share->slice},
		{.text = share->upstream ? "upstream" : "own"},
		{.text = share->is_plain ? "default" : "address"},
	};

	if (!report_filter_has_time(&report->filter, share->time) ||
	    !report_filter_has_member(&report->filter, share->address, &(struct script){}))
		return true;
	hex_encode(header, share->header, sizeof *share->header);
	if (report->table)
		table_output_add_row(report->table, cells);
	else
		printf("%s %.17g\n", header, share->difficulty);
	return !ferror(stdout);
}

static void list_shares(struct report *report)
{
	uint64_t skipped_count = snapshot_visit_shares(report->snapshot, add_share, report);

	if (skipped_count)
		log_warning("%" PRIu64
			    " shares are missing: they were pruned during the report, or lost from a corrupt journal",
			    skipped_count);
}

enum { ALL_FILTERS = FILTER_DATE | FILTER_ADDRESS | FILTER_STATUS | FILTER_CHAIN };

static const struct report_type {
	const char *name;
	const struct table_column *columns;
	void (*list_rows)(struct report *report);
	unsigned filters;
	bool has_plain_format; /* replaces TABLE_ALIGNED */
} report_types[] = {
	{"blocks", block_columns, list_blocks, ALL_FILTERS, false},
	{"workers", worker_columns, list_workers, FILTER_ADDRESS, false},
	{"payouts", payout_columns, list_payouts, FILTER_ADDRESS | FILTER_CHAIN, false},
	{"payments", payment_columns, list_payments, ALL_FILTERS, false},
	{"adjustments", adjustment_columns, list_adjustments, ALL_FILTERS, false},
	{"shares", share_columns, list_shares, FILTER_DATE | FILTER_ADDRESS, true},
};

/* The format does not follow the locale, or a script's input would depend on its environment. */
static void warn_of_decimal_comma(void)
{
	locale_t locale = newlocale(LC_NUMERIC_MASK, "", nullptr);

	if (!locale)
		return;
	if (*nl_langinfo_l(RADIXCHAR, locale) == ',')
		log_warning("a spreadsheet in this locale misreads decimal points; use --decimal-comma for it");
	freelocale(locale);
}

static bool select_format(enum table_format *format, const struct arguments *arguments, struct error *error)
{
	bool json = get_argument(arguments, "json");

	*format = get_argument(arguments, "decimal-comma") ? TABLE_CSV_DECIMAL_COMMA
		  : get_argument(arguments, "csv")         ? TABLE_CSV
		  : json                                   ? TABLE_JSON
							   : TABLE_ALIGNED;
	if (*format == TABLE_CSV)
		warn_of_decimal_comma();
	return !json || *format == TABLE_JSON || fail(error, "--csv and --json are mutually exclusive");
}

static bool print_report(struct report *report, const struct report_type *type, const struct arguments *arguments,
			 struct error *error)
{
	struct report_filter *filter = &report->filter;
	enum table_format format;

	if (get_argument(arguments, "block"))
		return fail(error, "--block applies only to the report \"audit\"");
	if (!select_format(&format, arguments, error) || !report_filter_parse(filter, arguments, type->filters, error))
		return false;
	report->snapshot = snapshot_open(&sqlite_backend, report->settings, error);
	if (!report->snapshot)
		return false;
	if (filter->address && !report_filter_find_member(filter, report->snapshot))
		log_warning("the ledger does not have the address \"%s\"", filter->address);
	if (filter->chain && !settings_find_coin(report->settings, filter->chain))
		log_warning("the settings have no chain \"%s\"", filter->chain);
	if (format != TABLE_ALIGNED || !type->has_plain_format)
		report->table = table_output_begin(format, type->columns);
	if (report->table && get_argument(arguments, "local-time"))
		table_output_use_local_time(report->table);
	type->list_rows(report);
	if (report->table)
		table_output_end(report->table);
	free(report->adjustments);
	return snapshot_close(report->snapshot, error);
}

static const struct report_type *find_report_type(const char *name, struct error *error)
{
	for (size_t i = 0; i < COUNT_OF(report_types); i++)
		if (strcmp(name, report_types[i].name) == 0)
			return &report_types[i];
	error_set(error,
		  "unknown report \"%s\"; expected blocks, workers, payouts, payments, adjustments, shares or audit",
		  name);
	return nullptr;
}

/* An audit file has one format, and all the evidence. */
static bool print_audit(const struct arguments *arguments, struct error *error)
{
	if (get_argument(arguments, "csv") || get_argument(arguments, "decimal-comma"))
		return fail(error, "the report \"audit\" has no CSV format");
	return report_filter_parse(&(struct report_filter){}, arguments, 0, error) &&
	       print_audit_report(get_argument(arguments, "config"), get_argument(arguments, "block"), error);
}

static enum exit_status run_report(const struct arguments *arguments, struct error *error)
{
	if (strcmp(arguments->operand, "audit") == 0)
		return print_audit(arguments, error) ? EXIT_OK : EXIT_ERROR;
	const struct report_type *type = find_report_type(arguments->operand, error);
	struct settings *settings = type ? settings_load(get_argument(arguments, "config"), error) : nullptr;
	bool ok = settings && print_report(&(struct report){.settings = settings}, type, arguments, error);

	settings_free(settings);
	return ok ? EXIT_OK : EXIT_ERROR;
}

const struct command command_report = {
	.name = "report",
	.summary = "Print the ledger, whether or not the pool is running.",
	.operand = "REPORT",
	.details = "REPORT is one of:\n"
		   "  blocks       every block found, with its status\n"
		   "  workers      each worker's totals\n"
		   "  payouts      each member: paid, immature, owed, and its work in the window\n"
		   "  payments     what each block paid to each address, and each change to a balance\n"
		   "  adjustments  the moves and settlements of assay admin\n"
		   "  shares       the stored shares, as lines that assay verify reads\n"
		   "  audit        the evidence for a block or the current window, which assay audit checks\n"
		   "A DATE is 2026, 2026-04, 2026-04-06 or 2026-04-06T00:00+01:00.",
	.options =
		{
			CONFIG_OPTION,
			{.name = "csv", .help = "print CSV"},
			{.name = "decimal-comma", .help = "print CSV with decimal commas and semicolons"},
			{.name = "json", .help = "print a JSON array"},
			{"year", 0, "YEAR", "only this calendar year"},
			{"from", 0, "DATE", "only from the start of DATE"},
			{"to", 0, "DATE", "only to the end of DATE"},
			{.name = "local-time", .help = "read and print dates in the local time zone instead of UTC"},
			{.name = "by-maturity", .help = "only mature blocks, dated by when they matured"},
			{"address", 0, "ADDRESS", "only this member"},
			{"status", 0, "LIST", "only these statuses, such as mature,accepted", .repeats = true},
			{"chain", 0, "NAME", "only this chain"},
			{"block", 0, "HASH", "the block to audit"},
		},
	.run = run_report,
};
