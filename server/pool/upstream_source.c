#include "pool/upstream_source.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/target.h"
#include "mining/extranonce.h"
#include "mining/job_table.h"
#include "pool/issued_work.h"

enum {
	FIRST_JOB_TIMEOUT_SECONDS = 3,
	WORK_HISTORY_SIZE = 64,
	UNTAGGED_NTIME_STEP = 16,  /* without a tag, a channel's resends use the next few values of ntime */
	DIFFICULTY_RATIO_MAX = 16, /* miners stay at most this far below the upstream's difficulty, or they flood us */

	/* Sizes, in bytes, of the upstream's extranonce2 and of the parts that it is divided into. */
	DEFAULT_UPSTREAM_SIZE = 8,
	MIN_EXTRANONCE1_SIZE = 1, /* 255 channels */
	MIN_PART_SIZE = 2,        /* as extranonce1, 65,535 channels; as extranonce2, the least that firmware accepts */
	TAGGED_PART_SIZE = 3,     /* an extranonce1 with a tag; see mining/extranonce.h */
	FAST_PART_SIZE = 4,       /* an extranonce2 that the fastest miners do not exhaust */
};

struct extranonce_sizes {
	size_t extranonce1_size, extranonce2_size;
};

/* One distinct piece of work, whatever ids, ntimes and difficulties the upstreams have sent it with. */
struct upstream_work {
	struct job *job;              /* as last received; NULL if the slot is unused */
	struct upstream_job identity; /* as last received */
	struct digest share_target;   /* for identity.difficulty */
};

struct upstream_source {
	struct work_source interface;
	struct upstream_client *client;
	struct ledger *ledger;
	bool has_remote_miners;
	void (*changed)(void *context);
	void *context;

	struct upstream_work history[WORK_HISTORY_SIZE]; /* indexed by serial modulo WORK_HISTORY_SIZE */
	uint64_t work_count;                             /* the next serial */
	uint64_t latest_serial;
	bool is_connected, is_clean, has_unissued_job;
	struct job *issued_job; /* the last result of get_job, or NULL */
	struct issued_work issued_work;
	struct log_limit log;

	/* For the nodes' jobs, and for an upstream's if they fit. A change disconnects most miners, so after
	 * first_job_deadline only an upstream that miners actually move to can cause one. */
	struct extranonce_sizes sizes;
	double first_job_deadline; /* monotonic; 0 once the first connection attempt has ended */
};

struct upstream_job_context {
	struct job_context base;
	struct upstream_source *source;
	uint64_t work_serial;
	struct upstream_job identity; /* when the job was issued */
};

static struct upstream_job_context *get_context(const struct job *job)
{
	return CONTAINER_OF(job_get_context(job), struct upstream_job_context, base);
}

/* Returns NULL if `serial` has left the history. */
static struct upstream_work *find_work(struct upstream_source *source, uint64_t serial)
{
	return source->work_count - serial <= WORK_HISTORY_SIZE ? &source->history[serial % WORK_HISTORY_SIZE]
								: nullptr;
}

static bool allows_ntime(const struct job *job, uint32_t ntime)
{
	return ntime >= job->min_ntime && ntime <= job->max_ntime;
}

/* Extranonce sizes */

/* Leaves miners an extranonce2 of 2, 4 or 8 bytes, since some firmware accepts no other size. */
static struct extranonce_sizes divide_extranonce(size_t upstream_size)
{
	size_t extranonce2_size = upstream_size >= TAGGED_PART_SIZE + EXTRANONCE2_SIZE ? EXTRANONCE2_SIZE
				  : upstream_size >= MIN_PART_SIZE + FAST_PART_SIZE    ? FAST_PART_SIZE
										       : MIN_PART_SIZE;

	return (struct extranonce_sizes){upstream_size - extranonce2_size, extranonce2_size};
}

static bool is_large_enough_for_node_jobs(size_t upstream_size)
{
	return upstream_size >= TAGGED_PART_SIZE + FAST_PART_SIZE;
}

static bool is_awaiting_first_job(struct upstream_source *source)
{
	struct upstream_status status;

	upstream_source_get_status(source, &status);
	if (*status.error_message)
		source->first_job_deadline = 0;
	return get_monotonic_time() < source->first_job_deadline;
}

bool upstream_source_get_extranonce_sizes(struct upstream_source *source, size_t *extranonce1_size,
					  size_t *extranonce2_size)
{
	*extranonce1_size = source ? source->sizes.extranonce1_size : EXTRANONCE1_SIZE;
	*extranonce2_size = source ? source->sizes.extranonce2_size : EXTRANONCE2_SIZE;
	return !source || !is_awaiting_first_job(source);
}

