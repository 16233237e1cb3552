/* What channel.c and channel_manager.c have in common. Together they implement mining/channel.h; no other file includes
 * this one. */
#ifndef ASSAY_MINING_CHANNEL_STATE_H
#define ASSAY_MINING_CHANNEL_STATE_H

#include "base/log.h"
#include "base/timer.h"
#include "chain/job.h"
#include "mining/extranonce.h"
#include "mining/share_limiter.h"
#include "mining/vardiff.h"

enum { USER_AGENT_MAX = 95 };

struct channel_manager {
	struct channel_manager_params *params; /* owned */
	LIST_HEAD(, channel_group) groups;
	LIST_HEAD(, channel) channels;
	struct event *tick;
	struct log_limit close_log, request_log;

	struct job *job; /* the current one, or NULL */
	bool is_refusing_miners;
	unsigned job_generation;   /* counts broadcast jobs */
	unsigned clean_generation; /* of the last clean job */

	/* From the last job, so that they are known while there is none. */
	uint32_t newest_serial, version_mask;
	size_t extranonce1_size, extranonce2_size;
	double max_difficulty; /* a higher one would hide shares that the work source needs */

	struct share_limiter limiter;
	struct extranonce_allocator extranonces;
};

struct channel_group {
	struct channel_manager *manager;
	const struct frontend *frontend;
	void *context;
	LIST_ENTRY(channel_group) link;

	struct share_processor *processor;
	struct event *dispatch;   /* runs after the sockets that are ready in this loop iteration */
	struct share_list queued; /* in this loop iteration */
	struct share *free_shares;
	size_t in_flight_count;
	TAILQ_HEAD(channel_queue, channel) blocked; /* awaiting capacity, the longest first */
	bool may_have_capacity;
};

struct authorized_worker {
	struct worker *worker;
	struct channel *channel;
	LIST_ENTRY(authorized_worker) link; /* in worker->channel_logins */
	size_t user_size;
	char user[]; /* as the miner sent it */
};

struct channel {
	struct channel_group *group;
	void *context;
	struct peer_score score;
	bool is_closed, is_blocked, is_subscribed;
	bool has_fixed_extranonce, has_fixed_firmware, allows_extranonce_change;
	bool needs_job, has_new_extranonce;
	bool has_oversized_coinbase; /* it has been reported */
	unsigned rejected_login_count, low_difficulty_count, suggestion_count;

	struct authorized_worker **workers; /* all have the same payee */
	size_t worker_count;
	struct pending_login *login;

	const struct firmware *firmware;
	uint32_t version_mask; /* as the miner offered it */
	uint32_t extranonce_number;
	unsigned job_generation; /* of the last job sent */
	uint32_t resend_count;   /* of that job */
	double job_time;

	const struct difficulty_settings *difficulty_settings;
	struct vardiff vardiff;
	double suggested_difficulty, min_difficulty, login_difficulty, sent_difficulty; /* 0 for none */
	struct job_params_history job_params;

	/* The payee as last bound to a job, which nearly every share needs again. */
	struct payee payee;
	uint32_t payee_serial;
	double payee_difficulty;

	LIST_ENTRY(channel) link;
	TAILQ_ENTRY(channel) blocked_link;
	struct in6_addr address;
	const char *peer_address;
	char *password; /* the first worker's, to check against reloaded settings */
	char user_agent[USER_AGENT_MAX + 1];
};

/* Returns the options that follow access.password, or NULL if `password` does not start with it. The time that the
 * comparison takes does not depend on `password`. */
const char *channel_skip_pool_password(const struct settings *settings, const char *password);

bool channel_allocate_extranonce(struct channel *channel); /* closes the channel if none is free */

TIMER_CALLBACK(channel_group_dispatch_shares, context);                  /* the callback of group->dispatch */
void channel_group_complete_shares(void *context, struct share *shares); /* that of group->processor */
void channel_group_schedule_resume(struct channel_group *group);         /* a blocked channel may have capacity */
void channel_group_free_spare_shares(struct channel_group *group);

#endif
