#include "support/check.h"

#include <event2/event.h>
#include <math.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/memory.h"
#include "ledger/retention_clock.h"
#include "ledger/snapshot.h"
#include "sqlite/sqlite_store.h"
#include "support/scratch_ledger.h"

enum { MINERS = 20, MEGABYTE = 1 << 20 };

static double get_share_difficulty(uint64_t number)
{
	return 0.1 * (double)(1 + number % 3);
}

/* Commits `count` shares whose fields are functions of the share number. */
static bool add_batch(struct scratch_ledger *scratch, size_t count)
{
	uint64_t number = ledger_get_totals(scratch->ledger)->accepted;

	while (count--) {
		number++;
		scratch_add_share(scratch, number, (unsigned)(number % MINERS), get_share_difficulty(number));
	}
	return scratch_commit(scratch);
}

struct share_summary {
	uint64_t first, last, accepted_by_accounts;
};

static bool verify_share(void *context, const struct stored_share *share)
{
	struct share_summary *summary = context;
	struct header header = scratch_make_header(share->number);

	assert_true(summary->first ? share->number == summary->last + 1 : share->number > 0);
	assert_memory_equal(share->header, &header, sizeof header);
	assert_true(share->difficulty == get_share_difficulty(share->number));
	assert_int_equal(strtoul(share->worker + strlen("rig"), nullptr, 10), share->number % MINERS);
	summary->first = summary->first ? summary->first : share->number;
	summary->last = share->number;
	return true;
}

static void sum_accepted(void *context, const struct account_record *record)
{
	((struct share_summary *)context)->accepted_by_accounts += record->account.accepted;
}

/* Reads as `assay report` does, and asserts that no share is missing, modified or duplicated. */
static struct share_summary verify_ledger(struct scratch_ledger *scratch)
{
	struct error error;
	struct share_summary summary = {};
	struct snapshot *snapshot = snapshot_open(&sqlite_backend, &scratch->settings, &error);

	if (!snapshot)
		fail_test("%s", error.text);
	snapshot_visit_shares(snapshot, verify_share, &summary);
	snapshot_visit_accounts(snapshot, sum_accepted, &summary);
	assert_true(snapshot_close(snapshot, &error));
	assert_int_equal(summary.accepted_by_accounts, summary.last);
	return summary;
}

static size_t get_file_size(const struct scratch_ledger *scratch, const char *name)
{
	struct stat status;

	return stat(scratch_get_path(scratch, name), &status) == 0 ? (size_t)status.st_size : 0;
}

static int store_integer(void *context, int, char **values, char **)
{
	*(long *)context = values[0] ? strtol(values[0], nullptr, 10) : 0;
	return 0;
}

static long run_sql(const struct scratch_ledger *scratch, const char *sql)
{
	sqlite3 *handle;
	long number = 0;

	assert_int_equal(sqlite3_open(scratch_get_path(scratch, "ledger.db"), &handle), SQLITE_OK);
	sqlite3_busy_timeout(handle, 10000);
	assert_int_equal(sqlite3_exec(handle, sql, store_integer, &number, nullptr), SQLITE_OK);
	sqlite3_close(handle);
	return number;
}

/* Adds more than a generation holds when keep_mb is 1, and waits until the tables have it. */
static void fill_and_wait_for_rollup(struct scratch_ledger *scratch)
{
	assert_true(add_batch(scratch, 6000));
	while ((uint64_t)run_sql(scratch, "SELECT accepted FROM pool") < ledger_get_totals(scratch->ledger)->accepted) {
		ledger_tick(scratch->ledger);
		usleep(2000);
	}
}

static void reopen_with_1_mb_limit(struct scratch_ledger *scratch)
{
	scratch->settings.ledger.keep_mb = 1;
	scratch_reopen(scratch);
}

