/* A test fixture: a SQLite ledger in a temporary directory, with helpers that fill it. Unless the test calls
 * ledger_start, every request completes synchronously. */
#ifndef ASSAY_TESTS_SCRATCH_LEDGER_H
#define ASSAY_TESTS_SCRATCH_LEDGER_H

#include "ledger/ledger.h"

struct scratch_ledger {
	struct coin coin;
	struct settings settings;
	struct ledger *ledger;       /* open at the start of a test */
	struct account *batch[8192]; /* one reference for each uncommitted share */
	size_t batch_size;
};

#define LEDGER_TEST(name)                                      \
	static void name##_in(struct scratch_ledger *scratch); \
	static void name(void **state)                         \
	{                                                      \
		name##_in(*state);                             \
	}                                                      \
	static void name##_in(struct scratch_ledger *scratch)
#define ledger_test(name) cmocka_unit_test_setup_teardown(name, scratch_set_up, scratch_tear_down)

int scratch_set_up(void **state);
int scratch_tear_down(void **state);

void scratch_close(struct scratch_ledger *scratch);
void scratch_reopen(struct scratch_ledger *scratch);
const char *scratch_get_path(const struct scratch_ledger *scratch, const char *name); /* valid until the next call */

/* Miner N has the name "rigN" and the address "addressN", with N in at least three digits. The caller owns one
 * reference. */
struct account *scratch_load_account(struct scratch_ledger *scratch, unsigned miner);

/* The header is a function of `share_number`, so that a reader can verify it. */
struct header scratch_make_header(uint64_t share_number);
void scratch_add_share(struct scratch_ledger *scratch, uint64_t share_number, unsigned miner, double difficulty);
bool scratch_commit(struct scratch_ledger *scratch);
void scratch_commit_share(struct scratch_ledger *scratch, unsigned miner, double difficulty); /* adds one and commits */

/* From the ledger's memory. Both fail the test if a script is not that of its miner's address. */
int64_t scratch_get_balance(struct scratch_ledger *scratch, unsigned miner);
double scratch_get_window_work(struct scratch_ledger *scratch);

/* Returns whether the write succeeded. */
bool scratch_save_block(struct scratch_ledger *scratch, const struct ledger_block *block,
			const struct payment *payments, size_t payment_count);

#endif
