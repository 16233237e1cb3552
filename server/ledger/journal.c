#include "ledger/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_io.h"
#include "base/log.h"
#include "base/memory.h"

enum {
	FILE_COUNT = 2,
	FILE_MODE = 0644,
	SECTOR_SIZE = 512,
	V1_HEADER_SIZE = 12,
	FAILURE_DELETED = -1,
	FAILURE_TRUNCATED = -2,
};

static constexpr uint32_t frame_magic = 0xf2a55a9e;

static_assert(sizeof(struct frame_header) == 48, "frame_header is a stored format");

struct journal_file {
	char *path;
	int fd;             /* -1 if the file does not exist */
	bool is_writable;   /* created by journal_recycle */
	bool is_corrupt;    /* as found by journal_read */
	atomic_size_t size; /* of the complete frames */
	size_t synced_size; /* protected by the journal's lock */
	size_t garbage_end; /* the end of what failed writes have left beyond `size` */
	atomic_int failure; /* 0, the errno of a sync, or a FAILURE_ value */
};

struct journal {
	char *directory;
	struct journal_file files[FILE_COUNT];
	pthread_mutex_t lock; /* prevents replacing a file during its sync */
};

static char *format_file_path(const char *directory, size_t index)
{
	return format_string("%s/ledger.journal-%zu", directory, index);
}

bool journal_exists(const char *directory)
{
	bool exists = false;

	for (size_t i = 0; i < FILE_COUNT; i++) {
		char *path = format_file_path(directory, i);

		exists |= access(path, F_OK) == 0;
		free(path);
	}
	return exists;
}

struct journal *journal_open(const char *directory, struct error *error)
{
	struct journal *journal = allocate_array(1, sizeof *journal);
	bool opened = true;

	journal->directory = check_allocation(strdup(directory));
	pthread_mutex_init(&journal->lock, nullptr);
	for (size_t i = 0; i < FILE_COUNT; i++) {
		struct journal_file *file = &journal->files[i];

		file->path = format_file_path(directory, i);
		file->fd = open(file->path, O_RDONLY | O_CLOEXEC);
		if (file->fd < 0 && errno != ENOENT)
			opened = fail(error, "cannot open %s: %s", file->path, describe_errno(errno));
	}
	if (opened)
		return journal;
	journal_close(journal);
	return nullptr;
}

void journal_close(struct journal *journal)
{
	if (!journal)
		return;
	for (size_t i = 0; i < FILE_COUNT; i++) {
		if (journal->files[i].fd >= 0)
			close(journal->files[i].fd);
		free(journal->files[i].path);
	}
	free(journal->directory);
	free(journal);
}

/* Reading */

struct journal_damage {
	size_t repaired_count, skipped_size;
};

static bool read_contents(int fd, struct bytes *contents)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return false;
	size_t size = (size_t)status.st_size;
	ssize_t read_size = 1;

	bytes_extend(contents, size + 1);
	for (contents->size = 0; contents->size < size && read_size; contents->size += (size_t)read_size) {
		read_size = pread(fd, contents->data + contents->size, size - contents->size, (off_t)contents->size);
		if (read_size < 0)
			return false;
	}
	return true;
}

/* A sector that was allocated but not written reads as zeros. `offset` is where the invalid tail starts. */
static bool has_zero_sector(const struct bytes *contents, size_t offset)
{
	static const uint8_t zeros[SECTOR_SIZE];

	for (size_t length; offset < contents->size; offset += length) {
		length = SECTOR_SIZE - offset % SECTOR_SIZE;
		length = length < contents->size - offset ? length : contents->size - offset;
		if (memcmp(contents->data + offset, zeros, length) == 0)
			return true;
	}
	return false;
}

/* Version 1 has a 32-bit payload size, and a Fletcher checksum over 64-bit words that is seeded with the generation. */
static size_t get_v1_payload_size(const struct bytes *contents, size_t offset, uint64_t generation)
{
	if (contents->size - offset < V1_HEADER_SIZE)
		return 0;
	const uint8_t *header = contents->data + offset, *payload = header + V1_HEADER_SIZE;
	size_t size = load_le32(header), index = 0;
	uint64_t sum = generation, sum_of_sums = size, word;

	if (size > contents->size - offset - V1_HEADER_SIZE)
		return 0;
	for (; index + sizeof word <= size; index += sizeof word) {
		memcpy(&word, payload + index, sizeof word);
		sum_of_sums += sum += word;
	}
	for (; index < size; index++)
		sum_of_sums += sum += payload[index];
	memcpy(&word, header + sizeof(uint32_t), sizeof word);
	return word == sum_of_sums * 0x9e3779b97f4a7c15 + sum ? size : 0;
}

/* Each frame of version 1 depends on all earlier ones, so nothing after an invalid frame can be used. */
static struct journal_damage parse_v1_frames(struct generation *generation, const struct bytes *contents)
{
	size_t offset = 0;

