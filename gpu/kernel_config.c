#include "gpu/kernel_config.h"

#include <assert.h>
#include <ctype.h>
#include <sys/param.h>

#include "base/embedded.h"
#include "base/log.h"
#include "base/memory.h"

enum { LAUNCH_HASHES_MAX = 1 << 30 };

struct tuning_values tuning_get_defaults(const struct algorithm *algorithm)
{
	struct tuning_values tuning = {};

	for (size_t i = 0; i < KERNEL_TUNING_PARAMS_MAX; i++)
		tuning.values[i] = algorithm->kernels->tuning_params[i].values[0];
	return tuning;
}

const char *tuning_get_param_name(const struct algorithm *algorithm, size_t index)
{
	if (index < KERNEL_TUNING_PARAMS_MAX)
		return algorithm->kernels->tuning_params[index].name;
	return index == TUNING_PARAM_WAVES ? "waves" : "plain";
}

bool tuning_pin_param(struct tuning_values *tuning, const struct algorithm *algorithm, const char *name, unsigned value,
		      struct error *error)
{
	error_set(error, "%s has no tuning parameter \"%.64s\"; expected one of", algorithm->name, name);
	for (size_t i = 0; i < TUNING_PARAM_COUNT; i++) {
		const char *param_name = tuning_get_param_name(algorithm, i);

		if (param_name && strcmp(param_name, name) == 0) {
			tuning->values[i] = value;
			return tuning->pinned[i] = true;
		}
		if (param_name)
			error_set(error, "%s %s%s", error->text, param_name, i + 1 < TUNING_PARAM_COUNT ? "," : "");
	}
	return false;
}

static struct kernel_device get_effective_properties(const struct kernel_config *config)
{
	struct kernel_device properties = config->device->properties;

	if (config->tuning.values[TUNING_PARAM_PLAIN]) {
		properties.dialect = KERNEL_PLAIN;
		properties.capability = 0;
	}
	/* NVIDIA's driver reports a quarter of the memory as the maximum allocation, but allocates all that is free. */
	if (properties.dialect == KERNEL_NVIDIA || config->memory_bytes < properties.scratch_bytes)
		properties.scratch_bytes = config->memory_bytes;
	return properties;
}

bool kernel_config_reduce_memory(struct kernel_config *config, const struct error *cause)
{
	uint64_t max_buffer_bytes = config->device->properties.scratch_bytes;
	struct kernel_plan plan;
	struct error ignored;
	size_t max_count;

	if (get_effective_properties(config).scratch_bytes <= max_buffer_bytes ||
	    !kernel_config_create_plan(config, &plan, &max_count, &ignored) ||
	    !(plan.scratch_bytes || plan.fixed_scratch_bytes))
		return false;
	log_warning("%s: retrying with a memory limit of %u MB: %s", config->device->id,
		    (unsigned)(max_buffer_bytes >> 20), cause->text);
	config->memory_bytes = max_buffer_bytes;
	return true;
}

static bool disable_vendor_extensions(struct kernel_config *config, const struct error *cause)
{
	struct tuning_values defaults = tuning_get_defaults(config->algorithm);

	if (get_effective_properties(config).dialect == KERNEL_PLAIN || config->tuning.pinned[TUNING_PARAM_PLAIN])
		return false;
	log_warning("%s: retrying with plain=1 (no vendor extensions): %s", config->device->id, cause->text);
	defaults.values[TUNING_PARAM_PLAIN] = 1;
	for (size_t i = 0; i < TUNING_PARAM_COUNT; i++)
		if (!config->tuning.pinned[i])
			config->tuning.values[i] = defaults.values[i];
	return true;
}

bool kernel_config_fall_back(struct kernel_config *config, const struct error *cause)
{
	return kernel_config_reduce_memory(config, cause) || disable_vendor_extensions(config, cause);
}

static bool get_algorithm_plan(const struct kernel_config *config, struct kernel_plan *plan, struct error *error)
{
	const struct algorithm *algorithm = config->algorithm;
	struct kernel_device properties = get_effective_properties(config);

	*plan = (struct kernel_plan){};
	if (algorithm->kernels->build_plan(algorithm, plan, config->job, &properties, config->tuning.values))
		return true;
	free(plan->preamble);
	return fail(error, "%s does not support these tuning values on this device", algorithm->name);
}

static uint64_t count_fitting_hashes(uint64_t available_bytes, uint64_t fixed_bytes, uint64_t bytes_per_hash)
{
	if (fixed_bytes > available_bytes)
		return 0;
	return bytes_per_hash ? MIN((available_bytes - fixed_bytes) / bytes_per_hash, LAUNCH_HASHES_MAX)
			      : LAUNCH_HASHES_MAX;
}

