#include "ledger/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <libgen.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_io.h"
#include "base/memory.h"

#define SIGNATURE "Assay backup "
#define FIRST_LINE SIGNATURE "1\n"

enum { BUFFER_SIZE = 65536 };

struct entry_header {
	uint32_t path_size, mode;
	uint64_t file_size;
};

static_assert(sizeof(struct entry_header) == 16 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "it is stored as it is");

struct archive_stream {
	const char *path;
	int fd;
	EVP_MD_CTX *checksum; /* of the bytes so far; nullptr for a file that is not an archive */
	uint64_t offset;
	bool is_invalid; /* the failure is in the content, and not an I/O error */
};

static volatile sig_atomic_t is_interrupted;

void archive_interrupt(void)
{
	is_interrupted = true;
}

/* Streams */

static bool open_stream(struct archive_stream *stream, const char *path, int flags, mode_t mode, struct error *error)
{
	*stream = (struct archive_stream){.path = path, .fd = open(path, flags | O_CLOEXEC, mode)};
	return stream->fd >= 0 || fail(error, "cannot open %s: %s", path, strerror(errno));
}

static void close_stream(struct archive_stream *stream)
{
	if (stream->fd >= 0)
		close(stream->fd);
	EVP_MD_CTX_free(stream->checksum);
}

static bool start_checksum(struct archive_stream *stream, struct error *error)
{
	stream->checksum = check_allocation(EVP_MD_CTX_new());
	return EVP_DigestInit(stream->checksum, EVP_sha256()) || fail(error, "OpenSSL has no SHA-256");
}

static void finish_checksum(struct archive_stream *stream, uint8_t checksum[SHA256_DIGEST_LENGTH])
{
	EVP_DigestFinal(stream->checksum, checksum, nullptr);
	EVP_MD_CTX_free(stream->checksum);
	stream->checksum = nullptr;
}

static void advance_stream(struct archive_stream *stream, const void *data, size_t size)
{
	if (stream->checksum)
		EVP_DigestUpdate(stream->checksum, data, size);
	stream->offset += size;
}

static bool reject_stream(struct archive_stream *stream, const char *reason, struct error *error)
{
	stream->is_invalid = true;
	return fail(error, "%s %s", stream->path, reason);
}

static bool read_stream(struct archive_stream *stream, void *data, size_t size, struct error *error)
{
	for (size_t offset = 0; offset < size;) {
		ssize_t read_size = TEMP_FAILURE_RETRY(read(stream->fd, (char *)data + offset, size - offset));

		if (read_size < 0)
			return fail(error, "cannot read %s: %s", stream->path, strerror(errno));
		if (!read_size)
			return reject_stream(stream, stream->offset + offset ? "is truncated or damaged" : "is empty",
					     error);
		offset += (size_t)read_size;
	}
	advance_stream(stream, data, size);
	return true;
}

static bool write_stream(struct archive_stream *stream, const void *data, size_t size, struct error *error)
{
	advance_stream(stream, data, size);
	return file_write_all(stream->fd, data, size) ||
	       fail(error, "cannot write %s: %s", stream->path, strerror(errno));
}

/* Also evicts the file from the page cache, so that a verification reads what the disk holds. */
static bool sync_stream(struct archive_stream *stream, struct error *error)
{
	if (fsync(stream->fd) != 0)
		return fail(error, "cannot sync %s: %s", stream->path, strerror(errno));
	posix_fadvise(stream->fd, 0, 0, POSIX_FADV_DONTNEED);
	return true;
}

/* Discards the bytes if `target` is nullptr. */
static bool copy_stream(struct archive_stream *target, struct archive_stream *source, uint64_t size,
			struct error *error)
{
	uint8_t buffer[BUFFER_SIZE];

	for (size_t chunk_size; size; size -= chunk_size) {
		chunk_size = size < sizeof buffer ? size : sizeof buffer;
		if (is_interrupted)
			return fail(error, "interrupted by a signal");
		if (!read_stream(source, buffer, chunk_size, error) ||
		    (target && !write_stream(target, buffer, chunk_size, error)))
			return false;
	}
	return true;
}

