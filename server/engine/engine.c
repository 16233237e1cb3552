#include "engine/engine.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/timer.h"
#include "engine/device_selection.h"
#include "engine/miner.h"
#include "engine/validator.h"
#include "hashes/scratch.h"

enum { HASHRATE_WINDOW_SECONDS = 10, SHUTDOWN_TIMEOUT_SECONDS = 2 };

enum engine_mode { ENGINE_SERVE, ENGINE_BULK, ENGINE_SELF_TEST };

struct engine {
	struct event_base *base;
	enum engine_mode mode;
	struct engine_hooks hooks;
	struct mailbox *mailbox;
	struct work_dispatcher *dispatcher;
	struct validator *validator;
	struct cpu_miners *cpu_miners;
	bool mines;
	char cpu_name[128];
	struct gpu_worker *gpu_workers[GPU_DEVICES_MAX];
	size_t gpu_count;
	struct hashrate_meter {
		double sample_time, rate;
		uint64_t searched;
	} meters[1 + GPU_DEVICES_MAX];
};

/* The CPU mines when no GPU can. A restarted GPU counts only after it has passed its self-test. */
static void update_cpu_miners(struct engine *engine)
{
	bool needed = engine->mines;

	for (size_t i = 0; i < engine->gpu_count; i++) {
		const struct device_status *status = &engine->gpu_workers[i]->status;

		if (status->mines && (status->state == DEVICE_READY || !status->error_message[0]))
			needed = false;
	}
	cpu_miners_set_enabled(engine->cpu_miners, needed);
}

static void handle_gpu_state_change(void *context, const struct device_status *status)
{
	struct engine *engine = context;

	update_cpu_miners(engine);
	if (status->state != DEVICE_RETIRED)
		return;
	if (engine->mode == ENGINE_BULK)
		log_warning("%s is retired: %s", status->id, status->error_message);
	if (engine->hooks.device_retired)
		engine->hooks.device_retired(engine->hooks.context, status->id, status->error_message);
}

static void add_gpu_worker(struct engine *engine, const struct device_config *config)
{
	struct gpu_worker *worker = gpu_worker_create(engine->base, engine->mailbox, config);

	engine->gpu_workers[engine->gpu_count++] = worker;
	if (config->hasher_count)
		validator_add_gpu_worker(engine->validator, worker);
}

static bool add_gpu_workers(struct engine *engine, const struct algorithm *algorithm,
			    const struct device_settings *validator, const struct device_settings *workers,
			    struct error *error)
{
	struct device_selection validating, mining;
	const struct gpu_device *devices;

	if (!select_devices(&validating, validator, error) || !select_devices(&mining, workers, error))
		return false;
	for (size_t i = 0, count = validating.count + mining.count ? gpu_get_devices(&devices) : 0; i < count; i++) {
		struct device_config config = {
			.dispatcher = engine->mode == ENGINE_SERVE ? engine->dispatcher : nullptr,
			.restarts = engine->mode == ENGINE_SERVE,
			.handle_state_change = handle_gpu_state_change,
			.context = engine,
		};
		bool validates = is_device_selected(&validating, &devices[i]),
		     mines = is_device_selected(&mining, &devices[i]);

		if (validates && !device_config_enable_validation(&config, &devices[i], algorithm, validator,
								  engine->mode == ENGINE_BULK, error)) {
			if (validator->kind != DEVICE_AUTO || validator->tuning_count)
				return fail(error, "%s: %s", devices[i].id, error->text);
			log_warning("%s is not used for validation: %s", devices[i].id, error->text);
		}
		if (mines && !device_config_enable_mining(&config, &devices[i], algorithm, workers, error))
			return false;
		if (config.hasher_count || mines)
			add_gpu_worker(engine, &config);
	}
	return true;
}

static struct engine *create_engine(struct event_base *base, enum engine_mode mode, const struct algorithm *algorithm,
				    const struct device_settings *validator, const struct device_settings *workers,
				    const struct engine_hooks *hooks, struct error *error)
{
	struct engine *engine = allocate_array(1, sizeof *engine);

	*engine = (struct engine){.base = base, .mode = mode, .hooks = *hooks, .mailbox = mailbox_create(base)};
	engine->dispatcher = dispatcher_create(engine->mailbox, hooks);
	engine->validator = validator_create(engine->mailbox, algorithm, validator, mode == ENGINE_BULK);
	engine->cpu_miners = cpu_miners_create(engine->dispatcher, get_thread_count(workers));
	engine->mines = workers->kind != DEVICE_NONE;
	for (size_t i = 0; i < COUNT_OF(engine->meters); i++)
		engine->meters[i].sample_time = get_monotonic_time();
	if (!add_gpu_workers(engine, algorithm, validator, workers, error)) {
		engine_free(engine);
		return nullptr;
	}
	update_cpu_miners(engine);
	return engine;
}

void engine_probe_devices(const struct device_settings *validator, const struct device_settings *workers)
{
	if (validator->kind == DEVICE_AUTO || workers->kind == DEVICE_AUTO)
		is_gpu_present();
}

