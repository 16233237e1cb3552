/* The launch plan for Dynamo's kernels, which are compiled for one program. */
#define LANES_SINGLE
#include "hashes/dynamo/dynamo.h"

#include <stdio.h>

#include "base/memory.h"
#include "hashes/dynamo/prehash_posthash.h"

enum { PARAM_ITEMS, PARAM_STRIDE };

enum {
	GROUP_SIZE = 128,
	COUNTER_BYTES = 128,
	HASHES_PER_ITEM = 8, /* per search wave; with fewer, the longest hashes dominate the launch */
};

/* Only integers from `program` are written to the kernel source, so program text cannot inject code. */
static char *format_program_macros(const struct dynamo_program *program)
{
	char *text = format_string("#define LENGTH %u\n#define CAPACITY %u\n#define PROGRAM", program->length,
				   program->capacity);

	for (uint32_t index = 0; index < program->length; index++) {
		const struct dynamo_instruction *instruction = &program->instructions[index];
		const uint32_t *w = instruction->literal.words;
		char *prefix = text;

		text = format_string("%s \\\n\tINSTRUCTION(%u, %u, %u, %u, %#x, %#x, %#x, %#x, %#x, %#x, %#x, %#x)%s",
				     prefix, index, instruction->opcode, instruction->count,
				     instruction->abort_threshold, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7],
				     index + 1 < program->length ? "" : "\n");
		free(prefix);
	}
	return text;
}

static size_t get_minimum(size_t a, size_t b)
{
	return a < b ? a : b;
}

static bool build_plan(const struct algorithm *algorithm, struct kernel_plan *plan, enum kernel_job job,
		       const struct kernel_device *device, const unsigned tuning_values[])
{
	const struct dynamo_program *program = algorithm->parameters;
	size_t ring_bytes = program->capacity * sizeof(struct dynamo_value);
	size_t max_items = (size_t)(device->scratch_bytes / 2 / ring_bytes);
	size_t group_size =
		get_minimum(device->is_gpu ? GROUP_SIZE : 1, get_minimum(device->max_group_size, max_items));
	size_t items = get_minimum((size_t)device->compute_units * (device->is_gpu ? tuning_values[PARAM_ITEMS] : 1),
				   max_items);

	if (!group_size)
		return false;
	items = items < group_size ? group_size : items - items % group_size;
	plan->file = "hashes/dynamo/dynamo.cl";
	plan->preamble = format_program_macros(program);
	snprintf(plan->options, sizeof plan->options, "-DGROUP_SIZE=%zu", group_size);
	plan->stages[0] = (struct kernel_stage){.name = "open_headers", .group_size = (unsigned)group_size};
	plan->stages[1] =
		(struct kernel_stage){.name = "run_machines", .group_size = (unsigned)group_size, .max_items = items};
	plan->state_bytes = sizeof(struct dynamo_value) + (job == KERNEL_HASH ? sizeof(struct dynamo_context) : 0);
	plan->fixed_scratch_bytes = COUNTER_BYTES + items * ring_bytes;
	plan->wave = items * (job == KERNEL_HASH ? 2 : HASHES_PER_ITEM);
	return true;
}

static void prepare_work(const struct algorithm *, uint32_t work[KERNEL_WORK_WORDS], const struct search *,
			 const struct kernel_plan *)
{
	struct dynamo_prehash prehash = {};

	prehash_init(&prehash, work + WORK_HEADER);
	memcpy(work + WORK_PREPARED, &prehash, sizeof prehash);
}

const struct kernel_implementation dynamo_kernels = {
	.tuning_params = {[PARAM_ITEMS] = {"items",
					   4,
					   {1024, 768, 512, 256}}, /* persistent work-items per compute unit */
			  [PARAM_STRIDE] = {"stride", 4, {8, 4, 16, 2}}},
	.build_plan = build_plan,
	.prepare_work = prepare_work,
};
