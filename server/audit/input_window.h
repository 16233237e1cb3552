/* Reads a file or a pipe through a buffer of fixed size, which several threads can then parse. A regular file is read
 * by all of those threads. Call from one thread. */
#ifndef ASSAY_AUDIT_INPUT_WINDOW_H
#define ASSAY_AUDIT_INPUT_WINDOW_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The window has one segment for each thread, and at least two. */
enum : size_t { INPUT_SEGMENT_BYTES = 1 << 20 };

struct input_window {
	const char *name; /* for messages */
	char *text;       /* the unconsumed bytes, then a null byte */
	size_t size, capacity;
	bool at_eof;
	uint64_t offset;    /* of `text` in the input */
	uint64_t file_size; /* 0 unless the input is a regular file */

	struct thread_group *threads; /* the caller may run its own tasks on it */
	unsigned thread_count;        /* with the calling thread */

	/* Private. */
	int fd;
	char *buffer;
};

/* A `path` of nullptr or "-" is standard input. Borrows `path`. Call input_close after a failure too. */
[[nodiscard]] bool input_open(struct input_window *input, const char *path, unsigned thread_count, struct error *error);
void input_close(struct input_window *input);

/* Appends as much as is available and fits, which moves `text`. Blocks until there is a byte or the input ends. Fails
 * for UTF-16 if `is_text`. */
[[nodiscard]] bool input_fill(struct input_window *input, bool is_text, struct error *error);

bool input_is_idle(const struct input_window *input, int timeout_milliseconds); /* whether input_fill would block */

static inline void input_consume(struct input_window *input, size_t size)
{
	input->text += size;
	input->size -= size;
	input->offset += size;
}

/* Whether more input cannot complete what `text` starts with. */
static inline bool input_is_exhausted(const struct input_window *input)
{
	return input->at_eof || input->size == input->capacity;
}

#endif
