#include "config/coin.h"

#include <fnmatch.h>

#include "base/amount.h"
#include "base/embedded.h"
#include "config/field_types.h"
#include "config/json_file.h"

static constexpr double SATOSHIS_MAX = 9e15; /* below 2^53, so a double holds every amount exactly */
static constexpr size_t COINS_MAX = 32;

static const char profile_directory[] = "conf/coins/";

static bool parse_algorithm(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	const struct algorithm **algorithm = value;

	*algorithm = algorithm_find(text, reader->error);
	return *algorithm || schema_fail(reader, "is invalid: %s", reader->error->text);
}

static bool read_version_mask(struct schema_reader *reader, const struct schema_field *field, void *value, json_t *json)
{
	CONTAINER_OF(value, struct coin, version_mask)->has_version_mask = true;
	return schema_read_value(reader, &(struct schema_field){.size = field->size, .type = &type_hex32}, value, json);
}

static bool parse_block_hash(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	return digest_parse(value, text) || schema_fail(reader, "must be 64 hex digits, as getblockhash prints them");
}

static bool parse_bytes(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	return bytes_append_hex(value, text) || schema_fail(reader, "must be a string of bytes in hex, such as \"00\"");
}

static void release_bytes(const struct schema_field *, void *value)
{
	bytes_clear(value);
}

static bool are_bytes_equal(const struct schema_field *, const void *a, const void *b)
{
	return bytes_equal(a, b);
}

/* The items are names if the field has choices. */
static bool read_integer_list(struct schema_reader *reader, const struct schema_field *field, void *value, json_t *json)
{
	struct integer_list *list = value;
	struct schema_field item = *field;
	size_t count = schema_count_items(json);

	if (count > INTEGER_LIST_MAX)
		return schema_fail(reader, "has %zu items; the maximum is %d", count, INTEGER_LIST_MAX);
	item.type = field->choices ? &type_enum : &type_integer;
	item.size = sizeof *list->items;
	list->count = (unsigned)count;
	return schema_read_items(reader, &item, list->items, json);
}

static const struct field_type type_algorithm = {.parse = parse_algorithm};
static const struct field_type type_version_mask = {.read = read_version_mask};
static const struct field_type type_block_hash = {.parse = parse_block_hash};
static const struct field_type type_bytes = {.parse = parse_bytes, .release = release_bytes, .equal = are_bytes_equal};
static const struct field_type type_integer_list = {.read = read_integer_list};

static const struct schema_section output_section = {
	.size = sizeof(struct fixed_output),
	.fields =
		(const struct schema_field[]){
			{FIELD(fixed_output, script, type_script), .required = "the output's script in hex"},
			{FIELD(fixed_output, amount, type_integer), .max = SATOSHIS_MAX,
			 .required = "the amount in satoshis"},
			{},
		},
};

static const struct schema_section checkpoint_section = {
	.size = sizeof(struct coin_checkpoint),
	.fields =
		(const struct schema_field[]){
			{FIELD(coin_checkpoint, height, type_integer), .max = INT32_MAX, .required = "a block height"},
			{FIELD(coin_checkpoint, hash, type_block_hash),
			 .required = "the hash of the block at that height"},
			{FIELD(coin_checkpoint, network, type_identifier), .default_json = "\"main\""},
			{},
		},
};

static const struct schema_section algorithm_version_section = {
	.size = sizeof(struct algorithm_version),
	.fields =
		(const struct schema_field[]){
			{FIELD(algorithm_version, mask, type_hex32),
			 .required = "the version bits that name an algorithm"},
			{FIELD(algorithm_version, bits, type_hex32), .required = "their value for this algorithm"},
			{},
		},
};

static const struct schema_section auxpow_section = {
	.size = sizeof(struct auxpow_profile),
	.fields =
		(const struct schema_field[]){
			{FIELD(auxpow_profile, chain_id, type_integer), .min = 1, .max = INT16_MAX,
			 .required = "the \"chainid\" that createauxblock returns"},
			{FIELD(auxpow_profile, chain_id_mask, type_hex32), .default_json = "\"ffff0000\""},
			{FIELD(auxpow_profile, forbidden_parent_bits, type_hex32)},
			{FIELD(auxpow_profile, bits_from_createauxblock, type_boolean)},
			{FIELD(auxpow_profile, createauxblock_only, type_boolean)},
			{},
		},
};

