/* The yescrypt family's launch plan: a lane group per hash if the S-boxes fit in local memory, otherwise a work-item
 * per hash. */
#include <stdio.h>
#include <sys/param.h>

#include "base/memory.h"
#include "hashes/yescrypt/yescrypt.h"

enum { PARAM_LOCAL };

/* Special values of the `local` tuning parameter. Any other value is the KiB of S-boxes per work-group. */
enum { LOCAL_NONE = 0, LOCAL_MAXIMUM = 1 };

enum {
	KEY_BYTES = 32,
	PREHASH_GROUP_SIZE = 32,
	BAND_BYTES = 32 << 10, /* of interleaved S-boxes; see lane_group_pwxform.cl */
	SLOTS_MAX = 8,
	SCALAR_HASHES_PER_UNIT = 16,
};

struct yescrypt_group_layout {
	unsigned subgroup_count, slot_count, subgroup_hashes;
};

/* NVIDIA's driver reports 48 KiB, but on an H100 it builds kernels up to CUDA's limit per block. If a build fails,
 * gpu/ falls back to KERNEL_PLAIN. */
static size_t get_local_bytes(const struct kernel_device *device)
{
	unsigned capability = device->dialect == KERNEL_NVIDIA ? device->capability : 0;
	size_t kib = capability == 90 || capability == 100  ? 227
		     : capability == 80 || capability == 87 ? 163
		     : capability > 80                      ? 99
							    : 0;

	return MAX(device->local_bytes, kib << 10);
}

static size_t get_sbox_bytes(const struct yescrypt_variant *variant)
{
	return (size_t)yescrypt_count_all_sbox_rows(variant->version) * ROW_BYTES;
}

/* subgroup_count is 0 if `bytes` holds no hash's S-boxes. On NVIDIA, one subgroup for each of the four warp
 * schedulers is faster even with unused hash slots. */
static struct yescrypt_group_layout choose_group_layout(const struct yescrypt_variant *variant,
							const struct kernel_device *device, size_t bytes)
{
	unsigned hashes = (unsigned)(bytes / BAND_BYTES * (BAND_BYTES / get_sbox_bytes(variant)));
	unsigned subgroup_count = hashes > 2 * SLOTS_MAX ? 4 : 2;

	if (variant->version == YESPOWER)
		return (struct yescrypt_group_layout){bytes >= get_sbox_bytes(variant), 1, 1};
	if (hashes < SLOTS_MAX)
		return (struct yescrypt_group_layout){hashes > 0, hashes, hashes};
	if (hashes == SLOTS_MAX || device->dialect != KERNEL_NVIDIA)
		return (struct yescrypt_group_layout){hashes / SLOTS_MAX, SLOTS_MAX, SLOTS_MAX};
	return (struct yescrypt_group_layout){subgroup_count, SLOTS_MAX, MIN(hashes / subgroup_count, SLOTS_MAX)};
}

/* YESPOWER's lane groups are fast only with warp votes, and a CPU device gains nothing from lane groups. */
static size_t get_requested_local_bytes(const struct yescrypt_variant *variant, const struct kernel_device *device,
					unsigned local_param)
{
	if (local_param != LOCAL_MAXIMUM)
		return (size_t)local_param << 10;
	return device->is_gpu && (variant->version == YESCRYPT || device->dialect == KERNEL_NVIDIA)
		       ? get_local_bytes(device)
		       : 0;
}

static void plan_lane_groups(struct kernel_plan *plan, const struct yescrypt_variant *variant,
			     const struct kernel_device *device, struct yescrypt_group_layout layout)
{
	size_t group_hashes = (size_t)layout.subgroup_count * layout.subgroup_hashes;
	size_t groups = device->is_gpu ? MAX(get_local_bytes(device) / (group_hashes * get_sbox_bytes(variant)), 1) : 1;

	snprintf(plan->options, sizeof plan->options,
		 "-DSUBGROUP_COUNT=%u -DSLOT_COUNT=%u -DSUBGROUP_HASHES=%u -DIS_GPU=%d", layout.subgroup_count,
		 layout.slot_count, layout.subgroup_hashes, device->is_gpu);
	plan->stages[2] = (struct kernel_stage){.name = "mix_in_teams",
						.group_size = layout.subgroup_count * layout.slot_count * SUBBLOCK_ROWS,
						.items_per_hash = layout.slot_count * SUBBLOCK_ROWS,
						.hashes_per_item = layout.subgroup_hashes};
	plan->hash_count_multiple = group_hashes;
	plan->wave = device->compute_units * groups * group_hashes;
}

