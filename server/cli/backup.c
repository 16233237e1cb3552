/* assay backup and assay restore. */
#include "ledger/backup.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "sqlite/sqlite_store.h"

static void handle_stop_signal(int)
{
	archive_interrupt();
}

/* The first signal fails the copy, which removes the staging directory. A second one ends the process. */
static void install_signal_handlers(void)
{
	struct sigaction action = {.sa_handler = handle_stop_signal, .sa_flags = (int)SA_RESETHAND | SA_RESTART};

	sigaction(SIGINT, &action, nullptr);
	sigaction(SIGTERM, &action, nullptr);
}

static json_t *create_json_text(const char *text)
{
	char escaped[4 * sizeof(struct error)];

	text_escape(escaped, sizeof escaped, text);
	return json_string(escaped);
}

static void print_json(json_t *root)
{
	json_dumpf(check_allocation(root), stdout, JSON_COMPACT);
	putchar('\n');
	json_decref(root);
}

static void print_summary(const struct arguments *arguments, const struct settings *settings,
			  const struct backup_summary *summary, bool is_restore)
{
	if (get_argument(arguments, "json")) {
		print_json(json_pack(
			"{sb so so ss sI sI sI sI}", "ok", true, "file", create_json_text(arguments->operand),
			"data_dir", create_json_text(settings->data_dir), "coin", settings->coin->name, "shares",
			(json_int_t)summary->share_count, "blocks", (json_int_t)summary->block_count, "files",
			(json_int_t)summary->archive.file_count, "bytes", (json_int_t)summary->archive.size));
		return;
	}
	printf("%s and verified %s: shares %" PRIu64 ", blocks %" PRIu64 ", files %" PRIu64 ", bytes %" PRIu64 ".\n",
	       is_restore ? "Restored" : "Wrote", is_restore ? settings->data_dir : arguments->operand,
	       summary->share_count, summary->block_count, summary->archive.file_count, summary->archive.size);
	if (is_restore)
		puts("Run assay check next: it searches the chain for this pool's blocks since the backup.\n"
		     "Repeat any assay admin move or settle that is newer than the backup.");
}

static enum exit_status run_transfer(const struct arguments *arguments, bool is_restore, struct error *error)
{
	struct settings *settings = settings_load(get_argument(arguments, "config"), error);
	struct backup_summary summary = {};
	enum archive_result result = ARCHIVE_FAILED;

	install_signal_handlers();
	if (settings && is_restore)
		result = backup_restore(&summary, &sqlite_backend, settings, arguments->operand, error);
	else if (settings && backup_create(&summary, &sqlite_backend, settings, arguments->operand, error))
		result = ARCHIVE_OK;
	if (result == ARCHIVE_OK)
		print_summary(arguments, settings, &summary, is_restore);
	else if (get_argument(arguments, "json"))
		print_json(json_pack("{sb so}", "ok", false, "error", create_json_text(error->text)));
	if (result == ARCHIVE_INVALID)
		log_error("%s", error->text);
	settings_free(settings);
	return result == ARCHIVE_OK ? EXIT_OK : result == ARCHIVE_INVALID ? EXIT_CHECK_FAILED : EXIT_ERROR;
}

static enum exit_status run_backup(const struct arguments *arguments, struct error *error)
{
	return run_transfer(arguments, false, error);
}

static enum exit_status run_restore(const struct arguments *arguments, struct error *error)
{
	return run_transfer(arguments, true, error);
}

const struct command command_backup = {
	.name = "backup",
	.summary = "Write the ledger and the rest of data_dir to one verified file",
	.operand = "TARGET",
	.details = "It may run beside the pool. TARGET must be a new file or an earlier backup, which is replaced.",
	.options = {CONFIG_OPTION, {"json", 0, nullptr, "print one JSON object"}},
	.run = run_backup,
};

const struct command command_restore = {
	.name = "restore",
	.summary = "Restore a backup into an empty data_dir",
	.operand = "SOURCE",
	.details = "The exit status is 1 if SOURCE is damaged, empty, another coin's or from a newer Assay.",
	.options = {CONFIG_OPTION, {"json", 0, nullptr, "print one JSON object"}},
	.run = run_restore,
};
