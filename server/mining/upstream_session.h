/* One connection's conversation with an upstream pool, without the socket: messages go in; output bytes, jobs and share
 * results come out. Each protocol embeds struct upstream_session, and this file has what they share.
 *
 * The upstream is untrusted, so every value is validated and bounded. Event loop thread only. */
#ifndef ASSAY_MINING_UPSTREAM_SESSION_H
#define ASSAY_MINING_UPSTREAM_SESSION_H

#include "base/log.h"
#include "config/settings.h"
#include "mining/upstream.h"

enum {
	UPSTREAM_MESSAGE_BYTES_MAX = 131072, /* the caller enforces it when framing */
	UPSTREAM_SESSION_ID_MAX = 127,
	UPSTREAM_FIRST_REQUEST_ID = 10,      /* of a share; a protocol may use the lower ones */
	UPSTREAM_PENDING_SHARES_MAX = 32768, /* the response to an older share is ignored */
};

/* What the pointers refer to must outlive the session. */
struct upstream_session_params {
	const struct upstream_settings *settings;
	const struct algorithm *algorithm;
	size_t min_extranonce2_size;      /* in bytes */
	bool is_proxy;                    /* the jobs go to remote miners */
	const char *session_id;           /* of an earlier connection, to ask for its extranonce1 again; or empty */
	bool has_refused_version_rolling; /* the upstream has, on this connection or an earlier one */
	struct upstream_hooks hooks;      /* the caller reports disconnection, and numbers upstreams and connections */
};

/* Where the upstream has asked the client to reconnect, which is always on the same host. */
struct upstream_redirect {
	uint16_t port; /* 0 if there has been no redirect */
	double delay_seconds;
};

/* The caller may read the members up to `params`, and sends and empties `output`. */
struct upstream_session {
	const struct upstream_protocol *protocol;
	struct bytes output;
	struct upstream_redirect redirect;
	char session_id[UPSTREAM_SESSION_ID_MAX + 1]; /* empty if there is none */
	unsigned batch_size; /* how many accepted shares the upstream may confirm with one response */
	struct upstream_session_params params;

	struct job *job;              /* the latest, as the upstream sent it; or NULL */
	struct upstream_job identity; /* of that job */
	double next_difficulty;       /* 0 until the upstream sets one */
	struct log_limit message_log;
	uint64_t next_request_id;
	struct pending_upstream_share {
		uint64_t request_id; /* 0 if the slot is free */
		double difficulty;
	} pending_shares[UPSTREAM_PENDING_SHARES_MAX]; /* indexed by request_id modulo their count */
};

struct upstream_protocol {
	size_t (*find_message)(const char *text, size_t size); /* a frame_fn */

	/* Queues the first requests. Free the result with upstream_session_free. */
	struct upstream_session *(*create)(const struct upstream_session_params *params);

	/* Returns false if the connection must close, which includes a redirect. */
	bool (*handle_message)(struct upstream_session *session, const char *text, size_t size, struct error *error);

	void (*write_share)(struct upstream_session *session, const struct upstream_share *share, uint64_t request_id);
	void (*free)(struct upstream_session *session);
};

void upstream_session_free(struct upstream_session *session);

/* Queues `share`, however many await a response. Returns the request_id of its result. */
uint64_t upstream_session_submit_share(struct upstream_session *session, const struct upstream_share *share);

/* The rest is for the protocols. */

/* `session` must be zeroed. */
void upstream_session_init(struct upstream_session *session, const struct upstream_protocol *protocol,
			   const struct upstream_session_params *params);

const char *upstream_session_get_user_agent(const struct upstream_session *session); /* static */

[[nodiscard]] bool upstream_session_check_extranonce2_size(const struct upstream_session *session, size_t size,
							   struct error *error);

/* A difficulty applies from the next job, but the first one also applies to a job that preceded it. */
[[nodiscard]] bool upstream_session_set_difficulty(struct upstream_session *session, double difficulty,
						   struct error *error);
[[nodiscard]] bool upstream_session_set_target(struct upstream_session *session, const struct digest *target,
					       struct error *error);

/* Makes `job` the latest, and passes it to the hook. Takes ownership of `job`, which has the upstream's header fields,
 * coinbase halves and merkle branch. The caller has set all of `session->identity` but its difficulty. */
[[nodiscard]] bool upstream_session_start_job(struct upstream_session *session, struct job *job, bool is_clean,
					      struct error *error);

void upstream_session_set_version_mask(struct upstream_session *session, uint32_t mask); /* for the latest job too */

/* Both pass a result to the hook, unless no share awaits one under `request_id`; the first then returns false.
 * A rejection is also taken as stale if `reason` says so. */
bool upstream_session_accept_share(struct upstream_session *session, uint64_t request_id);
void upstream_session_reject_share(struct upstream_session *session, uint64_t request_id, const char *reason,
				   bool is_stale);

/* Handles a request to reconnect, in which an empty `host` or a `port` of 0 is the URL's. Returns false to close the
 * connection, or true if the request is for another host and is ignored. `message_name` is for the log. */
[[nodiscard]] bool upstream_session_handle_redirect(struct upstream_session *session, const char *message_name,
						    const char *host, double port, double delay_seconds,
						    struct error *error);

#endif