static size_t get_max_launch_count(const struct kernel_config *config, const struct kernel_plan *plan)
{
	uint64_t buffer_bytes = get_effective_properties(config).scratch_bytes, fixed_bytes = plan->fixed_scratch_bytes;
	uint64_t max_count =
		count_fitting_hashes(config->memory_bytes, fixed_bytes, plan->state_bytes + plan->scratch_bytes);

	max_count = MIN(max_count, count_fitting_hashes(buffer_bytes, fixed_bytes, plan->scratch_bytes));
	max_count = MIN(max_count, count_fitting_hashes(buffer_bytes, 0, plan->state_bytes));
	return max_count - max_count % plan->hash_count_multiple;
}

bool kernel_config_create_plan(const struct kernel_config *config, struct kernel_plan *plan, size_t *max_count,
			       struct error *error)
{
	if (!get_algorithm_plan(config, plan, error))
		return false;
	free(plan->preamble);
	plan->preamble = nullptr;
	plan->hash_count_multiple = MAX(plan->hash_count_multiple, 1);
	plan->version_count = config->job == KERNEL_SEARCH_ROLLING ? MAX(plan->version_count, 1) : 1;
	for (struct kernel_stage *stage = plan->stages; stage < plan->stages + KERNEL_STAGES_MAX; stage++) {
		stage->group_size = MAX(stage->group_size, 1);
		stage->items_per_hash = MAX(stage->items_per_hash, 1);
		stage->hashes_per_item = MAX(stage->hashes_per_item, 1);
	}
	*max_count = get_max_launch_count(config, plan);
	plan->wave = MIN(MAX(plan->wave, plan->hash_count_multiple), *max_count);
	return *max_count > 0 || fail(error, "%s needs more than the %u MB memory limit of this device",
				      config->algorithm->name, (unsigned)(config->memory_bytes >> 20));
}

/* The files that are being expanded, innermost first. */
struct include_stack {
	const struct embedded_file *file;
	const struct include_stack *outer;
};

static const struct embedded_file *find_included_file(const char *line)
{
	static const char directive[] = "#include \"";
	char name[128];

	if (strncmp(line, directive, strlen(directive)) != 0)
		return nullptr;
	line += strlen(directive);
	snprintf(name, sizeof name, "%.*s", (int)strcspn(line, "\"\n"), line);
	return embedded_find(name);
}

static void expand_includes(FILE *out, const struct embedded_file *file, const struct include_stack *outer)
{
	const struct include_stack top = {file, outer};
	unsigned line_number = 1;

	for (; outer; outer = outer->outer)
		if (outer->file == file)
			return;
	fprintf(out, "#line 1 \"%s\"\n", file->name);
	for (const char *line = file->text, *end; *line; line = end + (*end == '\n'), line_number++) {
		const struct embedded_file *inner = find_included_file(line);

		end = strchrnul(line, '\n');
		if (inner) {
			expand_includes(out, inner, &top);
			fprintf(out, "#line %u \"%s\"\n", line_number + 1, file->name);
		} else {
			fprintf(out, "%.*s\n", (int)(end - line), line);
		}
	}
}

void write_kernel_file(FILE *out, const char *name)
{
	const struct embedded_file *file = embedded_find(name);

	assert(file);
	expand_includes(out, file, nullptr);
}

static void write_macros(FILE *out, const struct kernel_config *config)
{
	static const char *const jobs[] = {
		[KERNEL_HASH] = "#define JOB_HASH 1\n",
		[KERNEL_SEARCH] = "#define JOB_SEARCH 1\n",
		[KERNEL_SEARCH_ROLLING] = "#define JOB_SEARCH 1\n#define JOB_ROLLING 1\n",
	};
	enum kernel_dialect dialect = get_effective_properties(config).dialect;

	fputs(jobs[config->job], out);
	if (dialect == KERNEL_NVIDIA)
		fprintf(out, "#define KERNEL_NVIDIA %u\n", config->device->properties.capability);
	if (dialect == KERNEL_AMD)
		fputs("#define KERNEL_AMD 1\n", out);
	for (size_t i = 0; i < KERNEL_TUNING_PARAMS_MAX && tuning_get_param_name(config->algorithm, i); i++) {
		fputs("#define TUNING_", out);
		for (const char *character = tuning_get_param_name(config->algorithm, i); *character; character++)
			fputc(toupper(*character), out);
		fprintf(out, " %u\n", config->tuning.values[i]);
	}
}

char *kernel_config_generate_source(const struct kernel_config *config, struct error *error)
{
	struct kernel_plan plan;
	char *source;
	size_t size;

	if (!get_algorithm_plan(config, &plan, error))
		return nullptr;
	FILE *out = check_allocation(open_memstream(&source, &size));
	struct embedded_file preamble = {.name = "preamble", .text = plan.preamble ? plan.preamble : ""};

	fprintf(out, "// -cl-std=CL1.2 %s\n", plan.options);
	write_macros(out, config);
	expand_includes(out, &preamble, nullptr);
	write_kernel_file(out, plan.file);
	fclose(out);
	free(plan.preamble);
	return check_allocation(source);
}