LEDGER_TEST(totals_are_bit_identical_after_restart)
{
	struct account *account = scratch_load_account(scratch, 1);
	struct header header = {};
	struct error error;

	ledger_count_rejection(scratch->ledger, account);
	assert_true(add_batch(scratch, 1000));
	ledger_add_share(scratch->ledger, &(struct ledger_share){account, &header, 0.7, 99, true});
	assert_int_equal(account->accepted, 1000 / MINERS);
	assert_true(ledger_commit(scratch->ledger, &error));
	ledger_count_rejection(scratch->ledger, account);
	ledger_count_rejection(scratch->ledger, nullptr);
	ledger_count_upstream_result(scratch->ledger, true, 8);
	ledger_count_upstream_result(scratch->ledger, false, 8);
	struct ledger_totals before = *ledger_get_totals(scratch->ledger);
	double work = account->work;

	ledger_release_account(scratch->ledger, account);
	scratch_reopen(scratch);
	assert_memory_equal(ledger_get_totals(scratch->ledger), &before, sizeof before);
	assert_true(before.accepted == 1001 && before.rejected == 3 && before.best_difficulty == 99);
	assert_true(before.upstream_shares == 1 && before.upstream_work == 0.7 && before.upstream_accepted_work == 8);
	account = scratch_load_account(scratch, 1);
	assert_true(account->accepted == 51 && account->rejected == 2 && account->work == work);
	assert_true(account->upstream_work == 0.7 && account->best_difficulty == 99);
	ledger_release_account(scratch->ledger, account);
}

LEDGER_TEST(reloaded_account_has_current_totals_across_rollups)
{
	reopen_with_1_mb_limit(scratch);
	for (uint64_t round = 1; round <= 4; round++) {
		scratch_commit_share(scratch, 500, 1);
		for (unsigned rotation = 0; rotation < round; rotation++) {
			struct account *account = scratch_load_account(scratch, 500);

			assert_int_equal(account->accepted, round);
			ledger_release_account(scratch->ledger, account);
			fill_and_wait_for_rollup(scratch);
		}
	}
	assert_int_equal(run_sql(scratch, "SELECT count(*) FROM account WHERE name = 'rig500'"), 1);
}

LEDGER_TEST(account_without_shares_is_not_stored)
{
	struct account *account = scratch_load_account(scratch, 1);

	ledger_count_rejection(scratch->ledger, account);
	ledger_release_account(scratch->ledger, account);
	scratch_close(scratch);
	assert_int_equal(run_sql(scratch, "SELECT count(*) FROM account"), 0);
	assert_int_equal(run_sql(scratch, "SELECT rejected FROM pool"), 1);
}

[[noreturn]] static void serve_until_killed(struct scratch_ledger *scratch, volatile uint64_t *acknowledged)
{
	scratch_reopen(scratch);
	ledger_set_window_size(scratch->ledger, 1e9);
	while (add_batch(scratch, 1 + get_random_below(300))) {
		*acknowledged = ledger_get_totals(scratch->ledger)->accepted;
		ledger_tick(scratch->ledger);
	}
	abort();
}

LEDGER_TEST(sigkill_neither_loses_nor_duplicates_shares)
{
	volatile uint64_t *acknowledged = mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	scratch->settings.ledger.keep_mb = 1;
	scratch_close(scratch);
	for (int round = 0; round < 25; round++) {
		uint64_t target_count = *acknowledged + (round % 3 ? get_random_below(20000) : 0);
		pid_t child = fork();
		int status;

		if (child == 0)
			serve_until_killed(scratch, acknowledged);
		while (*acknowledged < target_count && kill(child, 0) == 0)
			usleep(500);
		usleep((useconds_t)get_random_below(20000));
		kill(child, SIGKILL);
		assert_true(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGKILL);
		assert_in_range(verify_ledger(scratch).last, *acknowledged, *acknowledged + 300);
	}
	scratch_reopen(scratch);
	const struct ledger_totals *totals = ledger_get_totals(scratch->ledger);

	assert_int_equal(totals->accepted, verify_ledger(scratch).last);
	assert_true(fabs(scratch_get_window_work(scratch) - totals->work) < 0.01);
	assert_true(labs(run_sql(scratch, "SELECT 10 * sum(work) FROM history WHERE period = 900 AND address = ''") -
			 lround(10 * totals->work)) <= 1);
}

