#include "audit/header_table.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/hex.h"
#include "base/log.h"
#include "base/text.h"

enum { COLUMNS_MAX = 64, NO_COLUMN = COLUMNS_MAX, LINE_SEARCH_BYTES = 512 };

#define NO_BREAK_SPACE "\xc2\xa0"

/* Returns the size in bytes of the whitespace or byte order mark at `text`, or 0. */
static size_t get_padding_size(const char *text, char separator)
{
	if ((*text == ' ' || *text == '\t') && *text != separator)
		return 1;
	if (skip_byte_order_mark(text) != text)
		return 3;
	return strncmp(text, NO_BREAK_SPACE, 2) == 0 ? 2 : 0;
}

static char *skip_padding(char *text, char separator)
{
	for (size_t size; (size = get_padding_size(text, separator));)
		text += size;
	return text;
}

static char *trim_padding(char *field)
{
	char *start = skip_padding(field, 0), *end = start + strlen(start);

	while (end > start && (get_padding_size(end - 1, 0) || (end - start >= 2 && get_padding_size(end - 2, 0) == 2)))
		*(end -= get_padding_size(end - 1, 0) ? 1 : 2) = '\0';
	return start;
}

/* Terminates and returns the next field, as strsep does. If `separator` is 0, a comma, a semicolon or whitespace
 * ends the field. */
static char *split_field(char **rest, char separator)
{
	const char delimiters[] = {separator, '\0'};
	char *field = skip_padding(*rest, separator), *end = field;
	bool quoted = (*field == '"' || *field == '\'') && strchr(field + 1, *field);

	if (quoted) {
		char quote = *field++;

		for (end = strchr(field, quote); end[1] == quote && strchr(end + 2, quote);)
			end = strchr(end + 2, quote);
		*end++ = '\0';
	}
	end += strcspn(end, separator ? delimiters : " \t,;");
	char *next = separator ? end : skip_padding(end, 0);

	*rest = *next ? next + (separator || *next == ',' || *next == ';') : nullptr;
	*end = '\0';
	return trim_padding(field);
}

/* The column with the best-matching name. The score is 2 for an exact match and 1 for a substring. */
struct column_match {
	size_t column;
	int score;
	bool tied;
};

static void update_best_column(struct column_match *match, size_t column, int score)
{
	if (score > match->score)
		*match = (struct column_match){column, score, false};
	else if (score && score == match->score)
		match->tied = true;
}

static int score_header_name(const char *name)
{
	return (strcasecmp(name, "header") == 0) + (strcasestr(name, "header") || strcasestr(name, "hex"));
}

static int score_difficulty_name(const char *name)
{
	return (strcasecmp(name, "difficulty") == 0) + (strcasestr(name, "diff") != nullptr);
}

static bool read_heading(struct header_table *table, char *line, uint64_t line_number, struct error *error)
{
	struct column_match header = {.column = NO_COLUMN}, difficulty = {.column = NO_COLUMN};
	const char *separator = table->declared_separator ? &table->declared_separator : "\t;,";

	while (!table->declared_separator && *separator && !strchr(line, *separator))
		separator++;
	for (table->column_count = 0; *separator && line && table->column_count < COLUMNS_MAX; table->column_count++) {
		const char *name = split_field(&line, *separator);

		update_best_column(&header, table->column_count, score_header_name(name));
		update_best_column(&difficulty, table->column_count, score_difficulty_name(name));
	}
	table->separator = '\0';
	table->requires_difficulty = false;
	if (header.tied || difficulty.tied)
		return fail(error, "two columns could be the %s; use exactly that name for the correct one",
			    header.tied ? "header" : "difficulty");
	bool positional = !difficulty.score && table->column_count == 2 && header.column == 0 &&
			  !table->declared_separator; /* the row may be only a title */

	if (*separator && !difficulty.score)
		log_warning("line %" PRIu64 " names no column \"difficulty\", so %s", line_number,
			    positional ? "the number after a header is used" : "no difficulty is read");
	if (!positional)
		table->separator = *separator;
	table->header_column = header.column;
	table->difficulty_column = difficulty.column;
	table->requires_difficulty = difficulty.score;
	return true;
}

/* A spreadsheet's first line may be "sep=;". */
static bool read_separator(struct header_table *table, char *line)
{
	line = skip_padding(line, 0);
	line += *line == '"';
	if (strncasecmp(line, "sep=", 4) != 0 || !line[4] || isalnum((unsigned char)line[4]) ||
	    line[5 + strspn(line + 5, " \t,;\"")])
		return false;
	*table = (struct header_table){
		.separator = line[4], .declared_separator = line[4], .column_count = 2, .difficulty_column = 1};
	return true;
}

static bool read_difficulty(const struct header_table *table, struct header_list *list, double *difficulty,
			    const char *text, struct error *error)
{
	*difficulty = parse_difficulty(&list->difficulty_cache, text, strlen(text));
	if (*difficulty > 0 || (!*text && !table->requires_difficulty))
		return true;
	if (!*text)
		return fail(error, "the difficulty column is empty; expected a number above 0");
	if (strchr(text, ','))
		return fail(error, "the comma in \"%.40s\" could be a decimal point or a separator; write 1024.5",
			    text);
	return fail(error, "the difficulty must be a number above 0, not \"%.40s\"", text);
}

