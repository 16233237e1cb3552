#include "engine/miner.h"

#include <math.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/target.h"
#include "base/thread.h"
#include "engine/cost.h"
#include "gpu/pipeline.h"

/* A GPU's threshold is raised to yield control hits, which show that it still finds hits when shares are rare. */
constexpr double CONTROL_HIT_CORE_FRACTION = 0.005; /* CPU time for verifying them */
constexpr double CONTROL_HITS_PER_SECOND_MAX = 32;
constexpr double MISSING_HITS_MAX = 30; /* expected hits without one, before a hardware error is reported */

constexpr double MEAN_SHARES_PER_SCAN_MAX = 24; /* with more, shares could overflow the hit buffer and hide a block */
constexpr double CPU_SCAN_SECONDS = 0.004;

enum { CPU_SCAN_NONCES_MAX = 1 << 24, CPU_SIZING_ROUNDS = 3, CPU_MINER_NICENESS = 10 };

/* The dispatcher. */

struct work_dispatcher {
	struct mailbox *mailbox; /* NULL once closed */
	struct engine_hooks hooks;

	/* Read without the lock, so that a preempted low-priority miner rarely holds it. */
	_Atomic uint64_t generation, min_valid_generation;
	_Atomic uint64_t next_nonce; /* extranonce2 in the high 32 bits */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t last_generation;
	unsigned unreleased_count;
	struct work work;
};

struct found_nonce_message {
	struct mailbox_message message;
	struct work_dispatcher *dispatcher;
	struct found_nonce found;
};

struct work_dispatcher *dispatcher_create(struct mailbox *mailbox, const struct engine_hooks *hooks)
{
	struct work_dispatcher *dispatcher = allocate_array(1, sizeof *dispatcher);

	dispatcher->mailbox = mailbox;
	dispatcher->hooks = *hooks;
	pthread_mutex_init(&dispatcher->lock, nullptr);
	pthread_cond_init(&dispatcher->changed, nullptr);
	return dispatcher;
}

void dispatcher_free(struct work_dispatcher *dispatcher)
{
	pthread_cond_destroy(&dispatcher->changed);
	pthread_mutex_destroy(&dispatcher->lock);
	free(dispatcher);
}

void dispatcher_close(struct work_dispatcher *dispatcher)
{
	pthread_mutex_lock(&dispatcher->lock);
	dispatcher->mailbox = nullptr;
	pthread_mutex_unlock(&dispatcher->lock);
}

/* The caller holds the lock. */
static void invalidate_work(struct work_dispatcher *dispatcher)
{
	dispatcher->generation = 0;
	dispatcher->min_valid_generation = dispatcher->last_generation + 1;
	pthread_cond_broadcast(&dispatcher->changed);
}

static bool has_same_prevhash(const struct work *a, const struct work *b)
{
	return memcmp(a->header.bytes + HEADER_PREVHASH, b->header.bytes + HEADER_PREVHASH, sizeof(struct digest)) == 0;
}

/* With 4 or more bytes of extranonce2, next_nonce lasts for decades and is never reset. */
static bool has_short_extranonce(const struct work *work)
{
	return work->extranonce2_size < sizeof(uint32_t);
}

static bool has_same_headers(const struct work *a, const struct work *b)
{
	return memcmp(&a->header, &b->header, sizeof a->header) == 0 && a->coinbase_size == b->coinbase_size &&
	       memcmp(a->coinbase, b->coinbase, a->coinbase_size) == 0 &&
	       a->merkle_branch_length == b->merkle_branch_length &&
	       memcmp(a->merkle_branch, b->merkle_branch, a->merkle_branch_length * sizeof *a->merkle_branch) == 0;
}

void dispatcher_set_work(struct work_dispatcher *dispatcher, const struct work *work)
{
	pthread_mutex_lock(&dispatcher->lock);
	if (!work || !has_same_prevhash(work, &dispatcher->work))
		invalidate_work(dispatcher);
	if (work && has_short_extranonce(work) && !has_same_headers(work, &dispatcher->work)) {
		dispatcher->generation = 0;
		dispatcher->next_nonce = 0;
	}
	if (work) {
		dispatcher->work = *work;
		dispatcher->generation = ++dispatcher->last_generation;
		pthread_cond_broadcast(&dispatcher->changed);
	}
	pthread_mutex_unlock(&dispatcher->lock);
}

