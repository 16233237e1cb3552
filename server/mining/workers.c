#include "mining/workers.h"

#include <ctype.h>
#include <math.h>
#include <search.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/string_map.h"
#include "base/target.h"
#include "base/text.h"
#include "hashes/sha256d/merkle.h"

enum {
	RESTORE_SECONDS = 7 * 86400,
	STORE_SECONDS = 5,
	STORE_BATCH_SIZE = 1000,
	FINAL_STORE_SECONDS = 3, /* well within the timeout of a shutdown */
	QUIET_SCAN_SECONDS = 5,
	SUMMARY_SECONDS_MAX = 2,
	NAME_DIGEST_SIZE = 8,
	EMBEDDED_SECRET_LENGTH_MIN = 8, /* a shorter secret occurs inside words and addresses by chance */
	SHOWN_USER_AGENT_MAX = 64,
	SHOWN_PEER_ADDRESS_MAX = INET6_ADDRSTRLEN + 8,
};

static constexpr double SUMMARY_SECONDS_PER_WORKER = 1e-4;

struct workers {
	struct workers_params params;
	double quiet_seconds;
	struct string_map by_key;
	void *by_id; /* a tsearch tree */
	uint64_t last_id;
	char *secret; /* or NULL */
	struct worker **array;
	size_t count, capacity;
	TAILQ_HEAD(, worker) idle; /* in eviction order */
	size_t idle_count, loading_count;
	struct log_limit error_log, share_log, store_log;

	struct worker_summary summary;
	double summary_time, quiet_scan_time, store_time; /* monotonic */

	TAILQ_HEAD(, worker) dirty;
	uint64_t storing_ids[STORE_BATCH_SIZE]; /* of the write in progress */
	size_t dirty_count, storing_count;
};

static void set_dirty(struct worker *worker, bool is_dirty)
{
	struct workers *workers = worker->owner;

	if (worker->is_dirty == is_dirty)
		return;
	worker->is_dirty = is_dirty;
	workers->dirty_count += is_dirty ? 1 : (size_t)-1;
	if (is_dirty)
		TAILQ_INSERT_TAIL(&workers->dirty, worker, dirty_link);
	else
		TAILQ_REMOVE(&workers->dirty, worker, dirty_link);
}

static void replace_string(char **string, const char *value, size_t max_length)
{
	char *copy = check_allocation(strndup(value, max_length));

	free(*string);
	*string = copy;
}

static void remove_from_idle(struct worker *worker)
{
	TAILQ_REMOVE(&worker->owner->idle, worker, idle_link);
	worker->owner->idle_count--;
}

static void append_to_idle(struct worker *worker)
{
	TAILQ_INSERT_TAIL(&worker->owner->idle, worker, idle_link);
	worker->owner->idle_count++;
}

static void cancel_account_request(struct worker *worker)
{
	worker->owner->loading_count -= worker->account_request != nullptr;
	ledger_cancel_request(worker->account_request);
	worker->account_request = nullptr;
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t a_id = ((const struct worker *)a)->id, b_id = ((const struct worker *)b)->id;

	return (a_id > b_id) - (a_id < b_id);
}

static void free_worker(struct workers *workers, struct worker *worker)
{
	remove_from_idle(worker);
	set_dirty(worker, false);
	string_map_remove(&workers->by_key, worker);
	tdelete(worker, &workers->by_id, compare_ids);
	workers->array[worker->index] = workers->array[--workers->count];
	workers->array[worker->index]->index = worker->index;
	if (worker->account)
		ledger_release_account(workers->params.ledger, worker->account);
	free(worker->peer_address);
	free(worker->user_agent);
	free(worker->error_message);
	free(worker);
}

static struct worker *create_worker(struct workers *workers, const char *key, const char *name)
{
	size_t key_size = strlen(key) + 1, name_size = strlen(name) + 1;
	struct worker *worker = allocate_array(1, sizeof *worker + key_size + name_size);
	char *strings = (char *)(worker + 1);

