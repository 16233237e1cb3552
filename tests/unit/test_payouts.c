#include "support/check.h"

#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "payout/payouts.h"
#include "support/scratch_ledger.h"

enum { MINERS = 12, OUTPUT_BYTES = 31, AMPLE_BYTES = 1000 * OUTPUT_BYTES };

static struct script make_script(unsigned miner)
{
	struct script script = {22, {0, 20}};

	store_le32(script.bytes + 2, miner);
	return script;
}

/* Returns nullptr if the window has no work. */
static struct split_variant *create_variant(struct payouts *payouts, const struct split_params *params)
{
	struct split *split = payouts_create_split(payouts, params, 0);
	struct split_variant *variant = split ? split_variant_create(split, params->output_bytes) : nullptr;

	split_unref(split);
	return variant;
}

static struct split_variant *compute_split(struct scratch_ledger *scratch, int64_t reward, double window_size,
					   size_t output_bytes, int64_t dust)
{
	ledger_set_window_size(scratch->ledger, window_size);
	return create_variant(ledger_get_payouts(scratch->ledger),
			      &(struct split_params){reward, window_size, output_bytes, .dust = dust});
}

static struct payment get_payment(const struct split_variant *split, unsigned miner)
{
	struct script script = make_script(miner);
	struct payment payment;

	return split_variant_find_payment(split, &payment, &script) ? payment : (struct payment){};
}

/* Frees `split`. `amounts` are those of miners 0, 1 and 2. */
static void assert_amounts(struct split_variant *split, const int64_t amounts[3])
{
	for (unsigned miner = 0; miner < 3; miner++)
		assert_int_equal(get_payment(split, miner).amount, amounts[miner]);
	split_variant_free(split);
}

static void save_block(struct scratch_ledger *scratch, const struct ledger_block *block,
		       const struct split_variant *split)
{
	size_t payment_count;
	struct payment *payments = split_variant_copy_payments(split, &payment_count);

	assert_true(scratch_save_block(scratch, block, payments, payment_count));
	free(payments);
}

static struct ledger_block save_new_block(struct scratch_ledger *scratch, const struct split_variant *split)
{
	static uint32_t height;
	struct ledger_block block = {.chain = "litecoin", .height = ++height, .worker = "rig"};

	fill_random_bytes(&block.id, sizeof block.id);
	for (int repeat = 0; repeat < 2; repeat++) /* the second save must change nothing */
		save_block(scratch, &block, split);
	return block;
}

static void set_status(struct scratch_ledger *scratch, struct ledger_block block, enum block_status status)
{
	block.status = status;
	assert_true(scratch_save_block(scratch, &block, nullptr, 0));
}

TEST(scale_units_matches_direct_arithmetic_without_overflow)
{
	for (int round = 0; round < 2000; round++) {
		work_units amount = get_random_uint64(), denominator = get_random_uint64() | 1,
			   numerator = get_random_uint64() % (denominator + 1), remainder;
		unsigned shift = (unsigned)get_random_below(64);

		assert_true(scale_units(amount, numerator << shift, denominator << shift, &remainder) ==
			    amount * numerator / denominator);
		assert_true(remainder == amount * numerator % denominator << shift);
		assert_true(scale_units(amount << 63, denominator, denominator, &remainder) == amount << 63);
	}
}

LEDGER_TEST(window_with_only_upstream_work_has_no_payments)
{
	struct header header = {};
	struct account *account = scratch_load_account(scratch, 0);
	struct error error;

	ledger_add_share(
		scratch->ledger,
		&(struct ledger_share){.account = account, .header = &header, .difficulty = 1, .upstream = true});
	assert_true(ledger_commit(scratch->ledger, &error));
	ledger_release_account(scratch->ledger, account);
	assert_null(compute_split(scratch, 100, 10, AMPLE_BYTES, 0));
}

LEDGER_TEST(window_shrinks_and_grows_before_and_after_restart)
{
	ledger_set_window_size(scratch->ledger, 10);
	scratch_commit_share(scratch, 0, 8);
	scratch_commit_share(scratch, 1, 4);
	scratch_commit_share(scratch, 2, 4);
	for (int restarts = 0; restarts < 2; restarts++) {
		assert_amounts(compute_split(scratch, 1000, 10, AMPLE_BYTES, 0), (int64_t[]){200, 400, 400});
		assert_amounts(compute_split(scratch, 1000, 5, AMPLE_BYTES, 0), (int64_t[]){0, 200, 800});
		assert_amounts(compute_split(scratch, 1000, 99, AMPLE_BYTES, 0), (int64_t[]){500, 250, 250});
		assert_amounts(compute_split(scratch, 1000, 12, AMPLE_BYTES, 0), (int64_t[]){334, 333, 333});
		scratch_reopen(scratch);
	}
}