LEDGER_TEST(torn_journal_keeps_complete_frames)
{
	scratch_close(scratch);
	if (fork() == 0) {
		scratch_reopen(scratch);
		_exit(!add_batch(scratch, 10) || !add_batch(scratch, 7));
	}
	wait(nullptr);
	const char *name = get_file_size(scratch, "ledger.journal-0") ? "ledger.journal-0" : "ledger.journal-1";
	off_t size = (off_t)get_file_size(scratch, name);

	assert_int_equal(verify_ledger(scratch).last, 17);
	assert_int_equal(truncate(scratch_get_path(scratch, name), size - 40), 0);
	assert_int_equal(verify_ledger(scratch).last, 10);
	assert_int_equal(truncate(scratch_get_path(scratch, name), size + 4096),
			 0); /* the size grew, but the data was not written */
	scratch_reopen(scratch);
	assert_true(add_batch(scratch, 5));
	assert_int_equal(verify_ledger(scratch).last, 15);
}

static void set_file_size_limit(rlim_t size)
{
	struct rlimit limit;

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = size < limit.rlim_max ? size : limit.rlim_max;
	setrlimit(RLIMIT_FSIZE, &limit);
}

LEDGER_TEST(full_disk_discards_the_batch_and_later_writes_succeed)
{
	struct ledger_block block = {.chain = "litecoin", .worker = "rig"};

	set_file_size_limit(30000);
	while (add_batch(scratch, 7))
		continue;
	uint64_t stored = ledger_get_totals(scratch->ledger)->accepted;

	scratch_add_share(scratch, 0, 777, 1e6);
	set_file_size_limit(0);
	bool share_stored = scratch_commit(scratch);
	bool block_stored = scratch_save_block(scratch, &block, nullptr, 0);

	set_file_size_limit(RLIM_INFINITY);
	assert_true(stored > 0 && !share_stored && !block_stored);
	assert_int_equal(ledger_get_totals(scratch->ledger)->accepted, stored);
	assert_int_equal(verify_ledger(scratch).last, stored);
	assert_true(add_batch(scratch, 100) && scratch_save_block(scratch, &block, nullptr, 0));
	scratch_reopen(scratch);
	assert_int_equal(verify_ledger(scratch).last, stored + 100);
	assert_true(ledger_get_totals(scratch->ledger)->best_difficulty < 1);
}

LEDGER_TEST(many_new_accounts_trigger_a_rollup)
{
	for (unsigned miner = 0; miner < 6000; miner++)
		scratch_commit_share(scratch, miner, 1);
	ledger_tick(scratch->ledger); /* the only tick, so no timed rotation can cause the rollup */
	for (int attempt = 0; attempt < 3000 && run_sql(scratch, "SELECT count(*) FROM account") < 6000; attempt++)
		usleep(10000);
	assert_int_equal(run_sql(scratch, "SELECT count(*) FROM account"), 6000);
}

LEDGER_TEST(failed_rollup_loses_no_share_and_is_retried)
{
	reopen_with_1_mb_limit(scratch);
	assert_true(add_batch(scratch, 6000));
	set_file_size_limit(10000); /* enough for the next generation's first frame, but not for the rollup */
	ledger_tick(scratch->ledger);
	bool stored = add_batch(scratch, 10);

	usleep(200000);
	set_file_size_limit(RLIM_INFINITY);
	assert_true(stored);
	assert_int_equal(verify_ledger(scratch).last, 6010);
	fill_and_wait_for_rollup(scratch);
	assert_int_equal(verify_ledger(scratch).last, 12010);
}

static bool add_shares_during_visit(void *context, const struct stored_share *)
{
	for (int round = 0; round < 50; round++)
		fill_and_wait_for_rollup(context);
	return false;
}