/* Divides job->extranonce2_size between the channel and its miner. Bytes that neither needs are zeros in coinb1. */
static void apply_extranonce_sizes(struct upstream_source *source, struct job *job)
{
	static const uint8_t zeros[EXTRANONCE_MAX];
	size_t upstream_size = job->extranonce2_size;
	struct extranonce_sizes sizes = source->sizes;

	if (sizes.extranonce1_size + sizes.extranonce2_size > upstream_size)
		sizes = divide_extranonce(upstream_size);
	if (is_large_enough_for_node_jobs(upstream_size))
		source->sizes = sizes;
	job->extranonce1_size = sizes.extranonce1_size;
	job->extranonce2_size = sizes.extranonce2_size;
	bytes_append(&job->coinb1, zeros, upstream_size - sizes.extranonce1_size - sizes.extranonce2_size);
}

/* Shares */

/* Whatever its result here, a block is forwarded: the upstream decides whether it is valid. */
static void submit_solution(struct job_context *base, const struct solution *solution)
{
	const struct upstream_job_context *context = CONTAINER_OF(base, struct upstream_job_context, base);
	const struct share *share = solution->share;
	const struct job *job = share->job;
	const struct upstream_work *work = find_work(context->source, context->work_serial);
	bool has_latest_identity = work && allows_ntime(work->job, share->ntime);
	bool is_block = meets_target(solution->digest, &job->block_target);
	bool is_creditable = share->result != SHARE_STALE && share->result != SHARE_BAD_NTIME &&
			     share->result != SHARE_BAD_VERSION &&
			     (!has_latest_identity || meets_target(solution->digest, &work->share_target));

	if (solution->is_duplicate || !(is_block || is_creditable))
		return;
	struct upstream_share forwarded = {.job = has_latest_identity ? work->identity : context->identity,
					   .version = share->version,
					   .ntime = share->ntime,
					   .nonce = share->nonce,
					   .is_block = is_block};
	size_t used_size = job->extranonce1_size + job->extranonce2_size;

	forwarded.version_bits = share->version & (forwarded.job.version_mask | ~job->version);
	memcpy(forwarded.extranonce2 + forwarded.job.extranonce.extranonce2_size - used_size, share->extranonce,
	       used_size);
	upstream_client_submit_share(context->source->client, &forwarded);
}

static void handle_share_result(void *context, const struct upstream_result *result)
{
	const struct upstream_source *source = context;

	ledger_count_upstream_result(source->ledger, !result->rejection_reason, result->difficulty);
}

/* Jobs */

static void free_job_context(struct job_context *base)
{
	free(CONTAINER_OF(base, struct upstream_job_context, base));
}

static enum source_state update_state(struct work_source *interface, bool)
{
	return CONTAINER_OF(interface, struct upstream_source, interface)->is_connected ? SOURCE_READY
											: SOURCE_UNAVAILABLE;
}

static bool is_same_session(const struct upstream_job *a, const struct upstream_job *b)
{
	return a->upstream_index == b->upstream_index && a->connection_number == b->connection_number &&
	       upstream_extranonce_equal(&a->extranonce, &b->extranonce);
}

/* Returns true if the shares of the job that miners have are valid under the identity of `work`, the latest. */
static bool is_issued_job_valid(const struct upstream_source *source, const struct upstream_work *work)
{
	const struct upstream_job_context *context = get_context(source->issued_job);

	return context->work_serial == source->latest_serial && is_same_session(&context->identity, &work->identity) &&
	       allows_ntime(work->job, source->issued_job->ntime);
}

static bool has_suitable_parameters(const struct job *issued_job, const struct job *latest_job)
{
	double difficulty_ratio = latest_job->max_difficulty / issued_job->max_difficulty;

	return issued_job->version_mask == latest_job->version_mask && difficulty_ratio >= 1 &&
	       difficulty_ratio <= DIFFICULTY_RATIO_MAX;
}

/* Miners restart their search with each job, so work that they have had before gets a later ntime. Returns NULL if
 * there is none left. */
static struct job *issue_job(struct upstream_source *source, const struct upstream_work *work)
{
	struct job *job = job_copy(work->job);

	if (source->has_remote_miners)
		apply_extranonce_sizes(source, job);
	bool resends_use_ntime = source->has_remote_miners && !extranonce_get_tag_size(job->extranonce1_size);

	if (!issued_work_reserve_ntimes(&source->issued_work, job, resends_use_ntime ? UNTAGGED_NTIME_STEP : 1)) {
		log_warning_limited(&source->log, "the upstream has repeated a job whose every ntime miners have had");
		job_unref(job);
		return nullptr;
	}
	struct upstream_job_context *context = allocate_array(1, sizeof *context);

