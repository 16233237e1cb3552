#include "engine/gpu_worker.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/timer.h"
#include "engine/device_selection.h"
#include "gpu/hasher.h"
#include "gpu/tuner.h"

constexpr double WATCHDOG_INTERVAL_SECONDS = 0.25;
constexpr double BUILD_TIMEOUT_SECONDS = 300; /* for one build and its self-test */
constexpr double LAUNCH_MARGIN_SECONDS = 3;   /* a launch times out after this plus 10 times its expected duration */
constexpr double RESTART_SECONDS_MIN = 5;
constexpr double RESTART_SECONDS_MAX = 3600;

enum {
	COPY_BOUND_HASHERS = 6,  /* one core copies headers much more slowly than the bus, and waits between batches */
	MEMORY_HARD_HASHERS = 2, /* each needs enough scratch memory to fill the device */
};

/* The error that empties this bucket retires the device. */
static const struct rate_limit hardware_error_limit = {.burst = 3, .interval_seconds = 600};

/* Configuration. */

static unsigned get_bulk_hasher_count(const struct kernel_config *kernel, unsigned thread_count)
{
	struct kernel_plan plan;
	struct error ignored;
	size_t max_count;

	if (!kernel->device->properties.is_gpu || !kernel_config_create_plan(kernel, &plan, &max_count, &ignored))
		return 1;
	return plan.scratch_bytes || plan.fixed_scratch_bytes ? MEMORY_HARD_HASHERS
							      : MIN(COPY_BOUND_HASHERS, thread_count + 1);
}

bool device_config_enable_validation(struct device_config *config, const struct gpu_device *device,
				     const struct algorithm *algorithm, const struct device_settings *settings,
				     bool bulk, struct error *error)
{
	struct kernel_config *kernel = &config->hash_kernel;

	if (!init_kernel_config(kernel, device, algorithm, settings,
				bulk ? BULK_MEMORY_FRACTION : VALIDATION_MEMORY_FRACTION, error))
		return false;
	unsigned hasher_count = bulk ? get_bulk_hasher_count(kernel, get_thread_count(settings)) : 1;

	kernel->memory_bytes /= hasher_count;
	if (!settings->tuning_count)
		tuner_apply_search_values(kernel);
	size_t batch_size = hasher_get_max_batch_size(kernel, error);

	config->max_batch_size = bulk ? batch_size : MIN(batch_size, ENGINE_BATCH_MAX);
	config->hasher_count = batch_size ? hasher_count : 0;
	return batch_size > 0;
}

bool device_config_enable_mining(struct device_config *config, const struct gpu_device *device,
				 const struct algorithm *algorithm, const struct device_settings *settings,
				 struct error *error)
{
	if (!init_kernel_config(&config->search_kernel, device, algorithm, settings, MINING_MEMORY_FRACTION, error))
		return false;
	config->search_kernel.job = KERNEL_SEARCH;
	config->intensity = settings->intensity;
	return true;
}

/* The driver threads. Once cancelled they access no task, mailbox or worker, so one that never returns from the
 * driver can be abandoned. */

struct gpu_thread {
	struct gpu_threads *group;
	pthread_t handle;
	bool joined;
	_Atomic double deadline; /* monotonic time; 0 while disarmed */
	atomic_bool building;
	bool self_test_pending; /* the device is not ready until this thread has passed one */

	struct miner miner;
	struct hasher *hasher;
	const struct algorithm *algorithm; /* of `hasher` */
	size_t capacity;
	_Atomic double min_seconds, full_batch_seconds; /* from the self-test */
};

struct gpu_threads {
	struct gpu_worker *worker; /* dereferenced on the event loop thread only */
	struct device_config config;
	struct gpu_context *context;
	struct task_queue queue;
	struct miner_control control;
	pthread_rwlock_t
		cancel_lock; /* read-locked to access a task or the mailbox; write-locked to set control.stop */
	_Atomic uint64_t hash_count;
	atomic_uint running_count, pending_self_test_count;
	unsigned count;
	struct gpu_thread threads[]; /* the hashers, then the miner */
};

typedef void worker_event_fn(struct gpu_worker *worker, const char *error_message);

struct worker_event {
	struct mailbox_message message;
	struct gpu_worker *worker;
	worker_event_fn *handler;
	struct error error;
};

static worker_event_fn handle_self_tests_passed, retire_device;