void dispatcher_release_nonce(struct work_dispatcher *dispatcher)
{
	pthread_mutex_lock(&dispatcher->lock);
	if (dispatcher->unreleased_count-- >= ENGINE_FOUND_NONCES_MAX)
		pthread_cond_broadcast(&dispatcher->changed);
	pthread_mutex_unlock(&dispatcher->lock);
}

void dispatcher_wake_miners(struct work_dispatcher *dispatcher)
{
	pthread_mutex_lock(&dispatcher->lock);
	pthread_cond_broadcast(&dispatcher->changed);
	pthread_mutex_unlock(&dispatcher->lock);
}

uint64_t dispatcher_get_generation(const struct work_dispatcher *dispatcher)
{
	return dispatcher->generation;
}

static bool is_generation_valid(const struct work_dispatcher *dispatcher, uint64_t generation)
{
	return generation >= dispatcher->min_valid_generation;
}

/* Returns the generation of the copy, or 0 if there is no work. */
static uint64_t copy_work(struct work_dispatcher *dispatcher, struct work *work)
{
	pthread_mutex_lock(&dispatcher->lock);
	uint64_t generation = dispatcher->generation;

	*work = dispatcher->work;
	pthread_mutex_unlock(&dispatcher->lock);
	return generation;
}

/* Returns false once `control->stop` is set. */
static bool wait_for_work(struct work_dispatcher *dispatcher, struct work *work, const struct miner_control *control)
{
	pthread_mutex_lock(&dispatcher->lock);
	while (!control->stop && (control->pause || !dispatcher->generation))
		pthread_cond_wait(&dispatcher->changed, &dispatcher->lock);
	*work = dispatcher->work;
	pthread_mutex_unlock(&dispatcher->lock);
	return !control->stop;
}

bool dispatcher_take_range(struct work_dispatcher *dispatcher, struct nonce_range *range, uint64_t generation,
			   const struct work *work, uint32_t count)
{
	uint64_t start = dispatcher->next_nonce, end;

	do
		end = MIN(start + count, (start | UINT32_MAX) + 1);
	while (!atomic_compare_exchange_weak(&dispatcher->next_nonce, &start, end));
	*range = (struct nonce_range){start >> 32, (uint32_t)start, (uint32_t)(end - start)};
	if (!has_short_extranonce(work) || range->extranonce >> 8 * work->extranonce2_size == 0)
		return dispatcher->generation == generation; /* otherwise next_nonce may have been reset */
	pthread_mutex_lock(&dispatcher->lock);
	if (dispatcher->generation == generation)
		dispatcher->generation = 0;
	pthread_mutex_unlock(&dispatcher->lock);
	return false;
}

static void deliver_found_nonce(struct mailbox_message *message)
{
	struct found_nonce_message *solution = CONTAINER_OF(message, struct found_nonce_message, message);

	solution->dispatcher->hooks.found(solution->dispatcher->hooks.context, &solution->found);
	free(solution);
}

/* A share waits while too many solutions are unreleased. A block never waits, and is posted even when stopping. */
static void submit_found_nonce(struct work_dispatcher *dispatcher, const struct found_nonce *found, uint64_t generation,
			       const struct miner_control *control)
{
	pthread_mutex_lock(&dispatcher->lock);
	while (!found->is_block && dispatcher->unreleased_count >= ENGINE_FOUND_NONCES_MAX &&
	       is_generation_valid(dispatcher, generation) && !control->stop)
		pthread_cond_wait(&dispatcher->changed, &dispatcher->lock);
	if (dispatcher->mailbox && is_generation_valid(dispatcher, generation) && (found->is_block || !control->stop)) {
		struct found_nonce_message *solution = allocate_array(1, sizeof *solution);

		*solution = (struct found_nonce_message){{.deliver = deliver_found_nonce}, dispatcher, *found};
		dispatcher->unreleased_count++;
		mailbox_post(dispatcher->mailbox, &solution->message);
		if (found->is_block)
			invalidate_work(dispatcher);
	}
	pthread_mutex_unlock(&dispatcher->lock);
}

