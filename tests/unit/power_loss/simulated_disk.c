#include "simulated_disk.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/file_io.h"
#include "base/memory.h"

enum { SECTOR_SIZE = 512, NAMES_MAX = 32, FILES_MAX = 128, DESCRIPTORS_MAX = 256, NAME_SIZE = 64 };

struct disk_write {
	size_t offset;
	struct bytes data; /* empty for a truncation to `offset` */
};

struct disk_file {
	struct bytes durable;
	struct disk_write *pending;
	size_t pending_count, pending_capacity;
};

/* The file, or nullptr, for each of disk.names. */
struct disk_directory {
	struct disk_file *files[NAMES_MAX];
};

/* Atomically points `name` at `file`, and removes `old_name` unless it is NAMES_MAX. */
struct disk_link {
	size_t name, old_name;
	struct disk_file *file;
};

struct disk_image {
	char names[NAMES_MAX][NAME_SIZE]; /* empty if the file does not exist */
	struct bytes contents[NAMES_MAX];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct simulated_disk {
	struct disk_options options;
	size_t call_count;
	char names[NAMES_MAX][NAME_SIZE];
	struct disk_file files[FILES_MAX], directory_file, *open_files[DESCRIPTORS_MAX];
	size_t file_count;
	struct disk_directory cached, durable;
	struct disk_link links[FILES_MAX];
	size_t link_count;
} disk;

/* Returns NAMES_MAX for a path that is not simulated. SQLite maps its -shm file, and rebuilds it after a crash. */
static size_t find_name(const char *path)
{
	size_t length = disk.options.directory ? strlen(disk.options.directory) : 0, index = 0;

	if (!length || strncmp(path, disk.options.directory, length) != 0 || path[length] != '/' ||
	    strstr(path, "-shm"))
		return NAMES_MAX;
	while (*disk.names[index] && strcmp(disk.names[index], path + length + 1) != 0)
		index++;
	assert(index + 1 < NAMES_MAX);
	snprintf(disk.names[index], NAME_SIZE, "%s", path + length + 1);
	return index;
}

static void apply_write(struct bytes *contents, size_t offset, const uint8_t *data, size_t size)
{
	size_t gap_size = offset + size > contents->size ? offset + size - contents->size : 0;

	if (gap_size)
		memset(bytes_extend(contents, gap_size), 0, gap_size);
	assert(!size || contents->data);
	if (size)
		memcpy(contents->data + offset, data, size);
	else
		contents->size = offset;
}

static void apply_link(struct disk_directory *directory, const struct disk_link *link)
{
	directory->files[link->name] = link->file;
	if (link->old_name < NAMES_MAX)
		directory->files[link->old_name] = nullptr;
}

static void record_link(struct disk_link link)
{
	assert(disk.link_count < FILES_MAX);
	apply_link(&disk.cached, &link);
	disk.links[disk.link_count++] = link;
}

static void record_write(struct disk_file *file, off_t offset, const void *data, size_t size)
{
	RESERVE_ARRAY(file->pending, file->pending_capacity, file->pending_count + 1);
	struct disk_write *write = &file->pending[file->pending_count++];

	*write = (struct disk_write){.offset = (size_t)offset};
	if (size)
		bytes_append(&write->data, data, size);
}

static void flush_file(struct disk_file *file, bool is_stored)
{
	for (struct disk_write *write = file->pending; file->pending_count; file->pending_count--, write++) {
		if (is_stored)
			apply_write(&file->durable, write->offset, write->data.data, write->data.size);
		bytes_clear(&write->data);
	}
}

static struct disk_file *create_file(size_t name)
{
	assert(disk.file_count < FILES_MAX);
	record_link((struct disk_link){name, NAMES_MAX, &disk.files[disk.file_count++]});
	return disk.cached.files[name];
}

/* Requires the lock. Returns false, with errno set, if this call is to fail. */
static bool admit_call(enum disk_call_kind kind)
{
	if (kind != disk.options.kind)
		return true;
	int saved_errno = errno;

	disk.call_count++;
	if (disk.options.observe)
		disk.options.observe(disk.options.context, disk.call_count);
	errno = disk.call_count == disk.options.failing_call ? EIO : saved_errno;
	return disk.call_count != disk.options.failing_call;
}

/* Takes the lock. */
static struct disk_file *lock_file(int fd)
{
	pthread_mutex_lock(&lock);
	return fd >= 0 && fd < DESCRIPTORS_MAX ? disk.open_files[fd] : nullptr;
}

static long unlock_and_return(long result)
{
	pthread_mutex_unlock(&lock);
	return result;
}

/* The C library's functions. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int open(const char *path, int flags, ...)
{
	va_list arguments;

	va_start(arguments, flags);
	mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;

	va_end(arguments);
	pthread_mutex_lock(&lock);
	size_t name = find_name(path);
	bool is_creating = name < NAMES_MAX && flags & O_CREAT && !disk.cached.files[name];
	long fd = !is_creating || admit_call(DISK_CHANGE) ? syscall(SYS_openat, AT_FDCWD, path, flags, mode) : -1;

	if (fd >= 0 && name < NAMES_MAX)
		disk.open_files[fd] = is_creating ? create_file(name) : disk.cached.files[name];
	else if (fd >= 0 && disk.options.directory && strcmp(path, disk.options.directory) == 0)
		disk.open_files[fd] = &disk.directory_file;
	if (fd >= 0 && name < NAMES_MAX && flags & O_TRUNC)
		record_write(disk.open_files[fd], 0, nullptr, 0);
	return (int)unlock_and_return(fd);
}

int close(int fd)
{
	if (lock_file(fd))
		disk.open_files[fd] = nullptr;
	return (int)unlock_and_return(syscall(SYS_close, fd));
}

ssize_t pread(int fd, void *data, size_t size, off_t offset)
{
	return unlock_and_return(!lock_file(fd) || admit_call(DISK_READ) ? syscall(SYS_pread64, fd, data, size, offset)
									 : -1);
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
	struct disk_file *file = lock_file(fd);
	bool is_failing = file && !admit_call(DISK_CHANGE);

	if (file && size && !is_failing)
		record_write(file, offset, data, size);
	return unlock_and_return(is_failing ? -1 : syscall(SYS_pwrite64, fd, data, size, offset));
}

ssize_t write(int fd, const void *data, size_t size)
{
	if (!unlock_and_return(lock_file(fd) != nullptr))
		return syscall(SYS_write, fd, data, size);
	ssize_t written = pwrite(fd, data, size, lseek(fd, 0, SEEK_CUR));

	if (written > 0)
		lseek(fd, written, SEEK_CUR);
	return written;
}

int ftruncate(int fd, off_t size)
{
	struct disk_file *file = lock_file(fd);

	if (file && !admit_call(DISK_CHANGE))
		return (int)unlock_and_return(-1);
	if (file)
		record_write(file, size, nullptr, 0);
	return (int)unlock_and_return(syscall(SYS_ftruncate, fd, size));
}

int fsync(int fd)
{
	struct disk_file *file = lock_file(fd);
	bool is_stored = !file || admit_call(DISK_CHANGE);

	if (file == &disk.directory_file && is_stored) {
		disk.durable = disk.cached;
		disk.link_count = 0;
	} else if (file) {
		flush_file(file, is_stored);
	}
	return (int)unlock_and_return(is_stored ? 0 : -1);
}

int unlink(const char *path)
{
	pthread_mutex_lock(&lock);
	size_t name = find_name(path);
	long status = name == NAMES_MAX || admit_call(DISK_CHANGE) ? syscall(SYS_unlinkat, AT_FDCWD, path, 0) : -1;

	if (status == 0 && name < NAMES_MAX)
		record_link((struct disk_link){name, NAMES_MAX, nullptr});
	return (int)unlock_and_return(status);
}

static int add_name(const char *old_path, const char *path, bool is_rename)
{
	pthread_mutex_lock(&lock);
	size_t old_name = find_name(old_path), name = find_name(path);
	long status = name == NAMES_MAX || admit_call(DISK_CHANGE)
			      ? syscall(is_rename ? SYS_renameat2 : SYS_linkat, AT_FDCWD, old_path, AT_FDCWD, path, 0)
			      : -1;

	if (status == 0 && name < NAMES_MAX)
		record_link((struct disk_link){name, is_rename ? old_name : NAMES_MAX, disk.cached.files[old_name]});
	return (int)unlock_and_return(status);
}

int rename(const char *old_path, const char *path)
{
	return add_name(old_path, path, true);
}

int link(const char *old_path, const char *path)
{
	return add_name(old_path, path, false);
}

[[gnu::alias("open")]] int open64(const char *path, int flags, ...);
[[gnu::alias("pread")]] ssize_t pread64(int fd, void *data, size_t size, off_t offset);
[[gnu::alias("pwrite")]] ssize_t pwrite64(int fd, const void *data, size_t size, off_t offset);
[[gnu::alias("ftruncate")]] int ftruncate64(int fd, off_t size);
[[gnu::alias("fsync")]] int fdatasync(int fd);

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void load_file(const char *path)
{
	size_t name = find_name(path);
	struct stat status;
	FILE *file = name < NAMES_MAX ? fopen(path, "re") : nullptr;

	if (!file)
		return;
	struct bytes *contents = &create_file(name)->durable;

	if (fstat(fileno(file), &status) == 0 && status.st_size)
		contents->size = fread(bytes_extend(contents, (size_t)status.st_size), 1, (size_t)status.st_size, file);
	fclose(file);
}

static void remove_file(const char *path)
{
	unlink(path);
}

static void visit_files(const char *directory, void (*visit)(const char *path))
{
	DIR *stream = check_allocation(opendir(directory));
	char path[PATH_MAX];

	for (struct dirent *entry; (entry = readdir(stream));) {
		snprintf(path, sizeof path, "%s/%s", directory, entry->d_name);
		if (entry->d_type == DT_REG)
			visit(path);
	}
	closedir(stream);
}

void disk_start(const struct disk_options *options)
{
	disk.options = *options;
	visit_files(options->directory, load_file);
	disk.durable = disk.cached;
	disk.link_count = 0;
}

size_t disk_stop(void)
{
	size_t call_count = disk.call_count;

	for (size_t i = 0; i < disk.file_count; i++) {
		flush_file(&disk.files[i], false);
		free(disk.files[i].pending);
		bytes_clear(&disk.files[i].durable);
	}
	disk = (struct simulated_disk){};
	return call_count;
}

/* Returns true with a probability of `quarters` / 4. */
static bool does_survive(unsigned short state[3], unsigned quarters)
{
	return nrand48(state) >> 29 < quarters;
}

static struct bytes capture_file(const struct disk_file *file, unsigned short state[3])
{
	unsigned quarters = (unsigned)(nrand48(state) % 5);
	bool is_torn = does_survive(state, 2); /* otherwise a write survives whole or not at all */
	struct bytes contents = {};

