/* A map from strings to items. An item is a struct whose first member is its key, an immutable `const char *`. The
 * caller owns the items. A zeroed map is empty. Not thread-safe.
 *
 * It is libc's balanced tree, so operations take O(log n) for any choice of keys. */
#ifndef ASSAY_BASE_STRING_MAP_H
#define ASSAY_BASE_STRING_MAP_H

struct string_map {
	void *root;
};

void *string_map_find(const struct string_map *map, const char *key); /* null if not found */
void string_map_add(struct string_map *map, void *item);              /* the key must not be in the map */
void string_map_remove(struct string_map *map, void *item);
void string_map_clear(struct string_map *map, void (*free_item)(void *item));

#endif
