#include "tests/unit/support/check.h"

#include <openssl/sha.h>

#include "base/memory.h"
#include "chain/auxpow.h"
#include "chain/block.h"
#include "chain/coinbase.h"

static struct digest compute_reference_sha256d(const void *data, size_t size)
{
	struct digest once, twice;

	SHA256(data, size, once.bytes);
	SHA256(once.bytes, sizeof once, twice.bytes);
	return twice;
}

static struct digest compute_reference_root(struct digest *row, size_t count)
{
	for (; count > 1; count = (count + 1) / 2)
		for (size_t i = 0; i < count; i += 2)
			row[i / 2] = compute_reference_sha256d(
				(struct digest[]){row[i], row[i + 1 < count ? i + 1 : i]}, 64);
	return row[0];
}

static json_t *create_template_json(uint32_t height, const struct digest *ids, size_t count)
{
	json_t *transactions = json_array();

	for (size_t i = 0; i < count; i++)
		json_array_append_new(transactions,
				      json_pack("{ss ss ss si}", "data", "c0de", "txid", digest_format(&ids[i]).text,
						"hash", digest_format(&ids[0]).text, "fee", 10));
	return json_pack("{si sI si si ss ss sI s[s] ss so}", "version", 0x20000000, "height", (json_int_t)height,
			 "curtime", 1800000000, "mintime", 1799990000, "bits", "207fffff", "previousblockhash",
			 digest_format(&(struct digest){{1}}).text, "coinbasevalue", (json_int_t)5000000000, "rules",
			 "!segwit", "default_witness_commitment", "6a24aa21a9ed", "transactions", transactions);
}

struct chain_fixture {
	struct coin *coin;
	struct template *template;
	struct job *job;
	struct error error;
};

static bool fixture_open(struct chain_fixture *fixture, json_t *json, const char *tag)
{
	*fixture = (struct chain_fixture){};
	fixture->coin = check_allocation(coin_load("bitcoin", &fixture->error));
	fixture->template = template_parse(json, fixture->coin, &fixture->error);
	json_decref(json);
	if (!fixture->template)
		return false;
	struct coinbase_params params = {.extranonce1_size = EXTRANONCE1_SIZE,
					 .extranonce2_size = EXTRANONCE2_SIZE,
					 .tag = tag,
					 .commitments = &(struct bytes){},
					 .pays_finder = true,
					 .finder_amount = fixture->template->reward};

	fixture->job = check_allocation(
		job_create_from_template(fixture->template, fixture->coin, &params, 0, &fixture->error));
	return true;
}

static void fixture_close(struct chain_fixture *fixture)
{
	job_unref(fixture->job);
	template_unref(fixture->template);
	coin_free(fixture->coin);
}

TEST(share_and_work_headers_have_the_reference_merkle_root)
{
	enum { TRANSACTIONS = 40, SHARES = 70 };
	struct digest ids[TRANSACTIONS], row[TRANSACTIONS + 1];
	struct share shares[SHARES], *pointers[SHARES];
	struct payee payees[SHARES];
	struct header headers[SHARES], header;
	static struct work work;
	struct chain_fixture fixture;

	fill_random_bytes(ids, sizeof ids);
	for (size_t count = 0; count <= TRANSACTIONS; count++) {
		size_t share_count = 1 + get_random_below(SHARES);

		if (!fixture_open(&fixture, create_template_json(1000, ids, count), "/tag/"))
			fail_test("%s", fixture.error.text);
		for (size_t i = 0; i < share_count; i++) {
			fill_random_bytes(&payees[i], sizeof payees[i]);
			payees[i].variant_index = 0;
			payees[i].script.size = (uint8_t)(22 + get_random_below(14));
			shares[i] = (struct share){.job = fixture.job,
						   .payee = &payees[i],
						   .version = fixture.job->version,
						   .ntime = fixture.job->ntime};
			fill_random_bytes(shares[i].extranonce, EXTRANONCE1_SIZE);
			shares[i].extranonce[EXTRANONCE1_SIZE] = (uint8_t)i;
			pointers[i] = &shares[i];
		}
		shares_build_headers(headers, pointers, share_count);
		for (size_t i = 0; i < share_count; i++) {
			uint8_t extranonce[EXTRANONCE_MAX];

			work_init(&work, fixture.job, &payees[i], shares[i].extranonce, 1);
			work_build_header(&work, &header, extranonce, i);
			row[0] = compute_reference_sha256d(work.coinbase, work.coinbase_size);
			memcpy(row + 1, ids, count * sizeof *ids);
			struct digest root = compute_reference_root(row, count + 1);

			assert_memory_equal(headers[i].bytes + HEADER_MERKLE_ROOT, &root, sizeof root);
			assert_memory_equal(&header, &headers[i], sizeof header);
			assert_memory_equal(extranonce, shares[i].extranonce, sizeof extranonce);
		}
		fixture_close(&fixture);
	}
}

TEST(coinbase_script_has_minimal_height_and_at_most_100_bytes)
{
	static const struct {
		uint32_t height;
		const char *script;
	} cases[] = {{1, "51"},       {16, "60"},        {17, "0111"},        {127, "017f"},          {128, "028000"},
		     {255, "02ff00"}, {32767, "02ff7f"}, {32768, "03008000"}, {8388608, "0400008000"}};
	struct chain_fixture fixture;
	char text[16];

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		if (!fixture_open(&fixture, create_template_json(cases[i].height, nullptr, 0), "twenty bytes of tag."))
			fail_test("%s", fixture.error.text);
		hex_encode(text, fixture.job->coinb1.data + 42, strlen(cases[i].script) / 2);
		assert_string_equal(text, cases[i].script);
		assert_in_range(fixture.job->coinb1.data[41] + AUXPOW_COMMITMENT_SIZE, 2, 100);
		fixture_close(&fixture);
	}
}

