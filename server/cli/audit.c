/* `assay audit`: checks an audit file, and prints what each member's shares prove beside its credit and payment. */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#include "audit/audit_file.h"
#include "audit/work_check.h"
#include "base/amount.h"
#include "base/memory.h"
#include "base/thread.h"
#include "cli/command.h"

struct audit_output {
	struct audit *audit;
	const struct audited_member **members; /* by descending credit */
	size_t member_count;
	json_t *notes; /* of strings: what the file states and no share can prove */
};

static struct short_text format_utc(int64_t seconds)
{
	struct short_text formatted = {};
	struct tm parts;

	if (gmtime_r(&(time_t){seconds}, &parts))
		strftime(formatted.text, sizeof formatted.text, "%F %T UTC", &parts);
	return formatted;
}

static struct short_text format_coins(const struct audit *audit, int64_t amount)
{
	return amount_format(amount, (unsigned)audit->decimals);
}

static int compare_credits(const void *left, const void *right)
{
	const struct audited_member *a = *(const struct audited_member *const *)left,
				    *b = *(const struct audited_member *const *)right;

	if (a->claimed_work != b->claimed_work)
		return a->claimed_work > b->claimed_work ? -1 : 1;
	return compare_scripts(&a->key->script, &b->key->script);
}

static void list_members(struct audit_output *output)
{
	struct audit *audit = output->audit;
	void *const *members = member_map_get_items(&audit->members);

	output->members =
		(const struct audited_member **)allocate_array(audit->members.count + 1, sizeof *output->members);
	for (size_t i = 0; audit->is_complete && i < audit->members.count; i++) {
		const struct audited_member *member = members[i];

		if (member->is_claimed || member->share_count)
			output->members[output->member_count++] = member;
	}
	qsort((void *)output->members, output->member_count, sizeof *output->members, compare_credits);
}

#define ADD_NOTE(output, ...) json_array_append_new((output)->notes, json_sprintf(__VA_ARGS__))

static void add_adjustment_note(struct audit_output *output, const struct audited_adjustment *adjustment)
{
	const struct audit *audit = output->audit;
	const char *from = adjustment->from_script.size ? adjustment->from_address : "the plain names";
	const char *to = adjustment->to_script.size ? adjustment->to_address : audit->default_address;

	if (adjustment->is_move)
		ADD_NOTE(output, "on %s the operator moved the work and a balance of %s from %s to %s",
			 format_utc(adjustment->time).text, format_coins(audit, adjustment->amount).text, from, to);
	else
		ADD_NOTE(output, "on %s the operator settled a balance of %s of %s, as paid outside the coinbase",
			 format_utc(adjustment->time).text, format_coins(audit, adjustment->amount).text, from);
}

static void list_notes(struct audit_output *output)
{
	const struct audit *audit = output->audit;

	output->notes = json_array();
	for (size_t i = 0; i < audit->adjustment_count; i++)
		add_adjustment_note(output, &audit->adjustments[i]);
	for (size_t i = 0; i < audit->payee_count; i++)
		if (audit->payee_list[i]->redirected_work)
			ADD_NOTE(output,
				 "work of %.10g that commits to %s is credited to %s, as mined under plain names",
				 units_to_difficulty(audit->payee_list[i]->redirected_work),
				 audit->payee_list[i]->address, audit->default_address);
	for (size_t i = 0; i < output->member_count; i++)
		if (output->members[i]->is_unsafe)
			ADD_NOTE(output, "%s is said to be unsafe to pay, so its earnings are carried",
				 output->members[i]->address);
	if (audit->block && audit->is_pplns && audit->window_work <= 0)
		ADD_NOTE(output, "%s", "the window was empty, so the block pays its finder");
	if (audit->block && audit->block->other_amount)
		ADD_NOTE(output, "the coinbase also pays %s to outputs that the coin is said to require",
			 format_coins(audit, audit->block->other_amount).text);
}

