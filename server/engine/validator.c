#include "engine/validator.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/target.h"
#include "engine/device_selection.h"
#include "hashes/scratch.h"

/* The event loop hashes a batch inline if one hash is within the first limit and the batch is within the second.
 * The second rises as far as the third if the CPU threads would be no faster. */
constexpr double INLINE_HASH_SECONDS_MAX = 40e-6;
constexpr double INLINE_BATCH_SECONDS = 150e-6;
constexpr double INLINE_BATCH_SECONDS_MAX = 400e-6;

enum { CPU_BULK_MAX = 4 * ENGINE_BATCH_MAX };

/* A destination for batches. */
struct batch_route {
	struct gpu_worker *worker; /* NULL for the CPU */
	struct cost_model *cost;
	double backlog_seconds;
	unsigned in_flight_count;
	uint64_t dispatch_count;
};

enum { ROUTE_INLINE, ROUTE_CPU_THREADS, ROUTE_FIRST_GPU };

struct validator {
	const struct algorithm *algorithm;
	enum device_kind kind;
	bool bulk;
	unsigned thread_count;
	struct cpu_threads *cpu_threads; /* NULL once stopped */
	struct scratch scratch;
	struct cost_model inline_cost, cpu_threads_cost;
	uint64_t cpu_batches, cpu_validated;
	struct batch_route routes[ROUTE_FIRST_GPU + GPU_DEVICES_MAX];
	size_t route_count;
};

/* A batch that is being hashed on another thread. */
struct pending_batch {
	struct hash_task task;
	struct validator *validator;
	struct hash_batch *batch;
	void (*next_step)(struct pending_batch *pending);

	struct batch_route *route;
	double dispatch_time, predicted_seconds;
	uint64_t sequence; /* the route's dispatch_count, or 0 if the route was busy */

	struct gpu_worker *worker; /* that computed the digests; NULL for the CPU */
	struct cpu_recheck {
		size_t *indices;
		struct header *headers;
		struct digest *digests;
	} recheck;
};

struct validator *validator_create(struct mailbox *mailbox, const struct algorithm *algorithm,
				   const struct device_settings *settings, bool bulk)
{
	struct validator *validator = allocate_array(1, sizeof *validator);
	struct cost_model core_cost = cost_create_core_model(algorithm);
	unsigned thread_count = get_thread_count(settings);

	*validator = (struct validator){
		.algorithm = algorithm,
		.kind = settings->kind,
		.bulk = bulk,
		.thread_count = thread_count,
		.cpu_threads = cpu_threads_create(mailbox, thread_count, core_cost.seconds_per_hash),
		.inline_cost = core_cost,
		.cpu_threads_cost = cost_create_model(core_cost.min_seconds + THREAD_HANDOFF_SECONDS,
						      core_cost.seconds_per_hash / thread_count),
		.routes = {[ROUTE_INLINE].cost = &validator->inline_cost,
			   [ROUTE_CPU_THREADS].cost = &validator->cpu_threads_cost},
		.route_count = ROUTE_FIRST_GPU,
	};
	return validator;
}

void validator_add_gpu_worker(struct validator *validator, struct gpu_worker *worker)
{
	validator->routes[validator->route_count++] = (struct batch_route){.worker = worker, .cost = &worker->cost};
}

void validator_stop(struct validator *validator)
{
	cpu_threads_free(validator->cpu_threads);
	validator->cpu_threads = nullptr;
}

void validator_free(struct validator *validator)
{
	scratch_clear(&validator->scratch);
	free(validator);
}

static double predict_completion_seconds(const struct batch_route *route, size_t count)
{
	return route->backlog_seconds + cost_predict_seconds(route->cost, count);
}

static struct batch_route *select_cpu_route(struct validator *validator, size_t count)
{
	struct cost_model *cost = &validator->inline_cost;
	double inline_seconds = cost_predict_seconds(cost, count),
	       threaded_seconds = predict_completion_seconds(&validator->routes[ROUTE_CPU_THREADS], count);
	bool is_cheap = cost->min_seconds <= INLINE_HASH_SECONDS_MAX &&
			inline_seconds <= MAX(INLINE_BATCH_SECONDS, MIN(threaded_seconds, INLINE_BATCH_SECONDS_MAX));

