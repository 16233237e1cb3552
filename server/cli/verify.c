#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "audit/fingerprint_set.h"
#include "audit/header_reader.h"
#include "audit/stratum_log.h"
#include "audit/verify_batch.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "cli/hashing_options.h"

/* With --device auto, the GPUs start after this much waiting for the CPU. A shorter input would not repay the startup.
 */
static constexpr double GPU_START_THRESHOLD_SECONDS = 0.5;
static constexpr double PROGRESS_SECONDS = 0.25;
static constexpr int IDLE_MILLISECONDS = 20;

struct verifier {
	struct hashing_options options;
	struct verify_session session;
	struct input_window input;
	enum input_format format;

	struct verify_pipeline_params params;
	struct verify_pipeline *pipeline;
	bool gpu_deferred;

	double next_progress_time; /* 0 if progress is not shown */
	bool progress_on_screen;
};

static uint64_t count_results(const struct verify_session *session)
{
	uint64_t count = 0;

	for (size_t i = 0; i < VERIFY_RESULT_COUNT; i++)
		count += session->result_counts[i];
	return count;
}

static void clear_progress(struct verifier *verifier)
{
	if (verifier->progress_on_screen)
		fputs("\r\033[K", stderr);
	verifier->progress_on_screen = false;
}

static void show_progress(struct verifier *verifier)
{
	if (verifier->next_progress_time <= 0 || get_monotonic_time() < verifier->next_progress_time)
		return;
	fprintf(stderr, "\r%" PRIu64 " checked", count_results(&verifier->session));
	if (verifier->input.file_size)
		fprintf(stderr, ", %.0f%% read",
			100.0 * (double)verifier->input.offset / (double)verifier->input.file_size);
	verifier->progress_on_screen = true;
	verifier->next_progress_time = get_monotonic_time() + PROGRESS_SECONDS;
}

static bool create_pipeline(struct verifier *verifier, struct error *error)
{
	struct device_settings device = verifier->options.device;

	if (verifier->gpu_deferred)
		device.kind = DEVICE_CPU;
	verify_pipeline_free(verifier->pipeline);
	clear_progress(verifier);
	verifier->pipeline = verify_pipeline_create(&verifier->params, &device, error);
	return verifier->pipeline;
}

/* Flushes before a read would block, because the writer of the input may be waiting for the results so far. */
static bool read_input(struct verifier *verifier, struct error *error)
{
	if (input_is_idle(&verifier->input, IDLE_MILLISECONDS)) {
		verify_pipeline_flush(verifier->pipeline);
		show_progress(verifier);
	}
	if (ferror(stdout))
		return fail(error, "cannot write the output");
	return input_fill(&verifier->input, verifier->format != FORMAT_RAW, error);
}

static void log_line_errors(struct verifier *verifier, const struct header_list *list)
{
	for (size_t i = 0; i < list->error_count; i++) {
		clear_progress(verifier);
		log_error("%s %" PRIu64 ": %s", verifier->format == FORMAT_RAW ? "header" : "line",
			  list->first_line_number + list->errors[i].line_index, list->errors[i].message);
	}
	verifier->session.unreadable_count += list->error_count;
}

static bool verify_window(struct verifier *verifier, struct header_reader *reader, struct error *error)
{
	size_t list_count;
	const struct header_list *lists = header_reader_parse(reader, &list_count);

	for (size_t i = 0; i < list_count; i++)
		log_line_errors(verifier, &lists[i]);
	for (struct list_cursor cursor = {lists, lists + list_count, 0}; cursor.list < cursor.end;) {
		verify_pipeline_add(verifier->pipeline, &cursor);
		show_progress(verifier);
		if (verifier->gpu_deferred &&
		    verify_pipeline_get_wait_seconds(verifier->pipeline) >= GPU_START_THRESHOLD_SECONDS) {
			verifier->gpu_deferred = false;
			if (!create_pipeline(verifier, error))
				return false;
		}
	}
	return true;
}

static bool verify_headers(struct verifier *verifier, struct error *error)
{
	struct input_window *input = &verifier->input;
	struct header_reader *reader = header_reader_create(input, verifier->format, verifier->params.algorithm);
	bool ok;

	while ((ok = verify_window(verifier, reader, error)) && (!input->at_eof || input->size) &&
	       (ok = read_input(verifier, error)))
		continue;
	header_reader_free(reader);
	return ok;
}

static bool verify_stratum_log(struct verifier *verifier, struct error *error)
{
	struct stratum_log *log = stratum_log_create(&verifier->session, verifier->params.algorithm);
	bool ok = true;

	do
		stratum_log_read(log, &verifier->input);
	while (!verifier->input.at_eof && (ok = read_input(verifier, error)));
	stratum_log_free(log);
	return ok;
}

static bool verify_input(struct verifier *verifier, struct error *error)
{
	const struct input_window *input = &verifier->input;

	while (verifier->format == FORMAT_AUTO) {
		if (!read_input(verifier, error))
			return false;
		if (memchr(input->text, '\0',
			   input->size < sizeof(struct header) ? input->size : sizeof(struct header)))
			return fail(error, "%s is not text; for binary headers of 80 bytes, use --format raw",
				    input->name);
		verifier->format = detect_input_format(input);
	}
	return (verifier->format == FORMAT_STRATUM ? verify_stratum_log : verify_headers)(verifier, error);
}