static bool check_version_bits(struct schema_reader *reader, const struct coin *coin)
{
	if (coin->version_mask & (coin->auxpow_version_bit | coin->algorithm_version.mask | 0x80000000))
		return schema_fail(reader,
				   "\"version_mask\" %08x allows invalid block versions; clear bit 31, "
				   "\"auxpow_version_bit\" and \"algorithm_version.mask\"",
				   coin->version_mask);
	if (coin->algorithm_version.bits & ~coin->algorithm_version.mask)
		return schema_fail(reader, "\"algorithm_version.bits\" %08x has a bit outside its \"mask\"",
				   coin->algorithm_version.bits);
	if (coin->auxpow.chain_id << AUXPOW_CHAIN_ID_SHIFT & ~coin->auxpow.chain_id_mask)
		return schema_fail(reader, "\"auxpow.chain_id\" %u does not fit in its \"chain_id_mask\"",
				   coin->auxpow.chain_id);
	return !coin->auxpow.chain_id || coin->auxpow_version_bit ||
	       schema_fail(reader, "\"auxpow\" needs \"auxpow_version_bit\", which is usually \"00000100\"");
}

static bool finalize_coin(struct schema_reader *reader, void *value)
{
	struct coin *coin = value;

	if (!coin->ticker)
		coin->ticker = check_allocation(strdup(coin->name));
	if (!coin->node_name) {
		const char *name = coin->node_directory ? basename(coin->node_directory) : coin->name;

		coin->node_name = check_allocation(strdup(name + (name[0] == '.')));
	}
	if (coin->program_call && !coin->algorithm->load_program)
		return schema_fail(reader, "%s runs no program; remove \"program_call\"", coin->algorithm->name);
	/* On a chain with AuxPoW, the bits of BIP320 are the chain id. */
	if (!coin->has_version_mask && coin->algorithm->has_version_rolling && !coin->auxpow_version_bit &&
	    !coin->block_version)
		coin->version_mask = BIP320_VERSION_MASK & ~coin->algorithm_version.mask;
	return check_version_bits(reader, coin);
}

static const struct schema_field coin_fields[] = {
	{FIELD(coin, name, type_identifier), .required = "the coin's name"},
	{FIELD(coin, ticker, type_string), .min = 1, .max = 32},
	{FIELD(coin, decimals, type_integer), .max = DECIMALS_MAX, .default_json = "8"},
	{FIELD(coin, algorithm, type_algorithm), .required = "the proof-of-work algorithm, such as scrypt"},
	{FIELD(coin, id_is_work_hash, type_boolean)},
	{FIELD(coin, maturity, type_integer), .min = 1, .max = 1e6, .default_json = "100"},
	{FIELD(coin, checkpoints, type_object_list), .section = &checkpoint_section,
	 .count_offset = offsetof(struct coin, checkpoint_count)},
	{FIELD(coin, algorithm_version, type_object), .section = &algorithm_version_section},
	{FIELD(coin, has_blocks_without_work, type_boolean)},
	{FIELD(coin, version_mask, type_version_mask)},
	{FIELD(coin, cleared_version_bits, type_hex32)},
	{FIELD(coin, max_future_seconds, type_integer), .max = 86400, .default_json = "7200"},
	{FIELD(coin, test_difficulty_steps, type_integer_list), .min = 1, .max = 86400},
	{FIELD(coin, real_time_target, type_string), .min = 1, .max = 64, .default_json = "\"rtt.nexttarget\""},
	{FIELD(coin, dust, type_integer), .min = 1, .max = SATOSHIS_MAX, .default_json = "546"},
	{FIELD(coin, dialect, type_enum), .choices = (const char *const[]){"standard", "dynamo", nullptr}},
	{FIELD(coin, rules, type_string_list), .max = 64},
	{FIELD(coin, known_rules, type_string_list), .max = 64},
	{FIELD(coin, active_rules, type_string_list), .max = 64},
	{FIELD(coin, template_arguments, type_string_list), .max = 64},
	{FIELD(coin, known_fields, type_string_list), .max = 64},
	{FIELD(coin, payee_lists, type_string_list), .max = 64},
	{FIELD(coin, address_starts, type_string_list), .max = ADDRESS_MAX},
	{FIELD(coin, unsafe_address_types, type_integer_list),
	 .choices = (const char *const[]){"legacy-script-hash", "segwit", "taproot", nullptr}},
	{FIELD(coin, fixed_outputs, type_object_list), .section = &output_section,
	 .count_offset = offsetof(struct coin, fixed_output_count)},
	{FIELD(coin, coinbase_version, type_integer), .min = 1, .max = INT32_MAX, .default_json = "1"},
	{FIELD(coin, max_coinbase_bytes, type_integer), .min = 255, .max = 1e6},
	{FIELD(coin, block_suffix, type_bytes)},
	{FIELD(coin, one_payee, type_boolean)},
	{FIELD(coin, coinbase_only, type_boolean)},
	{FIELD(coin, block_version, type_hex32)},
	{FIELD(coin, program_call, type_string), .min = 1, .max = 64},
	{FIELD(coin, auxpow_version_bit, type_hex32)},
	{FIELD(coin, auxpow, type_object), .section = &auxpow_section},
	{FIELD(coin, node_directory, type_string), .min = 1},
	{FIELD(coin, node_name, type_string), .min = 1},
	{FIELD(coin, test_directory, type_string), .min = 1, .default_json = "\"testnet3\""},
	{FIELD(coin, rpc_port, type_integer), .min = 1, .max = UINT16_MAX},
	{FIELD(coin, test_rpc_port, type_integer), .min = 1, .max = UINT16_MAX},
	{FIELD(coin, regtest_rpc_port, type_integer), .min = 1, .max = UINT16_MAX},
	{},
};

