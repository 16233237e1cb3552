#include "cli/bench_shares.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread_group.h"
#include "chain/job.h"
#include "hashes/scratch.h"

enum { SHARES_PER_BATCH = 64, COINB1_SIZE = 64 };

struct share_bench {
	struct job *job;
	struct payee payee;
	double end_time;
	atomic_uint_least64_t share_count;
};

static void append_random_bytes(struct bytes *bytes, size_t size)
{
	arc4random_buf(bytes_extend(bytes, size), size);
}

static struct job *create_job(const struct algorithm *algorithm)
{
	struct job *job = job_create();

	job->algorithm = algorithm;
	job->extranonce1_size = EXTRANONCE1_SIZE;
	job->extranonce2_size = EXTRANONCE2_SIZE;
	job->has_share_commitment = true;
	job->merkle_branch_length = BENCH_MERKLE_BRANCH_LENGTH;
	arc4random_buf(job->merkle_branch, sizeof job->merkle_branch);
	append_random_bytes(&job->coinb1, COINB1_SIZE);
	append_random_bytes(&job->variants->coinb2_suffix,
			    BENCH_COINBASE_SIZE - job_get_coinbase_size(job, &(struct payee){}));
	return job;
}

static void validate_shares(void *context, size_t thread_index)
{
	struct share_bench *bench = context;
	struct share shares[SHARES_PER_BATCH], *pointers[SHARES_PER_BATCH];
	struct header headers[SHARES_PER_BATCH];
	struct digest digests[SHARES_PER_BATCH];
	struct scratch scratch = {};
	uint32_t share_count = 0;

	for (size_t i = 0; i < SHARES_PER_BATCH; i++) {
		shares[i] = (struct share){.job = bench->job, .payee = &bench->payee, .nonce = (uint32_t)thread_index};
		pointers[i] = &shares[i];
	}
	do {
		for (size_t i = 0; i < SHARES_PER_BATCH; i++)
			store_le32(shares[i].extranonce + EXTRANONCE1_SIZE, share_count++);
		shares_build_headers(headers, pointers, SHARES_PER_BATCH);
		scratch_hash_headers(&scratch, bench->job->algorithm, digests, headers, SHARES_PER_BATCH);
		bench->share_count += SHARES_PER_BATCH;
	} while (get_monotonic_time() < bench->end_time);
	scratch_clear(&scratch);
}

double measure_share_rate(const struct algorithm *algorithm, unsigned thread_count, double seconds)
{
	struct thread_group *threads = thread_group_create("bench", thread_count - 1);
	double start_time = get_monotonic_time();
	struct share_bench bench = {.job = create_job(algorithm), .end_time = start_time + seconds};

	job_bind_payee(bench.job, &bench.payee, COINBASE_MAX, 1);
	thread_group_run(threads, thread_count, validate_shares, &bench);
	double rate = (double)bench.share_count / (get_monotonic_time() - start_time);

	thread_group_free(threads);
	job_unref(bench.job);
	return rate;
}
