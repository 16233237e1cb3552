/* Validates batches of headers and searches nonces, on the devices that the settings select.
 *
 * A GPU's results are checked: each batch includes a known answer, and the CPU rehashes every rejected share, block
 * and search hit. A device that miscomputes, hangs or fails is retired and restarted later, and the CPU takes its work.
 *
 * Event loop thread only, callbacks included. No function blocks on a device unless its comment says so. */
#ifndef ASSAY_ENGINE_ENGINE_H
#define ASSAY_ENGINE_ENGINE_H

#include "config/settings.h"
#include "engine/types.h"

struct event_base;

/* For DEVICE_AUTO the engine forks once to detect a GPU. Call this before starting threads, so that it forks then. */
void engine_probe_devices(const struct device_settings *validator, const struct device_settings *workers);

/* Returns NULL if a selected device is missing. Kernels are built, tested and tuned in the background.
 * Copies the settings and hooks. `workers->kind` may be DEVICE_NONE. Batches and work may use another program of
 * `algorithm`. */
struct engine *engine_create(struct event_base *base, const struct algorithm *algorithm,
			     const struct device_settings *validator, const struct device_settings *workers,
			     const struct engine_hooks *hooks, struct error *error);

/* Completes every pending batch, calling its `done`, and waits about 2 seconds for drivers. `engine` may be NULL. */
void engine_free(struct engine *engine);

/* Creates an engine that only validates, for throughput. Batches may have any size, and `share_targets` may be NULL.
 * An explicitly selected device gets every batch from the start. A retired device is not restarted. */
struct engine *engine_create_bulk(struct event_base *base, const struct algorithm *algorithm,
				  const struct device_settings *validator, struct error *error);
size_t engine_get_bulk_batch_size(const struct engine *engine); /* three batches of this size saturate every device */

/* Returns true if the batch was hashed inline; `done` is then not called. Otherwise `done` is called later.
 * Batches may complete out of order. */
bool engine_hash_batch(struct engine *engine, struct hash_batch *batch);

/* Replaces the workers' work with a copy of `work`; NULL idles them. They never hash a header twice.
 * After a solution that meets `block_target` they idle until the next call, which bounds the load on regtest. */
void engine_set_work(struct engine *engine, const struct work *work);
void engine_release_nonce(struct engine *engine); /* call once for each call of the `found` hook */

/* Device 0 is the CPU. */
size_t engine_get_device_count(const struct engine *engine);
void engine_get_device_status(struct engine *engine, struct device_status *status, size_t index);

void engine_wait_for_devices(struct engine *engine); /* runs the event loop until no device is DEVICE_STARTING */

/* Builds and self-tests every selected device, and blocks until all have finished. Calls `report` for each, with a
 * NULL `error_message` if it passed. Returns false if a selected device is missing. */
bool engine_self_test(const struct algorithm *algorithm, const struct device_settings *validator,
		      const struct device_settings *workers,
		      void (*report)(void *context, const struct device_status *device, const char *error_message),
		      void *context, struct error *error);

#endif
