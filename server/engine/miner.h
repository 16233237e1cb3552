/* Local mining. The event loop publishes work to a dispatcher. Each miner thread takes nonce ranges from it, runs them
 * on a searcher, verifies the hits on the CPU and submits the solutions.
 *
 * Each published work has a new generation number, from 1. Solutions for an older generation remain valid until the
 * prevhash changes, the work is withdrawn or a miner finds a block. */
#ifndef ASSAY_ENGINE_MINER_H
#define ASSAY_ENGINE_MINER_H

#include <stdatomic.h>

#include "base/mailbox.h"
#include "engine/types.h"
#include "gpu/nonce_scan.h"

/* Event loop thread only. The dispatcher must outlive every miner thread. */
struct work_dispatcher *dispatcher_create(struct mailbox *mailbox, const struct engine_hooks *hooks);
void dispatcher_close(struct work_dispatcher *dispatcher); /* stops posting to the mailbox */
void dispatcher_free(struct work_dispatcher *dispatcher);
void dispatcher_set_work(struct work_dispatcher *dispatcher, const struct work *work); /* see engine_set_work */
void dispatcher_release_nonce(struct work_dispatcher *dispatcher);
void dispatcher_wake_miners(struct work_dispatcher *dispatcher); /* call after changing a struct miner_control */

/* Nonces under one extranonce2, assigned to one miner. */
struct nonce_range {
	uint64_t extranonce;
	uint32_t first, count;
};

/* Thread-safe. Returns 0 while there is no work. */
uint64_t dispatcher_get_generation(const struct work_dispatcher *dispatcher);

/* Thread-safe. Reserves up to `count` nonces. Returns false if `generation` has been replaced, or if its nonces are
 * exhausted, which idles the miners until the next work. */
bool dispatcher_take_range(struct work_dispatcher *dispatcher, struct nonce_range *range, uint64_t generation,
			   const struct work *work, uint32_t count);

/* Written by the thread that started the miner. */
struct miner_control {
	atomic_bool pause, stop;
};

/* A device embeds this struct. Its pointers are borrowed, and its callbacks run on the miner's thread. */
struct miner {
	struct work_dispatcher *dispatcher;
	const struct miner_control *control;
	_Atomic uint64_t *hash_count;
	unsigned intensity; /* duty cycle in percent; 0 means 100 */

	struct searcher *(*create_searcher)(struct miner *miner, const struct work *work, struct error *error);
	void (*report_error)(struct miner *miner, const char *error_message); /* for an incorrect result */

	/* NULL for the CPU, which is trusted. Called before an operation that should take `seconds`; 0 disarms it. */
	void (*set_watchdog)(struct miner *miner, double seconds);
};

/* Mines on the calling thread. Returns true once `control->stop` is set, or false if the searcher fails. */
bool miner_run(struct miner *miner, struct error *error);

/* Returns a searcher that hashes on the calling thread and never fails. */
struct searcher *cpu_searcher_create(const struct algorithm *algorithm, uint32_t version_mask);

/* Low-priority CPU miner threads, which start when first enabled. Event loop thread only. */
struct cpu_miners *cpu_miners_create(struct work_dispatcher *dispatcher, unsigned thread_count);
void cpu_miners_free(struct cpu_miners *miners); /* call cpu_miners_stop first */
void cpu_miners_stop(struct cpu_miners *miners); /* permanent; joins the threads */
void cpu_miners_set_enabled(struct cpu_miners *miners, bool enabled);
void cpu_miners_get_status(const struct cpu_miners *miners, struct device_status *status); /* mining fields */

#endif
