/* scrypt on the CPU, one hash per lane.
 *
 * The table stores each hash's block contiguously, in two cache lines, so blocks are transposed on store and on
 * load. */
#include "hashes/scrypt/scrypt.h"
#include "hashes/scrypt/pbkdf2.h"
#include "hashes/scrypt/salsa.h"
#include "hashes/transpose.h"

/* AVX2's rounds leave a quarter of the vector units idle, enough to transfer a second group's blocks. Two AVX-512
 * groups would need twice as much cache again. */
enum { GROUPS_MAX = LANES32 == 8 ? 2 : 1 };

/* One step's blocks, for all lanes. */
struct scrypt_table_entry {
	uint8_t blocks[LANES32][SCRYPT_BLOCK_BYTES];
};

/* The state of LANES32 hashes. */
struct scrypt_vector_group {
	lane32 block[32];
	struct hmac_state hmac;
	struct scrypt_table_entry *table, *next_entry;
};

/* One hash is a serial dependency chain, which scalar code executes faster than vector code. */
static bool is_scalar_faster(size_t count)
{
	return LANES32 > 1 && count == 1;
}

/* Returns the number of groups to use when `count` hashes remain. */
static size_t get_group_count(size_t count)
{
	return count > LANES32 ? GROUPS_MAX : 1;
}

static size_t get_scratch_bytes(const struct algorithm *algorithm, size_t count)
{
	return scrypt_get_block_count(algorithm) *
	       (is_scalar_faster(count) ? SCRYPT_BLOCK_BYTES
					: get_group_count(count) * sizeof(struct scrypt_table_entry));
}

LANE_FN void store_quad(struct scrypt_vector_group *group, int word)
{
	lanes_scatter_quad(group->next_entry->blocks[0] + 4 * word, SCRYPT_BLOCK_BYTES, group->block + word);
}

LANE_FN void store_block(struct scrypt_vector_group *group)
{
	UNROLL
	for (int word = 0; word < 32; word += 4)
		store_quad(group, word);
	group->next_entry++;
}

LANE_FN void select_blocks(const uint8_t *selected[LANES32], const struct scrypt_vector_group *group,
			   uint32_t block_count)
{
	lane32 indices = group->block[16] & (block_count - 1);

	UNROLL
	for (int lane = 0; lane < LANES32; lane++)
		selected[lane] = group->table[LANE_AT(indices, lane)].blocks[lane];
}

LANE_FN void xor_selected_quad(struct scrypt_vector_group *group, const uint8_t *const selected[LANES32], int word)
{
	lane32 words[4];

	lanes_gather_quad(words, selected, 4 * word);
	UNROLL
	for (int i = 0; i < 4; i++)
		group->block[word + i] ^= words[i];
}

static void romix_one_group(struct scrypt_vector_group *restrict group, uint32_t block_count)
{
	for (uint32_t step = 0; step < block_count; step++) {
		store_block(group);
		salsa_block_mix(group->block);
	}
	for (uint32_t step = 0; step < block_count; step++) {
		const uint8_t *selected[LANES32];

		select_blocks(selected, group, block_count);
		UNROLL
		for (int word = 0; word < 32; word += 4)
			xor_selected_quad(group, selected, word);
		salsa_block_mix(group->block);
	}
}

/* salsa_block_mix, interleaved with the table access of group `other`: a store if `selected` is nullptr, otherwise a
 * load. The load is in the second half, after its prefetch has completed. */
LANE_FN void mix_with_transfer(lane32 block[restrict 32], struct scrypt_vector_group *restrict other,
			       const uint8_t *const *selected)
{
	UNROLL
	for (int half = 0; half < 32; half += 16) {
		lane32 x[16], spilled[16];

		salsa_begin(x, spilled, block + half, block + (half ^ 16));
		NO_UNROLL
		for (int double_round = 0; double_round < SALSA_DOUBLE_ROUNDS; double_round++) {
			salsa_run_round(x, spilled, false);
			if (!selected)
				store_quad(other, half + 4 * double_round);
			else if (half)
				xor_selected_quad(other, selected, 8 * double_round);
			salsa_run_round(x, spilled, true);
			if (selected && half)
				xor_selected_quad(other, selected, 8 * double_round + 4);
		}
		salsa_end(block + half, x, spilled);
	}
}

static void mix_with_store(lane32 block[restrict 32], struct scrypt_vector_group *restrict other)
{
	mix_with_transfer(block, other, nullptr);
	other->next_entry++;
}

static void mix_with_load(lane32 block[restrict 32], struct scrypt_vector_group *restrict other, uint32_t block_count)
{
	const uint8_t *selected[LANES32];

	select_blocks(selected, other, block_count);
	UNROLL
	for (int line = 0; line < 2 * LANES32; line++)
		__builtin_prefetch(selected[line / 2] + line % 2 * SCRYPT_BLOCK_BYTES / 2);
	mix_with_transfer(block, other, selected);
}

/* Software pipelining: one group runs BlockMix while the other accesses its table. */
static void romix_two_groups(struct scrypt_vector_group groups[2], uint32_t block_count)
{
	store_block(&groups[0]);
	for (uint32_t step = 1; step < 2 * block_count; step++)
		mix_with_store(groups[(step + 1) % 2].block, &groups[step % 2]);
	for (uint32_t step = 0; step < 2 * block_count; step++)
		mix_with_load(groups[(step + 1) % 2].block, &groups[step % 2], block_count);
	salsa_block_mix(groups[1].block);
}

static void hash_groups(struct digest *digests, const struct header *headers, size_t count,
			struct scrypt_table_entry *tables, uint32_t block_count)
{
	size_t group_count = get_group_count(count);
	struct scrypt_vector_group groups[2];
	lane32 words[20];

	for (size_t i = 0; i < group_count; i++) {
		lanes_load(words, 20, headers + i * LANES32, sizeof *headers, count - i * LANES32);
		scrypt_prehash(&groups[i].hmac, groups[i].block, words);
		groups[i].table = groups[i].next_entry = tables + i * block_count;
	}
	if (group_count == 2)
		romix_two_groups(groups, block_count);
	else
		romix_one_group(groups, block_count);
	for (size_t i = 0; i < group_count; i++) {
		scrypt_posthash(&groups[i].hmac, words, groups[i].block);
		lanes_store(digests + i * LANES32, sizeof *digests, count - i * LANES32, words, 8);
	}
}

static void hash_headers(const struct algorithm *algorithm, struct digest *digests, const struct header *headers,
			 size_t count, void *scratch)
{
	for (size_t offset = 0; offset < count; offset += GROUPS_MAX * LANES32) {
		if (is_scalar_faster(count - offset))
			scrypt_portable.hash_headers(algorithm, digests + offset, headers + offset, 1, scratch);
		else
			hash_groups(digests + offset, headers + offset, count - offset, scratch,
				    scrypt_get_block_count(algorithm));
	}
}

const struct cpu_implementation PATH_SYMBOL(scrypt) = {
	.batch_size = GROUPS_MAX * LANES32, .get_scratch_bytes = get_scratch_bytes, .hash_headers = hash_headers};