	worker->owner = workers;
	worker->id = ++workers->last_id;
	worker->key = memcpy(strings, key, key_size);
	worker->aux_addresses = worker->key + name_size;
	worker->name = memcpy(strings + key_size, name, name_size);
	RESERVE_ARRAY(workers->array, workers->capacity, workers->count + 1);
	worker->index = workers->count++;
	workers->array[worker->index] = worker;
	string_map_add(&workers->by_key, worker);
	check_allocation(tsearch(worker, &workers->by_id, compare_ids));
	/* First to be evicted, so that rejected names cannot displace workers that have logged in. */
	TAILQ_INSERT_HEAD(&workers->idle, worker, idle_link);
	workers->idle_count++;
	return worker;
}

struct worker *workers_find_or_create(struct workers *workers, const char *name, const char *aux_addresses)
{
	char *key = format_string("%s\n%s", name, aux_addresses);
	struct worker *worker = string_map_find(&workers->by_key, key);
	size_t max_count = workers->params.max_count;

	while (!worker && workers->idle_count &&
	       (workers->idle_count >= IDLE_WORKERS_MAX || workers->count >= max_count))
		free_worker(workers, TAILQ_FIRST(&workers->idle));
	if (!worker && workers->count < max_count)
		worker = create_worker(workers, key, name);
	free(key);
	return worker;
}

struct worker *workers_find_by_id(const struct workers *workers, uint64_t id)
{
	struct worker **node = (struct worker **)tfind(&(struct worker){.id = id}, &workers->by_id, compare_ids);

	return node ? *node : nullptr;
}

/* Storage */

static void handle_restored_account(void *context, struct account *account, const struct error *)
{
	if (account)
		worker_set_account(context, account);
}

/* No worker is connected yet, so none is refused. A worker's silence is counted from now. */
static void restore_worker(void *context, const struct worker_record *record)
{
	struct workers *workers = context;
	struct worker *worker = workers_find_or_create(workers, record->name, record->aux_addresses);

	if (record->address)
		(record->is_plain ? ledger_load_plain_account
				  : ledger_load_account)(workers->params.ledger, record->name, record->address,
							 &record->script, handle_restored_account, worker);
	if (worker->account && !worker->account->accepted) /* the ledger stores an account only once it has a share */
		worker->account->rejected = record->rejected_count;
	replace_string(&worker->peer_address, record->peer_address, SHOWN_PEER_ADDRESS_MAX);
	replace_string(&worker->user_agent, record->user_agent, SHOWN_USER_AGENT_MAX);
	replace_string(&worker->error_message, record->error_message, sizeof(struct error));
	worker->error_time = record->error_time;
	worker->first_login_time = record->first_login_time;
	worker->has_diagnosis = record->is_refused;
	worker->is_quiet = record->is_quiet;
	worker->activity = (struct worker_activity){.silence_start_time = get_monotonic_time(),
						    .seconds_per_work = record->share_interval,
						    .max_difficulty = 1};
	remove_from_idle(worker);
	append_to_idle(worker);
}

static struct worker_record make_record(const struct worker *worker)
{
	const struct account *account = worker->account ? worker->account : &(struct account){};

	return (struct worker_record){.name = worker->name,
				      .aux_addresses = worker->aux_addresses,
				      .address = account->address,
				      .script = account->script,
				      .is_plain = account->is_plain,
				      .rejected_count = account->rejected,
				      .peer_address = worker->peer_address ? worker->peer_address : "",
				      .user_agent = worker->user_agent ? worker->user_agent : "",
				      .error_message = worker_get_error(worker),
				      .error_time = worker->error_time,
				      .first_login_time = worker->first_login_time,
				      .share_interval = activity_get_share_interval(&worker->activity),
				      .is_refused = worker->has_diagnosis,
				      .is_quiet = worker->is_quiet};
}