static void plan_prehash_posthash(struct kernel_plan *plan, const struct yescrypt_variant *variant,
				  const struct kernel_device *device)
{
	unsigned group_size = (unsigned)MIN(device->is_gpu ? PREHASH_GROUP_SIZE : 1, device->max_group_size);

	plan->file = "hashes/yescrypt/yescrypt.cl";
	plan->preamble = format_string("#define VERSION %s\n#define VARIANT {VERSION, %u, %u, \"%s\"}\n",
				       variant->version == YESPOWER ? "YESPOWER" : "YESCRYPT", variant->n, variant->r,
				       variant->personalization);
	plan->stages[0] = (struct kernel_stage){.name = "open_blocks",
						.group_size = group_size,
						.items_per_hash = yescrypt_count_prehash_subblocks(variant)};
	plan->stages[1] = (struct kernel_stage){.name = "make_tables", .group_size = group_size};
	plan->stages[3] = (struct kernel_stage){.name = "close_hashes", .group_size = group_size};
	plan->is_multipass = true;
	plan->state_bytes = KEY_BYTES;
	plan->scratch_bytes = yescrypt_get_scratch_bytes(variant);
}

static void plan_salted_prehash(struct kernel_plan *plan, const struct salt_message *salt)
{
	char words[sizeof "0x00000000," * SALT_WORDS_MAX], *cursor = words, *variant_preamble = plan->preamble;

	for (uint32_t i = 0; i < salt->word_count; i++)
		cursor += sprintf(cursor, "0x%08x,", salt->words[i]);
	plan->file = "hashes/yescrypt/salted.cl";
	plan->preamble = format_string("%s#define SALT {%u, %u, {%s}}\n", variant_preamble, salt->word_count,
				       salt->index_offset, words);
	plan->stages[0].name = "derive_salted_blocks";
	free(variant_preamble);
}

static bool build_plan(const struct algorithm *algorithm, struct kernel_plan *plan, enum kernel_job,
		       const struct kernel_device *device, const unsigned tuning_values[])
{
	const struct yescrypt_parameters *parameters = algorithm->parameters;
	const struct yescrypt_variant *variant = &parameters->variant;
	size_t requested_bytes = get_requested_local_bytes(variant, device, tuning_values[PARAM_LOCAL]);
	struct yescrypt_group_layout layout = choose_group_layout(variant, device, requested_bytes);
	bool has_whole_chunks = !(variant->r & (variant->r - 1)); /* see lane_group.cl */
	bool has_lane_groups =
		has_whole_chunks && layout.subgroup_count && requested_bytes <= get_local_bytes(device) &&
		(size_t)layout.subgroup_count * layout.slot_count * SUBBLOCK_ROWS <= device->max_group_size;

	if (!has_lane_groups && tuning_values[PARAM_LOCAL] > LOCAL_MAXIMUM)
		return false;
	plan_prehash_posthash(plan, variant, device);
	if (parameters->salt_message.word_count)
		plan_salted_prehash(plan, &parameters->salt_message);
	if (has_lane_groups) {
		plan_lane_groups(plan, variant, device, layout);
	} else {
		plan->stages[2] = (struct kernel_stage){.name = "mix_alone", .group_size = 1};
		plan->wave = (size_t)device->compute_units * (device->is_gpu ? SCALAR_HASHES_PER_UNIT : 1);
	}
	return true;
}

const struct kernel_implementation yescrypt_kernels = {
	.tuning_params = {{"local", 4, {LOCAL_MAXIMUM, 32, 64, LOCAL_NONE}}}, .build_plan = build_plan};
const struct kernel_implementation yespower_kernels = {.tuning_params = {{"local", 3, {LOCAL_MAXIMUM, LOCAL_NONE, 96}}},
						       .build_plan = build_plan};
