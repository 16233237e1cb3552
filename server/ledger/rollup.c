#include "ledger/rollup.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "ledger/sampler.h"

enum {
	PREFETCH_COUNT = 32,
	RUN_BYTES = 256 * 1024,
	RETAINED_ACCOUNTS_MAX = 100000,
	ACCOUNT_RETENTION_DAYS = 400,
	SECONDS_PER_DAY = 86400,
};

static const struct history_resolution {
	int64_t period_seconds, period_count;
} resolutions[HISTORY_SPAN_COUNT] = {
	[HISTORY_HOUR] = {60, 60},
	[HISTORY_DAY] = {900, 96},
	[HISTORY_MONTH] = {14400, HISTORY_PERIODS_MAX},
};

/* An account's latest record in the journal, plus the later shares that refer to it. */
struct account_totals {
	struct window_entry *window_entry; /* nullptr if no record has this index */
	int64_t minute;                    /* Unix time / 60 */
	double minute_work;
	struct account_record record;
};

struct minute_work {
	int64_t minute;
	const char *address; /* borrowed from an account_totals */
	double work;
};

struct rollup {
	struct store *store;
	struct error *error;
	bool failed, is_incomplete;
	double min_time; /* earlier times are from a wall clock that was behind */
	uint64_t next_share, lost_count;

	struct share_record prefetched[PREFETCH_COUNT]; /* decoded shares whose account_totals are being prefetched */
	size_t prefetched_count;

	struct pool_record pool;
	struct pplns_window *window; /* this generation's shares only */
	struct account_totals *accounts;
	size_t account_count, account_capacity;
	struct minute_work *minutes;
	size_t minute_count, minute_capacity;
	struct history_row *history;
	size_t history_count, history_capacity;

	struct share_run run;
	struct share_record previous_in_run;
	struct rollup_job {
		struct job_record record;
		uint64_t run_first_share; /* of the last run that has the record */
	} jobs[JOB_SLOT_COUNT];
};

void copy_account_strings(struct account *account, const struct account *source)
{
	size_t name_size = strlen(source->name) + 1, address_size = strlen(source->address) + 1;
	char *strings = allocate_array(name_size + address_size, 1);

	account->name = memcpy(strings, source->name, name_size);
	account->address = memcpy(strings + name_size, source->address, address_size);
}

struct window_entry *acquire_window_entry(struct pplns_window *window, const struct account *account)
{
	return account->is_plain ? window_acquire_entry(window, "", &(struct script){})
				 : window_acquire_entry(window, account->address, &account->script);
}

static void flush_run(struct rollup *rollup)
{
	if (rollup->run.records.size && !rollup->failed)
		rollup->failed = !STORE_CALL(rollup->store, write_run, &rollup->run, rollup->error);
	rollup->run.records.size = 0;
}

/* Each run repeats the job records of its shares, so that it can be deleted on its own. Returns the share's job_id, or
 * 0 if that record was in a lost frame. */
static uint32_t append_job_to_run(struct rollup *rollup, uint32_t job_id)
{
	struct rollup_job *job = &rollup->jobs[job_id % JOB_SLOT_COUNT];

	if (!job_id || job->record.id != job_id)
		return 0;
	if (job->run_first_share != rollup->run.first_share)
		journal_encode_job(&rollup->run.records, &job->record);
	job->run_first_share = rollup->run.first_share;
	return job_id;
}

static void append_to_run(struct rollup *rollup, const struct share_record *share, uint32_t account_id)
{
	struct share_credit credit = share->credit;

	if (!rollup->run.records.size) {
		rollup->previous_in_run = (struct share_record){};
		rollup->run.first_share = rollup->pool.totals.accepted;
		rollup->run.time = fmax(credit.time, rollup->min_time);
	}
	credit.account = account_id;
	credit.best_difficulty = 0;
	credit.evidence.job_id = append_job_to_run(rollup, credit.evidence.job_id);
	journal_encode_share(&rollup->run.records, &rollup->previous_in_run, &credit, &share->header);
	if (rollup->run.records.size >= RUN_BYTES)
		flush_run(rollup);
}

static void flush_minute(struct rollup *rollup, struct account_totals *totals)
{
	if (totals->minute_work > 0) {
		RESERVE_ARRAY(rollup->minutes, rollup->minute_capacity, rollup->minute_count + 1);
		rollup->minutes[rollup->minute_count++] =
			(struct minute_work){totals->minute, totals->record.account.address, totals->minute_work};
	}
	totals->minute_work = 0;
}