/* Files */

static bool create_file(const char *directory, const char *name, const struct entry_header *header,
			struct archive_stream *source, struct error *error)
{
	char *path = format_string("%s/%s", directory, name), *path_copy = format_string("%s", path);
	const char *parent = dirname(path_copy);
	struct archive_stream file = {.fd = -1};
	bool ok = (create_directories(parent) || fail(error, "cannot create %s: %s", parent, strerror(errno))) &&
		  open_stream(&file, path, O_WRONLY | O_CREAT | O_EXCL, (header->mode & ACCESSPERMS) | 0600, error) &&
		  copy_stream(&file, source, header->file_size, error) && sync_stream(&file, error) &&
		  (sync_directory(parent) || fail(error, "cannot sync %s: %s", parent, strerror(errno)));

	close_stream(&file);
	free(path_copy);
	free(path);
	return ok;
}

typedef bool file_visitor_fn(void *context, const char *name, const struct entry_header *header,
			     struct archive_stream *file, struct error *error);

static bool visit_file(const char *path, const char *name, file_visitor_fn *visit, void *context, struct error *error)
{
	struct archive_stream file;
	struct stat status;

	if (!open_stream(&file, path, O_RDONLY, 0, error))
		return errno == ENOENT;
	bool ok = (fstat(file.fd, &status) == 0 || fail(error, "cannot read %s: %s", path, strerror(errno))) &&
		  visit(context, name,
			&(struct entry_header){(uint32_t)strlen(name), status.st_mode & ACCESSPERMS,
					       (uint64_t)status.st_size},
			&file, error);

	close_stream(&file);
	return ok;
}

static bool visit_file_tree(const char *root, const struct file_filter *filter, file_visitor_fn *visit, void *context,
			    struct error *error)
{
	char *root_path = format_string("%s/.", root); /* fts treats a trailing slash in `root` specially */
	FTS *tree = check_allocation(fts_open((char *[]){root_path, nullptr}, FTS_LOGICAL, nullptr));
	bool ok = true;
	FTSENT *entry;

	while (ok && (entry = fts_read(tree))) {
		const char *name = entry->fts_level ? entry->fts_path + strlen(root_path) + 1 : "";

		if (*name && filter->is_excluded(filter->context, entry->fts_path, name))
			fts_set(tree, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_F)
			ok = visit_file(entry->fts_path, name, visit, context, error);
		else if (entry->fts_errno && entry->fts_errno != ENOENT)
			ok = fail(error, "cannot read %s/%s: %s", root, name, strerror(entry->fts_errno));
	}
	if (ok && errno) /* fts_read clears errno at the end of the tree */
		ok = fail(error, "cannot list %s: %s", root, strerror(errno));
	fts_close(tree);
	free(root_path);
	return ok;
}

static bool copy_file(void *directory, const char *name, const struct entry_header *header, struct archive_stream *file,
		      struct error *error)
{
	return create_file(directory, name, header, file, error);
}

bool copy_file_tree(const char *target, const char *source, const struct file_filter *filter, struct error *error)
{
	return visit_file_tree(source, filter, copy_file, (void *)target, error);
}

bool copy_open_file(const char *target, const char *name, int fd, const char *path, uint64_t size, struct error *error)
{
	return create_file(target, name, &(struct entry_header){.file_size = size},
			   &(struct archive_stream){.path = path, .fd = fd}, error);
}

/* Writing */

static bool write_entry(void *archive, const char *name, const struct entry_header *header, struct archive_stream *file,
			struct error *error)
{
	return write_stream(archive, header, sizeof *header, error) &&
	       write_stream(archive, name, header->path_size, error) &&
	       copy_stream(archive, file, header->file_size, error);
}

static bool write_trailer(struct archive_stream *archive, struct error *error)
{
	uint8_t checksum[SHA256_DIGEST_LENGTH];

	if (!write_stream(archive, &(struct entry_header){}, sizeof(struct entry_header), error))
		return false;
	finish_checksum(archive, checksum);
	return write_stream(archive, checksum, sizeof checksum, error);
}

