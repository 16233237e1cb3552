#include "audit/share_checker.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <strings.h>
#include <sys/param.h>

#include "audit/difficulty_cache.h"
#include "audit/fingerprint_set.h"
#include "audit/json_fields.h"
#include "base/memory.h"
#include "base/target.h"
#include "base/thread_group.h"
#include "hashes/scratch.h"
#include "hashes/sha256d/merkle.h"

enum { GROUP_SIZE = 64, PENDING_JOBS_MAX = 4096 };

static const uint8_t auxpow_magic[] = {0xfa, 0xbe, 'm', 'm'};

struct checked_share {
	struct audit_line line;
	uint64_t line_number;
	const struct job *job;

	/* Set by a checking thread. */
	const char *fault; /* static; nullptr if the share is valid */
	struct audited_payee *payee;
	int64_t slice;
	double difficulty, actual_difficulty;
	uint32_t ntime;
	struct digest_fingerprint fingerprint;
};

struct checker_thread {
	struct scratch scratch;
	struct difficulty_cache difficulties;

	/* Consecutive shares usually have the same commitment. */
	const struct job *bound_job;
	struct audited_payee *bound_payee;
	double bound_difficulty;
	struct payee payee;

	/* For the well-formed shares of one group. */
	size_t count;
	struct checked_share *shares[GROUP_SIZE];
	struct header headers[GROUP_SIZE];
	struct merkle_leaf leaves[GROUP_SIZE];
	uint8_t coinbases[GROUP_SIZE * COINBASE_MAX];
};

struct share_checker {
	struct audit *audit;
	struct thread_group *group;
	struct checker_thread *threads;
	unsigned thread_count;
	struct fingerprint_set *fingerprints;

	struct job *jobs[PENDING_JOBS_MAX]; /* of the pending shares; the last is the current one */
	size_t job_count;
	struct checked_share *shares;
	size_t share_count, share_capacity;
	atomic_size_t next_index;
};

struct share_checker *share_checker_create(struct audit *audit, struct thread_group *threads, unsigned thread_count)
{
	struct share_checker *checker = allocate_array(1, sizeof *checker);

	checker->audit = audit;
	checker->group = threads;
	checker->threads = allocate_array(thread_count, sizeof *checker->threads);
	checker->thread_count = thread_count;
	checker->fingerprints = fingerprint_set_create();
	return checker;
}

void share_checker_free(struct share_checker *checker)
{
	while (checker->job_count)
		job_unref(checker->jobs[--checker->job_count]);
	for (size_t i = 0; i < checker->thread_count; i++)
		scratch_clear(&checker->threads[i].scratch);
	fingerprint_set_free(checker->fingerprints);
	free(checker->threads);
	free(checker->shares);
	free(checker);
}

void share_checker_set_job(struct share_checker *checker, struct job *job)
{
	checker->jobs[checker->job_count++] = job;
	if (checker->job_count == PENDING_JOBS_MAX)
		share_checker_flush(checker);
}

void share_checker_add(struct share_checker *checker, struct audit_line line, uint64_t line_number)
{
	RESERVE_ARRAY(checker->shares, checker->share_capacity, checker->share_count + 1);
	struct checked_share *share = &checker->shares[checker->share_count++];

	share->line = line;
	share->line_number = line_number;
	share->job = checker->job_count ? checker->jobs[checker->job_count - 1] : nullptr;
}

/* On the checking threads */

enum {
	KEY_TYPE,
	KEY_NUMBER,
	KEY_SLICE,
	KEY_ADDRESS,
	KEY_PLAIN,
	KEY_DIFFICULTY,
	KEY_EXTRANONCE,
	KEY_AUX,
	KEY_HEADER,
	KEY_COUNT
};

static struct audited_payee *find_payee(const struct audit *audit, const struct checker_thread *thread,
					const struct json_field *fields)
{
	struct audited_payee *previous = thread->bound_payee;
	bool is_plain = json_field_equals(&fields[KEY_PLAIN], "true");
	char address[ADDRESS_MAX + 1];

	if (!json_field_get_text(&fields[KEY_ADDRESS], address, sizeof address))
		return nullptr;
	if (previous && previous->is_plain == is_plain && strcmp(previous->address, address) == 0)
		return previous;
	return string_map_find(&audit->payees[is_plain], address);
}

