#include "ledger/journal_writer.h"

#include <math.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "ledger/retention_clock.h"
#include "ledger/rollup.h"

enum {
	MEGABYTE = 1 << 20,
	GENERATION_MB_MAX = 64,
	BACKLOG_MB_MAX = 128,
	ROTATION_SECONDS = 10,
	ACCOUNTS_PER_DELAY_SECOND = 2000,
	LOADED_ACCOUNTS_MAX = 5000,
	IDLE_ROTATION_SECONDS = 3600,
	ACCOUNT_PRUNE_SECONDS = 3600,
	RETRY_SECONDS = 2,
	SYNC_TIMEOUT_SECONDS = 5,
	ROLLUP_TIMEOUT_SECONDS = 10, /* plus one for each megabyte */
};

static constexpr double sync_interval_seconds = 0.5;

struct journal_writer {
	struct journal *journal;
	struct store *store;
	struct store *checked_store; /* the sync thread's connection */
	struct ledger_settings settings;
	pthread_t sync_thread, rollup_thread;

	/* Event loop only. */
	struct generation open;
	size_t max_size;                        /* of a generation, in bytes */
	double opened_time, account_prune_time; /* monotonic */
	bool append_attempted;
	struct retention_clock clock;

	/* The monotonic times by which the running sync and rollup should end; 0 if there is none. */
	_Atomic double sync_deadline, rollup_deadline;

	pthread_mutex_t lock; /* protects the fields below; never held during I/O */
	pthread_cond_t changed;
	bool stopping, has_closed_generation;
	double rollup_time;
	struct error store_error, rollup_error; /* empty unless the last attempt failed */
	/* The event loop sets these unless has_closed_generation; then they belong to the rollup thread. */
	struct generation closed;
	uint64_t min_slice;
	double closed_time;
	bool prune_accounts;
};

/* Requires the lock. Returns false, early, if the writer is stopping. */
static bool sleep_unless_stopping(struct journal_writer *writer, double seconds)
{
	struct timeval end = seconds_to_timeval(get_monotonic_time() + seconds);
	struct timespec deadline = {end.tv_sec, 1000 * end.tv_usec};

	while (!writer->stopping &&
	       !pthread_cond_clockwait(&writer->changed, &writer->lock, CLOCK_MONOTONIC, &deadline))
		continue;
	return !writer->stopping;
}

static void sync_files(struct journal_writer *writer)
{
	struct error error;

	writer->sync_deadline = get_monotonic_time() + SYNC_TIMEOUT_SECONDS;
	journal_sync(writer->journal);
	bool is_intact = STORE_CALL(writer->checked_store, recover, &error);

	writer->sync_deadline = 0;
	pthread_mutex_lock(&writer->lock);
	bool has_changed = !is_intact && strcmp(error.text, writer->store_error.text) != 0;

	writer->store_error = is_intact ? (struct error){} : error;
	pthread_mutex_unlock(&writer->lock);
	if (has_changed)
		log_error("%s", error.text);
}

static void *run_sync_thread(void *context)
{
	struct journal_writer *writer = context;

	pthread_mutex_lock(&writer->lock);
	while (sleep_unless_stopping(writer, sync_interval_seconds)) {
		pthread_mutex_unlock(&writer->lock);
		sync_files(writer);
		pthread_mutex_lock(&writer->lock);
	}
	pthread_mutex_unlock(&writer->lock);
	return nullptr;
}

/* The file is recycled only after the store is durable. It can be retried after a failure. */
static bool flush_generation(struct journal_writer *writer, const struct generation *generation, struct error *error)
{
	struct error other_error;
	bool is_stored = rollup_generation(writer->store, generation, error);

	/* Prune after a failure too: on a full disk, that may free the space for the retry. */
	if (!rollup_prune(writer->store, &writer->settings, generation->end_time, writer->min_slice,
			  writer->prune_accounts, &other_error) &&
	    is_stored)
		log_warning("cannot prune the ledger: %s", other_error.text);
	/* Sync after a failure too: a full disk may be full of write-ahead log. */
	if (STORE_CALL(writer->store, sync, is_stored ? error : &other_error) && is_stored)
		return journal_recycle(writer->journal, generation->number, error);
	if (!journal_rewrite(writer->journal, generation, &other_error))
		error_set(error, "%s; %s", error->text, other_error.text);
	return false;
}

