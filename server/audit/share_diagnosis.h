/* Rebuilds the header of a Stratum V1 share. For one that misses its target, it tries the mistakes that miners and
 * pools make, and names the one with which the share would be valid. Not thread-safe. */
#ifndef ASSAY_AUDIT_SHARE_DIAGNOSIS_H
#define ASSAY_AUDIT_SHARE_DIAGNOSIS_H

#include "chain/job.h"
#include "hashes/scratch.h"

enum { SUBMITTED_EXTRANONCE_MAX = 64 };

/* Integers are in host order. */
struct submitted_share {
	const struct job *job; /* as notify_parse_job returns it */
	uint8_t extranonce[SUBMITTED_EXTRANONCE_MAX];
	size_t extranonce1_size, extranonce2_size;
	uint32_t version_bits, version_mask, ntime, nonce;
	double difficulty;
};

/* Initialize it with zeros, and clear `scratch` afterwards. */
struct share_diagnoser {
	struct scratch scratch;
	unsigned slow_search_count;
	const struct algorithm *last_algorithm; /* that explained a share */
};

struct digest hash_submitted_share(struct share_diagnoser *diagnoser, const struct submitted_share *share);

/* `digest` is the share's. Returns false if no cause fits. The text of `cause` needs no JSON escaping. */
bool diagnose_share(struct share_diagnoser *diagnoser, struct error *cause, const struct submitted_share *share,
		    const struct digest *digest);

#endif
