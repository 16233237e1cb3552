/* Runs workloads on a simulated disk, fails each of their calls in turn, and recovers from what a power loss leaves. */
#include "support/check.h"

#include "base/log.h"
#include "base/memory.h"
#include "ledger/journal_record.h"
#include "power_loss/scheduler.h"
#include "power_loss/simulated_disk.h"
#include "power_loss/sqlite_allocator.h"
#include "sqlite/database.h"
#include "sqlite/sqlite_store.h"
#include "support/scratch_files.h"

enum { MINER_COUNT = 3, CARRIED = 30, CRASHES_MAX = 1024, ROTATION_SECONDS = 11 };

/* What the ledger has promised so far. */
struct promises {
	uint64_t durable_count, submitted_count; /* of shares */
	unsigned saved_count, attempted_count;   /* of blocks */
};

struct crash {
	struct disk_image *image;
	struct promises promises;
	size_t call_number;
};

struct workload {
	struct scratch_ledger *scratch;
	size_t failing_call;
	unsigned crash_interval; /* a power loss precedes one call in this many, from failing_call on */
	struct promises promises;
	struct crash crashes[CRASHES_MAX];
	size_t crash_count;
};

static void capture_crash(struct workload *workload, size_t call_number)
{
	if (workload->crash_count >= CRASHES_MAX)
		fail_test("the workload has more than %d power losses", CRASHES_MAX);
	workload->crashes[workload->crash_count++] =
		(struct crash){disk_capture_image(get_random_uint64()), workload->promises, call_number};
}

static void observe_call(void *context, size_t call_number)
{
	struct workload *workload = context;

	if (call_number > workload->failing_call && get_random_below(workload->crash_interval) == 0)
		capture_crash(workload, call_number);
}

static void start_workload(struct workload *workload)
{
	disk_start(&(struct disk_options){workload->scratch->settings.data_dir, DISK_CHANGE, workload->failing_call,
					  observe_call, workload});
}

/* Only one call fails, so the second attempt succeeds. SQLite hides the errno of a failed creation. */
static void open_ledger(struct scratch_ledger *scratch)
{
	struct error error;

	scratch->ledger = ledger_create(&sqlite_backend, &scratch->settings, &error);
	if (!scratch->ledger && !strstr(error.text, "EIO") && !strstr(error.text, "unable to open"))
		fail_test("expected EIO in: %s", error.text);
	if (!scratch->ledger)
		scratch_reopen(scratch);
}

static uint64_t get_accepted_count(const struct scratch_ledger *scratch)
{
	return ledger_get_totals(scratch->ledger)->accepted;
}

static void commit_shares(struct workload *workload, unsigned count)
{
	uint64_t number = get_accepted_count(workload->scratch);

	while (count--) {
		number++;
		scratch_add_share(workload->scratch, number, (unsigned)(1 + number % MINER_COUNT), 1);
	}
	if (number > workload->promises.submitted_count)
		workload->promises.submitted_count = number;
	scratch_commit(workload->scratch);
}

static void save_block(struct workload *workload)
{
	unsigned number = ++workload->promises.attempted_count;
	struct ledger_block block = {.id = {{(uint8_t)number}}, .chain = "litecoin", .height = number, .worker = "rig"};
	struct payment payments[] = {{"address001", {22, {0, 20, 1}}, .amount = 1000, .carried = -CARRIED},
				     {"address002", {22, {0, 20, 2}}, .carried = CARRIED}};

	assert_true(scratch_save_block(workload->scratch, &block, payments, COUNT_OF(payments)) ||
		    scratch_save_block(workload->scratch, &block, payments, COUNT_OF(payments)));
	workload->promises.saved_count = number;
}

/* A healthy ledger promises that a sync has made every acknowledged share durable. */
static bool sync_and_tick(struct workload *workload)
{
	scheduler_run_thread(THREAD_SYNC);
	ledger_tick(workload->scratch->ledger);
	if (*ledger_get_error(workload->scratch->ledger))
		return false;
	workload->promises.durable_count = get_accepted_count(workload->scratch);
	return true;
}

