#include "chain/output.h"

enum { OP_0 = 0x00, OP_1 = 0x51, OP_EQUAL = 0x87, OP_HASH160 = 0xa9, OP_HASH256 = 0xaa, OP_CHECKSIG = 0xac };

void output_serialize(struct bytes *bytes, const struct output *output)
{
	bytes_append_le(bytes, (uint64_t)output->amount, 8);
	bytes_append_var_bytes(bytes, output->script, output->script_size);
}

/* After an overrun, every read returns NULL or 0. */
struct output_reader {
	const uint8_t *cursor;
	size_t remaining;
	bool overrun;
};

static const uint8_t *read_bytes(struct output_reader *reader, uint64_t size)
{
	reader->overrun |= size > reader->remaining;
	if (reader->overrun)
		return nullptr;
	reader->cursor += size;
	reader->remaining -= size;
	return reader->cursor - size;
}

static uint64_t read_le(struct output_reader *reader, size_t size)
{
	const uint8_t *bytes = read_bytes(reader, size);
	uint64_t number = 0;

	while (bytes && size--)
		number = number << 8 | bytes[size];
	return number;
}

static uint64_t read_compact_size(struct output_reader *reader)
{
	uint64_t first = read_le(reader, 1);

	return first < 0xfd ? first : read_le(reader, (size_t)2 << (first - 0xfd));
}

bool decode_coinbase_outputs(const uint8_t *coinbase, size_t size,
			     void (*visit)(void *context, const struct output *output), void *context)
{
	struct output_reader reader = {coinbase, size, false};

	read_bytes(&reader, 4 + 1 + 36); /* version, input count and outpoint */
	read_bytes(&reader, read_compact_size(&reader));
	read_bytes(&reader, 4);
	for (uint64_t remaining = read_compact_size(&reader); remaining && !reader.overrun; remaining--) {
		struct output output = {.amount = (int64_t)read_le(&reader, 8)};

		output.script_size = read_compact_size(&reader);
		output.script = read_bytes(&reader, output.script_size);
		if (output.script)
			visit(context, &output);
	}
	return !reader.overrun;
}

enum script_type script_get_type(const struct script *script)
{
	if (!script->size)
		return SCRIPT_EMPTY;
	uint8_t first = script->bytes[0], push_size = script->bytes[1], last = script->bytes[script->size - 1];
	bool is_witness = script->size >= 4 && script->size == push_size + 2 &&
			  (first == OP_0 || (first >= OP_1 && first < OP_1 + 16));

	if (is_witness && first == OP_0 && (push_size == 20 || push_size == 32))
		return SCRIPT_WITNESS_0;
	if (is_witness && first == OP_1 && push_size == 32)
		return SCRIPT_TAPROOT;
	bool is_script_hash =
		(first == OP_HASH160 || first == OP_HASH256) && script->size == push_size + 3 && last == OP_EQUAL;

	if (is_witness || script->size <= 20 || script->size > PAYEE_SCRIPT_MAX)
		return SCRIPT_OTHER;
	return is_script_hash ? SCRIPT_HASH : last == OP_CHECKSIG ? SCRIPT_KEY : SCRIPT_OTHER;
}

enum script_type script_get_address_type(const struct script *script, const char *address)
{
	enum { BASE58_ADDRESS_LENGTH_MAX = 35 }; /* a CashAddr has at least 42 characters */
	enum script_type type = script_get_type(script);

	return type == SCRIPT_HASH && strlen(address) <= BASE58_ADDRESS_LENGTH_MAX ? SCRIPT_LEGACY_HASH : type;
}
