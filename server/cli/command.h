/* Command-line parsing. Each command is one `struct command` in its own file, listed in main.c. Main thread only. */
#ifndef ASSAY_CLI_COMMAND_H
#define ASSAY_CLI_COMMAND_H

#include <stddef.h>

#include "base/error.h"

enum exit_status {
	EXIT_OK,
	EXIT_CHECK_FAILED, /* the command ran, and a check failed */
	EXIT_ERROR,        /* the command could not run */
};

enum { OPTIONS_MAX = 20, VALUES_MAX = 8, THREADS_MAX = 1024 };

struct command_option {
	const char *name;
	char short_name;        /* or 0 */
	const char *value_name; /* for --help; null if the option takes no value */
	const char *help;
	bool required;
	bool repeats; /* up to VALUES_MAX times */
	const char *default_value;
};

/* The settings file of every command that has one. The default is the file that `init` writes. */
#define CONFIG_OPTION {"config", 'c', "FILE", "the settings file", .default_value = "assay.json"}

/* A validated command line. The strings are borrowed from argv. */
struct arguments {
	const struct command *command;
	const char *values[OPTIONS_MAX][VALUES_MAX];
	int positions[OPTIONS_MAX][VALUES_MAX]; /* of each value in argv */
	const char *operand;                    /* or null */
	char *const *further_operands;          /* null-terminated */
};

struct command {
	const char *name, *summary;
	const char *operand;       /* its name in --help, in brackets if optional; null if there is none */
	bool has_further_operands; /* the command validates those after the first */
	const char *details;       /* additional --help text, or null */
	struct command_option options[OPTIONS_MAX]; /* terminated by a null name */

	/* Sets `error`, which main logs, if it returns EXIT_ERROR. */
	enum exit_status (*run)(const struct arguments *arguments, struct error *error);
};

/* Runs a command, or prints its --help. argv[0] is its name. */
enum exit_status command_run(const struct command *command, int argc, char **argv, struct error *error);

/* Return the value of option `name`: "" if it takes none; its default or null if it is absent. The command must
 * declare it. */
const char *get_argument(const struct arguments *arguments, const char *name);
const char *get_argument_at(const struct arguments *arguments, const char *name, size_t index);

/* Returns the value of option `name` that belongs to occurrence `index` of option `owner_name`, or null. A value
 * belongs to the nearest preceding occurrence, or to the first if there is none. */
const char *get_attached_argument(const struct arguments *arguments, const char *name, const char *owner_name,
				  size_t index);

/* These succeed, and leave `*number` unchanged, if the option is absent. */
bool get_integer_argument(const struct arguments *arguments, unsigned *number, const char *name, unsigned min,
			  unsigned max, struct error *error);
bool get_positive_argument(const struct arguments *arguments, double *number, const char *name, struct error *error);

#endif
