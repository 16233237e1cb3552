/* Measures the payout work of a new tip. Usage: payout_split MEMBER_COUNT BLOCK_COUNT
 *
 * Fills the window, and records BLOCK_COUNT blocks whose coinbases omit most members. Then prints one JSON object with
 * the median CPU time of a split and of its six variants, and the bytes that they keep allocated. */
#include <stdio.h>
#include <time.h>

#include "base/memory.h"
#include "payout/payouts.h"

enum { SHARES_PER_MEMBER = 20, TIP_COUNT = 101, MEMBER_COUNT_MAX = 1000000 };

static const size_t variant_bytes[] = {100, 600, 2100, 4000, 8000, 16200};

struct bench_pool {
	struct payouts *payouts;
	struct window_entry **entries;
	size_t member_count, share_count;
	struct split_params params;
};

static double get_cpu_microseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

/* Members take turns, with difficulties from 1 to 2. */
static void add_shares(struct bench_pool *pool, size_t share_count)
{
	struct pplns_window *window = payouts_get_window(pool->payouts);

	for (; share_count; share_count--) {
		size_t index = pool->share_count++ % pool->member_count;
		struct window_cursor cursor = window_get_cursor(window);
		work_units work = difficulty_to_units(1 + (double)(index * 7919 % 1009) / 1009);

		window_add_work(window, pool->entries[index], window_advance_cursor(window, &cursor, work), work);
	}
}

static void add_members(struct bench_pool *pool)
{
	pool->entries = allocate_array(pool->member_count, sizeof(struct window_entry *));
	for (size_t i = 0; i < pool->member_count; i++) {
		struct script script = {22, {0, 20}};
		char address[ADDRESS_MAX + 1];

		store_le32(script.bytes + 2,
			   (uint32_t)i * 2654435761U); /* so that script order is not allocation order */
		snprintf(address, sizeof address, "bc1q%038zu", i);
		pool->entries[i] = window_acquire_entry(payouts_get_window(pool->payouts), address, &script);
	}
}

static void add_block(struct bench_pool *pool, uint32_t height)
{
	struct split *split = payouts_create_split(pool->payouts, &pool->params, pool->share_count);
	struct split_variant *variant = split_variant_create(split, variant_bytes[1]);
	size_t payment_count;
	struct payment *payments = split_variant_copy_payments(variant, &payment_count);
	struct digest id = {};

	store_le32(id.bytes, height);
	balances_record_block(payouts_get_balances(pool->payouts), &id, height, BLOCK_ACCEPTED, payments,
			      payment_count);
	free(payments);
	split_variant_free(variant);
	split_unref(split);
}

static int compare_durations(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static double get_median(double durations[TIP_COUNT])
{
	qsort(durations, TIP_COUNT, sizeof *durations, compare_durations);
	return durations[TIP_COUNT / 2];
}

static void measure_tips(struct bench_pool *pool)
{
	double split_durations[TIP_COUNT], variant_durations[TIP_COUNT];
	size_t retained_bytes = 0;

	for (size_t tip = 0; tip < TIP_COUNT; tip++) {
		add_shares(pool, pool->member_count / 10);
		double start_time = get_cpu_microseconds();
		struct split *split = payouts_create_split(pool->payouts, &pool->params, pool->share_count);
		double split_time = get_cpu_microseconds();

		retained_bytes = split_get_summary(split)->retained_bytes;
		for (size_t i = 0; i < COUNT_OF(variant_bytes); i++) {
			struct split_variant *variant = split_variant_create(split, variant_bytes[i]);

			retained_bytes += variant->retained_bytes;
			split_variant_free(variant);
		}
		split_durations[tip] = split_time - start_time;
		variant_durations[tip] = get_cpu_microseconds() - split_time;
		split_unref(split);
	}
	printf("{\"split_microseconds\": %.0f, \"variants_microseconds\": %.0f, \"retained_bytes\": %zu}\n",
	       get_median(split_durations), get_median(variant_durations), retained_bytes);
}

int main(int argc, char **argv)
{
	struct bench_pool pool = {.member_count = argc == 3 ? strtoul(argv[1], nullptr, 10) : 0};

	if (!pool.member_count || pool.member_count > MEMBER_COUNT_MAX) {
		fprintf(stderr, "usage: payout_split MEMBER_COUNT BLOCK_COUNT, with 1 to %d members\n",
			MEMBER_COUNT_MAX);
		return 2;
	}
	unsigned long block_count = strtoul(argv[2], nullptr, 10);

	pool.payouts = payouts_create();
	pool.params = (struct split_params){.reward = 312500000,
					    .window_work = (double)(SHARES_PER_MEMBER * pool.member_count),
					    .output_bytes = variant_bytes[COUNT_OF(variant_bytes) - 1],
					    .dust = 546};
	window_set_size(payouts_get_window(pool.payouts), pool.params.window_work);
	add_members(&pool);
	add_shares(&pool, SHARES_PER_MEMBER * pool.member_count);
	for (uint32_t height = 1; height <= block_count; height++)
		add_block(&pool, height);
	measure_tips(&pool);
	for (size_t i = 0; i < pool.member_count; i++)
		window_release_entry(payouts_get_window(pool.payouts), pool.entries[i]);
	free(pool.entries);
	payouts_free(pool.payouts);
	return 0;
}
