#include "base/string_map.h"

#include <search.h>
#include <string.h>

#include "base/memory.h"

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void *string_map_find(const struct string_map *map, const char *key)
{
	void **found = tfind(&key, &map->root, compare_keys);

	return found ? *found : nullptr;
}

void string_map_add(struct string_map *map, void *item)
{
	check_allocation(tsearch(item, &map->root, compare_keys));
}

void string_map_remove(struct string_map *map, void *item)
{
	tdelete(item, &map->root, compare_keys);
}

void string_map_clear(struct string_map *map, void (*free_item)(void *item))
{
	tdestroy(map->root, free_item);
	map->root = nullptr;
}
