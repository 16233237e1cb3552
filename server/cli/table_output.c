#include "cli/table_output.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/amount.h"
#include "base/bytes.h"
#include "base/memory.h"
#include "base/text.h"

enum { COLUMNS_MAX = 24, CELL_MAX = 1024 };

struct table_output {
	enum table_format format;
	const struct table_column *columns;
	size_t column_count, row_count;
	unsigned decimals;
	bool uses_local_time;
	struct bytes cells; /* TABLE_ALIGNED only: NUL-terminated strings, row by row */
	int widths[COLUMNS_MAX];
};

static void format_cell(char text[CELL_MAX], const struct table_output *table, enum cell_type type,
			union table_cell cell)
{
	struct tm date;

	if (type == CELL_TEXT)
		text_escape(text, CELL_MAX, cell.text);
	else if (type == CELL_INTEGER)
		sprintf(text, "%" PRId64, cell.integer);
	else if (type == CELL_BOOLEAN)
		sprintf(text, "%s", cell.integer ? "true" : "false");
	else if (type == CELL_COINS)
		sprintf(text, "%s", amount_format(cell.integer, table->decimals).text);
	else if (type == CELL_REAL)
		sprintf(text, "%.*g", table->format == TABLE_ALIGNED ? 6 : 17, cell.real);
	else if (cell.real == 0 ||
		 !(table->uses_local_time ? localtime_r : gmtime_r)(&(time_t){(time_t)cell.real}, &date) ||
		 !strftime(text, CELL_MAX, table->uses_local_time ? "%FT%T%z" : "%FT%TZ", &date))
		*text = '\0';
	if (table->format == TABLE_CSV_DECIMAL_COMMA && type != CELL_TEXT && strchr(text, '.'))
		*strchr(text, '.') = ',';
}

static int count_code_points(const char *text)
{
	int count = 0;

	for (; *text; text++)
		count += (*text & 0xc0) != 0x80;
	return count;
}

static void print_csv_text(const char *text)
{
	bool is_formula = *text && strchr("=+-@", text[strspn(text, " ")]);

	if (!is_formula && !strpbrk(text, "\",; ")) {
		fputs(text, stdout);
		return;
	}
	fputs(is_formula ? "\"'" : "\"", stdout);
	for (; *text; text++) {
		if (*text == '"')
			putchar('"');
		putchar(*text);
	}
	putchar('"');
}

static void add_cell(struct table_output *table, size_t column, const char *text)
{
	if (table->format == TABLE_ALIGNED) {
		bytes_append(&table->cells, text, strlen(text) + 1);
		if (count_code_points(text) > table->widths[column])
			table->widths[column] = count_code_points(text);
		return;
	}
	if (table->columns[column].type == CELL_TEXT)
		print_csv_text(text);
	else
		fputs(text, stdout);
	putchar(column + 1 == table->column_count ? '\n' : table->format == TABLE_CSV ? ',' : ';');
}

struct table_output *table_output_begin(enum table_format format, const struct table_column *columns)
{
	struct table_output *table = allocate_array(1, sizeof *table);

	*table = (struct table_output){.format = format, .columns = columns};
	if (format == TABLE_CSV_DECIMAL_COMMA)
		fputs("\xef\xbb\xbf", stdout);
	while (columns[table->column_count].name)
		table->column_count++;
	for (size_t i = 0; format != TABLE_JSON && i < table->column_count; i++)
		add_cell(table, i, columns[i].name);
	return table;
}

void table_output_use_local_time(struct table_output *table)
{
	table->uses_local_time = true;
}

void table_output_set_decimals(struct table_output *table, unsigned decimals)
{
	table->decimals = decimals;
}

static json_t *serialize_cell(const struct table_output *table, enum cell_type type, union table_cell cell)
{
	char text[CELL_MAX];

	if (type == CELL_INTEGER || type == CELL_COINS)
		return json_integer(cell.integer);
	if (type == CELL_BOOLEAN)
		return json_boolean(cell.integer);
	if (type != CELL_TEXT)
		return json_real(cell.real);
	format_cell(text, table, type, cell);
	return json_string(text);
}

static void print_json_row(const struct table_output *table, const union table_cell *cells)
{
	json_t *row = check_allocation(json_object());

	for (size_t i = 0; i < table->column_count; i++)
		json_object_set_new(row, table->columns[i].name,
				    serialize_cell(table, table->columns[i].type, cells[i]));
	fputs(table->row_count ? ",\n" : "[\n", stdout);
	json_dumpf(row, stdout, 0);
	json_decref(row);
}

void table_output_add_row(struct table_output *table, const union table_cell *cells)
{
	char text[CELL_MAX];

	if (table->format == TABLE_JSON)
		print_json_row(table, cells);
	for (size_t i = 0; table->format != TABLE_JSON && i < table->column_count; i++) {
		format_cell(text, table, table->columns[i].type, cells[i]);
		add_cell(table, i, text);
	}
	table->row_count++;
}

/* Returns the next row's first cell. */
static const char *print_aligned_row(const struct table_output *table, const char *text)
{
	int pending_spaces = 0;

	for (size_t i = 0; i < table->column_count; i++, text += strlen(text) + 1) {
		enum cell_type type = table->columns[i].type;
		int padding = table->widths[i] - count_code_points(text),
		    left_padding = type == CELL_TEXT || type == CELL_BOOLEAN || type == CELL_TIME ? 0 : padding;

		if (*text) {
			printf("%*s%s", pending_spaces + left_padding, "", text);
			pending_spaces = -left_padding;
		}
		pending_spaces += padding + 2;
	}
	putchar('\n');
	return text;
}

void table_output_end(struct table_output *table)
{
	const char *text = (const char *)table->cells.data;

	if (table->format == TABLE_JSON)
		puts(table->row_count ? "\n]" : "[]");
	for (size_t row = 0; text && row <= table->row_count; row++)
		text = print_aligned_row(table, text);
	bytes_clear(&table->cells);
	free(table);
}
