#include "check.h"

#include "scratch_files.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file_io.h"
#include "base/memory.h"

static struct bytes read_path(const char *path)
{
	FILE *file = fopen(path, "re");
	struct bytes contents = {};
	uint8_t buffer[65536];

	if (!file)
		fail_test("cannot open %s", path);
	while (!feof(file) && !ferror(file))
		bytes_append(&contents, buffer, fread(buffer, 1, sizeof buffer, file));
	fclose(file);
	return contents;
}

struct bytes scratch_read_file(const struct scratch_ledger *scratch, const char *name)
{
	return read_path(scratch_get_path(scratch, name));
}

void scratch_write_file(const struct scratch_ledger *scratch, const char *name, const struct bytes *contents)
{
	assert_true(file_replace(scratch_get_path(scratch, name), nullptr, contents->data, contents->size, 0644));
}

static size_t match_files(const struct scratch_ledger *scratch, const char *pattern, bool should_remove)
{
	DIR *directory = check_allocation(opendir(scratch->settings.data_dir));
	size_t count = 0;

	for (struct dirent *entry; (entry = readdir(directory));) {
		if (fnmatch(pattern, entry->d_name, FNM_PERIOD) != 0)
			continue;
		count++;
		if (should_remove)
			assert_int_equal(unlink(scratch_get_path(scratch, entry->d_name)), 0);
	}
	closedir(directory);
	return count;
}

size_t scratch_count_files(const struct scratch_ledger *scratch, const char *pattern)
{
	return match_files(scratch, pattern, false);
}

void scratch_remove_files(const struct scratch_ledger *scratch)
{
	match_files(scratch, "*", true);
}

size_t scratch_find_bytes(const struct scratch_ledger *scratch, const char *name, const void *bytes, size_t size)
{
	struct bytes contents = scratch_read_file(scratch, name);
	const uint8_t *found = contents.size ? memmem(contents.data, contents.size, bytes, size) : nullptr;

	if (!found)
		fail_test("%s lacks the expected bytes", name);
	size_t offset = (size_t)(found - contents.data);

	bytes_clear(&contents);
	return offset;
}

void scratch_flip_bit(const struct scratch_ledger *scratch, const char *name, size_t bit_index)
{
	struct bytes contents = scratch_read_file(scratch, name);

	if (bit_index / 8 >= contents.size)
		fail_test("bit %zu is beyond the end of %s", bit_index, name);
	contents.data[bit_index / 8] ^= (uint8_t)(1 << bit_index % 8);
	scratch_write_file(scratch, name, &contents);
	bytes_clear(&contents);
}

void scratch_copy_version_1(struct scratch_ledger *scratch)
{
	static const char *const names[] = {"ledger.db", "ledger.db-wal", "ledger.journal-0", "ledger.journal-1"};

	scratch_close(scratch);
	scratch_remove_files(scratch);
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		char *path = format_string("tests/system/ledgers/version-1/%s", names[i]);
		struct bytes contents = read_path(path);

		scratch_write_file(scratch, names[i], &contents);
		bytes_clear(&contents);
		free(path);
	}
}

/* Frees `weights`. */
static struct checksum summarize_weights(struct payee_weight *weights, const size_t *count)
{
	struct bytes encoded = {};

	bytes_append_le(&encoded, *count, sizeof(uint64_t));
	for (size_t i = 0; i < *count; i++) {
		bytes_append_var_bytes(&encoded, weights[i].address, strlen(weights[i].address));
		bytes_append_var_bytes(&encoded, weights[i].script->bytes, weights[i].script->size);
		bytes_append(&encoded, &weights[i].work, sizeof weights[i].work);
		bytes_append(&encoded, &weights[i].balance, sizeof weights[i].balance);
	}
	struct checksum checksum = checksum_compute(encoded.data, encoded.size);

	bytes_clear(&encoded);
	free(weights);
	return checksum;
}

struct scratch_summary scratch_summarize(struct scratch_ledger *scratch)
{
	struct payouts *payouts = ledger_get_payouts(scratch->ledger);
	struct scratch_summary summary = {.totals = *ledger_get_totals(scratch->ledger)};
	size_t count;

	ledger_count_blocks(scratch->ledger, summary.block_counts);
	summary.window = summarize_weights(window_compute_weights(payouts_get_window(payouts), &count), &count);
	summary.balances = summarize_weights(balances_get_weights(payouts_get_balances(payouts), &count), &count);
	return summary;
}
