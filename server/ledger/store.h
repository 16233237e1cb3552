/* The ledger store: the interface that a database back end implements, and the records that cross it.
 *
 * A back end reads and writes rows; it has no payout logic. Its functions block, so the running pool calls them only
 * through a request_queue and the journal_writer. A `struct store` is one connection and belongs to one thread at a
 * time. A function that returns false has set `error` and, unless it says otherwise, changed nothing: a failed read is
 * never reported as an absent row, nor a corrupt row as data. Times are Unix seconds, work is share difficulty, and
 * amounts are satoshis. */
#ifndef ASSAY_LEDGER_STORE_H
#define ASSAY_LEDGER_STORE_H

#include "base/bytes.h"
#include "config/settings.h"
#include "ledger/adjustment.h"
#include "ledger/sample.h"
#include "payout/payouts.h"

/* A worker name with the address that its work is credited to. Totals cover the life of the ledger. */
struct account {
	uint64_t accepted, rejected;
	double work, best_difficulty;
	double upstream_work;   /* the part of `work` done for an upstream pool */
	double last_share_time; /* 0 if there is no share */
	const char *name, *address;
	struct script script;
	bool is_plain; /* the name has no address of its own, so its work in the window is the default payee's */
};

struct account_record {
	uint32_t id; /* from 1; 0 if the account is not stored */
	struct account account;
};

/* What a restart must keep of a worker, besides its account. No string but `address` is nullptr. */
struct worker_record {
	const char *name, *aux_addresses; /* its key */
	const char *address;              /* of its account; nullptr if no login was accepted */
	struct script script;
	bool is_plain;
	uint64_t rejected_count;
	const char *peer_address, *user_agent, *error_message;
	double error_time, first_login_time, share_interval;
	bool is_refused, is_quiet;
	bool is_forgotten; /* it is not read again */
};

struct ledger_totals {
	uint64_t accepted, rejected; /* all shares, upstream work included */
	double work, best_difficulty;
	uint64_t upstream_shares; /* the part of `accepted` done for an upstream pool */
	double upstream_work;
	uint64_t upstream_accepted, upstream_rejected; /* the upstream's results for forwarded shares */
	double upstream_accepted_work;
};

struct pool_record {
	struct ledger_totals totals;
	double window_size;
	double window_horizon; /* the work that the window retains */
};

/* A copy of a struct aux_address. */
struct aux_address_record {
	struct script member, script;
	char address[ADDRESS_MAX + 1]; /* empty if there is no candidate */
	double named_work, total_work;
	bool is_confirmed;
};

enum { NETWORK_NAME_SIZE = 64 };

struct store_state {
	struct pool_record pool;
	uint64_t generation;   /* the last journal generation that was rolled up */
	double retention_time; /* the retention clock at the end of that generation */
	uint32_t max_account_id;
	char network[NETWORK_NAME_SIZE]; /* empty until it is bound */
	struct chain_checkpoint checkpoint;
};

struct ledger_block {
	struct digest id;
	const char *chain; /* the coin's name, or an auxiliary chain's */
	uint32_t height;
	double time;
	const char *worker;
	int64_t reward; /* the sum of its payments */
	enum block_status status;
	const char *reason; /* the node's rejection reason; otherwise empty or nullptr */
	int confirmations;
	double update_time;          /* of `status` and `confirmations`; 0 if it is unknown */
	struct window_mark mark;     /* of its split; zero if it has none */
	struct digest coinbase_txid; /* zero if it is unknown */
	double mature_time;          /* when its reward became spendable; 0 if it has not, or if that is unknown */
	double difficulty;           /* its chain's, on the scale of share difficulty; 0 if it is unknown */
	double pool_work;            /* all work for the pool's own nodes when it was found; valid if `difficulty` is */
};

/* The blocks with an output for one member, or all if `address` is empty. */
struct block_filter {
	char address[ADDRESS_MAX + 1];
	struct script script; /* empty to match `address` as text */
	size_t offset, limit;
};

struct listed_block {
	struct ledger_block block;
	int64_t paid;  /* the outputs of the filter's member, whatever the status; 0 if it has none */
	double effort; /* the work since the chain's previous block, over `difficulty`; NAN if it is unknown */
};

struct chain_totals {
	char chain[ADJUSTMENT_CHAIN_MAX + 1];
	int64_t amounts[BLOCK_STATUS_COUNT]; /* the outputs of the filter's member, or else the rewards */
	double round_start_time;             /* of the latest block; 0 if there is none */
	double round_start_work;             /* that block's pool_work; NAN if it is unknown */
};

