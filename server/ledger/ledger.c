#include "ledger/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file_io.h"
#include "base/log.h"
#include "base/memory.h"
#include "ledger/adjustment_log.h"
#include "ledger/aux_writer.h"
#include "ledger/evidence.h"
#include "ledger/journal_writer.h"
#include "ledger/rollup.h"
#include "ledger/worker_write.h"

enum {
	/* An account's record is repeated in its frames until two copies are this many bytes apart, so that a damaged
	 * region of the journal does not orphan the account's other shares. */
	RECORD_COPY_DISTANCE = 64 * 1024,
	REQUEST_TIMEOUT_SECONDS = 10,
};

/* An account in memory. The fields that a share touches come first, for cache locality. */
struct account_entry {
	struct window_entry *window_entry;                /* nullptr if it has no address */
	uint64_t epoch;                                   /* in which its latest journal record was written */
	uint32_t record_index;                            /* in the generation */
	uint32_t first_record_offset, last_record_offset; /* values of frame_offset in that epoch */
	uint32_t id;                                      /* 0 until its first record */
	unsigned reference_count;
	bool loaded; /* false while only pending reads refer to it */
	bool dirty;  /* in dirty_accounts */
	struct account account;
};

/* Holds one reference per element. */
struct account_list {
	struct account_entry **entries;
	size_t count, capacity;
};

struct uncommitted_share {
	work_units work;
	struct account_entry *entry;
	const struct share *source; /* nullptr if it has no evidence */
	struct share_credit credit;
	struct header header;
};

enum queue_index { QUEUE_ACCOUNTS, QUEUE_WRITES, QUEUE_QUERIES, QUEUE_COUNT };

struct ledger {
	char *location;
	int directory_fd; /* holds the flock on data_dir */
	struct store *store;
	struct journal_writer *writer;            /* nullptr if nothing is stored */
	struct request_queue queues[QUEUE_COUNT]; /* use get_queue */
	struct error journal_error, health_error;
	struct log_limit log_limit;

	char network[NETWORK_NAME_SIZE];
	bool chain_dirty; /* `network` or the parent's checkpoint is neither stored nor being written */
	bool chain_write_pending;

	struct pool_record pool;
	bool pool_dirty; /* changed since its last record, other than by a share */
	struct payouts *payouts;
	struct pplns_window *window; /* of `payouts` */
	struct aux_writer aux_writer;

	struct adjustment_log adjustment_log;

	void *accounts; /* tsearch tree of struct account */
	uint32_t max_account_id;
	size_t loaded_count;                /* since the last rotation */
	struct account_list dirty_accounts; /* with a rejection that is not in the journal */
	/* The accounts in the open generation and in the previous one. Their rows are stale, so they stay in memory. */
	struct account_list open_accounts, closed_accounts;

	/* A share record refers to earlier pool and account records. Incrementing `epoch` makes the next frames repeat
	 * them, which is necessary after a rotation and after a failed write. */
	uint64_t epoch, pool_record_epoch;
	uint32_t frame_offset; /* of the next frame in the generation */
	struct share_record previous_share;
	struct journaled_jobs journaled_jobs;
	struct bytes claims_records; /* not yet in the journal */

	struct uncommitted_share *batch;
	size_t batch_count, batch_capacity;
	struct bytes frame;
	size_t account_count_before_frame;
};

/* A temporary store has only one connection, so its requests share one queue. */
static struct request_queue *get_queue(struct ledger *ledger, enum queue_index index)
{
	return &ledger->queues[ledger->writer ? index : 0];
}

const struct store_backend *ledger_get_backend(const struct ledger *ledger)
{
	return ledger->queues[0].store->backend;
}

void ledger_start(struct ledger *ledger, struct event_base *base)
{
	for (enum queue_index index = 0; index < QUEUE_COUNT; index++)
		request_queue_start(get_queue(ledger, index), base);
}

