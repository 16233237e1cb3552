#include "chain/template.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/target.h"
#include "chain/auxpow.h"
#include "chain/merkle.h"
#include "chain/template_fields.h"
#include "hashes/sha256d/merkle.h"

enum {
	HEADER_AND_COUNT_BYTES = 80 + 9,
	COINBASE_WITNESS_BYTES = 36,
	WEIGHT_PER_BYTE = 4,
	SIGOP_COST_PER_KEY_HASH = 4,
	KEY_HASH_OUTPUT_BYTES = 34,
	RETARGET_BLOCKS = 2016,
	SPECIAL_TRANSACTION_VERSION = 0x00050003, /* Dash's version 3, type 5 */
	BIP9_VERSION = 0x20000000,
};

/* A version with another value than BIP9_VERSION in these bits may contain a chain id. Bit 28 signals on regtest. */
static constexpr uint32_t CHAIN_ID_VERSION_BITS = 0xefff0000;

static const char *get_string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static bool fail_on_field(struct error *error, const char *key)
{
	return fail(error, "the template's \"%s\" is missing or malformed", key);
}

static bool read_integer(int64_t *number, const json_t *object, const char *key, int64_t max, struct error *error)
{
	const json_t *value = json_object_get(object, key);

	*number = json_integer_value(value);
	return (json_is_integer(value) && *number >= 0 && *number <= max) || fail_on_field(error, key);
}

static bool read_uint32(uint32_t *value, const json_t *object, const char *key, struct error *error)
{
	int64_t number;
	bool ok = read_integer(&number, object, key, UINT32_MAX, error);

	*value = (uint32_t)number;
	return ok;
}

/* Adds object[key] to `sum`. Some nodes omit the key. */
static bool add_optional_integer(int64_t *sum, const json_t *object, const char *key, struct error *error)
{
	int64_t number = 0;

	if (json_object_get(object, key) && !read_integer(&number, object, key, TEMPLATE_AMOUNT_MAX - *sum, error))
		return false;
	*sum += number;
	return true;
}

static bool read_optional_hex(struct bytes *bytes, const json_t *object, const char *key, struct error *error)
{
	return !json_object_get(object, key) || bytes_append_hex(bytes, get_string(object, key)) ||
	       fail_on_field(error, key);
}

static bool read_rules(struct template *template, const json_t *json, const struct coin *coin, struct error *error)
{
	const json_t *entry;
	size_t i;

	template->segwit = string_list_contains(&coin->active_rules, "segwit");
	template->taproot = string_list_contains(&coin->active_rules, "taproot");
	json_array_foreach (json_object_get(json, "rules"), i, entry) {
		const char *rule = json_string_value(entry);

		if (!rule)
			return fail_on_field(error, "rules");
		bool is_mandatory = *rule == '!';

		rule += is_mandatory;
		if (is_mandatory && !string_list_contains(&coin->rules, rule) &&
		    !string_list_contains(&coin->known_rules, rule))
			return fail(error,
				    "the template requires the rule \"%.64s\", which the %s profile does not support",
				    rule, coin->name);
		template->segwit |= strcmp(rule, "segwit") == 0;
		template->taproot |= strcmp(rule, "taproot") == 0;
	}
	return true;
}

static bool parse_compact_target(struct digest *target, uint32_t *nbits, const char *text)
{
	return text && hex_parse_uint32(nbits, text, strlen(text)) && target_from_nbits(target, *nbits);
}

static bool read_targets(struct template *template, const json_t *json, const struct coin *coin, struct error *error)
{
	const char *path = coin->real_time_target;
	size_t length = strcspn(path, ".");
	const json_t *value = json_object_getn(json, path, length);
	uint32_t nbits;

	if (!parse_compact_target(&template->target, &template->nbits, get_string(json, "bits")))
		return fail_on_field(error, "bits");
	template->real_time_target = template->target;
	template->has_policy_rules = value || json_is_object(json_object_get(json, "coinbasetxn"));
	if (!value)
		return true;
	while (*(path += length)) {
		length = strcspn(++path, ".");
		value = json_object_getn(value, path, length);
	}
	return parse_compact_target(&template->real_time_target, &nbits, json_string_value(value)) ||
	       fail_on_field(error, coin->real_time_target);
}

