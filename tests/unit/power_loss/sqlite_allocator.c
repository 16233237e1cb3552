#include "sqlite_allocator.h"

#include <sqlite3.h>
#include <stdint.h>
#include <stdlib.h>

/* NOLINTBEGIN(readability-redundant-parentheses): typeof requires them */
typeof(realloc) glibc_realloc __asm__("__libc_realloc");
typeof(free) glibc_free __asm__("__libc_free");
/* NOLINTEND(readability-redundant-parentheses) */

/* Each allocation is preceded by its size. */
static void *resize_memory(void *memory, int size)
{
	int64_t *block = glibc_realloc(memory ? (int64_t *)memory - 1 : nullptr, sizeof *block + (size_t)size);

	if (!block)
		return nullptr;
	*block = size;
	return block + 1;
}

static void *allocate_memory(int size)
{
	return resize_memory(nullptr, size);
}

static void free_memory(void *memory)
{
	glibc_free((int64_t *)memory - 1);
}

static int get_memory_size(void *memory)
{
	return (int)((int64_t *)memory)[-1];
}

void use_unchecked_sqlite_allocator(void)
{
	sqlite3_mem_methods methods;

	sqlite3_config(SQLITE_CONFIG_GETMALLOC, &methods);
	methods.xMalloc = allocate_memory;
	methods.xRealloc = resize_memory;
	methods.xFree = free_memory;
	methods.xSize = get_memory_size;
	sqlite3_config(SQLITE_CONFIG_MALLOC, &methods);
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}
