#include "cli/report_filter.h"

#include <math.h>
#include <strings.h>
#include <time.h>

#include "base/memory.h"

/* An adjustment's kind is its status, and follows the statuses of a block. */
enum { STATUS_COUNT = BLOCK_STATUS_COUNT + ADJUSTMENT_SETTLE + 1, YEAR_MIN = 1970 };

/* Dates */

static const struct date_format {
	const char *pattern;
	size_t last_field_offset; /* in struct tm */
} date_formats[] = {
	{"%Y-%m-%dT%H:%M:%S", offsetof(struct tm, tm_sec)},
	{"%Y-%m-%d %H:%M:%S", offsetof(struct tm, tm_sec)},
	{"%Y-%m-%dT%H:%M", offsetof(struct tm, tm_min)},
	{"%Y-%m-%d %H:%M", offsetof(struct tm, tm_min)},
	{"%Y-%m-%d", offsetof(struct tm, tm_mday)},
	{"%Y-%m", offsetof(struct tm, tm_mon)},
	{"%Y", offsetof(struct tm, tm_year)},
};

/* `zone` is the text after the date: empty, "Z" or an offset. Returns NaN for any other. */
static double convert_date(struct tm date, const char *zone, bool is_local)
{
	struct tm offset = {};
	const char *end = *zone ? strptime(zone, "%z", &offset) : zone;

	date.tm_isdst = -1;
	if (!end || *end)
		return NAN;
	return (double)(is_local && !*zone ? mktime(&date) : timegm(&date) - offset.tm_gmtoff);
}

/* Sets `*time` to the start or the end of the year, month, day, minute or second that option `name` gives. */
static bool parse_date(double *time, const struct arguments *arguments, const char *name, bool is_end,
		       struct error *error)
{
	const char *text = get_argument(arguments, name);

	for (size_t i = 0; text && i < COUNT_OF(date_formats); i++) {
		struct tm date = {.tm_mday = 1};
		const char *zone = strptime(text, date_formats[i].pattern, &date);
		struct tm normalized = date;

		if (!zone)
			continue;
		timegm(&normalized);
		if (date.tm_year + 1900 < YEAR_MIN || normalized.tm_mday != date.tm_mday ||
		    (*zone && !strchr(date_formats[i].pattern, ':')))
			break;
		*(int *)((char *)&date + date_formats[i].last_field_offset) += is_end;
		*time = convert_date(date, zone, get_argument(arguments, "local-time"));
		if (!isnan(*time))
			return true;
	}
	return !text ||
	       fail(error,
		    "--%s is \"%s\"; expected a date such as 2026, 2026-04, 2026-04-06 or 2026-04-06T00:00+01:00", name,
		    text);
}

static bool parse_period(struct report_filter *filter, const struct arguments *arguments, struct error *error)
{
	bool has_year = get_argument(arguments, "year");

	if (has_year && (get_argument(arguments, "from") || get_argument(arguments, "to")))
		return fail(error, "--year cannot be combined with --from or --to");
	return parse_date(&filter->start_time, arguments, has_year ? "year" : "from", false, error) &&
	       parse_date(&filter->end_time, arguments, has_year ? "year" : "to", true, error) &&
	       (filter->start_time < filter->end_time || fail(error, "--from is after --to"));
}

/* Other options */

static const char *get_status_name(unsigned status)
{
	return status < BLOCK_STATUS_COUNT ? block_status_to_string(status)
					   : adjustment_kind_to_string(status - BLOCK_STATUS_COUNT);
}

static bool parse_statuses(struct report_filter *filter, const char *list, struct error *error)
{
	do {
		size_t length = strcspn(list += strspn(list, " "), ", ");
		unsigned status = 0;

		while (status < STATUS_COUNT &&
		       (strncasecmp(get_status_name(status), list, length) != 0 || get_status_name(status)[length]))
			status++;
		if (status == STATUS_COUNT)
			return fail(error,
				    "--status has \"%.*s\"; expected pending, accepted, mature, orphaned, rejected, "
				    "move or "
				    "settle",
				    (int)length, list);
		filter->statuses |= 1U << status;
		list += length + strspn(list + length, ", ");
	} while (*list);
	return true;
}

bool report_filter_parse(struct report_filter *filter, const struct arguments *arguments, unsigned supported,
			 struct error *error)
{
	static const struct {
		const char *name;
		unsigned kind;
	} options[] = {{"from", FILTER_DATE},          {"to", FILTER_DATE},         {"year", FILTER_DATE},
		       {"by-maturity", FILTER_STATUS}, {"address", FILTER_ADDRESS}, {"status", FILTER_STATUS},
		       {"chain", FILTER_CHAIN}};

