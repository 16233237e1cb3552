#include "chain/job.h"

#include <assert.h>

#include "base/memory.h"
#include "base/target.h"
#include "hashes/sha256d/merkle.h"

enum { HEADER_GROUP_MAX = 64, COMMITTED_COINB1_MAX = 256 };

struct job *job_create(void)
{
	struct job *job = allocate_array(1, sizeof *job);

	job->variant_count = 1;
	return job_ref(job);
}

static void duplicate_bytes(struct bytes *bytes)
{
	struct bytes shared = *bytes;

	*bytes = (struct bytes){};
	bytes_append(bytes, shared.data, shared.size);
}

struct job *job_copy(const struct job *job)
{
	struct job *copy = allocate_array(1, sizeof *copy);

	*copy = *job;
	copy->reference_count = 1;
	duplicate_bytes(&copy->coinb1);
	duplicate_bytes(&copy->commitments);
	for (unsigned i = 0; i < job->variant_count; i++) {
		duplicate_bytes(&copy->variants[i].coinb2_prefix);
		duplicate_bytes(&copy->variants[i].coinb2_suffix);
	}
	return copy;
}

struct job *job_ref(struct job *job)
{
	job->reference_count++;
	return job;
}

void job_unref(struct job *job)
{
	if (!job || --job->reference_count)
		return;
	if (job->free_context)
		job->free_context(job->context);
	bytes_clear(&job->coinb1);
	bytes_clear(&job->commitments);
	for (unsigned i = 0; i < job->variant_count; i++) {
		bytes_clear(&job->variants[i].coinb2_prefix);
		bytes_clear(&job->variants[i].coinb2_suffix);
	}
	free(job);
}

static uint8_t *write_bytes(uint8_t *out, const struct bytes *bytes)
{
	return bytes->size ? mempcpy(out, bytes->data, bytes->size) : out;
}

bool job_has_same_work(const struct job *left, const struct job *right)
{
	return left->algorithm == right->algorithm && left->nbits == right->nbits &&
	       digest_equal(&left->prevhash, &right->prevhash) && bytes_equal(&left->coinb1, &right->coinb1) &&
	       bytes_equal(&left->variants->coinb2_prefix, &right->variants->coinb2_prefix) &&
	       left->merkle_branch_length == right->merkle_branch_length &&
	       memcmp(left->merkle_branch, right->merkle_branch, left->merkle_branch_length * sizeof(struct digest)) ==
		       0;
}

unsigned job_select_variant(const struct job *job, size_t max_coinbase_size)
{
	unsigned index = job->variant_count - 1;

	while (index && job->variants[index].size_limit > max_coinbase_size)
		index--;
	return index;
}

void job_bind_payee(const struct job *job, struct payee *payee, size_t max_coinbase_size, double difficulty)
{
	uint8_t preimage[COMMITTED_COINB1_MAX + SCRIPT_MAX + sizeof difficulty];
	uint64_t difficulty_bits;
	struct digest digest;

	payee->variant_index = job_select_variant(job, max_coinbase_size);
	write_bytes(payee->aux_commitment, &job->commitments);
	if (job->bind_aux_commitment)
		job->bind_aux_commitment(job, payee);
	if (!job->has_share_commitment)
		return;
	assert(job->coinb1.size <= COMMITTED_COINB1_MAX);
	memcpy(&difficulty_bits, &difficulty, sizeof difficulty_bits);
	difficulty_bits = htole64(difficulty_bits);
	uint8_t *end = mempcpy(write_bytes(preimage, &job->coinb1), payee->script.bytes, payee->script.size);

	end = mempcpy(end, &difficulty_bits, sizeof difficulty_bits);
	sha256d(&digest, preimage, (size_t)(end - preimage));
	memcpy(payee->share_commitment, digest.bytes, SHARE_COMMITMENT_SIZE);
}

uint8_t *job_write_coinb2(const struct job *job, uint8_t *out, const struct payee *payee)
{
	const struct coinbase_variant *variant = &job->variants[payee->variant_index];

	if (job->has_share_commitment)
		out = mempcpy(out, payee->share_commitment, SHARE_COMMITMENT_SIZE);
	if (job->commitments.size)
		out = mempcpy(out, payee->aux_commitment, AUXPOW_COMMITMENT_SIZE);
	out = write_bytes(out, &variant->coinb2_prefix);
	if (job->has_payee) {
		*out++ = payee->script.size;
		out = mempcpy(out, payee->script.bytes, payee->script.size);
	}
	return write_bytes(out, &variant->coinb2_suffix);
}

size_t job_get_coinbase_size(const struct job *job, const struct payee *payee)
{
	const struct coinbase_variant *variant = &job->variants[payee->variant_index];

	return job->coinb1.size + job->extranonce1_size + job->extranonce2_size +
	       (job->has_share_commitment ? SHARE_COMMITMENT_SIZE : 0U) +
	       (job->commitments.size ? AUXPOW_COMMITMENT_SIZE : 0U) + variant->coinb2_prefix.size +
	       (job->has_payee ? 1U + payee->script.size : 0) + variant->coinb2_suffix.size;
}

uint8_t *job_write_coinbase(const struct job *job, uint8_t *out, const struct payee *payee, const uint8_t *extranonce)
{
	out = mempcpy(write_bytes(out, &job->coinb1), extranonce, job->extranonce1_size + job->extranonce2_size);
	return job_write_coinb2(job, out, payee);
}

