#include "cli/command.h"

#include <assert.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static constexpr int FIRST_LONG_OPTION = 256;

static size_t count_options(const struct command *command)
{
	size_t count = 0;

	while (count < OPTIONS_MAX && command->options[count].name)
		count++;
	return count;
}

static void print_option(const struct command_option *option)
{
	char short_option[5] = "    ", synopsis[64];

	if (option->short_name)
		snprintf(short_option, sizeof short_option, "-%c, ", option->short_name);
	snprintf(synopsis, sizeof synopsis, "%s--%s %s", short_option, option->name,
		 option->value_name ? option->value_name : "");
	printf("  %-22s %s", synopsis, option->help);
	if (option->default_value)
		printf(" (default: %s)", option->default_value);
	putchar('\n');
}

static void print_help(const struct command *command)
{
	size_t count = count_options(command);

	printf("Usage: assay %s", command->name);
	for (size_t i = 0; i < count; i++)
		if (command->options[i].required)
			printf(" --%s %s", command->options[i].name, command->options[i].value_name);
	printf(" [OPTION...]%s%s\n%s\n\n", command->operand ? " " : "", command->operand ? command->operand : "",
	       command->summary);
	for (size_t i = 0; i < count; i++)
		print_option(&command->options[i]);
	print_option(&(struct command_option){.name = "help", .short_name = 'h', .help = "show this text"});
	if (command->details)
		printf("\n%s\n", command->details);
}

static void build_getopt_tables(const struct command *command, struct option *long_options, char *short_options)
{
	size_t count = count_options(command);

	short_options = stpcpy(short_options, ":h");
	for (size_t i = 0; i < count; i++) {
		const struct command_option *option = &command->options[i];

		long_options[i] =
			(struct option){option->name, option->value_name ? required_argument : no_argument, nullptr,
					option->short_name ? option->short_name : FIRST_LONG_OPTION + (int)i};
		if (option->short_name)
			short_options +=
				sprintf(short_options, "%c%s", option->short_name, option->value_name ? ":" : "");
	}
	long_options[count] = (struct option){"help", no_argument, nullptr, 'h'};
}

static bool store_value(struct arguments *arguments, size_t index, struct error *error)
{
	const struct command_option *option = &arguments->command->options[index];
	size_t capacity = option->repeats ? VALUES_MAX : 1;

	for (size_t i = 0; i < capacity; i++) {
		if (!arguments->values[index][i]) {
			arguments->values[index][i] = option->value_name ? optarg : "";
			arguments->positions[index][i] = optind;
			return true;
		}
	}
	return fail(error, "--%s is repeated too often; the maximum count is %zu", option->name, capacity);
}

static bool read_options(struct arguments *arguments, bool *help_requested, int argc, char **argv, struct error *error)
{
	struct option long_options[OPTIONS_MAX + 2] = {};
	char short_options[2 * OPTIONS_MAX + 3];

	build_getopt_tables(arguments->command, long_options, short_options);
	for (int code; (code = getopt_long(argc, argv, short_options, long_options, nullptr)) != -1;) {
		const char *token = argv[optind - 1];
		size_t index = 0;

		if (code == 'h')
			return *help_requested = true;
		if (code == ':')
			return fail(error, "%s requires a value", token);
		if (code == '?' && optopt && strncmp(token, "--", 2) != 0)
			return fail(error, "unknown option -%c", optopt);
		if (code == '?') /* what follows "=" may be a password */
			return fail(error, optopt ? "%.*s takes no value" : "unknown option %.*s",
				    (int)strcspn(token, "="), token);
		while (long_options[index].val != code)
			index++;
		if (!store_value(arguments, index, error))
			return false;
	}
	return true;
}

static bool validate_arguments(struct arguments *arguments, char **operands, struct error *error)
{
	const struct command *command = arguments->command;

	for (size_t i = 0; i < count_options(command); i++) {
		if (!arguments->values[i][0])
			arguments->values[i][0] = command->options[i].default_value;
		if (command->options[i].required && !arguments->values[i][0])
			return fail(error, "--%s %s is required", command->options[i].name,
				    command->options[i].value_name);
	}
	if (command->operand && *operands)
		arguments->operand = *operands++;
	if (command->operand && command->operand[0] != '[' && !arguments->operand)
		return fail(error, "%s is required", command->operand);
	arguments->further_operands = operands;
	return !*operands || command->has_further_operands || fail(error, "unexpected argument \"%s\"", *operands);
}

enum exit_status command_run(const struct command *command, int argc, char **argv, struct error *error)
{
	struct arguments arguments = {.command = command};
	bool help_requested = false;

	if (!read_options(&arguments, &help_requested, argc, argv, error) ||
	    (!help_requested && !validate_arguments(&arguments, argv + optind, error))) {
		error_set(error, "%s; see assay %s --help", error->text, command->name);
		return EXIT_ERROR;
	}
	if (!help_requested)
		return command->run(&arguments, error);
	print_help(command);
	return EXIT_OK;
}

static size_t find_option(const struct command *command, const char *name)
{
	for (size_t i = 0; i < count_options(command); i++)
		if (strcmp(command->options[i].name, name) == 0)
			return i;
	assert(!"the command has no such option");
	return 0;
}

const char *get_argument_at(const struct arguments *arguments, const char *name, size_t index)
{
	return index < VALUES_MAX ? arguments->values[find_option(arguments->command, name)][index] : nullptr;
}

const char *get_attached_argument(const struct arguments *arguments, const char *name, const char *owner_name,
				  size_t index)
{
	size_t option = find_option(arguments->command, name), owner = find_option(arguments->command, owner_name);
	int start = index > 0 ? arguments->positions[owner][index] : 0;
	int end = get_argument_at(arguments, owner_name, index + 1) ? arguments->positions[owner][index + 1] : INT_MAX;

	for (size_t i = 0; i < VALUES_MAX; i++)
		if (arguments->positions[option][i] > start && arguments->positions[option][i] < end)
			return arguments->values[option][i];
	return nullptr;
}

const char *get_argument(const struct arguments *arguments, const char *name)
{
	return get_argument_at(arguments, name, 0);
}

bool get_integer_argument(const struct arguments *arguments, unsigned *number, const char *name, unsigned min,
			  unsigned max, struct error *error)
{
	const char *text = get_argument(arguments, name);
	char *end;

	if (!text)
		return true;
	long long value = strtoll(text, &end, 10);

	if (end == text || *end || value < min || value > max)
		return fail(error, "--%s must be an integer from %u to %u, not \"%s\"", name, min, max, text);
	*number = (unsigned)value;
	return true;
}

bool get_positive_argument(const struct arguments *arguments, double *number, const char *name, struct error *error)
{
	const char *text = get_argument(arguments, name);
	char *end;

	if (!text)
		return true;
	double value = strtod(text, &end);

	if (*end || !isfinite(value) || value <= 0)
		return fail(error, "--%s must be a number above 0, not \"%s\"", name, text);
	*number = value;
	return true;
}