LEDGER_TEST(file_sizes_are_bounded_with_a_stalled_reader)
{
	struct error error;

	reopen_with_1_mb_limit(scratch);
	fill_and_wait_for_rollup(scratch);
	struct snapshot *snapshot = snapshot_open(&sqlite_backend, &scratch->settings, &error);

	snapshot_visit_shares(snapshot, add_shares_during_visit, scratch);
	assert_true(snapshot_close(snapshot, &error));
	assert_int_equal(access(scratch_get_path(scratch, "ledger.db-wal"), F_OK), 0);
	assert_in_range(get_file_size(scratch, "ledger.db-wal"), 0, MEGABYTE);
	scratch_close(scratch);
	assert_in_range(get_file_size(scratch, "ledger.db"), MEGABYTE / 2, 2 * MEGABYTE);
	struct share_summary retained = verify_ledger(scratch);

	assert_int_equal(retained.last, 51 * 6000);
	assert_in_range(retained.last - retained.first, 10000, 25000);
}

LEDGER_TEST(expired_shares_are_pruned_and_totals_remain)
{
	assert_true(add_batch(scratch, 100));
	scratch_close(scratch);
	run_sql(scratch, "UPDATE run SET time = time - 8 * 86400, checksum = NULL;"
			 "UPDATE history SET start = start - 40 * 86400, checksum = NULL");
	scratch_reopen(scratch);
	assert_true(add_batch(scratch, 10));
	scratch_close(scratch);
	struct share_summary retained = verify_ledger(scratch);

	assert_true(retained.first == 101 && retained.last == 110);
	assert_int_equal(run_sql(scratch, "SELECT count(*) FROM history WHERE start < unixepoch() - 86400"), 0);
}

LEDGER_TEST(inactive_account_is_pruned)
{
	scratch_commit_share(scratch, 500, 1);
	scratch_close(scratch);
	run_sql(scratch, "DELETE FROM run; UPDATE account SET last_share = last_share - 500 * 86400,"
			 " retention_time = retention_time - 500 * 86400, checksum = NULL");
	reopen_with_1_mb_limit(scratch);
	fill_and_wait_for_rollup(scratch);
	scratch_close(scratch);
	assert_int_equal(run_sql(scratch, "SELECT count(*) FROM account"), MINERS);
}

static void copy_history(void *context, const struct history *history, const struct error *error)
{
	assert_null(error);
	*(struct history *)context = *history;
}

LEDGER_TEST(history_sums_work_by_address_and_for_the_pool)
{
	scratch_commit_share(scratch, 1, 2);
	scratch_commit_share(scratch, 2, 5);
	scratch_reopen(scratch);
	for (enum history_span span = 0; span < HISTORY_SPAN_COUNT; span++) {
		struct history pool_history = {}, address_history = {};

		ledger_query_member_history(scratch->ledger, span, nullptr, nullptr, copy_history, &pool_history);
		ledger_query_member_history(scratch->ledger, span, "address002", nullptr, copy_history,
					    &address_history);
		assert_true(pool_history.work[pool_history.count - 1] + pool_history.work[pool_history.count - 2] == 7);
		assert_true(address_history.work[address_history.count - 1] +
				    address_history.work[address_history.count - 2] ==
			    5);
		assert_in_range(get_wall_time() - pool_history.start,
				(pool_history.count - 1) * pool_history.period_seconds,
				pool_history.count * pool_history.period_seconds + 60);
	}
}

static struct bytes read_file(const char *path)
{
	struct bytes bytes = {};
	FILE *file = check_allocation(fopen(path, "r"));

	bytes.size = fread(bytes_extend(&bytes, MEGABYTE), 1, MEGABYTE, file);
	fclose(file);
	return bytes;
}

