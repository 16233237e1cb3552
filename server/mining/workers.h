/* Workers: the names that have logged in or tried to, each with its account, activity and last error.
 * At most IDLE_WORKERS_MAX have no connection; the one that has been offline longest is evicted. Changes are stored in
 * the ledger within seconds. Event loop thread only. */
#ifndef ASSAY_MINING_WORKERS_H
#define ASSAY_MINING_WORKERS_H

#include "chain/job.h"
#include "ledger/ledger.h"
#include "mining/events.h"
#include "mining/worker_activity.h"
#include "node/address_cache.h"

enum { WORKER_NAME_MAX = 191, IDLE_WORKERS_MAX = 10000 };

/* Other modules read these fields, and write only `address`, is_plain, `protocol` and payee.aux_login. */
struct worker {
	const char *key; /* name and aux_addresses, so that a login cannot redirect another's auxiliary rewards */
	const char *name, *aux_addresses;
	uint64_t id; /* unique in this process; never reused */
	struct workers *owner;
	struct account *account; /* NULL until a login is accepted */
	struct payee payee;      /* follows `account` */

	struct worker_activity activity;
	unsigned connection_count;
	bool is_quiet;      /* EVENT_WORKER_QUIET was emitted, and no share has been accepted since */
	bool has_diagnosis; /* error_message is newer than the last login and accepted share, so a rejection keeps it */
	bool is_dirty;      /* its stored record is out of date */

	struct address *address; /* a reference, released with the last connection; NULL in a pool without nodes */
	bool is_plain;           /* its login names no address, so `address` is payout.address */
	const char *protocol;    /* static: "v1", "v2" or "local"; NULL before the first login */
	struct ledger_request *account_request;
	char *peer_address, *user_agent, *error_message; /* or NULL */
	enum share_result last_rejection;
	double error_time, first_login_time; /* Unix seconds; 0 if there is none, or if it is unknown */
	double disconnect_time;              /* monotonic */

	LIST_HEAD(, authorized_worker) channel_logins; /* owned by mining/channel.c */

	size_t index;
	TAILQ_ENTRY(worker) idle_link, dirty_link;
};

struct workers_params {
	struct ledger *ledger;
	const struct event_handler *events;
	size_t max_count;
	void (*accounts_loaded)(void *context); /* the last pending worker_load_account has succeeded */
	void *context;
};

/* Starts with the workers that were active in the last week, so call it before ledger_start. NULL on failure. */
[[nodiscard]] struct workers *workers_create(const struct workers_params *params, struct error *error);
void workers_free(struct workers *workers); /* after ledger_stop; `workers` may be NULL */
void workers_apply_settings(struct workers *workers, const struct settings *settings); /* keeps no pointer */

/* Call it once a second. Emits EVENT_WORKER_QUIET, and stores the changed workers. */
void workers_tick(struct workers *workers);

/* Sets the text that no worker's name may contain: access.password. Copies `secret`, which may be NULL. */
void workers_set_secret(struct workers *workers, const char *secret);

/* Returns `user` with each occurrence of the secret replaced by "[redacted]". The caller frees it. */
char *workers_redact_secret(const struct workers *workers, const char *user);

/* Trims spaces from `user`, and escapes what is not printable UTF-8. A name that then exceeds WORKER_NAME_MAX is
 * truncated, and ends with a digest of `user`, so that distinct names stay distinct. */
void worker_normalize_name(char name[WORKER_NAME_MAX + 1], const char *user);

/* Returns NULL if max_count workers exist and all are connected. The result is valid until the next call, or for as
 * long as it is connected. */
struct worker *workers_find_or_create(struct workers *workers, const char *name, const char *aux_addresses);
struct worker *workers_find_by_id(const struct workers *workers, uint64_t id); /* NULL once it is evicted */

/* Frees `worker`, which must have no connection, and does not restore it at the next start. Its account stays. */
void workers_forget(struct workers *workers, struct worker *worker);

/* An eviction moves the last worker to the evicted one's index, so a descending scan misses none. */
size_t workers_get_count(const struct workers *workers);
struct worker *workers_get_by_index(const struct workers *workers, size_t index);

void worker_add_connection(struct worker *worker, const char *peer_address, const char *user_agent);
void worker_remove_connection(struct worker *worker); /* may evict another worker */

/* Credits the worker's later shares to `account`, and takes over the caller's reference. */
void worker_set_account(struct worker *worker, struct account *account);

/* The same for the account of `address`, once the ledger has loaded it. Returns true if the worker has that account
 * now; otherwise call again later. */
bool worker_load_account(struct worker *worker, const struct address *address);

/* Each logs `message`, with a rate limit, and keeps it for the worker's status. `user` is redacted and normalized. */
void worker_report_error(struct worker *worker, const char *peer_address, const char *message);
void workers_report_rejected_login(struct workers *workers, const char *user, const char *aux_addresses,
				   const char *peer_address, const char *message);

/* The same for a peer that was refused before it gave a name. It is listed as "unknown miner at HOST". */
void workers_report_refused_connection(struct workers *workers, const char *peer_address, const char *message);

void worker_record_difficulty(struct worker *worker, double difficulty); /* one of its channels has been assigned it */
void worker_count_accepted_share(struct worker *worker, const struct share *share, double now);
void worker_count_rejected_share(struct worker *worker, enum share_result result);

/* Status. `now` is monotonic. */

const char *worker_get_error(const struct worker *worker); /* empty if there is none */
enum worker_state worker_get_state(const struct worker *worker, double now);
double worker_get_hashrate(const struct worker *worker, double now); /* 0 unless it is connected */

/* A member, by script, or by the text of `address` if `script` is empty. */
struct member_filter {
	char address[ADDRESS_MAX + 1];
	struct script script;
};

bool member_filter_matches(const struct member_filter *member, const char *address, const struct script *script);

/* A worker with no verified address, such as one whose login was refused, is matched by the start of its name. */
bool worker_belongs_to(const struct worker *worker, const struct member_filter *member);

struct worker_summary {
	size_t counts[WORKER_STATE_COUNT];
	uint64_t example_ids[WORKER_STATE_COUNT]; /* in each state, the worker with the latest error; 0 if none */
	double hashes_per_second;
	uint64_t accepted_count, rejected_count; /* shares, over the life of their accounts */
	double best_difficulty, last_share_time;
	double first_login_time; /* 0 if it is unknown */
};

/* Covers the workers of `member`, or all if it is NULL. The cost is linear in all the workers, so the summary of all
 * is reused for 0.1 ms per worker, and 2 seconds at most. */
struct worker_summary workers_summarize(struct workers *workers, const struct member_filter *member);

#endif
