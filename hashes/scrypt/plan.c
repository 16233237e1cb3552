/* The launch plan for scrypt's kernels. romix.cl describes lane groups, exchange rows and the lookup gap. */
#define LANES_SINGLE
#include <stdio.h>
#include <sys/param.h>

#include "hashes/scrypt/pbkdf2.h"
#include "hashes/scrypt/scrypt.h"

enum { PARAM_KEEP, PARAM_ITEMS, PARAM_GROUP };

enum {
	LANE_GROUP_SIZE = 8,
	STATE_BYTES = SCRYPT_BLOCK_BYTES + sizeof(struct hmac_state),
	EXCHANGE_BYTES = SCRYPT_BLOCK_BYTES + 24, /* for each work-item, rounded up */
	ITEMS_PER_UNIT_MIN = 128,                 /* with fewer, part of a GPU's compute unit is idle */
	NVIDIA_REGISTER_COUNT = 65536,            /* in a compute unit */
};

static size_t get_table_bytes(uint32_t block_count, unsigned keep)
{
	return (size_t)howmany(block_count * keep, 32) * SCRYPT_BLOCK_BYTES;
}

static size_t get_hash_capacity(const struct kernel_device *device, uint32_t block_count, unsigned keep)
{
	return (size_t)(device->scratch_bytes / (get_table_bytes(block_count, keep) + STATE_BYTES));
}

static unsigned choose_group_size(const struct kernel_device *device, unsigned requested)
{
	size_t limit = MIN(device->max_group_size, device->local_bytes / EXCHANGE_BYTES);

	return (unsigned)MIN(device->is_gpu ? requested : LANE_GROUP_SIZE, limit) / LANE_GROUP_SIZE * LANE_GROUP_SIZE;
}

/* Without a register limit, NVIDIA's compiler saves registers by serializing Salsa20's four quarter-rounds. */
static void set_register_limit(struct kernel_plan *plan, unsigned items)
{
	size_t length = strlen(plan->options);

	snprintf(plan->options + length, sizeof plan->options - length, " -cl-nv-maxrregcount=%u",
		 MIN(NVIDIA_REGISTER_COUNT / items / 8 * 8, 128));
}

/* If full tables would leave the device underoccupied, more hashes with a larger lookup gap are faster. */
static bool build_plan(const struct algorithm *algorithm, struct kernel_plan *plan, enum kernel_job,
		       const struct kernel_device *device, const unsigned tuning_values[])
{
	uint32_t block_count = scrypt_get_block_count(algorithm);
	unsigned keep = tuning_values[PARAM_KEEP], items = tuning_values[PARAM_ITEMS],
		 group = choose_group_size(device, tuning_values[PARAM_GROUP]);
	size_t min_wave = (size_t)device->compute_units * (device->is_gpu ? ITEMS_PER_UNIT_MIN : LANE_GROUP_SIZE);

	if (keep < 1 || keep > 32 || items < ITEMS_PER_UNIT_MIN || items > 2048 || group == 0)
		return false;
	while (keep > 1 && get_hash_capacity(device, block_count, keep) < min_wave)
		keep--;
	*plan = (struct kernel_plan){
		.file = "hashes/scrypt/scrypt.cl",
		.stages = {{.name = "scrypt_fill", .group_size = group}, {.name = "scrypt_visit", .group_size = group}},
		.state_bytes = STATE_BYTES,
		.scratch_bytes = get_table_bytes(block_count, keep),
		.hash_count_multiple = group,
		.wave = min_wave,
		.is_multipass = true,
	};
	if (device->is_gpu)
		plan->wave *= MAX(
			MIN(items / ITEMS_PER_UNIT_MIN, get_hash_capacity(device, block_count, keep) / min_wave), 1);
	snprintf(plan->options, sizeof plan->options, "-DBLOCKS=%u -DKEEP=%u -DGROUP=%u", block_count, keep, group);
	if (device->dialect == KERNEL_NVIDIA)
		set_register_limit(plan, items);
	return true;
}

const struct kernel_implementation scrypt_kernels = {
	.tuning_params =
		{
			[PARAM_KEEP] = {"keep", 6, {32, 24, 16, 11, 8, 5}},
			[PARAM_ITEMS] = {"items", 4, {640, 512, 384, 256}}, /* resident per compute unit */
			[PARAM_GROUP] = {"group", 3, {32, 64, 128}},
		},
	.build_plan = build_plan,
};