static void log_store_result(void *context, const struct error *error)
{
	if (error)
		log_warning_limited(&((struct workers *)context)->store_log, "the list of workers is not stored: %s",
				    error->text);
}

static void handle_store_result(void *context, const struct error *error)
{
	struct workers *workers = context;

	log_store_result(workers, error);
	for (size_t i = 0; error && i < workers->storing_count; i++) {
		struct worker *worker = workers_find_by_id(workers, workers->storing_ids[i]);

		if (worker)
			set_dirty(worker, true);
	}
	workers->storing_count = 0;
}

/* A found block's write may have to wait for this one, so its size is limited. */
static void store_dirty_workers(struct workers *workers)
{
	size_t record_count = MIN(workers->dirty_count, STORE_BATCH_SIZE);
	struct worker_record *records = allocate_array(record_count, sizeof *records);

	for (size_t i = 0; i < record_count; i++) {
		struct worker *worker = TAILQ_FIRST(&workers->dirty);

		records[i] = make_record(worker);
		workers->storing_ids[i] = worker->id;
		set_dirty(worker, false);
	}
	workers->storing_count = record_count;
	ledger_save_workers(workers->params.ledger, records, record_count, handle_store_result, workers);
	free(records);
}

void workers_forget(struct workers *workers, struct worker *worker)
{
	struct worker_record record = make_record(worker);

	record.is_forgotten = true;
	ledger_save_workers(workers->params.ledger, &record, 1, log_store_result, workers);
	free_worker(workers, worker);
}

/* Life cycle */

struct workers *workers_create(const struct workers_params *params, struct error *error)
{
	struct workers *workers = allocate_array(1, sizeof *workers);

	workers->params = *params;
	workers->quiet_seconds = INFINITY;
	workers->store_time = get_monotonic_time();
	TAILQ_INIT(&workers->idle);
	TAILQ_INIT(&workers->dirty);
	if (ledger_read_workers(params->ledger, get_wall_time() - RESTORE_SECONDS,
				MIN(params->max_count, IDLE_WORKERS_MAX), restore_worker, workers, error))
		return workers;
	workers_free(workers);
	return nullptr;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	double deadline = get_monotonic_time() + FINAL_STORE_SECONDS;

	for (size_t previous_count = SIZE_MAX;
	     workers->dirty_count && workers->dirty_count < previous_count && get_monotonic_time() < deadline;) {
		previous_count = workers->dirty_count; /* which a failure restores */
		store_dirty_workers(workers);
	}
	while (workers->count)
		free_worker(workers, workers->array[0]);
	free((void *)workers->array);
	free(workers->secret);
	free(workers);
}

void workers_apply_settings(struct workers *workers, const struct settings *settings)
{
	workers->params.max_count = settings->limits.workers;
	workers->quiet_seconds = settings->quiet_seconds;
}

size_t workers_get_count(const struct workers *workers)
{
	return workers->count;
}

struct worker *workers_get_by_index(const struct workers *workers, size_t index)
{
	return workers->array[index];
}

void workers_set_secret(struct workers *workers, const char *secret)
{
	free(workers->secret);
	workers->secret = secret ? check_allocation(strdup(secret)) : nullptr;
}

char *workers_redact_secret(const struct workers *workers, const char *user)
{
	size_t secret_length = workers->secret ? strlen(workers->secret) : 0, size;
	char *redacted;
	FILE *stream = check_allocation(open_memstream(&redacted, &size));

	for (const char *cursor = user; *cursor;) {
		bool is_secret = secret_length && strncasecmp(cursor, workers->secret, secret_length) == 0;

		if (is_secret && secret_length < EMBEDDED_SECRET_LENGTH_MIN)
			is_secret = (cursor == user || !isalnum((unsigned char)cursor[-1])) &&
				    !isalnum((unsigned char)cursor[secret_length]);
		if (is_secret)
			fputs("[redacted]", stream);
		else
			fputc(*cursor, stream);
		cursor += is_secret ? secret_length : 1;
	}
	fclose(stream);
	return check_allocation(redacted);
}

