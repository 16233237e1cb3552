#include "cli/check_report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/amount.h"
#include "base/memory.h"

void check_report_init(struct check_report *report)
{
	json_t *root = check_allocation(json_pack("{sb sn ss si ss s[] s[] s[] s[]}", "ok", false, "coin", "network",
						  "", "height", 0, "proposal", "pending", "checks", "outputs",
						  "coinbases", "unproven"));

	*report = (struct check_report){.root = root,
					.checks = json_object_get(root, "checks"),
					.outputs = json_object_get(root, "outputs"),
					.coinbases = json_object_get(root, "coinbases"),
					.unproven = json_object_get(root, "unproven")};
}

void check_report_clear(struct check_report *report)
{
	json_decref(report->root);
}

static json_t *create_escaped_string(const char *text)
{
	char escaped[2 * sizeof(struct error)];

	text_escape(escaped, sizeof escaped, text);
	return json_string(escaped);
}

void check_report_add(struct check_report *report, enum check_result result, const char *part, const char *format, ...)
{
	static const char *const names[] = {[CHECK_OK] = "ok", [CHECK_WARNING] = "warning", [CHECK_FAILED] = "failed"};
	char text[2 * sizeof(struct error)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	json_array_append_new(report->checks, json_pack("{ss ss so}", "part", part, "result", names[result], "text",
							create_escaped_string(text)));
	if (result > report->worst_result)
		report->worst_result = result;
}

void check_report_add_unproven(struct check_report *report, const char *part, const char *claim, const char *format,
			       ...)
{
	struct error reason;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason.text, sizeof reason.text, format, arguments);
	va_end(arguments);
	check_report_add(report, CHECK_WARNING, part, "unproven: %s", reason.text);
	for (size_t i = 0; i < json_array_size(report->unproven); i++)
		if (strcmp(json_string_value(json_array_get(report->unproven, i)), claim) == 0)
			return;
	json_array_append_new(report->unproven, json_string(claim));
}

static const char *get_string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static json_int_t get_integer(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void print_outputs(const struct check_report *report)
{
	const json_t *output;
	size_t i;

	printf("\nBlock %lld would pay:\n", get_integer(report->root, "height"));
	json_array_foreach (report->outputs, i, output) {
		const char *address = get_string(output, "address");

		printf("  %18s %s  %-10s  %s%s\n", amount_format(get_integer(output, "amount"), report->decimals).text,
		       report->ticker, get_string(output, "role"), *address ? "" : "script ",
		       *address ? address : get_string(output, "script"));
	}
	if (report->pays_finder)
		puts("A miner who logs in as ADDRESS.worker is the finder in place of this address.");
}

static void print_omitted_members(const struct check_report *report, const json_t *coinbase)
{
	const json_t *members = json_object_get(coinbase, "omitted"), *member;
	size_t i;

	if (json_array_size(members))
		printf("\nThe coinbase of %lld bytes omits these members, who would then have these balances:\n",
		       get_integer(coinbase, "size"));
	json_array_foreach (members, i, member)
		printf("  %18s %s  %s: %s\n",
		       amount_format(get_integer(member, "balance_after"), report->decimals).text, report->ticker,
		       get_string(member, "address"), get_string(member, "text"));
}

static void print_conclusion(const struct check_report *report)
{
	const json_t *claim;
	size_t i;

	if (report->worst_result == CHECK_FAILED || !json_array_size(report->unproven)) {
		printf("\n%s\n",
		       report->worst_result == CHECK_FAILED ? "Not ready: see what failed above." : report->conclusion);
		return;
	}
	json_array_foreach (report->unproven, i, claim)
		printf("%s%s", i ? "; " : "\nReady, but unproven: ", json_string_value(claim));
	puts(".");
}

void check_report_print(const struct check_report *report)
{
	const json_t *item;
	size_t i;

	json_array_foreach (report->checks, i, item)
		printf("%-8s %-10s %s\n", get_string(item, "result"), get_string(item, "part"),
		       get_string(item, "text"));
	if (json_array_size(report->outputs))
		print_outputs(report);
	json_array_foreach (report->coinbases, i, item)
		print_omitted_members(report, item);
	print_conclusion(report);
}

void check_report_print_json(struct check_report *report, const struct error *error)
{
	json_object_set_new(report->root, "ok", json_boolean(!error && report->worst_result != CHECK_FAILED));
	if (error)
		json_object_set_new(report->root, "error", create_escaped_string(error->text));
	json_dumpf(report->root, stdout, JSON_COMPACT);
	putchar('\n');
}
