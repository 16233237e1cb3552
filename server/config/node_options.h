/* The options of a node derived from Bitcoin Core, with that program's syntax and precedence: the command line, then
 * the network's section of the configuration file, then the part before any section. Thread-safe; blocks on the disk.
 */
#ifndef ASSAY_CONFIG_NODE_OPTIONS_H
#define ASSAY_CONFIG_NODE_OPTIONS_H

#include <jansson.h>

#include "base/error.h"

struct node_options {
	const char *section; /* the network: "main", "test", "regtest" */

	/* "[SECTION.]KEY" to an array of strings, the effective one first. It is empty for a negated option. */
	json_t *from_command_line, *from_files;
};

void node_options_init(struct node_options *options, const char *section);
void node_options_clear(struct node_options *options);

/* Reads the command line of the process whose id is in the file `pid_path`. Returns false if there is no such process,
 * or if its name does not start with `program_prefix`. */
bool node_options_read_command_line(struct node_options *options, const char *pid_path, const char *program_prefix);

/* Replaces the options from files by those of `path` and its includeconf files, which are relative to `directory`. A
 * missing `path` is an empty file. Fails where the node would; the message quotes nothing from the file. */
[[nodiscard]] bool node_options_read_files(struct node_options *options, const char *path, const char *directory,
					   struct error *error);

/* The results are borrowed. Null means that `key` is unset; node_options_get also returns it for an empty value. */
const json_t *node_options_get_all(const struct node_options *options, const char *key);
const char *node_options_get(const struct node_options *options, const char *key);

/* Returns the section of the network that the options select, or null if they select none. */
const char *node_options_get_network(const struct node_options *options);

#endif