LEDGER_TEST(sliced_split_is_within_one_thousandth_of_exact_pplns)
{
	enum { SHARES = 60000, REWARD = 1000000000 };
	static unsigned miners[SHARES];
	static double difficulties[SHARES];
	double window_size = 4000, remaining_work = window_size, expected[MINERS] = {};

	ledger_set_window_size(scratch->ledger, window_size);
	for (size_t i = 0; i < SHARES; i++) {
		miners[i] = (unsigned)get_random_below(MINERS);
		difficulties[i] = 0.1 * (miners[i] + 1);
		scratch_commit_share(scratch, miners[i], difficulties[i]);
		if (i % 25000 == 0)
			scratch_reopen(scratch);
	}
	for (size_t i = SHARES; i--;) {
		double counted = fmin(remaining_work, difficulties[i]);

		expected[miners[i]] += counted / window_size * REWARD;
		remaining_work -= counted;
	}
	struct split_variant *split = compute_split(scratch, REWARD, window_size, AMPLE_BYTES, 0);

	scratch_reopen(scratch);
	struct split_variant *reloaded_split = compute_split(scratch, REWARD, window_size, AMPLE_BYTES, 0);

	for (unsigned miner = 0; miner < MINERS; miner++) {
		assert_true(fabs((double)get_payment(split, miner).amount - expected[miner]) <= REWARD * 0.00025 + 1);
		assert_int_equal(get_payment(split, miner).amount, get_payment(reloaded_split, miner).amount);
	}
	split_variant_free(split);
	split_variant_free(reloaded_split);
}

LEDGER_TEST(dust_is_carried_unless_the_block_is_orphaned)
{
	scratch_commit_share(scratch, 0, 97);
	scratch_commit_share(scratch, 1, 3);
	struct split_variant *split = compute_split(scratch, 1000, 100, AMPLE_BYTES, 50);
	struct ledger_block block = save_new_block(scratch, split);

	assert_true(split->output_count == 1 && get_payment(split, 1).carried == 30 &&
		    get_payment(split, 0).carried == -30);
	assert_amounts(split, (int64_t[]){1000, 0, 0});
	scratch_reopen(scratch);
	assert_amounts(compute_split(scratch, 1000, 100, AMPLE_BYTES, 50), (int64_t[]){940, 60, 0});
	set_status(scratch, block, BLOCK_ORPHANED);
	assert_amounts(compute_split(scratch, 1000, 100, AMPLE_BYTES, 50), (int64_t[]){1000, 0, 0});
	set_status(scratch, block, BLOCK_MATURE);
	assert_amounts(compute_split(scratch, 1000, 100, AMPLE_BYTES, 50), (int64_t[]){940, 60, 0});
}

LEDGER_TEST(saving_a_rejected_block_as_pending_changes_nothing)
{
	uint64_t counts[BLOCK_STATUS_COUNT];

	scratch_commit_share(scratch, 0, 97);
	scratch_commit_share(scratch, 1, 3);
	struct split_variant *split = compute_split(scratch, 1000, 100, AMPLE_BYTES, 50);
	struct ledger_block block = save_new_block(scratch, split);

	set_status(scratch, block, BLOCK_REJECTED);
	scratch_reopen(scratch);
	save_block(scratch, &block, split);
	split_variant_free(split);
	for (int restarts = 0; restarts < 2; restarts++) {
		ledger_count_blocks(scratch->ledger, counts);
		assert_true(counts[BLOCK_REJECTED] == 1 && counts[BLOCK_PENDING] == 0);
		assert_amounts(compute_split(scratch, 1000, 100, AMPLE_BYTES, 50), (int64_t[]){1000, 0, 0});
		scratch_reopen(scratch);
	}
}

LEDGER_TEST(single_output_rotates_among_equal_miners)
{
	for (unsigned miner = 0; miner < 3; miner++)
		scratch_commit_share(scratch, miner, 1);
	for (unsigned round = 0; round < 6; round++) {
		struct split_variant *split = compute_split(scratch, 900, 3, OUTPUT_BYTES, 1);

		assert_int_equal(get_payment(split, round % 3).amount, 900);
		save_new_block(scratch, split);
		split_variant_free(split);
	}
}

