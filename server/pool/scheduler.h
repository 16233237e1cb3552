/* Selects the work source that miners get jobs from, and broadcasts its jobs. Event loop thread only.
 *
 * The nodes are preferred. While they are unreachable their last job stays in use, since a block found on it is
 * spooled for them, until the upstream takes over or limits.no_work_seconds passes. Then, or when the nodes' work is
 * invalid and there is no upstream, miners are disconnected so that they use their backup pools. */
#ifndef ASSAY_POOL_SCHEDULER_H
#define ASSAY_POOL_SCHEDULER_H

#include "mining/channel.h"
#include "mining/work_source.h"

/* The pointers must outlive the scheduler. */
struct scheduler_params {
	struct work_source *nodes;
	struct work_source *upstream; /* or NULL */
	struct job_table *jobs;
	struct channel_manager *channels;

	/* Returns false while some miner's payee is unknown, so that the nodes' jobs cannot be used yet. */
	bool (*verify_payees)(void *context);
	void *context;
};

struct scheduler *scheduler_create(const struct scheduler_params *params);
void scheduler_free(struct scheduler *scheduler); /* `scheduler` may be NULL */

void scheduler_set_upstream(struct scheduler *scheduler, struct work_source *upstream); /* if it has none */

/* Call it after any source has changed, and at least once a second. */
void scheduler_update(struct scheduler *scheduler, const struct settings *settings);

enum source_type scheduler_get_source_type(const struct scheduler *scheduler);
double scheduler_get_job_time(const struct scheduler *scheduler); /* seconds since 1970; 0 before the first job */

#endif
