/* Damaged files: what is repaired, what is lost, and that nothing changes silently. */
#include "support/check.h"

#include <sqlite3.h>

#include "base/log.h"
#include "base/memory.h"
#include "ledger/journal.h"
#include "ledger/snapshot.h"
#include "sqlite/sqlite_store.h"
#include "support/scratch_files.h"

enum { MINER_COUNT = 4, BATCH_COUNT = 10, BATCH_SIZE = 5, SHARE_COUNT = BATCH_COUNT * BATCH_SIZE, CARRIED = 30 };

static const char journal_name[] = "ledger.journal-1"; /* of the first generation */

TEST(checksum_repairs_one_word_and_never_returns_other_data)
{
	for (int round = 0; round < 20000; round++) {
		uint8_t original[100], data[sizeof original];
		size_t size = 1 + get_random_below(sizeof original), damage_count = 1 + get_random_below(3);

		fill_random_bytes(original, size);
		memcpy(data, original, size);
		struct checksum checksum = checksum_compute(data, size);

		assert_int_equal(checksum_verify(data, size, &checksum), CHECKSUM_VALID);
		for (size_t i = 0; i < damage_count; i++) {
			size_t offset = get_random_below(size + sizeof checksum);

			*(offset < size ? &data[offset] : (uint8_t *)&checksum + offset - size) ^=
				(uint8_t)(1 + get_random_below(255));
		}
		enum checksum_result result = checksum_verify(data, size, &checksum);

		assert_true(damage_count > 1 || result == CHECKSUM_REPAIRED);
		if (result != CHECKSUM_INVALID)
			assert_memory_equal(data, original, size);
	}
}

TEST(checksum_format_is_stable)
{
	struct checksum checksum = checksum_compute("\x01\0\0\0\x02", 5);

	assert_true(checksum.sum == 3 && checksum.sum_of_sums == 4);
	assert_int_equal(checksum_compute("", 0).hash, 0x2d06800538d394c2); /* XXH3's published value */
}

static void add_shares(struct scratch_ledger *scratch)
{
	ledger_set_window_size(scratch->ledger, 1000);
	for (unsigned number = 1; number <= SHARE_COUNT; number++) {
		scratch_add_share(scratch, number, 1 + number % MINER_COUNT, 1);
		if (number % BATCH_SIZE == 0)
			assert_true(scratch_commit(scratch));
	}
}

/* Leaves the files as SIGKILL would after add_shares, and returns the journal. */
static struct bytes crash_after_shares(struct scratch_ledger *scratch)
{
	add_shares(scratch);
	struct bytes database = scratch_read_file(scratch, "ledger.db"),
		     journal = scratch_read_file(scratch, journal_name);

	scratch_close(scratch);
	scratch_write_file(scratch, "ledger.db", &database);
	scratch_write_file(scratch, journal_name, &journal);
	bytes_clear(&database);
	return journal;
}

static struct generation read_journal(const struct scratch_ledger *scratch)
{
	struct error error;
	struct generation generation = {.number = 1};
	struct journal *journal = journal_open(scratch->settings.data_dir, &error);

	assert_success(journal && journal_read(journal, &generation, &error));
	journal_close(journal);
	return generation;
}

LEDGER_TEST(bit_flip_in_any_journal_byte_is_repaired)
{
	struct bytes original = crash_after_shares(scratch);

	assert_true(original.size > 1000);
	for (size_t offset = 0; offset < original.size; offset++) {
		scratch_write_file(scratch, journal_name, &original);
		scratch_flip_bit(scratch, journal_name, 8 * offset + get_random_below(8));
		struct generation generation = read_journal(scratch);

		assert_true(bytes_equal(&generation.frames, &original));
		bytes_clear(&generation.frames);
	}
	scratch_reopen(scratch);
	assert_true(scratch_get_window_work(scratch) == SHARE_COUNT);
	assert_int_equal(scratch_count_files(scratch, "ledger.journal-1.damaged-*"), 1);
	bytes_clear(&original);
}

static bool count_share(void *context, const struct stored_share *share)
{
	struct header expected = scratch_make_header(share->number);

	assert_memory_equal(share->header, &expected, sizeof expected);
	assert_int_equal(strtoul(share->worker + strlen("rig"), nullptr, 10), 1 + share->number % MINER_COUNT);
	++*(size_t *)context;
	return true;
}

static size_t count_reported_shares(const struct scratch_ledger *scratch)
{
	struct error error;
	struct snapshot *snapshot = snapshot_open(&sqlite_backend, &scratch->settings, &error);
	size_t count = 0;

	assert_success(snapshot);
	snapshot_visit_shares(snapshot, count_share, &count);
	assert_success(snapshot_close(snapshot, &error));
	return count;
}

