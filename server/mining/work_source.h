/* A source of jobs: the operator's nodes, or an upstream pool. The scheduler selects one through struct work_source,
 * and solutions return to it through each job's struct job_context. Event loop thread only. */
#ifndef ASSAY_MINING_WORK_SOURCE_H
#define ASSAY_MINING_WORK_SOURCE_H

#include "chain/job.h"

enum source_type { SOURCE_NONE, SOURCE_NODE, SOURCE_UPSTREAM };

enum source_state {
	SOURCE_READY,
	SOURCE_PENDING,       /* it awaits a reply that it needs before its jobs may be mined */
	SOURCE_UNAVAILABLE,   /* it is unreachable, but its last job may still be valid */
	SOURCE_RECOVERING,    /* its last job is invalid, and a replacement is being proposed */
	SOURCE_INVALID,       /* it has only invalid work */
	SOURCE_MISCONFIGURED, /* it can have no work with these settings */
};

/* An implementation embeds this. `is_active` is true if miners have this source's jobs now. */
struct work_source {
	enum source_type type;

	/* Processes whatever has changed since the last call. */
	enum source_state (*update_state)(struct work_source *source, bool is_active);

	/* Returns a job that has not been broadcast, or NULL if there is nothing new. The caller owns one reference.
	 * Sets *is_clean if the source's earlier jobs are no longer valid. */
	struct job *(*get_job)(struct work_source *source, bool *is_clean, bool is_active);
};

/* A hashed share that meets its job's block target or submit_target. Borrowed for the call. */
struct solution {
	const struct share *share; /* share->result may be a rejection */
	const struct header *header;
	const struct digest *digest;
	bool is_duplicate; /* it has been submitted before */
};

/* What the rest of the pool knows of a job's origin. An implementation embeds this in its own record of the job. */
struct job_context {
	void (*submit_solution)(struct job_context *context, const struct solution *solution);
	void (*count_share)(const struct share *share); /* for each share that is accepted and stored; may be NULL */
	void (*free)(struct job_context *context);
	struct digest submit_target; /* for shares that the source needs besides blocks; zero for none */
	enum source_type source_type;
	bool accepts_whole_version; /* an upstream that negotiates no mask, and leaves miners the bits of BIP323 */
	size_t retained_bytes;      /* memory that the job keeps allocated */

	/* Owned by the job table. */
	struct duplicate_set *duplicates; /* NULL until the job is added */
	double stale_time;                /* monotonic; 0 until the job is stale */
};

static inline struct job_context *job_get_context(const struct job *job)
{
	return job->context;
}

#endif
