#include "audit/fingerprint_set.h"

#include <sys/mman.h>

#include "base/memory.h"

enum { INITIAL_BITS = 4, CACHE_LINE_BYTES = 64, HUGE_PAGE_BYTES = 2 << 20 };

/* Open addressing with linear probing; 0 is an empty slot. */
struct fingerprint_shard {
	alignas(CACHE_LINE_BYTES) uint64_t *keys;
	size_t count;
	unsigned bits; /* the capacity is 2^bits */
};

struct fingerprint_set {
	uint64_t multiplier; /* random and odd, so that no input can be prepared to collide */
	struct fingerprint_shard shards[FINGERPRINT_SHARD_COUNT];
};

static void allocate_shard(struct fingerprint_shard *shard, unsigned bits)
{
	size_t size = sizeof *shard->keys << bits;

	shard->bits = bits;
	shard->keys =
		check_allocation(aligned_alloc(size < HUGE_PAGE_BYTES ? CACHE_LINE_BYTES : HUGE_PAGE_BYTES, size));
	if (size >= HUGE_PAGE_BYTES)
		madvise(shard->keys, size, MADV_HUGEPAGE);
	memset(shard->keys, 0, size);
}

struct fingerprint_set *fingerprint_set_create(void)
{
	struct fingerprint_set *set = check_allocation(aligned_alloc(alignof(struct fingerprint_set), sizeof *set));

	*set = (struct fingerprint_set){};
	arc4random_buf(&set->multiplier, sizeof set->multiplier);
	set->multiplier |= 1;
	for (size_t i = 0; i < FINGERPRINT_SHARD_COUNT; i++)
		allocate_shard(&set->shards[i], INITIAL_BITS);
	return set;
}

void fingerprint_set_free(struct fingerprint_set *set)
{
	for (size_t i = 0; i < FINGERPRINT_SHARD_COUNT; i++)
		free(set->shards[i].keys);
	free(set);
}

/* The index is the product's high bits, so growing a shard reads and writes it nearly in order. */
static size_t get_index(const struct fingerprint_shard *shard, uint64_t multiplier, uint64_t key)
{
	return key * multiplier >> (64 - shard->bits);
}

static inline uint64_t *find_slot(const struct fingerprint_shard *shard, uint64_t multiplier, uint64_t key)
{
	size_t index = get_index(shard, multiplier, key);

	while (shard->keys[index] && shard->keys[index] != key)
		index = (index + 1) & (((size_t)1 << shard->bits) - 1);
	return &shard->keys[index];
}

static void grow_shard(struct fingerprint_shard *shard, uint64_t multiplier)
{
	struct fingerprint_shard old = *shard;

	allocate_shard(shard, old.bits + 1);
	for (size_t i = 0; i < (size_t)1 << old.bits; i++)
		if (old.keys[i])
			*find_slot(shard, multiplier, old.keys[i]) = old.keys[i];
	free(old.keys);
}

bool fingerprint_set_add(struct fingerprint_set *set, struct digest_fingerprint fingerprint)
{
	struct fingerprint_shard *shard = &set->shards[fingerprint.shard];
	uint64_t *slot = find_slot(shard, set->multiplier, fingerprint.key);

	if (*slot)
		return false;
	*slot = fingerprint.key;
	if (8 * ++shard->count > (size_t)5 << shard->bits)
		grow_shard(shard, set->multiplier);
	return true;
}

void fingerprint_set_prefetch(const struct fingerprint_set *set, struct digest_fingerprint fingerprint)
{
	const struct fingerprint_shard *shard = &set->shards[fingerprint.shard];

	__builtin_prefetch(&shard->keys[get_index(shard, set->multiplier, fingerprint.key)], 1);
}