/* A well-used buffer is kept for a later generation, which saves a page fault for every 90 shares. */
static void empty_frames(struct bytes *frames)
{
	if (frames->size < frames->capacity / 4)
		bytes_clear(frames);
	frames->size = 0;
}

static bool flush_closed_generation(struct journal_writer *writer, bool retrying, struct error *error)
{
	writer->rollup_deadline =
		get_monotonic_time() + ROLLUP_TIMEOUT_SECONDS + (double)writer->closed.frames.size / MEGABYTE;
	bool flushed = flush_generation(writer, &writer->closed, error);

	writer->rollup_deadline = 0;
	if (flushed)
		empty_frames(&writer->closed.frames);
	else
		error_set(error, "cannot roll up the ledger: %s", error->text);
	if (!flushed && !retrying)
		log_error("%s; the shares stay in the journal; retrying every %d s", error->text, RETRY_SECONDS);
	if (flushed && retrying)
		log_info("the ledger rollup has recovered");
	return flushed;
}

static void *run_rollup_thread(void *context)
{
	struct journal_writer *writer = context;
	bool retrying = false;
	struct error error;

	pthread_mutex_lock(&writer->lock);
	while (!writer->stopping) {
		if (!writer->has_closed_generation) {
			pthread_cond_wait(&writer->changed, &writer->lock);
			continue;
		}
		pthread_mutex_unlock(&writer->lock);
		retrying = !flush_closed_generation(writer, retrying, &error);
		pthread_mutex_lock(&writer->lock);
		writer->rollup_error = retrying ? error : (struct error){};
		if (retrying) {
			sleep_unless_stopping(writer, RETRY_SECONDS);
		} else {
			writer->has_closed_generation = false;
			writer->rollup_time = writer->closed_time;
		}
	}
	pthread_mutex_unlock(&writer->lock);
	return nullptr;
}

static bool recover_journal(struct journal_writer *writer, struct error *error)
{
	struct store_state state;

	if (!(rollup_journal(writer->store, writer->journal, error) && STORE_CALL(writer->store, sync, error) &&
	      STORE_CALL(writer->store, read_state, &state, error)))
		return false;
	writer->clock = (struct retention_clock){.time = state.retention_time, .update_time = get_monotonic_time()};
	writer->open = (struct generation){.number = state.generation + 1, .start_time = state.retention_time};
	return journal_recycle(writer->journal, 0, error) && journal_recycle(writer->journal, 1, error);
}

struct journal_writer *journal_writer_create(struct store *store, const struct settings *settings, struct error *error)
{
	struct journal_writer *writer = allocate_array(1, sizeof *writer);

	writer->store = store;
	writer->journal = journal_open(settings->data_dir, error);
	if (!writer->journal || !recover_journal(writer, error) ||
	    !(writer->checked_store = STORE_CALL(store, connect, error))) {
		journal_close(writer->journal);
		free(writer);
		return nullptr;
	}
	writer->settings = settings->ledger;
	writer->max_size = (size_t)(fmin(GENERATION_MB_MAX, fmax(settings->ledger.keep_mb / 4.0, 0.25)) * MEGABYTE);
	writer->opened_time = get_monotonic_time();
	writer->account_prune_time = -INFINITY;
	writer->rollup_time = get_wall_time();
	pthread_mutex_init(&writer->lock, nullptr);
	pthread_cond_init(&writer->changed, nullptr);
	writer->sync_thread = thread_start("ledger-sync", run_sync_thread, writer);
	writer->rollup_thread = thread_start("ledger-rollup", run_rollup_thread, writer);
	return writer;
}

static void advance_clock(struct journal_writer *writer, double monotonic_time)
{
	writer->open.end_time = retention_clock_advance(&writer->clock, get_wall_time(), monotonic_time);
}

static void flush_remainder(struct journal_writer *writer)
{
	struct error error;

	advance_clock(writer, get_monotonic_time());
	sync_files(writer);
	if ((!writer->has_closed_generation || flush_generation(writer, &writer->closed, &error)) &&
	    flush_generation(writer, &writer->open, &error))
		return;
	log_warning("cannot roll up the ledger: %s; the journal will be replayed at the next start", error.text);
	sync_files(writer); /* a file may have been lost since the last check */
	if (!journal_rewrite(writer->journal, &writer->open, &error))
		log_error("%s", error.text);
}