	if (file->durable.size)
		bytes_append(&contents, file->durable.data, file->durable.size);
	for (size_t i = 0; i < file->pending_count; i++) {
		const struct disk_write *write = &file->pending[i];
		bool survives = does_survive(state, quarters);

		if (!write->data.size && survives)
			apply_write(&contents, write->offset, nullptr, 0);
		for (size_t index = 0, size; index < write->data.size; index += size) {
			size = SECTOR_SIZE - (write->offset + index) % SECTOR_SIZE;
			size = size < write->data.size - index ? size : write->data.size - index;
			if (is_torn ? does_survive(state, quarters) : survives)
				apply_write(&contents, write->offset + index, write->data.data + index, size);
		}
	}
	return contents;
}

struct disk_image *disk_capture_image(uint64_t seed)
{
	struct disk_image *image = allocate_array(1, sizeof *image);
	struct disk_directory directory = disk.durable;
	unsigned short state[3];

	memcpy(state, &seed, sizeof state);
	for (size_t i = 0; i < disk.link_count; i++)
		if (does_survive(state, 2))
			apply_link(&directory, &disk.links[i]);
	for (size_t name = 0; name < NAMES_MAX; name++) {
		if (directory.files[name]) {
			memcpy(image->names[name], disk.names[name], NAME_SIZE);
			image->contents[name] = capture_file(directory.files[name], state);
		}
	}
	return image;
}

void disk_restore_image(struct disk_image *image, const char *directory)
{
	visit_files(directory, remove_file);
	for (size_t name = 0; name < NAMES_MAX; name++) {
		char *path = format_string("%s/%s", directory, image->names[name]);

		if (*image->names[name] &&
		    !file_replace(path, nullptr, image->contents[name].data, image->contents[name].size, 0644))
			abort();
		bytes_clear(&image->contents[name]);
		free(path);
	}
	free(image);
}