static bool read_version(struct template *template, const json_t *json, const struct coin *coin, struct error *error)
{
	uint32_t required_bits = (uint32_t)json_integer_value(json_object_get(json, "vbrequired"));

	if (!read_uint32(&template->version, json, "version", error))
		return false;
	if ((template->version & coin->algorithm_version.mask) != coin->algorithm_version.bits)
		return fail(error,
			    "the template's \"version\" %08x is for another algorithm than %s; check the profile's "
			    "\"template_arguments\"",
			    template->version, coin->algorithm->name);
	if (coin->block_version)
		template->version = coin->block_version;
	template->version &= ~(coin->auxpow_version_bit | (coin->cleared_version_bits & ~required_bits));
	if (coin->has_version_mask || (template->version & CHAIN_ID_VERSION_BITS) == BIP9_VERSION)
		template->version_mask = coin->version_mask & ~template->version;
	return true;
}

static bool read_times(struct template *template, const json_t *json, struct error *error)
{
	uint32_t mintime = 0;

	template->max_ntime = UINT32_MAX;
	if (!read_uint32(&template->ntime, json, "curtime", error) ||
	    (json_object_get(json, "mintime") && !read_uint32(&mintime, json, "mintime", error)) ||
	    (json_object_get(json, "maxtime") && !read_uint32(&template->max_ntime, json, "maxtime", error)))
		return false;

	/* A node raises curtime to mintime, which recent blocks can put far ahead of its clock. */
	template->node_time =
		template->ntime > mintime ? template->ntime : (uint32_t)MIN(template->ntime, get_wall_time());
	template->ntime = MAX(template->ntime, mintime);

	/* The first block of a retarget period has a second minimum time (BIP94), which older nodes apply only to
	 * curtime. */
	template->min_ntime = mintime && template->height % RETARGET_BLOCKS != 0 ? mintime : template->ntime;
	return template->ntime <= template->max_ntime || fail_on_field(error, "maxtime");
}

static bool read_header(struct template *template, const json_t *json, const struct coin *coin, struct error *error)
{
	return read_version(template, json, coin, error) && read_uint32(&template->height, json, "height", error) &&
	       read_times(template, json, error) &&
	       (digest_parse(&template->prevhash, get_string(json, "previousblockhash")) ||
		fail_on_field(error, "previousblockhash")) &&
	       read_targets(template, json, coin, error);
}

static bool read_transaction(struct transaction_list *list, const json_t *json, struct error *error)
{
	/* Only chains without segwit omit "txid", and there "hash" equals it. */
	const char *id_key = json_object_get(json, "txid") ? "txid" : "hash";
	struct digest id;

	if (!digest_parse(&id, get_string(json, id_key)))
		return fail_on_field(error, "transactions: txid");
	bytes_append(&list->ids, &id, sizeof id);
	if (!bytes_append_hex(&list->data, get_string(json, "data")))
		return fail_on_field(error, "transactions: data");
	return add_optional_integer(&list->totals.fees, json, "fee", error) &&
	       add_optional_integer(&list->totals.weight, json, "weight", error) &&
	       add_optional_integer(&list->totals.sigops, json, "sigops", error);
}

static bool read_transactions(struct transaction_list *list, const json_t *json, struct error *error)
{
	const json_t *array = json_object_get(json, "transactions");

	if (list->is_scanned)
		return true;
	bool ok = json_is_array(array) || fail_on_field(error, "transactions");

	transaction_list_clear(list);
	for (size_t i = 0; ok && i < json_array_size(array); i++)
		ok = read_transaction(list, json_array_get(array, i), error);
	return ok;
}

static void set_merkle_branch(struct template *template, const struct bytes *ids, size_t transaction_count)
{
	struct digest *leaves = allocate_array(transaction_count + 2, sizeof *leaves);

	if (transaction_count)
		memcpy(leaves + 1, ids->data, transaction_count * sizeof *leaves);
	template->transaction_count = transaction_count;
	template->merkle_branch_length =
		merkle_compute_branch(template->merkle_branch, leaves, transaction_count + 1, 0);
	free(leaves);
}

/* Moves list->data into `template`. */
static void set_transactions(struct template *template, struct transaction_list *list)
{
	set_merkle_branch(template, &list->ids, list->ids.size / sizeof(struct digest));
	template->body = list->data;
	list->data = (struct bytes){};
}

static void append_required_output(struct template *template, int64_t amount, const uint8_t *script, size_t size)
{
	output_serialize(&template->required_outputs, &(struct output){amount, script, size});
	template->required_output_count++;
}

static bool read_required_outputs(struct template *template, const json_t *json, const struct coin *coin,
				  struct error *error)
{
	struct required_outputs outputs = {};
	bool ok = required_outputs_read(&outputs, json, coin, error);

