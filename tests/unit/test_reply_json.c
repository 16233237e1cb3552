#include "tests/unit/support/check.h"

#include "base/hex.h"
#include "base/memory.h"
#include "node/reply_json.h"

static json_t *parse_text(struct transaction_list *transactions, const char *text, size_t value_count_max)
{
	return reply_json_parse(transactions, text, strlen(text), value_count_max, &(struct error){});
}

TEST(only_integers_outside_int64_become_real_numbers)
{
	json_t *json = parse_text(nullptr,
				  "[9223372036854775807,9223372036854775808,-18446744073709551615,"
				  "0.18446744073709551615,\"\\\"18446744073709551615\\\\\",1]",
				  10);

	assert_true(json_integer_value(json_array_get(json, 0)) == INT64_MAX);
	for (size_t index = 1; index <= 3; index++)
		assert_true(json_is_real(json_array_get(json, index)));
	assert_string_equal(json_string_value(json_array_get(json, 4)), "\"18446744073709551615\\");
	assert_int_equal(json_integer_value(json_array_get(json, 5)), 1);
	json_decref(json);
}

TEST(value_limit_ignores_punctuation_in_strings)
{
	json_t *json = parse_text(nullptr, "[\"[{,,,,,\",2,3]", 3);

	assert_int_equal(json_array_size(json), 3);
	assert_null(parse_text(nullptr, "[1,2,3,4]", 3));
	json_decref(json);
}

TEST(unusual_transactions_are_left_to_jansson)
{
	static const char *const members[] = {"\"fee\":-1",      "\"fee\":1.5",     "\"fee\":18446744073709551615",
					      "\"other\":{}",    "\"f\\u0065e\":1", "\"other\":\"\\\"\"",
					      "\"data\":\"00\"", "\"txid\":\"00\""};

	for (size_t i = 0; i < COUNT_OF(members); i++) {
		char *text = format_string("{\"result\":{\"transactions\":[{\"data\":\"00\",\"hash\":\"%064d\",%s}]}}",
					   0, members[i]);
		struct transaction_list list = {};
		json_t *json = parse_text(&list, text, 100);

		assert_false(list.is_scanned);
		assert_int_equal(json_array_size(json_object_get(json_object_get(json, "result"), "transactions")), 1);
		json_decref(json);
		free(text);
	}
}

/* Appends a random transaction to `array` and to `expected`. */
static void append_random_transaction(json_t *array, struct transaction_list *expected)
{
	uint8_t data[200];
	char hex[2 * sizeof data + 1];
	struct digest id;
	size_t size = get_random_below(sizeof data);
	json_int_t fee = (json_int_t)get_random_below(1000000000000), weight = (json_int_t)get_random_below(400000);
	bool has_txid = get_random_below(2);

	fill_random_bytes(data, size);
	fill_random_bytes(&id, sizeof id);
	hex_encode(hex, data, size);
	json_array_append_new(array,
			      json_pack("{ss ss ss s[ii] sI sI si sb}", "data", hex, has_txid ? "txid" : "hash",
					digest_format(&id).text, has_txid ? "hash" : "other", "unused", "depends", 1, 2,
					"fee", fee, "weight", weight, "sigops", 4, "required", false));
	bytes_append(&expected->data, data, size);
	bytes_append(&expected->ids, &id, sizeof id);
	expected->totals.fees += fee;
	expected->totals.weight += weight;
	expected->totals.sigops += 4;
}

TEST(scanned_transactions_equal_the_original_in_any_layout)
{
	static const size_t layouts[] = {JSON_COMPACT, 0, JSON_INDENT(2) | JSON_SORT_KEYS};
	size_t resumed_count = 0;

	for (size_t round = 0; round < 300; round++) {
		struct transaction_list expected = {}, actual = {};
		json_t *array = json_array();

		for (size_t count = round % 7; count; count--)
			append_random_transaction(array, &expected);
		json_t *reply = json_pack("{s{so si} sn}", "result", "transactions", array, "height", 5, "error");
		char *text = json_dumps(reply, layouts[round % COUNT_OF(layouts)]);

		for (size_t size = 0; round % 2 && size < strlen(text); size += get_random_below(300))
			transaction_list_scan_prefix(&actual, text, size);
		resumed_count += actual.ids.size > 0;
		json_t *json = parse_text(&actual, text, 4);

		assert_int_equal(json_integer_value(json_object_get(json_object_get(json, "result"), "height")), 5);
		assert_true(actual.is_scanned && bytes_equal(&actual.data, &expected.data) &&
			    bytes_equal(&actual.ids, &expected.ids));
		assert_memory_equal(&actual.totals, &expected.totals, sizeof actual.totals);
		transaction_list_clear(&actual);
		text[get_random_below(strlen(text))] = '\0';
		assert_null(parse_text(&actual, text, 1000));
		transaction_list_clear(&actual);
		transaction_list_clear(&expected);
		json_decref(json);
		json_decref(reply);
		free(text);
	}
	assert_true(resumed_count > 50);
}

TEST(prefix_scan_of_another_array_is_discarded)
{
	char *transaction = format_string("{\"data\":\"00\",\"txid\":\"%064d\"}", 0);
	char *text = format_string("{\"other\":{\"transactions\":[%s,%s]},\"result\":{\"transactions\":[]}}",
				   transaction, transaction);
	struct transaction_list list = {};

	transaction_list_scan_prefix(&list, text, strlen(text));
	assert_int_equal(list.data.size, 1);
	json_decref(parse_text(&list, text, 100));
	assert_true(list.is_scanned && !list.data.size && !list.ids.size);
	transaction_list_clear(&list);
	free(text);
	free(transaction);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_integers_outside_int64_become_real_numbers),
		cmocka_unit_test(value_limit_ignores_punctuation_in_strings),
		cmocka_unit_test(unusual_transactions_are_left_to_jansson),
		cmocka_unit_test(scanned_transactions_equal_the_original_in_any_layout),
		cmocka_unit_test(prefix_scan_of_another_array_is_discarded),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