static void bind_payee(struct checker_thread *thread, const struct checked_share *share)
{
	if (thread->bound_job == share->job && thread->bound_payee == share->payee &&
	    thread->bound_difficulty == share->difficulty)
		return;
	thread->bound_job = share->job;
	thread->bound_payee = share->payee;
	thread->bound_difficulty = share->difficulty;
	thread->payee.script = share->payee->script;
	job_bind_payee(share->job, &thread->payee, COINBASE_MAX, share->difficulty);
}

/* The magic bytes decide whether the input script ends with an AuxPoW commitment, so that a coinbase has only one
 * position for the share commitment. */
static bool insert_aux_commitment(uint8_t *coinbase, const struct job *job, const struct json_field *field)
{
	bool is_merged = job->commitments.size;
	uint8_t *script_end =
		coinbase + job->coinb1.size + job->extranonce2_size + SHARE_COMMITMENT_SIZE + job->commitments.size;
	uint8_t *commitment = script_end - AUXPOW_COMMITMENT_SIZE;

	return (!is_merged || json_field_get_hex(field, commitment, AUXPOW_COMMITMENT_SIZE)) &&
	       (memcmp(commitment, auxpow_magic, sizeof auxpow_magic) == 0) == is_merged;
}

/* Appends the share to the thread's group. Returns its fault, or nullptr. */
static const char *rebuild_share(const struct audit *audit, struct checker_thread *thread, struct checked_share *share)
{
	static const char *const keys[KEY_COUNT] = {"type",       "number",     "slice",          "address", "plain",
						    "difficulty", "extranonce", "aux_commitment", "header"};
	struct json_field fields[KEY_COUNT];
	const struct job *job = share->job;
	const char *cursor = share->line.text;
	uint8_t extranonce[EXTRANONCE_MAX];
	int64_t number;

	if (!job)
		return "no job line precedes the share";
	if (json_scan_fields(fields, keys, KEY_COUNT, &cursor, share->line.end) != JSON_SCANNED ||
	    json_skip_space(cursor, share->line.end) != share->line.end ||
	    !json_field_get_hex(&fields[KEY_EXTRANONCE], extranonce, job->extranonce2_size) ||
	    !json_field_get_hex(&fields[KEY_HEADER], &thread->headers[thread->count], sizeof(struct header)))
		return "the share is malformed";
	if (!json_field_get_integer(&fields[KEY_NUMBER], &number, 1, audit->last_share) ||
	    !json_field_get_integer(&fields[KEY_SLICE], &share->slice, MAX(audit->first_slice, 1), INT64_MAX))
		return "the share's number or slice is outside the window";
	share->difficulty =
		parse_difficulty(&thread->difficulties, fields[KEY_DIFFICULTY].text, fields[KEY_DIFFICULTY].size);
	if (share->difficulty <= 0)
		return "the share's difficulty is not a number above 0";
	share->payee = find_payee(audit, thread, fields);
	if (!share->payee)
		return "the share's address has no payee line";
	const struct merkle_leaf *previous = thread->count ? &thread->leaves[thread->count - 1] : nullptr;
	uint8_t *coinbase = previous ? (uint8_t *)previous->coinbase + previous->coinbase_size : thread->coinbases;

	bind_payee(thread, share);
	const uint8_t *end = job_write_coinbase(job, coinbase, &thread->payee, extranonce);

	if (!insert_aux_commitment(coinbase, job, &fields[KEY_AUX]))
		return "the share's AuxPoW commitment is malformed";
	thread->leaves[thread->count] =
		(struct merkle_leaf){coinbase, (size_t)(end - coinbase), job->merkle_branch, job->merkle_branch_length};
	thread->shares[thread->count++] = share;
	return nullptr;
}

