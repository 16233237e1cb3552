/* The kernels of yescrypt.cl, and the prehash that replaces open_blocks if the plan defines SALT. */
#include "hashes/yescrypt/yescrypt.cl"

#include "hashes/yescrypt/salt.h"

__kernel void derive_salted_blocks(KERNEL_ARGUMENTS)
{
	const struct yescrypt_variant variant = VARIANT;
	const struct salt_message salt = SALT;
	uint subblocks = yescrypt_count_prehash_subblocks(&variant), index = get_global_id(0) / subblocks, header[20];
	struct yescrypt_prehash prehash;

	if (index >= count || pass > 0)
		return;
	load_header(header, index, KERNEL_PARAMETERS);
	prehash_init(&prehash, &variant, header);
	prehash_derive_salted_subblock(&prehash, &salt, get_hash_array(index, &variant, scratch),
				       get_global_id(0) % subblocks);
}
