#include "base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

const char *describe_errno(int error_number)
{
	static thread_local char text[128];
	const char *name = strerrorname_np(error_number);

	snprintf(text, sizeof text, "%s (%s)", strerror(error_number), name ? name : "unknown");
	return text;
}

char *format_damaged_path(const char *path)
{
	return format_string("%s.damaged-%.3f", path, get_wall_time());
}

bool create_directories(const char *path)
{
	char *copy = check_allocation(strdup(path));
	const char *parent = dirname(copy);
	bool created = mkdir(path, 0750) == 0 || (errno == ENOENT && strlen(parent) < strlen(path) &&
						  create_directories(parent) && mkdir(path, 0750) == 0);
	/* A parent that is writable but not readable cannot be synced. */
	bool ok = created ? sync_directory(parent) || errno == EACCES : errno == EEXIST;

	free(copy);
	return ok;
}

/* Closes `fd`. If `ok` is false, errno keeps the earlier failure. */
static bool close_file(int fd, bool ok)
{
	int saved_errno = errno;
	bool closed = close(fd) == 0;

	if (!ok)
		errno = saved_errno;
	return ok && closed;
}

bool sync_directory(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 && close_file(fd, fsync(fd) == 0);
}

bool file_write_all(int fd, const void *data, size_t size)
{
	for (size_t offset = 0; offset < size;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + offset, size - offset));

		if (written < 0)
			return false;
		offset += (size_t)written;
	}
	return true;
}

bool file_replace(const char *path, const char *temporary_path, const void *data, size_t size, mode_t mode)
{
	char *name = temporary_path ? format_string("%s", temporary_path) : format_string("%s.XXXXXX", path);
	int fd =
		temporary_path ? open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode) : mkostemp(name, O_CLOEXEC);
	bool is_written = fd >= 0 && (temporary_path || fchmod(fd, mode) == 0) && file_write_all(fd, data, size);
	bool ok = is_written && fsync(fd) == 0;

	if (fd >= 0 && !(close_file(fd, ok) && rename(name, path) == 0)) {
		int saved_errno = errno;

		if (!temporary_path || !is_written)
			unlink(name);
		errno = saved_errno;
		ok = false;
	}
	ok = ok && sync_directory(dirname(name));
	free(name);
	return ok;
}
