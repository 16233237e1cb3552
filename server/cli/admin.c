/* assay admin: sends one request to the running pool, which cli/admin_server.c executes. */
#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "cli/admin_server.h"
#include "cli/command.h"
#include "cli/table_output.h"

static constexpr double TIMEOUT_SECONDS = 60;

static bool set_option(json_t *request, const struct arguments *arguments, const char *name, struct error *error)
{
	const char *value = get_argument(arguments, name);

	return !value || json_object_set_new(request, name, json_string(value)) == 0 ||
	       fail(error, "--%s is not UTF-8 text", name);
}

static bool build_request(json_t *request, const struct arguments *arguments, struct error *error)
{
	json_t *operands = json_object_get(request, "operands");

	for (char *const *operand = arguments->further_operands; *operand; operand++)
		if (json_array_append_new(operands, json_string(*operand)) != 0)
			return fail(error, "the operand \"%s\" is not UTF-8 text", *operand);
	if (get_argument(arguments, "chain") && strcmp(arguments->operand, "settle") != 0 &&
	    strcmp(arguments->operand, "set-address") != 0)
		return fail(error, "--chain applies only to settle and set-address");
	return admin_check_usage(arguments->operand, json_array_size(operands), error) &&
	       json_object_set_new(request, "action", json_string(arguments->operand)) == 0 &&
	       set_option(request, arguments, "chain", error) && set_option(request, arguments, "note", error);
}

static void print_bans(const json_t *bans)
{
	static const struct table_column columns[] = {
		{"subject", CELL_TEXT}, {"time", CELL_TIME}, {"note", CELL_TEXT}, {}};
	struct table_output *table = table_output_begin(TABLE_ALIGNED, columns);
	json_t *ban;
	size_t index;

	json_array_foreach (bans, index, ban) {
		union table_cell cells[] = {{.text = ""}, {.real = 0}, {.text = ""}};

		json_unpack(ban, "{ss s?F s?s}", "subject", &cells[0].text, "time", &cells[1].real, "note",
			    &cells[2].text);
		table_output_add_row(table, cells);
	}
	table_output_end(table);
}

static enum exit_status print_reply(json_t *reply, bool is_json)
{
	const char *error_message = json_string_value(json_object_get(reply, "error"));

	json_object_set_new(reply, "ok", json_boolean(!error_message));
	if (is_json) {
		json_dumpf(reply, stdout, JSON_COMPACT);
		putchar('\n');
	} else if (error_message) {
		log_error("%s", error_message);
	} else if (json_object_get(reply, "bans")) {
		print_bans(json_object_get(reply, "bans"));
	} else {
		puts(json_string_value(json_object_get(reply, "message")));
	}
	return error_message ? EXIT_CHECK_FAILED : EXIT_OK;
}

static enum exit_status run_admin(const struct arguments *arguments, struct error *error)
{
	json_t *request = check_allocation(json_pack("{ss s[]}", "request", "admin", "operands"));
	struct settings *settings = build_request(request, arguments, error)
					    ? settings_load(get_argument(arguments, "config"), error)
					    : nullptr;
	json_t *reply = settings ? control_send(settings->data_dir, request, TIMEOUT_SECONDS, error) : nullptr;
	enum exit_status status = reply ? print_reply(reply, get_argument(arguments, "json")) : EXIT_ERROR;

	json_decref(reply);
	json_decref(request);
	settings_free(settings);
	return status;
}

const struct command command_admin = {
	.name = "admin",
	.summary = "Ban or disconnect miners, and move or settle balances, in the running pool",
	.operand = "ACTION",
	.has_further_operands = true,
	.details = "ACTION is one of:\n"
		   "  ban WORKER|ADDRESS|IP       disconnect it, and refuse its logins; IP may be a CIDR block\n"
		   "  unban WORKER|ADDRESS|IP     lift that ban\n"
		   "  bans                        list the bans\n"
		   "  kick WORKER|ADDRESS|IP      disconnect it; it may reconnect\n"
		   "  forget WORKER|ADDRESS       remove disconnected workers from the dashboard and the alerts\n"
		   "  move OLD_ADDRESS NEW_ADDRESS  give a member's work and balances to its new address\n"
		   "  settle ADDRESS [AMOUNT]     record that you have paid a member's balance, or AMOUNT coins of it\n"
		   "  set-address ADDRESS AUX_ADDRESS  set where an auxiliary chain pays a member\n"
		   "The exit status is 1 if the pool refuses.",
	.options = {CONFIG_OPTION,
		    {"chain", 0, "NAME", "the auxiliary chain, for settle and set-address"},
		    {"note", 0, "TEXT", "stored with a ban, move or settlement, such as a txid"},
		    {"json", 0, nullptr, "print one JSON object"}},
	.run = run_admin,
};
