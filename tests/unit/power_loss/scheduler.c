#include "scheduler.h"

#include <errno.h>
#include <semaphore.h>
#include <string.h>

#include "base/thread.h"

/* NOLINTBEGIN(readability-redundant-parentheses): typeof requires them */
typeof(thread_start) real_thread_start __asm__("__real_thread_start"), start_thread __asm__("__wrap_thread_start");
typeof(pthread_join) real_pthread_join __asm__("__real_pthread_join"), join_thread __asm__("__wrap_pthread_join");
typeof(pthread_cond_wait) wait_for_turn __asm__("__wrap_pthread_cond_wait");
typeof(pthread_cond_clockwait) wait_for_timeout __asm__("__wrap_pthread_cond_clockwait");
typeof(get_monotonic_time) get_simulated_time __asm__("__wrap_get_monotonic_time");
/* NOLINTEND(readability-redundant-parentheses) */

static pthread_t threads[THREAD_COUNT];
static sem_t resumed[THREAD_COUNT], paused;
static enum ledger_thread running_thread;
static double simulated_time = 1;

pthread_t start_thread(const char *name, void *(*run)(void *context), void *context)
{
	running_thread = strcmp(name, "ledger-sync") == 0 ? THREAD_SYNC : THREAD_ROLLUP;
	sem_init(&resumed[running_thread], 0, 0);
	sem_init(&paused, 0, 0);
	pthread_t thread = real_thread_start(name, run, context);

	sem_wait(&paused);
	return threads[running_thread] = thread;
}

int join_thread(pthread_t thread, void **result)
{
	sem_post(&resumed[pthread_equal(thread, threads[THREAD_SYNC]) ? THREAD_SYNC : THREAD_ROLLUP]);
	return real_pthread_join(thread, result);
}

int wait_for_turn(pthread_cond_t *, pthread_mutex_t *mutex)
{
	sem_t *turn = &resumed[running_thread];

	pthread_mutex_unlock(mutex);
	sem_post(&paused);
	sem_wait(turn);
	return pthread_mutex_lock(mutex);
}

int wait_for_timeout(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t, const struct timespec *)
{
	wait_for_turn(condition, mutex);
	return ETIMEDOUT;
}

double get_simulated_time(void)
{
	return simulated_time;
}

void scheduler_run_thread(enum ledger_thread thread)
{
	running_thread = thread;
	sem_post(&resumed[thread]);
	sem_wait(&paused);
}

void scheduler_advance_time(double seconds)
{
	simulated_time += seconds;
}
