/* The virtual machine that runs a Dynamo program for one hash, for C and OpenCL.
 *
 * The VM never computes SHA-256. It suspends with pending_hashes > 0, so that its caller can hash the states of many
 * VMs at once, whatever their program counters.
 *
 * Two optimizations remove most of the work. First, the memory is a hash chain, so a state read from it has its next
 * hashes cached there; the memory is a ring buffer so that MEMGEN reuses them without copying. Second, an update of
 * every entry is deferred, and applied only to the entries that are read. */
#ifndef ASSAY_HASHES_DYNAMO_VM_H
#define ASSAY_HASHES_DYNAMO_VM_H

#include "hashes/dynamo/instruction.h"

#ifdef __OPENCL_VERSION__
#define SCRATCH __global
#else
#define SCRATCH
#endif

/* The header data that instructions read. It is independent of the nonce. */
struct dynamo_context {
	struct dynamo_value previous_hash; /* P */
	uint32_t merkle_selector, prevhash_selector;
};

enum dynamo_deferred_update { UPDATE_NONE, UPDATE_ADD, UPDATE_ADD_XOR };

struct dynamo_vm {
	struct dynamo_value state, temp;
	struct dynamo_context context;
	uint32_t program_counter; /* at least the program's length after termination */
	uint32_t iterations;      /* remaining in the current loop */
	uint32_t pending_hashes;  /* SHA-256 applications that the caller must perform */
	bool is_generating, is_searching;

	/* With a deferred update, entry i is (ring[memory_start + i] + addend) ^ mask. Ring positions are taken
	 * modulo `capacity`. */
	struct dynamo_value addend, mask;
	SCRATCH struct dynamo_value *ring;
	uint32_t capacity, memory_start, size;
	enum dynamo_deferred_update deferred_update;

	uint32_t ring_position, cached_hashes; /* the state's next hashes follow ring_position */
};

enum { VM_ABORTED = 0xffff }; /* the program counter after an early abort */

LANE_FN struct dynamo_value value_add(struct dynamo_value a, struct dynamo_value b)
{
	UNROLL
	for (int i = 0; i < 8; i++)
		a.words[i] += b.words[i];
	return a;
}

LANE_FN struct dynamo_value value_xor(struct dynamo_value a, struct dynamo_value b)
{
	UNROLL
	for (int i = 0; i < 8; i++)
		a.words[i] ^= b.words[i];
	return a;
}

LANE_FN uint32_t value_sum(struct dynamo_value value)
{
	uint32_t sum = 0;

	UNROLL
	for (int i = 0; i < 8; i++)
		sum += value.words[i];
	return sum;
}

LANE_FN SCRATCH struct dynamo_value *vm_get_ring_entry(const struct dynamo_vm *vm, uint32_t ring_position)
{
	return vm->ring + (ring_position & (vm->capacity - 1));
}

/* The caller sets `ring`, `capacity`, `is_searching` and `context`. */
LANE_FN void vm_reset(struct dynamo_vm *vm, struct dynamo_value state)
{
	vm->state = state;
	vm->program_counter = vm->pending_hashes = vm->size = vm->ring_position = vm->cached_hashes = 0;
	vm->deferred_update = UPDATE_NONE;
}

/* Call this after replacing the state with its SHA-256. */
LANE_FN void vm_complete_hash(struct dynamo_vm *vm)
{
	vm->pending_hashes--;
	if (vm->is_generating)
		*vm_get_ring_entry(vm, ++vm->ring_position) = vm->state;
}

LANE_FN void vm_set_state(struct dynamo_vm *vm, struct dynamo_value state)
{
	vm->state = state;
	vm->cached_hashes = 0;
}

LANE_FN void vm_request_hashes(struct dynamo_vm *vm, uint32_t hash_count, bool is_generating)
{
	uint32_t cache_hits = hash_count < vm->cached_hashes ? hash_count : vm->cached_hashes;

	vm->ring_position += cache_hits;
	vm->cached_hashes -= cache_hits;
	if (cache_hits)
		vm->state = *vm_get_ring_entry(vm, vm->ring_position);
	vm->pending_hashes = hash_count - cache_hits;
	vm->is_generating = is_generating;
}

LANE_FN void vm_generate_memory(struct dynamo_vm *vm, uint32_t size)
{
	vm->memory_start = vm->ring_position + 1;
	vm->size = size;
	vm->deferred_update = UPDATE_NONE;
	vm_request_hashes(vm, size, true);
}

LANE_FN struct dynamo_value vm_apply_deferred_update(const struct dynamo_vm *vm, struct dynamo_value entry)
{
	return value_xor(value_add(entry, vm->addend), vm->mask);
}

