#include "tests/unit/support/check.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

enum { FITTING_LINE_COUNT = 5000, OVERFLOWING_LINE_COUNT = 50000 }; /* both overflow a pipe */

struct child_log {
	int exit_status;                         /* from waitpid */
	unsigned long line_count, dropped_count; /* of the numbered lines */
	bool has_final_error;
};

static void log_then_finish(unsigned long line_count, int ready_fd, void (*finish)(void))
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){});
	signal(SIGSEGV, SIG_DFL); /* cmocka handles it */
	log_start_daemon_mode();
	for (unsigned long i = 0; i < line_count; i++)
		log_info("numbered line %lu", i);
	log_error("final error");
	close(ready_fd);
	finish();
	_exit(0);
}

static void parse_line(struct child_log *log, const char *line, long *previous_number)
{
	const char *numbered = strstr(line, "numbered line "), *warning = strstr(line, "warning: ");

	log->has_final_error |= strstr(line, "error: final error\n") != nullptr;
	if (warning)
		log->dropped_count += strtoul(warning + strlen("warning: "), nullptr, 10);
	if (!numbered)
		return;
	long number = strtol(numbered + strlen("numbered line "), nullptr, 10);

	assert_true(number > *previous_number);
	*previous_number = number;
	log->line_count++;
}

/* Reads the child's standard error only after it has logged every line, so a log call that blocks hangs the test. */
static struct child_log run_child(unsigned long line_count, int pipe_flags, void (*finish)(void))
{
	int log_pipe[2], ready_pipe[2];
	struct child_log log = {};
	long previous_number = -1;
	char line[256];

	assert_int_equal(pipe(log_pipe) | pipe(ready_pipe) | fcntl(log_pipe[1], F_SETFL, pipe_flags), 0);
	pid_t child = fork();

	if (child == 0) {
		dup2(log_pipe[1], STDERR_FILENO);
		log_then_finish(line_count, ready_pipe[1], finish);
	}
	close(log_pipe[1]);
	close(ready_pipe[1]);
	assert_int_equal(read(ready_pipe[0], line, 1), 0);
	close(ready_pipe[0]);
	FILE *reader = fdopen(log_pipe[0], "r");

	if (!reader)
		fail_test("cannot open the log pipe");
	while (fgets(line, sizeof line, reader))
		parse_line(&log, line, &previous_number);
	fclose(reader);
	waitpid(child, &log.exit_status, 0);
	return log;
}

TEST(normal_exit_loses_no_line_on_blocking_or_non_blocking_pipe)
{
	for (int flags = 0; flags <= O_NONBLOCK; flags += O_NONBLOCK) {
		struct child_log log = run_child(FITTING_LINE_COUNT, flags, log_stop_daemon_mode);

		assert_int_equal(log.line_count, FITTING_LINE_COUNT);
		assert_int_equal(log.dropped_count, 0);
		assert_true(log.has_final_error);
	}
}

TEST(overflow_counts_dropped_lines_and_keeps_errors)
{
	struct child_log log = run_child(OVERFLOWING_LINE_COUNT, 0, log_stop_daemon_mode);

	assert_true(log.dropped_count > 0);
	assert_int_equal(log.line_count + log.dropped_count, OVERFLOWING_LINE_COUNT);
	assert_true(log.has_final_error);
}

static void raise_segmentation_fault(void)
{
	raise(SIGSEGV);
}

static void check_crash(void (*crash)(void), int expected_signal)
{
	struct child_log log = run_child(FITTING_LINE_COUNT, 0, crash);

	assert_int_equal(log.line_count, FITTING_LINE_COUNT);
	assert_true(log.has_final_error);
	assert_true(WIFSIGNALED(log.exit_status));
	assert_int_equal(WTERMSIG(log.exit_status), expected_signal);
}

TEST(fatal_signal_loses_no_line)
{
	check_crash(abort, SIGABRT);
	check_crash(raise_segmentation_fault, SIGSEGV);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(normal_exit_loses_no_line_on_blocking_or_non_blocking_pipe),
		cmocka_unit_test(overflow_counts_dropped_lines_and_keeps_errors),
		cmocka_unit_test(fatal_signal_loses_no_line),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
