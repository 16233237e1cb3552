#include "ledger/backup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_io.h"
#include "base/memory.h"
#include "ledger/ledger.h"

#define STAGING_PREFIX ".assay-staging-"
#define JOURNAL_PREFIX "ledger.journal-"

enum { OPEN_DIRECTORIES_MAX = 16, RECENT_BLOCK_COUNT = 1000 };

/* Staging directories */

struct entry_list {
	struct dirent **entries;
	int count;
};

static void clear_entries(struct entry_list *list)
{
	for (int i = 0; i < list->count; i++)
		free(list->entries[i]);
	free(list->entries);
}

static char *get_parent_path(const char *path)
{
	char *copy = format_string("%s", path), *parent = format_string("%s", dirname(copy));

	free(copy);
	return parent;
}

static bool is_staging_name(const char *name)
{
	return strncmp(name, STAGING_PREFIX, strlen(STAGING_PREFIX)) == 0;
}

/* Whether a backup omits this path of data_dir, and a restore ignores it. The pool recreates the last four. */
static bool is_disposable_file(const char *name)
{
	return fnmatch("@(?(*/)" STAGING_PREFIX "*|lost+found|blocks.reserve.*|owner.json|control.sock|alerts.json*)",
		       name, FNM_EXTMATCH) == 0;
}

/* The caller frees the path. nullptr on failure. */
static char *create_staging_directory(const char *parent, struct error *error)
{
	char *path = format_string("%s/" STAGING_PREFIX "XXXXXX", parent);

	if (mkdtemp(path))
		return path;
	error_set(error, "cannot write in %s: %s", parent, strerror(errno));
	free(path);
	return nullptr;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
	remove(path);
	return 0;
}

static void remove_file_tree(const char *path)
{
	if (path)
		nftw(path, remove_entry, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS);
}

static bool sync_renames(const char *directory, struct error *error)
{
	return sync_directory(directory) || fail(error, "cannot sync %s: %s", directory, strerror(errno));
}

/* Opening the ledger checks it, and rolls up its journal. nullptr on failure. */
static struct ledger *open_staged_ledger(struct backup_summary *summary, const struct store_backend *backend,
					 const struct settings *settings, char *directory, struct error *error)
{
	struct settings staged = *settings;
	uint64_t block_counts[BLOCK_STATUS_COUNT];

	staged.data_dir = directory;
	if (backend->is_absent(&staged)) {
		error_set(error, "it has no ledger");
		return nullptr;
	}
	struct ledger *ledger = ledger_create(backend, &staged, error);

	if (!ledger)
		return nullptr;
	ledger_count_blocks(ledger, block_counts);
	summary->share_count = ledger_get_totals(ledger)->accepted;
	summary->block_count = 0;
	for (size_t i = 0; i < BLOCK_STATUS_COUNT; i++)
		summary->block_count += block_counts[i];
	return ledger;
}

/* Backup */

static bool is_excluded_from_archive(const void *, const char *, const char *name)
{
	return is_disposable_file(name);
}

static bool is_excluded_from_copy(const void *backend, const char *path, const char *name)
{
	return ((const struct store_backend *)backend)->owns_file(name) ||
	       fnmatch(JOURNAL_PREFIX "[01]", name, 0) == 0 || is_excluded_from_archive(nullptr, path, name) ||
	       is_archive_file(path);
}

static bool is_same_file(const char *left_path, const char *right_path)
{
	struct stat left, right;

	return stat(left_path, &left) == 0 && stat(right_path, &right) == 0 && left.st_dev == right.st_dev &&
	       left.st_ino == right.st_ino;
}

/* An empty file may be replaced, for mktemp's sake, except in data_dir, where a journal can be empty. */
static bool check_target(const char *path, const char *parent, const struct store_backend *backend,
			 const struct settings *settings, struct error *error)
{
	const char *slash = strrchr(path, '/');
	bool is_in_data_directory = is_same_file(parent, settings->data_dir);
	struct stat status;

	if (is_in_data_directory && backend->owns_file(slash ? slash + 1 : path))
		return fail(error, "%s is not a backup file: the ledger uses that name", path);
	if (lstat(path, &status) != 0)
		return errno == ENOENT || fail(error, "cannot write %s: %s", path, strerror(errno));
	return (S_ISREG(status.st_mode) && (status.st_size ? is_archive_file(path) : !is_in_data_directory)) ||
	       fail(error, "%s exists and is not a backup file; TARGET must be a new file or an earlier backup", path);
}