/* Returns false if the threads are cancelled. Otherwise cancellation waits until allow_cancellation. */
static bool defer_cancellation(struct gpu_threads *group)
{
	pthread_rwlock_rdlock(&group->cancel_lock);
	if (!group->control.stop)
		return true;
	pthread_rwlock_unlock(&group->cancel_lock);
	return false;
}

static void allow_cancellation(struct gpu_threads *group)
{
	pthread_rwlock_unlock(&group->cancel_lock);
}

static void deliver_event(struct mailbox_message *message)
{
	struct worker_event *event = CONTAINER_OF(message, struct worker_event, message);

	event->handler(event->worker, event->error.text);
	free(event);
}

/* Runs `handler` on the event loop thread. */
static void post_event(struct gpu_threads *group, worker_event_fn *handler, const char *error_message)
{
	if (!defer_cancellation(group))
		return;
	struct worker_event *event = allocate_array(1, sizeof *event);

	*event = (struct worker_event){.message.deliver = deliver_event, .worker = group->worker, .handler = handler};
	error_set(&event->error, "%s", error_message);
	mailbox_post(group->queue.mailbox, &event->message);
	allow_cancellation(group);
}

static void set_launch_deadline(struct gpu_thread *thread, double expected_seconds)
{
	thread->deadline =
		expected_seconds > 0 ? get_monotonic_time() + LAUNCH_MARGIN_SECONDS + 10 * expected_seconds : 0;
}

static bool begin_build(void *context)
{
	struct gpu_thread *thread = context;

	thread->deadline = get_monotonic_time() + BUILD_TIMEOUT_SECONDS;
	thread->building = true;
	return !thread->group->control.stop;
}

/* Extends the other threads' deadlines, because a driver may block launches during a build. */
static void end_build(struct gpu_thread *thread, bool success)
{
	struct gpu_threads *group = thread->group;

	for (struct gpu_thread *other = group->threads; other < group->threads + group->count; other++) {
		double deadline = other->deadline;

		if (deadline > 0)
			atomic_compare_exchange_strong(&other->deadline, &deadline,
						       MAX(deadline, get_monotonic_time() + LAUNCH_MARGIN_SECONDS));
	}
	thread->deadline = 0;
	thread->building = false;
	if (success && thread->self_test_pending && --group->pending_self_test_count == 0)
		post_event(group, handle_self_tests_passed, "");
	thread->self_test_pending = false;
}

static bool create_hasher(struct gpu_thread *thread, const struct kernel_config *kernel, struct error *error)
{
	size_t batch_size = hasher_get_max_batch_size(kernel, error);

	begin_build(thread);
	hasher_free(thread->hasher);
	thread->capacity = MIN(batch_size, thread->group->config.max_batch_size);
	thread->hasher =
		thread->capacity ? hasher_create(thread->group->context, kernel, thread->capacity, error) : nullptr;
	return thread->hasher;
}

static bool load_hash_program(struct gpu_thread *thread, const struct algorithm *algorithm, struct error *error)
{
	struct kernel_config kernel = thread->group->config.hash_kernel;

	thread->algorithm = kernel.algorithm = algorithm;
	while (!create_hasher(thread, &kernel, error) && kernel_config_fall_back(&kernel, error))
		continue;
	if (thread->hasher) {
		thread->min_seconds = hasher_estimate_seconds(thread->hasher, 1);
		thread->full_batch_seconds =
			hasher_estimate_seconds(thread->hasher, thread->group->config.max_batch_size);
	}
	end_build(thread, thread->hasher);
	return thread->hasher;
}

static enum hasher_result run_hash_launch(struct gpu_thread *thread, const struct hash_range *range, size_t offset,
					  struct error *error)
{
	size_t count = MIN(range->count - offset, thread->capacity);

	if (!defer_cancellation(thread->group))
		return HASHER_FAILED;
	memcpy(hasher_get_headers(thread->hasher), range->headers + offset, count * sizeof *range->headers);
	allow_cancellation(thread->group);
	set_launch_deadline(thread, hasher_estimate_seconds(thread->hasher, count) * thread->group->count);
	enum hasher_result result = hasher_run_batch(thread->hasher, count, error);

	set_launch_deadline(thread, 0);
	if (!defer_cancellation(thread->group))
		return HASHER_FAILED;
	memcpy(range->digests + offset, hasher_get_digests(thread->hasher), count * sizeof *range->digests);
	allow_cancellation(thread->group);
	return result;
}

