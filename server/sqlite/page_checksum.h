/* Page checksums, which protect what row checksums cannot: the file's header, its B-trees and its record headers.
 *
 * SQLite leaves the last bytes of each page unused on request. They are filled when the page is written to the database
 * file, and a page with damage within one 32-bit word is repaired as it is read. Any other page is returned as it is,
 * because another program may have written it. Call a function only on the thread that owns its connection. */
#ifndef ASSAY_SQLITE_PAGE_CHECKSUM_H
#define ASSAY_SQLITE_PAGE_CHECKSUM_H

#include <sqlite3.h>
#include <stddef.h>

struct page_checksums {
	sqlite3_io_methods methods; /* installed on the connection's file */
	const sqlite3_io_methods *base_methods;
	bool is_enabled; /* false if the file's pages have no space for a checksum */
	size_t repair_count;
};

/* Call before the first statement on `handle`. `is_new` gives its empty file pages with space for a checksum.
 * `checksums` must outlive the connection. Returns an SQLite result code. */
int page_checksums_attach(struct page_checksums *checksums, sqlite3 *handle, bool is_new);

/* Rewrites every page with its checksum, without a lock or a sync. The checksums of `handle` must be enabled. */
int page_checksums_fill(sqlite3 *handle);

#endif