static void assert_sums(const struct split_variant *split, const struct split_params *params, const int64_t *balances)
{
	const struct split_summary *summary = split_get_summary(split->split);
	int64_t paid = 0, carried = 0;

	for (size_t i = 0; i < summary->member_count; i++) {
		struct payment payment = split_variant_get_payment(split, i);
		double expected = (double)params->reward * (payment.work / summary->window_work);

		assert_true((payment.amount > 0) == (i < split->output_count));
		assert_true(payment.amount == 0 || payment.amount >= params->dust || split->output_count == 1);
		assert_true(fabs((double)(payment.amount + payment.carried) - expected) < 1.01);
		paid += payment.amount;
		carried += payment.carried;
	}
	assert_true(paid == params->reward && carried == 0);
	assert_true(split->output_count == 1 || split->output_count * OUTPUT_BYTES <= params->output_bytes);
	for (unsigned miner = 0; miner < MINERS; miner++)
		assert_int_equal(get_payment(split, miner).balance, balances[miner]);
}

LEDGER_TEST(amounts_plus_balances_equal_earnings_in_random_histories)
{
	int64_t balances[MINERS] = {};

	for (int round = 0; round < 600; round++) {
		double scale = pow(10, (double)(round / 30 % 20) - 10);
		struct split_params params = {
			.reward = 1 + (int64_t)get_random_below(UINT64_C(1) << get_random_below(40)),
			.window_work = scale * (double)(1 + get_random_below(500)),
			.output_bytes = get_random_below((MINERS + 4) * OUTPUT_BYTES),
			.dust = (int64_t)get_random_below(UINT64_C(1) << get_random_below(30)),
		};

		for (uint64_t shares = 1 + get_random_below(8); shares; shares--)
			scratch_commit_share(scratch, (unsigned)get_random_below(MINERS),
					     scale * (double)(1 + get_random_below(50)));
		struct split_variant *split =
			compute_split(scratch, params.reward, params.window_work, params.output_bytes, params.dust);
		struct ledger_block block = save_new_block(scratch, split);
		bool payable = get_random_below(4);

		assert_sums(split, &params, balances);
		set_status(scratch, block, payable ? BLOCK_ACCEPTED : round % 2 ? BLOCK_ORPHANED : BLOCK_REJECTED);
		for (unsigned miner = 0; payable && miner < MINERS; miner++)
			balances[miner] += get_payment(split, miner).carried;
		split_variant_free(split);
		if (round % 200 == 0)
			scratch_reopen(scratch);
	}
}

TEST(scale_units_is_exact_for_128_bit_operands)
{
	for (int round = 0; round < 20000; round++) {
		work_units amount, numerator, denominator, remainder;

		fill_random_bytes(&amount, sizeof amount);
		fill_random_bytes(&numerator, sizeof numerator);
		fill_random_bytes(&denominator, sizeof denominator);
		amount >>= get_random_below(128);
		denominator = denominator >> (1 + get_random_below(127)) | 1;
		numerator = round % 4 ? numerator % denominator : denominator - get_random_below(2);
		work_units quotient = scale_units(amount, numerator, denominator, &remainder);

		/* The first check holds modulo 2^128, and the second bounds the quotient. */
		assert_true(remainder < denominator && quotient * denominator + remainder == amount * numerator);
		assert_true(fabs((double)quotient - (double)amount * (double)numerator / (double)denominator) <=
			    1 + (double)quotient * 1e-14);
	}
}

static struct outstanding_balances get_outstanding(struct scratch_ledger *scratch)
{
	return payouts_get_outstanding(ledger_get_payouts(scratch->ledger));
}

LEDGER_TEST(withheld_balances_are_kept_and_not_paid)
{
	struct payouts *payouts = ledger_get_payouts(scratch->ledger);

	scratch_commit_share(scratch, 0, 97);
	scratch_commit_share(scratch, 1, 3);
	struct split_variant *split = compute_split(scratch, 1000, 100, AMPLE_BYTES, 50);

	save_new_block(scratch, split);
	split_variant_free(split);
	uint64_t revision = payouts_get_revision(payouts);

	scratch_commit_share(scratch, 0, 1e-9);
	payouts_withhold_balances(payouts, false);
	assert_int_equal(payouts_get_revision(payouts), revision);
	payouts_withhold_balances(payouts, true);
	assert_int_not_equal(payouts_get_revision(payouts), revision);
	assert_amounts(compute_split(scratch, 1000, 100, AMPLE_BYTES, 1), (int64_t[]){970, 30, 0});
	assert_true(get_outstanding(scratch).total == 30 && get_outstanding(scratch).member_count == 1);
	payouts_withhold_balances(payouts, false);
	assert_amounts(compute_split(scratch, 1000, 100, AMPLE_BYTES, 1), (int64_t[]){940, 60, 0});
}

