/* The parameters of the yescrypt family's variants, and the sizes derived from them. For C and OpenCL. */
#ifndef ASSAY_HASHES_YESCRYPT_VARIANT_H
#define ASSAY_HASHES_YESCRYPT_VARIANT_H

#include "hashes/lane.h"

/* Openwall's yespower 0.5, which miners call yescrypt, and yespower 1.0. */
enum yescrypt_version { YESCRYPT, YESPOWER };

struct yescrypt_variant {
	enum yescrypt_version version;
	uint32_t n, r;            /* n blocks of 2r subblocks, each of 64 bytes */
	char personalization[16]; /* YESCRYPT only; if empty, the header is used */
};

/* A row is a quarter of a subblock: one pwxform lane, and the size of an S-box entry. */
enum { ROW_BYTES = 16, SUBBLOCK_ROWS = 4 };

LANE_FN int yescrypt_count_salsa_rounds(enum yescrypt_version version)
{
	return version == YESPOWER ? 2 : 8;
}

LANE_FN int yescrypt_count_pwxform_rounds(enum yescrypt_version version)
{
	return version == YESPOWER ? 3 : 6;
}

LANE_FN uint32_t yescrypt_count_sbox_rows(enum yescrypt_version version)
{
	return version == YESPOWER ? 2048 : 256;
}

LANE_FN uint32_t yescrypt_count_all_sbox_rows(enum yescrypt_version version)
{
	return (version == YESPOWER ? 3 : 2) * yescrypt_count_sbox_rows(version);
}

/* In YESPOWER, each pair of subblocks in the first block, except the first pair, is the BlockMix of the previous
 * pair. */
LANE_FN uint32_t yescrypt_count_expanded_subblocks(const struct yescrypt_variant *variant)
{
	return variant->version == YESPOWER ? 2 * variant->r - 2 : 0;
}

LANE_FN uint32_t yescrypt_count_prehash_subblocks(const struct yescrypt_variant *variant)
{
	return 2 * variant->r - yescrypt_count_expanded_subblocks(variant);
}

LANE_FN uint32_t yescrypt_count_block_rows(const struct yescrypt_variant *variant)
{
	return 2 * variant->r * SUBBLOCK_ROWS;
}

/* The array holds the n blocks of V, followed by SMix2's working block. */
LANE_FN uint32_t yescrypt_count_array_rows(const struct yescrypt_variant *variant)
{
	return (variant->n + 1) * yescrypt_count_block_rows(variant);
}

#endif
