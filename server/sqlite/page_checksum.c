#include "sqlite/page_checksum.h"

#include <string.h>

#include "base/memory.h"
#include "base/types.h"
#include "ledger/checksum.h"

enum {
	PAGE_BYTES = 8192,
	HEADER_PAGE_SIZE_OFFSET = 16,
	HEADER_RESERVED_SIZE_OFFSET = 20,
};

struct checked_page {
	uint8_t contents[PAGE_BYTES - sizeof(struct checksum)];
	struct checksum checksum;
};

static struct page_checksums *get_checksums(const sqlite3_file *file)
{
	return CONTAINER_OF(file->pMethods, struct page_checksums, methods);
}

/* SQLite reads whole pages, and parts of the first one. It gets zeros in place of the checksum, so that the pages of
 * the write-ahead log, which another program may checkpoint, carry no outdated one. */
static int read_page(sqlite3_file *file, void *buffer, int size, sqlite3_int64 offset)
{
	struct page_checksums *checksums = get_checksums(file);
	sqlite3_int64 page_offset = offset % PAGE_BYTES;
	struct checked_page page;

	if (page_offset + size > PAGE_BYTES)
		return checksums->base_methods->xRead(file, buffer, size, offset);
	int code = checksums->base_methods->xRead(file, &page, sizeof page, offset - page_offset);

	if (code == SQLITE_OK)
		checksums->repair_count +=
			checksum_verify(page.contents, sizeof page.contents, &page.checksum) == CHECKSUM_REPAIRED;
	else if (code != SQLITE_IOERR_SHORT_READ)
		return code;
	page.checksum = (struct checksum){};
	memcpy(buffer, (uint8_t *)&page + page_offset, (size_t)size);
	return code;
}

static int write_page(sqlite3_file *file, const void *buffer, int size, sqlite3_int64 offset)
{
	struct checked_page page;

	if (size == sizeof page) {
		memcpy(page.contents, buffer, sizeof page.contents);
		page.checksum = checksum_compute(page.contents, sizeof page.contents);
		buffer = &page;
	}
	return get_checksums(file)->base_methods->xWrite(file, buffer, size, offset);
}

int page_checksums_fill(sqlite3 *handle)
{
	sqlite3_int64 size = 0;
	uint8_t page[PAGE_BYTES];
	sqlite3_file *file;

	sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	int code = file->pMethods->xFileSize(file, &size);

	for (sqlite3_int64 offset = 0; code == SQLITE_OK && offset < size; offset += PAGE_BYTES)
		if ((code = read_page(file, page, sizeof page, offset)) == SQLITE_OK)
			code = write_page(file, page, sizeof page, offset);
	return code;
}

int page_checksums_attach(struct page_checksums *checksums, sqlite3 *handle, bool is_new)
{
	uint8_t header[HEADER_RESERVED_SIZE_OFFSET + 1] = {};
	sqlite3_file *file;
	int code;

	sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	if (!file->pMethods) /* a temporary database */
		return SQLITE_OK;
	*checksums = (struct page_checksums){.methods = *file->pMethods, .base_methods = file->pMethods};
	checksums->methods.xRead = read_page;
	checksums->methods.xWrite = write_page;
	file->pMethods = &checksums->methods;
	if (is_new) {
		static_assert(PAGE_BYTES == 8192);
		code = sqlite3_exec(handle, "PRAGMA page_size = 8192", nullptr, nullptr, nullptr);
		sqlite3_file_control(handle, "main", SQLITE_FCNTL_RESERVE_BYTES, &(int){sizeof(struct checksum)});
	} else {
		code = read_page(file, header, sizeof header, 0);
	}
	checksums->is_enabled = is_new || (load_be32(header + HEADER_PAGE_SIZE_OFFSET) >> 16 == PAGE_BYTES &&
					   header[HEADER_RESERVED_SIZE_OFFSET] == sizeof(struct checksum));
	if (!checksums->is_enabled)
		file->pMethods = checksums->base_methods;
	return code == SQLITE_IOERR_SHORT_READ ? SQLITE_OK : code;
}
