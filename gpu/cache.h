/* The disk cache of kernel binaries and tuning results, in $CACHE_DIRECTORY, $XDG_CACHE_HOME/assay or ~/.cache/assay.
 * A file that is missing, corrupt or unwritable is a cache miss, never an error. Thread-safe; blocks on file I/O. */
#ifndef ASSAY_GPU_CACHE_H
#define ASSAY_GPU_CACHE_H

#include "base/bytes.h"
#include "gpu/device.h"

struct cache_key {
	char name[48]; /* a file name */
};

/* Hashes the platform, device name, driver version and `text`. `extension` has at most 14 characters. */
struct cache_key cache_compute_key(const char *extension, const struct gpu_device *device, const char *text);

/* `contents` must be empty. On a hit the caller must clear it; on a miss it stays empty. */
bool cache_load(const struct cache_key *key, struct bytes *contents);
void cache_store(const struct cache_key *key, const void *contents, size_t size); /* replaces the file atomically */

#endif