struct journal_source {
	char *path;
	int fd;     /* -1 if the file does not exist */
	off_t size; /* -1 until it is measured */
};

/* Measures both files as they were at one instant: the pool appends to one at a time, so the other's size repeats.
 * Otherwise a rotation could leave a gap between the copy of one generation and that of the next. */
static bool measure_journal(struct journal_source files[2], struct error *error)
{
	for (size_t index = 0;; index ^= 1) {
		struct stat status = {};

		if (files[index].fd >= 0 && fstat(files[index].fd, &status) != 0)
			return fail(error, "cannot read %s: %s", files[index].path, strerror(errno));
		if (status.st_size == files[index].size)
			return true;
		files[index].size = status.st_size;
	}
}

static bool copy_journal(const char *target, const char *source, struct error *error)
{
	struct journal_source files[2];
	bool ok = true;

	for (size_t i = 0; i < COUNT_OF(files); i++) {
		char *path = format_string("%s/" JOURNAL_PREFIX "%zu", source, i);

		files[i] = (struct journal_source){path, open(path, O_RDONLY | O_CLOEXEC), -1};
		if (files[i].fd < 0 && errno != ENOENT)
			ok = fail(error, "cannot open %s: %s", path, strerror(errno));
	}
	ok = ok && measure_journal(files, error);
	for (struct journal_source *file = files; file < files + COUNT_OF(files); file++) {
		if (file->fd >= 0) {
			ok = ok && copy_open_file(target, strrchr(file->path, '/') + 1, file->fd, file->path,
						  (uint64_t)file->size, error);
			close(file->fd);
		}
		free(file->path);
	}
	return ok;
}

static int is_damaged_entry(const struct dirent *entry)
{
	return fnmatch("ledger.*.damaged-*", entry->d_name, 0) == 0;
}

/* Opening a ledger adds one such file for each that it finds corrupt. Returns -1 on failure. */
static int count_damaged_files(const char *directory)
{
	struct entry_list list = {};

	list.count = scandir(directory, &list.entries, is_damaged_entry, nullptr);
	clear_entries(&list);
	return list.count;
}

/* The files are copied before the store, so that a share or block that leaves them meanwhile is in the store's copy.
 * The result is what a crash could leave, and opening it recovers it in the same way. A corrupt ledger may have lost
 * records that an earlier backup has, so it fails if `replaces_backup`. */
static bool stage_data_directory(struct backup_summary *summary, const struct store_backend *backend,
				 const struct settings *settings, char *directory, bool replaces_backup,
				 struct error *error)
{
	bool is_copied =
		(create_directories(directory) || fail(error, "cannot create %s: %s", directory, strerror(errno))) &&
		copy_file_tree(directory, settings->data_dir, &(struct file_filter){is_excluded_from_copy, backend},
			       error) &&
		copy_journal(directory, settings->data_dir, error) && backend->export(settings, directory, error);
	int damaged_count = count_damaged_files(directory);
	struct ledger *ledger = is_copied ? open_staged_ledger(summary, backend, settings, directory, error) : nullptr;
	bool ok = ledger && (!replaces_backup || count_damaged_files(directory) == damaged_count ||
			     fail(error, "the ledger is corrupt, so the earlier backup is kept; give a new TARGET"));

	ledger_close(ledger);
	return ok || fail(error, "cannot back up %s: %s", settings->data_dir, error->text);
}

static bool write_backup(struct backup_summary *summary, const struct store_backend *backend,
			 const struct settings *settings, const char *path, const char *staging, struct error *error)
{
	char *directory = format_string("%s/data", staging), *archive_path = format_string("%s/backup", staging);
	bool ok = stage_data_directory(summary, backend, settings, directory, is_archive_file(path), error) &&
		  archive_write(archive_path, directory, &(struct file_filter){is_excluded_from_archive, nullptr},
				error) &&
		  archive_read(&summary->archive, archive_path, nullptr, error) == ARCHIVE_OK &&
		  (rename(archive_path, path) == 0 || fail(error, "cannot write %s: %s", path, strerror(errno)));

	free(archive_path);
	free(directory);
	return ok;
}

