/* The yescrypt family's kernels. The plan defines VERSION and VARIANT, and the macros of lane_group_layout.cl if it
 * uses lane groups.
 *
 * A hash's `scratch` is its array followed by its S-boxes, and its `state` is the posthash key. The work-items of
 * the kernels in this file are independent. They are separate stages because they differ in work-items per hash. */
#include "hashes/kernel.cl"

#include "hashes/yescrypt/prehash_posthash.h"
#include "hashes/yescrypt/smix.h"

LANE_FN __global row *get_hash_array(size_t index, const struct yescrypt_variant *variant, __global uint *scratch)
{
	return (__global row *)scratch +
	       index * (yescrypt_count_array_rows(variant) + yescrypt_count_all_sbox_rows(VERSION));
}

/* The prehash. One work-item derives one subblock, since PBKDF2's output blocks are independent. */
__kernel void open_blocks(KERNEL_ARGUMENTS)
{
	const struct yescrypt_variant variant = VARIANT;
	uint subblocks = yescrypt_count_prehash_subblocks(&variant), index = get_global_id(0) / subblocks, header[20];
	struct yescrypt_prehash prehash;

	if (index >= count || pass > 0)
		return;
	load_header(header, index, KERNEL_PARAMETERS);
	prehash_init(&prehash, &variant, header);
	prehash_derive_subblock(&prehash, &variant, get_hash_array(index, &variant, scratch),
				get_global_id(0) % subblocks);
}

/* One work-item initializes one hash's S-boxes and completes its first block, which is a serial computation. */
__kernel void make_tables(KERNEL_ARGUMENTS)
{
	const struct yescrypt_variant variant = VARIANT;
	uint index = get_global_id(0), key[8];
	__global row *array = get_hash_array(index, &variant, scratch);

	if (index >= count || pass > 0)
		return;
	yescrypt_init_sboxes(array + yescrypt_count_array_rows(&variant), key, array, VERSION);
	yescrypt_init_array(array, array + yescrypt_count_array_rows(&variant), &variant);
	vstore8(vload8(0, key), index, state);
}

#ifdef SUBGROUP_HASHES
#include "hashes/yescrypt/lane_group.cl"
#else
/* SMix with the S-boxes in global memory, for a device that does not use lane groups. One work-item computes one
 * hash. */
__kernel void mix_alone(KERNEL_ARGUMENTS)
{
	const struct yescrypt_variant variant = VARIANT;
	__global row *array = get_hash_array(get_global_id(0), &variant, scratch);
	struct step_range steps = get_pass_range(yescrypt_count_steps(&variant), pass, pass_count);

	if (get_global_id(0) < count)
		yescrypt_run_smix(array, array + yescrypt_count_array_rows(&variant), &variant, steps.begin, steps.end,
				  VERSION, 1);
}

#endif

/* The posthash. One work-item computes one digest, in the last pass. */
__kernel void close_hashes(KERNEL_ARGUMENTS)
{
	const struct yescrypt_variant variant = VARIANT;
	uint index = get_global_id(0), header[20], key[8], digest[8];
	__global row *array = get_hash_array(index, &variant, scratch);

	if (index >= count || pass < pass_count - 1)
		return;
	load_header(header, index, KERNEL_PARAMETERS);
	vstore8(vload8(index, state), 0, key);
	yescrypt_posthash(digest, &variant, key, array + variant.n * yescrypt_count_block_rows(&variant), header);
	finish_hash(digest, index, KERNEL_PARAMETERS);
}
