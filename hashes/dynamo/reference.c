/* Dynamo's reference implementation: a direct interpreter with no caching or deferred updates, on libcrypto's
 * SHA-256. */
#include "hashes/dynamo/dynamo.h"

#include <openssl/sha.h>

#include "base/memory.h"

struct dynamo_registers {
	struct dynamo_value state, temp, previous_hash;
	struct dynamo_value *memory;
	uint32_t size, iterations;
};

static struct dynamo_value hash_bytes(const uint8_t *bytes, size_t size)
{
	struct digest digest;
	struct dynamo_value value;

	SHA256(bytes, size, digest.bytes);
	for (size_t i = 0; i < 8; i++)
		value.words[i] = load_le32(digest.bytes + 4 * i);
	return value;
}

static struct digest serialize_value(struct dynamo_value value)
{
	struct digest digest;

	for (size_t i = 0; i < 8; i++)
		store_le32(digest.bytes + 4 * i, value.words[i]);
	return digest;
}

static struct dynamo_value hash_value(struct dynamo_value value)
{
	struct digest digest = serialize_value(value);

	return hash_bytes(digest.bytes, sizeof digest);
}

static struct dynamo_value combine_values(struct dynamo_value a, char operation, struct dynamo_value b)
{
	for (int i = 0; i < 8; i++)
		a.words[i] = operation == '+' ? a.words[i] + b.words[i] : a.words[i] ^ b.words[i];
	return a;
}

static uint32_t sum_words(struct dynamo_value value)
{
	const uint32_t *w = value.words;

	return w[0] + w[1] + w[2] + w[3] + w[4] + w[5] + w[6] + w[7];
}

static void update_memory(struct dynamo_registers *r, char operation, struct dynamo_value operand)
{
	for (uint32_t i = 0; i < r->size; i++)
		r->memory[i] = combine_values(r->memory[i], operation, operand);
}

static void read_memory(struct dynamo_registers *r, uint32_t selector)
{
	if (r->size)
		r->state = r->memory[selector % r->size];
}

/* Returns the index of the next instruction. */
static uint32_t execute_instruction(struct dynamo_registers *r, const struct dynamo_instruction *instruction,
				    uint32_t index, const struct header *header)
{
	enum dynamo_opcode opcode = instruction->opcode;
	uint32_t count = instruction->count, sum = sum_words(r->state);

	switch (opcode) {
	case OP_ADD:
	case OP_XOR:
		r->state = combine_values(r->state, opcode == OP_ADD ? '+' : '^', instruction->literal);
		break;
	case OP_SHA2:
		while (count--)
			r->state = hash_value(r->state);
		break;
	case OP_MEMGEN:
		for (r->size = 0; r->size < count; r->size++)
			r->memory[r->size] = r->state = hash_value(r->state);
		break;
	case OP_MEMADD:
	case OP_MEMXOR:
		update_memory(r, opcode == OP_MEMADD ? '+' : '^', instruction->literal);
		break;
	case OP_MEMADD_HASHPREV:
	case OP_MEMXOR_HASHPREV:
		update_memory(r, '+', r->state);
		update_memory(r, opcode == OP_MEMADD_HASHPREV ? '+' : '^', r->previous_hash);
		break;
	case OP_READMEM_MERKLE:
	case OP_READMEM_HASHPREV:
		read_memory(r, load_be32(header->bytes + (opcode == OP_READMEM_MERKLE ? 64 : 32)));
		break;
	case OP_READMEM2_ADD:
	case OP_READMEM2_XOR:
		read_memory(r, sum_words(combine_values(r->state, opcode == OP_READMEM2_ADD ? '+' : '^',
							r->previous_hash)));
		break;
	case OP_LOOP:
		r->iterations = sum % count + 1;
		break;
	case OP_ENDLOOP:
		return --r->iterations ? count : index + 1;
	case OP_IF:
		return sum % count ? index + 1 : index + 2;
	case OP_STORETEMP:
		r->temp = r->state;
		break;
	case OP_EXECOP:
		r->state = sum % 3 == 2 ? hash_value(r->state) : combine_values(r->state, sum % 3 ? '^' : '+', r->temp);
		break;
	case OP_NOP:
		break;
	}
	return index + 1;
}

void dynamo_compute_reference(const struct algorithm *algorithm, struct digest *digest, const struct header *header)
{
	const struct dynamo_program *program = algorithm->parameters;
	struct header reversed = *header;

	for (int i = 0; i < 32; i++)
		reversed.bytes[HEADER_PREVHASH + i] = header->bytes[HEADER_PREVHASH + 31 - i];

	struct dynamo_registers registers = {
		.state = hash_bytes(reversed.bytes, sizeof reversed),
		.previous_hash = hash_bytes(reversed.bytes + HEADER_PREVHASH, 32),
		.memory = allocate_array(program->capacity, sizeof(struct dynamo_value)),
	};

	for (uint32_t index = 0; index < program->length;)
		index = execute_instruction(&registers, &program->instructions[index], index, header);
	free(registers.memory);

	struct digest big_endian = serialize_value(registers.state);

	*digest = digest_reverse(&big_endian);
}
