/* Dynamo's kernels. The plan defines PROGRAM (the instruction list), its LENGTH and the CAPACITY of its memory.
 *
 * Hashes differ tenfold in length, so persistent work-items take hash indices from an atomic counter. `scratch`
 * holds that counter and then, from the next cache line, one ring buffer per work-item. */
#include "hashes/kernel.cl"

#include "hashes/dynamo/prehash_posthash.h"
#include "hashes/dynamo/rehash.h"
#include "hashes/warp.cl"

#define RING_OFFSET_WORDS 32

/* The per-hash element of `state`. */
struct dynamo_initial_state {
	struct dynamo_value state;
#ifdef JOB_HASH
	struct dynamo_context context;
#endif
};

#define PREPARED (*(__constant const struct dynamo_prehash *)(work + WORK_PREPARED))

/* The prehash. One work-item computes one hash's initial VM state; work-items are independent. It is a separate
 * stage so that the divergent main loop contains a single SHA-256 compression. */
__kernel void open_headers(KERNEL_ARGUMENTS)
{
	uint index = get_global_id(0), header[20];
	struct dynamo_prehash prehash;
	struct dynamo_initial_state start;

	if (index == 0)
		*scratch = 0;
	if (index >= count)
		return;
	load_header(header, index, KERNEL_PARAMETERS);
#ifdef JOB_HASH
	prehash_init(&prehash, header);
	start.context = prehash.context;
#else
	prehash = PREPARED;
#endif
	start.state = prehash_get_state(&prehash, header[19]);
	((__global struct dynamo_initial_state *)state)[index] = start;
}

/* Takes the next hash index and returns it. If the index is `count` or more, `vm` is unchanged. */
LANE_FN uint start_next_hash(struct dynamo_vm *vm, KERNEL_ARGUMENTS)
{
	uint index = atomic_inc(scratch);

	if (index < count) {
		__global const struct dynamo_initial_state *start =
			(__global const struct dynamo_initial_state *)state + index;

#ifdef JOB_HASH
		vm->context = start->context;
#endif
		vm_reset(vm, start->state);
	}
	return index;
}

/* Visits each instruction once, in order. A work-item executes those that its program counter reaches, so work-items
 * at the same instruction execute it without divergence. */
LANE_FN void run_program_pass(struct dynamo_vm *vm)
{
#define INSTRUCTION(index, opcode, count, iterations, a, b, c, d, e, f, g, h)                                          \
	if (vm->program_counter == index && !vm->pending_hashes) {                                                     \
		const struct dynamo_instruction instruction = {opcode, count, iterations, {{a, b, c, d, e, f, g, h}}}; \
		vm_execute_instruction(vm, &instruction);                                                              \
	}
	PROGRAM
}

/* A program pass stalls the whole warp for a few work-items, so run several hashes between passes. */
LANE_FN void run_pending_hashes(struct dynamo_vm *vm)
{
	NO_UNROLL
	for (int i = 0; i < TUNING_STRIDE; i++) {
		warp_reconverge();
		if (vm->pending_hashes) {
			rehash_state(vm->state.words);
			vm_complete_hash(vm);
		}
	}
}

/* One work-item runs one VM, hash after hash, until the counter reaches `count`. A work-group shares no data. A warp
 * alternates between program passes and SHA-256 steps, which keeps the SHA-256 steps convergent. */
__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void run_machines(KERNEL_ARGUMENTS)
{
	struct dynamo_vm vm = {
		.ring = (__global struct dynamo_value *)(scratch + RING_OFFSET_WORDS) + get_global_id(0) * CAPACITY,
		.capacity = CAPACITY,
		.program_counter = VM_ABORTED,
#ifdef JOB_SEARCH
		.is_searching = true,
		.context = PREPARED.context,
#endif
	};
	uint index = start_next_hash(&vm, KERNEL_PARAMETERS), dropped = 0, digest[8];

	while (warp_vote_any(index < count)) {
		while (warp_vote_any(index < count && !vm.pending_hashes)) {
			run_program_pass(&vm);
			if (index >= count || vm.program_counter < LENGTH || vm.pending_hashes)
				continue;
			vm_get_digest(&vm, digest);
			if (vm.program_counter == VM_ABORTED)
				dropped++;
			else
				finish_hash(digest, index, KERNEL_PARAMETERS);
			index = start_next_hash(&vm, KERNEL_PARAMETERS);
		}
		run_pending_hashes(&vm);
	}
	if (dropped)
		atomic_add(output + 1, dropped);
}