static bool hash_chunk(struct gpu_thread *thread, const struct task_chunk *chunk, struct error *error)
{
	enum hasher_result result = HASHER_OK;

	if (thread->algorithm != chunk->range.algorithm && !load_hash_program(thread, chunk->range.algorithm, error))
		return false;
	for (size_t offset = 0; offset < chunk->range.count && result == HASHER_OK; offset += thread->capacity)
		result = run_hash_launch(thread, &chunk->range, offset, error);
	if (result == HASHER_MISMATCH)
		post_event(thread->group, gpu_worker_report_error, error->text);
	if (result == HASHER_FAILED || !defer_cancellation(thread->group))
		return false;
	task_queue_finish_chunk(&thread->group->queue, chunk, result == HASHER_MISMATCH);
	allow_cancellation(thread->group);
	return true;
}

static bool run_hasher(struct gpu_thread *thread, struct error *error)
{
	bool success = load_hash_program(thread, thread->group->config.hash_kernel.algorithm, error);

	for (struct task_chunk chunk; success && task_queue_take_chunk(&thread->group->queue, &chunk);)
		success = hash_chunk(thread, &chunk, error);
	return success;
}

static struct gpu_searcher *build_searcher(struct gpu_thread *thread, const struct kernel_config *kernel,
					   enum tuning_mode mode, struct error *error)
{
	struct tuner_options options = {mode, begin_build, thread};

	begin_build(thread);
	struct gpu_searcher *gpu = tuner_create_searcher(thread->group->context, kernel, &options, error);

	end_build(thread, gpu);
	return gpu;
}

static struct searcher *create_searcher_for_work(struct miner *miner, const struct work *work, struct error *error)
{
	struct gpu_thread *thread = CONTAINER_OF(miner, struct gpu_thread, miner);
	struct kernel_config kernel = thread->group->config.search_kernel;

	kernel.algorithm = work->algorithm;
	kernel.job = select_search_job(work->algorithm, work->version_mask);
	struct gpu_searcher *gpu = build_searcher(thread, &kernel, TUNE_IF_NEEDED, error);

	return gpu ? &gpu->searcher : nullptr;
}

static void report_search_error(struct miner *miner, const char *error_message)
{
	post_event(CONTAINER_OF(miner, struct gpu_thread, miner)->group, gpu_worker_report_error, error_message);
}

static void set_search_deadline(struct miner *miner, double seconds)
{
	set_launch_deadline(CONTAINER_OF(miner, struct gpu_thread, miner), seconds);
}

static bool run_miner(struct gpu_thread *thread, struct error *error)
{
	struct gpu_threads *group = thread->group;

	if (!group->config.dispatcher) {
		struct gpu_searcher *gpu = build_searcher(thread, &group->config.search_kernel, TUNE_NEVER, error);
		bool passed = gpu;

		gpu_searcher_free(gpu);
		return passed;
	}
	thread->miner = (struct miner){
		.dispatcher = group->config.dispatcher,
		.control = &group->control,
		.hash_count = &group->hash_count,
		.intensity = group->config.intensity,
		.create_searcher = create_searcher_for_work,
		.report_error = report_search_error,
		.set_watchdog = set_search_deadline,
	};
	return miner_run(&thread->miner, error);
}

static void *run_thread(void *context)
{
	struct gpu_thread *thread = context;
	struct gpu_threads *group = thread->group;
	bool is_hasher = thread < group->threads + group->config.hasher_count;
	struct error error = {""};

	if (!(is_hasher ? run_hasher(thread, &error) : run_miner(thread, &error)))
		post_event(group, retire_device, error.text);
	hasher_free(thread->hasher);
	if (--group->running_count == 0) /* on this thread, because releasing a context can also hang */
		gpu_context_free(group->context);
	return nullptr;
}

/* Supervision, on the event loop thread. */