enum history_span { HISTORY_HOUR, HISTORY_DAY, HISTORY_MONTH, HISTORY_SPAN_COUNT };
enum { HISTORY_PERIODS_MAX = 180 };

/* Work in `count` consecutive periods from `start`. */
struct history {
	double start, end; /* `end` is the time of the last rollup, so the last period is incomplete */
	unsigned period_seconds;
	size_t count;
	double work[HISTORY_PERIODS_MAX];
};

struct history_row {
	int64_t period_seconds, start;
	const char *address; /* empty for the whole pool */
	double work;
};

/* Consecutive shares, encoded as journal.h describes. */
struct share_run {
	uint64_t first_share;
	double time; /* by which it expires; read_run does not set it */
	struct bytes records;
};

/* The aggregate of one journal generation. */
struct store_batch {
	uint64_t generation;
	double retention_time;
	struct pool_record pool;                      /* replaces the stored totals */
	const struct account_record *const *accounts; /* each replaces the stored totals, in order */
	const struct history_row *history;            /* added to the stored work */
	const struct slice_row *slices;               /* added to the stored work; in ascending slice order */
	size_t account_count, history_count, slice_count;
};

/* Which rows to delete. */
struct store_retention {
	double min_run_time;
	int64_t max_run_bytes;
	uint64_t min_slice;
	struct history_row min_history[HISTORY_SPAN_COUNT]; /* the earliest `start` to keep for each `period_seconds` */

	/* An account to which no run refers is deleted if it was last written before min_account_time, or if
	 * max_account_count accounts are more recent. 0 skips this step, which scans all accounts. */
	size_t max_account_count;
	double min_account_time;
};

enum store_mode {
	/* Creates, migrates or repairs it. Fails, writing nothing, if it is newer, beyond repair or another coin's. */
	STORE_PERSISTENT,
	STORE_COPY,  /* a private copy of a store that may be read-only, older or in use; discarded on close */
	STORE_EMPTY, /* an empty store; discarded on close */
};

/* A back end embeds this in its connection. */
struct store {
	const struct store_backend *backend;
	size_t dropped_row_count; /* STORE_COPY only: the original's rows that are corrupt beyond repair */
};

/* A visitor's row is borrowed until it returns. It may call a different read function of the same store. */
struct store_backend {
	char *(*format_location)(const struct settings *settings); /* for messages; the caller frees it */
	bool (*is_absent)(const struct settings *settings);        /* false if that cannot be determined */

	/* Writes a consistent copy of the store, which another process may be writing, into `directory`, such that
	 * `open` finds it if that is data_dir. */
	bool (*export)(const struct settings *settings, const char *directory, struct error *error);
	bool (*owns_file)(const char *name); /* whether `export` covers this file of data_dir */

	struct store *(*open)(const struct settings *settings, enum store_mode mode, struct error *error);
	struct store *(*connect)(struct store *persistent, struct error *error); /* close it before `persistent` */
	void (*close)(struct store *store);

	/* A successful write is durable, provided that `check` succeeds after it. `check` fails, permanently, once the
	 * store's file has been deleted, replaced or truncated. */
	bool (*check)(struct store *store, struct error *error);

	/* As `check`, and also saves the contents of a deleted file for the next start. For one connection only. */
	bool (*recover)(struct store *store, struct error *error);

	/* As `check`, and also moves completed writes to where corruption cannot undo them undetected, unless another
	 * connection prevents that. */
	bool (*sync)(struct store *store, struct error *error);

	bool (*read_state)(struct store *store, struct store_state *state, struct error *error);

	/* Looks up record->account's name and address, and sets its id and totals if it is stored. */
	bool (*read_account)(struct store *store, struct account_record *record, struct error *error);

	/* Accounts with a share at or after `since`, most recent first. */
	bool (*read_accounts)(struct store *store, double since, size_t limit,
			      void (*visit)(void *context, const struct account_record *record), void *context,
			      struct error *error);

	/* The `limit` workers that were most recently active, at or after `since`, oldest first. An account whose name
	 * has no record counts as a worker. */
	bool (*read_workers)(struct store *store, double since, size_t limit,
			     void (*visit)(void *context, const struct worker_record *record), void *context,
			     struct error *error);

	/* Adds every stored slice to `window`. */
	bool (*read_slices)(struct store *store, struct pplns_window *window, struct error *error);

	/* Adds the auxiliary chains' checkpoints and members' addresses to `payouts`, which must have none. */
	bool (*read_aux_chains)(struct store *store, struct payouts *payouts, struct error *error);

