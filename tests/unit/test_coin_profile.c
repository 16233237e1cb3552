/* A profile's keys, amounts in its decimals, and the outputs and fields of a template under it. */
#include "tests/unit/support/check.h"

#include "base/amount.h"
#include "base/memory.h"
#include "chain/template.h"

#define PROFILE(keys) "{\"name\":\"test\",\"algorithm\":\"sha256d\"" keys "}"
#define COINBASE_INPUT "01" ZERO_HASH "ffffffff0151ffffffff"
#define ZERO_HASH "0000000000000000000000000000000000000000000000000000000000000000"

/* Replaces each ' in `fields` with ", and adds them to a minimal template with a "coinbasevalue" of 1000. */
static struct template *parse_template(const char *profile, const char *fields, struct error *error)
{
	struct coin *coin = check_allocation(coin_parse(profile, error));
	char *text = format_string("{'version':536870912,'height':9,'curtime':1700000000,'bits':'207fffff',"
				   "'previousblockhash':'" ZERO_HASH "','transactions':[],'coinbasevalue':1000,%s}",
				   fields);

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	json_t *json = check_allocation(json_loads(text, 0, nullptr));

	if (json_is_null(json_object_get(json, "coinbasevalue")))
		json_object_del(json, "coinbasevalue");
	struct template *template = template_parse(json, coin, error);

	json_decref(json);
	free(text);
	coin_free(coin);
	return template;
}

TEST(each_form_of_required_output_is_paid_out_of_the_reward)
{
	static const struct {
		const char *fields, *expected_outputs;
		int64_t expected_reward;
	} cases[] = {
		{"'fund':[{'script':'51','amount':1},{'payoutscript':{'hex':'52'},'minimumvalue':2}]",
		 "01000000000000000151"
		 "02000000000000000152",
		 997},
		{"'fund':{'script':'51','amount':1},'coinbasetxn':{'a':{'addresses':['x','y'],'minimumvalue':2}}",
		 "020000000000000001ad"
		 "01000000000000000151",
		 997},
		{"'fund':{},'coinbasetxn':{'a':{'addresses':[],'minimumvalue':320}}", "", 1000},
		{"'coinbasetxn':{'data':'01000000" COINBASE_INPUT "02"
		 "e3030000000000000151"
		 "05000000000000000152"
		 "00000000','fee':0}",
		 "05000000000000000152", 995},
		{"'coinbasevalue':null,'default_witness_commitment':'6a','coinbasetxn':{'data':'"
		 "010000000001" COINBASE_INPUT "03"
		 "09000000000000000151"
		 "0000000000000000016a"
		 "05000000000000000152"
		 "0120" ZERO_HASH "00000000'}",
		 "05000000000000000152"
		 "0000000000000000016a",
		 9},
	};
	struct error error;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct template *template =
			parse_template(PROFILE(",\"payee_lists\":\"fund\""), cases[i].fields, &error);

		assert_success(template);
		while (template->address_payee_count)
			template_resolve_payee(template, &(struct script){1, {0xad}});
		char *hex = bytes_to_hex(&template->required_outputs);

		assert_string_equal(hex, cases[i].expected_outputs);
		assert_int_equal(template->required_output_count, strlen(hex) / 20);
		assert_int_equal(template->reward, cases[i].expected_reward);
		free(hex);
		template_unref(template);
	}
}

TEST(unmet_requirement_of_a_template_is_named)
{
	static const char *const cases[][2] = {
		{"'coinbasetxn':{'fund':{'script':'51','amount':1001}}", "coinbasetxn.fund"},
		{"'coinbasetxn':{'fund':{'amount':1}}", "coinbasetxn.fund"},
		{"'coinbasetxn':{'burn':5}", "coinbasetxn.burn"},
		{"'coinbasetxn':{'data':'01000000'}", "coinbasetxn.data"},
		{"'coinbasetxn':'00'", "coinbasetxn"},
		{"'founder':{'list':[{'Amount':1}]}", "founder"},
		{"'payee':'address'", "payee"},
		{"'treasury':{'to':'x','sats':1}", "treasury"},
		{"'burn':[5]", "burn"},
		{"'saplingroot':'" ZERO_HASH "'", "saplingroot"},
		{"'charity':'1BitcoinEaterAddressDontSendf59kuE'", "charity"},
		{"'devfee':1", "devfee"},
		{"'default_oracle_commitment':'6a'", "default_oracle_commitment"},
		{"'rtt':{'target':'1d00ffff'}", "rtt.nexttarget"},
		{"'maxtime':5", "maxtime"},
	};
	struct error error;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_null(parse_template(PROFILE(""), cases[i][0], &error));
		assert_non_null(strstr(error.text, cases[i][1]));
	}
}

