#include "config/data_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_io.h"
#include "base/memory.h"
#include "base/text.h"
#include "config/json_file.h"
#include "config/path.h"
#include "config/string_list.h"

static const char owner_file_name[] = "owner.json";

static char *get_user_directory(const char *coin_name)
{
	const char *state_home = getenv("XDG_STATE_HOME");
	char *path =
		format_string("%s/assay/%s", state_home && *state_home == '/' ? state_home : ".local/state", coin_name);
	char *directory = path_resolve_in_home(path);

	free(path);
	return directory;
}

/* Returns null outside a systemd service. */
static char *get_state_directory(void)
{
	const char *list = getenv("STATE_DIRECTORY");

	return list && *list ? check_allocation(strndup(list, strcspn(list, ":"))) : nullptr;
}

char *data_directory_get_default(const char *coin_name)
{
	char *directory = get_state_directory();

	return directory ? directory : get_user_directory(coin_name);
}

/* Resolves links and dots in the directory, which exists before the file does. */
static char *get_canonical_path(const char *path)
{
	char *absolute = path_make_absolute(path), *directory = path_get_directory(absolute);
	char *real_directory = realpath(directory, nullptr);
	char *canonical = format_string("%s/%s", real_directory ? real_directory : directory, basename(absolute));

	free(real_directory);
	free(directory);
	free(absolute);
	return canonical;
}

/* Returns null unless `settings_path` is /etc/assay/NAME.json. */
static char *get_service_directory(const char *settings_path)
{
	static const char prefix[] = "/etc/assay/";
	char *path = get_canonical_path(settings_path), *directory = nullptr;

	if (strncmp(path, prefix, strlen(prefix)) == 0) {
		const char *name = path + strlen(prefix), *suffix = strrchr(name, '.');

		directory = format_string("/var/lib/assay/%.*s", suffix ? (int)(suffix - name) : -1, name);
	}
	free(path);
	return directory;
}

bool data_directory_has_ledger(const char *directory)
{
	char *database = path_resolve(directory, "ledger.db"), *journal = path_resolve(directory, "ledger.journal-0");
	bool exists = access(database, F_OK) == 0 || access(journal, F_OK) == 0;

	free(journal);
	free(database);
	return exists;
}

/* Ownership of the user's default directory */

/* JSON holds only UTF-8, and a path need not be. */
static char *get_escaped_settings_path(const struct pool_identity *pool)
{
	char *path = get_canonical_path(pool->settings_path), *escaped = allocate_array(4 * strlen(path) + 1, 1);

	text_escape(escaped, 4 * strlen(path) + 1, path);
	free(path);
	return escaped;
}

/* A ledger with no record belongs to the first pool that serves it. A settings file that was moved keeps its ledger. */
[[nodiscard]] static bool check_owner(const char *directory, const struct pool_identity *pool, struct error *error)
{
	char *record_path = path_resolve(directory, owner_file_name), *settings_path = get_escaped_settings_path(pool);
	json_t *record = json_file_load(record_path, error);
	const char *owner_path = json_string_value(json_object_get(record, "settings"));
	const char *owner_address = json_string_value(json_object_get(record, "payout_address"));
	bool ok = !owner_path || strcmp(owner_path, settings_path) == 0 ||
		  (access(owner_path, F_OK) != 0 &&
		   (string_equal(owner_address, pool->payout_address) || !data_directory_has_ledger(directory))) ||
		  fail(error,
		       "\"data_dir\" is not set, and the default, %s, belongs to the pool in %s; set \"data_dir\" "
		       "to a new directory for a new pool, or to that one to continue its ledger",
		       directory, owner_path);

	json_decref(record);
	free(settings_path);
	free(record_path);
	return ok;
}

bool data_directory_claim(const char *directory, const struct pool_identity *pool, struct error *error)
{
	char *user_directory = get_user_directory(pool->coin_name);
	bool is_default = strcmp(directory, user_directory) == 0;

	free(user_directory);
	if (!is_default)
		return true;
	char *record_path = path_resolve(directory, owner_file_name), *settings_path = get_escaped_settings_path(pool);
	json_t *record = json_pack("{ss ss*}", "settings", settings_path, "payout_address", pool->payout_address);
	char *text = check_allocation(json_dumps(record, 0));
	bool ok = (create_directories(directory) && file_replace(record_path, nullptr, text, strlen(text), 0640)) ||
		  fail(error, "cannot write %s: %s", record_path, strerror(errno));

	free(text);
	json_decref(record);
	free(settings_path);
	free(record_path);
	return ok;
}

/* The default */

