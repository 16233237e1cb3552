/* Partitions a chain into kernels, and generates their source in terms of chain.cl's macros. */
#include <stdio.h>

#include "base/memory.h"
#include "hashes/x11/chain.h"

enum chain_tuning_param { PARAM_LAYOUT, PARAM_GROUP, PARAM_MULTIPLY };

/* The values of the `layout` tuning parameter: which adjacent stages share a kernel. '+' joins stages in one phase,
 * and '/' starts the second phase of a staggered kernel. On an H100, layout 0 is 20% faster than layout 1. */
static const char *const layouts[] = {
	"blake+bmw groestl+skein/jh+keccak luffa+cubehash/shavite+simd+echo hamsi/fugue shabal/whirlpool",
	"blake+bmw groestl+skein cubehash+shavite",
	"",
};

enum {
	TABLE_BYTES = 32 * 1024,
	ITEMS_PER_UNIT = 512, /* limited by a compute unit's registers */
	CPU_GROUP_SIZE = 16,
	HASH_ITERATIONS = 2, /* a validation launch is one wave, and staggering needs two hashes per work-item */
};

static const char *const kernel_names[] = {
	"from_stage_01", "from_stage_02", "from_stage_03", "from_stage_04", "from_stage_05", "from_stage_06",
	"from_stage_07", "from_stage_08", "from_stage_09", "from_stage_10", "from_stage_11", "from_stage_12",
	"from_stage_13", "from_stage_14", "from_stage_15", "from_stage_16", "from_stage_17",
};

/* The stages [first, end) of one kernel, as indices into the stage list. BLAKE is -1. */
struct chain_segment {
	int first, second_phase, end; /* second_phase is `end` if there is none */
};

static bool are_joined(const char *layout, const struct chain_stage *const *stages, int index, char separator)
{
	char pair[64];

	snprintf(pair, sizeof pair, "%s%c%s", index ? stages[index - 1]->name : "blake", separator,
		 stages[index]->name);
	return strstr(layout, pair);
}

/* Whether stage i has a table that no stage before it in its kernel has. */
static bool needs_new_table(const struct chain_stage *const *stages, int first, int i)
{
	if (i < 0 || !stages[i]->table)
		return false;
	for (int j = first < 0 ? 0 : first; j < i; j++)
		if (stages[j]->table && strcmp(stages[j]->table, stages[i]->table) == 0)
			return false;
	return true;
}

static size_t sum_table_bytes(const struct chain_stage *const *stages, int first, int last)
{
	size_t bytes = 0;

	for (int i = first; i <= last; i++)
		if (needs_new_table(stages, first, i))
			bytes += stages[i]->table_bytes ? stages[i]->table_bytes : TABLE_BYTES;
	return bytes;
}

static struct chain_segment find_segment(int first, const struct chain_stage *const *stages, const char *layout,
					 size_t local_bytes)
{
	int end = first + 1, second_phase = -1;

	for (; stages[end] && sum_table_bytes(stages, first, end) <= local_bytes; end++) {
		if (second_phase < 0 && are_joined(layout, stages, end, '/'))
			second_phase = end;
		else if (!are_joined(layout, stages, end, '+'))
			break;
	}
	return (struct chain_segment){first, second_phase < 0 ? end : second_phase, end};
}

static void write_kernel(FILE *text, const struct chain_stage *const *stages, struct chain_segment segment)
{
	fprintf(text, " \\\n\t%s(%s,", segment.second_phase < segment.end ? "STAGGERED" : "KERNEL",
		kernel_names[segment.first + 1]);
	for (int i = segment.first; i < segment.end; i++)
		if (needs_new_table(stages, segment.first, i))
			fprintf(text, " TABLE(%s)", stages[i]->table);
	fputs(segment.first < 0 ? ", OPEN" : ", LOAD", text);
	for (int i = segment.first < 0 ? 0 : segment.first; i < segment.end; i++) {
		const struct chain_stage *stage = stages[i];

		fprintf(text, "%s STAGE%d(%s_hash(words%s%s))", i == segment.second_phase ? "," : "",
			stage->word_size == STAGE_WORDS32 ? 32 : 64, stage->name, stage->table ? ", local_" : "",
			stage->table ? stage->table : "");
	}
	fputs(stages[segment.end] ? " STORE)" : " FINISH)", text);
}

static size_t count_resident_items(const struct kernel_device *device, unsigned group_size)
{
	return (size_t)device->compute_units * (device->is_gpu ? ITEMS_PER_UNIT : group_size);
}

static void write_kernels(struct kernel_plan *plan, const struct chain_stage *const *stages, const char *layout,
			  const struct kernel_device *device, unsigned group_size)
{
	size_t size;
	FILE *text = check_allocation(open_memstream(&plan->preamble, &size));
	struct kernel_stage *kernel = plan->stages;

	fputs("#include \"hashes/x11/prelude.cl\"\n", text);
	for (int i = 0; stages[i]; i++)
		fprintf(text, "#include \"%s\"\n", stages[i]->kernel_file);
	fputs("#define CHAIN_KERNELS", text);
	for (struct chain_segment segment = {.end = -1}; segment.end < 0 || stages[segment.end]; kernel++) {
		segment = find_segment(segment.end, stages, layout, device->local_bytes);
		write_kernel(text, stages, segment);
		*kernel = (struct kernel_stage){
			.name = kernel_names[segment.first + 1],
			.group_size = group_size,
			.max_items = segment.second_phase < segment.end ? count_resident_items(device, group_size) : 0,
		};
	}
	fputs("\n", text);
	fclose(text);
}

static bool is_default(const unsigned tuning_values[], enum chain_tuning_param param)
{
	return tuning_values[param] == chain_kernels.tuning_params[param].values[0];
}

static bool build_plan(const struct algorithm *algorithm, struct kernel_plan *plan, enum kernel_job job,
		       const struct kernel_device *device, const unsigned tuning_values[])
{
	unsigned group_size =
		!device->is_gpu && is_default(tuning_values, PARAM_GROUP) ? CPU_GROUP_SIZE : tuning_values[PARAM_GROUP];

	while (is_default(tuning_values, PARAM_GROUP) && group_size > device->max_group_size)
		group_size /= 2;
	if (tuning_values[PARAM_LAYOUT] >= COUNT_OF(layouts) || !group_size || group_size > device->max_group_size)
		return false;
	if (device->dialect != KERNEL_NVIDIA && !is_default(tuning_values, PARAM_MULTIPLY))
		return false;

	plan->file = "hashes/x11/chain.cl";
	plan->state_bytes = sizeof(union hash512);
	plan->hash_count_multiple = group_size;
	plan->wave = count_resident_items(device, group_size) * (job == KERNEL_HASH ? HASH_ITERATIONS : 1);
	snprintf(plan->options, sizeof plan->options, "-DGROUP_SIZE=%u -DTABLE_BYTES_MAX=%zu%s", group_size,
		 device->local_bytes, device->is_gpu ? "" : " -DUNOPTIMISED -cl-opt-disable");
	write_kernels(plan, chain_get_stages(algorithm), layouts[tuning_values[PARAM_LAYOUT]], device, group_size);
	return true;
}

const struct kernel_implementation chain_kernels = {
	.tuning_params[PARAM_LAYOUT] = {"layout", 3, {0, 1, 2}},
	.tuning_params[PARAM_GROUP] = {"group", 2, {512, 256}},
	.tuning_params[PARAM_MULTIPLY] = {"multiply", 2, {1, 0}},
	.build_plan = build_plan,
};
