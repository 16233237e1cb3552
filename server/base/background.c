#include "base/background.h"

#include <sys/queue.h>

#include "base/mailbox.h"
#include "base/memory.h"
#include "base/thread.h"

struct background_task {
	STAILQ_ENTRY(background_task) link;
	struct mailbox_message message;
	void (*run)(void *context), (*complete)(void *context);
	void *context;
};

struct background {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	STAILQ_HEAD(, background_task) tasks;
	bool stopping;
	struct mailbox *mailbox;
};

static struct background_task *wait_for_task(struct background *background)
{
	pthread_mutex_lock(&background->lock);
	while (STAILQ_EMPTY(&background->tasks) && !background->stopping)
		pthread_cond_wait(&background->changed, &background->lock);
	struct background_task *task = STAILQ_FIRST(&background->tasks);

	if (task)
		STAILQ_REMOVE_HEAD(&background->tasks, link);
	pthread_mutex_unlock(&background->lock);
	return task;
}

static void *run_tasks(void *context)
{
	struct background *background = context;

	for (struct background_task *task; (task = wait_for_task(background));) {
		task->run(task->context);
		mailbox_post(background->mailbox, &task->message);
	}
	return nullptr;
}

static void complete_task(struct mailbox_message *message)
{
	struct background_task *task = CONTAINER_OF(message, struct background_task, message);

	task->complete(task->context);
	free(task);
}

struct background *background_create(struct event_base *base)
{
	struct background *background = allocate_array(1, sizeof *background);

	pthread_mutex_init(&background->lock, nullptr);
	pthread_cond_init(&background->changed, nullptr);
	STAILQ_INIT(&background->tasks);
	background->mailbox = mailbox_create(base);
	background->thread = thread_start("background", run_tasks, background);
	return background;
}

void background_free(struct background *background)
{
	if (!background)
		return;
	pthread_mutex_lock(&background->lock);
	background->stopping = true;
	pthread_cond_signal(&background->changed);
	pthread_mutex_unlock(&background->lock);
	pthread_join(background->thread, nullptr);
	mailbox_free(background->mailbox);
	pthread_cond_destroy(&background->changed);
	pthread_mutex_destroy(&background->lock);
	free(background);
}

void background_run(struct background *background, void (*run)(void *context), void (*complete)(void *context),
		    void *context)
{
	if (background->stopping) { /* called from a `complete` callback in background_free */
		run(context);
		complete(context);
		return;
	}
	struct background_task *task = allocate_array(1, sizeof *task);

	*task = (struct background_task){
		.message.deliver = complete_task, .run = run, .complete = complete, .context = context};
	pthread_mutex_lock(&background->lock);
	STAILQ_INSERT_TAIL(&background->tasks, task, link);
	pthread_cond_signal(&background->changed);
	pthread_mutex_unlock(&background->lock);
}
