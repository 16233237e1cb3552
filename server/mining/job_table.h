/* The jobs that were broadcast recently, by serial, and the shares that each has received.
 * A stale job stays for STALE_JOB_SECONDS, because a late share may still be a block. Event loop thread only. */
#ifndef ASSAY_MINING_JOB_TABLE_H
#define ASSAY_MINING_JOB_TABLE_H

#include "mining/work_source.h"

enum {
	JOB_TABLE_CAPACITY = 128,
	JOB_TABLE_BYTES_MAX = 512 << 20, /* the sum of retained_bytes */
	JOB_TABLE_SHARES_MAX = 1 << 22,
	STALE_JOB_SECONDS = 120,
	JOB_RENEWAL_SHARES = 1 << 18, /* job_needs_renewal() returns true at this share count */
	JOB_SHARES_MAX = 1 << 20,     /* job_is_full() returns true at this share count */
};

struct job_table *job_table_create(void);
void job_table_free(struct job_table *table); /* `table` may be NULL */

void job_set_context(struct job *job, struct job_context *context); /* `job` takes ownership of `context` */

/* Assigns job->serial and adds a reference. Evicts the oldest jobs while a limit is exceeded. `job` needs a context. */
void job_table_add(struct job_table *table, struct job *job);
void job_table_mark_all_stale(struct job_table *table);
void job_table_evict_expired(struct job_table *table);

/* The results are borrowed, or NULL. */
struct job *job_table_find(const struct job_table *table, uint32_t serial);
struct job *job_table_get_current(const struct job_table *table); /* the newest job, unless it is stale */

bool job_was_broadcast(const struct job *job); /* by job_table_add; the functions below require it */
bool job_needs_renewal(const struct job *job);
bool job_is_full(const struct job *job);
bool job_is_stale(const struct job *job); /* a full job is stale too */

/* Records a share by its digest, which is the same for every encoding of the share. Returns false for a duplicate.
 * Prefetch a whole batch first, so that its cache misses overlap. */
bool job_record_share(const struct job *job, const struct digest *digest);
void job_prefetch_share(const struct job *job, const struct digest *digest);

#endif