	template->reward = outputs.reward;
	template->required_outputs = outputs.serialized;
	template->required_output_count = outputs.count;
	memcpy(template->address_payees, outputs.address_payees, sizeof outputs.address_payees);
	template->address_payee_count = outputs.address_payee_count;
	return ok;
}

/* BIP141. leaves[0] is zero, for the coinbase, and the witness ids follow. The coinbase's witness is zero too. */
static void write_witness_commitment(struct bytes *script, const struct digest *leaves, size_t leaf_count)
{
	static const uint8_t prefix[] = {0x6a, 0x24, 0xaa, 0x21, 0xa9, 0xed};
	struct digest *tree = allocate_array(leaf_count + 1, sizeof *tree), branch[MERKLE_BRANCH_MAX], commitment;

	memcpy(tree, leaves, leaf_count * sizeof *tree);
	merkle_compute_branch(branch, tree, leaf_count, 0);
	tree[1] = (struct digest){};
	sha256d(&commitment, tree, 2 * sizeof *tree);
	bytes_append(script, prefix, sizeof prefix);
	bytes_append(script, &commitment, sizeof commitment);
	free(tree);
}

static bool read_commitment(struct template *template, const json_t *json, const struct coin *coin, struct error *error)
{
	struct bytes script = {};
	bool ok = true;

	if (!coin->coinbase_only)
		ok = read_optional_hex(&script, json, "default_witness_commitment", error);
	else if (template->segwit)
		write_witness_commitment(&script, &(struct digest){}, 1);
	template->has_witness_commitment = script.size;
	if (template->has_witness_commitment)
		append_required_output(template, 0, script.data, script.size);
	bytes_clear(&script);
	return ok;
}

static bool drop_transactions(struct template *template, struct transaction_list *list, struct error *error)
{
	if (list->totals.fees > template->reward)
		return fail_on_field(error, "transactions: fee");
	template->reward -= list->totals.fees;
	transaction_list_clear(list);
	return true;
}

/* Applies the block limit json[key], of which the transactions take `used`, at `unit_cost` per `bytes_per_unit`. */
static void limit_coinbase_size(struct template *template, const json_t *json, const char *key, int64_t used,
				int64_t unit_cost, int64_t bytes_per_unit)
{
	int64_t limit = json_integer_value(json_object_get(json, key));

	if (limit <= 0 || limit > INT32_MAX)
		return;
	int64_t available_bytes = limit > used ? (limit - used) / unit_cost * bytes_per_unit : 0;

	if (used > limit)
		template->excess_size =
			MAX(template->excess_size, (size_t)((used - limit) / unit_cost * bytes_per_unit + 1));
	if (available_bytes < (int64_t)template->max_coinbase_size)
		template->max_coinbase_size = (size_t)available_bytes;
}

static void compute_max_coinbase_size(struct template *template, const json_t *json, const struct coin *coin,
				      const struct transaction_totals *usage)
{
	int64_t header_bytes = HEADER_AND_COUNT_BYTES + (coin->is_auxiliary ? COINBASE_MAX + AUXPOW_OVERHEAD_MAX : 0);

	template->max_coinbase_size = COINBASE_MAX;
	if (coin->max_coinbase_bytes)
		template->max_coinbase_size = MIN(COINBASE_MAX, coin->max_coinbase_bytes - COINBASE_WITNESS_BYTES);
	limit_coinbase_size(template, json, "sigoplimit", usage->sigops, template->segwit ? SIGOP_COST_PER_KEY_HASH : 1,
			    KEY_HASH_OUTPUT_BYTES);
	template->sigop_coinbase_size = template->max_coinbase_size;
	limit_coinbase_size(template, json, "sizelimit",
			    header_bytes + COINBASE_WITNESS_BYTES + (int64_t)template->body.size, 1, 1);
	limit_coinbase_size(template, json, "weightlimit",
			    WEIGHT_PER_BYTE * header_bytes + COINBASE_WITNESS_BYTES + usage->weight, WEIGHT_PER_BYTE,
			    1);
}

/* Only a segwit chain is known to list each transaction after its parents. MWEB data, a payload and listed payees may
 * depend on the transactions or on their fees. */
static void keep_records(struct template *template, struct transaction_list *list, const json_t *json,
			 const struct coin *coin)
{
	if (template->max_coinbase_size == template->sigop_coinbase_size || !template->has_witness_commitment ||
	    template->required_output_count > 1 || template->payload.size || json_object_get(json, "mweb") ||
	    coin->block_suffix.size || !list->records.size)
		return;
	template->ids = list->ids;
	template->records = list->records;
	list->ids = list->records = (struct bytes){};
}