/* JSON */

static json_t *serialize_member(const struct audit *audit, const struct audited_member *member)
{
	json_t *object = json_pack("{ss sb sI sf sf sf sI sI ss}", "address", member->address, "plain",
				   !member->key->script.size, "shares", (json_int_t)member->share_count, "proven_work",
				   units_to_difficulty(member->proven_work), "margin_percent",
				   MIN(100 * get_member_margin(member), 1e300), "credited_work", member->claimed_work,
				   "first_ntime", (json_int_t)member->first_ntime, "last_ntime",
				   (json_int_t)member->last_ntime, "result", member_result_to_string(member->result));

	if (audit->block)
		json_object_update_new(object,
				       json_pack("{sI sI sI}", "earned", (json_int_t)member->earned, "owed_before",
						 (json_int_t)member->balance, "paid", (json_int_t)member->paid));
	return object;
}

static json_t *serialize_block(const struct audited_block *block)
{
	return json_pack("{ss sI sI sI ss sI}", "hash", digest_format(&block->id).text, "height",
			 (json_int_t)block->height, "reward", (json_int_t)block->reward, "fee", (json_int_t)block->fee,
			 "fee_address", block->fee_address, "other_outputs", (json_int_t)block->other_amount);
}

static void print_json(const struct audit_output *output)
{
	const struct audit *audit = output->audit;
	json_t *members = json_array(), *failures = json_array();

	for (size_t i = 0; i < output->member_count; i++)
		json_array_append_new(members, serialize_member(audit, output->members[i]));
	for (size_t i = 0; i < MIN(audit->failures.count, AUDIT_MESSAGES_MAX); i++)
		json_array_append_new(failures, json_string(audit->failures.messages[i]));
	json_t *root = json_pack(
		"{sb ss sI ss sf sf sf sf so? sI sf so sO sI so}", "ok", !audit->failures.count, "coin", audit->coin,
		"decimals", (json_int_t)audit->decimals, "mode", audit->is_pplns ? "pplns" : "solo", "fee_percent",
		audit->fee_percent, "window", audit->window, "window_work", audit->window_work, "work_without_evidence",
		audit->work_without_evidence, "block", audit->block ? serialize_block(audit->block) : nullptr, "shares",
		(json_int_t)audit->share_line_count, "confidence_percent", AUDIT_CONFIDENCE_PERCENT, "members", members,
		"notes", output->notes, "failure_count", (json_int_t)audit->failures.count, "failures", failures);

	json_dumpf(root, stdout, JSON_REAL_PRECISION(15));
	putchar('\n');
	json_decref(root);
}

/* Text */

static void print_terms(const struct audit *audit)
{
	const struct audited_block *block = audit->block;

	printf("%s (%s): mode %s, fee %g%%, window %g times the network difficulty\n", audit->coin,
	       audit->algorithm->name, audit->is_pplns ? "pplns" : "solo", audit->fee_percent, audit->window);
	if (!block) {
		puts("The current window, which no block has paid yet");
		return;
	}
	printf("Block %s at height %" PRId64 "\nReward %s", digest_format(&block->id).text, block->height,
	       format_coins(audit, block->reward).text);
	if (block->fee)
		printf(", with a fee of %s to %s", format_coins(audit, block->fee).text, block->fee_address);
	putchar('\n');
}

static void print_member(const struct audit *audit, const struct audited_member *member, int address_width)
{
	char margin[16] = "exact";

	if (member->threshold > 0)
		snprintf(margin, sizeof margin, "%.3g%%", 100 * get_member_margin(member));
	printf("%-*s %9" PRIu64 " %13.7g %7s %13.7g %8.4f", address_width, member->address, member->share_count,
	       units_to_difficulty(member->proven_work), margin, member->claimed_work,
	       audit->window_work > 0 ? 100 * member->claimed_work / audit->window_work : 100);
	if (audit->block)
		printf(" %15s %15s %15s", format_coins(audit, member->earned).text,
		       format_coins(audit, member->balance).text, format_coins(audit, member->paid).text);
	printf("  %s%s\n", member_result_to_string(member->result), member->key->script.size ? "" : " (plain names)");
}

