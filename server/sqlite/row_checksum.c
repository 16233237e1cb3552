#include "sqlite/row_checksum.h"

#include <math.h>

#include "base/memory.h"

/* A row is encoded as a value_header and padded data for each column. One damaged byte of the file should change one
 * 32-bit word, which checksum_verify can repair. So data is aligned, a whole REAL is an integer as it is in the file,
 * and an integer is zigzag-encoded, so that its sign is one bit. This is a stored format. */
struct value_header {
	uint32_t type, size;
};

static size_t get_padded_size(size_t size)
{
	return (size + sizeof(uint32_t)) & ~(sizeof(uint32_t) - 1); /* includes a terminator */
}

static void append_value(struct bytes *encoded, int type, const void *data, size_t size)
{
	struct value_header header = {(uint32_t)type, (uint32_t)size};
	uint8_t *start = bytes_extend(encoded, sizeof header + get_padded_size(size));

	memset(encoded->data + encoded->size - sizeof(uint32_t), 0, sizeof(uint32_t));
	memcpy(start, &header, sizeof header);
	if (size)
		memcpy(start + sizeof header, data, size);
}

static void encode_value(struct bytes *encoded, sqlite3_value *value)
{
	int type = sqlite3_value_type(value);
	double real = type == SQLITE_FLOAT ? sqlite3_value_double(value) : NAN;

	if (type == SQLITE_INTEGER || (fabs(real) < 0x1p53 && real == trunc(real))) {
		int64_t integer = sqlite3_value_int64(value);
		uint64_t zigzag = (uint64_t)integer << 1 ^ (integer < 0 ? UINT64_MAX : 0);

		append_value(encoded, SQLITE_INTEGER, &zigzag, sizeof zigzag);
	} else if (type == SQLITE_FLOAT) {
		append_value(encoded, type, &real, sizeof real);
	} else {
		const void *data = sqlite3_value_blob(value);

		append_value(encoded, type, data, (size_t)sqlite3_value_bytes(value));
	}
}

static const uint8_t *decode_value(struct sql_parameter *value, const uint8_t *encoded)
{
	struct value_header header;
	const uint8_t *data = encoded + sizeof header;
	uint64_t zigzag;

	memcpy(&header, encoded, sizeof header);
	*value = (struct sql_parameter){(int)header.type, .bytes = header.type == SQLITE_NULL ? nullptr : data,
					.size = header.size};
	if (header.type == SQLITE_FLOAT)
		memcpy(&value->real, data, sizeof value->real);
	if (header.type == SQLITE_INTEGER) {
		memcpy(&zigzag, data, sizeof zigzag);
		value->integer = (int64_t)(zigzag >> 1 ^ (zigzag & 1 ? UINT64_MAX : 0));
	}
	return data + get_padded_size(header.size);
}

static enum checksum_result verify_encoded(struct bytes *encoded, sqlite3_value *stored)
{
	struct checksum expected;

	if (sqlite3_value_type(stored) == SQLITE_NULL)
		return CHECKSUM_VALID;
	const void *data = sqlite3_value_blob(stored);

	if (sqlite3_value_bytes(stored) != sizeof expected)
		return CHECKSUM_INVALID;
	memcpy(&expected, data, sizeof expected);
	return checksum_verify(encoded->data, encoded->size, &expected);
}

enum checksum_result row_checksum_read(struct verified_row *row, sqlite3_stmt *statement, bool has_checksum)
{
	int count = sqlite3_column_count(statement) - has_checksum;

	if (count < 1 || count >= ROW_COLUMNS_MAX)
		return CHECKSUM_INVALID;
	row->encoded.size = 0;
	for (int i = 0; i < count; i++)
		encode_value(&row->encoded, sqlite3_column_value(statement, i));
	enum checksum_result result =
		has_checksum ? verify_encoded(&row->encoded, sqlite3_column_value(statement, count)) : CHECKSUM_VALID;
	const uint8_t *cursor = row->encoded.data;

