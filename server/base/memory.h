/* Allocation that aborts the process on failure, so the caller must bound sizes that come from input. The caller frees
 * each result with free(). */
#ifndef ASSAY_BASE_MEMORY_H
#define ASSAY_BASE_MEMORY_H

#include <stddef.h>
#include <stdlib.h>

#include "base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof(typeof(*(array))))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

/* Returns `allocated`, the result of a library's allocator, or aborts if it is null. */
[[gnu::returns_nonnull]] void *check_allocation(void *allocated);

[[gnu::returns_nonnull]] void *allocate_array(size_t count, size_t size);             /* zeroed */
[[gnu::returns_nonnull]] void *resize_array(void *memory, size_t count, size_t size); /* `memory` may be null */
[[gnu::returns_nonnull]] PRINTF_LIKE(1, 2) char *format_string(const char *format, ...);

/* Grows the array `pointer` geometrically until `capacity` >= `count` elements. New elements are uninitialized.
 * `pointer` and `capacity` are lvalues, initially null and 0, and are evaluated more than once. */
#define RESERVE_ARRAY(pointer, capacity, count)                                                             \
	do {                                                                                                \
		size_t required_count_ = (count), doubled_count_ = 2 * (size_t)(capacity);                  \
		if (required_count_ > (capacity)) {                                                         \
			(capacity) = (typeof(capacity))(required_count_ > doubled_count_ ? required_count_  \
											 : doubled_count_); \
			(pointer) = (typeof(pointer))resize_array((void *)(pointer), capacity,              \
								  sizeof(typeof(*(pointer))));              \
		}                                                                                           \
	} while (0)

#endif