void worker_normalize_name(char name[WORKER_NAME_MAX + 1], const char *user)
{
	char escaped[WORKER_NAME_MAX + sizeof "\\xff"]; /* has room for one character too many */
	struct digest digest;

	user += strspn(user, " \t");
	size_t length = strlen(user);

	while (length && user[length - 1] == ' ')
		length--;
	char *trimmed = check_allocation(strndup(user, length));

	text_escape(escaped, sizeof escaped, trimmed);
	free(trimmed);
	if (strlen(escaped) <= WORKER_NAME_MAX) {
		memcpy(name, escaped, strlen(escaped) + 1);
		return;
	}
	text_escape(name, WORKER_NAME_MAX - 2 * NAME_DIGEST_SIZE, user);
	char *suffix = strchr(name, '\0');

	*suffix = '~';
	sha256d(&digest, user, length);
	hex_encode(suffix + 1, &digest, NAME_DIGEST_SIZE);
}

void worker_add_connection(struct worker *worker, const char *peer_address, const char *user_agent)
{
	double now = get_monotonic_time();

	if (worker->connection_count++ == 0) {
		remove_from_idle(worker);
		activity_record_connection(&worker->activity,
					   worker->disconnect_time > 0 ? now - worker->disconnect_time : INFINITY, now);
	}
	if (!worker->account)
		worker->first_login_time = get_wall_time();
	worker->has_diagnosis = false;
	replace_string(&worker->peer_address, peer_address, SHOWN_PEER_ADDRESS_MAX);
	replace_string(&worker->user_agent, user_agent, SHOWN_USER_AGENT_MAX);
	set_dirty(worker, true);
}

void worker_remove_connection(struct worker *worker)
{
	if (--worker->connection_count)
		return;
	cancel_account_request(worker);
	worker->disconnect_time = get_monotonic_time();
	if (worker->activity.interval_count) /* for its share interval */
		set_dirty(worker, true);
	address_release(worker->address);
	worker->address = nullptr;
	append_to_idle(worker);
	if (worker->owner->idle_count > IDLE_WORKERS_MAX)
		free_worker(worker->owner, TAILQ_FIRST(&worker->owner->idle));
}

void worker_set_account(struct worker *worker, struct account *account)
{
	cancel_account_request(worker);
	if (worker->account)
		ledger_release_account(worker->owner->params.ledger, worker->account);
	worker->account = account;
	worker->payee.script = account->script;
	worker->payee.address = account->address;
}

static void handle_account_loaded(void *context, struct account *account, const struct error *error)
{
	struct worker *worker = context;
	struct workers *workers = worker->owner;

	worker->account_request = nullptr;
	workers->loading_count--;
	if (!account) {
		worker_report_error(worker, worker->peer_address, error->text);
		return;
	}
	worker_set_account(worker, account);
	set_dirty(worker, true);
	if (!workers->loading_count)
		workers->params.accounts_loaded(workers->params.context);
}

static bool has_account_for(const struct worker *worker, const struct address *address)
{
	return worker->account && strcmp(worker->account->address, address->text) == 0 &&
	       script_equal(&worker->account->script, &address->script);
}

bool worker_load_account(struct worker *worker, const struct address *address)
{
	if (!has_account_for(worker, address) && !worker->account_request) {
		worker->owner->loading_count++;
		worker->account_request = (worker->is_plain ? ledger_load_plain_account : ledger_load_account)(
			worker->owner->params.ledger, worker->name, address->text, &address->script,
			handle_account_loaded, worker);
	}
	return has_account_for(worker, address);
}

static void log_worker_error(struct log_limit *limit, const char *name, const char *peer_address, const char *message)
{
	log_warning_limited(limit, "miner %s at %s: %s", quote_name(name).text, peer_address, message);
}