	for (int i = 0; i < count; i++)
		cursor = decode_value(&row->values[i], cursor);
	if (has_checksum) {
		row->checksum = checksum_compute(row->encoded.data, row->encoded.size);
		row->values[count++] = BLOB(&row->checksum, sizeof row->checksum);
	}
	row->values[count] = (struct sql_parameter){};
	return result;
}

/* Returns the function's own buffer. */
static struct bytes *encode_arguments(sqlite3_context *context, int count, sqlite3_value **values)
{
	struct bytes *encoded = sqlite3_user_data(context);

	encoded->size = 0;
	for (int i = 0; i < count; i++)
		encode_value(encoded, values[i]);
	return encoded;
}

static void evaluate_row_checksum(sqlite3_context *context, int count, sqlite3_value **values)
{
	const struct bytes *encoded = encode_arguments(context, count, values);
	struct checksum checksum = checksum_compute(encoded->data, encoded->size);

	sqlite3_result_blob(context, &checksum, sizeof checksum, SQLITE_TRANSIENT);
}

/* verify_row(COLUMN..., checksum) is true or an error. */
static void evaluate_verify_row(sqlite3_context *context, int count, sqlite3_value **values)
{
	if (verify_encoded(encode_arguments(context, count - 1, values), values[count - 1]) == CHECKSUM_VALID) {
		sqlite3_result_int(context, 1);
		return;
	}
	sqlite3_result_error(context, "a row does not match its checksum", -1);
	sqlite3_result_error_code(context, SQLITE_CORRUPT);
}

static void free_buffer(void *buffer)
{
	bytes_clear(buffer);
	free(buffer);
}

void row_checksum_define_functions(struct database *database)
{
	database_define_function(database, "row_checksum", evaluate_row_checksum,
				 allocate_array(1, sizeof(struct bytes)), free_buffer);
	database_define_function(database, "verify_row", evaluate_verify_row, allocate_array(1, sizeof(struct bytes)),
				 free_buffer);
}

/* Returns the covered columns of `table`, each with `prefix`, separated by commas. The caller frees the result. */
static char *format_columns(struct database *database, const char *table, const char *prefix)
{
	return database_query_text(
		database, "SELECT group_concat(?1 || name) FROM pragma_table_info(?2) WHERE name != 'checksum'",
		TEXT(prefix), TEXT(table));
}

void row_checksum_protect_table(struct database *database, const char *table, const char *key)
{
	char *columns = format_columns(database, table, ""), *old_columns = format_columns(database, table, "old.");
	char *new_key = database_query_text(database, "SELECT 'new.' || replace(?, ', ', ', new.')", TEXT(key));
	char *update_sql = format_string("UPDATE %s SET checksum = row_checksum(%s) WHERE (%s) = (%s)", table, columns,
					 key, new_key);

	database_execute_format(
		database, "CREATE TEMP TRIGGER %s_insert AFTER INSERT ON %s WHEN new.checksum IS NULL BEGIN %s; END",
		table, table, update_sql);
	database_execute_format(database,
				"CREATE TEMP TRIGGER %s_update AFTER UPDATE OF %s ON %s"
				" BEGIN SELECT verify_row(%s, old.checksum); %s; END",
				table, columns, table, old_columns, update_sql);
	/* SQLite substitutes a query's `column = ?` into verify_row's arguments, so it must run only on matching rows.
	 * A correlated subquery is evaluated after the other terms. */
	database_execute_format(database,
				"CREATE TEMP VIEW verified_%s AS SELECT *%s FROM %s"
				" WHERE (SELECT verify_row(%s, checksum))",
				table, strcmp(key, "rowid") == 0 ? ", rowid AS row_id" : "", table, columns);
	free(update_sql);
	free(new_key);
	free(old_columns);
	free(columns);
}

void row_checksum_fill_table(struct database *database, const char *table)
{
	char *columns = format_columns(database, table, "");

	database_execute_format(database, "UPDATE %s SET checksum = row_checksum(%s)", table, columns);
	free(columns);
}
