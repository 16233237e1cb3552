/* The journal: an append-only log that holds each batch of shares from its write until its rollup.
 *
 * It is a sequence of generations, of which at most two exist: the one being written and the one being rolled up.
 * Generation N is in the file ledger.journal-(N % 2), and also in memory, so the running pool never reads a file and
 * does not depend on one that has failed. A generation is a sequence of frames, one for each batch: a frame_header and
 * records. A reader repairs a damaged frame or skips to the next, which depends on earlier frames only for its account
 * records. This is a stored format, which later releases must read.
 *
 * One thread may write a generation while a second recycles or rewrites the other and a third syncs. */
#ifndef ASSAY_LEDGER_JOURNAL_H
#define ASSAY_LEDGER_JOURNAL_H

#include "ledger/checksum.h"
#include "ledger/journal_record.h"

/* Unaligned. Numbers are little-endian. */
struct frame_header {
	struct checksum checksum; /* of the rest of the frame */
	uint32_t magic;
	uint32_t size; /* of the frame, this header included */
	uint64_t generation;
	uint64_t next_share; /* the number of the frame's first share; 0 in a frame converted from version 1 */
};

struct generation {
	uint64_t number;
	struct bytes frames;         /* intact frames only */
	bool is_incomplete;          /* a frame before the last could not be read */
	double start_time, end_time; /* on the retention clock */
};

/* Whether a ledger has been used in `directory`: the files remain, empty, after a clean stop. */
bool journal_exists(const char *directory);

/* Opens the existing files for reading. They stay readable even if another process recycles them. */
struct journal *journal_open(const char *directory, struct error *error);
void journal_close(struct journal *journal); /* `journal` may be nullptr */

/* Reads the file of generation->number, in the format of version 1 or 2. Ignores an older generation, and sets `number`
 * to a newer one. Logs corruption, but not the torn tail of an interrupted write. The caller frees `frames`. */
[[nodiscard]] bool journal_read(struct journal *journal, struct generation *generation, struct error *error);

/* Replaces the file of generation `number` with an empty, writable one. A corrupt file is preserved by renaming it. */
[[nodiscard]] bool journal_recycle(struct journal *journal, uint64_t number, struct error *error);

/* Fills the frame_header that starts `frame`, writes the frame with one call, and appends it to generation->frames. */
[[nodiscard]] bool journal_write(struct journal *journal, struct generation *generation, struct bytes *frame,
				 uint64_t next_share, struct error *error);

/* Syncs what has been written, and checks that no file was deleted or truncated. A failure is logged, and is permanent
 * for that file: the kernel may have discarded the data, and would report success for a retry. */
void journal_sync(struct journal *journal);

/* Fails if journal_sync has failed for the file of generation `number`. Does no I/O. */
[[nodiscard]] bool journal_check(const struct journal *journal, uint64_t number, struct error *error);

/* Replaces a file that has failed with a durable copy of `generation`, which must be closed. Otherwise does nothing. */
[[nodiscard]] bool journal_rewrite(struct journal *journal, const struct generation *generation, struct error *error);

#endif