static const struct schema_section coin_section = {sizeof(struct coin), coin_fields, finalize_coin};

/* Takes ownership of `root`. If it is null, `error` must already have the cause. */
static struct coin *read_coin(json_t *root, const char *file_name, struct error *error)
{
	struct coin *coin = allocate_array(1, sizeof *coin);
	bool ok = root && schema_read(&(struct schema_reader){.error = error}, &coin_section, coin, root);

	json_decref(root);
	if (ok)
		return coin;
	error_set(error, "%s: %s", file_name, error->text);
	coin_free(coin);
	return nullptr;
}

struct coin *coin_parse(const char *json_text, struct error *error)
{
	return read_coin(json_file_parse(json_text, strlen(json_text), error), "the profile", error);
}

static const struct embedded_file *get_profile(size_t index)
{
	for (const struct embedded_file *file = embedded_files; file->name; file++)
		if (strncmp(file->name, profile_directory, strlen(profile_directory)) == 0 && index-- == 0)
			return file;
	return nullptr;
}

static struct coin *parse_profile(const struct embedded_file *file, struct error *error)
{
	return read_coin(json_file_parse(file->text, file->size, error), file->name, error);
}

static struct coin *load_builtin_coin(const char *name, struct error *error)
{
	char stems[COINS_MAX][32];
	const char *names[COINS_MAX];
	size_t count = 0;

	for (const struct embedded_file *file; count < COINS_MAX && (file = get_profile(count)); count++) {
		const char *stem = file->name + strlen(profile_directory);

		snprintf(stems[count], sizeof stems[count], "%.*s", (int)strcspn(stem, "."), stem);
		names[count] = stems[count];
		if (strcasecmp(names[count], name) == 0)
			return parse_profile(file, error);
	}
	error_set(error, "unknown coin \"%.32s\"", name);
	append_suggestion(error, name, names, count);
	return nullptr;
}

bool coin_is_path(const char *name_or_path)
{
	return strchr(name_or_path, '/') || fnmatch("*.json", name_or_path, FNM_CASEFOLD) == 0;
}

struct coin *coin_load(const char *name_or_path, struct error *error)
{
	if (coin_is_path(name_or_path))
		return read_coin(json_file_load(name_or_path, error), name_or_path, error);
	return load_builtin_coin(name_or_path, error);
}

struct coin *coin_load_builtin(size_t index)
{
	const struct embedded_file *file = get_profile(index);
	struct error unused_error;

	return file ? parse_profile(file, &unused_error) : nullptr;
}

bool coin_equal(const struct coin *a, const struct coin *b)
{
	return schema_equal(&coin_section, a, b);
}

bool coin_is_address_type_unsafe(const struct coin *coin, enum address_type type)
{
	for (unsigned i = 0; i < coin->unsafe_address_types.count; i++)
		if (coin->unsafe_address_types.items[i] == type)
			return true;
	return false;
}

void coin_free(struct coin *coin)
{
	if (coin)
		schema_release(&coin_section, coin);
	free(coin);
}