[[nodiscard]] static bool check_new_service_ledger(const char *service_directory, const char *user_directory,
						   const struct pool_identity *pool, struct error *error)
{
	struct stat status;

	if (data_directory_has_ledger(user_directory) && check_owner(user_directory, pool, error))
		return fail(
			error,
			"\"data_dir\" is not set, and this pool's ledger is in %s, not in the service's directory %s; "
			"move the files there, or set \"data_dir\"",
			user_directory, service_directory);
	/* The service cannot see another user's home directory, so it cannot rule out a ledger there. */
	if (stat(pool->settings_path, &status) == 0 && status.st_uid != geteuid())
		return fail(
			error,
			"\"data_dir\" is not set, and the service's directory %s has no ledger; if this pool has run "
			"from a shell, move ~/.local/state/assay/%s/* there; for a new pool, set \"data_dir\" to "
			"\"%s\"",
			service_directory, pool->coin_name, service_directory);
	return true;
}

static char *choose_for_shell(const char *user_directory, const struct pool_identity *pool, struct error *error)
{
	char *service_directory = get_service_directory(pool->settings_path);
	bool is_available = check_owner(user_directory, pool, error);
	bool has_user_ledger = is_available && data_directory_has_ledger(user_directory);

	/* The service's directory is private, so its existence may be all that this user can see. */
	if (service_directory && access(service_directory, F_OK) == 0 && !has_user_ledger)
		return service_directory;
	if (service_directory && has_user_ledger && data_directory_has_ledger(service_directory))
		is_available =
			fail(error, "\"data_dir\" is not set, and both %s and %s have a ledger; set it to one of them",
			     service_directory, user_directory);
	free(service_directory);
	return is_available ? check_allocation(strdup(user_directory)) : nullptr;
}

char *data_directory_choose(const struct pool_identity *pool, struct error *error)
{
	char *directory = get_state_directory(), *user_directory = get_user_directory(pool->coin_name);

	if (!directory) {
		directory = choose_for_shell(user_directory, pool, error);
	} else if (!data_directory_has_ledger(directory) &&
		   !check_new_service_ledger(directory, user_directory, pool, error)) {
		free(directory);
		directory = nullptr;
	}
	free(user_directory);
	return directory;
}

char *data_directory_choose_for_new_pool(const struct pool_identity *pool)
{
	char *directory = get_service_directory(pool->settings_path);

	if (directory)
		return directory;
	directory = get_user_directory(pool->coin_name);
	if (data_directory_has_ledger(directory) || check_owner(directory, pool, &(struct error){}))
		return directory;
	/* Another new pool has claimed it. The suffix differs for each settings file. */
	char *settings_path = get_canonical_path(pool->settings_path);
	uint8_t digest[SHA256_DIGEST_LENGTH];

	SHA256((const uint8_t *)settings_path, strlen(settings_path), digest);
	char *unique_directory =
		format_string("%s-%02x%02x%02x%02x", directory, digest[0], digest[1], digest[2], digest[3]);

	free(settings_path);
	free(directory);
	return unique_directory;
}

/* Access */

/* The trailing slash makes access() fail with ENOTDIR for a file. */
[[nodiscard]] static bool check_directory(const char *directory, int mode, struct error *error)
{
	char *path = format_string("%s/", directory);
	int error_number = access(path, mode) == 0 ? 0 : errno;
	bool ok = !error_number || fail(error, "cannot write to %s: %s", directory, strerror(error_number));

	if (error_number == ENOENT) {
		char *parent = path_get_directory(directory);

		ok = strcmp(parent, directory) != 0 && check_directory(parent, W_OK | X_OK, error);
		free(parent);
	}
	free(path);
	return ok;
}

[[nodiscard]] static bool check_entries(const char *directory, struct error *error)
{
	static const char *const names[] = {"ledger.db",        "ledger.db-wal",    "ledger.db-shm",
					    "ledger.journal-0", "ledger.journal-1", "blocks/"};
	bool ok = true;

	for (size_t i = 0; ok && i < COUNT_OF(names); i++) {
		char *path = path_resolve(directory, names[i]);

		ok = access(path, R_OK | W_OK) == 0 || errno == ENOENT ||
		     fail(error, "cannot write to %s: %s", path, strerror(errno));
		free(path);
	}
	return ok;
}

bool data_directory_check_access(const char *directory, struct error *error)
{
	return (check_directory(directory, R_OK | W_OK | X_OK, error) && check_entries(directory, error)) ||
	       fail(error, "cannot use \"data_dir\" %s: %s; grant access to user %u, or choose another directory",
		    directory, error->text, geteuid());
}

int data_directory_lock(const char *directory)
{
	int fd = open(directory, O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd;
	int error_number = errno;

	close(fd);
	errno = error_number;
	return -1;
}