static void aggregate_share(struct rollup *rollup, const struct share_record *share)
{
	const struct share_credit *credit = &share->credit;
	int64_t minute = (int64_t)(credit->time > rollup->min_time ? credit->time : rollup->min_time) / 60;
	struct account_totals *totals = &rollup->accounts[credit->account];

	apply_share_credit(&rollup->pool.totals, &totals->record.account, credit);
	append_to_run(rollup, share, totals->record.id);
	if (credit->slice)
		window_add_work(rollup->window, totals->window_entry, credit->slice,
				difficulty_to_units(credit->difficulty));
	if (minute != totals->minute)
		flush_minute(rollup, totals);
	totals->minute = minute;
	totals->minute_work += credit->difficulty;
}

static void aggregate_prefetched(struct rollup *rollup)
{
	for (size_t i = 0; i < rollup->prefetched_count; i++)
		aggregate_share(rollup, &rollup->prefetched[i]);
	rollup->prefetched_count = 0;
}

/* The shares of a run are consecutive, so a gap in the numbers ends it. Lost shares keep their numbers. */
static void skip_to_share(struct rollup *rollup, uint64_t number)
{
	aggregate_prefetched(rollup);
	flush_run(rollup);
	rollup->lost_count += number > rollup->next_share ? number - rollup->next_share : 0;
	rollup->next_share = number;
	rollup->pool.totals.accepted = number - 1;
}

static void handle_share(struct rollup *rollup, const struct share_record *share)
{
	if (share->credit.account >= rollup->account_count ||
	    (rollup->is_incomplete && !rollup->accounts[share->credit.account].window_entry)) {
		skip_to_share(rollup, rollup->next_share + 1);
		return;
	}
	const struct account_totals *totals = &rollup->accounts[share->credit.account];

	__builtin_prefetch(totals);
	__builtin_prefetch(&totals->record.account.last_share_time);
	rollup->next_share++;
	rollup->prefetched[rollup->prefetched_count++] = *share;
	if (rollup->prefetched_count == PREFETCH_COUNT)
		aggregate_prefetched(rollup);
}

static void handle_account(struct rollup *rollup, uint32_t index, struct account_record record)
{
	RESERVE_ARRAY(rollup->accounts, rollup->account_capacity, (size_t)index + 1);
	while (rollup->account_count <= index)
		rollup->accounts[rollup->account_count++] = (struct account_totals){};
	struct account_totals *totals = &rollup->accounts[index];

	if (totals->window_entry) {
		aggregate_prefetched(rollup);
		record.account.name = totals->record.account.name;
		record.account.address = totals->record.account.address;
	} else {
		totals->window_entry = acquire_window_entry(rollup->window, &record.account);
		copy_account_strings(&record.account, &record.account);
	}
	totals->record = record;
}

static void handle_pool(struct rollup *rollup, const struct pool_record *pool)
{
	aggregate_prefetched(rollup);
	rollup->pool = *pool;
	window_restore_size(rollup->window, pool->window_size, pool->window_horizon);
}

static void handle_job(struct rollup *rollup, const struct job_record *record)
{
	aggregate_prefetched(rollup);
	rollup->jobs[record->id % JOB_SLOT_COUNT] = (struct rollup_job){.record = *record};
}

static void handle_claims(struct rollup *rollup, const struct claims_record *record)
{
	rollup->failed =
		!STORE_CALL(rollup->store, write_claims, &record->block_id, record->text, record->size, rollup->error);
}

/* With `accounts_only`, registers the accounts, so that a share whose record is in a lost frame can use a later one. */
static void replay_frames(struct rollup *rollup, const struct bytes *frames, bool accounts_only)
{
	struct record_reader reader = {};
	struct frame_header header;

	for (size_t offset = 0; offset < frames->size && !rollup->failed; offset += header.size) {
		memcpy(&header, frames->data + offset, sizeof header);
		reader.cursor = frames->data + offset + sizeof header;
		reader.end = frames->data + offset + header.size;
		if (header.next_share) /* in version 1, a share's fields continue from the previous frame */
			reader.share = (struct share_record){};
		if (header.next_share && header.next_share != rollup->next_share && !accounts_only)
			skip_to_share(rollup, header.next_share);
		for (enum record_kind kind; !rollup->failed && (kind = journal_decode_record(&reader)) != RECORD_END;) {
			if (kind == RECORD_SHARE && !accounts_only)
				handle_share(rollup, &reader.share);
			else if (kind == RECORD_POOL && !accounts_only)
				handle_pool(rollup, &reader.pool);
			else if (kind == RECORD_JOB && !accounts_only)
				handle_job(rollup, &reader.job);
			else if (kind == RECORD_CLAIMS && !accounts_only)
				handle_claims(rollup, &reader.claims);
			else if (kind == RECORD_ACCOUNT)
				handle_account(rollup, reader.account_index, reader.account);
			else if (kind == RECORD_CORRUPT)
				rollup->failed =
					!fail(rollup->error, "the journal has an invalid record before byte %td",
					      reader.cursor - frames->data);
		}
	}
}