	if (is_cheap || !validator->cpu_threads) {
		cost_record_skip(&validator->cpu_threads_cost, count, inline_seconds);
		return &validator->routes[ROUTE_INLINE];
	}
	cost_record_skip(cost, count, threaded_seconds);
	return &validator->routes[ROUTE_CPU_THREADS];
}

/* Returns whether the GPU can take a batch now. A share must not wait for a compiler, so a GPU switches programs only
 * while idle, and the CPU validates in the meantime. */
static bool prepare_gpu_route(const struct validator *validator, const struct batch_route *route,
			      const struct algorithm *algorithm)
{
	struct gpu_worker *worker = route->worker;
	bool has_program = worker->config.hash_kernel.algorithm == algorithm;

	if (validator->bulk && validator->kind != DEVICE_AUTO)
		return gpu_worker_is_in_service(worker);
	if (!has_program && !route->in_flight_count && gpu_worker_is_ready(worker))
		gpu_worker_switch_program(worker, algorithm);
	return has_program && gpu_worker_is_ready(worker);
}

static struct batch_route *select_route(struct validator *validator, const struct hash_batch *batch)
{
	struct batch_route *cpu = select_cpu_route(validator, batch->count),
			   *best = validator->kind == DEVICE_AUTO ? cpu : nullptr;

	if (best && predict_completion_seconds(best, batch->count) <
			    THREAD_HANDOFF_SECONDS) /* faster than any handoff to a GPU */
		return best;
	for (struct batch_route *route = validator->routes + ROUTE_FIRST_GPU;
	     route < validator->routes + validator->route_count; route++) {
		if (!prepare_gpu_route(validator, route, batch->algorithm))
			continue;
		struct batch_route *skipped = route;

		if (!best ||
		    predict_completion_seconds(route, batch->count) < predict_completion_seconds(best, batch->count)) {
			skipped = best;
			best = route;
		}
		if (skipped && !skipped->in_flight_count)
			cost_record_skip(skipped->cost, batch->count, cost_predict_seconds(best->cost, batch->count));
	}
	return best ? best : cpu;
}

static void hash_inline(struct validator *validator, const struct hash_range *range)
{
	double start = get_monotonic_time();

	scratch_hash_headers(&validator->scratch, range->algorithm, range->digests, range->headers, range->count);
	cost_record_duration(&validator->inline_cost, range->count, get_monotonic_time() - start);
}

static void complete_task(struct mailbox_message *message)
{
	struct pending_batch *pending = CONTAINER_OF(message, struct pending_batch, task.message);
	struct batch_route *route = pending->route;

	route->backlog_seconds = --route->in_flight_count ? route->backlog_seconds - pending->predicted_seconds : 0;
	/* The duration is a valid sample only if no other batch used the route in that time. */
	if (pending->sequence == route->dispatch_count && !pending->task.failed)
		cost_record_duration(route->cost, pending->task.range.count,
				     get_monotonic_time() - pending->dispatch_time);
	pending->next_step(pending);
}

static void dispatch_task(struct pending_batch *pending, struct batch_route *route, struct hash_range range,
			  void (*next_step)(struct pending_batch *pending))
{
	struct validator *validator = pending->validator;

	pending->task = (struct hash_task){.range = range, .message.deliver = complete_task};
	if (route == &validator->routes[ROUTE_INLINE]) {
		hash_inline(validator, &range);
		next_step(pending);
		return;
	}
	pending->next_step = next_step;
	pending->route = route;
	pending->dispatch_time = get_monotonic_time();
	pending->predicted_seconds = cost_record_selection(route->cost, range.count);
	route->backlog_seconds += pending->predicted_seconds;
	route->dispatch_count++;
	pending->sequence = route->in_flight_count++ ? 0 : route->dispatch_count;
	if (route->worker)
		gpu_worker_add_task(route->worker, &pending->task);
	else
		cpu_threads_add_task(validator->cpu_threads, &pending->task);
}

static struct hash_range get_batch_range(const struct hash_batch *batch)
{
	return (struct hash_range){batch->algorithm, batch->headers, batch->digests, batch->count};
}

static void count_batch(struct validator *validator, struct gpu_worker *worker, size_t count)
{
	*(worker ? &worker->status.batches : &validator->cpu_batches) += 1;
	*(worker ? &worker->status.validated : &validator->cpu_validated) += count;
}