LANE_FN void vm_read_memory(struct dynamo_vm *vm, uint32_t selector)
{
	uint32_t size = vm->size;

	if (!size)
		return;

	uint32_t index = size & (size - 1) ? selector % size : selector & (size - 1);

	vm->ring_position = vm->memory_start + index;
	vm->cached_hashes = size - 1 - index;
	vm->state = *vm_get_ring_entry(vm, vm->ring_position);
	if (vm->deferred_update != UPDATE_NONE)
		vm_set_state(vm, vm_apply_deferred_update(vm, vm->state));
}

/* Addition does not commute with XOR, so a deferred XOR is first applied to every entry. */
LANE_FN void vm_add_to_memory(struct dynamo_vm *vm, struct dynamo_value addend)
{
	const struct dynamo_value zero = {{0}};

	if (vm->deferred_update == UPDATE_ADD_XOR) {
		NO_UNROLL
		for (uint32_t i = 0; i < vm->size; i++) {
			SCRATCH struct dynamo_value *entry = vm_get_ring_entry(vm, vm->memory_start + i);

			*entry = vm_apply_deferred_update(vm, *entry);
		}
		vm->cached_hashes = 0;
	}
	vm->addend = vm->deferred_update == UPDATE_ADD ? value_add(vm->addend, addend) : addend;
	vm->mask = zero;
	vm->deferred_update = UPDATE_ADD;
}

LANE_FN void vm_xor_memory(struct dynamo_vm *vm, struct dynamo_value mask)
{
	const struct dynamo_value zero = {{0}};

	if (vm->deferred_update == UPDATE_NONE)
		vm_add_to_memory(vm, zero);
	vm->mask = value_xor(vm->mask, mask);
	vm->deferred_update = UPDATE_ADD_XOR;
}

LANE_FN void vm_enter_loop(struct dynamo_vm *vm, const struct dynamo_instruction *loop)
{
	vm->iterations = value_sum(vm->state) % loop->count + 1;
	if (vm->is_searching && vm->iterations > loop->abort_threshold)
		vm->program_counter = VM_ABORTED;
}

LANE_FN void vm_execute_execop(struct dynamo_vm *vm)
{
	uint32_t choice = value_sum(vm->state) % 3;

	if (choice == 2)
		vm_request_hashes(vm, 1, false);
	else
		vm_set_state(vm, choice ? value_xor(vm->state, vm->temp) : value_add(vm->state, vm->temp));
}

/* `instruction` must be the one at the program counter, and no hash may be pending. With a constant `instruction`,
 * this compiles to a single case. */
LANE_FN void vm_execute_instruction(struct dynamo_vm *vm, const struct dynamo_instruction *instruction)
{
	struct dynamo_value state = vm->state, previous = vm->context.previous_hash;

	vm->program_counter++;
	switch (instruction->opcode) {
	case OP_NOP:
		break;
	case OP_ADD:
		vm_set_state(vm, value_add(state, instruction->literal));
		break;
	case OP_XOR:
		vm_set_state(vm, value_xor(state, instruction->literal));
		break;
	case OP_SHA2:
		vm_request_hashes(vm, instruction->count, false);
		break;
	case OP_MEMGEN:
		vm_generate_memory(vm, instruction->count);
		break;
	case OP_MEMADD:
		vm_add_to_memory(vm, instruction->literal);
		break;
	case OP_MEMXOR:
		vm_xor_memory(vm, instruction->literal);
		break;
	case OP_MEMADD_HASHPREV:
		vm_add_to_memory(vm, value_add(state, previous));
		break;
	case OP_MEMXOR_HASHPREV:
		vm_add_to_memory(vm, state);
		vm_xor_memory(vm, previous);
		break;
	case OP_READMEM_MERKLE:
		vm_read_memory(vm, vm->context.merkle_selector);
		break;
	case OP_READMEM_HASHPREV:
		vm_read_memory(vm, vm->context.prevhash_selector);
		break;
	case OP_READMEM2_ADD:
		vm_read_memory(vm, value_sum(state) + value_sum(previous));
		break;
	case OP_READMEM2_XOR:
		vm_read_memory(vm, value_sum(value_xor(state, previous)));
		break;
	case OP_LOOP:
		vm_enter_loop(vm, instruction);
		break;
	case OP_ENDLOOP:
		if (--vm->iterations)
			vm->program_counter = instruction->count;
		break;
	case OP_IF:
		vm->program_counter += value_sum(state) % instruction->count == 0;
		break;
	case OP_STORETEMP:
		vm->temp = state;
		break;
	case OP_EXECOP:
		vm_execute_execop(vm);
		break;
	}
}

#endif
