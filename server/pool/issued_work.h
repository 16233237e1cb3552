/* Remembers which ntimes miners have had for each piece of an upstream's work, so that work that is issued again gets a
 * later one. No I/O.
 *
 * The memory is fixed, and nothing expires: pieces of work that share a slot share its lower bound on ntime. That can
 * only make an ntime later than necessary, and rarely does, since a pool's ntime advances with the clock. */
#ifndef ASSAY_POOL_ISSUED_WORK_H
#define ASSAY_POOL_ISSUED_WORK_H

#include "chain/job.h"

enum { ISSUED_WORK_SLOT_COUNT = 4096 };

/* Initialize it with zeros. */
struct issued_work {
	struct issued_work_slot {
		uint32_t fingerprint; /* of the work that was issued last */
		uint64_t next_ntime;  /* above every ntime issued for work of this slot */
	} slots[ISSUED_WORK_SLOT_COUNT];
};

/* Raises job->ntime, if necessary, above every ntime that was reserved for the same work, and reserves `ntime_count`
 * values from there. Returns false if that would exceed job->max_ntime. `job` must have no payee. */
[[nodiscard]] bool issued_work_reserve_ntimes(struct issued_work *issued, struct job *job, uint32_t ntime_count);

#endif
