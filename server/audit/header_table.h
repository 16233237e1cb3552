/* Parses block headers from text or CSV.
 *
 * A line has a header or a whole block in hex and an optional difficulty, separated by spaces, a comma, a semicolon or
 * a tab. Quotes, a 0x prefix, a byte order mark, blank lines and lines that start with # are ignored. Before the first
 * header, a line "sep=X" declares the separator, and a heading row names the two columns; other columns are allowed
 * only after one. */
#ifndef ASSAY_AUDIT_HEADER_TABLE_H
#define ASSAY_AUDIT_HEADER_TABLE_H

#include "audit/header_list.h"

enum { TABLE_LINE_MAX = 4096 };

/* The layout of the rows. Initialize it with zeros. Once has_header is set it is constant, and threads may share it. */
struct header_table {
	bool has_header, requires_difficulty;
	char separator, declared_separator; /* or 0 */
	size_t column_count, header_column, difficulty_column;
};

/* Parses whole lines into `list`, overwriting them, and returns where it stopped: at `end`, or after the table's first
 * header. If the last line has no line ending, it overwrites *end too. */
char *header_table_parse(struct header_table *table, struct header_list *list, char *text, char *end);

char *find_line_end(char *text, char *end); /* the first CR or LF, or `end` */

static inline char *skip_line_ending(char *line_end, char *end)
{
	return line_end == end ? end : line_end + 1 + (*line_end == '\r' && line_end + 1 < end && line_end[1] == '\n');
}

#endif
