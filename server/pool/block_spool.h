/* The spool: a directory with one file per found block, ID.block, kept until the block is buried or rejected. The spool
 * and the ledger are independent, so either can fail without the other. Beside DIRECTORY are:
 *
 * DIRECTORY.jsonl      the record: a line for each block that is found, and for each change of its status
 * DIRECTORY.reserve.N  while the spool is open, preallocated space for a block that is found while the disk is full
 *
 * Each disk operation has its own thread, so one that blocks delays no other. Event loop thread only. */
#ifndef ASSAY_POOL_BLOCK_SPOOL_H
#define ASSAY_POOL_BLOCK_SPOOL_H

#include "config/settings.h"
#include "pool/block_file.h"

struct event_base;

/* Borrows `directory`, whose parent must exist. Blocks to allocate the reserve. */
struct block_spool *block_spool_create(struct event_base *base, const char *directory);

/* Waits up to 3 seconds for the pending operations and runs their callbacks, then abandons the rest. NULL is allowed.
 */
void block_spool_free(struct block_spool *spool);

void block_spool_tick(struct block_spool *spool); /* call once per second */

/* `error` is NULL if the file is durable: it and the directory are synced. */
typedef void block_spool_write_fn(void *context, const struct error *error);

/* `block` must stay unchanged until `done`, which may run before this returns, and forever if the write is abandoned.
 */
void block_spool_write(struct block_spool *spool, const struct found_block *block, block_spool_write_fn *done,
		       void *context);

void block_spool_remove(struct block_spool *spool, const struct digest *id);
void block_spool_mark_rejected(struct block_spool *spool, const struct digest *id); /* renames it to ID.rejected */

/* `address` is the block's first payee, or NULL if that is unknown. A failed append is retried at each tick. */
void block_spool_append_record(struct block_spool *spool, const struct ledger_block *row, const char *address);

/* Blocks. Creates `directory` if needed, calls `visit` for each block, and then frees the members that `visit` has not
 * set to NULL. A damaged file is logged and kept, and its intact part is visited: `params` is NULL without the payload,
 * and `chain` is NULL without the metadata, which is possible only for a whole block. Returns false if `directory`
 * is not readable and writable. */
[[nodiscard]] bool block_spool_load(const char *directory, void (*visit)(void *context, struct found_block *block),
				    void *context, struct error *error);

/* Blocks; before ledger_start only. Saves each spooled block of `chain` that `ledger` lacks, as after a full disk, as
 * pending. Changes no file, and leaves the reporting of damage to block_spool_load. */
void block_spool_import(const char *directory, const char *chain, struct ledger *ledger);

char *block_spool_format_path(const char *data_directory); /* of a pool's spool; the caller frees it */

/* For a pool that failed to start, as on a full disk: submits every spooled block without a tracker or a ledger. Runs
 * `base` until each node has replied, for at most 5 seconds. The files stay in the spool. */
void submit_spooled_blocks(struct event_base *base, const struct settings *settings, const char *directory);

#endif
