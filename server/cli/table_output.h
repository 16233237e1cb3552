/* Prints rows to standard output as an aligned table, as CSV or as a JSON array.
 *
 * Text cells are escaped, so they cannot contain terminal control sequences or act as spreadsheet formulas. */
#ifndef ASSAY_CLI_TABLE_OUTPUT_H
#define ASSAY_CLI_TABLE_OUTPUT_H

#include <stdint.h>

enum table_format {
	TABLE_ALIGNED,
	TABLE_CSV,
	TABLE_CSV_DECIMAL_COMMA, /* with semicolons, and the byte order mark by which Excel recognizes UTF-8 */
	TABLE_JSON,
};

enum cell_type {
	CELL_TEXT,
	CELL_INTEGER,
	CELL_BOOLEAN, /* `integer` */
	CELL_COINS,   /* `integer` of the smallest unit; printed as coins except in JSON */
	CELL_REAL,    /* rounded to 6 digits in TABLE_ALIGNED; otherwise exact */
	CELL_TIME,    /* `real` Unix seconds, or 0 if unknown; printed as an ISO 8601 date or nothing, except in JSON */
};

struct table_column {
	const char *name;
	enum cell_type type;
};

union table_cell {
	const char *text;
	int64_t integer;
	double real;
};

/* `columns` has at most 24 elements, ends with a nullptr name, and must outlive the result. Only TABLE_ALIGNED buffers
 * its rows. */
struct table_output *table_output_begin(enum table_format format, const struct table_column *columns);
void table_output_use_local_time(struct table_output *table);                  /* instead of UTC */
void table_output_set_decimals(struct table_output *table, unsigned decimals); /* of CELL_COINS in the next rows */
void table_output_add_row(struct table_output *table, const union table_cell *cells); /* one cell per column */
void table_output_end(struct table_output *table);                                    /* prints the rest and frees */

#endif
