/* Early abort. A loop's iteration count is known on entry, and is independent of the probability that the digest
 * meets the target. A search therefore aborts a nonce when reaching the loop with a new nonce costs less than the
 * iterations saved. All costs are in SHA-256 compressions. */
#include "hashes/dynamo/program.h"

/* An instruction is cheap, but stalls the other lanes. */
static const double instruction_cost = 0.2;

/* `has_cached_hashes` means that the state was just read from an unmodified memory; see vm.h. */
static double estimate_hash_count(const struct dynamo_instruction *instruction, bool has_cached_hashes)
{
	switch (instruction->opcode) {
	case OP_SHA2:
	case OP_MEMGEN:
		return has_cached_hashes ? instruction->count / 2.0 : instruction->count;
	case OP_EXECOP:
		return 1.0 / 3;
	default:
		return 0;
	}
}

/* Returns the expected cost per hash that completes `loop`, including the cost of the aborted nonces. */
static double estimate_cost_after_loop(const struct dynamo_instruction *loop, uint32_t max_iterations,
				       double cost_before, double iteration_cost)
{
	return cost_before * loop->count / max_iterations + iteration_cost * (max_iterations + 1) / 2;
}

static double set_abort_threshold(struct dynamo_instruction *loop, double cost_before, double iteration_cost)
{
	uint32_t iterations = 1;

	while (iterations < loop->count &&
	       estimate_cost_after_loop(loop, iterations + 1, cost_before, iteration_cost) <
		       estimate_cost_after_loop(loop, iterations, cost_before, iteration_cost))
		iterations++;
	loop->abort_threshold = iterations;
	return estimate_cost_after_loop(loop, iterations, cost_before, iteration_cost);
}

void program_set_abort_thresholds(struct dynamo_program *program)
{
	double cost = 1, cost_before_loop = 0, probability = 1;
	bool is_updated = false, has_cached_hashes = false;

	for (struct dynamo_instruction *instruction = program->instructions;
	     instruction < program->instructions + program->length; instruction++) {
		enum dynamo_opcode opcode = instruction->opcode;

		cost += probability * (instruction_cost + estimate_hash_count(instruction, has_cached_hashes));
		probability = opcode == OP_IF ? 1 - 1.0 / instruction->count : 1;
		if (opcode == OP_LOOP)
			cost_before_loop = cost;
		if (opcode == OP_ENDLOOP)
			cost = set_abort_threshold(&program->instructions[instruction->count - 1], cost_before_loop,
						   cost - cost_before_loop);
		is_updated = opcode_updates_memory(opcode) || (is_updated && opcode != OP_MEMGEN);
		if (opcode != OP_LOOP && opcode != OP_IF && opcode != OP_STORETEMP)
			has_cached_hashes = opcode_reads_memory(opcode) && !is_updated;
	}
}