void ledger_stop(struct ledger *ledger)
{
	for (size_t i = 0; i < QUEUE_COUNT; i++)
		request_queue_stop(&ledger->queues[i]);
}

void ledger_cancel_request(struct ledger_request *request)
{
	if (request)
		request->cancelled = true;
}

/* Accounts */

static struct account_entry *get_entry(struct account *account)
{
	return CONTAINER_OF(account, struct account_entry, account);
}

static int compare_accounts(const void *left, const void *right)
{
	const struct account *a = left, *b = right;
	int order = strcmp(a->name, b->name);

	return order ? order : strcmp(a->address, b->address);
}

/* Takes effect from the account's next journal record, which is written before its next share. */
static void set_plain(struct ledger *ledger, struct account_entry *entry, bool is_plain)
{
	if (entry->window_entry && entry->account.is_plain == is_plain)
		return;
	window_release_entry(ledger->window, entry->window_entry);
	entry->account.is_plain = is_plain;
	entry->window_entry = acquire_window_entry(ledger->window, &entry->account);
	entry->epoch = 0;
}

/* Finds the entry or creates one that is not loaded, and adds a reference. */
static struct account_entry *acquire_entry(struct ledger *ledger, const struct account *key)
{
	struct account **found = tfind(key, &ledger->accounts, compare_accounts);
	struct account_entry *entry = found ? get_entry(*found) : allocate_array(1, sizeof *entry);

	if (!found) {
		copy_account_strings(&entry->account, key);
		entry->account.script = key->script;
		check_allocation(tsearch(&entry->account, &ledger->accounts, compare_accounts));
	}
	if (*key->address)
		set_plain(ledger, entry, key->is_plain);
	entry->reference_count++;
	return entry;
}

void ledger_release_account(struct ledger *ledger, struct account *account)
{
	struct account_entry *entry = get_entry(account);

	/* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): every account is embedded in an account_entry */
	if (--entry->reference_count)
		return;
	tdelete(account, &ledger->accounts, compare_accounts);
	window_release_entry(ledger->window, entry->window_entry);
	free((char *)account->name);
	free(entry);
}

/* Only the first read is applied: once the entry is loaded, memory may be newer than the row. */
static void apply_stored_totals(struct ledger *ledger, struct account_entry *entry, const struct account_record *record)
{
	struct account account = record->account;

	if (entry->loaded)
		return;
	account.name = entry->account.name;
	account.address = entry->account.address;
	account.is_plain = entry->account.is_plain;
	entry->account = account;
	entry->id = record->id;
	entry->loaded = true;
	ledger->loaded_count++;
}

static void append_account(struct account_list *list, struct account_entry *entry)
{
	RESERVE_ARRAY(list->entries, list->capacity, list->count + 1);
	list->entries[list->count++] = entry;
	entry->reference_count++;
}

static void truncate_accounts(struct ledger *ledger, struct account_list *list, size_t count)
{
	while (list->count > count)
		ledger_release_account(ledger, &list->entries[--list->count]->account);
	if (!count) {
		free(list->entries);
		*list = (struct account_list){};
	}
}

/* The request holds a reference to `entry`, so all concurrent loads of an account resolve to one entry. */
struct account_request {
	struct ledger_request request;
	ledger_account_fn *callback;
	struct ledger *ledger;
	struct account_entry *entry;
	struct account_record record;
};

static bool execute_account_read(struct ledger_request *request, struct store *store, struct error *error)
{
	return STORE_CALL(store, read_account, &CONTAINER_OF(request, struct account_request, request)->record, error);
}

static void complete_account_read(struct ledger_request *request, const struct error *error)
{
	struct account_request *load = CONTAINER_OF(request, struct account_request, request);
	struct account *account = &load->entry->account;

	if (!error)
		apply_stored_totals(load->ledger, load->entry, &load->record);
	if (error || request->cancelled) {
		ledger_release_account(load->ledger, account);
		account = nullptr;
	}
	if (!request->cancelled)
		load->callback(request->context, account, error);
	free(load);
}