static void rotate_journal(struct workload *workload)
{
	scheduler_advance_time(ROTATION_SECONDS);
	ledger_tick(workload->scratch->ledger);
}

/* Returns the number of calls. */
static size_t run_pool(struct workload *workload)
{
	struct scratch_ledger *scratch = workload->scratch;

	start_workload(workload);
	open_ledger(scratch);
	ledger_set_window_size(scratch->ledger, 1e6);
	for (int round = 0; round < 2; round++) {
		commit_shares(workload, 20);
		commit_shares(workload, 1);
		sync_and_tick(workload);
		commit_shares(workload, 30);
		rotate_journal(workload);
		commit_shares(workload, 2);
		commit_shares(workload, 25);
		save_block(workload);
		if (round)
			sync_and_tick(workload);
		scheduler_run_thread(THREAD_ROLLUP);
		commit_shares(workload, 3);
		for (int attempt = 0; !sync_and_tick(workload); attempt++) {
			assert_true(attempt < 3);
			scheduler_run_thread(THREAD_ROLLUP);
		}
	}
	commit_shares(workload, 10);
	uint64_t accepted_count = get_accepted_count(scratch);

	scratch_close(scratch);
	workload->promises.durable_count = accepted_count;
	capture_crash(workload, 0);
	return disk_stop();
}

/* Returns the number of stored shares, which are read directly because a snapshot would double the test's time. */
static uint64_t check_shares(const struct scratch_ledger *scratch, const struct promises *promises)
{
	struct database *database = database_open_read_only(scratch_get_path(scratch, "ledger.db"));
	sqlite3_stmt *row = database_query(database, "SELECT first, shares FROM run ORDER BY first");
	uint64_t count = 0, number = 0;
	struct error error;

	while (database_fetch_row(database, row)) {
		const uint8_t *records = sqlite3_column_blob(row, 1);
		struct record_reader reader = {.cursor = records, .end = records + sqlite3_column_bytes(row, 1)};

		assert_true(row_get_unsigned(row, 0) > number);
		number = row_get_unsigned(row, 0) - 1;
		while (journal_decode_record(&reader) == RECORD_SHARE) {
			struct header expected = scratch_make_header(++number);

			assert_memory_equal(&reader.share.header, &expected, sizeof expected);
			assert_int_equal(database_query_integer(database,
								"SELECT substr(name, 4) FROM account WHERE id = ?",
								INTEGER(reader.share.credit.account)),
					 1 + number % MINER_COUNT);
			assert_true(++count > promises->durable_count || number == count);
		}
	}
	assert_true(number <= promises->submitted_count);
	assert_success(database_check_error(database, &error));
	database_close(database);
	return count;
}

static void recover_crash(const struct workload *workload, const struct crash *crash)
{
	struct scratch_ledger *scratch = workload->scratch;
	struct error error;

	disk_restore_image(crash->image, scratch->settings.data_dir);
	scratch->ledger = ledger_create(&sqlite_backend, &scratch->settings, &error);
	if (!scratch->ledger)
		fail_test("failing call %zu, power loss at call %zu: %s", workload->failing_call, crash->call_number,
			  error.text);
}

static void check_pool_crash(const struct workload *workload, const struct crash *crash)
{
	struct scratch_ledger *scratch = workload->scratch;
	uint64_t block_counts[BLOCK_STATUS_COUNT];

	recover_crash(workload, crash);
	assert_int_equal(scratch_count_files(scratch, "ledger.db.damaged-*"), 0);
	ledger_count_blocks(scratch->ledger, block_counts);
	assert_in_range(block_counts[BLOCK_PENDING], crash->promises.saved_count, crash->promises.attempted_count);
	assert_int_equal(scratch_get_balance(scratch, 2), CARRIED * block_counts[BLOCK_PENDING]);
	assert_int_equal(scratch_get_balance(scratch, 1), -scratch_get_balance(scratch, 2));
	uint64_t share_count = check_shares(scratch, &crash->promises);

	if (share_count < crash->promises.durable_count)
		fail_test("failing call %zu, power loss at call %zu: %zu shares; expected at least %zu",
			  workload->failing_call, crash->call_number, (size_t)share_count,
			  (size_t)crash->promises.durable_count);
	assert_true(scratch_get_window_work(scratch) == (double)share_count);
	scratch_close(scratch);
}

