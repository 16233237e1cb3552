/* Thread creation. */
#ifndef ASSAY_BASE_THREAD_H
#define ASSAY_BASE_THREAD_H

#include <pthread.h>

#include "base/clock.h"

/* Starts a joinable thread with SIGHUP, SIGINT and SIGTERM blocked, so that it never handles them. `name`, of at
 * most 15 bytes, appears in top and gdb. Aborts on failure. */
pthread_t thread_start(const char *name, void *(*run)(void *context), void *context);

unsigned get_cpu_count(void); /* the CPUs in this process's affinity mask */

#endif