static void start_threads(struct gpu_worker *worker)
{
	const struct device_config *config = &worker->config;
	unsigned count = config->hasher_count + worker->status.mines;
	/* A miner builds nothing until there is work, and validation does not wait for that. */
	unsigned self_test_count = config->hasher_count && config->dispatcher ? config->hasher_count : count;
	struct gpu_threads *group = allocate_array(1, sizeof *group + count * sizeof *group->threads);

	worker->threads = group;
	worker->error_limiter = (struct rate_limiter){};
	worker->start_time = get_monotonic_time();
	worker->status.state = DEVICE_STARTING;
	group->worker = worker;
	group->config = *config;
	group->context = gpu_context_create();
	group->running_count = group->count = count;
	group->pending_self_test_count = self_test_count;
	task_queue_init(&group->queue, worker->mailbox);
	pthread_rwlock_init(&group->cancel_lock, nullptr);
	for (unsigned i = 0; i < count; i++) {
		struct gpu_thread *thread = &group->threads[i];

		thread->group = group;
		thread->self_test_pending = i < self_test_count;
		thread->handle =
			thread_start(i < config->hasher_count ? "gpu validate" : "gpu mine", run_thread, thread);
	}
}

static void cancel_threads(struct gpu_threads *group)
{
	pthread_rwlock_wrlock(&group->cancel_lock);
	group->control.stop = true;
	pthread_rwlock_unlock(&group->cancel_lock);
	task_queue_fail_all(&group->queue);
	task_queue_close(&group->queue);
	if (group->config.dispatcher)
		dispatcher_wake_miners(group->config.dispatcher);
}

/* Frees the cancelled threads, or returns false if one is still running after `timeout_seconds`. */
static bool join_threads(struct gpu_worker *worker, double timeout_seconds)
{
	struct gpu_threads *group = worker->threads;
	struct timeval end = seconds_to_timeval(get_wall_time() + timeout_seconds);
	struct timespec deadline = {end.tv_sec, end.tv_usec * 1000};

	for (struct gpu_thread *thread = group->threads; thread < group->threads + group->count; thread++) {
		if (!thread->joined && pthread_timedjoin_np(thread->handle, nullptr, &deadline) != 0)
			return false;
		thread->joined = true;
	}
	worker->status.searched += group->hash_count;
	pthread_rwlock_destroy(&group->cancel_lock);
	task_queue_destroy(&group->queue);
	free(group);
	return true;
}

static bool is_building(const struct gpu_threads *group)
{
	for (unsigned i = 0; i < group->count; i++)
		if (group->threads[i].building)
			return true;
	return false;
}

static void set_state(struct gpu_worker *worker, enum device_state state)
{
	worker->status.state = state;
	worker->config.handle_state_change(worker->config.context, &worker->status);
}

bool gpu_worker_is_in_service(const struct gpu_worker *worker)
{
	return worker->status.state != DEVICE_RETIRED && !worker->stopped;
}

bool gpu_worker_is_ready(const struct gpu_worker *worker)
{
	return worker->status.state == DEVICE_READY && !worker->stopped && !worker->switching_program &&
	       !is_building(worker->threads);
}

static void retire_device(struct gpu_worker *worker, const char *error_message)
{
	if (!gpu_worker_is_in_service(worker))
		return;
	cancel_threads(worker->threads);
	snprintf(worker->status.error_message, sizeof worker->status.error_message, "%s", error_message);
	if (get_monotonic_time() - worker->start_time > RESTART_SECONDS_MAX)
		worker->failure_count = 0;
	if (worker->config.restarts) {
		double delay = backoff_get_seconds(++worker->failure_count, RESTART_SECONDS_MIN, RESTART_SECONDS_MAX);

		log_warning("%s is retired; restarting it in %s: %s", worker->status.id, format_duration(delay).text,
			    error_message);
		timer_start(worker->restart_timer, delay);
	}
	set_state(worker, DEVICE_RETIRED);
}

void gpu_worker_report_error(struct gpu_worker *worker, const char *error_message)
{
	double now = get_monotonic_time();

	if (!gpu_worker_is_in_service(worker))
		return;
	worker->status.hardware_errors++;
	log_warning("%s: hardware error: %s", worker->status.id, error_message);
	rate_limiter_consume(&worker->error_limiter, hardware_error_limit, now);
	if (rate_limiter_get_delay(&worker->error_limiter, hardware_error_limit, now) > 0)
		retire_device(worker,
			      "repeated hardware errors; lower the device's clocks, or check its cooling and power");
}

/* The hashers were timed concurrently. Full batches contend in the same way in use, but a single small batch does
 * not, so its latency is the minimum over the hashers. */
