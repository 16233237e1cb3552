/* A queue of hashing tasks that one device's threads consume in chunks, and the CPU's pool of such threads.
 *
 * Chunks come alternately from the oldest task and from the task with the fewest remaining headers. A small task
 * therefore overtakes a large one, and a large one is not starved. */
#ifndef ASSAY_ENGINE_TASK_QUEUE_H
#define ASSAY_ENGINE_TASK_QUEUE_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/mailbox.h"
#include "hashes/algorithm.h"

/* Borrows both arrays. */
struct hash_range {
	const struct algorithm *algorithm;
	const struct header *headers;
	struct digest *digests;
	size_t count;
};

/* The caller owns it, sets `range` and `message`, and keeps it valid until `message` is delivered. */
struct hash_task {
	struct hash_range range;
	struct mailbox_message message; /* posted when the task leaves the queue */
	bool failed;                    /* the digests are invalid */

	TAILQ_ENTRY(hash_task) link;
	size_t chunk_size, taken_count, finished_count; /* in headers */
};

struct task_chunk {
	struct hash_task *task;
	struct hash_range range;
};

/* Thread-safe. */
struct task_queue {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	TAILQ_HEAD(, hash_task) tasks;
	struct mailbox *mailbox;
	bool closed, smallest_next;
};

void task_queue_init(struct task_queue *queue, struct mailbox *mailbox);
void task_queue_destroy(struct task_queue *queue);

void task_queue_add(struct task_queue *queue, struct hash_task *task, size_t chunk_size);

/* Blocks until a chunk is available. Returns false once the queue is closed and has no chunk left. */
bool task_queue_take_chunk(struct task_queue *queue, struct task_chunk *chunk);
void task_queue_finish_chunk(struct task_queue *queue, const struct task_chunk *chunk, bool failed);

void task_queue_close(struct task_queue *queue);
void task_queue_fail_all(struct task_queue *queue); /* chunks already taken must then not be accessed or finished */

/* Event loop thread only. Threads start on demand, up to `thread_count`. */
struct cpu_threads *cpu_threads_create(struct mailbox *mailbox, unsigned thread_count, double seconds_per_hash);
void cpu_threads_free(struct cpu_threads *cpu); /* blocks until every task is finished; `cpu` may be NULL */
void cpu_threads_add_task(struct cpu_threads *cpu, struct hash_task *task);

/* Returns the header count that gives each thread one full chunk. */
size_t cpu_threads_get_full_batch_size(const struct cpu_threads *cpu, const struct algorithm *algorithm);

#endif
