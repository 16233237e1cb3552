#include "payout/ranking.h"

#include <stdlib.h>

/* Members influence the keys, so a large range takes a random pivot: they cannot make the selection quadratic. */
enum { FIXED_PIVOT_COUNT_MAX = 256 };

static bool is_before(const struct rank *a, const struct rank *b)
{
	return a->key != b->key ? a->key > b->key : a->index < b->index;
}

static int compare_ranks(const void *a, const void *b)
{
	return is_before(b, a) - is_before(a, b);
}

/* Hoare's partition of at least 2 ranks. Returns the size of the front part; neither part is empty. */
static size_t partition_ranks(struct rank *ranks, size_t count)
{
	size_t pivot_index = count > FIXED_PIVOT_COUNT_MAX ? arc4random_uniform((uint32_t)count) : count / 2;
	struct rank pivot = ranks[pivot_index];

	ranks[pivot_index] = ranks[0];
	ranks[0] = pivot;
	for (size_t low = 0, high = count - 1;; low++, high--) {
		while (is_before(&ranks[low], &pivot))
			low++;
		while (is_before(&pivot, &ranks[high]))
			high--;
		if (low >= high)
			return high + 1;
		struct rank swapped = ranks[low];

		ranks[low] = ranks[high];
		ranks[high] = swapped;
	}
}

/* Quickselect: moves the first `limit` ranks to the front, in any order. */
static void select_first_ranks(struct rank *ranks, size_t count, size_t limit)
{
	while (limit && limit < count) {
		size_t front_count = partition_ranks(ranks, count);

		if (front_count > limit) {
			count = front_count;
		} else {
			ranks += front_count;
			count -= front_count;
			limit -= front_count;
		}
	}
}

size_t sort_first_ranks(struct rank *ranks, size_t count, size_t limit)
{
	size_t first_count = count < limit ? count : limit;

	select_first_ranks(ranks, count, first_count);
	qsort(ranks, first_count, sizeof *ranks, compare_ranks);
	return first_count;
}

void apportion_amount(int64_t *amounts, int64_t amount, struct rank *ranks, size_t count)
{
	work_units total = 0;
	int64_t unassigned = amount;

	for (size_t i = 0; i < count; i++)
		total += ranks[i].key;
	for (size_t i = 0; i < count; i++) {
		int64_t part = (int64_t)scale_units((work_units)amount, ranks[i].key, total, &ranks[i].key);

		amounts[ranks[i].index] += part;
		unassigned -= part;
	}
	select_first_ranks(ranks, count, (size_t)unassigned);
	for (int64_t i = 0; i < unassigned; i++)
		amounts[ranks[i].index]++;
}