LEDGER_TEST(destroyed_frame_costs_only_its_batch_and_the_file_is_preserved)
{
	struct bytes journal = crash_after_shares(scratch), database = scratch_read_file(scratch, "ledger.db");
	struct frame_header header;
	size_t frame_count = 0;

	for (size_t offset = 0; offset < journal.size; offset += header.size, frame_count++) {
		struct bytes damaged = {};

		memcpy(&header, journal.data + offset, sizeof header);
		bytes_append(&damaged, journal.data, journal.size);
		fill_random_bytes(damaged.data + offset + (frame_count % 2 ? sizeof header : 0), 100);
		scratch_close(scratch);
		scratch_remove_files(scratch);
		scratch_write_file(scratch, "ledger.db", &database);
		scratch_write_file(scratch, journal_name, &damaged);
		assert_int_equal(count_reported_shares(scratch), SHARE_COUNT - BATCH_SIZE);
		scratch_reopen(scratch);
		assert_int_equal(count_reported_shares(scratch), SHARE_COUNT - BATCH_SIZE);
		assert_true(scratch_get_window_work(scratch) == SHARE_COUNT - BATCH_SIZE);
		assert_int_equal(scratch_count_files(scratch, "ledger.journal-1.damaged-*"), 1);
		bytes_clear(&damaged);
	}
	assert_int_equal(frame_count, BATCH_COUNT);
	bytes_clear(&journal);
	bytes_clear(&database);
}

LEDGER_TEST(torn_tail_of_any_length_is_not_corruption)
{
	struct bytes journal = crash_after_shares(scratch);

	while (journal.size--) {
		scratch_write_file(scratch, journal_name, &journal);
		struct generation generation = read_journal(scratch);

		assert_false(generation.is_incomplete);
		assert_in_range(journal.size - generation.frames.size, 0, 1200);
		bytes_clear(&generation.frames);
	}
	bytes_clear(&journal);
}

static void fill_database(struct scratch_ledger *scratch)
{
	struct ledger_block block = {.id = {{1}}, .chain = "litecoin", .worker = "rig", .status = BLOCK_ACCEPTED};
	struct payment payments[] = {{"address001", {22, {0, 20, 1}}, .amount = 1000, .carried = -CARRIED},
				     {"address002", {22, {0, 20, 2}}, .carried = CARRIED}};

	add_shares(scratch);
	assert_true(scratch_save_block(scratch, &block, payments, COUNT_OF(payments)));
	scratch_reopen(scratch);
}

/* Most of a small database is unused, so this returns an offset at or just after a byte that is not zero. */
static size_t pick_used_offset(const struct bytes *contents)
{
	size_t offset;

	do
		offset = get_random_below(contents->size);
	while (!contents->data[offset] && !(offset && contents->data[offset - 1]));
	return offset;
}

/* The header of the file and of each page, in turn, and then any used byte. */
static size_t pick_flipped_offset(const struct bytes *contents, size_t round)
{
	enum { FILE_HEADER_BYTES = 100, PAGE_BYTES = 8192, PAGE_HEADER_BYTES = 12 };

	switch (round % 4) {
	case 0:
		return get_random_below(FILE_HEADER_BYTES + PAGE_HEADER_BYTES);
	case 1:
		return get_random_below(contents->size / PAGE_BYTES) * PAGE_BYTES + get_random_below(PAGE_HEADER_BYTES);
	default:
		return pick_used_offset(contents);
	}
}

LEDGER_TEST(bit_flip_anywhere_in_the_database_is_repaired_and_the_file_is_preserved)
{
	fill_database(scratch);
	struct scratch_summary expected = scratch_summarize(scratch);

	scratch_close(scratch);
	struct bytes original = scratch_read_file(scratch, "ledger.db");

	for (size_t round = 0; round < 100; round++) {
		scratch_remove_files(scratch);
		scratch_write_file(scratch, "ledger.db", &original);
		scratch_flip_bit(scratch, "ledger.db", 8 * pick_flipped_offset(&original, round) + get_random_below(8));
		scratch_reopen(scratch);
		struct scratch_summary actual = scratch_summarize(scratch);

		assert_memory_equal(&actual, &expected, sizeof expected);
		assert_int_equal(scratch_count_files(scratch, "ledger.db.damaged-*"), 1);
		scratch_close(scratch);
	}
	bytes_clear(&original);
}

static void execute_sql(const struct scratch_ledger *scratch, const char *sql)
{
	sqlite3 *handle;

	assert_int_equal(sqlite3_open(scratch_get_path(scratch, "ledger.db"), &handle), SQLITE_OK);
	assert_int_equal(sqlite3_exec(handle, sql, nullptr, nullptr, nullptr), SQLITE_OK);
	sqlite3_close(handle);
}

