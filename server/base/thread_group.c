#include "base/thread_group.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "base/thread.h"

struct thread_group {
	pthread_mutex_t lock;
	pthread_cond_t has_tasks, has_finished;
	void (*task)(void *context, size_t index);
	void *context;
	size_t task_count;
	atomic_size_t next_index;
	bool stopping;
	unsigned busy_count, thread_count;
	pthread_t threads[];
};

static void run_tasks(struct thread_group *group)
{
	for (size_t index; (index = group->next_index++) < group->task_count;)
		group->task(group->context, index);
}

static void *run_thread(void *context)
{
	struct thread_group *group = context;

	pthread_mutex_lock(&group->lock);
	while (!group->stopping) {
		if (group->next_index >= group->task_count) {
			pthread_cond_wait(&group->has_tasks, &group->lock);
			continue;
		}
		group->busy_count++;
		pthread_mutex_unlock(&group->lock);
		run_tasks(group);
		pthread_mutex_lock(&group->lock);
		if (--group->busy_count == 0)
			pthread_cond_signal(&group->has_finished);
	}
	pthread_mutex_unlock(&group->lock);
	return nullptr;
}

struct thread_group *thread_group_create(const char *name, unsigned thread_count)
{
	struct thread_group *group = allocate_array(1, sizeof *group + thread_count * sizeof *group->threads);

	pthread_mutex_init(&group->lock, nullptr);
	pthread_cond_init(&group->has_tasks, nullptr);
	pthread_cond_init(&group->has_finished, nullptr);
	while (group->thread_count < thread_count)
		group->threads[group->thread_count++] = thread_start(name, run_thread, group);
	return group;
}

void thread_group_free(struct thread_group *group)
{
	if (!group)
		return;
	pthread_mutex_lock(&group->lock);
	group->stopping = true;
	pthread_mutex_unlock(&group->lock);
	pthread_cond_broadcast(&group->has_tasks);
	for (unsigned i = 0; i < group->thread_count; i++)
		pthread_join(group->threads[i], nullptr);
	pthread_cond_destroy(&group->has_finished);
	pthread_cond_destroy(&group->has_tasks);
	pthread_mutex_destroy(&group->lock);
	free(group);
}

void thread_group_run(struct thread_group *group, size_t count, void (*task)(void *context, size_t index),
		      void *context)
{
	pthread_mutex_lock(&group->lock);
	group->task = task;
	group->context = context;
	group->task_count = count;
	group->next_index = 0;
	pthread_mutex_unlock(&group->lock);
	pthread_cond_broadcast(&group->has_tasks);
	run_tasks(group);
	pthread_mutex_lock(&group->lock);
	while (group->busy_count)
		pthread_cond_wait(&group->has_finished, &group->lock);
	pthread_mutex_unlock(&group->lock);
}