static void print_members(const struct audit_output *output)
{
	const struct audit *audit = output->audit;
	int address_width = 0;
	uint32_t first_ntime = UINT32_MAX, last_ntime = 0;
	bool is_estimate = false;

	for (size_t i = 0; i < output->member_count; i++) {
		const struct audited_member *member = output->members[i];

		address_width = MAX(address_width, (int)strlen(member->address));
		first_ntime = member->share_count ? MIN(first_ntime, member->first_ntime) : first_ntime;
		last_ntime = MAX(last_ntime, member->last_ntime);
		is_estimate |= member->threshold > 0;
	}
	if (last_ntime)
		printf("Shares from %s to %s\n", format_utc(first_ntime).text, format_utc(last_ntime).text);
	printf("\n%-*s %9s %13s %7s %13s %8s", address_width, "address", "shares", "proven work", "margin",
	       "credited work", "percent");
	if (audit->block)
		printf(" %15s %15s %15s", "earned", "owed before", "paid");
	puts("  result");
	for (size_t i = 0; i < output->member_count; i++)
		print_member(audit, output->members[i], address_width);
	if (is_estimate)
		printf("\nWork with a margin is estimated from the member's best shares, with %g%% confidence.\n",
		       AUDIT_CONFIDENCE_PERCENT);
}

static void print_text(const struct audit_output *output)
{
	const struct audit *audit = output->audit;

	print_terms(audit);
	if (output->member_count)
		print_members(output);
	putchar('\n');
	for (size_t i = 0; i < json_array_size(output->notes); i++)
		printf("Not provable: %s\n", json_string_value(json_array_get(output->notes, i)));
	for (size_t i = 0; i < MIN(audit->failures.count, AUDIT_MESSAGES_MAX); i++)
		printf("Failure: %s\n", audit->failures.messages[i]);
	if (audit->failures.count)
		printf("The audit failed, with %" PRIu64 " failure%s.\n", audit->failures.count,
		       audit->failures.count == 1 ? "" : "s");
	else
		printf("The audit passed: %" PRIu64 " share%s checked.%s\n", audit->share_line_count,
		       audit->share_line_count == 1 ? "" : "s",
		       audit->block ? " Check that the block is on the chain." : "");
}

static enum exit_status run_audit(const struct arguments *arguments, struct error *error)
{
	unsigned thread_count = get_cpu_count();
	struct input_window input = {};
	struct audit_output output = {};

	if (get_integer_argument(arguments, &thread_count, "threads", 1, THREADS_MAX, error) &&
	    input_open(&input, arguments->operand, thread_count, error))
		output.audit = audit_file(&input, error);
	input_close(&input);
	if (!output.audit)
		return EXIT_ERROR;
	list_members(&output);
	list_notes(&output);
	(get_argument(arguments, "json") ? print_json : print_text)(&output);
	enum exit_status status = output.audit->failures.count ? EXIT_CHECK_FAILED : EXIT_OK;

	json_decref(output.notes);
	free((void *)output.members);
	audit_free(output.audit);
	return status;
}

const struct command command_audit = {
	.name = "audit",
	.summary = "Check a pool's shares and payout, from a file that it published.",
	.operand = "FILE",
	.details = "FILE is from `assay report audit` or the pool's dashboard; - is standard input. It needs no node,\n"
		   "settings or ledger. The exit status is 0 only if every claim in the file holds.",
	.options =
		{
			{"threads", 0, "N", .help = "maximum number of threads (default: one per core)"},
			{"json", .help = "print one JSON object"},
		},
	.run = run_audit,
};
