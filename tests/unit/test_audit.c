/* The sampler, the audit file's writer and the auditor together, and the parts of the auditor. */
#include "tests/unit/support/check.h"

#include <math.h>

#include "audit/address_script.h"
#include "audit/audit_file.h"
#include "audit/fingerprint_set.h"
#include "audit/work_check.h"
#include "base/base58.h"
#include "base/memory.h"
#include "base/target.h"
#include "hashes/sha256d/merkle.h"
#include "ledger/audit_export.h"
#include "sqlite/sqlite_store.h"
#include "tests/unit/support/scratch_ledger.h"

enum { MEMBER_COUNT = 3, BATCH_SIZE = 500, INPUT_SCRIPT_SIZE = 4 + EXTRANONCE2_SIZE + SHARE_COMMITMENT_SIZE };

static constexpr double DIFFICULTY = 0x1p-32; /* nearly every hash meets it */

static struct job *create_job(bool is_merged)
{
	struct job *job = job_create();
	uint8_t coinb1[INPUT_SCRIPT_OFFSET + 4], commitment[AUXPOW_COMMITMENT_SIZE] = {0xfa, 0xbe, 'm', 'm', 1};
	struct error error;

	fill_random_bytes(coinb1, sizeof coinb1);
	fill_random_bytes(job->merkle_branch, sizeof job->merkle_branch);
	coinb1[INPUT_SCRIPT_OFFSET - 1] = INPUT_SCRIPT_SIZE + (is_merged ? AUXPOW_COMMITMENT_SIZE : 0);
	bytes_append(&job->coinb1, coinb1, sizeof coinb1);
	bytes_append(&job->commitments, commitment, is_merged ? sizeof commitment : 0);
	job->serial = (uint32_t)get_random_uint64();
	job->algorithm = algorithm_find("sha256d", &error);
	job->extranonce2_size = EXTRANONCE2_SIZE;
	job->merkle_branch_length = 1;
	job->has_share_commitment = true;
	return job;
}

static void store_account(void *context, struct account *account, const struct error *)
{
	*(struct account **)context = account;
}

static struct account *load_account(struct scratch_ledger *scratch, uint8_t member_index)
{
	uint8_t payload[21] = {0, member_index};
	struct script script = {25, {0x76, 0xa9, 20, member_index, [23] = 0x88, 0xac}};
	struct account *account = nullptr;

	ledger_load_account(scratch->ledger, "rig", base58check_encode(payload, sizeof payload).text, &script,
			    store_account, &account);
	return account;
}

static void mine_batch(struct scratch_ledger *scratch, uint8_t member_index)
{
	static struct share shares[BATCH_SIZE];
	struct account *account = load_account(scratch, member_index);
	struct job *job = create_job(get_random_below(2));
	struct payee payee = {.script = account->script};
	struct error error;

	job_bind_payee(job, &payee, COINBASE_MAX, DIFFICULTY);
	for (struct share *share = shares; share < shares + BATCH_SIZE; share++) {
		struct header header;
		struct digest digest;

		*share = (struct share){.job = job, .payee = &payee};
		fill_random_bytes(share->extranonce, EXTRANONCE2_SIZE);
		shares_build_headers(&header, &share, 1);
		sha256d(&digest, &header, sizeof header);
		double actual_difficulty = target_to_difficulty(&digest, 1);

		if (actual_difficulty < DIFFICULTY)
			continue;
		ledger_add_share(scratch->ledger,
				 &(struct ledger_share){account, &header, DIFFICULTY, actual_difficulty, false});
		ledger_add_evidence(scratch->ledger, share);
	}
	assert_success(ledger_commit(scratch->ledger, &error));
	ledger_release_account(scratch->ledger, account);
	ledger_tick(scratch->ledger);
	job_unref(job);
}

static struct audit *audit_window(struct scratch_ledger *scratch)
{
	struct error error;
	struct input_window input;
	struct audit_export *export =
		audit_export_open(&sqlite_backend, &scratch->settings, nullptr, &(bool){}, &error);
	FILE *file = fopen(scratch_get_path(scratch, "audit"), "we");

	if (!file)
		fail_test("cannot create the audit file");
	assert_success(export && audit_export_write(export, file, &error));
	fclose(file);
	audit_export_close(export);
	assert_success(input_open(&input, scratch_get_path(scratch, "audit"), 2, &error));
	struct audit *audit = audit_file(&input, &error);