void journal_writer_free(struct journal_writer *writer)
{
	if (!writer)
		return;
	pthread_mutex_lock(&writer->lock);
	writer->stopping = true;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
	pthread_join(writer->sync_thread, nullptr);
	pthread_join(writer->rollup_thread, nullptr);
	flush_remainder(writer);
	STORE_CALL(writer->checked_store, close);
	journal_close(writer->journal);
	bytes_clear(&writer->open.frames);
	bytes_clear(&writer->closed.frames);
	free(writer);
}

bool journal_writer_check_writable(const struct journal_writer *writer, struct error *error)
{
	if (writer->open.frames.size > (size_t)BACKLOG_MB_MAX * MEGABYTE)
		return fail(error, "the rollup backlog exceeds %d MB", BACKLOG_MB_MAX);
	return journal_check(writer->journal, writer->open.number, error);
}

bool journal_writer_append(struct journal_writer *writer, struct bytes *frame, uint64_t next_share, struct error *error)
{
	writer->append_attempted = true;
	return journal_writer_check_writable(writer, error) &&
	       journal_write(writer->journal, &writer->open, frame, next_share, error);
}

static void close_generation(struct journal_writer *writer, uint64_t min_slice, double now)
{
	writer->min_slice = min_slice;
	writer->prune_accounts = now - writer->account_prune_time >= ACCOUNT_PRUNE_SECONDS;
	if (writer->prune_accounts)
		writer->account_prune_time = now;
	struct generation next = {.number = writer->open.number + 1,
				  .frames = writer->closed.frames,
				  .start_time = writer->open.end_time};

	writer->closed = writer->open;
	writer->open = next;
	writer->has_closed_generation = true;
	writer->closed_time = get_wall_time();
	writer->opened_time = now;
	writer->append_attempted = false;
	pthread_cond_broadcast(&writer->changed);
}

bool journal_writer_rotate(struct journal_writer *writer, size_t account_count, size_t loaded_count, uint64_t min_slice)
{
	double now = get_monotonic_time();
	double max_age_seconds = writer->append_attempted
					 ? ROTATION_SECONDS + (double)account_count / ACCOUNTS_PER_DELAY_SECOND
					 : IDLE_ROTATION_SECONDS;
	struct error error;
	/* A failed file of the next generation is recycled once two rotations have reached it. */
	bool due = writer->open.frames.size >= writer->max_size || loaded_count >= LOADED_ACCOUNTS_MAX ||
		   now - writer->opened_time >= max_age_seconds || !journal_writer_check_writable(writer, &error) ||
		   !journal_check(writer->journal, writer->open.number + 1, &error);

	advance_clock(writer, now);
	pthread_mutex_lock(&writer->lock);
	bool idle = !writer->has_closed_generation;

	if (idle && due) {
		close_generation(writer, min_slice, now);
	} else if (idle && !writer->open.frames.size) {
		writer->rollup_time = get_wall_time();
		bytes_clear(&writer->open.frames);
		bytes_clear(&writer->closed.frames);
	}
	pthread_mutex_unlock(&writer->lock);
	return idle && due;
}

static bool has_passed(double deadline)
{
	return deadline && get_monotonic_time() > deadline;
}

bool journal_writer_check_health(struct journal_writer *writer, struct error *error)
{
	pthread_mutex_lock(&writer->lock);
	*error = *writer->store_error.text ? writer->store_error : writer->rollup_error;
	pthread_mutex_unlock(&writer->lock);
	if (*error->text)
		return false;
	if (has_passed(writer->sync_deadline))
		return fail(error,
			    "the journal's fdatasync has been blocked for over %d s, so a power loss would lose shares",
			    SYNC_TIMEOUT_SECONDS);
	if (has_passed(writer->rollup_deadline))
		return fail(error, "the ledger's rollup has been blocked for over %d s", ROLLUP_TIMEOUT_SECONDS);
	return journal_check(writer->journal, 0, error) && journal_check(writer->journal, 1, error);
}

double journal_writer_get_rollup_time(struct journal_writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	double rollup_time = writer->rollup_time;

	pthread_mutex_unlock(&writer->lock);
	return rollup_time;
}