static void write_file(const char *path, const char *mode, long offset, const void *data, size_t size)
{
	FILE *file = check_allocation(fopen(path, mode));

	assert_true(fseek(file, offset, SEEK_SET) == 0 && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static void assert_open_fails(struct scratch_ledger *scratch, const char *expected_text)
{
	struct error error;
	struct bytes before = read_file(scratch_get_path(scratch, "ledger.db"));

	assert_null(ledger_create(&sqlite_backend, &scratch->settings, &error));
	if (!strstr(error.text, expected_text))
		fail_test("expected \"%s\" in: %s", expected_text, error.text);
	struct bytes after = read_file(scratch_get_path(scratch, "ledger.db"));

	assert_int_equal(before.size, after.size);
	assert_memory_equal(before.data, after.data, before.size);
	bytes_clear(&before);
	bytes_clear(&after);
}

LEDGER_TEST(locked_foreign_or_corrupt_ledger_is_rejected_unmodified)
{
	struct error error;
	static const char zeroes[8192];

	assert_true(add_batch(scratch, 2000) && ledger_bind_network(scratch->ledger, "test", &error));
	assert_false(ledger_bind_network(scratch->ledger, "main", &error));
	assert_true(ledger_bind_network(scratch->ledger, "test", &error));
	assert_open_fails(scratch, "in use by another Assay");
	scratch_close(scratch);
	scratch->coin.name = "dogecoin";
	assert_open_fails(scratch, "\"litecoin\"; expected \"dogecoin\"");
	scratch->coin.name = "litecoin";
	run_sql(scratch, "PRAGMA user_version = 99");
	assert_open_fails(scratch, "newer Assay");
	run_sql(scratch, "PRAGMA user_version = 0");
	assert_open_fails(scratch, "not an Assay ledger");
	run_sql(scratch, "PRAGMA user_version = 2");
	write_file(scratch_get_path(scratch, "ledger.db"), "r+", (long)get_file_size(scratch, "ledger.db") - 3 * 8192L,
		   zeroes, sizeof zeroes);
	assert_open_fails(scratch, "corrupt");
	write_file(scratch_get_path(scratch, "ledger.db"), "r+", 0, "not a database", 14);
	assert_open_fails(scratch, "corrupt");
	assert_int_equal(access(scratch_get_path(scratch, "ledger.db-wal"), F_OK), -1);
}

LEDGER_TEST(ledger_without_data_dir_counts_shares_and_stores_none)
{
	char *directory = scratch->settings.data_dir;

	scratch->settings.data_dir = nullptr;
	scratch_reopen(scratch);
	scratch->settings.data_dir = directory;
	assert_true(add_batch(scratch, 50));
	ledger_tick(scratch->ledger);
	assert_int_equal(ledger_get_totals(scratch->ledger)->accepted, 50);
	assert_int_equal(verify_ledger(scratch).last, 0);
}

/* Requests on a started ledger */

struct request_result {
	unsigned callback_count;
	bool failed;
	struct account *account;
	size_t block_count;
	int64_t paid;
};

static void handle_saved(void *context, const struct error *error)
{
	struct request_result *result = context;

	result->callback_count++;
	result->failed = error;
}

static void handle_account(void *context, struct account *account, const struct error *error)
{
	((struct request_result *)context)->account = account;
	handle_saved(context, error);
}

static void handle_blocks(void *context, const struct listed_block *blocks, size_t block_count, uint64_t,
			  const struct error *error)
{
	struct request_result *result = context;

	result->block_count = block_count;
	for (size_t i = 0; i < block_count; i++)
		result->paid += blocks[i].paid;
	handle_saved(context, error);
}

static struct event_base *start_ledger(struct scratch_ledger *scratch)
{
	struct event_base *base = check_allocation(event_base_new());

	ledger_start(scratch->ledger, base);
	return base;
}

static void stop_ledger(struct scratch_ledger *scratch, struct event_base *base)
{
	ledger_stop(scratch->ledger);
	event_base_free(base);
}

static void wait_for_callback(struct event_base *base, const struct request_result *result)
{
	while (!result->callback_count)
		assert_int_equal(event_base_loop(base, EVLOOP_ONCE), 0);
}

static struct ledger_request *request_account(struct scratch_ledger *scratch, struct request_result *result)
{
	return ledger_load_account(scratch->ledger, "rig001", "address001", &(struct script){22, {0, 20, 1}},
				   handle_account, result);
}

LEDGER_TEST(concurrent_loads_return_one_account_and_cancelled_load_has_no_callback)
{
	struct request_result cancelled = {}, first = {}, second = {}, cached = {};

	scratch_commit_share(scratch, 1, 5);
	scratch_reopen(scratch);
	struct event_base *base = start_ledger(scratch);

	ledger_cancel_request(request_account(scratch, &cancelled));
	assert_non_null(request_account(scratch, &first));
	assert_non_null(request_account(scratch, &second));
	assert_int_equal(first.callback_count, 0);
	wait_for_callback(base, &second);
	assert_null(request_account(scratch, &cached));
	stop_ledger(scratch, base);
	assert_true(cancelled.callback_count == 0 && first.callback_count == 1 && cached.callback_count == 1);
	assert_true(first.account->work == 5 && second.account == first.account && cached.account == first.account);
	for (int i = 0; i < 3; i++)
		ledger_release_account(scratch->ledger, first.account);
}

LEDGER_TEST(failed_account_read_is_an_error_and_creates_no_duplicate)
{
	struct request_result result = {};

	scratch_commit_share(scratch, 1, 5);
	scratch_reopen(scratch);
	run_sql(scratch, "ALTER TABLE account RENAME TO unreadable");
	request_account(scratch, &result);
	assert_true(result.callback_count == 1 && result.failed && !result.account);
	run_sql(scratch, "ALTER TABLE unreadable RENAME TO account");
	scratch_commit_share(scratch, 1, 5);
	scratch_close(scratch);
	assert_int_equal(run_sql(scratch, "SELECT count(*) FROM account"), 1);
	assert_int_equal(run_sql(scratch, "SELECT accepted FROM account"), 2);
}

LEDGER_TEST(external_write_lock_delays_only_writes)
{
	struct ledger_block block = {.chain = "litecoin", .worker = "rig"};
	struct payment payments[] = {{"address001", {22, {0, 20, 1}}, .amount = 1000, .carried = -30},
				     {"address002", {22, {0, 20, 2}}, .carried = 30}};
	struct request_result saved = {}, cancelled = {}, loaded = {}, listed = {};
	struct error error;
	sqlite3 *other;

	scratch_commit_share(scratch, 2, 1);
	struct event_base *base = start_ledger(scratch);

	assert_int_equal(sqlite3_open(scratch_get_path(scratch, "ledger.db"), &other), SQLITE_OK);
	assert_int_equal(sqlite3_exec(other, "BEGIN IMMEDIATE", nullptr, nullptr, nullptr), SQLITE_OK);
	assert_true(ledger_bind_network(scratch->ledger, "test", &error));
	assert_non_null(ledger_save_block(scratch->ledger, &block, payments, 2, handle_saved, &saved));
	assert_int_equal(scratch_get_balance(scratch, 2), 30);
	block.status = BLOCK_ORPHANED;
	ledger_cancel_request(ledger_save_block(scratch->ledger, &block, payments, 2, handle_saved, &cancelled));
	assert_int_equal(scratch_get_balance(scratch, 2), 0);

	request_account(scratch, &loaded);
	ledger_query_blocks(scratch->ledger, &(struct block_filter){.limit = 10}, handle_blocks, &listed);
	wait_for_callback(base, &loaded);
	wait_for_callback(base, &listed);
	assert_true(!loaded.failed && !listed.failed && listed.block_count == 0 && saved.callback_count == 0);
	ledger_release_account(scratch->ledger, loaded.account);

	sqlite3_close(other);
	stop_ledger(scratch, base);
	assert_true(saved.callback_count == 1 && !saved.failed && cancelled.callback_count == 0);
	assert_int_equal(run_sql(scratch, "SELECT count(*) FROM block WHERE status = 'orphaned'"), 1);
	assert_int_equal(run_sql(scratch, "SELECT network = 'test' FROM pool"), 1);
}

LEDGER_TEST(block_query_filters_by_address_and_can_be_cancelled)
{
	struct request_result all = {}, filtered = {}, cancelled = {};

	for (uint8_t i = 1; i <= 4; i++) {
		struct ledger_block block = {.id = {{i}}, .chain = "litecoin", .worker = "rig"};

		assert_true(scratch_save_block(scratch, &block,
					       &(struct payment){"address001", {22, {0, 20, 1}}, .amount = i}, i % 2));
	}
	struct event_base *base = start_ledger(scratch);

	ledger_cancel_request(ledger_query_blocks(scratch->ledger, &(struct block_filter){"address001", .limit = 10},
						  handle_blocks, &cancelled));
	ledger_query_blocks(scratch->ledger, &(struct block_filter){.limit = 3}, handle_blocks, &all);
	ledger_query_blocks(scratch->ledger, &(struct block_filter){"address001", .limit = 10}, handle_blocks,
			    &filtered);
	stop_ledger(scratch, base);
	assert_true(cancelled.callback_count == 0 && all.block_count == 3 && all.paid == 0);
	assert_true(filtered.block_count == 2 && filtered.paid == 1 + 3);
}

LEDGER_TEST(member_queries_match_every_spelling_and_one_name_has_several_accounts)
{
	static const struct script script = {22, {0, 20, 1}};
	struct ledger_block block = {.chain = "litecoin", .worker = "rig"};
	struct request_result other = {}, listed = {};
	struct history history = {};
	struct error error;

	scratch_commit_share(scratch, 1, 2);
	scratch_commit_share(scratch, 2, 4);
	ledger_load_account(scratch->ledger, "rig001", "ADDRESS001", &script, handle_account, &other);
	ledger_add_share(scratch->ledger, &(struct ledger_share){other.account, &(struct header){}, 8, 8, false});
	assert_success(ledger_commit(scratch->ledger, &error));
	ledger_release_account(scratch->ledger, other.account);
	assert_true(scratch_save_block(scratch, &block, &(struct payment){"ADDRESS001", script, .amount = 7}, 1));
	scratch_reopen(scratch);
	struct account *account = scratch_load_account(scratch, 1);

	assert_true(account->work == 2);
	ledger_release_account(scratch->ledger, account);
	ledger_query_blocks(scratch->ledger, &(struct block_filter){"address001", script, .limit = 10}, handle_blocks,
			    &listed);
	assert_int_equal(listed.paid, 7);
	ledger_query_member_history(scratch->ledger, HISTORY_DAY, "address001", &script, copy_history, &history);
	assert_true(history.work[history.count - 1] + history.work[history.count - 2] == 2 + 8);
}

TEST(retention_clock_ignores_jumps_and_converges_on_the_wall_clock)
{
	const double start = 1e9, month = 30 * 86400;
	struct retention_clock clock = {.time = start};

	assert_true(retention_clock_advance(&clock, start + 10, 10) == start + 10);
	assert_true(retention_clock_advance(&clock, start + month, 20) == start + 30);
	assert_true(retention_clock_advance(&clock, start - month, 30) == start + 35);
	assert_true(retention_clock_advance(&clock, start + 100, 100) == start + 100);
	assert_true(retention_clock_advance(&clock, start + month, 100 + month) == start + month);
	assert_true(retention_clock_advance(&clock, start, 4000 + month) == start); /* a lasting correction */
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ledger_test(totals_are_bit_identical_after_restart),
		ledger_test(reloaded_account_has_current_totals_across_rollups),
		ledger_test(account_without_shares_is_not_stored),
		ledger_test(sigkill_neither_loses_nor_duplicates_shares),
		ledger_test(torn_journal_keeps_complete_frames),
		ledger_test(full_disk_discards_the_batch_and_later_writes_succeed),
		ledger_test(many_new_accounts_trigger_a_rollup),
		ledger_test(failed_rollup_loses_no_share_and_is_retried),
		ledger_test(file_sizes_are_bounded_with_a_stalled_reader),
		ledger_test(expired_shares_are_pruned_and_totals_remain),
		ledger_test(inactive_account_is_pruned),
		ledger_test(history_sums_work_by_address_and_for_the_pool),
		ledger_test(locked_foreign_or_corrupt_ledger_is_rejected_unmodified),
		ledger_test(ledger_without_data_dir_counts_shares_and_stores_none),
		ledger_test(concurrent_loads_return_one_account_and_cancelled_load_has_no_callback),
		ledger_test(failed_account_read_is_an_error_and_creates_no_duplicate),
		ledger_test(external_write_lock_delays_only_writes),
		ledger_test(block_query_filters_by_address_and_can_be_cancelled),
		ledger_test(member_queries_match_every_spelling_and_one_name_has_several_accounts),
		cmocka_unit_test(retention_clock_ignores_jumps_and_converges_on_the_wall_clock),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
