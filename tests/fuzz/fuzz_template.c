/* reply_json_parse must agree with json_loadb, and the transaction scanner with template_parse, on every input that
 * jansson accepts. template_parse must then reject the result, or produce a coinbase that decodes and pays at most
 * "coinbasevalue". */
#include <assert.h>

#include "base/memory.h"
#include "chain/block.h"
#include "chain/coinbase.h"
#include "node/reply_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_amount(void *sum, const struct output *output)
{
	*(int64_t *)sum += output->amount;
}

static void check_coinbase(const struct template *template, const struct coin *coin, int64_t coinbase_value)
{
	struct coinbase_params params = {.extranonce1_size = EXTRANONCE1_SIZE,
					 .extranonce2_size = EXTRANONCE2_SIZE,
					 .tag = "",
					 .commitments = &(struct bytes){},
					 .pays_finder = true,
					 .finder_amount = template->reward};
	struct job *job = job_create_from_template(template, coin, &params, 0, &(struct error){""});
	uint8_t coinbase[COINBASE_MAX];
	int64_t paid = 0;

	if (!job)
		return;
	const uint8_t *end = job_write_coinbase(job, coinbase, &(struct payee){.script.size = PAYEE_SCRIPT_MAX},
						(uint8_t[EXTRANONCE_MAX]){});
	bool decoded = decode_coinbase_outputs(coinbase, (size_t)(end - coinbase), add_amount, &paid);

	for (size_t i = 0; i < coin->fixed_output_count; i++)
		paid -= coin->fixed_outputs[i].amount;
	assert(decoded && (coin->coinbase_only ? paid <= coinbase_value : paid == coinbase_value));
	free(block_serialize_hex("", template, &(struct header){{}}, coinbase, (size_t)(end - coinbase), ""));
	job_unref(job);
}

/* Parses `reply` as a node's reply is parsed, and compares the result with `expected` if `is_valid_json`. */
static void check_scanned_template(const struct bytes *reply, const struct coin *coin, bool is_valid_json,
				   const struct template *expected)
{
	struct transaction_list transactions = {};
	struct error error;

	for (size_t part = 1; part < 3; part++)
		transaction_list_scan_prefix(&transactions, (const char *)reply->data, reply->size * part / 3);
	json_t *json = reply_json_parse(&transactions, (const char *)reply->data, reply->size, SIZE_MAX, &error);
	struct template *actual = template_create(json_object_get(json, "result"), &transactions, coin, &error);

	assert(!is_valid_json || !actual == !expected);
	if (is_valid_json && actual)
		assert(template_has_same_work(actual, expected) &&
		       actual->transaction_count == expected->transaction_count &&
		       actual->max_coinbase_size == expected->max_coinbase_size &&
		       memcmp(actual->merkle_branch, expected->merkle_branch, sizeof actual->merkle_branch) == 0);
	template_unref(actual);
	json_decref(json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = {"litecoin", "dash", "dynamo"};
	static const char reply_start[] = "{\"result\":";
	static struct coin *coins[COUNT_OF(names)];
	struct error error;
	struct bytes reply = {};
	json_t *json = reply_json_parse(nullptr, (const char *)data, size, SIZE_MAX, &error),
	       *expected = json_loadb((const char *)data, size, JSON_REJECT_DUPLICATES, nullptr);

	/* INT64_MIN is the only valid integer that becomes a real number. */
	assert(!expected || json_equal(json, expected) || memmem(data, size, "-9223372036854775808", 20));
	bytes_append(&reply, reply_start, strlen(reply_start));
	bytes_append(&reply, data, size);
	bytes_append(&reply, "}", 1);
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		if (!coins[i])
			coins[i] = check_allocation(coin_load(names[i], &error));
		struct template *template = template_parse(json, coins[i], &error);

		check_scanned_template(&reply, coins[i], expected, template);
		while (template && template->address_payee_count)
			template_resolve_payee(template, &(struct script){.size = PAYEE_SCRIPT_MAX});
		if (template && json_object_get(json, "coinbasevalue"))
			check_coinbase(template, coins[i], json_integer_value(json_object_get(json, "coinbasevalue")));
		template_unref(template);
	}
	bytes_clear(&reply);
	json_decref(expected);
	json_decref(json);
	return 0;
}