void worker_report_error(struct worker *worker, const char *peer_address, const char *message)
{
	log_worker_error(&worker->owner->error_log, worker->name, peer_address, message);
	replace_string(&worker->error_message, message, sizeof(struct error));
	if (!worker->connection_count)
		replace_string(&worker->peer_address, peer_address, SHOWN_PEER_ADDRESS_MAX);
	worker->error_time = get_wall_time();
	worker->has_diagnosis = true;
	set_dirty(worker, true);
}

void workers_report_rejected_login(struct workers *workers, const char *user, const char *aux_addresses,
				   const char *peer_address, const char *message)
{
	char name[WORKER_NAME_MAX + 1], *redacted = workers_redact_secret(workers, user);

	worker_normalize_name(name, redacted);
	free(redacted);
	struct worker *worker = workers_find_or_create(workers, name, aux_addresses);

	if (worker)
		worker_report_error(worker, peer_address, message);
	else
		log_worker_error(&workers->error_log, name, peer_address, message);
}

void workers_report_refused_connection(struct workers *workers, const char *peer_address, const char *message)
{
	char *name = format_string("unknown miner at %s", peer_address);

	workers_report_rejected_login(workers, name, "", peer_address, message);
	free(name);
}

static const char *describe_rejection(enum share_result result)
{
	static const char *const descriptions[] = {
		[SHARE_ACCEPTED] = "",
		[SHARE_STALE] = "stale share: its job was out of date; a few of these are normal",
		[SHARE_DUPLICATE] = "duplicate share: it was submitted before",
		[SHARE_LOW_DIFFICULTY] =
			"low difficulty share: many of these mean the wrong algorithm or faulty hardware",
		[SHARE_UNAUTHORIZED] = "unauthorized share: its user name has not logged in on this connection",
		[SHARE_BAD_NTIME] = "a share's ntime is outside the range that the chain allows",
		[SHARE_BAD_VERSION] = "a share's version has rolled bits outside the negotiated mask",
		[SHARE_MALFORMED] = "malformed share: a field is missing, is not hex or has the wrong length",
		[SHARE_UNSTORED] = "a valid share could not be stored; check the pool's disk",
	};

	return descriptions[result];
}

const char *worker_get_error(const struct worker *worker)
{
	return worker->error_message ? worker->error_message : describe_rejection(worker->last_rejection);
}

void worker_record_difficulty(struct worker *worker, double difficulty)
{
	worker->activity.max_difficulty = fmax(worker->activity.max_difficulty, difficulty);
}

void worker_count_accepted_share(struct worker *worker, const struct share *share, double now)
{
	activity_record_accepted(&worker->activity, share->difficulty,
				 difficulty_to_hashes(share->difficulty, share->job->algorithm->share_scale), now);
	if (!worker->is_quiet && !worker->has_diagnosis)
		return;
	if (worker->is_quiet)
		emit_event(worker->owner->params.events, EVENT_WORKER_RECOVERED, worker->name,
			   "worker %s is mining again", quote_name(worker->name).text);
	worker->is_quiet = worker->has_diagnosis = false;
	set_dirty(worker, true);
}

void worker_count_rejected_share(struct worker *worker, enum share_result result)
{
	ledger_count_rejection(worker->owner->params.ledger, worker->account);
	if (result != SHARE_STALE && result != SHARE_UNSTORED && result != worker->last_rejection)
		log_worker_error(&worker->owner->share_log, worker->name, worker->peer_address,
				 describe_rejection(result));
	worker->error_time = get_wall_time();
	worker->last_rejection = result;
	activity_record_rejected(&worker->activity);
	set_dirty(worker, true);
	if (worker->has_diagnosis)
		return;
	free(worker->error_message);
	worker->error_message = nullptr;
}

/* Status */

enum worker_state worker_get_state(const struct worker *worker, double now)
{
	if (worker->connection_count)
		return activity_get_state(&worker->activity, worker->owner->quiet_seconds, now);
	return worker->has_diagnosis ? WORKER_REFUSED : WORKER_OFFLINE;
}