static void complete_batch(struct pending_batch *pending)
{
	struct hash_batch *batch = pending->batch;

	count_batch(pending->validator, pending->worker, batch->count);
	free(pending->recheck.indices);
	free(pending->recheck.headers);
	free(pending->recheck.digests);
	free(pending);
	batch->done(batch);
}

static void rehash_on_cpu(struct pending_batch *pending)
{
	pending->worker = nullptr;
	dispatch_task(pending, select_cpu_route(pending->validator, pending->batch->count),
		      get_batch_range(pending->batch), complete_batch);
}

static void compare_recheck(struct pending_batch *pending)
{
	const struct cpu_recheck *recheck = &pending->recheck;

	for (size_t i = 0; i < pending->task.range.count; i++) {
		if (memcmp(&recheck->digests[i], &pending->batch->digests[recheck->indices[i]],
			   sizeof(struct digest)) != 0) {
			gpu_worker_report_error(pending->worker, "a digest failed verification on the CPU");
			rehash_on_cpu(pending);
			return;
		}
	}
	complete_batch(pending);
}

/* Counts the rejected shares and the blocks, and stores their indices unless `indices` is NULL. */
static size_t find_recheck_indices(const struct hash_batch *batch, size_t *indices)
{
	size_t count = 0;

	for (size_t i = 0; batch->share_targets && i < batch->count; i++) {
		const struct digest *digest = &batch->digests[i];

		if (meets_target(digest, &batch->share_targets[i]) && !meets_target(digest, &batch->block_target))
			continue;
		if (indices)
			indices[count] = i;
		count++;
	}
	return count;
}

static void start_recheck(struct pending_batch *pending, size_t count)
{
	const struct hash_batch *batch = pending->batch;
	struct cpu_recheck *recheck = &pending->recheck;

	recheck->indices = allocate_array(count, sizeof *recheck->indices);
	recheck->headers = allocate_array(count, sizeof *recheck->headers);
	recheck->digests = allocate_array(count, sizeof *recheck->digests);
	find_recheck_indices(batch, recheck->indices);
	for (size_t i = 0; i < count; i++)
		recheck->headers[i] = batch->headers[recheck->indices[i]];
	dispatch_task(pending, select_cpu_route(pending->validator, count),
		      (struct hash_range){batch->algorithm, recheck->headers, recheck->digests, count},
		      compare_recheck);
}

static void check_gpu_result(struct pending_batch *pending)
{
	size_t recheck_count = pending->task.failed ? 0 : find_recheck_indices(pending->batch, nullptr);

	if (pending->task.failed)
		rehash_on_cpu(pending);
	else if (recheck_count)
		start_recheck(pending, recheck_count);
	else
		complete_batch(pending);
}

bool validator_hash_batch(struct validator *validator, struct hash_batch *batch)
{
	struct batch_route *route = select_route(validator, batch);
	struct hash_range range = get_batch_range(batch);

	if (route == &validator->routes[ROUTE_INLINE]) {
		hash_inline(validator, &range);
		count_batch(validator, nullptr, batch->count);
		return true;
	}
	struct pending_batch *pending = allocate_array(1, sizeof *pending);

	*pending = (struct pending_batch){.validator = validator, .batch = batch, .worker = route->worker};
	dispatch_task(pending, route, range, route->worker ? check_gpu_result : complete_batch);
	return false;
}

size_t validator_get_bulk_batch_size(const struct validator *validator)
{
	size_t count = 0;

	for (size_t i = ROUTE_FIRST_GPU; i < validator->route_count; i++) {
		const struct gpu_worker *worker = validator->routes[i].worker;

		count = MAX(count, worker->config.max_batch_size * worker->config.hasher_count);
	}
	if (count)
		return count;
	return MIN(4 * cpu_threads_get_full_batch_size(validator->cpu_threads, validator->algorithm),
		   validator->thread_count > 1 ? CPU_BULK_MAX : ENGINE_BATCH_MAX);
}

void validator_get_cpu_status(const struct validator *validator, struct device_status *status)
{
	status->validates = true;
	status->batches = validator->cpu_batches;
	status->validated = validator->cpu_validated;
}