static bool parse_format(enum input_format *format, const char *name, struct error *error)
{
	static const char *const names[] = {[FORMAT_AUTO] = "auto",
					    [FORMAT_HEX] = "hex",
					    [FORMAT_RAW] = "raw",
					    [FORMAT_JSON] = "json",
					    [FORMAT_STRATUM] = "stratum"};

	for (*format = FORMAT_AUTO; *format < COUNT_OF(names); ++*format)
		if (strcmp(name, names[*format]) == 0)
			return true;
	return fail(error, "--format is \"%s\"; expected auto, hex, raw, json or stratum", name);
}

static enum exit_status log_summary(const struct verifier *verifier, struct error *error)
{
	const struct verify_session *session = &verifier->session;
	const uint64_t *counts = session->result_counts;
	uint64_t total = count_results(session);
	const char *noun = verifier->format == FORMAT_STRATUM ? "share" : "header";
	char duplicates[48] = "", unproven[48] = "", unreadable[64] = "";

	if (!total && !session->unreadable_count) {
		error_set(error, "%s has no %s to verify", verifier->input.name, noun);
		return EXIT_ERROR;
	}
	if (counts[VERIFY_DUPLICATE])
		snprintf(duplicates, sizeof duplicates, ", %" PRIu64 " duplicate%s", counts[VERIFY_DUPLICATE],
			 counts[VERIFY_DUPLICATE] == 1 ? "" : "s");
	if (counts[VERIFY_UNPROVEN])
		snprintf(unproven, sizeof unproven, ", %" PRIu64 " unproven", counts[VERIFY_UNPROVEN]);
	if (session->unreadable_count)
		snprintf(unreadable, sizeof unreadable, "; %" PRIu64 " line%s could not be read",
			 session->unreadable_count, session->unreadable_count == 1 ? "" : "s");
	log_info("%" PRIu64 " %s%s: %" PRIu64 " valid, %" PRIu64 " invalid%s%s%s", total, noun, total == 1 ? "" : "s",
		 counts[VERIFY_VALID], counts[VERIFY_INVALID], duplicates, unproven, unreadable);
	return counts[VERIFY_VALID] < total || session->unreadable_count ? EXIT_CHECK_FAILED : EXIT_OK;
}

static enum exit_status run_verify(const struct arguments *arguments, struct error *error)
{
	struct verifier verifier = {.session.is_quiet = get_argument(arguments, "quiet")};
	const struct algorithm *algorithm;

	if (!hashing_options_read(&verifier.options, arguments, error) ||
	    !get_positive_argument(arguments, &verifier.session.difficulty, "difficulty", error) ||
	    !parse_format(&verifier.format, get_argument(arguments, "format"), error) ||
	    !(algorithm = hashing_options_get_algorithm(arguments, error)))
		return EXIT_ERROR;
	unsigned thread_count = verifier.options.device.threads ? verifier.options.device.threads : get_cpu_count();
	bool ok = input_open(&verifier.input, arguments->operand, thread_count, error);

	verifier.session.json = verifier.options.json;
	verifier.session.valid_digests = fingerprint_set_create();
	verifier.params =
		(struct verify_pipeline_params){&verifier.session, verifier.input.threads, algorithm,
						algorithm->find_by_time && !get_argument(arguments, "program")};
	/* Starting the GPUs late replaces the engine, which would reset the statistics. */
	verifier.gpu_deferred = verifier.options.device.kind == DEVICE_AUTO && !get_argument(arguments, "stats");
	if (isatty(STDERR_FILENO) && !isatty(STDOUT_FILENO))
		verifier.next_progress_time = get_monotonic_time() + PROGRESS_SECONDS;
	ok = ok && create_pipeline(&verifier, error) && verify_input(&verifier, error);
	if (ok && get_argument(arguments, "stats"))
		verify_pipeline_print_statistics(verifier.pipeline);
	verify_pipeline_free(verifier.pipeline);
	clear_progress(&verifier);
	fingerprint_set_free(verifier.session.valid_digests);
	input_close(&verifier.input);
	return ok ? log_summary(&verifier, error) : EXIT_ERROR;
}

const struct command command_verify = {
	.name = "verify",
	.summary = "Check the proof of work of headers, blocks or a miner's shares.",
	.operand = "[FILE]",
	.details = "Each line is an 80-byte header or a block in hex, with an optional share difficulty after it. With "
		   "none,\n"
		   "and no --difficulty, the header's own nBits is the target. It also reads CSV, the JSON of "
		   "getblockheader\n"
		   "and of `assay report shares`, a miner's Stratum log and ckpool's share log. Without FILE it reads\n"
		   "standard input. It prints each line's number, its result, its hash and the difficulty that the "
		   "hash meets.",
	.options =
		{
			{"algo", 'a', "ALGORITHM", .help = "such as sha256d or scrypt:2048", .required = true},
			{"difficulty", 0, "X", .help = "the share difficulty of lines that have none"},
			{"format", 0, "FORMAT", .help = "auto, hex, json, stratum, or raw for binary headers",
			 .default_value = "auto"},
			{"quiet", 'q', .help = "print only the failures and the summary"},
			{"stats", .help = "finally print each device's counters as one JSON object"},
			HASHING_OPTIONS,
		},
	.run = run_verify,
};