static struct ledger_request *load_account(struct ledger *ledger, const struct account *key,
					   ledger_account_fn *callback, void *context)
{
	struct account_entry *entry = acquire_entry(ledger, key);

	if (entry->loaded) {
		callback(context, &entry->account, nullptr);
		return nullptr;
	}
	struct account_request *load = allocate_array(1, sizeof *load);

	*load = (struct account_request){
		.request = {.execute = execute_account_read, .complete = complete_account_read, .context = context},
		.callback = callback,
		.ledger = ledger,
		.entry = entry,
		.record.account = entry->account,
	};
	return request_queue_submit(get_queue(ledger, QUEUE_ACCOUNTS), &load->request);
}

struct ledger_request *ledger_load_account(struct ledger *ledger, const char *name, const char *address,
					   const struct script *script, ledger_account_fn *callback, void *context)
{
	return load_account(ledger, &(struct account){.name = name, .address = address, .script = *script}, callback,
			    context);
}

struct ledger_request *ledger_load_plain_account(struct ledger *ledger, const char *name, const char *address,
						 const struct script *script, ledger_account_fn *callback,
						 void *context)
{
	return load_account(ledger,
			    &(struct account){.name = name, .address = address, .script = *script, .is_plain = true},
			    callback, context);
}

bool ledger_read_workers(struct ledger *ledger, double since, size_t limit,
			 void (*visit)(void *context, const struct worker_record *record), void *context,
			 struct error *error)
{
	return STORE_CALL(get_queue(ledger, QUEUE_ACCOUNTS)->store, read_workers, since, limit, visit, context,
			  error) ||
	       fail(error, "cannot read %s: %s", ledger->location, error->text);
}

struct ledger_request *ledger_save_workers(struct ledger *ledger, const struct worker_record *records,
					   size_t record_count, ledger_save_fn *callback, void *context)
{
	return submit_worker_write(get_queue(ledger, QUEUE_WRITES), records, record_count, callback, context);
}

/* Shares */

static void rotate_if_due(struct ledger *ledger)
{
	if (ledger->writer && !journal_writer_rotate(ledger->writer, ledger->open_accounts.count, ledger->loaded_count,
						     window_get_oldest_slice(ledger->window)))
		return;
	truncate_accounts(ledger, &ledger->closed_accounts, 0);
	ledger->closed_accounts = ledger->open_accounts;
	ledger->open_accounts = (struct account_list){};
	ledger->loaded_count = 0;
	ledger->frame_offset = 0;
	ledger->epoch++;
}

static void begin_frame(struct ledger *ledger)
{
	struct error error;

	if (ledger->writer && !journal_writer_check_writable(ledger->writer, &error))
		rotate_if_due(ledger);
	ledger->frame.size = 0;
	bytes_extend(&ledger->frame, sizeof(struct frame_header));
	ledger->previous_share = (struct share_record){};
	ledger->account_count_before_frame = ledger->open_accounts.count;
	if (ledger->pool_record_epoch != ledger->epoch || ledger->pool_dirty) {
		ledger->pool.window_horizon = window_get_horizon(ledger->window);
		journal_encode_pool(&ledger->frame, &ledger->pool);
		ledger->pool_record_epoch = ledger->epoch;
		ledger->pool_dirty = false;
		bytes_append(&ledger->frame, ledger->claims_records.data, ledger->claims_records.size);
	}
}

static bool write_frame(struct ledger *ledger, struct error *error)
{
	uint32_t size = (uint32_t)ledger->frame.size;

	if (!ledger->writer ||
	    journal_writer_append(ledger->writer, &ledger->frame, ledger->pool.totals.accepted + 1, error)) {
		ledger->frame_offset += size;
		if (ledger->claims_records.size)
			bytes_clear(&ledger->claims_records);
		ledger->journal_error.text[0] = '\0';
		return true;
	}
	error_set(error, "cannot write %s: %s", ledger->location, error->text);
	ledger->journal_error = *error;
	truncate_accounts(ledger, &ledger->open_accounts, ledger->account_count_before_frame);
	ledger->epoch++;
	ledger->pool_dirty = true;
	return false;
}

