/* Strings from a settings file or a coin profile. The enclosing struct owns them. */
#ifndef ASSAY_CONFIG_STRING_LIST_H
#define ASSAY_CONFIG_STRING_LIST_H

#include <stddef.h>
#include <string.h>

struct string_list {
	char **items;
	size_t count;
};

/* Either may be null. */
static inline bool string_equal(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool string_list_contains(const struct string_list *list, const char *item)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i], item) == 0)
			return true;
	return false;
}

#endif
