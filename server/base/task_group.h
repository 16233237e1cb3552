/* Runs each blocking task on a thread of its own, for calls that may never return, such as fsync and getaddrinfo. No
 * task waits for another, and freeing the group waits for none. Event loop thread only. */
#ifndef ASSAY_BASE_TASK_GROUP_H
#define ASSAY_BASE_TASK_GROUP_H

struct event_base;

/* Exactly one of `complete` and `discard` is called, after `run`. */
struct task_functions {
	void (*run)(void *context);      /* on the task's thread; may use only what `context` owns */
	void (*complete)(void *context); /* on the event loop; must not free the group */
	void (*discard)(void *context);  /* on any thread, if the group was freed first */
};

struct task_group *task_group_create(struct event_base *base);     /* aborts if no descriptor is available */
struct task_group *task_group_try_create(struct event_base *base); /* returns NULL in that case */
void task_group_free(struct task_group *group); /* abandons the unfinished tasks; `group` may be NULL */

/* Returns false, and calls nothing, if no thread can be started. `functions` must be static. */
[[nodiscard]] bool task_group_run(struct task_group *group, const struct task_functions *functions, void *context);

/* Blocks until no task is left, and returns true, or until `deadline` in monotonic seconds. Runs the `complete`
 * callbacks, and waits for the tasks that they start too. */
bool task_group_wait(struct task_group *group, double deadline);

#endif