	input_close(&input);
	assert_success(audit);
	/* The fixture's coin is Litecoin, whose algorithm would be too slow here. */
	assert_non_null(strstr(audit->failures.messages[0], "has the algorithm scrypt"));
	if (audit->failures.count > 1)
		fail_test("%s", audit->failures.messages[1]);
	return audit;
}

static void check_estimates(struct scratch_ledger *scratch, uint64_t max_share_count)
{
	struct audit *audit = audit_window(scratch);
	void *const *members = member_map_get_items(&audit->members);

	assert_int_equal(audit->members.count, MEMBER_COUNT);
	assert_in_range(audit->share_line_count, 1, max_share_count);
	for (size_t i = 0; i < MEMBER_COUNT; i++) {
		const struct audited_member *member = members[i];

		assert_true(get_member_margin(member) < 0.104);
		assert_true(fabs(units_to_difficulty(member->proven_work) / member->claimed_work - 1) < 0.15);
	}
	audit_free(audit);
}

/* Member 0 leaves after the first round, so that only its newest shares stay in the window. */
LEDGER_TEST(estimates_hold_as_the_window_slides_and_runs_expire)
{
	struct error error;

	scratch->coin.decimals = 8;
	scratch->coin.algorithm = algorithm_find("sha256d", &error);
	scratch->settings.ledger =
		(struct ledger_settings){.keep_days = 0, .keep_mb = 1}; /* it rotates, and so thins */
	scratch_reopen(scratch);
	for (size_t round = 0; round < 4; round++) {
		ledger_set_window_size(scratch->ledger, 28000 * DIFFICULTY);
		for (size_t batch = 0; batch < 16; batch++)
			mine_batch(scratch, round ? 1 + (batch % 8 == 0) : batch % 4 ? 0 : 1 + (batch == 0));
		scratch_reopen(scratch);
		/* By the last round, thinning has raised the threshold of the largest member. */
		check_estimates(scratch, round < 3 ? 24000 : 20000);
	}
}

TEST(address_matches_only_its_own_script)
{
	static const struct {
		const char *address, *script;
	} cases[] = {
		{"1BpEi6DfDAUFd7GtittLSdBeYJvcoaVggu", "76a91476a04053bda0a88bda5177b86a15c3b29f55987388ac"},
		{"bitcoincash:qpm2qsznhks23z7629mms6s4cwef74vcwvy22gdx6a",
		 "76a91476a04053bda0a88bda5177b86a15c3b29f55987388ac"},
		{"ppm2qsznhks23z7629mms6s4cwef74vcwvn0h829pq", "a91476a04053bda0a88bda5177b86a15c3b29f55987387"},
		{"BC1QW508D6QEJXTDG4Y5R3ZARVARY0C5XW7KV8F3T4", "0014751e76e8199196d454941c45d1b3a323f1433bd6"},
		{"bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqzk5jj0",
		 "512079be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct script script;

		assert_true(script_parse(&script, cases[i].script));
		assert_true(address_matches_script(cases[i].address, &script));
		assert_false(address_matches_script("", &script));
		for (size_t offset = 0; offset < script.size; offset++) {
			script.bytes[offset] ^= 1;
			assert_false(address_matches_script(cases[i].address, &script));
			script.bytes[offset] ^= 1;
		}
	}
}

TEST(fingerprint_set_reports_exactly_the_repeats)
{
	enum { DIGEST_COUNT = 50000 };
	struct digest *digests = allocate_array(DIGEST_COUNT, sizeof *digests);
	struct fingerprint_set *set = fingerprint_set_create();

	fill_random_bytes(digests + 1, (DIGEST_COUNT - 1) * sizeof *digests);
	for (size_t i = 0; i < DIGEST_COUNT; i++) {
		assert_true(fingerprint_set_add(set, get_fingerprint(&digests[i])));
		assert_false(fingerprint_set_add(set, get_fingerprint(&digests[get_random_below(i + 1)])));
	}
	fingerprint_set_free(set);
	free(digests);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ledger_test(estimates_hold_as_the_window_slides_and_runs_expire),
		cmocka_unit_test(address_matches_only_its_own_script),
		cmocka_unit_test(fingerprint_set_reports_exactly_the_repeats),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
