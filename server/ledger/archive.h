/* The backup file format: the regular files of a directory tree, with one checksum.
 *
 * An archive is the line "Assay backup 1", the entries, an entry header with a path size of 0, and the SHA-256 of all
 * preceding bytes. An entry is a header (32-bit path size, 32-bit permissions and 64-bit file size, little-endian), the
 * relative path and the content. This is a stored format, which later releases must read.
 *
 * These functions block, and use a fixed amount of memory. Main thread only. */
#ifndef ASSAY_LEDGER_ARCHIVE_H
#define ASSAY_LEDGER_ARCHIVE_H

#include <stdint.h>

#include "base/error.h"

struct archive_totals {
	uint64_t file_count, size; /* `size` is the archive's, in bytes */
};

/* Selects files and directories. `path` includes the root; `name` is relative to it. */
struct file_filter {
	bool (*is_excluded)(const void *context, const char *path, const char *name);
	const void *context;
};

/* Copies the regular files under `source` into the directory `target`, following symbolic links. Another process may
 * be writing them: a file is copied up to its size when it was opened, and one that has been removed is skipped. */
[[nodiscard]] bool copy_file_tree(const char *target, const char *source, const struct file_filter *filter,
				  struct error *error);

/* Copies the next `size` bytes of `fd`, which is open on `path`, to a new file `name` in the directory `target`. */
[[nodiscard]] bool copy_open_file(const char *target, const char *name, int fd, const char *path, uint64_t size,
				  struct error *error);

/* Creates the file `path` with mode 0600, and syncs it. The caller removes it after a failure. */
[[nodiscard]] bool archive_write(const char *path, const char *directory, const struct file_filter *filter,
				 struct error *error);

enum archive_result { ARCHIVE_OK, ARCHIVE_INVALID, ARCHIVE_FAILED /* an I/O error */ };

/* Checks the archive at `path`. Unless `directory` is nullptr, also creates its files there and syncs them; the caller
 * removes them unless the result is ARCHIVE_OK. */
[[nodiscard]] enum archive_result archive_read(struct archive_totals *totals, const char *path, const char *directory,
					       struct error *error);

bool is_archive_file(const char *path); /* of any version; it checks only the signature */

/* Makes the current and every later copy fail. Async-signal-safe. */
void archive_interrupt(void);

#endif
