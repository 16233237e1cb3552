#include "cli/signals.h"

#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "base/log.h"
#include "base/log_queue.h"
#include "base/mailbox.h"
#include "base/thread.h"
#include "cli/command.h"

static constexpr double FINAL_FLUSH_SECONDS = 0.2;

/* Static, because the thread may outlive signals_close. */
static struct {
	pthread_t thread;
	sigset_t handled, previous_mask;
	struct signal_hooks hooks;
	struct mailbox_message stop_message, reload_message;

	pthread_mutex_t lock;    /* guards the members below */
	struct mailbox *mailbox; /* null once closed */
	bool is_stopping, is_reload_pending;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void deliver_stop(struct mailbox_message *)
{
	state.hooks.stop(state.hooks.context);
}

static void deliver_reload(struct mailbox_message *)
{
	pthread_mutex_lock(&state.lock);
	state.is_reload_pending = false;
	pthread_mutex_unlock(&state.lock);
	state.hooks.reload(state.hooks.context);
}

/* SIGHUP is not a second stop signal: a closing terminal sends it more than once. */
[[gnu::noreturn]] static void enforce_shutdown_timeout(void)
{
	double deadline = get_monotonic_time() + SHUTDOWN_SECONDS;
	int signal_number;

	do {
		struct timeval timeout = seconds_to_timeval(fmax(deadline - get_monotonic_time(), 0));

		signal_number = sigtimedwait(&state.handled, nullptr,
					     &(struct timespec){timeout.tv_sec, timeout.tv_usec * 1000});
	} while (signal_number != SIGTERM && signal_number != SIGINT && get_monotonic_time() < deadline);
	log_start_daemon_mode(); /* it may have ended, and a direct write could block */
	if (signal_number == SIGTERM || signal_number == SIGINT)
		log_error("exiting immediately on a second signal; the next start recovers the journal");
	else
		log_error(
			"exiting because the shutdown did not finish within %d s; the next start recovers the journal",
			SHUTDOWN_SECONDS);
	log_queue_flush(FINAL_FLUSH_SECONDS);
	_exit(EXIT_ERROR);
}

static void *receive_signals(void *)
{
	for (;;) {
		int signal_number = 0;

		sigwait(&state.handled, &signal_number);
		bool is_reload = signal_number == SIGHUP && state.hooks.reload;

		pthread_mutex_lock(&state.lock);
		bool is_closed = !state.mailbox;

		if (!is_closed && !(is_reload && state.is_reload_pending))
			mailbox_post(state.mailbox, is_reload ? &state.reload_message : &state.stop_message);
		state.is_reload_pending = is_reload;
		state.is_stopping = !is_reload && !is_closed;
		pthread_mutex_unlock(&state.lock);
		if (is_closed)
			return nullptr;
		if (!is_reload)
			enforce_shutdown_timeout();
	}
}

void signals_open(struct event_base *base, const struct signal_hooks *hooks)
{
	struct sigaction hangup_action;

	sigemptyset(&state.handled);
	sigaddset(&state.handled, SIGTERM);
	sigaddset(&state.handled, SIGINT);
	sigaction(SIGHUP, nullptr, &hangup_action);
	if (hooks->reload || hangup_action.sa_handler != SIG_IGN)
		sigaddset(&state.handled, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &state.handled, &state.previous_mask);
	state.hooks = *hooks;
	state.stop_message.deliver = deliver_stop;
	state.reload_message.deliver = deliver_reload;
	state.mailbox = mailbox_create(base);
	state.thread = thread_start("signals", receive_signals, nullptr);
}

void signals_close(void)
{
	struct mailbox *mailbox = state.mailbox;

	pthread_mutex_lock(&state.lock);
	bool is_stopping = state.is_stopping;

	state.mailbox = nullptr;
	pthread_mutex_unlock(&state.lock);
	mailbox_free(mailbox);
	if (is_stopping)
		return;
	pthread_kill(state.thread, SIGINT); /* blocked there, so it only ends sigwait */
	pthread_join(state.thread, nullptr);
	pthread_sigmask(SIG_SETMASK, &state.previous_mask, nullptr);
}