static int compare_minutes(const void *left, const void *right)
{
	const struct minute_work *a = left, *b = right;

	if (a->minute != b->minute)
		return a->minute < b->minute ? -1 : 1;
	return a->address == b->address ? 0 : strcmp(a->address, b->address);
}

static void append_history_rows(struct rollup *rollup, int64_t minute, const char *address, double work)
{
	RESERVE_ARRAY(rollup->history, rollup->history_capacity, rollup->history_count + HISTORY_SPAN_COUNT);
	for (size_t span = 0; span < HISTORY_SPAN_COUNT; span++) {
		int64_t period_seconds = resolutions[span].period_seconds;

		rollup->history[rollup->history_count++] = (struct history_row){
			period_seconds, 60 * minute / period_seconds * period_seconds, address, work};
	}
}

/* Sums each minute's work by address, and for the pool. */
static void aggregate_history(struct rollup *rollup)
{
	double address_work = 0, pool_work = 0;

	for (size_t i = 0; i < rollup->account_count; i++)
		flush_minute(rollup, &rollup->accounts[i]);
	if (rollup->minute_count)
		qsort(rollup->minutes, rollup->minute_count, sizeof *rollup->minutes, compare_minutes);
	for (size_t i = 0; i < rollup->minute_count; i++) {
		const struct minute_work *entry = &rollup->minutes[i];
		const struct minute_work *next = i + 1 < rollup->minute_count ? entry + 1 : nullptr;

		address_work += entry->work;
		pool_work += entry->work;
		if (!next || compare_minutes(entry, next) != 0) {
			if (*entry->address)
				append_history_rows(rollup, entry->minute, entry->address, address_work);
			address_work = 0;
		}
		if (!next || next->minute != entry->minute) {
			append_history_rows(rollup, entry->minute, "", pool_work);
			pool_work = 0;
		}
	}
}

/* Primary key order. Records of the same account stay in journal order, so that the latest is written last. */
static int compare_by_account_id(const void *left, const void *right)
{
	const struct account_record *a = *(const struct account_record *const *)left,
				    *b = *(const struct account_record *const *)right;

	if (a->id != b->id)
		return a->id < b->id ? -1 : 1;
	return (a > b) - (a < b);
}

static bool write_aggregates(struct rollup *rollup, const struct generation *generation)
{
	const struct account_record **accounts = allocate_array(rollup->account_count, sizeof(struct account_record *));
	size_t account_count = 0;

	for (size_t i = 0; i < rollup->account_count; i++)
		if (rollup->accounts[i].window_entry)
			accounts[account_count++] = &rollup->accounts[i].record;
	qsort(accounts, account_count, sizeof(struct account_record *), compare_by_account_id);
	aggregate_history(rollup);
	size_t slice_count;
	struct slice_row *slices = window_get_rows(rollup->window, &slice_count);
	struct store_batch batch = {
		.generation = generation->number,
		.retention_time = generation->end_time,
		.pool = rollup->pool,
		.accounts = accounts,
		.account_count = account_count,
		.history = rollup->history,
		.history_count = rollup->history_count,
		.slices = slices,
		.slice_count = slice_count,
	};
	bool written = STORE_CALL(rollup->store, write_batch, &batch, rollup->error);

	free(slices);
	free(accounts);
	return written;
}

static void clear_rollup(struct rollup *rollup)
{
	for (size_t i = 0; i < rollup->account_count; i++) {
		free((char *)rollup->accounts[i].record.account.name);
		window_release_entry(rollup->window, rollup->accounts[i].window_entry);
	}
	window_free(rollup->window);
	free(rollup->accounts);
	free(rollup->minutes);
	free(rollup->history);
	bytes_clear(&rollup->run.records);
}

