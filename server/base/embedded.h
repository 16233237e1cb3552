/* Read-only files that the build embeds in the binary: kernel source, coin profiles and the dashboard. */
#ifndef ASSAY_BASE_EMBEDDED_H
#define ASSAY_BASE_EMBEDDED_H

#include <stddef.h>

struct embedded_file {
	const char *name; /* the path in the source tree */
	const char *text; /* null-terminated */
	size_t size;      /* excludes the terminator */
};

extern const struct embedded_file embedded_files[]; /* sorted by name; terminated by a null name */

const struct embedded_file *embedded_find(const char *name); /* null if not found */

#endif
