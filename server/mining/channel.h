/* Mining channels: everything about a miner that is independent of its socket and protocol. Event loop thread only.
 *
 * A channel owns an extranonce1, a difficulty, a version mask, its authorized workers and the history of the jobs
 * that it was sent. A front end (a Stratum server, or the local workers) decodes requests into calls on a channel,
 * and encodes what the channel reports through struct frontend.
 *
 *   channel_manager   one for the pool: the current job, the extranonce space and the share limiter
 *   channel_group     one for each front end: its callbacks, and its own queue of shares, so that a flood on one
 *                     front end does not delay a block from another
 *   channel           one for each miner
 *
 * No function here frees a channel on its own, and a front end must not free one from inside a callback. */
#ifndef ASSAY_MINING_CHANNEL_H
#define ASSAY_MINING_CHANNEL_H

#include "config/settings.h"
#include "mining/firmware.h"
#include "mining/share_processor.h"

struct event_base;

/* The pool's side. */

/* A login that passed the password and ban checks. Valid until channel_accept_login or channel_reject_login. */
struct login_request {
	const char *user;
	const char *password;                  /* without access.password */
	const char *peer_address, *user_agent; /* for display */
	const struct worker *first_worker;     /* whom this channel's jobs already pay, or NULL */
	bool is_local;

	/* The pool may set these. */
	double difficulty;             /* from the user name, or 0; it acts like d=N in the password */
	void (*cancel)(void *context); /* called instead of a result if the channel closes */
	void *cancel_context;
};

struct channel_manager_params {
	struct event_base *base;
	const struct settings *settings; /* borrowed until channel_manager_reload */
	struct job_table *jobs;
	struct workers *workers;
	struct share_processor_params processor;

	void *context;
	/* Answer with channel_accept_login or channel_reject_login, during the call or later. */
	void (*authorize)(void *context, struct login_request *request);
	/* Called once for each channel_accept_login, when the channel is freed. */
	void (*release_worker)(void *context, struct worker *worker);
	/* Called whenever shares are submitted while job_needs_renewal() is true of the current job. */
	void (*request_job)(void *context);
};

struct channel_manager *channel_manager_create(const struct channel_manager_params *params);
void channel_manager_free(struct channel_manager *manager); /* after its groups; `manager` may be NULL */

/* Makes `job` current and has every front end send it. `job` must be in the job table. NULL means that there is no
 * work. is_clean tells miners to discard older jobs. If the extranonce sizes change, channels that cannot be told so
 * are closed. */
void channel_manager_broadcast_job(struct channel_manager *manager, struct job *job, bool is_clean);

/* Closes every remote channel, and refuses new ones until the next job, so that miners use their backup pools. */
void channel_manager_refuse_miners(struct channel_manager *manager);

/* Closes every remote channel that `worker` is authorized on, and logs `reason`. */
void channel_manager_close_worker(const struct worker *worker, const char *reason);

/* Closes every remote channel from `subnets`, and logs `reason`. Returns their number. */
size_t channel_manager_close_subnets(struct channel_manager *manager, const struct subnets *subnets,
				     const char *reason);

/* Logs why a peer was refused before any login, and shows it among the workers. */
void channel_manager_report_refusal(struct channel_manager *manager, const char *peer_address, const char *reason);

/* Closes the channels that the new access.allow or access.password excludes. */
void channel_manager_reload(struct channel_manager *manager, const struct settings *settings);

void channel_manager_resume(struct channel_manager *manager);        /* are_blocks_stored has become true */
bool channel_manager_is_idle(const struct channel_manager *manager); /* no share awaits its result */

/* The channel's jobs pay the payee of its first worker. `worker` must stay valid until release_worker. */
void channel_accept_login(struct login_request *request, struct worker *worker);
void channel_reject_login(struct login_request *request, const char *reason);

/* A front end's side. */

/* A token is token_size opaque bytes, such as a request id, that are copied on submission and returned with the
 * result. `context` is the channel's, except where it is named group_context. */
struct frontend {
	const char *protocol;      /* for a worker's status; NULL for the local workers */
	const char *password_hint; /* appended to the error for a wrong password; may be NULL */
	size_t token_size;
	bool is_local; /* its channel has extranonce1 0, is exempt from access rules and bans, and is never closed */

	/* The current job has changed, or there is none. Call channel_assign_job for each channel, now or later. */
	void (*broadcast_job)(void *group_context);

	/* error_message is NULL if the login was accepted. */
	void (*report_login)(void *context, const void *token, const char *error_message);

	/* Results come in submission order. report_shares_done follows each run of one channel's results, and `flush`
	 * follows the last run of a batch. Those two may be NULL, as may the two below if is_local is set. */
	void (*report_share)(void *context, const void *token, enum share_result result);
	void (*report_shares_done)(void *context);
	void (*flush)(void *group_context);

	/* The channel has capacity again, after channel_submit_share returned false. Submit that share now. */
	void (*resume)(void *context);

	/* The channel has closed. Stop reading, and free it once channel_is_idle returns true. */
	void (*report_closed)(void *context);
};

/* `frontend` must outlive the group. */
struct channel_group *channel_group_create(struct channel_manager *manager, const struct frontend *frontend,
					   void *group_context);
void channel_group_free(struct channel_group *group); /* after its channels */

/* Returns the current job, borrowed, or NULL. */
struct job *channel_group_get_job(const struct channel_group *group);

