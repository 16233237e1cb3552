#include "audit/audit_file.h"

#include <inttypes.h>

#include "audit/block_check.h"
#include "audit/json_fields.h"
#include "audit/share_checker.h"
#include "audit/work_check.h"
#include "base/text.h"

struct audit_reader {
	struct audit *audit;
	struct share_checker *checker;
	uint64_t line_number;
	int section; /* of the last line; -1 at the start */
};

static int get_section(enum audit_line_type type)
{
	return type == LINE_SETTLE ? LINE_MOVE : type == LINE_JOB || type == LINE_SHARE ? LINE_PAYEE : (int)type;
}

static bool read_line(struct audit_reader *reader, struct audit_line line, struct error *error)
{
	struct audit *audit = reader->audit;
	enum audit_line_type type = audit_line_get_type(line);
	int section = get_section(type);

	if (reader->section < 0 && type != LINE_AUDIT)
		return fail(error, "expected a JSON object whose \"type\" is \"audit\"");
	if (section < reader->section || (type == LINE_AUDIT && audit->algorithm) || audit->has_ended)
		return fail(error, "it is out of order");
	reader->section = section;
	if (type == LINE_SHARE) {
		audit->share_line_count++;
		share_checker_add(reader->checker, line, reader->line_number);
		return true;
	}
	if (type != LINE_JOB)
		return audit_read_line(audit, type, line, error);
	struct job *job = audit_read_job(audit, line, error);

	if (job)
		share_checker_set_job(reader->checker, job);
	return job;
}

/* Consumes the complete lines of `input`. */
static bool read_lines(struct audit_reader *reader, struct input_window *input, struct error *error)
{
	bool ok = true;

	if (!input->offset)
		input_consume(input, (size_t)(skip_byte_order_mark(input->text) - input->text));
	while (ok && input->size) {
		const char *newline = memchr(input->text, '\n', input->size);
		struct audit_line line = {input->text, newline ? newline : input->text + input->size};

		if (!newline && !input_is_exhausted(input))
			break;
		reader->line_number++;
		ok = json_skip_space(line.text, line.end) == line.end || read_line(reader, line, error);
		input_consume(input, (size_t)(line.end - line.text) + (newline != nullptr));
	}
	share_checker_flush(reader->checker);
	return ok;
}

static void check_claims(struct audit *audit)
{
	struct error error;
	struct coin *coin = coin_is_path(audit->coin) ? nullptr : coin_load(audit->coin, &error);

	if (coin && (coin->algorithm != audit->algorithm || coin->decimals != audit->decimals))
		audit_add_failure(audit, "%s has the algorithm %s and %u decimals; the file says %s and %" PRId64,
				  coin->name, coin->algorithm->name, coin->decimals, audit->algorithm->name,
				  audit->decimals);
	if (!audit->has_ended)
		audit_add_failure(audit, "the file is truncated: its last line is not of \"type\" \"end\"");
	if (!audit->block && audit->window_work <= 0)
		audit_add_failure(audit, "the file claims neither a block nor any work");
	audit_check_work(audit);
	if (audit->block)
		audit_check_block(audit, coin);
	coin_free(coin);
}

struct audit *audit_file(struct input_window *input, struct error *error)
{
	struct audit *audit = audit_create();
	struct audit_reader reader = {audit, share_checker_create(audit, input->threads, input->thread_count), 0, -1};
	bool is_readable = true, is_understood = true;

	while (is_readable && is_understood && !input->at_eof) {
		is_readable = input_fill(input, true, error);
		is_understood = !is_readable || read_lines(&reader, input, error);
	}
	share_checker_free(reader.checker);
	if (is_readable && !audit->algorithm && is_understood)
		error_set(error, "%s is empty", input->name);
	else if (is_readable && !audit->algorithm)
		error_set(error, "%s is not an audit file: line %" PRIu64 ": %s", input->name, reader.line_number,
			  error->text);
	if (!is_readable || !audit->algorithm) {
		audit_free(audit);
		return nullptr;
	}
	audit->is_complete = is_understood;
	if (is_understood)
		check_claims(audit);
	else
		audit_add_failure(audit, "line %" PRIu64 ": %s; the rest was not checked", reader.line_number,
				  error->text);
	return audit;
}