static void encode_account(struct ledger *ledger, struct account_entry *entry)
{
	if (!entry->id)
		entry->id = ++ledger->max_account_id;
	if (entry->epoch != ledger->epoch) {
		entry->epoch = ledger->epoch;
		entry->record_index = (uint32_t)ledger->open_accounts.count;
		entry->first_record_offset = ledger->frame_offset;
		append_account(&ledger->open_accounts, entry);
	}
	entry->last_record_offset = ledger->frame_offset;
	journal_encode_account(&ledger->frame, entry->record_index,
			       &(struct account_record){entry->id, entry->account});
}

static bool needs_record(const struct ledger *ledger, const struct account_entry *entry)
{
	return entry->epoch != ledger->epoch ||
	       (entry->last_record_offset - entry->first_record_offset < RECORD_COPY_DISTANCE &&
		entry->last_record_offset != ledger->frame_offset);
}

/* With many accounts the entry is a cache miss, so it is prefetched here and first read in ledger_commit. */
void ledger_add_share(struct ledger *ledger, const struct ledger_share *share)
{
	RESERVE_ARRAY(ledger->batch, ledger->batch_capacity, ledger->batch_count + 1);
	struct uncommitted_share *pending = &ledger->batch[ledger->batch_count++];

	pending->entry = get_entry(share->account);
	__builtin_prefetch(pending->entry);
	__builtin_prefetch(&share->account->last_share_time);
	pending->work = difficulty_to_units(share->difficulty);
	pending->credit = (struct share_credit){.difficulty = share->difficulty,
						.best_difficulty = share->actual_difficulty,
						.upstream = share->upstream};
	pending->header = *share->header;
	pending->source = nullptr;
}

void ledger_add_evidence(struct ledger *ledger, const struct share *share)
{
	struct uncommitted_share *pending = &ledger->batch[ledger->batch_count - 1];

	pending->source = share;
	init_share_evidence(&pending->credit.evidence, share, pending->credit.best_difficulty);
}

void ledger_add_claims(struct ledger *ledger, const struct digest *block_id, const char *text)
{
	journal_encode_claims(&ledger->claims_records,
			      &(struct claims_record){*block_id, (uint32_t)strlen(text), (const uint8_t *)text});
	ledger->pool_dirty = true;
}

static void encode_shares(struct ledger *ledger, struct uncommitted_share *batch, size_t share_count)
{
	struct window_cursor cursor = window_get_cursor(ledger->window);
	double now = get_wall_time();

	for (struct uncommitted_share *share = batch; share < batch + share_count; share++) {
		struct account_entry *entry = share->entry;
		struct share_credit *credit = &share->credit;

		if (needs_record(ledger, entry))
			encode_account(ledger, entry);
		if (share->source)
			encode_job_once(&ledger->frame, &ledger->journaled_jobs, ledger->epoch, share->source);
		credit->time = now;
		credit->account = entry->record_index;
		if (credit->best_difficulty <= entry->account.best_difficulty)
			credit->best_difficulty = 0;
		if (entry->window_entry && !credit->upstream)
			credit->slice = window_advance_cursor(ledger->window, &cursor, share->work);
		journal_encode_share(&ledger->frame, &ledger->previous_share, credit, &share->header);
	}
}

