#include "audit/input_window.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread_group.h"

enum { SEGMENTS_MAX = 64, PIPE_WAIT_MILLISECONDS = 1 };

bool input_open(struct input_window *input, const char *path, unsigned thread_count, struct error *error)
{
	bool is_file = path && strcmp(path, "-") != 0;
	struct stat status;

	*input = (struct input_window){.name = is_file ? path : "standard input",
				       .capacity = INPUT_SEGMENT_BYTES * MIN(MAX(thread_count, 2), SEGMENTS_MAX),
				       .thread_count = MIN(thread_count, SEGMENTS_MAX),
				       .fd = is_file ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO};
	if (input->fd < 0 || fstat(input->fd, &status) != 0)
		return fail(error, "cannot read %s: %s", input->name, strerror(errno));
	input->file_size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
	if (S_ISFIFO(status.st_mode)) /* fewer context switches; a failure costs only speed */
		fcntl(input->fd, F_SETPIPE_SZ, (int)INPUT_SEGMENT_BYTES);
	input->text = input->buffer = allocate_array(input->capacity + 1, 1);
	input->threads = thread_group_create("parse", input->thread_count - 1);
	return true;
}

void input_close(struct input_window *input)
{
	if (input->fd > STDIN_FILENO)
		close(input->fd);
	thread_group_free(input->threads);
	free(input->buffer);
}

bool input_is_idle(const struct input_window *input, int timeout_milliseconds)
{
	return !input->file_size &&
	       poll(&(struct pollfd){.fd = input->fd, .events = POLLIN}, 1, timeout_milliseconds) == 0;
}

struct parallel_read {
	int fd;
	char *destination;
	off_t position;
	size_t size;
	atomic_bool is_incomplete;
};

static void read_segment(void *context, size_t index)
{
	struct parallel_read *request = context;
	size_t offset = index * INPUT_SEGMENT_BYTES, size = MIN(request->size - offset, INPUT_SEGMENT_BYTES);

	if (pread(request->fd, request->destination + offset, size, request->position + (off_t)offset) != (ssize_t)size)
		request->is_incomplete = true;
}

/* After an error or at the end of the file it changes nothing, and leaves either to read(2). */
static void read_in_parallel(struct input_window *input)
{
	struct parallel_read request = {input->fd, input->text + input->size, lseek(input->fd, 0, SEEK_CUR),
					input->capacity - input->size, false};

	if (request.position < 0 || (uint64_t)request.position + request.size > input->file_size)
		return;
	thread_group_run(input->threads, howmany(request.size, INPUT_SEGMENT_BYTES), read_segment, &request);
	if (!request.is_incomplete && lseek(input->fd, (off_t)request.size, SEEK_CUR) >= 0)
		input->size = input->capacity;
}

bool input_fill(struct input_window *input, bool is_text, struct error *error)
{
	input->text = memmove(input->buffer, input->text, input->size);
	if (input->file_size)
		read_in_parallel(input);
	while (!input_is_exhausted(input)) {
		ssize_t read_size =
			TEMP_FAILURE_RETRY(read(input->fd, input->text + input->size, input->capacity - input->size));

		if (read_size < 0)
			return fail(error, "cannot read %s: %s", input->name, strerror(errno));
		input->size += (size_t)read_size;
		input->at_eof = read_size == 0;
		if (input_is_idle(input, PIPE_WAIT_MILLISECONDS))
			break;
	}
	input->text[input->size] = '\0';
	if (is_text && !input->offset &&
	    (strncmp(input->text, "\xff\xfe", 2) == 0 || strncmp(input->text, "\xfe\xff", 2) == 0))
		return fail(error, "cannot read %s: the encoding is UTF-16; save it as UTF-8", input->name);
	return true;
}
