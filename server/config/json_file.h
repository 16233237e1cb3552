/* Parses manually edited JSON files of up to 1 MB. An error message has the line, the column and the probable cause. It
 * quotes nothing from the file, because any part of it could be a password. Thread-safe; json_file_load blocks on
 * the disk. */
#ifndef ASSAY_CONFIG_JSON_FILE_H
#define ASSAY_CONFIG_JSON_FILE_H

#include <jansson.h>

#include "base/error.h"

/* Both return a new reference, or null on failure. The caller adds the file name to the error message. */
[[nodiscard]] json_t *json_file_load(const char *path, struct error *error);
[[nodiscard]] json_t *json_file_parse(const char *text, size_t size, struct error *error); /* needs no terminator */

#endif