LEDGER_TEST(altered_scripts_and_amounts_are_repaired_in_a_copy_and_at_start)
{
	struct error error;

	fill_database(scratch);
	struct scratch_summary expected = scratch_summarize(scratch);

	scratch_close(scratch);
	execute_sql(scratch, "UPDATE slice SET script = x'00140100000000000000000000000000000000000080'"
			     " WHERE address = 'address001'; UPDATE payment SET carried = -carried");
	scratch_flip_bit(
		scratch, "ledger.db",
		8 * scratch_find_bytes(scratch, "ledger.db", scratch_make_header(9).bytes + HEADER_MERKLE_ROOT, 32));
	assert_int_equal(count_reported_shares(scratch), SHARE_COUNT);
	scratch->ledger = ledger_create_copy(&sqlite_backend, &scratch->settings, &error);
	assert_success(scratch->ledger);
	for (size_t preserved_count = 0; preserved_count < 2; preserved_count++) {
		struct scratch_summary actual = scratch_summarize(scratch);

		assert_memory_equal(&actual, &expected, sizeof expected);
		assert_int_equal(scratch_count_files(scratch, "ledger.db.damaged-*"), preserved_count);
		scratch_reopen(scratch);
	}
	assert_int_equal(count_reported_shares(scratch), SHARE_COUNT);
}

LEDGER_TEST(damaged_table_definition_is_restored)
{
	static const char definition[] = "TABLE payment (";

	fill_database(scratch);
	scratch_close(scratch);
	execute_sql(scratch, "VACUUM"); /* removes the definitions from before each ALTER TABLE */
	scratch_flip_bit(scratch, "ledger.db",
			 8 * scratch_find_bytes(scratch, "ledger.db", definition, strlen(definition)));
	scratch_reopen(scratch);
	assert_int_equal(scratch_get_balance(scratch, 2), CARRIED);
	assert_int_equal(scratch_count_files(scratch, "ledger.db.damaged-*"), 1);
}

LEDGER_TEST(row_beyond_repair_is_dropped_alone)
{
	fill_database(scratch);
	scratch_close(scratch);
	execute_sql(scratch, "UPDATE slice SET script = randomblob(22)"
			     " WHERE number = (SELECT max(number) FROM slice)");
	scratch_reopen(scratch);
	assert_true(scratch_get_window_work(scratch) == SHARE_COUNT - 1);
	assert_int_equal(scratch_get_balance(scratch, 2), CARRIED);
	assert_int_equal(scratch_count_files(scratch, "ledger.db.damaged-*"), 1);
}

static void store_failure(void *context, const struct listed_block *, size_t, uint64_t, const struct error *error)
{
	*(bool *)context = error && strstr(error->text, "checksum");
}

LEDGER_TEST(row_that_is_damaged_while_running_is_neither_read_nor_updated)
{
	struct ledger_block block = {.id = {{1}}, .chain = "litecoin", .worker = "rig", .status = BLOCK_MATURE};
	bool has_failed = false;

	fill_database(scratch);
	execute_sql(scratch, "UPDATE block SET reward = 4");
	ledger_query_blocks(scratch->ledger, &(struct block_filter){.limit = 10}, store_failure, &has_failed);
	assert_true(has_failed);
	assert_false(scratch_save_block(scratch, &block, nullptr, 0));
	scratch_reopen(scratch);
	assert_true(scratch_save_block(scratch, &block, nullptr, 0));
}

LEDGER_TEST(version_1_copy_equals_the_migrated_ledger_and_changes_no_file)
{
	struct error error;

	scratch_copy_version_1(scratch);
	scratch->ledger = ledger_create_copy(&sqlite_backend, &scratch->settings, &error);
	assert_success(scratch->ledger);
	struct scratch_summary copied = scratch_summarize(scratch);

	assert_int_equal(scratch_count_files(scratch, "*"), 4);
	scratch_reopen(scratch);
	struct scratch_summary migrated = scratch_summarize(scratch);

	assert_true(migrated.totals.accepted > 0);
	assert_memory_equal(&copied, &migrated, sizeof copied);
	assert_int_equal(scratch_count_files(scratch, "*.damaged-*"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(checksum_repairs_one_word_and_never_returns_other_data),
		cmocka_unit_test(checksum_format_is_stable),
		ledger_test(bit_flip_in_any_journal_byte_is_repaired),
		ledger_test(destroyed_frame_costs_only_its_batch_and_the_file_is_preserved),
		ledger_test(torn_tail_of_any_length_is_not_corruption),
		ledger_test(bit_flip_anywhere_in_the_database_is_repaired_and_the_file_is_preserved),
		ledger_test(altered_scripts_and_amounts_are_repaired_in_a_copy_and_at_start),
		ledger_test(damaged_table_definition_is_restored),
		ledger_test(row_beyond_repair_is_dropped_alone),
		ledger_test(row_that_is_damaged_while_running_is_neither_read_nor_updated),
		ledger_test(version_1_copy_equals_the_migrated_ledger_and_changes_no_file),
	};

	log_mute(true);
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
