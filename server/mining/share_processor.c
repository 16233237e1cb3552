#include "mining/share_processor.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/target.h"
#include "engine/engine.h"
#include "mining/job_table.h"
#include "mining/workers.h"

enum { BATCH_SLOT_COUNT = 4 };

/* Some miners compute difficulty 1 as 2^224 instead of 0xffff * 2^208, so their easiest shares are this much easier. */
static constexpr double DIFFICULTY_TOLERANCE = 65535.0 / 65536.0;

/* The ledger's smallest unit of work. */
static constexpr double NEGLIGIBLE_CREDIT = 0x1p-64;

struct share_batch {
	struct hash_batch hash;
	struct share_processor *processor;
	struct share *first; /* every share, including those without a job, which are not hashed */
	enum { BATCH_HASHING, BATCH_HASHED, BATCH_VALIDATED } stage;

	/* Parallel arrays of hash.count elements, for the shares that have a job. */
	struct share **shares;
	struct header *headers;
	struct digest *digests, *targets;
	size_t capacity;
};

struct share_processor {
	struct share_processor_params params;
	void (*complete)(void *context, struct share *shares);
	void *context;
	struct share_list queue;
	struct share_list results;                    /* final, but not returned while a block is being written */
	struct share_batch batches[BATCH_SLOT_COUNT]; /* a ring */
	size_t oldest_index, active_count;
	bool is_running; /* `complete` and submit_solution may re-enter share_processor_resume */
	struct log_limit log;
};

static void reserve_batch(struct share_batch *batch, size_t share_count)
{
	if (share_count <= batch->capacity)
		return;
	batch->capacity = 2 * share_count < ENGINE_BATCH_MAX ? 2 * share_count : ENGINE_BATCH_MAX;
	batch->shares = resize_array(batch->shares, batch->capacity, sizeof(struct share *));
	batch->hash.headers = batch->headers = resize_array(batch->headers, batch->capacity, sizeof *batch->headers);
	batch->hash.digests = batch->digests = resize_array(batch->digests, batch->capacity, sizeof *batch->digests);
	batch->hash.share_targets = batch->targets =
		resize_array(batch->targets, batch->capacity, sizeof *batch->targets);
}

/* hash.block_target becomes the easiest block target of the batch's jobs. */
static void add_share(struct share_batch *batch, struct share *share)
{
	size_t index = batch->hash.count++;
	const struct share *previous = index ? batch->shares[index - 1] : nullptr;
	const struct job *job = share->job;

	batch->shares[index] = share;
	batch->targets[index] = previous && previous->min_difficulty == share->min_difficulty
					? batch->targets[index - 1]
					: target_from_difficulty(share->min_difficulty * DIFFICULTY_TOLERANCE,
								 job->algorithm->share_scale);
	batch->hash.algorithm = job->algorithm;
	if (!previous || (previous->job != job && meets_target(&batch->hash.block_target, &job->block_target)))
		batch->hash.block_target = job->block_target;
}

/* Dequeues shares until the batch is full or the algorithm changes. */
static void fill_batch(struct share_batch *batch, struct share_list *queue)
{
	struct share **link = &queue->first;

	reserve_batch(batch, queue->count);
	batch->first = queue->first;
	batch->hash.count = 0;
	for (; *link && batch->hash.count < batch->capacity; link = &(*link)->next, queue->count--) {
		const struct job *job = (*link)->job;

		if (job && batch->hash.count && job->algorithm != batch->hash.algorithm)
			break;
		if (job)
			add_share(batch, *link);
	}
	struct share *remaining = *link;

	*link = nullptr;
	queue->first = remaining;
	if (!remaining)
		share_list_init(queue);
}

/* A block is accepted even if it does not meet the share target. */
static void validate_share(struct share *share, const struct header *header, const struct digest *digest,
			   const struct digest *share_target)
{
	const struct job *job = share->job;
	struct job_context *context = job_get_context(job);
	bool is_block = meets_target(digest, &job->block_target);
	bool is_solution = is_block || meets_target(digest, &context->submit_target);
	bool has_work = meets_target(digest, share_target);
	bool is_recorded =
		has_work && (share->result == SHARE_ACCEPTED || (share->result == SHARE_STALE && !job_is_full(job)));
	bool is_duplicate = (is_solution || is_recorded) && !job_record_share(job, digest);

	share->has_new_work = has_work && !is_duplicate;

	if (share->result == SHARE_ACCEPTED && is_duplicate)
		share->result = SHARE_DUPLICATE;
	else if (share->result == SHARE_ACCEPTED && !has_work && !is_block)
		share->result = SHARE_LOW_DIFFICULTY;
	if (is_solution)
		context->submit_solution(context, &(struct solution){share, header, digest, is_duplicate});
}

static void validate_batch(struct share_batch *batch)
{
	for (size_t i = 0; i < batch->hash.count; i++)
		job_prefetch_share(batch->shares[i]->job, &batch->digests[i]);
	for (size_t i = 0; i < batch->hash.count; i++)
		validate_share(batch->shares[i], &batch->headers[i], &batch->digests[i], &batch->targets[i]);
	batch->stage = BATCH_VALIDATED;
}

/* Only the difficulty that the coinbase commits to is credited, so every hash has the same expected credit. Anything
 * for an easier share that is accepted, such as an auxiliary block, would be paid on top of that. */
static double compute_credit(const struct share *share, double actual_difficulty)
{
	return actual_difficulty >= share->difficulty ? share->difficulty : NEGLIGIBLE_CREDIT;
}

