/* Reply counts, and a log-linear histogram of reply latency with a resolution of 2%. */
#ifndef ASSAY_BENCH_LATENCY_HISTOGRAM_H
#define ASSAY_BENCH_LATENCY_HISTOGRAM_H

#include <stdint.h>

static constexpr uint64_t BUCKETS_PER_OCTAVE = 64;

struct latency_histogram {
	uint64_t reply_count, accepted_count;
	uint64_t skipped_count; /* scheduled shares not sent because the client had no free slot */
	uint64_t buckets[64 * BUCKETS_PER_OCTAVE];
};

void latency_histogram_add(struct latency_histogram *histogram, bool accepted, double seconds);
double latency_histogram_get_percentile_us(const struct latency_histogram *histogram, double fraction);

#endif
