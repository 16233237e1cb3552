/* Which directory holds a pool's ledger, and whether the pool can use it. Thread-safe; blocks on the disk.
 *
 * A settings file without "data_dir" has two candidates: the user's directory for the coin, and the directory of the
 * systemd service. These functions fail rather than start a second ledger for one pool, or give one ledger to two. */
#ifndef ASSAY_CONFIG_DATA_DIRECTORY_H
#define ASSAY_CONFIG_DATA_DIRECTORY_H

#include "base/error.h"

/* What tells two pools of one coin apart. */
struct pool_identity {
	const char *coin_name;
	const char *settings_path;
	const char *payout_address; /* or null */
};

/* The caller frees each returned path. */

/* For a command with no settings file: the service's directory under systemd, and otherwise the user's. */
char *data_directory_get_default(const char *coin_name);

/* Returns the directory for a settings file without "data_dir", or null on failure. */
[[nodiscard]] char *data_directory_choose(const struct pool_identity *pool, struct error *error);

/* Returns the directory to write in a new settings file. It may hold the ledger of another pool. */
char *data_directory_choose_for_new_pool(const struct pool_identity *pool);

/* If `directory` is the user's default, records that `pool` uses it, so that no other pool chooses it. */
[[nodiscard]] bool data_directory_claim(const char *directory, const struct pool_identity *pool, struct error *error);

bool data_directory_has_ledger(const char *directory);

/* Fails unless this user can create `directory`, or can write to it and to the pool's files in it. Changes nothing. */
[[nodiscard]] bool data_directory_check_access(const char *directory, struct error *error);

/* Takes the lock that a running pool holds. Returns a descriptor, which holds it until closed, or -1 with errno set:
 * EWOULDBLOCK if another process has the lock. */
int data_directory_lock(const char *directory);

#endif
