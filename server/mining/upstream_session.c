#include "mining/upstream_session.h"

#include <math.h>
#include <sys/param.h>

#include "base/target.h"

enum {
	REDIRECT_DELAY_SECONDS_MAX = 60,
	NTIME_ROLL_SECONDS = 3600, /* assumed: neither protocol gives the limit that a pool enforces */
};

static constexpr double DIFFICULTY_MIN = 1e-30;
static constexpr double DIFFICULTY_MAX = 1e30;

void upstream_session_init(struct upstream_session *session, const struct upstream_protocol *protocol,
			   const struct upstream_session_params *params)
{
	session->protocol = protocol;
	session->params = *params;
	session->batch_size = 1;
	session->identity.difficulty = 1;
	session->next_request_id = UPSTREAM_FIRST_REQUEST_ID;
}

void upstream_session_free(struct upstream_session *session)
{
	bytes_clear(&session->output);
	job_unref(session->job);
	session->protocol->free(session);
}

/* An upstream Assay sizes the coinbase by user agent. A proxy's must fit any miner, so it has one that is not listed.
 */
const char *upstream_session_get_user_agent(const struct upstream_session *session)
{
	return session->params.is_proxy ? "assay-proxy/" ASSAY_VERSION : "assay/" ASSAY_VERSION;
}

/* Jobs */

bool upstream_session_check_extranonce2_size(const struct upstream_session *session, size_t size, struct error *error)
{
	return (size >= session->params.min_extranonce2_size && size <= UPSTREAM_EXTRANONCE_MAX) ||
	       fail(error,
		    "the upstream's extranonce2 has %zu bytes, and at least %zu are needed, and at most %d; use "
		    "another pool or port",
		    size, session->params.min_extranonce2_size, UPSTREAM_EXTRANONCE_MAX);
}

static void deliver_job(struct upstream_session *session, bool is_clean)
{
	if (!session->job)
		return;
	struct job *job = job_copy(session->job);

	job->version_mask = session->identity.version_mask & ~job->version;
	job->max_difficulty = session->identity.difficulty;
	session->params.hooks.handle_job(session->params.hooks.context, job, &session->identity, is_clean);
}

static void apply_difficulty_now(struct upstream_session *session)
{
	session->identity.difficulty = session->next_difficulty;
	deliver_job(session, false);
}

bool upstream_session_set_difficulty(struct upstream_session *session, double difficulty, struct error *error)
{
	bool is_first = session->next_difficulty == 0;

	if (difficulty < DIFFICULTY_MIN || difficulty > DIFFICULTY_MAX)
		return fail(error, "the upstream's difficulty %g is outside [%g, %g]", difficulty, DIFFICULTY_MIN,
			    DIFFICULTY_MAX);
	session->next_difficulty = difficulty;
	if (is_first)
		apply_difficulty_now(session);
	return true;
}

bool upstream_session_set_target(struct upstream_session *session, const struct digest *target, struct error *error)
{
	double difficulty = target_to_difficulty(target, session->params.algorithm->share_scale);

	return upstream_session_set_difficulty(session, difficulty, error);
}

void upstream_session_set_version_mask(struct upstream_session *session, uint32_t mask)
{
	session->identity.version_mask = mask;
	deliver_job(session, false);
}

bool upstream_session_start_job(struct upstream_session *session, struct job *job, bool is_clean, struct error *error)
{
	static const uint8_t zeros[UPSTREAM_EXTRANONCE_MAX];
	const struct upstream_extranonce *extranonce = &session->identity.extranonce;

	job_unref(session->job);
	session->job = job;
	job->extranonce2_size = MIN(extranonce->extranonce2_size, EXTRANONCE_MAX);
	bytes_append(&job->coinb1, extranonce->extranonce1, extranonce->extranonce1_size);
	bytes_append(&job->coinb1, zeros, extranonce->extranonce2_size - job->extranonce2_size);
	job->min_ntime = job->ntime;
	job->max_ntime = job->ntime + MIN(NTIME_ROLL_SECONDS, UINT32_MAX - job->ntime);
	if (job_get_coinbase_size(job, &(struct payee){}) > COINBASE_MAX)
		return fail(error, "the upstream sent a job whose coinbase exceeds %d bytes", COINBASE_MAX);
	if (session->next_difficulty > 0)
		session->identity.difficulty = session->next_difficulty;
	deliver_job(session, is_clean);
	return true;
}

/* Shares */

uint64_t upstream_session_submit_share(struct upstream_session *session, const struct upstream_share *share)
{
	uint64_t request_id = session->next_request_id++;

	session->pending_shares[request_id % UPSTREAM_PENDING_SHARES_MAX] =
		(struct pending_upstream_share){request_id, share->job.difficulty};
	session->protocol->write_share(session, share, request_id);
	return request_id;
}

static bool deliver_result(struct upstream_session *session, struct upstream_result result)
{
	struct pending_upstream_share *share =
		&session->pending_shares[result.request_id % UPSTREAM_PENDING_SHARES_MAX];

	if (!result.request_id || share->request_id != result.request_id)
		return false;
	share->request_id = 0;
	result.difficulty = share->difficulty;
	session->params.hooks.handle_share_result(session->params.hooks.context, &result);
	return true;
}

bool upstream_session_accept_share(struct upstream_session *session, uint64_t request_id)
{
	return deliver_result(session, (struct upstream_result){.request_id = request_id});
}

void upstream_session_reject_share(struct upstream_session *session, uint64_t request_id, const char *reason,
				   bool is_stale)
{
	is_stale = is_stale || strcasestr(reason, "stale") || strcasestr(reason, "job");

	/* Miningcore and YiiMP raise the difficulty without a new job, and drop a client that keeps missing it. */
	bool has_missed_difficulty = !is_stale && session->next_difficulty > session->identity.difficulty;
	struct upstream_result result = {
		.request_id = request_id, .rejection_reason = reason, .is_stale = is_stale || has_missed_difficulty};

	if (deliver_result(session, result) && has_missed_difficulty)
		apply_difficulty_now(session);
}

/* Redirects */

bool upstream_session_handle_redirect(struct upstream_session *session, const char *message_name, const char *host,
				      double port, double delay_seconds, struct error *error)
{
	const struct url *url = &session->params.settings->url;

	if ((*host && strcasecmp(host, url->host) != 0) || port > UINT16_MAX) {
		log_warning_limited(&session->message_log, "%s sent %s to another host, %.80s, which is ignored",
				    url->display_name, message_name, host);
		return true;
	}
	session->redirect = (struct upstream_redirect){port >= 1 ? (uint16_t)port : url->port,
						       fmin(delay_seconds, REDIRECT_DELAY_SECONDS_MAX)};
	return fail(error, "the upstream sent %s", message_name);
}