double worker_get_hashrate(const struct worker *worker, double now)
{
	return worker->connection_count ? hashrate_get_per_second(&worker->activity.hashrate, now) : 0;
}

bool member_filter_matches(const struct member_filter *member, const char *address, const struct script *script)
{
	return member->script.size ? script_equal(script, &member->script) : strcmp(address, member->address) == 0;
}

bool worker_belongs_to(const struct worker *worker, const struct member_filter *member)
{
	const struct account *account = worker->account;

	if (account && *account->address)
		return member_filter_matches(member, account->address, &account->script);
	const char *address = strcasestr(worker->name, member->address);

	return address && (address == worker->name || address[-1] == ':') &&
	       !isalnum((unsigned char)address[strlen(member->address)]);
}

static void add_account_to_summary(struct worker_summary *summary, const struct worker *worker)
{
	const struct account *account = worker->account;

	summary->accepted_count += account->accepted;
	summary->rejected_count += account->rejected;
	summary->best_difficulty = fmax(summary->best_difficulty, account->best_difficulty);
	summary->last_share_time = fmax(summary->last_share_time, account->last_share_time);
	if (account->accepted)
		summary->first_login_time = fmin(summary->first_login_time, worker->first_login_time);
}

static struct worker_summary compute_summary(const struct workers *workers, const struct member_filter *member,
					     double now)
{
	struct worker_summary summary = {.first_login_time = NAN}; /* which fmin ignores */
	double error_times[WORKER_STATE_COUNT] = {};

	for (size_t i = 0; i < workers->count; i++) {
		const struct worker *worker = workers->array[i];

		if (member && !worker_belongs_to(worker, member))
			continue;
		enum worker_state state = worker_get_state(worker, now);

		summary.counts[state]++;
		summary.hashes_per_second += worker_get_hashrate(worker, now);
		if (worker->error_time >= error_times[state]) {
			error_times[state] = worker->error_time;
			summary.example_ids[state] = worker->id;
		}
		if (worker->account)
			add_account_to_summary(&summary, worker);
	}
	summary.first_login_time = fmax(summary.first_login_time, 0);
	return summary;
}

struct worker_summary workers_summarize(struct workers *workers, const struct member_filter *member)
{
	double now = get_monotonic_time();

	if (member)
		return compute_summary(workers, member, now);
	if (now >=
	    workers->summary_time + fmin(SUMMARY_SECONDS_PER_WORKER * (double)workers->count, SUMMARY_SECONDS_MAX)) {
		workers->summary = compute_summary(workers, nullptr, now);
		workers->summary_time = now;
	}
	return workers->summary;
}

static void report_quiet_workers(struct workers *workers, double now)
{
	for (size_t i = 0; i < workers->count; i++) {
		struct worker *worker = workers->array[i];

		if (worker->is_quiet || !activity_is_quiet(&worker->activity, workers->quiet_seconds, now) ||
		    !worker->account || !worker->account->accepted)
			continue;
		worker->is_quiet = true;
		set_dirty(worker, true);
		emit_event(workers->params.events, EVENT_WORKER_QUIET, worker->name,
			   "worker %s has gone quiet: no share for %s", quote_name(worker->name).text,
			   format_duration(fmax(get_wall_time() - worker->account->last_share_time,
						now - worker->activity.silence_start_time))
				   .text);
	}
}

void workers_tick(struct workers *workers)
{
	double now = get_monotonic_time();

	if (now > workers->quiet_scan_time + fmin(QUIET_SCAN_SECONDS, workers->quiet_seconds / 20)) {
		workers->quiet_scan_time = now;
		report_quiet_workers(workers, now);
	}
	if (workers->dirty_count && !workers->storing_count &&
	    (workers->dirty_count >= STORE_BATCH_SIZE || now > workers->store_time + STORE_SECONDS)) {
		workers->store_time = now;
		store_dirty_workers(workers);
	}
}