bool archive_write(const char *path, const char *directory, const struct file_filter *filter, struct error *error)
{
	struct archive_stream archive;
	bool ok = open_stream(&archive, path, O_WRONLY | O_CREAT | O_EXCL, 0600, error) &&
		  start_checksum(&archive, error) && write_stream(&archive, FIRST_LINE, strlen(FIRST_LINE), error) &&
		  visit_file_tree(directory, filter, write_entry, &archive, error) && write_trailer(&archive, error) &&
		  sync_stream(&archive, error);

	close_stream(&archive);
	return ok;
}

/* Reading */

static bool read_signature(struct archive_stream *archive, struct error *error)
{
	char signature[sizeof SIGNATURE - 1];

	return read_stream(archive, signature, sizeof signature, error) &&
	       (memcmp(signature, SIGNATURE, sizeof signature) == 0 ||
		reject_stream(archive, "is not a file that assay backup wrote", error));
}

static bool read_version(struct archive_stream *archive, struct error *error)
{
	char version[sizeof FIRST_LINE - sizeof SIGNATURE];

	return read_stream(archive, version, sizeof version, error) &&
	       (memcmp(version, &FIRST_LINE[strlen(SIGNATURE)], sizeof version) == 0 ||
		reject_stream(archive, "is damaged or from a newer Assay: its format version is not 1", error));
}

/* Whether `name` stays inside the directory that it is appended to. */
static bool is_contained_path(const char *name)
{
	char *delimited = format_string("/%s/", name);
	bool is_contained = !strstr(delimited, "//") && !strstr(delimited, "/./") && !strstr(delimited, "/../");

	free(delimited);
	return is_contained;
}

static bool read_entry(struct archive_stream *archive, const struct entry_header *header, const char *directory,
		       struct error *error)
{
	char name[PATH_MAX] = "";

	if (header->path_size < sizeof name && !read_stream(archive, name, header->path_size, error))
		return false;
	if (strlen(name) != header->path_size || !is_contained_path(name))
		return reject_stream(archive, "is damaged: an entry's path is invalid or outside data_dir", error);
	return directory ? create_file(directory, name, header, archive, error)
			 : copy_stream(nullptr, archive, header->file_size, error);
}

static bool read_trailer(struct archive_stream *archive, struct error *error)
{
	uint8_t actual[SHA256_DIGEST_LENGTH], expected[SHA256_DIGEST_LENGTH];

	finish_checksum(archive, actual);
	if (!read_stream(archive, expected, sizeof expected, error))
		return false;
	if (memcmp(actual, expected, sizeof actual) != 0)
		return reject_stream(archive, "is damaged: its SHA-256 does not match its content", error);
	return read(archive->fd, actual, 1) <= 0 || reject_stream(archive, "is damaged: data follows its end", error);
}

enum archive_result archive_read(struct archive_totals *totals, const char *path, const char *directory,
				 struct error *error)
{
	struct archive_stream archive;
	struct entry_header header;
	bool ok = open_stream(&archive, path, O_RDONLY, 0, error) && start_checksum(&archive, error) &&
		  read_signature(&archive, error) && read_version(&archive, error);

	*totals = (struct archive_totals){};
	for (; ok; totals->file_count++) {
		ok = read_stream(&archive, &header, sizeof header, error);
		if (!ok || !header.path_size)
			break;
		ok = read_entry(&archive, &header, directory, error);
	}
	ok = ok && read_trailer(&archive, error);
	totals->size = archive.offset;
	close_stream(&archive);
	return ok ? ARCHIVE_OK : archive.is_invalid ? ARCHIVE_INVALID : ARCHIVE_FAILED;
}

bool is_archive_file(const char *path)
{
	struct archive_stream file;
	struct error error;
	bool is_archive = open_stream(&file, path, O_RDONLY | O_NONBLOCK, 0, &error) && read_signature(&file, &error);

	close_stream(&file);
	return is_archive;
}