	/* Newest first. `unsettled_only` omits mature and rejected blocks. */
	bool (*read_blocks)(struct store *store, bool unsettled_only, size_t limit,
			    void (*visit)(void *context, const struct ledger_block *block), void *context,
			    struct error *error);

	/* Newest first. Sets *match_count regardless of the filter's offset and limit. */
	bool (*read_block_page)(struct store *store, const struct block_filter *filter, uint64_t *match_count,
				void (*visit)(void *context, const struct listed_block *listed), void *context,
				struct error *error);

	/* Fills each element, which must be zero but for `chain`. Ignores the filter's offset and limit. */
	bool (*read_chain_totals)(struct store *store, const struct block_filter *filter, struct chain_totals *chains,
				  size_t chain_count, struct error *error);

	/* A block's payments in their original order: all, or those to `address` unless it is nullptr. */
	bool (*read_payments)(struct store *store, const struct digest *block_id, const char *address,
			      void (*visit)(void *context, const struct payment *payment), void *context,
			      struct error *error);

	/* Oldest first. */
	bool (*read_adjustments)(struct store *store, void (*visit)(void *context, const struct adjustment *adjustment),
				 void *context, struct error *error);

	/* Adds to history->work the rows of `address` and, unless `script` is nullptr, of each address that has it. */
	bool (*read_history)(struct store *store, struct history *history, const char *address,
			     const struct script *script, struct error *error);

	/* Reads the first run at or after share `min_share`; run->records is empty if there is none. */
	bool (*read_run)(struct store *store, struct share_run *run, uint64_t min_share, struct error *error);

	bool (*write_chain)(struct store *store, const char *network, const struct chain_checkpoint *checkpoint,
			    struct error *error);

	/* Each record replaces the one with its key. */
	bool (*write_workers)(struct store *store, const struct worker_record *records, size_t record_count,
			      struct error *error);

	/* Replaces the checkpoint of the auxiliary `chain`, and the rows of the members in `records`. */
	bool (*write_aux_chain)(struct store *store, const char *chain, const struct chain_checkpoint *checkpoint,
				const struct aux_address_record *records, size_t record_count, struct error *error);

	/* Sets `carried` and `plain_carried` to 0 in the payments of the blocks of `chain` up to `max_height`, and
	 * marks its adjustments as discarded. */
	bool (*discard_balances)(struct store *store, const char *chain, uint32_t max_height, struct error *error);

	/* Inserts the block with its payments. If it exists, updates its status, reason, confirmations and times,
	 * unless block->status is BLOCK_PENDING. */
	bool (*write_block)(struct store *store, const struct ledger_block *block, const struct payment *payments,
			    size_t payment_count, struct error *error);

	/* Inserts at least one adjustment, in place of any whose number is the first one's or greater. */
	bool (*write_adjustments)(struct store *store, const struct adjustment *adjustments, size_t adjustment_count,
				  struct error *error);

	/* Deletes the runs beyond pool.totals.accepted, which an interrupted rollup leaves. */
	bool (*delete_uncounted_runs)(struct store *store, struct error *error);

	bool (*write_run)(struct store *store, const struct share_run *run, struct error *error);
	bool (*write_batch)(struct store *store, const struct store_batch *batch, struct error *error);

	/* A block's audit_claims.h text. The first write stays; a read appends nothing if there was none. */
	bool (*read_claims)(struct store *store, struct bytes *text, const struct digest *block_id,
			    struct error *error);
	bool (*write_claims)(struct store *store, const struct digest *block_id, const uint8_t *text, size_t size,
			     struct error *error);

	/* sample.h describes these. */
	bool (*read_run_expiry)(struct store *store, struct run_expiry *expiry, double min_time, int64_t max_bytes,
				struct error *error);
	bool (*read_sample_group)(struct store *store, struct sample_group *group, uint32_t account_id,
				  struct error *error);
	bool (*read_sample_groups)(struct store *store, sample_group_fn *visit, void *context, struct error *error);
	bool (*read_sample)(struct store *store, struct share_sample *sample, uint64_t min_share, struct error *error);
	bool (*write_samples)(struct store *store, const struct sample_batch *batch, struct error *error);

	/* Deletes no run: write_samples does. Uses short transactions, so a failure may leave it partly done. */
	bool (*prune)(struct store *store, const struct store_retention *retention, struct error *error);
};

/* Calls a back end function: STORE_CALL(store, read_state, &state, error). */
#define STORE_CALL(store, function, ...) ((store)->backend->function((store)__VA_OPT__(, ) __VA_ARGS__))

#endif
