/* Blocking file writes. Each function that returns bool returns false and sets errno on failure. Thread-safe. */
#ifndef ASSAY_BASE_FILE_IO_H
#define ASSAY_BASE_FILE_IO_H

#include <stddef.h>
#include <sys/types.h>

/* Returns text such as "Input/output error (EIO)", which is valid until this thread's next call. */
const char *describe_errno(int error_number);

/* Returns the name under which to preserve the corrupt file `path`. The caller frees it. */
char *format_damaged_path(const char *path);

/* Durably creates `path` and its missing parents with mode 0750. Succeeds if `path` exists. */
bool create_directories(const char *path);

/* Makes the creation, renaming and removal of the files in directory `path` durable. */
bool sync_directory(const char *path);

/* Writes all `size` bytes, continuing after a partial or interrupted write. */
bool file_write_all(int fd, const void *data, size_t size);

/* Creates or replaces `path` atomically and durably: writes and syncs a temporary file, renames it to `path`, and
 * syncs the directory.
 *
 * If `temporary_path` is null, the temporary file has a unique name and exactly the permissions `mode`, and a failure
 * removes it. Otherwise it is `temporary_path`, which must be in the same directory, and the umask applies to `mode`.
 * That file is kept once it is complete, so the caller can recover it after a crash or a failed sync. */
bool file_replace(const char *path, const char *temporary_path, const void *data, size_t size, mode_t mode);

#endif
