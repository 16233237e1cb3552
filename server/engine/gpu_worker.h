/* Supervises one OpenCL device. Its own threads make every driver call, so the event loop never blocks on a driver.
 * The device is retired after repeated hardware errors, a driver error or a timeout, and restarted with backoff.
 * Event loop thread only, the callback included. */
#ifndef ASSAY_ENGINE_GPU_WORKER_H
#define ASSAY_ENGINE_GPU_WORKER_H

#include "base/rate_limit.h"
#include "config/settings.h"
#include "engine/cost.h"
#include "engine/miner.h"
#include "engine/task_queue.h"
#include "gpu/kernel_config.h"

/* What one device runs. Computed without calling its driver. A zeroed config runs nothing. */
struct device_config {
	struct kernel_config hash_kernel;
	unsigned hasher_count; /* threads; 0 if the device does not validate */
	size_t max_batch_size; /* per hasher */

	struct kernel_config search_kernel; /* `device` is NULL if the device does not mine */
	struct work_dispatcher *dispatcher; /* if NULL, the search kernel is only built and self-tested */
	unsigned intensity;

	bool restarts; /* after retirement */
	void (*handle_state_change)(void *context, const struct device_status *status);
	void *context;
};

[[nodiscard]] bool device_config_enable_validation(struct device_config *config, const struct gpu_device *device,
						   const struct algorithm *algorithm,
						   const struct device_settings *settings, bool bulk,
						   struct error *error);
[[nodiscard]] bool device_config_enable_mining(struct device_config *config, const struct gpu_device *device,
					       const struct algorithm *algorithm,
					       const struct device_settings *settings, struct error *error);

struct gpu_worker {
	struct device_config config; /* hash_kernel.algorithm is the loaded program */
	struct device_status status; /* the validator updates `batches` and `validated` */
	struct cost_model cost;      /* the validator updates it */

	/* Private. */
	struct gpu_threads *threads; /* cancelled, but not yet joined, while retired */
	struct mailbox *mailbox;
	struct event *watchdog_timer, *restart_timer;
	struct rate_limiter error_limiter;
	double start_time;
	unsigned failure_count;
	bool stopped, switching_program;
	struct hash_task switch_task;
	struct header switch_header;
	struct digest switch_digest;
};

/* Copies `config`, and starts in DEVICE_STARTING. */
struct gpu_worker *gpu_worker_create(struct event_base *base, struct mailbox *mailbox,
				     const struct device_config *config);
void gpu_worker_stop(struct gpu_worker *worker); /* fails its tasks, and posts no further message */

/* Stop the worker and drain the mailbox first. Returns false if a thread is still in the driver after
 * `timeout_seconds`. That thread's state is leaked, and the dispatcher must not be freed. */
bool gpu_worker_free(struct gpu_worker *worker, double timeout_seconds);

bool gpu_worker_is_in_service(const struct gpu_worker *worker); /* neither retired nor stopped */
bool gpu_worker_is_ready(const struct gpu_worker *worker);      /* self-tested, in service and not compiling */

/* Both require a worker that is in service. */
void gpu_worker_add_task(struct gpu_worker *worker, struct hash_task *task);
void gpu_worker_switch_program(struct gpu_worker *worker, const struct algorithm *algorithm); /* asynchronous */

void gpu_worker_report_error(struct gpu_worker *worker, const char *error_message); /* counts a hardware error */
void gpu_worker_get_status(const struct gpu_worker *worker, struct device_status *status);

#endif