static void hash_group(struct checker_thread *thread)
{
	struct digest roots[GROUP_SIZE], digests[GROUP_SIZE];

	merkle_compute_roots(roots, thread->leaves, thread->count);
	for (size_t start = 0, end = 0; start < thread->count; start = end) {
		const struct algorithm *algorithm = thread->shares[start]->job->algorithm;

		while (end < thread->count && thread->shares[end]->job->algorithm == algorithm)
			end++;
		scratch_hash_headers(&thread->scratch, algorithm, digests + start, thread->headers + start,
				     end - start);
	}
	for (size_t i = 0; i < thread->count; i++) {
		struct checked_share *share = thread->shares[i];
		const uint8_t *header = thread->headers[i].bytes;

		share->actual_difficulty = target_to_difficulty(&digests[i], share->job->algorithm->share_scale);
		share->fingerprint = get_fingerprint(&digests[i]);
		share->ntime = load_le32(header + HEADER_NTIME);
		if (memcmp(header + HEADER_MERKLE_ROOT, &roots[i], sizeof roots[i]) != 0)
			share->fault = "the share's header does not commit to this address, difficulty and coinbase";
		else if (share->actual_difficulty < share->difficulty)
			share->fault = "the share's hash does not meet its difficulty";
	}
}

static void run_checker_thread(void *context, size_t thread_index)
{
	struct share_checker *checker = context;
	struct checker_thread *thread = &checker->threads[thread_index];

	thread->bound_job = nullptr; /* it may have been freed, and its memory reused */
	for (size_t start; (start = atomic_fetch_add(&checker->next_index, GROUP_SIZE)) < checker->share_count;) {
		thread->count = 0;
		for (size_t i = start; i < MIN(start + GROUP_SIZE, checker->share_count); i++)
			checker->shares[i].fault = rebuild_share(checker->audit, thread, &checker->shares[i]);
		hash_group(thread);
	}
}

/* On the calling thread */

static void credit_share(struct audit *audit, const struct checked_share *share, double min_difficulty)
{
	struct audited_payee *payee = share->payee;
	size_t move_index = 0;

	while (move_index < payee->move_count && payee->moves[move_index]->last_slice < share->slice)
		move_index++;
	struct audited_member *member =
		move_index < payee->move_count ? payee->moves[move_index]->recipient : payee->member;

	if (share->actual_difficulty < member->threshold)
		return;
	/* It stands for all shares of its difficulty, by the inverse of their chance of reaching the threshold. */
	double expected_difficulty = MAX(share->difficulty, min_difficulty);
	double fraction = share->slice == audit->first_slice ? audit->first_slice_fraction : 1;
	work_units work =
		difficulty_to_units(fraction * share->difficulty * MAX(1, member->threshold / expected_difficulty));

	member->proven_work += work;
	member->first_ntime = member->share_count++ ? MIN(member->first_ntime, share->ntime) : share->ntime;
	member->last_ntime = MAX(member->last_ntime, share->ntime);
	if (payee->is_plain && !script_equal(&payee->script, &audit->default_script) &&
	    (audit->default_script.size || strcasecmp(payee->address, audit->default_address) != 0))
		payee->redirected_work += work;
}

void share_checker_flush(struct share_checker *checker)
{
	if (!checker->audit->algorithm)
		return;
	double scale = checker->audit->algorithm->share_scale;
	struct digest max_target = target_from_difficulty(0x1p-64, scale);
	double min_difficulty = target_to_difficulty(&max_target, scale); /* which every hash meets */

	checker->next_index = 0;
	thread_group_run(checker->group, MIN(checker->thread_count, howmany(checker->share_count, GROUP_SIZE)),
			 run_checker_thread, checker);
	for (size_t i = 0; i < checker->share_count; i++) {
		struct checked_share *share = &checker->shares[i];

		if (i + FINGERPRINT_PREFETCH_DISTANCE < checker->share_count &&
		    !share[FINGERPRINT_PREFETCH_DISTANCE].fault)
			fingerprint_set_prefetch(checker->fingerprints,
						 share[FINGERPRINT_PREFETCH_DISTANCE].fingerprint);
		if (!share->fault && !fingerprint_set_add(checker->fingerprints, share->fingerprint))
			share->fault = "the share repeats an earlier one";
		if (share->fault)
			audit_add_failure(checker->audit, "line %" PRIu64 ": %s", share->line_number, share->fault);
		else
			credit_share(checker->audit, share, min_difficulty);
	}
	checker->share_count = 0;
	for (; checker->job_count > 1; checker->job_count--) {
		job_unref(checker->jobs[checker->job_count - 2]);
		checker->jobs[checker->job_count - 2] = checker->jobs[checker->job_count - 1];
	}
}
