/* Jobs, and the two types that derive block headers from a job: a submitted share, and work for a local miner.
 *
 *   coinbase    = coinb1 || extranonce1 || extranonce2 || coinb2        (serialized without its witness)
 *   coinb2      = [share commitment] || [AuxPoW commitment] ||
 *                 coinb2_prefix || [script length || payee script] || coinb2_suffix
 *   merkle root = sha256d(coinbase), then sha256d(root || entry) for each entry of merkle_branch
 *   header      = version || prevhash || merkle root || ntime || nbits || nonce
 *
 * The share commitment binds a miner's work to its payee and difficulty before it is hashed, so that neither the miner
 * nor the operator can relabel a share. It is the first SHARE_COMMITMENT_SIZE bytes of
 * sha256d(coinb1 || payee script || difficulty), with the difficulty as a little-endian IEEE 754 double.
 *
 * Byte order: integers are in host order here and little-endian in a header. A struct digest is in header order, least
 * significant byte first; RPC text reverses all 32 bytes, and the prevhash of mining.notify reverses each 4-byte word.
 * Sizes are in bytes. Difficulties are share difficulties, scaled by the algorithm's share_scale.
 *
 * A job is immutable once published. Jobs and shares belong to the event loop thread; other threads get a struct work.
 */
#ifndef ASSAY_CHAIN_JOB_H
#define ASSAY_CHAIN_JOB_H

#include "base/bytes.h"
#include "base/script.h"
#include "hashes/algorithm.h"

enum {
	MERKLE_BRANCH_MAX = 32,
	COINBASE_MAX = 16384,
	EXTRANONCE1_SIZE = 5, /* in jobs built from a template; an upstream's job may have smaller extranonces */
	EXTRANONCE2_SIZE = 8,
	EXTRANONCE_MAX = 16, /* extranonce1_size + extranonce2_size */
	AUXPOW_COMMITMENT_SIZE = 44,
	SHARE_COMMITMENT_SIZE = 8,
	COINBASE_VARIANTS_MAX = 6,
};

/* The parts of coinb2 that differ between miners. */
struct payee {
	struct script script;
	struct aux_login *aux_login; /* borrowed; its addresses on the auxiliary chains, or NULL */
	const char *address; /* borrowed; the address of `script`. May be NULL if the payee only builds a coinbase. */

	/* For one job; see job_bind_payee. */
	unsigned variant_index;
	uint8_t share_commitment[SHARE_COMMITMENT_SIZE], aux_commitment[AUXPOW_COMMITMENT_SIZE];
};

/* One set of outputs. Firmware limits the size of a coinbase, so a job has a larger variant for firmware that accepts
 * more, if that pays more members. */
struct coinbase_variant {
	size_t size_limit;          /* it is for miners that accept this many bytes */
	struct bytes coinb2_prefix; /* with job.has_payee, it ends with the amount of the payee's output */
	struct bytes coinb2_suffix; /* the remaining outputs, the lock time and any payload */
};

struct job {
	unsigned reference_count;
	uint32_t serial; /* increments for each published job, from a random initial value */
	const struct algorithm *algorithm;

	uint32_t version, version_mask; /* version_mask has the bits that a miner may roll; version has none of them */
	struct digest prevhash;         /* the parent block's ID, in header order */
	uint32_t nbits;                 /* the parent chain's target in compact form, such as 0x1d00ffff */
	uint32_t ntime, min_ntime, max_ntime; /* Unix seconds; the range is inclusive */
	struct digest block_target;           /* the highest target of any chain that the job mines */

	struct bytes coinb1; /* from the transaction version up to extranonce1, inside the input script */
	size_t extranonce1_size, extranonce2_size;
	struct bytes commitments; /* AUXPOW_COMMITMENT_SIZE bytes; empty without merged mining */
	void (*bind_aux_commitment)(const struct job *job, struct payee *payee); /* may give a payee its own; or NULL */
	struct coinbase_variant variants[COINBASE_VARIANTS_MAX];                 /* by ascending size_limit */
	unsigned variant_count;
	bool has_payee, has_share_commitment; /* whether coinb2 has each; an upstream's job has neither */

	struct digest merkle_branch[MERKLE_BRANCH_MAX]; /* the coinbase's siblings, from the leaves upward */
	size_t merkle_branch_length;

	/* If not 0, the job's source needs every share of this difficulty, so no miner is assigned a higher one. */
	double max_difficulty;

	/* The work source's data. The last job_unref calls free_context, if it is set. */
	void *context;
	void (*free_context)(void *context);
};

struct job *job_create(void);                /* empty, with one variant; the caller owns one reference */
struct job *job_copy(const struct job *job); /* a deep copy with one reference; `job` must have no context */
struct job *job_ref(struct job *job);
void job_unref(struct job *job); /* `job` may be NULL */

