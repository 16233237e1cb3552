/* assay reload: SIGHUP with a result, for systemd's ExecReload and for certificate renewal hooks. */
#include <stdio.h>

#include "base/log.h"
#include "cli/command.h"
#include "cli/control.h"
#include "config/settings.h"

static constexpr double TIMEOUT_SECONDS = 60;

static enum exit_status report_reply(json_t *reply, bool is_json)
{
	const char *error_message = json_string_value(json_object_get(reply, "error"));
	const json_t *unapplied = json_object_get(reply, "unapplied");
	bool ok = !error_message && !json_array_size(unapplied);

	if (is_json) {
		json_object_set_new(reply, "ok", json_boolean(ok));
		json_dumpf(reply, stdout, JSON_COMPACT);
		putchar('\n');
	} else if (error_message) {
		log_error("the settings were not reloaded: %s", error_message);
	} else {
		for (size_t i = 0; i < json_array_size(unapplied); i++)
			log_warning("%s", json_string_value(json_array_get(unapplied, i)));
		log_info("the pool has applied every %schange", ok ? "" : "other ");
	}
	return ok ? EXIT_OK : EXIT_CHECK_FAILED;
}

static enum exit_status run_reload(const struct arguments *arguments, struct error *error)
{
	struct settings *settings = settings_load(get_argument(arguments, "config"), error);
	json_t *reply = settings ? control_call(settings->data_dir, "reload", TIMEOUT_SECONDS, error) : nullptr;
	enum exit_status status = reply ? report_reply(reply, get_argument(arguments, "json")) : EXIT_ERROR;

	json_decref(reply);
	settings_free(settings);
	return status;
}

const struct command command_reload = {
	.name = "reload",
	.summary = "Make the running pool reload its settings and certificates",
	.details = "The pool applies what it can. The exit status is 1 if it names a change that it could not.",
	.options = {CONFIG_OPTION, {"json", 0, nullptr, .help = "print one JSON object"}},
	.run = run_reload,
};
