#include "chain/required_outputs.h"

#include <stdio.h>

#include "chain/transaction_list.h"

static void append_output(struct required_outputs *outputs, const struct output *output)
{
	output_serialize(&outputs->serialized, output);
	outputs->count++;
}

static const json_t *get_either(const json_t *object, const char *key, const char *other_key)
{
	const json_t *value = json_object_get(object, key);

	return value ? value : json_object_get(object, other_key);
}

static bool read_amount(int64_t *amount, const json_t *value, int64_t max)
{
	*amount = json_integer_value(value);
	return json_is_integer(value) && *amount >= 0 && *amount <= max;
}

static bool add_script_payee(struct required_outputs *outputs, int64_t amount, const char *hex)
{
	struct bytes script = {};
	bool ok = bytes_append_hex(&script, hex);

	append_output(outputs, &(struct output){amount, script.data, script.size});
	bytes_clear(&script);
	return ok;
}

static bool add_address_payee(struct required_outputs *outputs, int64_t amount, const char *address)
{
	if (!address || strlen(address) > ADDRESS_MAX || outputs->address_payee_count == ADDRESS_PAYEES_MAX)
		return false;
	struct address_payee *payee = &outputs->address_payees[outputs->address_payee_count++];

	payee->amount = amount;
	snprintf(payee->address, sizeof payee->address, "%s", address);
	outputs->count++;
	return true;
}

/* "addresses" lists alternatives, and is empty while the node does not require the payment. */
static bool read_payee(struct required_outputs *outputs, const json_t *payee)
{
	const json_t *script = get_either(payee, "script", "payoutscript");
	const json_t *addresses = json_object_get(payee, "addresses");
	const json_t *address = addresses ? json_array_get(addresses, 0) : get_either(payee, "address", "payee");
	int64_t amount;

	if (json_is_object(payee) && (!json_object_size(payee) || (!script && json_is_array(addresses) && !address)))
		return true;
	if (!read_amount(&amount, get_either(payee, "amount", "minimumvalue"), outputs->reward))
		return false;
	outputs->reward -= amount;
	if (!script)
		return add_address_payee(outputs, amount, json_string_value(address));
	return add_script_payee(outputs, amount,
				json_string_value(json_is_object(script) ? json_object_get(script, "hex") : script));
}

/* `list` is an array of payees, or one payee. */
static bool read_payees(struct required_outputs *outputs, const json_t *list)
{
	bool ok = !json_is_object(list) || read_payee(outputs, list);

	for (size_t i = 0; ok && i < json_array_size(list); i++)
		ok = read_payee(outputs, json_array_get(list, i));
	return ok;
}

struct node_coinbase {
	struct required_outputs *outputs;
	struct script witness_commitment;
	size_t output_count;
	int64_t first_amount, other_amount;
	bool has_invalid_amount;
};

/* The first output is the node's own payee, which the miners replace. */
static void visit_node_output(void *context, const struct output *output)
{
	struct node_coinbase *coinbase = context;
	const struct script *commitment = &coinbase->witness_commitment;

	if (output->amount < 0 || output->amount > TEMPLATE_AMOUNT_MAX - coinbase->other_amount) {
		coinbase->has_invalid_amount = true;
	} else if (coinbase->output_count++ == 0) {
		coinbase->first_amount = output->amount;
	} else if (output->amount || output->script_size != commitment->size ||
		   memcmp(output->script, commitment->bytes, commitment->size) != 0) {
		append_output(coinbase->outputs, output);
		coinbase->other_amount += output->amount;
	}
}

/* BIP22's "coinbasetxn": a whole transaction, with which a template may omit "coinbasevalue". */
static bool read_node_coinbase(struct required_outputs *outputs, const json_t *json, const char *hex)
{
	struct node_coinbase coinbase = {.outputs = outputs};
	struct bytes data = {};
	bool ok = bytes_append_hex(&data, hex) && data.size > 4;
	size_t marker_size = ok && data.data[4] == 0 ? 2 : 0; /* BIP144; the decoder skips the bytes before the input */

	if (!script_parse(&coinbase.witness_commitment,
			  json_string_value(json_object_get(json, "default_witness_commitment"))))
		coinbase.witness_commitment.size = 0;
	ok = ok &&
	     decode_coinbase_outputs(data.data + marker_size, data.size - marker_size, visit_node_output, &coinbase);
	bytes_clear(&data);
	outputs->reward = json_object_get(json, "coinbasevalue") ? outputs->reward - coinbase.other_amount
								 : coinbase.first_amount;
	return ok && coinbase.output_count && !coinbase.has_invalid_amount && outputs->reward >= 0;
}

static bool fail_on_payee(struct error *error, const char *prefix, const char *key)
{
	return fail(error, "the template's \"%s%.64s\" is malformed, or requires more than the reward", prefix, key);
}

static bool read_coinbasetxn(struct required_outputs *outputs, const json_t *json, struct error *error)
{
	json_t *coinbasetxn = json_object_get(json, "coinbasetxn"), *member;
	const json_t *data = json_object_get(coinbasetxn, "data");
	const char *key;

	if (data)
		return read_node_coinbase(outputs, json, json_string_value(data)) ||
		       fail_on_payee(error, "coinbasetxn.", "data");
	if (coinbasetxn && !json_is_object(coinbasetxn) && !json_is_null(coinbasetxn))
		return fail_on_payee(error, "", "coinbasetxn");
	json_object_foreach (coinbasetxn, key, member)
		if (json_is_string(member) || json_is_number(member) || !read_payees(outputs, member))
			return fail_on_payee(error, "coinbasetxn.", key);
	return true;
}

bool required_outputs_read(struct required_outputs *outputs, const json_t *json, const struct coin *coin,
			   struct error *error)
{
	const json_t *value = json_object_get(json, "coinbasevalue");

	if (!read_amount(&outputs->reward, value, TEMPLATE_AMOUNT_MAX) &&
	    (value || !json_object_get(json_object_get(json, "coinbasetxn"), "data")))
		return fail(error, "the template's \"coinbasevalue\" is missing or malformed");
	if (!read_coinbasetxn(outputs, json, error))
		return false;
	for (size_t i = 0; i < coin->payee_lists.count; i++)
		if (!read_payees(outputs, json_object_get(json, coin->payee_lists.items[i])))
			return fail_on_payee(error, "", coin->payee_lists.items[i]);
	for (const struct fixed_output *fixed = coin->fixed_outputs;
	     fixed < coin->fixed_outputs + coin->fixed_output_count; fixed++)
		append_output(outputs, &(struct output){fixed->amount, fixed->script.bytes, fixed->script.size});
	return true;
}
