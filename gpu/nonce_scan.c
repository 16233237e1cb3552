#include "gpu/nonce_scan.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/memory.h"

enum {
	MEAN_HITS_PER_SCAN_MAX = 24, /* leaves a margin for variance below HITS_MAX */
	EXPECTED_HITS_MIN = 16,      /* at this mean, the probability of no hit is 1e-7 */
};

struct single_scan_source {
	struct scan_source source;
	struct searcher *searcher;
	uint32_t version_mask;
	bool started;
};

static bool get_single_scan(struct scan_source *source, struct nonce_scan *scan)
{
	struct single_scan_source *single = CONTAINER_OF(source, struct single_scan_source, source);

	if (single->started)
		return false;
	scan->search = (struct search){.version_mask = single->version_mask};
	arc4random_buf(&scan->search.header, sizeof scan->search.header);
	scan->first = 0;
	scan->count = single->searcher->nonce_count;
	return single->started = true;
}

static void complete_single_scan(struct scan_source *source, const struct nonce_scan *scan)
{
	struct searcher *searcher = CONTAINER_OF(source, struct single_scan_source, source)->searcher;

	searcher->hash_count = fmax((double)scan->hash_count, 1);
	searcher->seconds = fmax(scan->seconds, 1e-6);
}

bool searcher_measure_scan(struct searcher *searcher, uint32_t nonce_count, uint32_t version_mask, struct error *error)
{
	struct single_scan_source single = {
		{get_single_scan, complete_single_scan, nullptr}, searcher, version_mask, false};

	searcher->nonce_count = nonce_count;
	searcher->seconds = 0;
	return searcher->run_scans(searcher, &single.source, error);
}

uint32_t searcher_estimate_nonce_count(const struct searcher *searcher, double seconds, size_t step, size_t max_count)
{
	size_t count = (size_t)fmin(searcher->nonce_count * seconds / searcher->seconds, (double)max_count);

	return (uint32_t)MAX(count - count % step, step);
}

uint32_t searcher_compute_threshold(const struct searcher *searcher, double hit_count)
{
	return (uint32_t)fmax(fmin(hit_count / searcher->hash_count, 0.5) * 0x1p32 - 1, 0);
}

static double get_hit_probability(const struct search *search)
{
	return (search->threshold + 1.0) * 0x1p-32;
}

double nonce_scan_get_expected_hits(const struct nonce_scan *scan)
{
	return (double)scan->hash_count * get_hit_probability(&scan->search);
}

size_t nonce_scan_get_hit_count(const struct nonce_scan *scan)
{
	return MIN(scan->hits.found_count, HITS_MAX);
}

static bool is_hit_unique_and_in_range(const struct nonce_scan *scan, size_t index)
{
	const struct hit *hit = &scan->hits.entries[index];
	uint32_t rolled_bits = hit->version ^ load_le32(scan->search.header.bytes + HEADER_VERSION);

	for (size_t i = 0; i < index; i++)
		if (memcmp(&scan->hits.entries[i], hit, sizeof *hit) == 0)
			return false;
	return hit->nonce - scan->first < scan->count && !(rolled_bits & ~scan->search.version_mask);
}

size_t nonce_scan_verify_hits(const struct nonce_scan *scan, struct digest digests[HITS_MAX],
			      const struct algorithm *algorithm, struct scratch *scratch)
{
	struct header headers[HITS_MAX] = {};
	size_t count = nonce_scan_get_hit_count(scan), invalid_count = 0;

	for (size_t i = 0; i < count; i++) {
		headers[i] = scan->search.header;
		store_le32(headers[i].bytes + HEADER_VERSION, scan->hits.entries[i].version);
		store_le32(headers[i].bytes + HEADER_NONCE, scan->hits.entries[i].nonce);
	}
	if (count)
		scratch_hash_headers(scratch, algorithm, digests, headers, count);
	for (size_t i = 0; i < count; i++) {
		if (digest_get_high_word(&digests[i]) > scan->search.threshold ||
		    !is_hit_unique_and_in_range(scan, i)) {
			memset(&digests[i], 0xff, sizeof *digests);
			invalid_count++;
		}
	}
	return invalid_count;
}

struct timing_source {
	struct scan_source source;
	struct timing_run *run;
	const struct searcher *searcher;
	struct search search;
	double deadline, hits_scheduled;
	struct bytes scans_with_hits; /* verified after the timer stops */
};

static bool get_timing_scan(struct scan_source *source, struct nonce_scan *scan)
{
	struct timing_source *timing = CONTAINER_OF(source, struct timing_source, source);

	if (get_monotonic_time() >= timing->deadline && timing->hits_scheduled >= EXPECTED_HITS_MIN)
		return false;
	scan->search = timing->search;
	arc4random_buf(&scan->search.header, sizeof scan->search.header);
	scan->count = timing->searcher->nonce_count;
	scan->first = arc4random_uniform(UINT32_MAX - scan->count);
	timing->hits_scheduled += timing->searcher->hash_count * get_hit_probability(&timing->search);
	return true;
}

static void complete_timing_scan(struct scan_source *source, const struct nonce_scan *scan)
{
	struct timing_source *timing = CONTAINER_OF(source, struct timing_source, source);

	timing->run->hash_count += (double)scan->hash_count;
	timing->run->hits_expected += nonce_scan_get_expected_hits(scan);
	timing->run->hits_found += scan->hits.found_count;
	if (scan->hits.found_count)
		bytes_append(&timing->scans_with_hits, scan, sizeof *scan);
}

bool searcher_measure_rate(struct searcher *searcher, struct timing_run *run, uint32_t version_mask, double seconds,
			   double hit_count, struct error *error)
{
	double start = get_monotonic_time(), scan_count = fmax(seconds / searcher->seconds, 1);
	double hits_per_scan = fmin(fmax(hit_count, EXPECTED_HITS_MIN + 4) / scan_count, MEAN_HITS_PER_SCAN_MAX);
	struct timing_source timing = {
		.source = {get_timing_scan, complete_timing_scan, nullptr},
		.run = run,
		.searcher = searcher,
		.search = {.version_mask = version_mask,
			   .threshold = searcher_compute_threshold(searcher, hits_per_scan)},
		.deadline = start + seconds,
	};

	*run = (struct timing_run){};
	bool success = searcher->run_scans(searcher, &timing.source, error);

	run->seconds = get_monotonic_time() - start;

	const struct nonce_scan *scans = (const void *)timing.scans_with_hits.data;
	struct digest digests[HITS_MAX];
	struct scratch scratch = {};

	for (size_t i = 0; i < timing.scans_with_hits.size / sizeof *scans; i++)
		run->hits_invalid += nonce_scan_verify_hits(&scans[i], digests, searcher->algorithm, &scratch);
	scratch_clear(&scratch);
	bytes_clear(&timing.scans_with_hits);
	return success;
}

bool timing_run_check_hits(const struct timing_run *run, struct error *error)
{
	double found = (double)run->hits_found, expected = run->hits_expected;

	if (run->hits_invalid)
		return fail(error, "%" PRIu64 " of %.0f hits failed verification on the CPU", run->hits_invalid, found);
	/* Anscombe transform: sqrt(n + 3/8) of a Poisson count has a standard deviation of 0.5 for any mean. */
	if (fabs(sqrt(found + 0.375) - sqrt(expected + 0.375)) > 2.75 || !run->hits_found)
		return fail(error, "found %.0f hits; expected about %.0f", found, expected);
	return true;
}
