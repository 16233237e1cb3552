#include "base/task_group.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/mailbox.h"
#include "base/memory.h"

enum { WAIT_INTERVAL_MILLISECONDS = 1 };

struct group_task {
	STAILQ_ENTRY(group_task) link;
	struct task_group *group;
	const struct task_functions *functions;
	void *context;
};

struct task_group {
	size_t task_count; /* started and not completed; event loop only */

	pthread_mutex_t lock;    /* for the members below */
	struct mailbox *mailbox; /* NULL once the group is freed */
	struct mailbox_message wakeup;
	bool is_wakeup_posted;
	STAILQ_HEAD(, group_task) finished_tasks;
	size_t reference_count; /* the owner and each running thread */
};

static void unref_and_unlock(struct task_group *group)
{
	bool is_last = --group->reference_count == 0;

	pthread_mutex_unlock(&group->lock);
	if (!is_last)
		return;
	pthread_mutex_destroy(&group->lock);
	free(group);
}

/* Completes the finished tasks, or discards them if the group is being freed. */
static void collect_tasks(struct task_group *group)
{
	pthread_mutex_lock(&group->lock);
	struct group_task *task = STAILQ_FIRST(&group->finished_tasks);

	STAILQ_INIT(&group->finished_tasks);
	pthread_mutex_unlock(&group->lock);
	for (struct group_task *next; task; task = next) {
		next = STAILQ_NEXT(task, link);
		group->task_count--;
		(group->mailbox ? task->functions->complete : task->functions->discard)(task->context);
		free(task);
	}
}

static void handle_wakeup(struct mailbox_message *message)
{
	struct task_group *group = CONTAINER_OF(message, struct task_group, wakeup);

	pthread_mutex_lock(&group->lock);
	group->is_wakeup_posted = false;
	pthread_mutex_unlock(&group->lock);
	collect_tasks(group);
}

static void *run_task(void *context)
{
	struct group_task *task = context;
	struct task_group *group = task->group;

	pthread_setname_np(pthread_self(), "task");
	task->functions->run(task->context);
	pthread_mutex_lock(&group->lock);
	if (group->mailbox) {
		STAILQ_INSERT_TAIL(&group->finished_tasks, task, link);
		if (!group->is_wakeup_posted)
			mailbox_post(group->mailbox, &group->wakeup);
		group->is_wakeup_posted = true;
	} else {
		task->functions->discard(task->context);
		free(task);
	}
	unref_and_unlock(group);
	return nullptr;
}

/* Unlike thread_start, this survives a failure, which could otherwise end the process before a block is sent. */
bool task_group_run(struct task_group *group, const struct task_functions *functions, void *context)
{
	struct group_task *task = allocate_array(1, sizeof *task);
	sigset_t all_signals, previous_mask;
	pthread_t thread;

	*task = (struct group_task){.group = group, .functions = functions, .context = context};
	sigfillset(&all_signals);
	pthread_sigmask(SIG_BLOCK, &all_signals, &previous_mask);
	pthread_mutex_lock(&group->lock);
	bool has_started = pthread_create(&thread, nullptr, run_task, task) == 0;

	group->reference_count += has_started;
	group->task_count += has_started;
	pthread_mutex_unlock(&group->lock);
	pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
	if (has_started)
		pthread_detach(thread);
	else
		free(task);
	return has_started;
}

bool task_group_wait(struct task_group *group, double deadline)
{
	for (collect_tasks(group); group->task_count && get_monotonic_time() < deadline; collect_tasks(group))
		poll(nullptr, 0, WAIT_INTERVAL_MILLISECONDS);
	return !group->task_count;
}

static struct task_group *allocate_group(struct mailbox *mailbox)
{
	struct task_group *group = allocate_array(1, sizeof *group);

	pthread_mutex_init(&group->lock, nullptr);
	group->mailbox = mailbox;
	group->wakeup.deliver = handle_wakeup;
	STAILQ_INIT(&group->finished_tasks);
	group->reference_count = 1;
	return group;
}

struct task_group *task_group_create(struct event_base *base)
{
	return allocate_group(mailbox_create(base));
}

struct task_group *task_group_try_create(struct event_base *base)
{
	struct mailbox *mailbox = mailbox_try_create(base);

	return mailbox ? allocate_group(mailbox) : nullptr;
}

void task_group_free(struct task_group *group)
{
	if (!group)
		return;
	pthread_mutex_lock(&group->lock);
	struct mailbox *mailbox = group->mailbox;

	group->mailbox = nullptr;
	pthread_mutex_unlock(&group->lock);
	mailbox_free(mailbox); /* delivers the wakeup, which is posted if any task has finished */
	pthread_mutex_lock(&group->lock);
	unref_and_unlock(group);
}
