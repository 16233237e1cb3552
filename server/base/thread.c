#include "base/thread.h"

#include <signal.h>
#include <string.h>

#include "base/log.h"

pthread_t thread_start(const char *name, void *(*run)(void *context), void *context)
{
	sigset_t blocked, previous_mask;
	pthread_t thread;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGHUP);
	sigaddset(&blocked, SIGINT);
	sigaddset(&blocked, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &blocked, &previous_mask);
	int error_number = pthread_create(&thread, nullptr, run, context);

	pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
	if (error_number)
		log_fatal("cannot start thread %s: %s; configure fewer threads", name, strerror(error_number));
	pthread_setname_np(thread, name);
	return thread;
}

unsigned get_cpu_count(void)
{
	cpu_set_t affinity;

	return sched_getaffinity(0, sizeof affinity, &affinity) == 0 ? (unsigned)CPU_COUNT(&affinity) : 1;
}
