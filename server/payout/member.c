#include "payout/member.h"

#include <search.h>

#include "base/memory.h"

struct member *member_create(const char *address, const struct script *script)
{
	size_t address_size = strlen(address) + 1;
	struct member *member = allocate_array(1, sizeof *member + address_size);

	*member = (struct member){1, *script, memcpy(member + 1, address, address_size)};
	return member;
}

struct member *member_ref(struct member *member)
{
	member->reference_count++;
	return member;
}

void member_unref(struct member *member)
{
	if (member && !--member->reference_count)
		free(member);
}

int compare_scripts(const struct script *a, const struct script *b)
{
	return a->size != b->size ? a->size - b->size : memcmp(a->bytes, b->bytes, a->size);
}

static int compare_items(const void *left, const void *right)
{
	const struct member *a = *(const struct member *const *)left, *b = *(const struct member *const *)right;
	int order = compare_scripts(&a->script, &b->script);

	return order ? order : strcmp(a->address, b->address);
}

void *member_map_find(const struct member_map *map, const char *address, const struct script *script)
{
	const struct member *key = &(struct member){.script = *script, .address = address};
	void **found = tfind(&key, &map->root, compare_items);

	return found ? *found : nullptr;
}

static void set_item_count(struct member_map *map, size_t count)
{
	free(map->sorted_items);
	map->sorted_items = nullptr;
	map->count = count;
}

void member_map_add(struct member_map *map, void *item)
{
	check_allocation(tsearch(item, &map->root, compare_items));
	set_item_count(map, map->count + 1);
}

void member_map_remove(struct member_map *map, void *item)
{
	tdelete(item, &map->root, compare_items);
	set_item_count(map, map->count - 1);
}

void member_map_clear(struct member_map *map, void (*free_item)(void *item))
{
	tdestroy(map->root, free_item);
	map->root = nullptr;
	set_item_count(map, 0);
}

static void collect_item(const void *node, VISIT visit, void *context)
{
	void ***cursor = context;

	if (visit == postorder || visit == leaf) /* twalk's "postorder" is between the two subtrees */
		*(*cursor)++ = *(void *const *)node;
}

void *const *member_map_get_items(struct member_map *map)
{
	if (!map->sorted_items) {
		void **cursor = map->sorted_items = allocate_array(map->count, sizeof *cursor);

		twalk_r(map->root, collect_item, &cursor);
	}
	return map->sorted_items;
}

void append_weight(struct payee_weight *weights, size_t *weight_count, const struct payee_weight *weight)
{
	if (!*weight_count || !script_equal(weights[*weight_count - 1].script, weight->script)) {
		weights[(*weight_count)++] = *weight;
		return;
	}
	struct payee_weight *last = &weights[*weight_count - 1];
	struct payee_weight sum = make_weight((strcmp(weight->address, last->address) > 0 ? weight : last)->member);

	sum.work = last->work + weight->work;
	sum.recent_work = last->recent_work + weight->recent_work;
	sum.balance = last->balance + weight->balance;
	sum.queue_height = last->queue_height > weight->queue_height ? last->queue_height : weight->queue_height;
	*last = sum;
}