TEST(block_serializes_coinbase_witness_then_transactions_then_mweb)
{
	json_t *json = create_template_json(1000, &(struct digest){{7}}, 1);
	struct chain_fixture fixture;

	json_object_set_new(json, "mweb", json_string("abcd"));
	if (!fixture_open(&fixture, json, ""))
		fail_test("%s", fixture.error.text);
	char *hex = block_serialize_hex("<", fixture.template, &(struct header){{}}, (const uint8_t *)"VVVVbodyLLLL",
					12, ">");

	assert_string_equal(hex + 1 + 160, "02"
					   "56565656"
					   "0001"
					   "626f6479"
					   "0120"
					   "0000000000000000000000000000000000000000000000000000000000000000"
					   "4c4c4c4c"
					   "c0de"
					   "01abcd>");
	free(hex);
	fixture_close(&fixture);
}

TEST(invalid_template_field_is_rejected_by_name)
{
	static const char *const cases[][2] = {{"height", "-1"},
					       {"bits", "\"1d80ffff\""},
					       {"coinbasevalue", "1.5"},
					       {"previousblockhash", "\"00\""},
					       {"transactions", "[{\"data\":\"0\"}]"},
					       {"mweb", "\"xy\""},
					       {"curtime", "null"},
					       {"default_witness_commitment", "7"},
					       {"rules", "[\"!rules_of_tomorrow\"]"}};
	struct chain_fixture fixture;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		json_t *json = create_template_json(1000, nullptr, 0);

		json_object_set_new(json, cases[i][0], json_loads(cases[i][1], JSON_DECODE_ANY, nullptr));
		assert_false(fixture_open(&fixture, json, ""));
		assert_non_null(strstr(fixture.error.text, cases[i][0]));
		fixture_close(&fixture);
	}
}

TEST(nonstandard_scripts_are_classified_as_other)
{
#define HASH20 "0102030405060708090a0b0c0d0e0f1011121314"
#define HASH32 HASH20 "15161718191a1b1c1d1e1fac"
	static const struct {
		const char *hex;
		enum script_type type;
	} cases[] = {{"", SCRIPT_EMPTY},
		     {"76a914" HASH20 "88ac", SCRIPT_KEY},
		     {"a914" HASH20 "87", SCRIPT_HASH},
		     {"aa20" HASH32 "87", SCRIPT_HASH},
		     {"0014" HASH20, SCRIPT_WITNESS_0},
		     {"0020" HASH32, SCRIPT_WITNESS_0},
		     {"5120" HASH32, SCRIPT_TAPROOT},
		     {"5114" HASH20, SCRIPT_OTHER},
		     {"5220" HASH32, SCRIPT_OTHER},
		     {"51024e73", SCRIPT_OTHER},
		     {"51", SCRIPT_OTHER},
		     {"6a", SCRIPT_OTHER}};
	struct script script;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_true(script_parse(&script, cases[i].hex));
		assert_int_equal(script_get_type(&script), cases[i].type);
	}
}

TEST(auxpow_proof_links_the_expected_leaf_index_to_the_commitment)
{
	struct auxpow_leaf leaves[6];
	struct auxpow_tree tree;

	for (int round = 0; round < 50; round++) {
		size_t count = 1 + get_random_below(COUNT_OF(leaves));
		struct bytes commitment = {}, proof = {};

		fill_random_bytes(leaves, sizeof leaves);
		for (size_t i = 0; i < count; i++)
			leaves[i].chain_id = (uint32_t)(40 * i + get_random_below(40));
		assert_true(auxpow_plan_tree(&tree, leaves, count));
		auxpow_write_commitment(&commitment, &tree, leaves, count);
		size_t proven_index = get_random_below(count);

		auxpow_write_proof(&proof, &tree, leaves, count, proven_index,
				   &(struct auxpow_parent){.header = &(struct header){{}}});
		const uint8_t *branch = proof.data + 32 + 1 + 4 + 1;
		uint32_t leaf_index = load_le32(branch + 32 * tree.depth), size = load_le32(commitment.data + 36);
		struct digest node = leaves[proven_index].id, pair[2];

		for (unsigned level = 0; level < tree.depth; level++) {
			pair[leaf_index >> level & 1] = node;
			memcpy(&pair[~leaf_index >> level & 1], branch + 32 * level, 32);
			node = compute_reference_sha256d(pair, sizeof pair);
		}
		node = digest_reverse(&node);
		assert_memory_equal(commitment.data + 4, &node, sizeof node);
		assert_int_equal(leaf_index, ((12345 + leaves[proven_index].chain_id) * 1103515245 + 12345) % size);
		bytes_clear(&commitment);
		bytes_clear(&proof);
	}
	leaves[1].chain_id = leaves[0].chain_id;
	assert_false(auxpow_plan_tree(&tree, leaves, 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(share_and_work_headers_have_the_reference_merkle_root),
		cmocka_unit_test(coinbase_script_has_minimal_height_and_at_most_100_bytes),
		cmocka_unit_test(block_serializes_coinbase_witness_then_transactions_then_mweb),
		cmocka_unit_test(invalid_template_field_is_rejected_by_name),
		cmocka_unit_test(nonstandard_scripts_are_classified_as_other),
		cmocka_unit_test(auxpow_proof_links_the_expected_leaf_index_to_the_commitment),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
