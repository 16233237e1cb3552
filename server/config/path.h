/* Path resolution, without access to the file system. The caller frees each result. */
#ifndef ASSAY_CONFIG_PATH_H
#define ASSAY_CONFIG_PATH_H

/* Expands a leading ~, and resolves a relative `path` against `directory`. If `directory` is null, it stays relative.
 */
char *path_resolve(const char *directory, const char *path);

char *path_make_absolute(const char *path);   /* against the working directory */
char *path_resolve_in_home(const char *path); /* against the home directory */

char *path_get_directory(const char *path); /* as dirname(3) */

#endif