bool ledger_commit(struct ledger *ledger, struct error *error)
{
	struct uncommitted_share *batch = ledger->batch;
	size_t share_count = ledger->batch_count;

	if (!share_count)
		return true;
	ledger->batch_count = 0;
	begin_frame(ledger);
	encode_shares(ledger, batch, share_count);
	if (!write_frame(ledger, error))
		return false;
	for (const struct uncommitted_share *share = batch; share < batch + share_count; share++) {
		apply_share_credit(&ledger->pool.totals, &share->entry->account, &share->credit);
		if (share->credit.slice)
			window_add_work(ledger->window, share->entry->window_entry, share->credit.slice, share->work);
	}
	return true;
}

const char *ledger_get_error(const struct ledger *ledger)
{
	return *ledger->journal_error.text ? ledger->journal_error.text : ledger->health_error.text;
}

const struct ledger_totals *ledger_get_totals(const struct ledger *ledger)
{
	return &ledger->pool.totals;
}

void ledger_count_rejection(struct ledger *ledger, struct account *account)
{
	ledger->pool.totals.rejected++;
	ledger->pool_dirty = true;
	if (!account)
		return;
	struct account_entry *entry = get_entry(account);

	account->rejected++;
	if (account->accepted && !entry->dirty) {
		entry->dirty = true;
		append_account(&ledger->dirty_accounts, entry);
	}
}

void ledger_count_upstream_result(struct ledger *ledger, bool accepted, double difficulty)
{
	struct ledger_totals *totals = &ledger->pool.totals;

	totals->upstream_accepted += accepted;
	totals->upstream_rejected += !accepted;
	totals->upstream_accepted_work += accepted ? difficulty : 0;
	ledger->pool_dirty = true;
}

/* After a failure the next tick retries, and ledger_get_error reports it. */
static void write_counters(struct ledger *ledger)
{
	struct error error;

	if (!ledger->pool_dirty && !ledger->dirty_accounts.count)
		return;
	begin_frame(ledger);
	for (size_t i = 0; i < ledger->dirty_accounts.count; i++)
		encode_account(ledger, ledger->dirty_accounts.entries[i]);
	if (!write_frame(ledger, &error))
		return;
	for (size_t i = 0; i < ledger->dirty_accounts.count; i++)
		ledger->dirty_accounts.entries[i]->dirty = false;
	truncate_accounts(ledger, &ledger->dirty_accounts, 0);
}

/* The network and the checkpoint. At most one write is pending, so a blocked store does not accumulate them. */

struct chain_write {
	struct ledger_request request;
	char network[NETWORK_NAME_SIZE];
	struct chain_checkpoint checkpoint;
};

static bool execute_chain_write(struct ledger_request *request, struct store *store, struct error *error)
{
	const struct chain_write *write = CONTAINER_OF(request, struct chain_write, request);

	return STORE_CALL(store, write_chain, write->network, &write->checkpoint, error);
}

static void complete_chain_write(struct ledger_request *request, const struct error *error)
{
	struct ledger *ledger = request->context;

	ledger->chain_write_pending = false;
	if (error) {
		ledger->chain_dirty = true;
		log_warning_limited(&ledger->log_limit, "the network \"%s\" and its checkpoint are not stored yet: %s",
				    ledger->network, error->text);
	}
	free(CONTAINER_OF(request, struct chain_write, request));
}

static void submit_chain_write(struct ledger *ledger)
{
	if (!ledger->chain_dirty || ledger->chain_write_pending)
		return;
	struct chain_write *write = allocate_array(1, sizeof *write);

	write->request = (struct ledger_request){
		.execute = execute_chain_write, .complete = complete_chain_write, .context = ledger, .is_write = true};
	memcpy(write->network, ledger->network, sizeof write->network);
	write->checkpoint = *ledger_get_checkpoint(ledger);
	ledger->chain_dirty = false;
	ledger->chain_write_pending = true;
	request_queue_submit(get_queue(ledger, QUEUE_WRITES), &write->request);
}