static bool read_template(struct template *template, struct transaction_list *transactions, const json_t *json,
			  const struct coin *coin, struct error *error)
{
	const char *long_poll_id = get_string(json, "longpollid");

	if (!read_rules(template, json, coin, error) || !read_header(template, json, coin, error) ||
	    !check_unknown_fields(template->ignored_fields, sizeof template->ignored_fields, (json_t *)json, coin,
				  error) ||
	    !read_required_outputs(template, json, coin, error) || !read_transactions(transactions, json, error) ||
	    (coin->coinbase_only && !drop_transactions(template, transactions, error)) ||
	    !read_commitment(template, json, coin, error) ||
	    !read_optional_hex(&template->payload, json, "coinbase_payload", error))
		return false;
	template->coinbase_version = template->payload.size ? SPECIAL_TRANSACTION_VERSION : coin->coinbase_version;
	set_transactions(template, transactions);
	compute_max_coinbase_size(template, json, coin, &transactions->totals);
	keep_records(template, transactions, json, coin);
	if (json_object_get(json, "mweb"))
		bytes_append_le(&template->body, 1, 1);
	template->long_poll_id = long_poll_id ? check_allocation(strdup(long_poll_id)) : nullptr;
	if (!read_optional_hex(&template->body, json, "mweb", error))
		return false;
	bytes_append(&template->body, coin->block_suffix.data, coin->block_suffix.size);
	return true;
}

struct template *template_create(const json_t *json, struct transaction_list *transactions, const struct coin *coin,
				 struct error *error)
{
	struct template *template = template_ref(allocate_array(1, sizeof *template));

	template->algorithm = coin->algorithm;
	template->received_at = get_monotonic_time();
	bool ok = read_template(template, transactions, json, coin, error);

	transaction_list_clear(transactions);
	template->body.capacity = template->body.size + 1; /* jobs retain it, and account only for its size */
	template->body.data = resize_array(template->body.data, template->body.capacity, 1);
	if (ok)
		return template;
	template_unref(template);
	return nullptr;
}

struct template *template_parse(const json_t *json, const struct coin *coin, struct error *error)
{
	return template_create(json, &(struct transaction_list){}, coin, error);
}

void template_resolve_payee(struct template *template, const struct script *script)
{
	int64_t amount = template->address_payees[--template->address_payee_count].amount;
	struct bytes outputs = {};

	output_serialize(&outputs, &(struct output){amount, script->bytes, script->size});
	bytes_append(&outputs, template->required_outputs.data, template->required_outputs.size);
	bytes_clear(&template->required_outputs);
	template->required_outputs = outputs;
}

void template_limit_ntime(struct template *template, const struct coin *coin, uint32_t parent_ntime)
{
	for (unsigned i = 0; i < coin->test_difficulty_steps.count; i++) {
		uint64_t boundary = (uint64_t)parent_ntime + coin->test_difficulty_steps.items[i];

		if (template->ntime > boundary)
			template->min_ntime = (uint32_t)MAX(template->min_ntime, boundary + 1);
		else
			template->max_ntime = (uint32_t)MIN(template->max_ntime, boundary);
	}
}

bool template_is_expired(const struct template *template, double now)
{
	return template->node_time + (now - template->received_at) >= template->max_ntime + 1.0;
}

/* Fails unless the same computation over all of the original's transactions gives the node's own commitment. */
static bool recompute_witness_commitment(struct template *template, const struct template *original)
{
	const struct transaction_record *records = (const void *)original->records.data;
	const struct bytes *outputs = &original->required_outputs;
	struct digest *leaves = allocate_array(original->transaction_count + 1, sizeof *leaves);
	struct bytes script = {};

	for (size_t i = 0, offset = 0; i < original->transaction_count; offset += records[i++].size)
		sha256d(&leaves[i + 1], original->body.data + offset, records[i].size);
	write_witness_commitment(&script, leaves, original->transaction_count + 1);
	bool is_match = outputs->size == OUTPUT_OVERHEAD + script.size &&
			memcmp(outputs->data + OUTPUT_OVERHEAD, script.data, script.size) == 0;

	script.size = 0;
	write_witness_commitment(&script, leaves, template->transaction_count + 1);
	append_required_output(template, 0, script.data, script.size);
	bytes_clear(&script);
	free(leaves);
	return is_match;
}

