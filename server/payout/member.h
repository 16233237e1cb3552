/* Members, maps keyed by them, and their weights in a split. No I/O; a member belongs to one thread. */
#ifndef ASSAY_PAYOUT_MEMBER_H
#define ASSAY_PAYOUT_MEMBER_H

#include "base/script.h"
#include "payout/work_units.h"

/* An output script with one spelling of its address. Immutable. Both are empty for the default payee. */
struct member {
	unsigned reference_count;
	struct script script;
	const char *address;
};

struct member *member_create(const char *address, const struct script *script); /* the caller owns one reference */
struct member *member_ref(struct member *member);
void member_unref(struct member *member); /* `member` may be nullptr */

/* Script order, which breaks every tie in a split: shorter first, then by bytes. */
int compare_scripts(const struct script *a, const struct script *b);

/* An item is a struct whose first field is its key, a `struct member *`. The caller owns the items. Each spelling of a
 * script is a different key. A zeroed map is empty. */
struct member_map {
	void *root; /* tsearch tree */
	size_t count;
	void **sorted_items; /* cached; nullptr after a change */
};

void *member_map_find(const struct member_map *map, const char *address, const struct script *script); /* or nullptr */
void member_map_add(struct member_map *map, void *item); /* the key must not be in the map */
void member_map_remove(struct member_map *map, void *item);
void member_map_clear(struct member_map *map, void (*free_item)(void *item));

/* Returns map->count items by script, then by address. Valid until the map changes. */
void *const *member_map_get_items(struct member_map *map);

/* Script order is unrelated to allocation order, so a loop over many members is bound by cache misses unless it
 * prefetches this many elements ahead. */
enum : size_t { MEMBER_PREFETCH_DISTANCE = 16 };

/* Returns items[index] of a map's `count` items, and prefetches later items and their members. */
static inline void *get_item_prefetching(void *const *items, size_t index, size_t count)
{
	if (index + 2 * MEMBER_PREFETCH_DISTANCE < count) {
		__builtin_prefetch(items[index + 2 * MEMBER_PREFETCH_DISTANCE]);
		__builtin_prefetch((char *)items[index + 2 * MEMBER_PREFETCH_DISTANCE] + 64);
		__builtin_prefetch(*(struct member **)items[index + MEMBER_PREFETCH_DISTANCE]);
	}
	return items[index];
}

/* What one script contributes to a split. The pointers are borrowed from `member`. */
struct payee_weight {
	work_units work;
	work_units recent_work; /* in the newest quarter of the window; nonzero if the member is active */
	struct member *member;
	const char *address;
	const struct script *script;
	struct member *aux_payee; /* its address on the auxiliary chain that is being split, or nullptr */
	int64_t balance;          /* satoshis */
	uint32_t queue_height;    /* of the block since which a positive balance has waited */
	bool is_unsafe;           /* anyone could spend `script`, so it gets no output on the parent chain */
};

static inline struct payee_weight make_weight(struct member *member)
{
	return (struct payee_weight){.member = member, .address = member->address, .script = &member->script};
}

/* Returns &weights[index], and prefetches a later weight's member. */
static inline const struct payee_weight *get_weight_prefetching(const struct payee_weight *weights, size_t index,
								size_t count)
{
	if (index + MEMBER_PREFETCH_DISTANCE < count) {
		__builtin_prefetch(weights[index + MEMBER_PREFETCH_DISTANCE].member);
		__builtin_prefetch(weights[index + MEMBER_PREFETCH_DISTANCE].address);
	}
	return &weights[index];
}

/* Appends `weight` to an array in script order, or adds it to the last element if that has the same script. Of two
 * spellings, the one that sorts last is kept, which prefers lower case. */
void append_weight(struct payee_weight *weights, size_t *weight_count, const struct payee_weight *weight);

#endif