	*context =
		(struct upstream_job_context){.base = {.submit_solution = submit_solution,
						       .free = free_job_context,
						       .submit_target = work->share_target,
						       .source_type = SOURCE_UPSTREAM,
						       .accepts_whole_version = work->identity.accepts_whole_version},
					      .source = source,
					      .work_serial = source->latest_serial,
					      .identity = work->identity};
	job_set_context(job, &context->base);
	job_unref(source->issued_job);
	source->issued_job = job_ref(job);
	return job;
}

static struct job *get_job(struct work_source *interface, bool *is_clean, bool is_active)
{
	struct upstream_source *source = CONTAINER_OF(interface, struct upstream_source, interface);

	if (!source->is_connected || (is_active && !source->has_unissued_job))
		return nullptr;
	struct upstream_work *work = find_work(source, source->latest_serial);
	bool is_valid = is_active && is_issued_job_valid(source, work);

	*is_clean = source->is_clean && !is_valid;
	source->is_clean = source->has_unissued_job = false;
	if (is_valid)
		job_get_context(source->issued_job)->submit_target = work->share_target;
	return is_valid && has_suitable_parameters(source->issued_job, work->job) ? nullptr : issue_job(source, work);
}

/* Returns the serial of the history's entry for the work of `job`, which it adds if necessary. */
static uint64_t acquire_work(struct upstream_source *source, const struct job *job, const struct upstream_job *identity)
{
	for (uint64_t age = 1; age <= MIN(source->work_count, WORK_HISTORY_SIZE); age++) {
		const struct upstream_work *work = find_work(source, source->work_count - age);

		if (job_has_same_work(work->job, job) && work->job->version == job->version &&
		    upstream_extranonce_equal(&work->identity.extranonce, &identity->extranonce))
			return source->work_count - age;
	}
	return source->work_count++;
}

static void handle_job(void *context, struct job *job, const struct upstream_job *identity, bool is_clean)
{
	struct upstream_source *source = context;

	if (!source->work_count && is_awaiting_first_job(source))
		source->sizes = is_large_enough_for_node_jobs(job->extranonce2_size)
					? divide_extranonce(job->extranonce2_size)
					: (struct extranonce_sizes){EXTRANONCE1_SIZE, EXTRANONCE2_SIZE};
	source->first_job_deadline = 0;
	source->is_clean |= is_clean || !source->is_connected ||
			    !is_same_session(identity, &find_work(source, source->latest_serial)->identity);
	source->latest_serial = acquire_work(source, job, identity);
	struct upstream_work *work = find_work(source, source->latest_serial);

	job_unref(work->job);
	work->job = job;
	work->identity = *identity;
	work->share_target = target_from_difficulty(identity->difficulty, job->algorithm->share_scale);
	source->is_connected = source->has_unissued_job = true;
	source->changed(source->context);
}

static void handle_disconnect(void *context)
{
	struct upstream_source *source = context;

	source->is_connected = false;
	source->changed(source->context);
}

/* Life cycle */

struct upstream_source *upstream_source_create(struct event_base *base, const struct settings *settings,
					       struct ledger *ledger, bool has_remote_miners,
					       void (*changed)(void *context), void *context)
{
	struct upstream_source *source = allocate_array(1, sizeof *source);

	*source = (struct upstream_source){
		.interface = {SOURCE_UPSTREAM, update_state, get_job},
		.ledger = ledger,
		.has_remote_miners = has_remote_miners,
		.changed = changed,
		.context = context,
		.sizes = divide_extranonce(DEFAULT_UPSTREAM_SIZE),
		.first_job_deadline =
			settings->node_count ? get_monotonic_time() + FIRST_JOB_TIMEOUT_SECONDS : INFINITY};
	source->client = upstream_client_create(
		base, settings->coin->algorithm, settings->upstream, settings->upstream_count,
		has_remote_miners ? MIN_EXTRANONCE1_SIZE + MIN_PART_SIZE : 1, has_remote_miners,
		&(struct upstream_hooks){source, handle_job, handle_disconnect, handle_share_result});
	return source;
}

void upstream_source_free(struct upstream_source *source)
{
	if (!source)
		return;
	upstream_client_free(source->client);
	job_unref(source->issued_job);
	for (size_t i = 0; i < WORK_HISTORY_SIZE; i++)
		job_unref(source->history[i].job);
	free(source);
}

struct work_source *upstream_source_get_interface(struct upstream_source *source)
{
	return &source->interface;
}

struct upstream_client *upstream_source_get_client(const struct upstream_source *source)
{
	return source->client;
}

void upstream_source_get_status(const struct upstream_source *source, struct upstream_status *status)
{
	upstream_client_get_status(source->client, status, upstream_client_get_selected_index(source->client));
}
