#include "latency_histogram.h"

#include "base/memory.h"

void latency_histogram_add(struct latency_histogram *histogram, bool accepted, double seconds)
{
	uint64_t ns = (uint64_t)(seconds * 1e9), shift = 0;

	while (ns >> shift >= 2 * BUCKETS_PER_OCTAVE)
		shift++;
	histogram->buckets[shift * BUCKETS_PER_OCTAVE + (ns >> shift)]++;
	histogram->reply_count++;
	histogram->accepted_count += accepted;
}

double latency_histogram_get_percentile_us(const struct latency_histogram *histogram, double fraction)
{
	uint64_t cumulative_count = 0;

	for (uint64_t i = 0; histogram->reply_count && i < COUNT_OF(histogram->buckets); i++) {
		uint64_t shift = i < 2 * BUCKETS_PER_OCTAVE ? 0 : i / BUCKETS_PER_OCTAVE - 1;

		cumulative_count += histogram->buckets[i];
		if ((double)cumulative_count >= fraction * (double)histogram->reply_count)
			return (double)((i - shift * BUCKETS_PER_OCTAVE) << shift) / 1e3;
	}
	return 0;
}
