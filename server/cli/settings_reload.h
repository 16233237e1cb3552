/* The settings of `assay serve`, from the first to the latest reload. A reload applies what it can, and names every
 * change that it cannot. Event loop thread only, except where stated. */
#ifndef ASSAY_CLI_SETTINGS_RELOAD_H
#define ASSAY_CLI_SETTINGS_RELOAD_H

#include "pool/pool.h"

/* One reading of the settings file. */
struct settings_version {
	struct settings *loaded;
	struct settings effective; /* borrows from `loaded` and from earlier versions */
	json_t *unapplied;         /* a message for each difference between the two */

	struct settings_version *previous;
	bool is_borrowed; /* by a node, an upstream or a listener, which may outlast its removal */
};

/* Reads the settings and every file that they name, so it blocks. Any thread. `threads` replaces theirs unless it is 0.
 * For a reload, an unusable certificate is only unapplied. Returns nullptr on failure. */
[[nodiscard]] struct settings_version *settings_version_load(const char *path, unsigned threads, bool is_reload,
							     struct error *error);
void settings_version_free(struct settings_version *version); /* with the earlier ones; may be nullptr */

/* Applies `version` to `pool`, in place of `current`, of which it takes ownership. Whatever else borrows
 * current->effective must change to version->effective before settings_version_trim. */
void settings_version_apply(struct settings_version *version, struct settings_version *current, struct pool *pool);
void settings_version_trim(struct settings_version *version); /* frees the previous one, unless it is borrowed */

#endif