struct template *template_free_space(const struct template *template, size_t coinbase_size)
{
	const struct transaction_record *records = (const void *)template->records.data;
	size_t count = template->records.size / sizeof *records, body_size = template->body.size;
	size_t space = template->max_coinbase_size, excess_size = template->excess_size;
	int64_t reward = template->reward;

	for (; count && space < excess_size + MIN(coinbase_size, template->sigop_coinbase_size); count--) {
		const struct transaction_record *last = &records[count - 1];

		if (!last->totals.fees || last->totals.fees >= reward) /* a fee of 0 may be one that the node omitted */
			break;
		space += MIN(last->size, (size_t)last->totals.weight / WEIGHT_PER_BYTE);
		body_size -= last->size;
		reward -= last->totals.fees;
	}
	if (space <= template->max_coinbase_size + excess_size)
		return nullptr;
	struct template *copy = allocate_array(1, sizeof *copy);

	*copy = *template;
	copy->reference_count = 1;
	copy->reward = reward;
	copy->max_coinbase_size = MIN(space - excess_size, template->sigop_coinbase_size);
	copy->excess_size = 0;
	copy->required_outputs = copy->payload = copy->body = copy->ids = copy->records = (struct bytes){};
	copy->required_output_count = 0;
	copy->long_poll_id = nullptr;
	bytes_append(&copy->body, template->body.data, body_size);
	set_merkle_branch(copy, &template->ids, count);
	if (recompute_witness_commitment(copy, template))
		return copy;
	template_unref(copy);
	return nullptr;
}

struct template *template_ref(struct template *template)
{
	template->reference_count++;
	return template;
}

void template_unref(struct template *template)
{
	if (!template || --template->reference_count)
		return;
	bytes_clear(&template->required_outputs);
	bytes_clear(&template->payload);
	bytes_clear(&template->body);
	bytes_clear(&template->ids);
	bytes_clear(&template->records);
	free(template->long_poll_id);
	free(template);
}

bool template_has_same_work(const struct template *a, const struct template *b)
{
	return digest_equal(&a->prevhash, &b->prevhash) && a->version == b->version && a->nbits == b->nbits &&
	       a->reward == b->reward && a->algorithm == b->algorithm &&
	       bytes_equal(&a->required_outputs, &b->required_outputs) && bytes_equal(&a->payload, &b->payload) &&
	       bytes_equal(&a->body, &b->body);
}

static bool is_rule_in_profile(const struct coin *coin, const char *rule)
{
	return string_list_contains(&coin->rules, rule) || string_list_contains(&coin->active_rules, rule);
}

unsigned template_get_unsafe_types(const struct template *template, const struct coin *coin)
{
	bool is_segwit_active = template ? template->segwit : is_rule_in_profile(coin, "segwit");
	bool is_taproot_active = template ? template->taproot : is_rule_in_profile(coin, "taproot");
	unsigned types = 0;

	if (coin_is_address_type_unsafe(coin, ADDRESS_TYPE_LEGACY_SCRIPT_HASH))
		types |= 1U << SCRIPT_LEGACY_HASH;
	if (!is_segwit_active || coin_is_address_type_unsafe(coin, ADDRESS_TYPE_SEGWIT))
		types |= 1U << SCRIPT_WITNESS_0;
	if (!is_taproot_active || coin_is_address_type_unsafe(coin, ADDRESS_TYPE_TAPROOT))
		types |= 1U << SCRIPT_TAPROOT;
	return types;
}

bool template_check_payee(const struct template *template, const struct coin *coin, const char *address,
			  const struct script *script, struct error *error)
{
	bool is_safe = !script_is_in_types(script, address, template_get_unsafe_types(template, coin));

	switch (script_get_type(script)) {
	case SCRIPT_EMPTY:
		return fail(error,
			    "has no script that a coinbase could pay (is it an MWEB address?); use a standard address");
	case SCRIPT_KEY:
		return true;
	case SCRIPT_HASH:
		return is_safe ||
		       fail(error,
			    "is a legacy script-hash address, which may be another chain's wrapped segwit address that "
			    "anyone could spend on %s; use the CashAddr that your %s wallet shows",
			    coin->name, coin->name);
	case SCRIPT_WITNESS_0:
		return is_safe || fail(error, "is a segwit address, which anyone could spend while segwit is "
					      "not active on this chain; use a legacy address");
	case SCRIPT_TAPROOT:
		return is_safe || fail(error, "is a taproot address, which anyone could spend while taproot "
					      "is not active on this chain; use another address type");
	default:
		return fail(error,
			    "encodes a script that anyone could spend, or that is unspendable; use a standard address");
	}
}