static void commit_shares(struct scratch_ledger *scratch, unsigned miner, unsigned share_count)
{
	for (unsigned i = 1; i <= share_count; i++) {
		scratch_add_share(scratch, i, miner, 1);
		if (i % 1000 == 0 || i == share_count)
			assert_true(scratch_commit(scratch));
	}
}

LEDGER_TEST(temporary_drop_in_window_size_deletes_no_work_across_restarts)
{
	enum { SIZE = 200000 };

	ledger_set_window_size(scratch->ledger, SIZE);
	commit_shares(scratch, 0, 100000);
	ledger_set_window_size(scratch->ledger, SIZE / 256.0);
	for (int restarts = 0; restarts < 2; restarts++) {
		commit_shares(scratch, 1, 2500);
		scratch_reopen(scratch);
		commit_shares(scratch, 1, 2500);
		scratch_reopen(scratch);
	}
	assert_amounts(compute_split(scratch, 1100, SIZE, AMPLE_BYTES, 0), (int64_t[]){1000, 100, 0});
}

/* Adds `share_count` shares of difficulty 1, from `miner_count` miners in rotation. */
static void add_rotating_shares(struct payouts *payouts, unsigned first_miner, unsigned miner_count, size_t share_count)
{
	struct pplns_window *window = payouts_get_window(payouts);
	struct window_entry **entries = allocate_array(miner_count, sizeof(struct window_entry *));
	work_units work = difficulty_to_units(1);

	for (unsigned i = 0; i < miner_count; i++) {
		struct script script = make_script(first_miner + i);

		entries[i] = window_acquire_entry(window, "address", &script);
	}
	for (size_t i = 0; i < share_count; i++) {
		struct window_cursor cursor = window_get_cursor(window);

		window_add_work(window, entries[i % miner_count], window_advance_cursor(window, &cursor, work), work);
	}
	for (unsigned i = 0; i < miner_count; i++)
		window_release_entry(window, entries[i]);
	free(entries);
}

static struct payouts *create_payouts(double window_size)
{
	struct payouts *payouts = payouts_create();

	window_set_size(payouts_get_window(payouts), window_size);
	return payouts;
}

static size_t count_rows(struct payouts *payouts)
{
	size_t row_count;

	free(window_get_rows(payouts_get_window(payouts), &row_count));
	return row_count;
}

TEST(window_grows_fourfold_with_any_number_of_members)
{
	enum { SIZE = 200000, GROUP_COUNT = 5 };

	for (unsigned group_size = 20; group_size <= 2000; group_size *= 10) {
		struct payouts *payouts = create_payouts(SIZE);

		for (unsigned group = 0; group < GROUP_COUNT; group++)
			add_rotating_shares(payouts, group * group_size, group_size, SIZE);
		window_set_size(payouts_get_window(payouts), 4 * SIZE);
		struct split_variant *split =
			create_variant(payouts, &(struct split_params){1000000, 4 * SIZE, .dust = 0});

		assert_int_equal(split_get_summary(split->split)->member_count, 4 * group_size);
		for (unsigned miner = group_size; miner < GROUP_COUNT * group_size; miner++)
			assert_true(get_payment(split, miner).work == (double)SIZE / group_size);
		split_variant_free(split);
		payouts_free(payouts);
	}
}

TEST(retained_rows_are_bounded_with_many_members_and_after_a_long_drop)
{
	struct payouts *payouts = create_payouts(1000000);

	add_rotating_shares(payouts, 0, 1000, 4500000); /* a row for each share, if slices were not enlarged */
	assert_in_range(count_rows(payouts), 500000, 1 << 20);
	payouts_free(payouts);

	payouts = create_payouts(1e12);
	window_set_size(payouts_get_window(payouts), 1);
	add_rotating_shares(payouts, 0, 1, 500000);
	assert_in_range(count_rows(payouts), 400000, (1 << 21) / 5 + 1);
	payouts_free(payouts);
}

