#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log_queue.h"

void *check_allocation(void *allocated)
{
	if (!allocated) {
		log_queue_write("assay: out of memory\n", true);
		abort();
	}
	return allocated;
}

void *allocate_array(size_t count, size_t size)
{
	return check_allocation(calloc(count ? count : 1, size));
}

void *resize_array(void *memory, size_t count, size_t size)
{
	return check_allocation(reallocarray(memory, count ? count : 1, size));
}

char *format_string(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int size = vasprintf(&text, format, arguments);
	va_end(arguments);
	return check_allocation(size < 0 ? nullptr : text);
}