/* Returns true if the jobs give the same headers for the same extranonce, version and ntime. */
bool job_has_same_work(const struct job *left, const struct job *right);

/* Returns the largest variant that max_coinbase_size allows, or the smallest if it allows none. */
unsigned job_select_variant(const struct job *job, size_t max_coinbase_size);

/* Sets payee->variant_index and its commitments for a miner of `job` at `difficulty`. */
void job_bind_payee(const struct job *job, struct payee *payee, size_t max_coinbase_size, double difficulty);

/* The write functions store at most COINBASE_MAX bytes, and return their end. `payee` must be bound to `job`, and
 * `extranonce` is extranonce1 || extranonce2. */
uint8_t *job_write_coinb2(const struct job *job, uint8_t *out, const struct payee *payee);
size_t job_get_coinbase_size(const struct job *job, const struct payee *payee);
uint8_t *job_write_coinbase(const struct job *job, uint8_t *out, const struct payee *payee, const uint8_t *extranonce);

enum share_result {
	SHARE_ACCEPTED,
	SHARE_STALE, /* the job is expired or unknown */
	SHARE_DUPLICATE,
	SHARE_LOW_DIFFICULTY, /* the digest is above the share target */
	SHARE_UNAUTHORIZED,   /* the worker name is not authorized on this connection */
	SHARE_BAD_NTIME,      /* outside [min_ntime, max_ntime] */
	SHARE_BAD_VERSION,    /* a rolled bit is outside the version mask */
	SHARE_MALFORMED,
	SHARE_UNSTORED, /* valid, but the ledger write failed */
};

/* Returns the Stratum error string, which is static and needs no JSON escaping. */
const char *share_result_to_string(enum share_result result);

struct worker;

/* A submitted solution to a job. The submitter allocates it and sets every member but `next` and `has_new_work`. */
struct share {
	struct share *next;

	/* The submitter holds references to `job` and `worker` until the result is delivered. A share with a NULL `job`
	 * is not hashed: it keeps its initial `result`, and is queued only so that replies stay in submission order. */
	struct job *job;
	struct worker *worker;              /* receives the credit; may be NULL if `job` is */
	const struct payee *payee;          /* the one with which `job` was sent */
	uint8_t extranonce[EXTRANONCE_MAX]; /* extranonce1 || extranonce2, in coinbase order */
	const struct digest *merkle_root;   /* the one that those give, if the submitter knows it; or NULL */

	/* A share that meets `difficulty` is credited with it. One that meets only `min_difficulty` is accepted with
	 * negligible credit: its hashes are already paid for by the chance that they had to meet `difficulty`.
	 */
	double difficulty, min_difficulty;
	uint32_t version, ntime, nonce; /* the header's values; `version` includes the rolled bits */

	/* Initially SHARE_ACCEPTED, or a rejection that the submitter has already determined. The share is hashed in
	 * both cases, because a rejected share can still be a valid block. */
	enum share_result result;
	bool has_new_work; /* set by validation, for any `result`: it meets `min_difficulty` and is not a duplicate */
};

/* A FIFO list of shares, which it does not own. It points into itself, so initialize it in place. */
struct share_list {
	struct share *first, **end;
	size_t count;
};

static inline void share_list_init(struct share_list *list)
{
	*list = (struct share_list){.end = &list->first};
}

static inline void share_list_append(struct share_list *list, struct share *share)
{
	share->next = nullptr;
	*list->end = share;
	list->end = &share->next;
	list->count++;
}

/* Builds headers[i] for each shares[i], whose job must not be NULL. Merkle roots are computed across SIMD lanes. */
void shares_build_headers(struct header *headers, struct share *const *shares, size_t count);

/* A job bound to one payee and extranonce1. It references no job, so it can be copied to another thread. */
struct work {
	const struct algorithm *algorithm;
	uint32_t serial; /* job.serial, unless the caller replaces it; returned in each struct found_nonce */
	double difficulty;
	struct digest target, block_target; /* `target` is the higher of the share target and block_target */
	uint32_t version_mask;
	struct header header; /* with a zero merkle root and nonce */

	size_t extranonce_offset, extranonce1_size, extranonce2_size; /* the offset is into `coinbase` */
	struct digest merkle_branch[MERKLE_BRANCH_MAX];
	size_t merkle_branch_length, coinbase_size;
	uint8_t coinbase[COINBASE_MAX];
};

void work_init(struct work *work, const struct job *job, const struct payee *payee, const uint8_t *extranonce1,
	       double difficulty);

/* Stores `extranonce2` in work->coinbase, little-endian and truncated to extranonce2_size. Outputs the resulting
 * `header`, with a zero nonce, and `extranonce`, which is extranonce1 || extranonce2 padded with zeros. */
void work_build_header(struct work *work, struct header *header, uint8_t extranonce[EXTRANONCE_MAX],
		       uint64_t extranonce2);

#endif