static struct cost_model estimate_cost(const struct gpu_threads *group)
{
	const struct device_config *config = &group->config;
	double min_seconds = INFINITY;

	for (unsigned i = 0; i < config->hasher_count; i++)
		min_seconds = fmin(min_seconds, group->threads[i].min_seconds);
	return cost_create_gpu_model(min_seconds + THREAD_HANDOFF_SECONDS,
				     group->threads[0].full_batch_seconds /
					     (double)(config->max_batch_size * config->hasher_count));
}

static void handle_self_tests_passed(struct gpu_worker *worker, const char *)
{
	if (!gpu_worker_is_in_service(worker))
		return;
	if (worker->config.hasher_count)
		worker->cost = estimate_cost(worker->threads);
	if (worker->status.error_message[0])
		log_info("%s is back in service", worker->status.id);
	set_state(worker, DEVICE_READY);
}

/* A build suspends the other threads' deadlines, except for a pool's single hasher, on which shares are waiting. */
static TIMER_CALLBACK(check_deadlines, context)
{
	struct gpu_worker *worker = context;
	const struct gpu_threads *group = worker->threads;
	bool building = is_building(group);

	for (unsigned i = 0; i < group->count; i++) {
		const struct gpu_thread *thread = &group->threads[i];
		bool is_single_hasher = group->config.hasher_count == 1 && i == 0;
		double deadline = thread->deadline;

		if (deadline > 0 && deadline < get_monotonic_time() &&
		    (!building || thread->building || is_single_hasher))
			retire_device(worker, thread->building ? "kernel build timed out" : "kernel launch timed out");
	}
}

static TIMER_CALLBACK(restart_device, context)
{
	struct gpu_worker *worker = context;

	if (join_threads(worker, 0))
		start_threads(worker);
	else /* the driver is still hung */
		timer_start(worker->restart_timer, RESTART_SECONDS_MIN);
}

struct gpu_worker *gpu_worker_create(struct event_base *base, struct mailbox *mailbox,
				     const struct device_config *config)
{
	const struct gpu_device *device =
		config->hasher_count ? config->hash_kernel.device : config->search_kernel.device;
	struct gpu_worker *worker = allocate_array(1, sizeof *worker);

	*worker = (struct gpu_worker){.config = *config, .cost = cost_create_model(1, 1), .mailbox = mailbox};
	worker->status.validates = config->hasher_count;
	worker->status.mines = config->search_kernel.device;
	snprintf(worker->status.id, sizeof worker->status.id, "%s", device->id);
	snprintf(worker->status.name, sizeof worker->status.name, "%s", device->name);
	worker->watchdog_timer = timer_create_periodic(base, WATCHDOG_INTERVAL_SECONDS, check_deadlines, worker);
	worker->restart_timer = timer_create_oneshot(base, restart_device, worker);
	start_threads(worker);
	return worker;
}

void gpu_worker_stop(struct gpu_worker *worker)
{
	worker->stopped = true;
	cancel_threads(worker->threads);
}

bool gpu_worker_free(struct gpu_worker *worker, double timeout_seconds)
{
	bool joined = join_threads(worker, timeout_seconds);

	event_free(worker->watchdog_timer);
	event_free(worker->restart_timer);
	free(worker);
	return joined;
}

void gpu_worker_add_task(struct gpu_worker *worker, struct hash_task *task)
{
	task_queue_add(&worker->threads->queue, task, worker->config.max_batch_size);
}

static void complete_program_switch(struct mailbox_message *message)
{
	struct gpu_worker *worker = CONTAINER_OF(message, struct gpu_worker, switch_task.message);

	worker->switching_program = false;
	if (!worker->switch_task.failed)
		worker->config.hash_kernel.algorithm = worker->switch_task.range.algorithm;
}

/* A hasher builds the program that its next task needs, so a task of one header triggers the build. */
void gpu_worker_switch_program(struct gpu_worker *worker, const struct algorithm *algorithm)
{
	worker->switching_program = true;
	worker->switch_task =
		(struct hash_task){.range = {algorithm, &worker->switch_header, &worker->switch_digest, 1},
				   .message.deliver = complete_program_switch};
	gpu_worker_add_task(worker, &worker->switch_task);
}

void gpu_worker_get_status(const struct gpu_worker *worker, struct device_status *status)
{
	*status = worker->status;
	status->searched += worker->threads->hash_count;
}
