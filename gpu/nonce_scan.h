/* The search interface that GPUs and the CPU share. A searcher takes scans, which are short nonce ranges, from a scan
 * source and returns them with their hits. Mining, tuning and benchmarks differ only in the source.
 * One thread owns a searcher, and the source's callbacks run on it. */
#ifndef ASSAY_GPU_NONCE_SCAN_H
#define ASSAY_GPU_NONCE_SCAN_H

#include "hashes/scratch.h"

enum { SCANS_IN_FLIGHT_MAX = 2 };

struct nonce_scan {
	unsigned slot; /* below SCANS_IN_FLIGHT_MAX; unique among the scans in flight */
	struct search search;
	uint32_t first, count; /* nonces */

	struct hits hits;
	uint64_t hash_count; /* excludes dropped hashes */
	double seconds;      /* device time */
};

struct scan_source {
	/* Sets `search`, `first` and `count`, which is at most the searcher's nonce_count. False ends the run. */
	bool (*get_next_scan)(struct scan_source *source, struct nonce_scan *scan);
	void (*complete_scan)(struct scan_source *source, const struct nonce_scan *scan);

	/* Optional; called between passes. False cancels the scan, which completes with hash_count 0. */
	bool (*is_scan_current)(struct scan_source *source, const struct nonce_scan *scan);
};

struct searcher {
	const struct algorithm *algorithm;
	uint32_t nonce_count;       /* in a full scan */
	double hash_count, seconds; /* of a full scan, as last measured */

	/* Returns true once `source` has ended and every scan is complete, or false on a device failure. */
	bool (*run_scans)(struct searcher *searcher, struct scan_source *source, struct error *error);
	void (*free)(struct searcher *searcher);
};

/* Sets the full scan size to `nonce_count`, and measures one scan. */
bool searcher_measure_scan(struct searcher *searcher, uint32_t nonce_count, uint32_t version_mask, struct error *error);

/* Returns the multiple of `step`, from `step` to `max_count`, that takes about `seconds`. */
uint32_t searcher_estimate_nonce_count(const struct searcher *searcher, double seconds, size_t step, size_t max_count);

/* Returns the threshold at which a full scan averages `hit_count` hits, limited to a hit probability of 0.5. */
uint32_t searcher_compute_threshold(const struct searcher *searcher, double hit_count);

double nonce_scan_get_expected_hits(const struct nonce_scan *scan);
size_t nonce_scan_get_hit_count(const struct nonce_scan *scan); /* stored hits: at most HITS_MAX */

/* Hashes the stored hits on the CPU into `digests`. Returns the number that are invalid: above the threshold, outside
 * the scan's range, or duplicated. Their digests are set to all ones. */
size_t nonce_scan_verify_hits(const struct nonce_scan *scan, struct digest digests[HITS_MAX],
			      const struct algorithm *algorithm, struct scratch *scratch);

struct timing_run {
	double hash_count, seconds; /* wall time */
	double hits_expected;
	uint64_t hits_found, hits_invalid;
};

/* Searches random headers for at least `seconds`, at a threshold that yields about `hit_count` hits, then verifies the
 * hits on the CPU. Returns false only on a device failure. */
bool searcher_measure_rate(struct searcher *searcher, struct timing_run *run, uint32_t version_mask, double seconds,
			   double hit_count, struct error *error);

/* Checks that every hit is valid and that their number matches hash_count. The false alarm rate is below 1e-6. */
[[nodiscard]] bool timing_run_check_hits(const struct timing_run *run, struct error *error);

#endif