struct engine *engine_create(struct event_base *base, const struct algorithm *algorithm,
			     const struct device_settings *validator, const struct device_settings *workers,
			     const struct engine_hooks *hooks, struct error *error)
{
	return create_engine(base, ENGINE_SERVE, algorithm, validator, workers, hooks, error);
}

struct engine *engine_create_bulk(struct event_base *base, const struct algorithm *algorithm,
				  const struct device_settings *validator, struct error *error)
{
	return create_engine(base, ENGINE_BULK, algorithm, validator, &(struct device_settings){},
			     &(struct engine_hooks){}, error);
}

/* A driver's exit handlers would wait for a thread that is hung in the driver, or free memory that it uses. */
static void skip_exit_handlers(int status, void *)
{
	fflush(nullptr);
	_exit(status);
}

void engine_free(struct engine *engine)
{
	double deadline = get_monotonic_time() + SHUTDOWN_TIMEOUT_SECONDS;
	bool all_joined = true;

	if (!engine)
		return;
	for (size_t i = 0; i < engine->gpu_count; i++)
		gpu_worker_stop(engine->gpu_workers[i]);
	cpu_miners_stop(engine->cpu_miners);
	validator_stop(engine->validator);
	dispatcher_close(engine->dispatcher);
	mailbox_free(engine->mailbox);
	validator_free(engine->validator);
	cpu_miners_free(engine->cpu_miners);
	for (size_t i = 0; i < engine->gpu_count; i++)
		all_joined &= gpu_worker_free(engine->gpu_workers[i], fmax(deadline - get_monotonic_time(), 0.1));
	if (all_joined)
		dispatcher_free(engine->dispatcher);
	else
		on_exit(skip_exit_handlers, nullptr);
	free(engine);
}

bool engine_hash_batch(struct engine *engine, struct hash_batch *batch)
{
	return validator_hash_batch(engine->validator, batch);
}

size_t engine_get_bulk_batch_size(const struct engine *engine)
{
	return validator_get_bulk_batch_size(engine->validator);
}

void engine_set_work(struct engine *engine, const struct work *work)
{
	dispatcher_set_work(engine->dispatcher, work);
}

void engine_release_nonce(struct engine *engine)
{
	dispatcher_release_nonce(engine->dispatcher);
}

size_t engine_get_device_count(const struct engine *engine)
{
	return 1 + engine->gpu_count;
}

static double update_hashrate(struct hashrate_meter *meter, uint64_t searched)
{
	double now = get_monotonic_time(), elapsed = now - meter->sample_time;

	if (elapsed >= 1) {
		/* Skip the interval in which the device started, because it was partly idle. */
		double rate = meter->searched ? (double)(searched - meter->searched) / elapsed : 0;
		double decay = meter->rate > 0 ? exp(-elapsed / HASHRATE_WINDOW_SECONDS) : 0;

		*meter = (struct hashrate_meter){now, decay * meter->rate + (1 - decay) * rate, searched};
	}
	return meter->rate;
}

void engine_get_device_status(struct engine *engine, struct device_status *status, size_t index)
{
	if (index) {
		gpu_worker_get_status(engine->gpu_workers[index - 1], status);
	} else {
		if (!engine->cpu_name[0])
			format_cpu_name(engine->cpu_name, sizeof engine->cpu_name);
		*status = (struct device_status){.id = "cpu", .state = DEVICE_READY};
		memcpy(status->name, engine->cpu_name, sizeof status->name);
		validator_get_cpu_status(engine->validator, status);
		cpu_miners_get_status(engine->cpu_miners, status);
	}
	status->hashes_per_second = update_hashrate(&engine->meters[index], status->searched);
}

void engine_wait_for_devices(struct engine *engine)
{
	for (size_t i = 0; i < engine->gpu_count; i++)
		while (engine->gpu_workers[i]->status.state == DEVICE_STARTING)
			event_base_loop(engine->base, EVLOOP_ONCE);
}

static const char *run_cpu_self_test(const struct algorithm *algorithm)
{
	struct scratch scratch = {};
	struct header header;
	struct digest actual, expected;

	arc4random_buf(&header, sizeof header);
	algorithm->compute_reference(algorithm, &expected, &header);
	scratch_hash_headers(&scratch, algorithm, &actual, &header, 1);
	scratch_clear(&scratch);
	return memcmp(&actual, &expected, sizeof actual) == 0
		       ? nullptr
		       : "optimized hash differs from the reference implementation";
}

bool engine_self_test(const struct algorithm *algorithm, const struct device_settings *validator,
		      const struct device_settings *workers,
		      void (*report)(void *context, const struct device_status *device, const char *error_message),
		      void *context, struct error *error)
{
	struct event_base *base = check_allocation(event_base_new());
	struct engine *engine =
		create_engine(base, ENGINE_SELF_TEST, algorithm, validator, workers, &(struct engine_hooks){}, error);
	bool created = engine;

	if (engine)
		engine_wait_for_devices(engine);
	for (size_t i = 0; engine && i < engine_get_device_count(engine); i++) {
		struct device_status status;

		engine_get_device_status(engine, &status, i);
		report(context, &status,
		       i == 0                    ? run_cpu_self_test(algorithm)
		       : status.error_message[0] ? status.error_message
						 : nullptr);
	}
	engine_free(engine);
	event_base_free(base);
	return created;
}
