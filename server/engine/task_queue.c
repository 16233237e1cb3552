#include "engine/task_queue.h"

#include <sys/param.h>

#include "base/memory.h"
#include "base/thread.h"
#include "hashes/scratch.h"

/* Bounds the time that a new task waits for a CPU thread, unless one hash takes longer. */
constexpr double CHUNK_SECONDS = 0.5e-3;

void task_queue_init(struct task_queue *queue, struct mailbox *mailbox)
{
	*queue = (struct task_queue){.mailbox = mailbox};
	pthread_mutex_init(&queue->lock, nullptr);
	pthread_cond_init(&queue->changed, nullptr);
	TAILQ_INIT(&queue->tasks);
}

void task_queue_destroy(struct task_queue *queue)
{
	pthread_cond_destroy(&queue->changed);
	pthread_mutex_destroy(&queue->lock);
}

void task_queue_add(struct task_queue *queue, struct hash_task *task, size_t chunk_size)
{
	task->chunk_size = chunk_size;
	task->taken_count = task->finished_count = 0;
	task->failed = false;
	pthread_mutex_lock(&queue->lock);
	TAILQ_INSERT_TAIL(&queue->tasks, task, link);
	pthread_mutex_unlock(&queue->lock);
	if (task->range.count > chunk_size)
		pthread_cond_broadcast(&queue->changed);
	else
		pthread_cond_signal(&queue->changed);
}

static size_t get_remaining_count(const struct hash_task *task)
{
	return task->range.count - task->taken_count;
}

static struct hash_task *select_task(struct task_queue *queue)
{
	struct hash_task *task, *selected = nullptr;

	TAILQ_FOREACH (task, &queue->tasks, link)
		if (get_remaining_count(task) &&
		    (!selected || (queue->smallest_next && get_remaining_count(task) < get_remaining_count(selected))))
			selected = task;
	return selected;
}

bool task_queue_take_chunk(struct task_queue *queue, struct task_chunk *chunk)
{
	struct hash_task *task;

	pthread_mutex_lock(&queue->lock);
	while (!(task = select_task(queue)) && !queue->closed)
		pthread_cond_wait(&queue->changed, &queue->lock);
	if (task) {
		*chunk = (struct task_chunk){task, task->range};
		chunk->range.headers += task->taken_count;
		chunk->range.digests += task->taken_count;
		chunk->range.count = MIN(get_remaining_count(task), task->chunk_size);
		task->taken_count += chunk->range.count;
		queue->smallest_next = !queue->smallest_next;
	}
	pthread_mutex_unlock(&queue->lock);
	return task;
}

void task_queue_finish_chunk(struct task_queue *queue, const struct task_chunk *chunk, bool failed)
{
	struct hash_task *task = chunk->task;

	pthread_mutex_lock(&queue->lock);
	task->failed |= failed;
	task->finished_count += chunk->range.count;
	bool complete = task->finished_count == task->range.count;

	if (complete)
		TAILQ_REMOVE(&queue->tasks, task, link);
	pthread_mutex_unlock(&queue->lock);
	if (complete)
		mailbox_post(queue->mailbox, &task->message);
}

void task_queue_close(struct task_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->closed = true;
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
}

void task_queue_fail_all(struct task_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	for (struct hash_task *task; (task = TAILQ_FIRST(&queue->tasks));) {
		TAILQ_REMOVE(&queue->tasks, task, link);
		task->failed = true;
		mailbox_post(queue->mailbox, &task->message);
	}
	pthread_mutex_unlock(&queue->lock);
}

struct cpu_threads {
	struct task_queue queue;
	double seconds_per_hash;
	unsigned thread_count, started_count;
	pthread_t threads[];
};

static void *run_hash_thread(void *context)
{
	struct task_queue *queue = context;
	struct scratch scratch = {};

	for (struct task_chunk chunk; task_queue_take_chunk(queue, &chunk);
	     task_queue_finish_chunk(queue, &chunk, false))
		scratch_hash_headers(&scratch, chunk.range.algorithm, chunk.range.digests, chunk.range.headers,
				     chunk.range.count);
	scratch_clear(&scratch);
	return nullptr;
}

struct cpu_threads *cpu_threads_create(struct mailbox *mailbox, unsigned thread_count, double seconds_per_hash)
{
	struct cpu_threads *cpu = allocate_array(1, sizeof *cpu + thread_count * sizeof *cpu->threads);

	task_queue_init(&cpu->queue, mailbox);
	cpu->thread_count = thread_count;
	cpu->seconds_per_hash = seconds_per_hash;
	return cpu;
}

void cpu_threads_free(struct cpu_threads *cpu)
{
	if (!cpu)
		return;
	task_queue_close(&cpu->queue);
	while (cpu->started_count)
		pthread_join(cpu->threads[--cpu->started_count], nullptr);
	task_queue_destroy(&cpu->queue);
	free(cpu);
}

static size_t get_max_chunk_size(const struct cpu_threads *cpu, const struct algorithm *algorithm)
{
	size_t lanes = algorithm->cpu[cpu_path_get_best()]->batch_size;

	return roundup((size_t)(CHUNK_SECONDS / cpu->seconds_per_hash) + 1, lanes);
}

size_t cpu_threads_get_full_batch_size(const struct cpu_threads *cpu, const struct algorithm *algorithm)
{
	return cpu->thread_count * get_max_chunk_size(cpu, algorithm);
}

void cpu_threads_add_task(struct cpu_threads *cpu, struct hash_task *task)
{
	size_t lanes = task->range.algorithm->cpu[cpu_path_get_best()]->batch_size;
	size_t per_thread_count = howmany(task->range.count, cpu->thread_count);
	size_t chunk_size = MIN(per_thread_count > lanes ? roundup(per_thread_count, lanes) : per_thread_count,
				get_max_chunk_size(cpu, task->range.algorithm));
	size_t required_count = cpu->started_count + howmany(task->range.count, chunk_size);

	task_queue_add(&cpu->queue, task, chunk_size);
	while (cpu->started_count < MIN(required_count, cpu->thread_count))
		cpu->threads[cpu->started_count++] = thread_start("validate", run_hash_thread, &cpu->queue);
}
