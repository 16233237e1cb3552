/* Samples: the best shares of each address, which outlive their runs as evidence of its work. These are the records of
 * the store's functions for them; sampler.h has the policy. Work is share difficulty. */
#ifndef ASSAY_LEDGER_SAMPLE_H
#define ASSAY_LEDGER_SAMPLE_H

#include "base/bytes.h"
#include "base/script.h"

/* The shares with evidence of one payee in one slice, with no block's window ending among them. Of those whose runs
 * have been deleted, exactly the ones with an actual difficulty of at least 2^level are stored as samples.
 *
 * read_sample_group takes `slice` and `mark`, and sets the payee from an account, leaving `address` empty if that is
 * not stored. It sets the other fields if the group is stored. read_sample_groups visits by descending first_share. */
struct sample_group {
	uint64_t slice;
	uint64_t mark; /* the greatest window_mark.last_share of any block that is below its shares; or 0 */
	char address[ADDRESS_MAX + 1];
	struct script script;
	bool is_plain;

	uint64_t first_share; /* identifies it */
	int level;
	double work, min_difficulty; /* of all of its shares, stored or not */
	double pool_work;            /* of all groups, up to its last share */
	uint32_t max_sample_size;    /* in bytes */
};

typedef void sample_group_fn(void *context, const struct sample_group *group);

/* read_sample reads the first one at or after a share number; `records` is empty if there is none. */
struct share_sample {
	uint64_t number, group_first_share;
	int level;
	struct bytes records; /* a run of one share */
};

struct run_expiry {
	uint64_t first_kept_share; /* the runs before it are beyond the limits; 0 if there is none */
	double pool_work;          /* the greatest of any group */
};

/* write_samples applies it in one transaction. */
struct sample_batch {
	uint64_t first_kept_share;          /* the runs before it are deleted */
	struct sample_group *const *groups; /* each replaces the stored one, and deletes its samples below `level` */
	const struct share_sample *samples;
	size_t group_count, sample_count;
};

#endif
