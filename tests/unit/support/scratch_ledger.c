#include "check.h"

#include "scratch_ledger.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "sqlite/sqlite_store.h"

int scratch_set_up(void **state)
{
	struct scratch_ledger *scratch = *state = allocate_array(1, sizeof *scratch);

	scratch->coin.name = "litecoin";
	scratch->settings.coin = &scratch->coin;
	scratch->settings.ledger = (struct ledger_settings){.keep_days = 7, .keep_mb = 64};
	/* Every write to the ledger is synced, which costs nothing on a tmpfs. */
	const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";

	scratch->settings.data_dir = check_allocation(mkdtemp(format_string("%s/assay ledger?%%#XXXXXX", parent)));
	scratch_reopen(scratch);
	return 0;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
	return remove(path);
}

int scratch_tear_down(void **state)
{
	struct scratch_ledger *scratch = *state;

	scratch_close(scratch);
	int status = nftw(scratch->settings.data_dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);

	free(scratch->settings.data_dir);
	free(scratch);
	return status;
}

void scratch_close(struct scratch_ledger *scratch)
{
	ledger_close(scratch->ledger);
	scratch->ledger = nullptr;
}

void scratch_reopen(struct scratch_ledger *scratch)
{
	struct error error;

	scratch_close(scratch);
	scratch->ledger = ledger_create(&sqlite_backend, &scratch->settings, &error);
	if (!scratch->ledger)
		fail_test("%s", error.text);
}

const char *scratch_get_path(const struct scratch_ledger *scratch, const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/%s", scratch->settings.data_dir, name);
	return path;
}

static void store_account(void *context, struct account *account, const struct error *error)
{
	if (error)
		fail_test("%s", error->text);
	*(struct account **)context = account;
}

struct account *scratch_load_account(struct scratch_ledger *scratch, unsigned miner)
{
	char name[32], address[32];
	struct script script = {22, {0, 20}};
	struct account *account = nullptr;

	store_le32(script.bytes + 2, miner);
	sprintf(name, "rig%03u", miner);
	sprintf(address, "address%03u", miner);
	assert_null(ledger_load_account(scratch->ledger, name, address, &script, store_account, &account));
	return account;
}

struct header scratch_make_header(uint64_t share_number)
{
	struct header header = {};
	uint32_t hash = (uint32_t)(share_number * 0x9e3779b97f4a7c15 >> 32);

	store_le32(header.bytes + HEADER_VERSION, 0x20000000 | (hash & 0x6000));
	store_le32(header.bytes + HEADER_PREVHASH, (uint32_t)(share_number / 1000));
	for (size_t offset = HEADER_MERKLE_ROOT; offset < HEADER_NTIME; offset += 4)
		store_le32(header.bytes + offset, hash * (uint32_t)offset);
	store_le32(header.bytes + HEADER_NTIME, (uint32_t)(share_number / 7));
	store_le32(header.bytes + HEADER_NBITS, (uint32_t)(share_number / 5000));
	store_le32(header.bytes + HEADER_NONCE, (uint32_t)share_number);
	return header;
}

void scratch_add_share(struct scratch_ledger *scratch, uint64_t share_number, unsigned miner, double difficulty)
{
	struct header header = scratch_make_header(share_number);
	struct ledger_share share = {scratch_load_account(scratch, miner), &header, difficulty, 3 * difficulty, false};

	ledger_add_share(scratch->ledger, &share);
	scratch->batch[scratch->batch_size++] = share.account;
}

bool scratch_commit(struct scratch_ledger *scratch)
{
	struct error error;
	bool stored = ledger_commit(scratch->ledger, &error);

	while (scratch->batch_size)
		ledger_release_account(scratch->ledger, scratch->batch[--scratch->batch_size]);
	return stored;
}

void scratch_commit_share(struct scratch_ledger *scratch, unsigned miner, double difficulty)
{
	scratch_add_share(scratch, ledger_get_totals(scratch->ledger)->accepted + 1, miner, difficulty);
	assert_true(scratch_commit(scratch));
}

static unsigned get_miner(const struct payee_weight *weight)
{
	struct script expected = {22, {0, 20}};
	unsigned miner = (unsigned)strtoul(weight->address + strlen("address"), nullptr, 10);

	store_le32(expected.bytes + 2, miner);
	assert_true(script_equal(weight->script, &expected));
	return miner;
}

int64_t scratch_get_balance(struct scratch_ledger *scratch, unsigned miner)
{
	size_t count;
	struct payee_weight *weights =
		balances_get_weights(payouts_get_balances(ledger_get_payouts(scratch->ledger)), &count);
	int64_t balance = 0;

	for (size_t i = 0; i < count; i++)
		balance += get_miner(&weights[i]) == miner ? weights[i].balance : 0;
	free(weights);
	return balance;
}

double scratch_get_window_work(struct scratch_ledger *scratch)
{
	size_t count;
	struct payee_weight *weights =
		window_compute_weights(payouts_get_window(ledger_get_payouts(scratch->ledger)), &count);
	work_units work = 0;

	for (size_t i = 0; i < count; i++) {
		get_miner(&weights[i]);
		work += weights[i].work;
	}
	free(weights);
	return units_to_difficulty(work);
}

static void store_result(void *context, const struct error *error)
{
	*(bool *)context = !error;
}

bool scratch_save_block(struct scratch_ledger *scratch, const struct ledger_block *block,
			const struct payment *payments, size_t payment_count)
{
	bool saved = false;

	assert_null(ledger_save_block(scratch->ledger, block, payments, payment_count, store_result, &saved));
	return saved;
}