TEST(splits_of_30000_members_for_128_jobs_take_under_128_mib)
{
	enum { MEMBER_COUNT = 30000, JOB_COUNT = 128, OUTPUT_BYTES_MAX = 16384 };
	struct payouts *payouts = create_payouts(MEMBER_COUNT);

	add_rotating_shares(payouts, 0, MEMBER_COUNT, MEMBER_COUNT);
	struct split_variant *split =
		create_variant(payouts, &(struct split_params){312500000, MEMBER_COUNT, OUTPUT_BYTES_MAX, .dust = 546});

	payouts_free(payouts); /* a variant may outlive it */
	assert_int_equal(split->output_count, OUTPUT_BYTES_MAX / OUTPUT_BYTES);
	assert_int_equal(split->omitted_count, MEMBER_COUNT - split->output_count);
	assert_string_equal(split->outputs[0].address, "address");
	assert_in_range(JOB_COUNT * (split_get_summary(split->split)->retained_bytes + split->retained_bytes),
			JOB_COUNT * MEMBER_COUNT, 128 << 20);
	split_variant_free(split);
}

TEST(variants_are_equal_once_every_member_fits)
{
	struct payouts *payouts = create_payouts(100);

	add_rotating_shares(payouts, 0, 10, 10);
	struct split *split =
		payouts_create_split(payouts, &(struct split_params){1000, 100, AMPLE_BYTES, .dust = 1}, 0);
	struct split_variant *full = split_variant_create(split, SIZE_MAX);

	for (size_t output_count = 1; output_count <= 11; output_count++) {
		struct split_variant *variant = split_variant_create(split, output_count * OUTPUT_BYTES);

		assert_int_equal(split_variant_equal(variant, full), output_count >= 10);
		assert_int_equal(variant->output_count, output_count < 10 ? output_count : 10);
		assert_in_range(variant->outputs[0].amount - variant->outputs[variant->output_count - 1].amount, 0, 1);
		split_variant_free(variant);
	}
	split_variant_free(full);
	split_unref(split);
	payouts_free(payouts);
}

static enum omission_reason get_omission(const struct split_variant *split, unsigned miner)
{
	struct payment payment = get_payment(split, miner);

	return split_variant_get_omission(split, &payment);
}

LEDGER_TEST(each_omitted_member_has_its_reason)
{
	const double work[] = {50, 25, 24, 1};

	for (unsigned miner = 0; miner < COUNT_OF(work); miner++)
		scratch_commit_share(scratch, miner, work[miner]);
	struct split_variant *split = compute_split(scratch, 1000, 1000, OUTPUT_BYTES, 50);

	assert_int_equal(get_omission(split, 0), OMISSION_NONE);
	assert_int_equal(get_omission(split, 1), OMISSION_COINBASE_SIZE);
	assert_int_equal(get_omission(split, 3), OMISSION_DUST);
	save_new_block(scratch, split);
	split_variant_free(split);

	split = compute_split(scratch, 1000, 1000, AMPLE_BYTES, 50);
	assert_int_equal(get_omission(split, 0), OMISSION_REPAYMENT);
	split_variant_free(split);

	split = compute_split(scratch, 200, 1000, AMPLE_BYTES, 50);
	assert_int_equal(get_payment(split, 1).amount, 200);
	assert_int_equal(get_omission(split, 2), OMISSION_REWARD_SPENT);
	split_variant_free(split);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scale_units_matches_direct_arithmetic_without_overflow),
		ledger_test(window_with_only_upstream_work_has_no_payments),
		ledger_test(window_shrinks_and_grows_before_and_after_restart),
		ledger_test(sliced_split_is_within_one_thousandth_of_exact_pplns),
		ledger_test(dust_is_carried_unless_the_block_is_orphaned),
		ledger_test(saving_a_rejected_block_as_pending_changes_nothing),
		ledger_test(single_output_rotates_among_equal_miners),
		ledger_test(amounts_plus_balances_equal_earnings_in_random_histories),
		cmocka_unit_test(scale_units_is_exact_for_128_bit_operands),
		ledger_test(withheld_balances_are_kept_and_not_paid),
		ledger_test(temporary_drop_in_window_size_deletes_no_work_across_restarts),
		cmocka_unit_test(window_grows_fourfold_with_any_number_of_members),
		cmocka_unit_test(retained_rows_are_bounded_with_many_members_and_after_a_long_drop),
		cmocka_unit_test(splits_of_30000_members_for_128_jobs_take_under_128_mib),
		cmocka_unit_test(variants_are_equal_once_every_member_fits),
		ledger_test(each_omitted_member_has_its_reason),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
