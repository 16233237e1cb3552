/* The input of `assay verify`, in each format. Lists of headers must parse identically for any chunk size. This also
 * compares the fast path, which requires a fully buffered line, with the general parser. */
#include <assert.h>
#include <stdio.h>
#include <sys/param.h>

#include "audit/fingerprint_set.h"
#include "audit/header_reader.h"
#include "audit/stratum_log.h"
#include "base/bytes.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread_group.h"

/* Above TABLE_LINE_MAX, and small enough for an input to fill it. */
enum { WINDOW_BYTES = 8192 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct chunked_input {
	struct input_window window;
	char buffer[WINDOW_BYTES + 1];
	const uint8_t *data;
	size_t size, chunk_size;
};

static struct chunked_input *create_input(const uint8_t *data, size_t size, size_t chunk_size)
{
	struct chunked_input *input = allocate_array(1, sizeof *input);

	*input = (struct chunked_input){.data = data, .size = size, .chunk_size = chunk_size};
	input->window = (struct input_window){
		.text = input->buffer, .capacity = WINDOW_BYTES, .threads = thread_group_create("parse", 0)};
	return input;
}

static void free_input(struct chunked_input *input)
{
	thread_group_free(input->window.threads);
	free(input);
}

static void append_chunk(struct chunked_input *input)
{
	struct input_window *window = &input->window;
	size_t size = MIN(MIN(input->chunk_size, input->size), window->capacity - window->size);

	window->text = memmove(input->buffer, window->text, window->size);
	*(char *)mempcpy(window->text + window->size, input->data, size) = '\0';
	window->size += size;
	window->at_eof = !input->size;
	input->data += size;
	input->size -= size;
}

/* The errors are kept apart, because their order among the headers depends on the chunks. */
static void record_list(struct bytes *headers, struct bytes *errors, const struct header_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct listed_header *entry = list->raw_headers ? nullptr : &list->entries[i];

		bytes_append_le(headers, list->first_line_number + (entry ? entry->line_index : i), 8);
		bytes_append(headers, entry ? &entry->header : &list->raw_headers[i], sizeof(struct header));
		if (entry) {
			assert(isfinite(entry->difficulty) && entry->difficulty >= 0);
			bytes_append(headers, &entry->difficulty, sizeof entry->difficulty);
		}
	}
	for (size_t i = 0; i < list->error_count; i++)
		bytes_append_le(errors, list->first_line_number + list->errors[i].line_index, 8);
}

static struct bytes read_headers(struct chunked_input *input, enum input_format format,
				 const struct algorithm *algorithm)
{
	struct header_reader *reader = header_reader_create(&input->window, format, algorithm);
	struct bytes results = {}, errors = {};

	do {
		size_t list_count;

		append_chunk(input);
		const struct header_list *lists = header_reader_parse(reader, &list_count);

		for (size_t i = 0; i < list_count; i++)
			record_list(&results, &errors, &lists[i]);
	} while (!input->window.at_eof || input->window.size);
	bytes_append(&results, errors.data, errors.size);
	bytes_clear(&errors);
	header_reader_free(reader);
	free_input(input);
	return results;
}

static void read_stratum_log(struct chunked_input *input, const struct algorithm *algorithm)
{
	struct verify_session session = {.json = input->size % 2, .valid_digests = fingerprint_set_create()};
	struct stratum_log *log = stratum_log_create(&session, algorithm);

	while (!input->window.at_eof) {
		append_chunk(input);
		assert(detect_input_format(&input->window) != FORMAT_AUTO || !input_is_exhausted(&input->window));
		stratum_log_read(log, &input->window);
	}
	stratum_log_free(log);
	fingerprint_set_free(session.valid_digests);
	free_input(input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct algorithm *algorithm;

	if (!algorithm) {
		algorithm = algorithm_find("sha256d", &(struct error){});
		check_allocation(freopen("/dev/null", "w", stdout));
		log_mute(true);
	}
	for (enum input_format format = FORMAT_HEX; format <= FORMAT_JSON; format++) {
		struct bytes large_chunks = read_headers(create_input(data, size, WINDOW_BYTES), format, algorithm),
			     small_chunks = read_headers(create_input(data, size, 123 + size % 9), format, algorithm);

		/* Where reading resumes after an object that exceeds the window depends on the chunks. */
		assert(bytes_equal(&large_chunks, &small_chunks) || (format == FORMAT_JSON && size >= WINDOW_BYTES));
		bytes_clear(&large_chunks);
		bytes_clear(&small_chunks);
	}
	read_stratum_log(create_input(data, size, WINDOW_BYTES), algorithm);
	return 0;
}
