/* The yescrypt family on the CPU. */
#define LANES_SINGLE
#include "hashes/yescrypt/yescrypt.h"

#include "hashes/yescrypt/salt.h"
#include "hashes/yescrypt/smix.h"

/* Interleaved hashes. More would exceed the registers or, with YESPOWER's S-boxes, the cache. */
enum { YESCRYPT_WAYS = 3, YESPOWER_WAYS = 2 };

/* Returns the number of hashes to interleave when `count` remain. */
static uint32_t choose_way_count(const struct yescrypt_variant *variant, size_t count)
{
	uint32_t max_ways = variant->version == YESPOWER ? YESPOWER_WAYS : YESCRYPT_WAYS;

	return count < max_ways ? (uint32_t)count : max_ways;
}

static size_t get_scratch_bytes(const struct algorithm *algorithm, size_t count)
{
	const struct yescrypt_variant *variant = yescrypt_get_variant(algorithm);

	return choose_way_count(variant, count) * yescrypt_get_scratch_bytes(variant);
}

/* Specializes SMix for each version and number of ways. */
static void run_smix(row *arrays, row *sboxes, struct yescrypt_variant variant, uint32_t ways)
{
	uint32_t steps = yescrypt_count_steps(&variant);

	if (variant.version == YESPOWER && ways == 1)
		yescrypt_run_smix(arrays, sboxes, &variant, 0, steps, YESPOWER, 1);
	else if (variant.version == YESPOWER)
		yescrypt_run_smix(arrays, sboxes, &variant, 0, steps, YESPOWER, YESPOWER_WAYS);
	else if (ways == 1)
		yescrypt_run_smix(arrays, sboxes, &variant, 0, steps, YESCRYPT, 1);
	else if (ways == 2)
		yescrypt_run_smix(arrays, sboxes, &variant, 0, steps, YESCRYPT, 2);
	else
		yescrypt_run_smix(arrays, sboxes, &variant, 0, steps, YESCRYPT, YESCRYPT_WAYS);
}

static void load_header(uint32_t words[20], const struct header *header)
{
	for (size_t i = 0; i < 20; i++)
		words[i] = load_le32(header->bytes + 4 * i);
}

static void run_prehash(row *array, row *sboxes, uint32_t key[8], const struct yescrypt_parameters *parameters,
			const struct header *header)
{
	const struct yescrypt_variant *variant = &parameters->variant;
	struct yescrypt_prehash prehash;
	uint32_t words[20];

	load_header(words, header);
	prehash_init(&prehash, variant, words);
	for (uint32_t subblock = 0; subblock < yescrypt_count_prehash_subblocks(variant); subblock++)
		if (parameters->salt_message.word_count)
			prehash_derive_salted_subblock(&prehash, &parameters->salt_message, array, subblock);
		else
			prehash_derive_subblock(&prehash, variant, array, subblock);
	if (variant->version == YESPOWER)
		yescrypt_init_sboxes(sboxes, key, array, YESPOWER);
	else
		yescrypt_init_sboxes(sboxes, key, array, YESCRYPT);
	yescrypt_init_array(array, sboxes, variant);
}

static void run_posthash(struct digest *digest, const row *array, const uint32_t key[8],
			 const struct yescrypt_variant *variant, const struct header *header)
{
	uint32_t words[20], result[8];

	load_header(words, header);
	yescrypt_posthash(result, variant, key, array + variant->n * yescrypt_count_block_rows(variant), words);
	for (size_t i = 0; i < 8; i++)
		store_le32(digest->bytes + 4 * i, result[i]);
}

static void hash_interleaved(const struct yescrypt_parameters *parameters, struct digest *digests,
			     const struct header *headers, uint32_t ways, row *scratch)
{
	const struct yescrypt_variant *variant = &parameters->variant;
	size_t sbox_rows = yescrypt_count_all_sbox_rows(variant->version),
	       array_rows = yescrypt_count_array_rows(variant);
	row *sboxes = scratch, *arrays = sboxes + ways * sbox_rows;
	uint32_t keys[WAYS_MAX][8];

	for (uint32_t i = 0; i < ways; i++)
		run_prehash(arrays + i * array_rows, sboxes + i * sbox_rows, keys[i], parameters, &headers[i]);
	run_smix(arrays, sboxes, *variant, ways);
	for (uint32_t i = 0; i < ways; i++)
		run_posthash(&digests[i], arrays + i * array_rows, keys[i], variant, &headers[i]);
}

static void hash_headers(const struct algorithm *algorithm, struct digest *digests, const struct header *headers,
			 size_t count, void *scratch)
{
	for (size_t offset = 0, ways; offset < count; offset += ways) {
		ways = choose_way_count(yescrypt_get_variant(algorithm), count - offset);
		hash_interleaved(algorithm->parameters, digests + offset, headers + offset, (uint32_t)ways, scratch);
	}
}

const struct cpu_implementation PATH_SYMBOL(yescrypt) = {
	.batch_size = YESCRYPT_WAYS, .get_scratch_bytes = get_scratch_bytes, .hash_headers = hash_headers};
const struct cpu_implementation PATH_SYMBOL(yespower) = {
	.batch_size = YESPOWER_WAYS, .get_scratch_bytes = get_scratch_bytes, .hash_headers = hash_headers};
