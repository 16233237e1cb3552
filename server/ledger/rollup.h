/* The rollup aggregates one journal generation into the store's rows. The running pool, crash recovery and `assay
 * report` all read the journal this way. It also defines the history periods and what the store retains.
 *
 * These functions block, and run on the thread that owns `store`. */
#ifndef ASSAY_LEDGER_ROLLUP_H
#define ASSAY_LEDGER_ROLLUP_H

#include "ledger/journal.h"

/* Does nothing if `generation` is already stored. Shares are written in runs that a retry replaces, and one final
 * transaction adds the sums and records generation->number, so each share counts exactly once wherever this is
 * interrupted. Logs the number of shares that are missing before its frames. */
[[nodiscard]] bool rollup_generation(struct store *store, const struct generation *generation, struct error *error);

/* Rolls up the generations in the files of `journal`. */
[[nodiscard]] bool rollup_journal(struct store *store, struct journal *journal, struct error *error);

/* Fails if the store is absent from a data_dir that has held one. */
[[nodiscard]] bool check_store_not_lost(const struct store_backend *backend, const struct settings *settings,
					struct error *error);

/* Returns a STORE_COPY that includes every share acknowledged before the call, or nullptr. */
struct store *rollup_open_copy(const struct store_backend *backend, const struct settings *settings,
			       struct error *error);

/* Replaces the runs beyond the limits in `settings` with samples, and deletes expired history, and the slices and
 * samples before `min_slice`. With `prune_accounts`, also inactive accounts and surplus samples, which takes a scan of
 * all of them. Ages are measured at `retention_time`. */
[[nodiscard]] bool rollup_prune(struct store *store, const struct ledger_settings *settings, double retention_time,
				uint64_t min_slice, bool prune_accounts, struct error *error);

/* Returns the periods of `span` that end at `end_time`, with no work. */
struct history rollup_get_empty_history(enum history_span span, double end_time);

/* The running pool and the rollup share these. */

/* Sets account->name and account->address to copies of those of `source`, in one allocation: free `name`. */
void copy_account_strings(struct account *account, const struct account *source);

/* The entry to which the work of `account` is credited. The default payee's has an empty address and script. */
struct window_entry *acquire_window_entry(struct pplns_window *window, const struct account *account);

#endif