[[nodiscard]] static bool store_batch(struct share_batch *batch, struct ledger *ledger, struct error *error)
{
	bool has_accepted_share = false;

	for (size_t i = 0; i < batch->hash.count; i++) {
		struct share *share = batch->shares[i];

		if (share->result != SHARE_ACCEPTED)
			continue;
		double actual_difficulty = target_to_difficulty(&batch->digests[i], batch->hash.algorithm->share_scale);

		share->difficulty = compute_credit(share, actual_difficulty);
		ledger_add_share(ledger,
				 &(struct ledger_share){share->worker->account, &batch->headers[i], share->difficulty,
							actual_difficulty,
							job_get_context(share->job)->source_type == SOURCE_UPSTREAM});
		if (share->job->has_share_commitment && share->difficulty != NEGLIGIBLE_CREDIT)
			ledger_add_evidence(ledger, share);
		has_accepted_share = true;
	}
	return !has_accepted_share || ledger_commit(ledger, error);
}

static void complete_batch(struct share_processor *processor, struct share_batch *batch)
{
	struct error error;
	bool is_stored = store_batch(batch, processor->params.ledger, &error);
	double now = get_monotonic_time();

	if (!is_stored)
		log_warning_limited(&processor->log, "valid shares are rejected because they cannot be stored: %s",
				    error.text);
	for (struct share *share = batch->first, *next; share; share = next) {
		next = share->next;
		share_list_append(&processor->results, share);
		if (share->result == SHARE_ACCEPTED && !is_stored)
			share->result = SHARE_UNSTORED;
		if (share->result == SHARE_ACCEPTED)
			worker_count_accepted_share(share->worker, share, now);
		else
			worker_count_rejected_share(share->worker, share->result);
		if (share->result == SHARE_ACCEPTED && job_get_context(share->job)->count_share)
			job_get_context(share->job)->count_share(share);
	}
}

static bool has_block(const struct share_batch *batch)
{
	for (size_t i = 0; i < batch->hash.count; i++)
		if (meets_target(&batch->digests[i], &batch->hash.block_target))
			return true;
	return false;
}

/* Batches are validated in order, or a duplicate could be accepted in place of its original. A block cannot wait. */
static void mark_hashed(struct share_batch *batch)
{
	const struct share_processor *processor = batch->processor;

	batch->stage = BATCH_HASHED;
	if (batch == &processor->batches[processor->oldest_index] || has_block(batch))
		validate_batch(batch);
}

static bool start_next_batch(struct share_processor *processor)
{
	if (!processor->queue.count || processor->active_count == BATCH_SLOT_COUNT)
		return false;
	struct share_batch *batch =
		&processor->batches[(processor->oldest_index + processor->active_count++) % BATCH_SLOT_COUNT];

	batch->stage = BATCH_HASHING;
	fill_batch(batch, &processor->queue);
	shares_build_headers(batch->headers, batch->shares, batch->hash.count);
	if (!batch->hash.count || engine_hash_batch(processor->params.engine, &batch->hash))
		mark_hashed(batch);
	return true;
}

static bool complete_oldest_batch(struct share_processor *processor)
{
	struct share_batch *batch = &processor->batches[processor->oldest_index];

	if (!processor->active_count || batch->stage == BATCH_HASHING)
		return false;
	if (batch->stage == BATCH_HASHED)
		validate_batch(batch);

	complete_batch(processor, batch);
	/* An empty ring restarts at slot 0, whose arrays are in the CPU's cache. */
	processor->oldest_index = --processor->active_count ? (processor->oldest_index + 1) % BATCH_SLOT_COUNT : 0;
	return true;
}

static bool return_results(struct share_processor *processor)
{
	struct share *shares = processor->results.first;

	if (!shares || !processor->params.are_blocks_stored(processor->params.context))
		return false;
	share_list_init(&processor->results);
	processor->complete(processor->context, shares);
	return true;
}

void share_processor_resume(struct share_processor *processor)
{
	if (processor->is_running)
		return;
	processor->is_running = true;
	while (complete_oldest_batch(processor) || return_results(processor) || start_next_batch(processor))
		continue;
	processor->is_running = false;
}

static void handle_batch_hashed(struct hash_batch *hash)
{
	struct share_batch *batch = CONTAINER_OF(hash, struct share_batch, hash);

	batch->processor->is_running = true;
	mark_hashed(batch);
	batch->processor->is_running = false;
	share_processor_resume(batch->processor);
}

/* Staleness is decided on submission, so that the share that moves the tip is not made stale by its own block. */
void share_processor_submit(struct share_processor *processor, struct share_list *shares)
{
	for (struct share *share = shares->first, *next; share; share = next) {
		next = share->next;
		if (share->job && share->result == SHARE_ACCEPTED && job_is_stale(share->job))
			share->result = SHARE_STALE;
		share_list_append(&processor->queue, share);
	}
	share_list_init(shares);
	share_processor_resume(processor);
}

struct share_processor *share_processor_create(const struct share_processor_params *params,
					       void (*complete)(void *context, struct share *shares), void *context)
{
	struct share_processor *processor = allocate_array(1, sizeof *processor);

	*processor = (struct share_processor){.params = *params, .complete = complete, .context = context};
	share_list_init(&processor->queue);
	share_list_init(&processor->results);
	for (size_t i = 0; i < BATCH_SLOT_COUNT; i++)
		processor->batches[i] = (struct share_batch){.hash.done = handle_batch_hashed, .processor = processor};
	return processor;
}

void share_processor_free(struct share_processor *processor)
{
	for (struct share_batch *batch = processor->batches; batch < processor->batches + BATCH_SLOT_COUNT; batch++) {
		free(batch->shares);
		free(batch->headers);
		free(batch->digests);
		free(batch->targets);
	}
	free(processor);
}
