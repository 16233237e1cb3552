#include "base/log_queue.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

static constexpr size_t QUEUE_BYTES = 1 << 20;
static constexpr size_t ERROR_RESERVE_BYTES = QUEUE_BYTES / 4;
static constexpr double FLUSH_TIMEOUT_SECONDS = 3;

/* `head` and `tail` are byte offsets that never wrap. The writer reads [head, tail) without the lock. */
static char ring[QUEUE_BYTES];
static _Atomic uint64_t head, tail, dropped_count;
static atomic_bool is_enabled;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER;
static void (*report_dropped_lines)(uint64_t line_count); /* null until the writer has started */
static struct sigaction previous_actions[NSIG];

/* Returns the number of bytes consumed, which are discarded if standard error has failed. A write of whole lines, up to
 * PIPE_BUF bytes, is not interleaved with other processes' output. */
static size_t write_lines(uint64_t start, uint64_t end)
{
	char chunk[PIPE_BUF];
	size_t size = 0;

	for (; size < sizeof chunk && start + size < end; size++)
		chunk[size] = ring[(start + size) % QUEUE_BYTES];
	const char *last_newline = memrchr(chunk, '\n', size);
	ssize_t written = write(STDERR_FILENO, chunk, last_newline ? (size_t)(last_newline - chunk) + 1 : size);

	if (written >= 0)
		return (size_t)written;
	if (errno != EAGAIN && errno != EINTR)
		return size;
	poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
	return 0;
}

[[gnu::noreturn]] static void *run_writer(void *)
{
	for (uint64_t reported_count = 0;;) {
		pthread_mutex_lock(&lock);
		while (head == tail)
			pthread_cond_wait(&not_empty, &lock);
		pthread_mutex_unlock(&lock);
		uint64_t new_head = head + write_lines(head, tail), unreported_count = dropped_count - reported_count;

		if (new_head == tail && unreported_count) { /* before `head` moves, so that a flush waits for it */
			reported_count += unreported_count;
			report_dropped_lines(unreported_count);
		}
		head = new_head;
	}
}

/* A faulting instruction raises its signal again when the handler returns. */
static void handle_fatal_signal(int signal_number, siginfo_t *info, void *)
{
	log_queue_flush(FLUSH_TIMEOUT_SECONDS);
	sigaction(signal_number, &previous_actions[signal_number], nullptr);
	if (info->si_code <= 0)
		raise(signal_number);
}

static bool start_writer(void)
{
	static const int fatal_signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, 0};
	struct sigaction action = {.sa_sigaction = handle_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
	sigset_t all_signals, previous_mask;
	pthread_t thread;

	sigfillset(&all_signals);
	pthread_sigmask(SIG_BLOCK, &all_signals, &previous_mask);
	int error_number = pthread_create(&thread, nullptr, run_writer, nullptr); /* thread_start depends on the log */

	pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
	if (error_number)
		return false;
	pthread_setname_np(thread, "log");
	pthread_detach(thread);
	for (const int *signal_number = fatal_signals; *signal_number; signal_number++)
		sigaction(*signal_number, &action, &previous_actions[*signal_number]);
	return true;
}

void log_queue_start(void (*report_dropped)(uint64_t line_count))
{
	pthread_mutex_lock(&lock);
	if (!report_dropped_lines && start_writer())
		report_dropped_lines = report_dropped;
	is_enabled = report_dropped_lines != nullptr;
	pthread_mutex_unlock(&lock);
}

void log_queue_stop(void)
{
	if (!log_queue_flush(FLUSH_TIMEOUT_SECONDS))
		return;
	is_enabled = false;
	log_queue_flush(FLUSH_TIMEOUT_SECONDS); /* another thread may have queued a line meanwhile */
}

void log_queue_write(const char *line, bool is_error)
{
	size_t size = strlen(line), capacity = QUEUE_BYTES - (is_error ? 0 : ERROR_RESERVE_BYTES);

	if (!is_enabled) {
		fputs(line, stderr);
		return;
	}
	pthread_mutex_lock(&lock);
	uint64_t start = tail;

	if (start - head + size > capacity) {
		dropped_count++;
	} else {
		for (size_t i = 0; i < size; i++)
			ring[(start + i) % QUEUE_BYTES] = line[i];
		tail = start + size;
		pthread_cond_signal(&not_empty);
	}
	pthread_mutex_unlock(&lock);
}

bool log_queue_flush(double timeout_seconds)
{
	double deadline = get_monotonic_time() + timeout_seconds;

	while (head != tail) {
		if (get_monotonic_time() > deadline)
			return false;
		poll(nullptr, 0, 1);
	}
	return true;
}

uint64_t log_queue_get_dropped_count(void)
{
	return dropped_count;
}
