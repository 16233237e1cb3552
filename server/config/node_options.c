#include "config/node_options.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "config/path.h"

static const char whitespace[] = " \t\r\n";

void node_options_init(struct node_options *options, const char *section)
{
	*options = (struct node_options){section, check_allocation(json_object()), check_allocation(json_object())};
}

void node_options_clear(struct node_options *options)
{
	json_decref(options->from_command_line);
	json_decref(options->from_files);
}

/* The node reads a flag with atoi, so "true" is false. */
static bool is_true(const char *value)
{
	return value && (!*value || strtol(value, nullptr, 10) != 0);
}

/* `name` is [SECTION.][no]KEY. A negation discards the earlier values. */
static void add_option(json_t *source, const char *name, const char *value, bool has_priority)
{
	const char *key = strchr(name, '.') ? strchr(name, '.') + 1 : name;
	bool is_negated = strncmp(key, "no", 2) == 0;
	char *plain_name = format_string("%.*s%s", (int)(key - name), name, is_negated ? key + 2 : key);
	json_t *values = json_object_get(source, plain_name);

	if (!values) {
		values = check_allocation(json_array());
		json_object_set_nocheck(source, plain_name, values);
		json_decref(values);
	}
	if (is_negated && is_true(value))
		json_array_clear(values);
	else
		json_array_insert_new(values, has_priority ? 0 : json_array_size(values),
				      json_string_nocheck(is_negated ? "1" : value));
	free(plain_name);
}

static FILE *open_command_line(const char *pid_path)
{
	FILE *file = fopen(pid_path, "re");
	char text[32] = "", path[64];

	if (!file)
		return nullptr;
	snprintf(path, sizeof path, "/proc/%ld/cmdline",
		 fgets(text, sizeof text, file) ? strtol(text, nullptr, 10) : 0);
	fclose(file);
	return fopen(path, "re");
}

bool node_options_read_command_line(struct node_options *options, const char *pid_path, const char *program_prefix)
{
	FILE *file = open_command_line(pid_path);
	char *argument = nullptr;
	size_t capacity = 0;

	if (!file)
		return false;
	bool is_node = getdelim(&argument, &capacity, '\0', file) > 0 &&
		       strncmp(basename(argument), program_prefix, strlen(program_prefix)) == 0;

	while (is_node && getdelim(&argument, &capacity, '\0', file) > 0) {
		char *value = argument + strspn(argument, "-");
		const char *name = strsep(&value, "=");

		add_option(options->from_command_line, name, value ? value : "", true);
	}
	free(argument);
	fclose(file);
	return is_node;
}

static char *trim_whitespace(char *text)
{
	while (*text && strchr(whitespace, *text))
		text++;
	for (size_t length = strlen(text); length > 0 && strchr(whitespace, text[length - 1]); length--)
		text[length - 1] = '\0';
	return text;
}

/* `*prefix` is "SECTION." of the current section. Returns the syntax error, or null. */
static const char *parse_line(json_t *source, char **prefix, char *line)
{
	char *comment = line, *value = trim_whitespace(strsep(&comment, "#"));
	const char *bracket = strrchr(value, ']');

	if (!*value)
		return nullptr;
	if (value[0] == '[' && bracket && strcmp(bracket, "]") == 0) {
		free(*prefix);
		*prefix = format_string("%.*s.", (int)(bracket - value) - 1, value + 1);
		return nullptr;
	}
	const char *key = trim_whitespace(strsep(&value, "="));

	if (!value || key[0] == '-')
		return "expected KEY=VALUE with no leading -, or [SECTION], in UTF-8 without a byte order mark";
	if (comment && strstr(key, "rpcpassword"))
		return "# is not allowed in an rpcpassword line";
	char *name = format_string("%s%s", *prefix, key);
	bool selects_network = strcmp(name, "regtest") == 0 || strcmp(name, "signet") == 0 ||
			       strncmp(name, "testnet", strlen("testnet")) == 0;

	/* In a file the first value takes effect, except for the flags that select a network. */
	add_option(source, name, trim_whitespace(value), selects_network && !strchr(name, '.'));
	free(name);
	return nullptr;
}

[[nodiscard]] static bool read_file(json_t *source, const char *path, bool is_optional, struct error *error)
{
	FILE *file = fopen(path, "re");

	if (!file)
		return (is_optional && (errno == ENOENT || errno == ENOTDIR)) ||
		       fail(error, "cannot read the node's configuration %s: %s", path, strerror(errno));
	char *line = nullptr, *prefix = check_allocation(strdup(""));
	const char *reason = nullptr;
	size_t capacity = 0, line_number = 0;

	for (; !reason && getline(&line, &capacity, file) > 0; line_number++)
		reason = parse_line(source, &prefix, line);
	if (ferror(file))
		reason = strerror(errno);
	free(prefix);
	free(line);
	fclose(file);
	return !reason || fail(error, "the node's configuration %s, line %zu: %s", path, line_number, reason);
}

static json_t *get_section_values(const struct node_options *options, const char *key)
{
	char *name = format_string("%s.%s", options->section, key);
	json_t *values = json_object_get(options->from_files, name);

	free(name);
	return values;
}

bool node_options_read_files(struct node_options *options, const char *path, const char *directory, struct error *error)
{
	json_object_clear(options->from_files);
	if (!read_file(options->from_files, path, true, error))
		return false;
	/* A copy, because an included file cannot include another. */
	json_t *includes = check_allocation(json_array());
	bool ok = true;

	json_array_extend(includes, get_section_values(options, "includeconf"));
	json_array_extend(includes, json_object_get(options->from_files, "includeconf"));
	for (size_t i = 0; ok && i < json_array_size(includes); i++) {
		char *include_path = path_resolve(directory, json_string_value(json_array_get(includes, i)));

		ok = read_file(options->from_files, include_path, false, error);
		free(include_path);
	}
	json_decref(includes);
	return ok;
}

const json_t *node_options_get_all(const struct node_options *options, const char *key)
{
	const json_t *values = json_object_get(options->from_command_line, key);
	bool is_network_specific = strcmp(key, "rpcport") == 0 || strcmp(key, "rpcbind") == 0;

	if (!values)
		values = get_section_values(options, key);
	if (!values && (!is_network_specific || strcmp(options->section, "main") == 0))
		values = json_object_get(options->from_files, key);
	return values;
}

const char *node_options_get(const struct node_options *options, const char *key)
{
	const char *value = json_string_value(json_array_get(node_options_get_all(options, key), 0));

	return value && *value ? value : nullptr;
}

const char *node_options_get_network(const struct node_options *options)
{
	static const struct {
		const char *flag, *section;
	} flags[] = {{"regtest", "regtest"}, {"signet", "signet"}, {"testnet", "test"}, {"testnet4", "testnet4"}};
	struct node_options outside_sections = *options;

	outside_sections.section = "";
	for (size_t i = 0; i < COUNT_OF(flags); i++)
		if (is_true(json_string_value(
			    json_array_get(node_options_get_all(&outside_sections, flags[i].flag), 0))))
			return flags[i].section;
	return node_options_get(&outside_sections, "chain");
}