TEST(harmless_unknown_fields_are_only_listed)
{
	struct error error;
	struct template *template =
		parse_template(PROFILE(",\"known_fields\":[\"payee\"]"),
			       "'payee':'x','payments_started':true,'fund':[],'algo':'a','epoch':1", &error);

	assert_success(template);
	assert_string_equal(template->ignored_fields, "\"algo\", \"epoch\"");
	template_unref(template);
}

TEST(max_coinbase_bytes_includes_the_witness)
{
	struct error error;
	struct template *template = parse_template(PROFILE(",\"max_coinbase_bytes\":1000"), "'rules':[]", &error);

	assert_success(template);
	assert_int_equal(template->max_coinbase_size, 1000 - 2 - 34);
	template_unref(template);
}

TEST(limited_ntime_range_never_crosses_a_difficulty_step)
{
	enum { NTIME = 1700000000 };
	struct error error;
	struct coin *coin = check_allocation(coin_parse(PROFILE(",\"test_difficulty_steps\":[7,3]"), &error));

	for (uint32_t parent = NTIME - 10; parent < NTIME + 3; parent++) {
		struct template template = {.ntime = NTIME, .max_ntime = UINT32_MAX};

		template_limit_ntime(&template, coin, parent);
		for (uint32_t ntime = NTIME - 20; ntime < NTIME + 20; ntime++)
			assert_int_equal(ntime >= template.min_ntime && ntime <= template.max_ntime,
					 (ntime > parent + 3) == (NTIME > parent + 3) &&
						 (ntime > parent + 7) == (NTIME > parent + 7));
	}
	coin_free(coin);
}

TEST(invalid_profile_key_is_named)
{
	static const char *const cases[][2] = {
		{PROFILE(",\"decimals\":19"), "decimals"},
		{PROFILE(",\"checkpoints\":[{\"height\":1,\"hash\":\"00\"}]"), "checkpoints[0].hash"},
		{PROFILE(",\"unsafe_address_types\":[\"tabroot\"]"), "did you mean \"taproot\""},
		{PROFILE(",\"test_difficulty_steps\":[1,2,3,4,5]"), "test_difficulty_steps"},
		{PROFILE(",\"block_suffix\":\"0\""), "block_suffix"},
		{PROFILE(",\"algorithm_version\":{\"mask\":\"f00\",\"bits\":\"1\"}"), "algorithm_version.bits"},
		{PROFILE(",\"auxpow\":{\"chain_id\":1}"), "auxpow_version_bit"},
		{PROFILE(",\"auxpow\":{\"chain_id\":32,\"chain_id_mask\":\"1f0000\"}"), "chain_id_mask"},
	};
	struct error error;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_null(coin_parse(cases[i][0], &error));
		assert_non_null(strstr(error.text, cases[i][1]));
	}
}

TEST(amount_text_is_exact_for_any_decimals)
{
	static const char *const invalid[] = {"", ".", "-1", "1.234", "1e2", "1,5", "1.2.", "92233720368547758.08"};
	int64_t parsed;

	assert_string_equal(amount_format(-5, 2).text, "-0.05");
	assert_string_equal(amount_format(120, 0).text, "120");
	assert_string_equal(amount_format(INT64_MIN, 6).text, "-9223372036854.775808");
	assert_true(amount_parse(&parsed, "1.5", 6));
	assert_int_equal(parsed, 1500000);
	for (size_t i = 0; i < COUNT_OF(invalid); i++)
		assert_false(amount_parse(&parsed, invalid[i], 2));
	for (unsigned round = 0; round < 1000; round++) {
		int64_t amount = (int64_t)(get_random_uint64() >> (1 + get_random_below(63)));
		unsigned decimals = round % (DECIMALS_MAX + 1);

		assert_true(amount_parse(&parsed, amount_format(amount, decimals).text, decimals));
		assert_int_equal(parsed, amount);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_of_required_output_is_paid_out_of_the_reward),
		cmocka_unit_test(unmet_requirement_of_a_template_is_named),
		cmocka_unit_test(harmless_unknown_fields_are_only_listed),
		cmocka_unit_test(max_coinbase_bytes_includes_the_witness),
		cmocka_unit_test(limited_ntime_range_never_crosses_a_difficulty_step),
		cmocka_unit_test(invalid_profile_key_is_named),
		cmocka_unit_test(amount_text_is_exact_for_any_decimals),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