/* A miner thread. */

/* What is needed to submit a scan's hits after the work has been replaced. */
struct scan_context {
	uint64_t generation;
	struct found_nonce found;
	struct digest target, block_target;
};

struct miner_state {
	struct scan_source source;
	struct miner *miner;
	struct searcher *searcher;
	uint32_t version_mask; /* that `searcher` was created for */
	struct scratch scratch;

	struct work work;
	struct scan_context current, in_flight[SCANS_IN_FLIGHT_MAX];
	struct search search;
	struct nonce_range range;
	bool has_scanned; /* in this call of run_scans */
	double control_hits_per_second, missing_hits;
};

static void set_watchdog(struct miner_state *state, double seconds)
{
	if (state->miner->set_watchdog)
		state->miner->set_watchdog(state->miner, seconds);
}

static bool is_searcher_compatible(const struct miner_state *state)
{
	return state->searcher && state->searcher->algorithm == state->work.algorithm &&
	       state->version_mask == state->work.version_mask;
}

static uint32_t compute_threshold(const struct miner_state *state)
{
	const struct searcher *searcher = state->searcher;
	uint32_t share_threshold = MIN(digest_get_high_word(&state->work.target),
				       searcher_compute_threshold(searcher, MEAN_SHARES_PER_SCAN_MAX));
	uint32_t control_threshold =
		searcher_compute_threshold(searcher, state->control_hits_per_second * searcher->seconds);

	return MAX(MAX(share_threshold, control_threshold), digest_get_high_word(&state->work.block_target));
}

static void prepare_search(struct miner_state *state, uint64_t generation)
{
	struct work *work = &state->work;
	struct scan_context *context = &state->current;

	*context = (struct scan_context){
		generation, {.serial = work->serial, .difficulty = work->difficulty}, work->target, work->block_target};
	work_build_header(work, &state->search.header, context->found.extranonce, state->range.extranonce);
	context->found.ntime = load_le32(state->search.header.bytes + HEADER_NTIME);
	state->search.version_mask = work->version_mask;
	state->search.threshold = compute_threshold(state);
}

/* Returns false if there is no work, or the work needs another searcher. */
static bool take_next_range(struct miner_state *state)
{
	struct work_dispatcher *dispatcher = state->miner->dispatcher;
	uint64_t generation = dispatcher_get_generation(dispatcher), previous_extranonce = state->range.extranonce;

	if (generation && generation != state->current.generation)
		generation = copy_work(dispatcher, &state->work);
	if (!generation || !is_searcher_compatible(state) ||
	    !dispatcher_take_range(dispatcher, &state->range, generation, &state->work, state->searcher->nonce_count))
		return false;
	if (generation != state->current.generation || previous_extranonce != state->range.extranonce)
		prepare_search(state, generation);
	return true;
}

static bool needs_throttling(const struct miner_state *state)
{
	return state->has_scanned && state->miner->intensity && state->miner->intensity < 100;
}

static bool get_next_scan(struct scan_source *source, struct nonce_scan *scan)
{
	struct miner_state *state = CONTAINER_OF(source, struct miner_state, source);
	const struct miner_control *control = state->miner->control;

	if (control->stop || control->pause || needs_throttling(state) || !take_next_range(state))
		return false;
	state->in_flight[scan->slot] = state->current;
	scan->search = state->search;
	scan->first = state->range.first;
	scan->count = state->range.count;
	return state->has_scanned = true;
}

static bool is_scan_current(struct scan_source *source, const struct nonce_scan *scan)
{
	struct miner_state *state = CONTAINER_OF(source, struct miner_state, source);

	set_watchdog(state, state->searcher->seconds); /* rearmed per pass, because validation can run between passes */
	return !state->miner->control->stop &&
	       is_generation_valid(state->miner->dispatcher, state->in_flight[scan->slot].generation);
}