	for (size_t size; (size = get_v1_payload_size(contents, offset, generation->number));
	     offset += V1_HEADER_SIZE + size) {
		struct frame_header header = {.size = (uint32_t)(sizeof header + size)};

		bytes_append(&generation->frames, &header, sizeof header);
		bytes_append(&generation->frames, contents->data + offset + V1_HEADER_SIZE, size);
	}
	size_t tail_size = contents->size - offset;
	bool is_torn = tail_size < V1_HEADER_SIZE || has_zero_sector(contents, offset) ||
		       load_le32(contents->data + offset) > tail_size - V1_HEADER_SIZE;

	return (struct journal_damage){.skipped_size = is_torn ? 0 : tail_size};
}

static void set_frame_checksum(uint8_t *frame, size_t size)
{
	struct checksum checksum = checksum_compute(frame + sizeof checksum, size - sizeof checksum);

	memcpy(frame, &checksum, sizeof checksum);
}

static enum checksum_result verify_frame(uint8_t *frame, size_t size, size_t available_size)
{
	struct checksum expected;

	if (size < sizeof(struct frame_header) || size > available_size)
		return CHECKSUM_INVALID;
	memcpy(&expected, frame, sizeof expected);
	enum checksum_result result = checksum_verify(frame + sizeof expected, size - sizeof expected, &expected);

	if (result == CHECKSUM_REPAIRED)
		set_frame_checksum(frame, size);
	return result;
}

/* Returns the distance to the next header, or `available_size` if there is none. */
static size_t find_next_frame(const uint8_t *frame, size_t available_size)
{
	constexpr size_t magic_offset = offsetof(struct frame_header, magic);
	const uint8_t *magic = memmem(frame + magic_offset + 1, available_size - magic_offset - 1,
				      &(uint32_t){frame_magic}, sizeof frame_magic);

	return magic ? (size_t)(magic - magic_offset - frame) : available_size;
}

static void keep_frame(struct generation *generation, const uint8_t *frame)
{
	struct frame_header header;

	memcpy(&header, frame, sizeof header);
	if (!generation->frames.size && header.generation > generation->number)
		generation->number = header.generation;
	if (header.generation == generation->number)
		bytes_append(&generation->frames, frame, header.size);
}

static struct journal_damage parse_frames(struct generation *generation, struct bytes *contents)
{
	struct journal_damage damage = {};
	struct frame_header header;

	for (size_t offset = 0, size; contents->size - offset >= sizeof header; offset += size) {
		uint8_t *frame = contents->data + offset;
		size_t available_size = contents->size - offset;

		memcpy(&header, frame, sizeof header);
		size = header.size;
		enum checksum_result result = verify_frame(frame, size, available_size);

		if (result == CHECKSUM_INVALID) { /* the damage may be in header.size */
			size = find_next_frame(frame, available_size);
			result = verify_frame(frame, size, available_size);
		}
		bool is_cut_short = header.magic == frame_magic && header.size > available_size;

		damage.repaired_count += result == CHECKSUM_REPAIRED;
		if (result != CHECKSUM_INVALID)
			keep_frame(generation, frame);
		else if (size < available_size || !(is_cut_short || has_zero_sector(contents, offset)))
			damage.skipped_size += size;
	}
	return damage;
}

bool journal_read(struct journal *journal, struct generation *generation, struct error *error)
{
	struct journal_file *file = &journal->files[generation->number % FILE_COUNT];
	struct journal_damage damage = {};
	struct bytes contents = {};

	if (file->fd < 0)
		return true;
	bool ok = read_contents(file->fd, &contents) ||
		  fail(error, "cannot read %s: %s", file->path, describe_errno(errno));

	if (ok && get_v1_payload_size(&contents, 0, generation->number))
		damage = parse_v1_frames(generation, &contents);
	else if (ok && !get_v1_payload_size(&contents, 0, generation->number - FILE_COUNT))
		damage = parse_frames(generation, &contents);
	bytes_clear(&contents);
	generation->is_incomplete = damage.skipped_size;
	file->is_corrupt = damage.skipped_size || damage.repaired_count;
	if (file->is_corrupt)
		log_error("%s is corrupt: frames repaired: %zu; unreadable bytes skipped: %zu; check the disk",
			  file->path, damage.repaired_count, damage.skipped_size);
	return ok;
}

/* Writing */

/* `fd` is an empty file, or -1. */
static void set_descriptor(struct journal *journal, struct journal_file *file, int fd)
{
	pthread_mutex_lock(&journal->lock);
	int old_fd = file->fd;

	file->fd = fd;
	file->is_writable = fd >= 0;
	file->size = file->synced_size = file->garbage_end = 0;
	file->failure = 0;
	pthread_mutex_unlock(&journal->lock);
	if (old_fd >= 0)
		close(old_fd);
}