/* The pointers must outlive the channel, except `difficulty`: see channel_set_difficulty_settings. */
struct channel_params {
	void *context;
	struct in6_addr address;
	const char *peer_address; /* `address` as text */
	const struct difficulty_settings *difficulty;
	const struct firmware *firmware; /* NULL to identify it by the user agent */
	bool has_fixed_extranonce;       /* the miner rolls no extranonce2, so each job carries the whole extranonce */
};

/* Returns NULL, with a static message in *refusal, if the miner may not connect now. */
struct channel *channel_create(struct channel_group *group, const char **refusal, const struct channel_params *params);
void channel_free(struct channel *channel); /* it must be idle */

/* Logs `reason` unless it is NULL, and calls report_closed. Does nothing if the channel is closed. */
void channel_close(struct channel *channel, const char *reason);

/* Counts a refused request towards a ban, which closes the channel. Logs `reason` unless it is NULL. */
void channel_penalize(struct channel *channel, const char *reason);

/* Logs the message, and shows it in the status of the first worker, which must exist. */
PRINTF_LIKE(2, 3) void channel_report_error(struct channel *channel, const char *format, ...);

void channel_report_refusal(const struct channel *channel, const char *reason); /* see channel_manager_report_refusal */

/* Call it once a second, and then channel_assign_job. is_paused means that the front end is not reading. */
void channel_tick(struct channel *channel, bool is_paused, double now);

bool channel_is_closed(const struct channel *channel);
bool channel_is_idle(const struct channel *channel); /* no login or share awaits its result */
bool channel_has_pending_login(const struct channel *channel);
bool channel_is_authorized(const struct channel *channel);
bool channel_is_subscribed(const struct channel *channel);

/* What a miner needs to build coinbases. */
struct channel_extranonce {
	uint8_t extranonce1[EXTRANONCE_MAX]; /* without the tag, which comes with each job */
	size_t extranonce1_size, extranonce2_size;
	uint32_t number; /* unique among the open channels */
};

/* Replaces two of the channel_params. Call it before the first login is accepted. */
void channel_set_firmware(struct channel *channel, const struct firmware *firmware, bool has_fixed_extranonce);

/* Allocates an extranonce1. Closes the channel and returns false if none is free. user_agent may be NULL. */
bool channel_subscribe(struct channel *channel, const char *user_agent);
struct channel_extranonce channel_get_extranonce(const struct channel *channel);
void channel_allow_extranonce_change(struct channel *channel);

/* Sets the version bits that the miner offers to roll, and returns those of them that the current job allows. Until
 * then every bit counts as offered, because some firmware rolls versions without negotiating. */
uint32_t channel_offer_version_mask(struct channel *channel, uint32_t mask);

/* Each takes effect with the next job. Difficulties are clamped to the listener's range. */
void channel_suggest_difficulty(struct channel *channel, double difficulty);
void channel_suggest_hashrate(struct channel *channel, double hashes_per_second);
void channel_set_min_difficulty(struct channel *channel, double difficulty); /* 0 for none */
void channel_set_difficulty_settings(struct channel *channel, const struct difficulty_settings *settings);

double channel_get_difficulty(const struct channel *channel);     /* that of the next job, as far as is known */
double channel_get_max_difficulty(const struct channel *channel); /* the listener's */

/* Calls report_login exactly once, during the call or later. `user` may be NULL, which is rejected. Only one login may
 * be pending. */
void channel_login(struct channel *channel, const void *token, const char *user, const char *password);

/* A job as one channel must receive it. The pointers are borrowed until control returns to the event loop. */
struct job_assignment {
	struct job *job;
	const struct payee *payee;
	uint32_t job_id, ntime, version_mask;
	double difficulty;
	uint8_t extranonce[EXTRANONCE_MAX]; /* the whole extranonce1, then zeros */
	size_t coinb1_extranonce_size;      /* how many of those bytes to append to coinb1 */
	bool is_clean, has_new_difficulty, has_new_extranonce;
};

/* Returns true if the channel lacks the current job or needs it again, and records it as sent. A front end with a
 * send backlog does not call it, and so skips jobs. */
bool channel_assign_job(struct channel *channel, struct job_assignment *assignment);

/* Returns the recent job with this id, borrowed, or NULL. It may be stale. */
struct job *channel_find_job(const struct channel *channel, uint32_t job_id);

/* Returns the difficulty with which a job was sent. A share for job_id must have been accepted. */
double channel_get_job_difficulty(const struct channel *channel, uint32_t job_id);

/* A decoded share. Numbers are in host byte order. */
struct share_fields {
	const char *user; /* user_size bytes, not terminated; may be NULL */
	size_t user_size;
	bool is_first_worker;            /* the protocol names no user */
	enum share_result decode_result; /* SHARE_ACCEPTED, or SHARE_MALFORMED, or SHARE_STALE for a foreign job id */
	uint32_t job_id, ntime, nonce;
	uint32_t version_bits; /* the rolled bits, or the whole version */

	/* version_bits is the header's version as it stands, and the miner could be told no mask. It may then set or
	 * clear any bit that BIP323 leaves to miners, where the coin has no other use for it. */
	bool is_whole_version;

	uint8_t extranonce2[EXTRANONCE_MAX];
	size_t extranonce2_size;          /* SIZE_MAX if it could not be decoded */
	const struct digest *merkle_root; /* with has_fixed_extranonce, the one that job_id was sent with; or NULL */
};

/* Queues a share on an authorized channel. The shares of one event loop iteration are validated as one batch.
 * Returns false, and queues nothing, if the channel or the pool has too many shares in flight; `resume` follows. */
[[nodiscard]] bool channel_submit_share(struct channel *channel, const void *token, const struct share_fields *fields);

#endif