/* Submits either the blocks or the other shares. */
static void submit_hits(struct miner_state *state, const struct nonce_scan *scan, const struct digest *digests,
			bool is_block)
{
	struct scan_context *context = &state->in_flight[scan->slot];

	for (size_t i = 0; i < nonce_scan_get_hit_count(scan); i++) {
		if (digest_get_high_word(&digests[i]) > scan->search.threshold ||
		    !meets_target(&digests[i], &context->target) ||
		    meets_target(&digests[i], &context->block_target) != is_block)
			continue;
		context->found.is_block = is_block;
		context->found.version = scan->hits.entries[i].version;
		context->found.nonce = scan->hits.entries[i].nonce;
		submit_found_nonce(state->miner->dispatcher, &context->found, context->generation,
				   state->miner->control);
	}
}

static void complete_scan(struct scan_source *source, const struct nonce_scan *scan)
{
	struct miner_state *state = CONTAINER_OF(source, struct miner_state, source);
	struct miner *miner = state->miner;
	struct digest digests[HITS_MAX];

	set_watchdog(state, 0);
	*miner->hash_count += scan->hash_count;
	if (nonce_scan_verify_hits(scan, digests, state->searcher->algorithm, &state->scratch) > 0)
		miner->report_error(miner, "a search hit failed verification on the CPU");
	state->missing_hits = scan->hits.found_count ? 0 : state->missing_hits + nonce_scan_get_expected_hits(scan);
	if (state->missing_hits > MISSING_HITS_MAX) {
		miner->report_error(miner, "the search found 0 hits; expected more than 30");
		state->missing_hits = 0;
	}
	submit_hits(state, scan, digests, true); /* first, because submitting a share can block */
	submit_hits(state, scan, digests, false);
	set_watchdog(state, state->searcher->seconds);
}

static void release_searcher(struct miner_state *state)
{
	if (!state->searcher)
		return;
	set_watchdog(state, state->searcher->seconds);
	state->searcher->free(state->searcher);
	state->searcher = nullptr;
}

static bool search_work(struct miner_state *state, struct error *error)
{
	struct miner *miner = state->miner;

	if (!is_searcher_compatible(state)) {
		release_searcher(state);
		state->version_mask = state->work.version_mask;
		if (miner->set_watchdog)
			state->control_hits_per_second =
				fmin(CONTROL_HIT_CORE_FRACTION /
					     cost_measure_hashes(&state->scratch, state->work.algorithm, 1),
				     CONTROL_HITS_PER_SECOND_MAX);
		state->searcher = miner->create_searcher(miner, &state->work, error);
		if (!state->searcher)
			return false;
	}
	state->has_scanned = false;
	set_watchdog(state, state->searcher->seconds);
	if (!state->searcher->run_scans(state->searcher, &state->source, error))
		return false;
	set_watchdog(state, 0);
	if (needs_throttling(state))
		sleep_for_seconds(MIN(state->searcher->seconds * (100.0 / miner->intensity - 1), 2));
	return true;
}

bool miner_run(struct miner *miner, struct error *error)
{
	struct miner_state *state = allocate_array(1, sizeof *state);
	bool success = true;

	state->source = (struct scan_source){get_next_scan, complete_scan, is_scan_current};
	state->miner = miner;
	while (success && wait_for_work(miner->dispatcher, &state->work, miner->control))
		success = search_work(state, error);
	release_searcher(state);
	scratch_clear(&state->scratch);
	free(state);
	return success;
}

/* Mining on the CPU. */

struct cpu_searcher {
	struct searcher searcher;
	struct scratch scratch;
};

struct cpu_miners {
	struct miner miner; /* shared by every thread */
	struct miner_control control;
	_Atomic uint64_t hash_count, error_count;
	unsigned thread_count, started_count;
	pthread_t threads[];
};