LEDGER_TEST(power_loss_after_any_failed_call_keeps_every_promise)
{
	size_t call_count = 0, total_crash_count = 0;

	scratch_close(scratch);
	for (size_t failing_call = 0; failing_call <= call_count; failing_call++) {
		struct workload workload = {scratch, failing_call, .crash_interval = failing_call ? 28 : 1};

		scratch_remove_files(scratch);
		size_t actual_count = run_pool(&workload);

		call_count = failing_call ? call_count : actual_count;
		for (size_t i = 0; i < workload.crash_count; i++)
			check_pool_crash(&workload, &workload.crashes[i]);
		total_crash_count += workload.crash_count;
	}
	print_message("%zu calls failed in turn; %zu power losses\n", call_count, total_crash_count);
	assert_true(total_crash_count >= 1000);
}

/* Loses power before each call with which the ledger in data_dir starts. */
static void check_crashes_during_start(struct scratch_ledger *scratch)
{
	struct workload workload = {scratch, .crash_interval = 1};

	start_workload(&workload);
	scratch_reopen(scratch);
	struct scratch_summary expected = scratch_summarize(scratch);

	scratch_close(scratch);
	disk_stop();
	assert_true(expected.totals.accepted > 0 && workload.crash_count > 10);
	for (size_t i = 0; i < workload.crash_count; i++) {
		recover_crash(&workload, &workload.crashes[i]);
		struct scratch_summary actual = scratch_summarize(scratch);

		assert_memory_equal(&actual, &expected, sizeof expected);
		scratch_close(scratch);
	}
}

LEDGER_TEST(power_loss_during_migration_loses_nothing)
{
	scratch_copy_version_1(scratch);
	check_crashes_during_start(scratch);
}

LEDGER_TEST(power_loss_during_repair_loses_nothing)
{
	scratch_commit_share(scratch, 1, 1);
	scratch_close(scratch);
	scratch_flip_bit(scratch, "ledger.db",
			 8 * scratch_find_bytes(scratch, "ledger.db", "address001", strlen("address001")));
	check_crashes_during_start(scratch);
}

LEDGER_TEST(each_failed_read_at_start_is_named_or_harmless)
{
	struct scratch_summary expected = {};
	size_t call_count = 0, refused_count = 0;
	struct error error;

	scratch_close(scratch);
	for (size_t failing_call = 0; failing_call <= call_count; failing_call++) {
		scratch_copy_version_1(scratch);
		disk_start(&(struct disk_options){scratch->settings.data_dir, DISK_READ, .failing_call = failing_call});
		scratch->ledger = ledger_create(&sqlite_backend, &scratch->settings, &error);
		size_t actual_count = disk_stop();

		if (!scratch->ledger) {
			if (!strstr(error.text, "EIO") || strstr(error.text, "corrupt"))
				fail_test("read %zu: %s", failing_call, error.text);
			refused_count++;
			scratch_reopen(scratch);
		}
		struct scratch_summary actual = scratch_summarize(scratch);

		if (!failing_call) {
			expected = actual;
			call_count = actual_count;
		}
		assert_memory_equal(&actual, &expected, sizeof expected);
		assert_int_equal(scratch_count_files(scratch, "*.damaged-*"), 0);
		scratch_close(scratch);
	}
	assert_true(refused_count > 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ledger_test(power_loss_after_any_failed_call_keeps_every_promise),
		ledger_test(power_loss_during_migration_loses_nothing),
		ledger_test(power_loss_during_repair_loses_nothing),
		ledger_test(each_failed_read_at_start_is_named_or_harmless),
	};

	use_unchecked_sqlite_allocator();
	log_mute(true);
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
