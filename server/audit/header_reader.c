#include "audit/header_reader.h"

#include <sys/param.h>

#include "audit/header_json.h"
#include "audit/header_table.h"
#include "audit/json_fields.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread_group.h"

/* Several for each thread, so that a thread that wakes late delays little. */
enum : size_t { SEGMENT_BYTES = INPUT_SEGMENT_BYTES / 4 };

struct header_reader {
	struct input_window *input;
	enum input_format format;
	uint64_t next_line_number;

	struct header_table table;
	bool is_in_long_line, is_after_carriage_return; /* at the start of the window */
	struct header_json_parser json;

	struct header_list *lists;
	char **segment_starts; /* of lists[1] onward, then the end of the last */
	size_t list_count, list_capacity;
};

/* Whether the line has the JSON key `key`, with a value that starts with `value_start`. */
static bool has_member(const char *line, const char *end, const char *key, const char *value_start)
{
	const char *cursor = memmem(line, (size_t)(end - line), key, strlen(key));

	cursor = cursor ? json_skip_space(cursor + strlen(key), end) : end;
	return cursor < end && *cursor == ':' &&
	       strncmp(json_skip_space(cursor + 1, end), value_start, strlen(value_start)) == 0;
}

enum input_format detect_input_format(const struct input_window *input)
{
	char *end = input->text + input->size;
	const char *first = json_skip_space(skip_byte_order_mark(input->text), end);
	const char *element = *first == '[' ? json_skip_space(first + 1, end) : first;
	enum input_format format = *element == '{' || (*first == '[' && *element == ']') ? FORMAT_JSON : FORMAT_HEX;

	for (char *line = input->text, *line_end; line < end; line = line_end + 1) {
		line_end = find_line_end(line, end);
		if (line_end == end && !input_is_exhausted(input))
			break;
		if (*json_skip_space(line, line_end) == '{')
			format = FORMAT_JSON;
		if (has_member(line, line_end, "\"method\"", "\"mining.") ||
		    has_member(line, line_end, "\"workinfoid\"", ""))
			return FORMAT_STRATUM;
		if (has_hex_run(line, line_end, HEADER_DIGITS) || has_member(line, line_end, "\"merkleroot\"", ""))
			return format;
	}
	return input_is_exhausted(input) ? format : FORMAT_AUTO;
}

struct header_reader *header_reader_create(struct input_window *input, enum input_format format,
					   const struct algorithm *algorithm)
{
	struct header_reader *reader = allocate_array(1, sizeof *reader);
	size_t capacity = input->capacity / SEGMENT_BYTES + 2;

	*reader = (struct header_reader){.input = input,
					 .format = format,
					 .next_line_number = 1,
					 .json.algorithm = algorithm,
					 .lists = allocate_array(capacity, sizeof *reader->lists),
					 .segment_starts = (char **)allocate_array(capacity, sizeof(char *)),
					 .list_capacity = capacity};
	return reader;
}

void header_reader_free(struct header_reader *reader)
{
	for (size_t i = 0; i < reader->list_capacity; i++)
		header_list_clear(&reader->lists[i]);
	scratch_clear(&reader->json.scratch);
	free(reader->lists);
	free((void *)reader->segment_starts);
	free(reader);
}

static void parse_raw(struct header_reader *reader)
{
	struct input_window *input = reader->input;
	struct error error;

	while (input->size >= sizeof(struct header)) {
		struct header_list *list = &reader->lists[reader->list_count++];

		list->raw_headers = (const struct header *)input->text;
		list->count = list->line_count =
			(uint32_t)(MIN(input->size, SEGMENT_BYTES + sizeof(struct header)) / sizeof(struct header));
		input_consume(input, list->count * sizeof(struct header));
	}
	if (input->at_eof && input->size) {
		error_set(&error, "the last header has %zu bytes; expected %zu", input->size, sizeof(struct header));
		header_list_add_error(&reader->lists[reader->list_count++], &error);
		input_consume(input, input->size);
	}
}

static void parse_json(struct header_reader *reader)
{
	struct input_window *input = reader->input;
	const char *start = input->offset ? input->text : skip_byte_order_mark(input->text);
	const char *stop = header_json_parse(&reader->json, reader->lists, start, input->text + input->size,
					     input_is_exhausted(input));

	input_consume(input, (size_t)(stop - input->text));
	if (input->at_eof && !input->size)
		header_json_finish(&reader->json, reader->lists);
}

/* Skips what remains of the line at which the previous window ended. */
static void finish_previous_line(struct header_reader *reader)
{
	struct input_window *input = reader->input;

	if (reader->is_in_long_line) {
		input_consume(input, (size_t)(find_line_end(input->text, input->text + input->size) - input->text));
		if (!input->size)
			return;
		reader->is_in_long_line = false;
		reader->is_after_carriage_return = *input->text == '\r';
		input_consume(input, 1);
	}
	if (input->size && reader->is_after_carriage_return) {
		reader->is_after_carriage_return = false;
		input_consume(input, *input->text == '\n');
	}
}

static void parse_segment(void *context, size_t index)
{
	struct header_reader *reader = context;

	header_table_parse(&reader->table, &reader->lists[index + 1], reader->segment_starts[index],
			   reader->segment_starts[index + 1]);
}

static void parse_table(struct header_reader *reader)
{
	struct input_window *input = reader->input;

	finish_previous_line(reader);
	char *text = input->text, *end = text + input->size;

	while (!input->at_eof && end > text && end[-1] != '\n' && end[-1] != '\r')
		end--;
	if (end == text && input->size == input->capacity) {
		end = text + input->size;
		reader->is_in_long_line = true;
	}
	if (end == text)
		return;
	reader->is_after_carriage_return = end[-1] == '\r';
	input_consume(input, (size_t)(end - text));
	if (!reader->table.has_header)
		text = header_table_parse(&reader->table, reader->lists, text, end);
	size_t segment_count = 0;

	for (reader->segment_starts[0] = text; text < end; reader->segment_starts[++segment_count] = text)
		text = skip_line_ending(find_line_end(text + MIN((size_t)(end - text), SEGMENT_BYTES), end), end);
	thread_group_run(input->threads, segment_count, parse_segment, reader);
	reader->list_count += segment_count;
}

const struct header_list *header_reader_parse(struct header_reader *reader, size_t *list_count)
{
	while (reader->list_count)
		header_list_reset(&reader->lists[--reader->list_count]);
	reader->list_count = reader->format != FORMAT_RAW;
	reader->lists->first_line_number = reader->next_line_number;
	(reader->format == FORMAT_RAW ? parse_raw : reader->format == FORMAT_JSON ? parse_json : parse_table)(reader);
	for (size_t i = 0; i < reader->list_count; i++) {
		reader->lists[i].first_line_number = reader->next_line_number;
		reader->next_line_number += reader->lists[i].line_count;
	}
	*list_count = reader->list_count;
	return reader->lists;
}
