/* A disk that loses power and fails calls, under one directory. It defines the C library's file functions, so it is
 * below both Assay and SQLite, and only test_power_loss links it.
 *
 * The real files are the page cache. The disk holds what has been synced, and each change since. A failed sync discards
 * those changes and leaves them in the cache, as Linux does. Thread-safe. */
#ifndef ASSAY_TESTS_SIMULATED_DISK_H
#define ASSAY_TESTS_SIMULATED_DISK_H

#include <stddef.h>
#include <stdint.h>

enum disk_call_kind { DISK_READ, DISK_CHANGE }; /* a change is a write, truncation, sync or directory operation */

struct disk_options {
	const char *directory; /* empty, or holding durable files */
	enum disk_call_kind kind;
	size_t failing_call; /* the number, from 1, of the call of that kind which fails with EIO; 0 for none */

	/* Called before each call of that kind, with the disk locked; may be nullptr. It may call disk_capture_image.
	 */
	void (*observe)(void *context, size_t call_number);
	void *context;
};

void disk_start(const struct disk_options *options);
size_t disk_stop(void); /* returns the number of calls of options->kind */

/* Returns what a power loss could leave now. `seed` selects the unsynced sectors and directory changes that survive. */
struct disk_image *disk_capture_image(uint64_t seed);

/* Replaces the files in `directory` with those of `image`, which it frees. The disk must be stopped. */
void disk_restore_image(struct disk_image *image, const char *directory);

#endif