bool rollup_generation(struct store *store, const struct generation *generation, struct error *error)
{
	struct store_state state;

	if (!STORE_CALL(store, read_state, &state, error))
		return false;
	if (state.generation >= generation->number)
		return true;
	struct rollup rollup = {.store = store,
				.error = error,
				.is_incomplete = generation->is_incomplete,
				.min_time = fmin(generation->start_time, generation->end_time),
				.next_share = state.pool.totals.accepted + 1,
				.window = window_create()};

	handle_pool(&rollup, &state.pool);
	if (generation->is_incomplete)
		replay_frames(&rollup, &generation->frames, true);
	rollup.failed = rollup.failed || !STORE_CALL(store, delete_uncounted_runs, error);
	replay_frames(&rollup, &generation->frames, false);
	aggregate_prefetched(&rollup);
	flush_run(&rollup);
	bool ok = !rollup.failed && write_aggregates(&rollup, generation);

	if (ok && rollup.lost_count)
		log_error("the ledger has lost %" PRIu64 " shares before share %" PRIu64
			  ", through corruption or a power loss",
			  rollup.lost_count, rollup.next_share);
	clear_rollup(&rollup);
	return ok;
}

bool rollup_journal(struct store *store, struct journal *journal, struct error *error)
{
	struct store_state state;
	struct generation generations[2] = {};
	bool ok = STORE_CALL(store, read_state, &state, error);

	/* Newer first: if a running pool has written to that, the older is complete. */
	for (size_t i = COUNT_OF(generations); ok && i--;) {
		generations[i] = (struct generation){.number = state.generation + 1 + i,
						     .start_time = state.retention_time,
						     .end_time = state.retention_time};
		ok = journal_read(journal, &generations[i], error);
	}
	/* The order differs if the store is older than the journal, as after a restore. */
	size_t first_index = generations[0].number > generations[1].number;

	for (size_t i = 0; i < COUNT_OF(generations); i++) {
		struct generation *generation = &generations[i ^ first_index];

		ok = ok && (!generation->frames.size || rollup_generation(store, generation, error));
		bytes_clear(&generation->frames);
	}
	return ok && STORE_CALL(store, delete_uncounted_runs, error);
}

bool check_store_not_lost(const struct store_backend *backend, const struct settings *settings, struct error *error)
{
	/* The store is created before the journal, so this order is safe while another process does that. */
	return !journal_exists(settings->data_dir) || !backend->is_absent(settings) ||
	       fail(error,
		    "it is missing, but its journal exists; restore a backup, or move %s/ledger.* away to start an "
		    "empty ledger",
		    settings->data_dir);
}

struct store *rollup_open_copy(const struct store_backend *backend, const struct settings *settings,
			       struct error *error)
{
	if (!check_store_not_lost(backend, settings, error))
		return nullptr;
	/* The journal is opened first, so that each generation is either in the copied rows or in the open files. */
	struct journal *journal = journal_open(settings->data_dir, error);
	struct store *store = journal ? backend->open(settings, STORE_COPY, error) : nullptr;

	if (store && !rollup_journal(store, journal, error)) {
		STORE_CALL(store, close);
		store = nullptr;
	}
	journal_close(journal);
	return store;
}

bool rollup_prune(struct store *store, const struct ledger_settings *settings, double retention_time,
		  uint64_t min_slice, bool prune_accounts, struct error *error)
{
	double now = fmin(retention_time, get_wall_time());
	struct store_retention retention = {
		.min_run_time = now - (double)settings->keep_days * SECONDS_PER_DAY,
		.max_run_bytes = (int64_t)settings->keep_mb << 20,
		.min_slice = min_slice,
		.max_account_count = prune_accounts ? RETAINED_ACCOUNTS_MAX : 0,
		.min_account_time = now - (double)ACCOUNT_RETENTION_DAYS * SECONDS_PER_DAY,
	};

	for (size_t span = 0; span < HISTORY_SPAN_COUNT; span++) {
		const struct history_resolution *resolution = &resolutions[span];

		retention.min_history[span] = (struct history_row){
			.period_seconds = resolution->period_seconds,
			.start = (int64_t)now - resolution->period_seconds * (resolution->period_count + 2)};
	}
	return sample_expired_runs(store, &retention, error) && STORE_CALL(store, prune, &retention, error) &&
	       (!prune_accounts || thin_samples(store, error));
}

struct history rollup_get_empty_history(enum history_span span, double end_time)
{
	const struct history_resolution *resolution = &resolutions[span];
	int64_t first_period = (int64_t)ceil(end_time / (double)resolution->period_seconds) - resolution->period_count;

	return (struct history){.start = (double)(first_period * resolution->period_seconds),
				.end = end_time,
				.period_seconds = (unsigned)resolution->period_seconds,
				.count = (size_t)resolution->period_count};
}