void ledger_set_checkpoint(struct ledger *ledger, const char *chain, const struct chain_checkpoint *checkpoint)
{
	struct payout_chain *state = payouts_get_chain(ledger->payouts, chain);

	state->checkpoint = *checkpoint;
	if (state == payouts_get_chain(ledger->payouts, nullptr))
		ledger->chain_dirty = true;
	else
		state->is_checkpoint_unsaved = true;
	submit_chain_write(ledger);
}

const struct chain_checkpoint *ledger_get_checkpoint(const struct ledger *ledger)
{
	return &payouts_get_chain(ledger->payouts, nullptr)->checkpoint;
}

size_t ledger_get_dropped_row_count(const struct ledger *ledger)
{
	return ledger->queues[0].store->dropped_row_count;
}

bool ledger_bind_network(struct ledger *ledger, const char *network, struct error *error)
{
	if (!*ledger->network && *network) {
		snprintf(ledger->network, sizeof ledger->network, "%s", network);
		ledger->chain_dirty = true;
		submit_chain_write(ledger);
	}
	return strncmp(ledger->network, network, sizeof ledger->network - 1) == 0 ||
	       fail(error, "the node's network is \"%s\", but %s is bound to \"%s\"; use one data_dir per network",
		    network, ledger->location, ledger->network);
}

static bool check_queues(const struct ledger *ledger, struct error *error)
{
	for (size_t i = 0; i < QUEUE_COUNT; i++) {
		double start_time = ledger->queues[i].start_time;

		if (start_time && get_monotonic_time() - start_time > REQUEST_TIMEOUT_SECONDS)
			return fail(error, "a %s of %s has been blocked for over %d s",
				    i == QUEUE_WRITES ? "write" : "read", ledger->location, REQUEST_TIMEOUT_SECONDS);
	}
	return true;
}

static void update_health(struct ledger *ledger)
{
	struct error error;
	bool is_healthy = journal_writer_check_health(ledger->writer, &error) && check_queues(ledger, &error);

	if (!is_healthy && !*ledger->health_error.text)
		log_warning("the ledger is unhealthy: %s", error.text);
	if (is_healthy && *ledger->health_error.text)
		log_info("the ledger is healthy again");
	ledger->health_error = is_healthy ? (struct error){} : error;
}

void ledger_tick(struct ledger *ledger)
{
	submit_chain_write(ledger);
	aux_writer_flush(&ledger->aux_writer, get_queue(ledger, QUEUE_WRITES), false);
	write_counters(ledger);
	rotate_if_due(ledger);
	if (ledger->writer)
		update_health(ledger);
}

/* Payouts, blocks and queries */

struct payouts *ledger_get_payouts(const struct ledger *ledger)
{
	return ledger->payouts;
}

void ledger_set_window_size(struct ledger *ledger, double window_size)
{
	ledger->pool_dirty |= window_size != ledger->pool.window_size;
	ledger->pool.window_size = window_size;
	window_set_size(ledger->window, window_size);
}

struct ledger_request *ledger_save_block(struct ledger *ledger, const struct ledger_block *block,
					 const struct payment *payments, size_t payment_count, ledger_save_fn *callback,
					 void *context)
{
	struct ledger_block row = *block;

	row.update_time = get_wall_time();
	row.pool_work = ledger->pool.totals.work - ledger->pool.totals.upstream_work;
	balances_record_block(payouts_get_chain_balances(ledger->payouts, block->chain), &block->id, block->height,
			      block->status, payments, payment_count);
	return submit_block_write(get_queue(ledger, QUEUE_WRITES), &row, payments, payment_count, callback, context);
}

void ledger_count_blocks(const struct ledger *ledger, uint64_t counts[BLOCK_STATUS_COUNT])
{
	memset(counts, 0, BLOCK_STATUS_COUNT * sizeof *counts);
	for (const struct payout_chain *chain = payouts_get_chain(ledger->payouts, nullptr); chain; chain = chain->next)
		for (enum block_status status = 0; status <= BLOCK_MATURE; status++)
			counts[status] += balances_count_blocks(chain->balances, status);
}