bool backup_create(struct backup_summary *summary, const struct store_backend *backend, const struct settings *settings,
		   const char *path, struct error *error)
{
	if (backend->is_absent(settings))
		return fail(error, "there is no ledger in the data_dir %s; assay serve creates it", settings->data_dir);
	char *parent = get_parent_path(path);
	char *staging = check_target(path, parent, backend, settings, error) ? create_staging_directory(parent, error)
									     : nullptr;
	bool ok = staging && write_backup(summary, backend, settings, path, staging, error);

	remove_file_tree(staging);
	ok = ok && sync_renames(parent, error);
	free(staging);
	free(parent);
	return ok;
}

/* Restore */

struct restore {
	struct backup_summary *summary;
	const struct store_backend *backend;
	const struct settings *settings;
	const char *archive_path;
	int directory_fd; /* holds the flock on data_dir that `serve` would take */
	char *staging;
};

static int is_child_entry(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static bool list_entries(struct entry_list *list, const char *directory, struct error *error)
{
	*list = (struct entry_list){};
	list->count = scandir(directory, &list->entries, is_child_entry, alphasort);
	return list->count >= 0 || fail(error, "cannot list %s: %s", directory, strerror(errno));
}

static void remove_child(const char *directory, const char *name)
{
	char *path = format_string("%s/%s", directory, name);

	remove_file_tree(path);
	free(path);
}

/* Removes the staging directory of a restore that was killed. */
static bool check_empty(const char *directory, struct error *error)
{
	struct entry_list list;
	bool ok = list_entries(&list, directory, error);

	for (int i = 0; ok && i < list.count; i++)
		ok = is_disposable_file(list.entries[i]->d_name) ||
		     fail(error, "the data_dir %s is not empty: it has %s; move the directory, or set another data_dir",
			  directory, list.entries[i]->d_name);
	for (int i = 0; ok && i < list.count; i++)
		if (is_staging_name(list.entries[i]->d_name))
			remove_child(directory, list.entries[i]->d_name);
	clear_entries(&list);
	return ok;
}

static bool prepare_data_directory(struct restore *restore, struct error *error)
{
	const char *directory = restore->settings->data_dir;

	if (!create_directories(directory))
		return fail(error, "cannot create the data_dir %s: %s", directory, strerror(errno));
	restore->directory_fd = open(directory, O_DIRECTORY | O_CLOEXEC);
	if (restore->directory_fd < 0 || flock(restore->directory_fd, LOCK_EX | LOCK_NB) != 0)
		return fail(error, "cannot lock the data_dir %s: %s", directory,
			    errno == EWOULDBLOCK ? "it is in use by another Assay" : strerror(errno));
	restore->staging = check_empty(directory, error) ? create_staging_directory(directory, error) : nullptr;
	return restore->staging;
}

struct checkpoint_search {
	const char *chain;
	struct chain_checkpoint checkpoint;
	struct error *error;
	bool is_read;
};

static void find_newest_block(void *context, const struct listed_block *blocks, size_t count, uint64_t,
			      const struct error *error)
{
	struct checkpoint_search *search = context;

	search->is_read = !error || fail(search->error, "%s", error->text);
	for (size_t i = 0; i < count && !search->checkpoint.height; i++)
		if (strcmp(blocks[i].block.chain, search->chain) == 0)
			search->checkpoint =
				(struct chain_checkpoint){blocks[i].block.height, .id = blocks[i].block.id};
}

/* A ledger without a checkpoint is assumed to be current, which a restored one may not be. */
static bool ensure_checkpoint(struct ledger *ledger, const char *chain, struct error *error)
{
	struct checkpoint_search search = {.chain = chain, .error = error};

	if (ledger_get_checkpoint(ledger)->height)
		return true;
	ledger_query_blocks(ledger, &(struct block_filter){.limit = RECENT_BLOCK_COUNT}, find_newest_block, &search);
	ledger_set_checkpoint(ledger, nullptr, &search.checkpoint);
	return search.is_read;
}

static bool verify_staged_ledger(const struct restore *restore, struct error *error)
{
	const struct settings *settings = restore->settings;
	struct ledger *ledger =
		open_staged_ledger(restore->summary, restore->backend, settings, restore->staging, error);
	bool ok = (ledger && ensure_checkpoint(ledger, settings->coin->name, error)) ||
		  fail(error, "cannot restore %s: %s", restore->archive_path, error->text);

	ledger_close(ledger);
	return ok;
}

static struct stat owner_status; /* nftw has no context parameter */

static int set_entry_owner(const char *path, const struct stat *, int, struct FTW *)
{
	return lchown(path, owner_status.st_uid, owner_status.st_gid);
}

/* The service's user must be able to write what root has restored into its directory. */
static bool set_staged_owner(const struct restore *restore, struct error *error)
{
	return geteuid() != 0 ||
	       (fstat(restore->directory_fd, &owner_status) == 0 &&
		nftw(restore->staging, set_entry_owner, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS) == 0) ||
	       fail(error, "cannot set the owner of the restored files: %s", strerror(errno));
}

static bool move_staged_entry(const struct restore *restore, const char *name, struct error *error)
{
	char *path = format_string("%s/%s", restore->staging, name);
	bool ok = renameat(AT_FDCWD, path, restore->directory_fd, name) == 0 ||
		  fail(error, "cannot move %s into the data_dir: %s", path, strerror(errno));

	free(path);
	return ok;
}

/* The store moves last, so that a data_dir that has it is complete. */
static bool move_staged_entries(const struct restore *restore, struct error *error)
{
	const char *directory = restore->settings->data_dir;
	struct entry_list list;
	bool ok = list_entries(&list, restore->staging, error);

	for (int is_store_pass = false; ok && is_store_pass <= true; is_store_pass++) {
		for (int i = 0; ok && i < list.count; i++)
			if (restore->backend->owns_file(list.entries[i]->d_name) == is_store_pass)
				ok = move_staged_entry(restore, list.entries[i]->d_name, error);
		ok = ok && sync_renames(directory, error);
	}
	for (int i = 0; !ok && i < list.count; i++)
		remove_child(directory, list.entries[i]->d_name);
	clear_entries(&list);
	return ok;
}

static enum archive_result extract_backup(struct restore *restore, struct error *error)
{
	if (!prepare_data_directory(restore, error))
		return ARCHIVE_FAILED;
	enum archive_result result =
		archive_read(&restore->summary->archive, restore->archive_path, restore->staging, error);

	if (result != ARCHIVE_OK)
		return result;
	if (!verify_staged_ledger(restore, error))
		return ARCHIVE_INVALID;
	return set_staged_owner(restore, error) && move_staged_entries(restore, error) ? ARCHIVE_OK : ARCHIVE_FAILED;
}

/* Returns `path` or the ancestor that create_directories would create first, or nullptr if `path` exists. */
static char *find_outermost_missing_directory(const char *path)
{
	if (access(path, F_OK) == 0 || errno != ENOENT)
		return nullptr;
	char *parent = get_parent_path(path), *ancestor = find_outermost_missing_directory(parent);

	free(parent);
	return ancestor ? ancestor : format_string("%s", path);
}

/* Removes `path` and its ancestors up to `outermost`, if they are empty. */
static void remove_empty_directories(const char *path, const char *outermost)
{
	char *parent = get_parent_path(path);

	if (rmdir(path) == 0 && strcmp(path, outermost) != 0)
		remove_empty_directories(parent, outermost);
	free(parent);
}

enum archive_result backup_restore(struct backup_summary *summary, const struct store_backend *backend,
				   const struct settings *settings, const char *path, struct error *error)
{
	/* The checksum is at the end, so a first pass keeps a damaged archive from creating any file. */
	enum archive_result result = archive_read(&summary->archive, path, nullptr, error);

	if (result != ARCHIVE_OK)
		return result;
	struct restore restore = {summary, backend, settings, path, -1, nullptr};
	char *created_directory = find_outermost_missing_directory(settings->data_dir);

	result = extract_backup(&restore, error);
	remove_file_tree(restore.staging);
	if (result != ARCHIVE_OK && created_directory)
		remove_empty_directories(settings->data_dir, created_directory);
	if (restore.directory_fd >= 0)
		close(restore.directory_fd);
	free(created_directory);
	free(restore.staging);
	return result;
}
