/* A JSON file in data_dir that the pool itself writes. Both functions block. Thread-safe. */
#ifndef ASSAY_CONFIG_STATE_FILE_H
#define ASSAY_CONFIG_STATE_FILE_H

#include <jansson.h>

#include "base/error.h"

/* Sets `state` to a new reference, or to null if the file is absent or corrupt. A file that is not JSON, or that
 * `is_valid` rejects, is logged as an error and preserved under another name. `is_valid` may be null. Fails, and leaves
 * the file unchanged, if it cannot be read. */
[[nodiscard]] bool state_file_load(json_t **state, const char *path, bool (*is_valid)(void *context, json_t *state),
				   void *context, struct error *error);

/* Replaces the file atomically and durably. Only its owner can read it. */
[[nodiscard]] bool state_file_save(const char *path, const char *text, struct error *error);

#endif