bool ledger_read_unsettled_blocks(struct ledger *ledger, size_t limit,
				  void (*visit)(void *context, const struct ledger_block *block), void *context,
				  struct error *error)
{
	struct block_array array = {};
	bool ok = block_array_read(&array, get_queue(ledger, QUEUE_QUERIES)->store, true, limit, error);

	for (size_t i = 0; ok && i < array.count; i++)
		visit(context, &array.blocks[i].block);
	block_array_clear(&array);
	return ok || fail(error, "cannot read %s: %s", ledger->location, error->text);
}

bool ledger_discard_balances(struct ledger *ledger, const char *chain, uint32_t max_height, struct error *error)
{
	return STORE_CALL(get_queue(ledger, QUEUE_WRITES)->store, discard_balances, chain, max_height, error) ||
	       fail(error, "cannot write %s: %s", ledger->location, error->text);
}

struct ledger_request *ledger_save_adjustments(struct ledger *ledger, const struct adjustment *adjustments,
					       size_t adjustment_count, ledger_save_fn *callback, void *context)
{
	return adjustment_log_append(&ledger->adjustment_log, get_queue(ledger, QUEUE_WRITES), adjustments,
				     adjustment_count, callback, context);
}

const struct adjustment *ledger_get_adjustments(const struct ledger *ledger, size_t *adjustment_count)
{
	*adjustment_count = ledger->adjustment_log.count;
	return ledger->adjustment_log.adjustments;
}

struct ledger_request *ledger_query_blocks(struct ledger *ledger, const struct block_filter *filter,
					   ledger_blocks_fn *callback, void *context)
{
	return submit_blocks_query(get_queue(ledger, QUEUE_QUERIES), filter, callback, context);
}

struct ledger_request *ledger_query_chain_totals(struct ledger *ledger, const struct block_filter *filter,
						 const struct chain_totals *chains, size_t chain_count,
						 ledger_totals_fn *callback, void *context)
{
	return submit_totals_query(get_queue(ledger, QUEUE_QUERIES), filter, chains, chain_count, callback, context);
}

struct ledger_request *ledger_query_member_history(struct ledger *ledger, enum history_span span, const char *address,
						   const struct script *script, ledger_history_fn *callback,
						   void *context)
{
	struct history history = rollup_get_empty_history(
		span, ledger->writer ? journal_writer_get_rollup_time(ledger->writer) : get_wall_time());

	return submit_history_query(get_queue(ledger, QUEUE_QUERIES), &history, address, script, callback, context);
}

/* Opening and closing */

static bool lock_directory(struct ledger *ledger, const char *directory, struct error *error)
{
	if (!create_directories(directory))
		return fail(error, "cannot create the directory %s: %s", directory, strerror(errno));
	ledger->directory_fd = open(directory, O_DIRECTORY | O_CLOEXEC);
	if (ledger->directory_fd >= 0 && flock(ledger->directory_fd, LOCK_EX | LOCK_NB) == 0)
		return access(directory, W_OK) == 0 ||
		       fail(error, "cannot write to the directory %s: %s", directory, strerror(errno));
	if (errno == EWOULDBLOCK)
		return fail(error, "it is in use by another Assay; stop that process, or use a different data_dir");
	return fail(error, "cannot lock the directory %s: %s", directory, strerror(errno));
}

static bool open_persistent_store(struct ledger *ledger, const struct store_backend *backend,
				  const struct settings *settings, struct error *error)
{
	if (!lock_directory(ledger, settings->data_dir, error) || !check_store_not_lost(backend, settings, error))
		return false;
	ledger->store = backend->open(settings, STORE_PERSISTENT, error);
	ledger->writer = ledger->store ? journal_writer_create(ledger->store, settings, error) : nullptr;
	if (!ledger->writer)
		return false;
	for (size_t i = 0; i < QUEUE_COUNT; i++) {
		ledger->queues[i].store = STORE_CALL(ledger->store, connect, error);
		ledger->queues[i].location = ledger->location;
		if (!ledger->queues[i].store)
			return false;
	}
	return true;
}