/* The merkle root and the nonce are zero. */
static void init_header(struct header *header, const struct job *job)
{
	*header = (struct header){};
	store_le32(header->bytes + HEADER_VERSION, job->version);
	memcpy(header->bytes + HEADER_PREVHASH, &job->prevhash, sizeof job->prevhash);
	store_le32(header->bytes + HEADER_NTIME, job->ntime);
	store_le32(header->bytes + HEADER_NBITS, job->nbits);
}

const char *share_result_to_string(enum share_result result)
{
	static const char *const texts[] = {
		[SHARE_ACCEPTED] = "Accepted",
		[SHARE_STALE] = "Stale or unknown job",
		[SHARE_DUPLICATE] = "Duplicate share",
		[SHARE_LOW_DIFFICULTY] = "Low difficulty share",
		[SHARE_UNAUTHORIZED] = "Unauthorized worker",
		[SHARE_BAD_NTIME] = "Time out of range",
		[SHARE_BAD_VERSION] = "Version bits outside the mask",
		[SHARE_MALFORMED] = "Malformed share",
		[SHARE_UNSTORED] = "The pool could not store the share",
	};

	return texts[result];
}

/* Builds the headers of the first shares whose coinbases fit in one stack buffer. Returns their count, at least 1. */
static size_t build_header_group(struct header *headers, struct share *const *shares, size_t count)
{
	uint8_t coinbases[4 * COINBASE_MAX], *cursor = coinbases;
	struct merkle_leaf leaves[HEADER_GROUP_MAX];
	struct digest roots[HEADER_GROUP_MAX];
	const struct digest *next_root = roots;
	size_t group_size = 0, leaf_count = 0;

	do {
		const struct share *share = shares[group_size++];

		if (share->merkle_root)
			continue;
		uint8_t *end = job_write_coinbase(share->job, cursor, share->payee, share->extranonce);

		leaves[leaf_count++] = (struct merkle_leaf){cursor, (size_t)(end - cursor), share->job->merkle_branch,
							    share->job->merkle_branch_length};
		cursor = end;
	} while (group_size < count && group_size < HEADER_GROUP_MAX &&
		 cursor <= coinbases + sizeof coinbases - COINBASE_MAX);
	if (leaf_count)
		merkle_compute_roots(roots, leaves, leaf_count);
	for (size_t i = 0; i < group_size; i++) {
		init_header(&headers[i], shares[i]->job);
		store_le32(headers[i].bytes + HEADER_VERSION, shares[i]->version);
		memcpy(headers[i].bytes + HEADER_MERKLE_ROOT,
		       shares[i]->merkle_root ? shares[i]->merkle_root : next_root++, sizeof *roots);
		store_le32(headers[i].bytes + HEADER_NTIME, shares[i]->ntime);
		store_le32(headers[i].bytes + HEADER_NONCE, shares[i]->nonce);
	}
	return group_size;
}

void shares_build_headers(struct header *headers, struct share *const *shares, size_t count)
{
	for (size_t built_count = 0; built_count < count;)
		built_count += build_header_group(headers + built_count, shares + built_count, count - built_count);
}

void work_init(struct work *work, const struct job *job, const struct payee *payee, const uint8_t *extranonce1,
	       double difficulty)
{
	uint8_t extranonce[EXTRANONCE_MAX] = {};

	work->algorithm = job->algorithm;
	work->serial = job->serial;
	work->difficulty = difficulty;
	work->block_target = job->block_target;
	work->target = target_from_difficulty(difficulty, job->algorithm->share_scale);
	if (meets_target(&work->target, &job->block_target))
		work->target = job->block_target;
	work->version_mask = job->version_mask;
	init_header(&work->header, job);

	work->extranonce_offset = job->coinb1.size;
	work->extranonce1_size = job->extranonce1_size;
	work->extranonce2_size = job->extranonce2_size;
	memcpy(extranonce, extranonce1, job->extranonce1_size);
	work->coinbase_size = (size_t)(job_write_coinbase(job, work->coinbase, payee, extranonce) - work->coinbase);
	work->merkle_branch_length = job->merkle_branch_length;
	memcpy(work->merkle_branch, job->merkle_branch, sizeof work->merkle_branch);
}

void work_build_header(struct work *work, struct header *header, uint8_t extranonce[EXTRANONCE_MAX],
		       uint64_t extranonce2)
{
	uint8_t *coinbase_extranonce = work->coinbase + work->extranonce_offset;
	struct merkle_leaf leaf = {work->coinbase, work->coinbase_size, work->merkle_branch,
				   work->merkle_branch_length};
	struct digest root;

	for (size_t i = 0; i < work->extranonce2_size; i++, extranonce2 >>= 8)
		coinbase_extranonce[work->extranonce1_size + i] = (uint8_t)extranonce2;
	memset(extranonce, 0, EXTRANONCE_MAX);
	memcpy(extranonce, coinbase_extranonce, work->extranonce1_size + work->extranonce2_size);
	merkle_compute_roots(&root, &leaf, 1);
	*header = work->header;
	memcpy(header->bytes + HEADER_MERKLE_ROOT, &root, sizeof root);
}
