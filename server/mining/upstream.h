/* What a client of an upstream pool reports, whichever protocol it speaks. Event loop thread only. */
#ifndef ASSAY_MINING_UPSTREAM_H
#define ASSAY_MINING_UPSTREAM_H

#include <string.h>

#include "chain/job.h"

enum { UPSTREAM_EXTRANONCE_MAX = 32 }; /* bytes, for each of extranonce1 and extranonce2 */

/* What the upstream assigned to a connection. The unused bytes of `extranonce1` are zero. */
struct upstream_extranonce {
	uint8_t extranonce1[UPSTREAM_EXTRANONCE_MAX];
	size_t extranonce1_size, extranonce2_size;
};

static inline bool upstream_extranonce_equal(const struct upstream_extranonce *a, const struct upstream_extranonce *b)
{
	return a->extranonce1_size == b->extranonce1_size && a->extranonce2_size == b->extranonce2_size &&
	       memcmp(a->extranonce1, b->extranonce1, sizeof a->extranonce1) == 0;
}

/* The upstream's identity of a job, which a share of that job must be submitted with. */
struct upstream_job {
	size_t upstream_index;      /* counts the upstreams that have been configured, so a reload reuses none */
	unsigned connection_number; /* counts that upstream's connections, from 1 */
	struct upstream_extranonce extranonce;
	double difficulty;          /* the upstream's share difficulty */
	uint32_t version_mask;      /* as negotiated; 0 if the upstream takes no version bits */
	bool accepts_whole_version; /* see struct job_context */
	char job_id[256];           /* V1: as JSON */
	uint32_t job_number;        /* V2 */
};

/* A share for an upstream. It refers to nothing, so it can be kept and sent again. */
struct upstream_share {
	struct upstream_job job;
	uint8_t extranonce2[UPSTREAM_EXTRANONCE_MAX]; /* job.extranonce.extranonce2_size bytes, in coinbase order */
	uint32_t version, ntime, nonce;               /* as in the header */
	uint32_t version_bits;                        /* the rolled part of `version` */
	bool is_block;
};

/* The upstream's response to one share. */
struct upstream_result {
	uint64_t request_id;
	double difficulty;            /* of the share's job */
	const char *rejection_reason; /* NULL if the share was accepted */
	bool is_stale;                /* it was rejected because its job or its difficulty had expired */
};

/* A hook must not free the client. Pointer arguments other than `job` are borrowed. */
struct upstream_hooks {
	void *context;

	/* Takes ownership of one reference to `job`, which may have the same work as an earlier one. The upstream's
	 * extranonce1 is appended to coinb1, followed by zeros for the part of its extranonce2 that exceeds
	 * EXTRANONCE_MAX. So extranonce1_size is 0, and the receiver may divide all of job->extranonce2_size. `job` has
	 * no payee or job context. `is_clean` means that the upstream has declared its earlier jobs stale. */
	void (*handle_job)(void *context, struct job *job, const struct upstream_job *identity, bool is_clean);

	/* The connection that supplied the jobs has closed. */
	void (*handle_disconnect)(void *context);

	void (*handle_share_result)(void *context, const struct upstream_result *result);
};

/* The shares of one upstream since the process started. Those that are in `sent` only have had no response. */
struct upstream_counters {
	uint64_t sent, accepted, rejected;
	uint64_t dropped;     /* never sent, because their connection had closed or was backlogged */
	double accepted_work; /* the sum of the upstream's difficulty over `accepted` */
};

/* One upstream. The strings are borrowed until the event loop runs again. */
struct upstream_status {
	const char *url;           /* contains no secret */
	bool connected;            /* it has accepted the login and sent a job */
	bool is_selected;          /* miners get its jobs while the nodes supply none; true for at most one upstream */
	double difficulty;         /* 0 unless connected */
	const char *error_message; /* the current error, or empty; a connected upstream may be accepting no shares */
	const char *warning_message; /* or empty; it is rejecting many shares, or has not accepted the latest */
	bool accepts_no_shares;      /* the second kind of warning, or the error that it becomes */
	struct upstream_counters counters;
};

#endif