static bool preserve_file(struct journal_file *file, struct error *error)
{
	char *preserved_path = format_damaged_path(file->path);
	bool renamed = rename(file->path, preserved_path) == 0 ||
		       fail(error, "cannot rename %s: %s", file->path, describe_errno(errno));

	if (renamed)
		log_warning("the corrupt journal is preserved as %s", preserved_path);
	file->is_corrupt = !renamed;
	free(preserved_path);
	return renamed;
}

bool journal_recycle(struct journal *journal, uint64_t number, struct error *error)
{
	struct journal_file *file = &journal->files[number % FILE_COUNT];

	if (file->is_corrupt && !preserve_file(file, error))
		return false;
	set_descriptor(journal, file, -1);
	int fd = unlink(file->path) == 0 || errno == ENOENT
			 ? open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE)
			 : -1;
	bool created = (fd >= 0 && sync_directory(journal->directory)) ||
		       fail(error, "cannot create %s: %s", file->path, describe_errno(errno));

	set_descriptor(journal, file, fd);
	return created;
}

bool journal_write(struct journal *journal, struct generation *generation, struct bytes *frame, uint64_t next_share,
		   struct error *error)
{
	struct journal_file *file = &journal->files[generation->number % FILE_COUNT];
	size_t size = frame->size, offset = generation->frames.size;
	struct frame_header header = {{}, frame_magic, (uint32_t)size, generation->number, next_share};

	memcpy(frame->data, &header, sizeof header);
	set_frame_checksum(frame->data, size);
	/* Zeros replace the remainder of a failed write, which a reader would report as corruption. */
	if (file->garbage_end > offset + size) {
		size_t padding_size = file->garbage_end - offset - size;

		memset(bytes_extend(frame, padding_size), 0, padding_size);
	}
	for (size_t total_written = 0; total_written < size;) {
		ssize_t written = pwrite(file->fd, frame->data + total_written, frame->size - total_written,
					 (off_t)(offset + total_written));

		if (written < 0) {
			if (file->garbage_end < offset + total_written)
				file->garbage_end = offset + total_written;
			return fail(error, "%s", describe_errno(errno));
		}
		total_written += (size_t)written;
	}
	file->garbage_end = 0;
	bytes_append(&generation->frames, frame->data, size);
	atomic_store_explicit(&file->size, offset + size, memory_order_release);
	return true;
}

/* Returns a value for journal_file.failure. */
static int sync_file(struct journal_file *file)
{
	size_t size = file->size;
	struct stat opened, named;
	struct frame_header header = {};

	if (size > file->synced_size && fdatasync(file->fd) != 0)
		return errno;
	file->synced_size = size;
	if (fstat(file->fd, &opened) != 0 || stat(file->path, &named) != 0)
		return errno == ENOENT ? FAILURE_DELETED : errno;
	if (opened.st_dev != named.st_dev || opened.st_ino != named.st_ino)
		return FAILURE_DELETED;
	if (size && pread(file->fd, &header, sizeof header, 0) < 0)
		return errno;
	/* A write after a truncation restores the size, and leaves a hole. */
	return (size_t)opened.st_size < size || (size && !header.magic) ? FAILURE_TRUNCATED : 0;
}

void journal_sync(struct journal *journal)
{
	struct error error;

	pthread_mutex_lock(&journal->lock);
	for (size_t i = 0; i < FILE_COUNT; i++) {
		struct journal_file *file = &journal->files[i];

		if (!file->is_writable || file->failure)
			continue;
		file->failure = sync_file(file);
		if (!journal_check(journal, i, &error))
			log_error("%s; its shares will be stored from memory", error.text);
	}
	pthread_mutex_unlock(&journal->lock);
}

bool journal_check(const struct journal *journal, uint64_t number, struct error *error)
{
	const struct journal_file *file = &journal->files[number % FILE_COUNT];
	int failure = file->failure;

	if (failure < 0)
		return fail(error, "%s was %s while in use", file->path,
			    failure == FAILURE_DELETED ? "deleted" : "truncated");
	return !failure || fail(error, "cannot sync %s: %s", file->path, describe_errno(failure));
}

bool journal_rewrite(struct journal *journal, const struct generation *generation, struct error *error)
{
	struct journal_file *file = &journal->files[generation->number % FILE_COUNT];

	if (!file->failure)
		return true;
	char *temporary_path = format_string("%s.new", file->path);
	bool written = (create_directories(journal->directory) &&
			file_replace(file->path, temporary_path, generation->frames.data, generation->frames.size,
				     FILE_MODE)) ||
		       fail(error, "cannot rewrite %s: %s", file->path, describe_errno(errno));

	if (written)
		set_descriptor(journal, file, -1);
	free(temporary_path);
	return written;
}
