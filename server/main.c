#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"
#include "net/descriptors.h"

extern const struct command command_init, command_check, command_serve, command_reload, command_mine, command_report,
	command_verify, command_audit, command_bench, command_devices, command_coins, command_backup, command_restore,
	command_balances, command_admin, command_alerts;

static const struct command *const commands[] = {
	&command_init,  &command_check,  &command_serve,   &command_reload,  &command_admin,    &command_alerts,
	&command_mine,  &command_report, &command_backup,  &command_restore, &command_balances, &command_verify,
	&command_audit, &command_bench,  &command_devices, &command_coins,
};

static void print_usage(FILE *stream)
{
	fputs("Usage: assay COMMAND [OPTION...]\nA small private mining pool and solo miner.\n\n", stream);
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		fprintf(stream, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\nassay COMMAND --help shows a command's options, and assay --version the version.\n", stream);
}

static enum exit_status dispatch_command(int argc, char **argv, struct error *error)
{
	if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 || strcmp(argv[0], "help") == 0) {
		print_usage(stdout);
		return EXIT_OK;
	}
	if (strcmp(argv[0], "--version") == 0) {
		puts("assay " ASSAY_VERSION);
		return EXIT_OK;
	}
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (strcmp(argv[0], commands[i]->name) == 0)
			return command_run(commands[i], argc, argv, error);
	error_set(error, "unknown command \"%s\"; see assay --help", argv[0]);
	return EXIT_ERROR;
}

int main(int argc, char **argv)
{
	struct error error = {""};

	if (argc < 2) {
		print_usage(stderr);
		return EXIT_ERROR;
	}
	signal(SIGXFSZ, SIG_IGN); /* exceeding RLIMIT_FSIZE then fails the write with EFBIG */
	descriptors_raise_limit();
	enum exit_status status = dispatch_command(argc - 1, argv + 1, &error);

	if (status != EXIT_ERROR && (fflush(stdout) != 0 || ferror(stdout))) {
		error_set(&error, "cannot write the output: %s", strerror(errno));
		status = EXIT_ERROR;
	}
	if (status == EXIT_ERROR)
		log_error("%s", error.text);
	return (int)status;
}
