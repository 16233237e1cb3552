/* Appends to the journal for the event loop, and does the blocking work on two threads. One syncs the journal and
 * checks the store's file twice a second. The other rolls up a closed generation while the event loop writes the next.
 *
 * Event loop thread only. Between journal_writer_create and journal_writer_free, the only I/O on that thread is the
 * write in journal_writer_append. */
#ifndef ASSAY_LEDGER_JOURNAL_WRITER_H
#define ASSAY_LEDGER_JOURNAL_WRITER_H

#include "ledger/journal.h"

/* Rolls up whatever a crash left in settings->data_dir. `store` is a STORE_PERSISTENT, which the writer uses
 * exclusively until journal_writer_free. Returns nullptr on failure. */
struct journal_writer *journal_writer_create(struct store *store, const struct settings *settings, struct error *error);
void journal_writer_free(struct journal_writer *writer); /* rolls up the remainder; `writer` may be nullptr */

/* Fails if the open generation's file has failed or the rollup backlog is over its limit. A rotation cures both. */
[[nodiscard]] bool journal_writer_check_writable(const struct journal_writer *writer, struct error *error);

/* Calls journal_writer_check_writable, then journal_write for the open generation. */
[[nodiscard]] bool journal_writer_append(struct journal_writer *writer, struct bytes *frame, uint64_t next_share,
					 struct error *error);

/* If a rollup is due and none is running, starts one, opens a new generation and returns true. All generations before
 * the one just closed are then in the store. A large `account_count` (in the open generation) delays the rotation,
 * because each account costs a row. A large `loaded_count` (accounts loaded since the last rotation) forces it, because
 * disconnected accounts stay in memory until then. Slices before `min_slice` may be deleted. */
bool journal_writer_rotate(struct journal_writer *writer, size_t account_count, size_t loaded_count,
			   uint64_t min_slice);

/* Fails while a file is lost, or a sync or a rollup is failing or has exceeded its timeout. */
[[nodiscard]] bool journal_writer_check_health(struct journal_writer *writer, struct error *error);

/* Returns the Unix time before which every share is in the store. */
double journal_writer_get_rollup_time(struct journal_writer *writer);

#endif
