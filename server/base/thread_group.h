/* A parallel for-loop over short, non-blocking tasks. Only one thread may call a group's functions. */
#ifndef ASSAY_BASE_THREAD_GROUP_H
#define ASSAY_BASE_THREAD_GROUP_H

#include <stddef.h>

/* Starts `thread_count` threads, which may be 0, in addition to the calling thread. */
struct thread_group *thread_group_create(const char *name, unsigned thread_count);
void thread_group_free(struct thread_group *group); /* `group` may be null */

/* Calls `task` once for each index in [0, count), in any order, and returns when all calls have returned. The calling
 * thread also runs tasks, so it never waits for a thread to wake up. */
void thread_group_run(struct thread_group *group, size_t count, void (*task)(void *context, size_t index),
		      void *context);

#endif