static bool read_columns(const struct header_table *table, char *line, const char *fields[2], struct error *error)
{
	size_t header_column = table->separator ? table->header_column : 0;
	size_t difficulty_column = table->separator ? table->difficulty_column : 1;

	for (size_t column = 0; line; column++) {
		const char *field = split_field(&line, table->separator);

		if (column == header_column || (column == difficulty_column && column != NO_COLUMN))
			fields[column != header_column] = field;
		else if (*field && (!table->separator || column >= table->column_count))
			return fail(error,
				    "unexpected field \"%.20s\" after the header and the difficulty; write numbers "
				    "as 1024.5, and name additional columns in a heading row",
				    field);
	}
	return true;
}

static bool is_blank(const struct header_table *table, char *line)
{
	const char empty_row[] = {' ', '\t', ',', ';', '"', table->separator, '\0'};

	line = skip_padding(line, 0);
	return *line == '#' || !line[strspn(line, empty_row)];
}

/* Only a block may be this long. Its header is all that is needed, so the rest need not fit in memory. */
static bool read_long_line(struct header_list *list, char *line, struct error *error)
{
	struct header header;

	line[TABLE_LINE_MAX] = '\0';
	line = skip_padding(line, 0);
	line += *line == '"';
	if (!is_block_hex(line, strlen(line)))
		return fail(error, "too long: over %d bytes; expected %d hex digits, or a block in hex", TABLE_LINE_MAX,
			    HEADER_DIGITS);
	if (!parse_header_hex(&header, line, strlen(line), error))
		return false;
	header_list_add(list, &header, 0);
	return true;
}

static bool read_line(struct header_table *table, struct header_list *list, char *line, size_t length,
		      struct error *error)
{
	const char *fields[2] = {"", ""};
	struct header header;
	double difficulty;

	if (length > TABLE_LINE_MAX)
		return read_long_line(list, line, error);
	if (strlen(line) < length)
		return fail(error, "not text: byte %zu is a null byte; for binary headers, use --format raw",
			    strlen(line) + 1);
	if (is_blank(table, line) || (!table->has_header && read_separator(table, line)))
		return true;
	if (!table->has_header && !has_hex_run(line, line + length, HEADER_DIGITS / 2) && score_header_name(line))
		return read_heading(table, line, list->first_line_number + list->line_count, error);
	if (!read_columns(table, line, fields, error) ||
	    !parse_header_hex(&header, fields[0], strlen(fields[0]), error) ||
	    !read_difficulty(table, list, &difficulty, fields[1], error))
		return false;
	header_list_add(list, &header, difficulty);
	return true;
}

static bool is_line_end(char character)
{
	return character == '\n' || character == '\r';
}

/* The fast path for the most common line: 160 hex digits, then optionally one separator and a number. Returns the end
 * of the line, or nullptr. */
static char *read_line_fast(const struct header_table *table, struct header_list *list, char *line, const char *end)
{
	if (end - line <= HEADER_DIGITS + CACHED_DIFFICULTY_LENGTH_MAX + 1)
		return nullptr;
	char *line_end = line + HEADER_DIGITS, separator = *line_end;
	struct header header;
	double difficulty = 0;

	if (!is_line_end(separator) || table->requires_difficulty) {
		const char *number = ++line_end;

		if (table->separator ? separator != table->separator : !separator || !strchr(" \t,;", separator))
			return nullptr;
		while (line_end < number + CACHED_DIFFICULTY_LENGTH_MAX && (unsigned char)*line_end > ',')
			line_end++;
		if (!is_line_end(*line_end))
			return nullptr;
		difficulty = parse_difficulty(&list->difficulty_cache, number, (size_t)(line_end - number));
		if (difficulty <= 0)
			return nullptr;
	}
	if (!hex_decode(&header, sizeof header, line))
		return nullptr;
	header_list_add(list, &header, difficulty);
	return line_end;
}

char *find_line_end(char *text, char *end)
{
	size_t size = (size_t)(end - text);

	/* In steps, or a file with only one kind of line ending would be scanned to its end for each line. */
	for (size_t offset = 0; offset < size; offset += LINE_SEARCH_BYTES) {
		size_t step_size = size - offset < LINE_SEARCH_BYTES ? size - offset : LINE_SEARCH_BYTES;
		char *start = text + offset, *newline = memchr(start, '\n', step_size);
		char *carriage_return = memchr(start, '\r', newline ? (size_t)(newline - start) : step_size);

		if (carriage_return || newline)
			return carriage_return ? carriage_return : newline;
	}
	return end;
}

char *header_table_parse(struct header_table *table, struct header_list *list, char *text, char *end)
{
	bool has_fast_path =
		table->has_header && (!table->separator || (strchr("\t,;", table->separator) && !table->header_column &&
							    table->difficulty_column == 1));
	struct error error;

	while (text < end && (table->has_header || !list->count)) {
		char *fast_end = has_fast_path ? read_line_fast(table, list, text, end) : nullptr;
		char *line_end = fast_end ? fast_end : find_line_end(text, end),
		     *next = skip_line_ending(line_end, end);

		if (!fast_end) {
			*line_end = '\0';
			if (!read_line(table, list, text, (size_t)(line_end - text), &error))
				header_list_add_error(list, &error);
		}
		list->line_count++;
		text = next;
	}
	if (!table->has_header)
		table->has_header = list->count;
	return text;
}