static bool run_cpu_scans(struct searcher *searcher, struct scan_source *source, struct error *)
{
	struct cpu_searcher *cpu = CONTAINER_OF(searcher, struct cpu_searcher, searcher);
	const struct algorithm *algorithm = searcher->algorithm;

	for (struct nonce_scan scan = {}; source->get_next_scan(source, &scan); source->complete_scan(source, &scan)) {
		void *scratch = scratch_reserve(&cpu->scratch, algorithm, scan.count);
		double start = thread_get_cpu_seconds();

		scan.hits = (struct hits){};
		scan.hash_count = algorithm_search(algorithm, cpu_path_get_best(), &scan.hits, &scan.search, scan.first,
						   scan.count, scratch);
		scan.seconds = thread_get_cpu_seconds() - start;
	}
	return true;
}

static void free_cpu_searcher(struct searcher *searcher)
{
	struct cpu_searcher *cpu = CONTAINER_OF(searcher, struct cpu_searcher, searcher);

	scratch_clear(&cpu->scratch);
	free(cpu);
}

struct searcher *cpu_searcher_create(const struct algorithm *algorithm, uint32_t version_mask)
{
	struct cpu_searcher *cpu = allocate_array(1, sizeof *cpu);
	size_t lanes = algorithm->cpu[cpu_path_get_best()]->batch_size;
	uint32_t nonce_count = (uint32_t)lanes;
	struct error ignored;

	cpu->searcher =
		(struct searcher){.algorithm = algorithm, .run_scans = run_cpu_scans, .free = free_cpu_searcher};
	for (int round = 0; round < CPU_SIZING_ROUNDS && nonce_count != cpu->searcher.nonce_count; round++) {
		searcher_measure_scan(&cpu->searcher, nonce_count, version_mask, &ignored);
		nonce_count =
			searcher_estimate_nonce_count(&cpu->searcher, CPU_SCAN_SECONDS, lanes, CPU_SCAN_NONCES_MAX);
	}
	return &cpu->searcher;
}

static struct searcher *create_searcher_for_work(struct miner *, const struct work *work, struct error *)
{
	return cpu_searcher_create(work->algorithm, work->version_mask);
}

static void report_cpu_error(struct miner *miner, const char *error_message)
{
	if (CONTAINER_OF(miner, struct cpu_miners, miner)->error_count++ == 0)
		log_error("cpu: %s; check this machine's memory and cooling", error_message);
}

static void *run_cpu_miner(void *miner)
{
	struct error ignored;

	setpriority(PRIO_PROCESS, (id_t)gettid(), CPU_MINER_NICENESS);
	miner_run(miner, &ignored);
	return nullptr;
}

struct cpu_miners *cpu_miners_create(struct work_dispatcher *dispatcher, unsigned thread_count)
{
	struct cpu_miners *miners = allocate_array(1, sizeof *miners + thread_count * sizeof *miners->threads);

	miners->miner = (struct miner){dispatcher, &miners->control, &miners->hash_count,
				       .create_searcher = create_searcher_for_work, .report_error = report_cpu_error};
	miners->control.pause = true;
	miners->thread_count = thread_count;
	return miners;
}

void cpu_miners_stop(struct cpu_miners *miners)
{
	miners->control.stop = true;
	dispatcher_wake_miners(miners->miner.dispatcher);
	while (miners->started_count)
		pthread_join(miners->threads[--miners->started_count], nullptr);
}

void cpu_miners_free(struct cpu_miners *miners)
{
	free(miners);
}

void cpu_miners_set_enabled(struct cpu_miners *miners, bool enabled)
{
	miners->control.pause = !enabled;
	dispatcher_wake_miners(miners->miner.dispatcher);
	while (enabled && miners->started_count < miners->thread_count)
		miners->threads[miners->started_count++] = thread_start("mine", run_cpu_miner, &miners->miner);
}

void cpu_miners_get_status(const struct cpu_miners *miners, struct device_status *status)
{
	status->mines = !miners->control.pause;
	status->searched = miners->hash_count;
	status->hardware_errors = miners->error_count;
}
