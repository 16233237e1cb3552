#include "http/audit_stream.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/background.h"
#include "base/log.h"
#include "base/memory.h"
#include "ledger/audit_export.h"

enum { PENDING_FILES_MAX = 3, PART_BYTES = 65536 };

struct auditor {
	struct event_base *base;
	struct background *writer;
	size_t pending_count;
	struct log_limit log_limit; /* the writer's */
};

struct audit_task {
	struct auditor *auditor;
	const struct store_backend *backend;
	struct settings settings; /* a shallow copy: the export follows no pointer that a reload frees */
	bool has_block_id;
	struct digest block_id;
	int fd; /* -1 once the writer has closed it */
	bool is_absent;
	struct audit_stream *stream; /* NULL once it is freed; the writer does not use it */
};

struct audit_stream {
	struct audit_task *task; /* NULL once it is complete */
	bool is_absent;
	struct event *readable;
	struct evbuffer *part;
	audit_part_fn *handle_part;
	void *context;
};

struct auditor *auditor_create(struct event_base *base)
{
	struct auditor *auditor = allocate_array(1, sizeof *auditor);

	auditor->base = base;
	auditor->writer = background_create(base);
	return auditor;
}

void auditor_free(struct auditor *auditor)
{
	background_free(auditor->writer);
	free(auditor);
}

static bool has_reader(int fd)
{
	return poll(&(struct pollfd){.fd = fd}, 1, 0) == 0;
}

/* Runs on the writer thread. */
static void write_file(void *context)
{
	struct audit_task *task = context;
	struct error error;

	if (!has_reader(task->fd))
		return;
	struct audit_export *export =
		audit_export_open(task->backend, &task->settings, task->has_block_id ? &task->block_id : nullptr,
				  &task->is_absent, &error);
	FILE *output = export ? check_allocation(fdopen(task->fd, "w")) : nullptr;

	if (!(export && audit_export_write(export, output, &error)) && has_reader(task->fd))
		log_warning_limited(&task->auditor->log_limit, "cannot send an audit file: %s", error.text);
	audit_export_close(export);
	if (output) {
		fclose(output);
		task->fd = -1;
	}
}

/* The pipe of a file that could not be opened ends only here, so that its stream knows the cause by then. */
static void complete_task(void *context)
{
	struct audit_task *task = context;

	if (task->stream) {
		task->stream->is_absent = task->is_absent;
		task->stream->task = nullptr;
	}
	if (task->fd >= 0)
		close(task->fd);
	task->auditor->pending_count--;
	free(task);
}

static void read_part(evutil_socket_t fd, short, void *context)
{
	struct audit_stream *stream = context;
	char data[PART_BYTES];
	ssize_t size = read(fd, data, sizeof data);

	if (size > 0)
		evbuffer_add(stream->part, data, (size_t)size);
	stream->handle_part(stream->context, size > 0 ? stream->part : nullptr);
}

struct audit_stream *audit_stream_create(struct auditor *auditor, const struct pool *pool,
					 const struct digest *block_id, audit_part_fn *handle_part, void *context)
{
	int fds[2];

	if (auditor->pending_count == PENDING_FILES_MAX || pipe2(fds, O_CLOEXEC) != 0)
		return nullptr;
	struct audit_stream *stream = allocate_array(1, sizeof *stream);
	struct audit_task *task = allocate_array(1, sizeof *task);
	struct pool_status status;

	pool_get_status(pool, &status);
	*task = (struct audit_task){auditor,         ledger_get_backend(pool_get_ledger(pool)), *status.settings,
				    block_id,        block_id ? *block_id : (struct digest){},  fds[1],
				    .stream = stream};
	*stream = (struct audit_stream){task,
					false,
					check_allocation(event_new(auditor->base, fds[0], EV_READ, read_part, stream)),
					check_allocation(evbuffer_new()),
					handle_part,
					context};
	auditor->pending_count++;
	background_run(auditor->writer, write_file, complete_task, task);
	audit_stream_resume(stream);
	return stream;
}

void audit_stream_resume(struct audit_stream *stream)
{
	event_add(stream->readable, nullptr);
}

bool audit_stream_is_absent(const struct audit_stream *stream)
{
	return stream->is_absent;
}

void audit_stream_free(struct audit_stream *stream)
{
	if (!stream)
		return;
	int fd = event_get_fd(stream->readable);

	if (stream->task)
		stream->task->stream = nullptr;
	event_free(stream->readable);
	close(fd);
	evbuffer_free(stream->part);
	free(stream);
}