	*filter = (struct report_filter){.start_time = -INFINITY,
					 .end_time = INFINITY,
					 .uses_maturity = get_argument(arguments, "by-maturity"),
					 .address = get_argument(arguments, "address"),
					 .chain = get_argument(arguments, "chain")};
	for (size_t i = 0; i < COUNT_OF(options); i++)
		if (get_argument(arguments, options[i].name) && !(supported & options[i].kind))
			return fail(error, "--%s does not apply to the report \"%s\"", options[i].name,
				    arguments->operand);
	for (size_t i = 0; get_argument_at(arguments, "status", i); i++)
		if (!parse_statuses(filter, get_argument_at(arguments, "status", i), error))
			return false;
	return parse_period(filter, arguments, error);
}

/* Members */

/* Removes a URI scheme or a CashAddr prefix, and surrounding whitespace. */
static const char *trim_address(const char *address, size_t *length)
{
	address = strchr(address, ':') ? strrchr(address, ':') + 1 : address + strspn(address, " \t");
	*length = strcspn(address, " \t\r\n");
	return address;
}

static bool is_same_spelling(const char *a, const char *b)
{
	size_t a_length, b_length;

	a = trim_address(a, &a_length);
	b = trim_address(b, &b_length);
	return a_length && a_length == b_length && strncasecmp(a, b, a_length) == 0;
}

struct address_search {
	struct report_filter *filter;
	struct snapshot *snapshot;
	bool is_found;
};

static void match_member(struct address_search *search, const char *address, const struct script *script)
{
	if (is_same_spelling(search->filter->address, address)) {
		search->filter->script = *script;
		search->is_found = true;
	}
}

static void match_account(void *search, const struct account_record *record)
{
	match_member(search, record->account.address, &record->account.script);
}

static void match_adjustment(void *search, const struct adjustment *adjustment)
{
	match_member(search, adjustment->from_address, &adjustment->from_script);
	match_member(search, adjustment->to_address, &adjustment->to_script);
}

static void match_payment(void *search, const struct payment *payment)
{
	match_member(search, payment->address, &payment->script);
	match_member(search, payment->aux_address, &(struct script){}); /* another chain's script is no member's */
}

static void match_block(void *context, const struct ledger_block *block)
{
	struct address_search *search = context;

	if (!search->is_found)
		snapshot_visit_payments(search->snapshot, &block->id, match_payment, search);
}

bool report_filter_find_member(struct report_filter *filter, struct snapshot *snapshot)
{
	struct address_search search = {.filter = filter, .snapshot = snapshot};

	snapshot_visit_accounts(snapshot, match_account, &search);
	snapshot_visit_adjustments(snapshot, match_adjustment, &search);
	snapshot_visit_blocks(snapshot, match_block, &search);
	return search.is_found;
}

/* Rows */

bool report_filter_has_time(const struct report_filter *filter, double time)
{
	return time >= filter->start_time && time < filter->end_time;
}

bool report_filter_has_member(const struct report_filter *filter, const char *address, const struct script *script)
{
	return !filter->address || (script->size && script_equal(script, &filter->script)) ||
	       is_same_spelling(filter->address, address);
}

bool report_filter_has_payment(const struct report_filter *filter, const struct payment *payment)
{
	return report_filter_has_member(filter, payment->address, &payment->script) ||
	       report_filter_has_member(filter, payment->aux_address, &(struct script){});
}

static bool has_row(const struct report_filter *filter, const char *chain, unsigned status, double time)
{
	return (!filter->chain || strcasecmp(filter->chain, chain) == 0) &&
	       (!filter->statuses || filter->statuses >> status & 1) && report_filter_has_time(filter, time);
}

/* A block that matured before that time was recorded keeps its own date, so that no year omits it. */
bool report_filter_has_block(const struct report_filter *filter, const struct ledger_block *block)
{
	return (!filter->uses_maturity || block->status == BLOCK_MATURE) &&
	       has_row(filter, block->chain, block->status,
		       filter->uses_maturity && block->mature_time > 0 ? block->mature_time : block->time);
}

bool report_filter_has_adjustment(const struct report_filter *filter, const struct adjustment *adjustment)
{
	return has_row(filter, adjustment->chain, BLOCK_STATUS_COUNT + adjustment->kind, adjustment->time);
}