static bool open_temporary_store(struct ledger *ledger, const struct store_backend *backend,
				 const struct settings *settings, struct error *error)
{
	struct store *store =
		settings->data_dir && (journal_exists(settings->data_dir) || !backend->is_absent(settings))
			? rollup_open_copy(backend, settings, error)
			: backend->open(settings, STORE_EMPTY, error);

	ledger->queues[0].store = store;
	ledger->queues[0].location = ledger->location;
	return store;
}

static bool load_state(struct ledger *ledger, struct error *error)
{
	struct store *store = ledger->queues[0].store;
	struct store_state state;

	if (!STORE_CALL(store, read_state, &state, error))
		return false;
	ledger->pool = state.pool;
	payouts_get_chain(ledger->payouts, nullptr)->checkpoint = state.checkpoint;
	ledger->max_account_id = state.max_account_id;
	memcpy(ledger->network, state.network, sizeof ledger->network);
	window_restore_size(ledger->window, state.pool.window_size, state.pool.window_horizon);
	return STORE_CALL(store, read_slices, ledger->window, error) && load_balances(ledger->payouts, store, error) &&
	       STORE_CALL(store, read_aux_chains, ledger->payouts, error) &&
	       adjustment_log_load(&ledger->adjustment_log, store, error);
}

static struct ledger *create_ledger(const struct store_backend *backend, const struct settings *settings,
				    bool persistent, struct error *error)
{
	struct ledger *ledger = allocate_array(1, sizeof *ledger);

	ledger->location = settings->data_dir ? backend->format_location(settings) : format_string("(in memory)");
	ledger->directory_fd = -1;
	ledger->payouts = payouts_create();
	ledger->window = payouts_get_window(ledger->payouts);
	payouts_set_parent_name(ledger->payouts, settings->coin->name);
	ledger->aux_writer.payouts = ledger->payouts;
	ledger->adjustment_log.payouts = ledger->payouts;
	ledger->epoch = 1;
	if ((persistent ? open_persistent_store : open_temporary_store)(ledger, backend, settings, error) &&
	    load_state(ledger, error))
		return ledger;
	error_set(error, "cannot use the ledger %s: %s", ledger->location, error->text);
	ledger_close(ledger);
	return nullptr;
}

struct ledger *ledger_create(const struct store_backend *backend, const struct settings *settings, struct error *error)
{
	return create_ledger(backend, settings, settings->data_dir, error);
}

struct ledger *ledger_create_copy(const struct store_backend *backend, const struct settings *settings,
				  struct error *error)
{
	return create_ledger(backend, settings, false, error);
}

void ledger_close(struct ledger *ledger)
{
	if (!ledger)
		return;
	ledger_stop(ledger);
	submit_chain_write(ledger);
	aux_writer_flush(&ledger->aux_writer, get_queue(ledger, QUEUE_WRITES), true);
	write_counters(ledger);
	truncate_accounts(ledger, &ledger->dirty_accounts, 0);
	truncate_accounts(ledger, &ledger->open_accounts, 0);
	truncate_accounts(ledger, &ledger->closed_accounts, 0);
	for (size_t i = 0; i < QUEUE_COUNT; i++)
		if (ledger->queues[i].store)
			STORE_CALL(ledger->queues[i].store, close);
	journal_writer_free(ledger->writer);
	if (ledger->store)
		STORE_CALL(ledger->store, close);
	if (ledger->directory_fd >= 0)
		close(ledger->directory_fd);
	payouts_free(ledger->payouts);
	bytes_clear(&ledger->frame);
	bytes_clear(&ledger->claims_records);
	free(ledger->adjustment_log.adjustments);
	free(ledger->batch);
	free(ledger->location);
	free(ledger);
}
