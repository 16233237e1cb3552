#include "mining/channel.h"

#include <math.h>
#include <openssl/crypto.h>
#include <stdarg.h>

#include "base/log.h"
#include "base/target.h"
#include "base/text.h"
#include "base/timer.h"
#include "mining/channel_state.h"
#include "mining/job_table.h"
#include "mining/workers.h"

enum {
	SHARES_IN_FLIGHT_MAX = 16384, /* for each group */
	WORKERS_PER_CHANNEL_MAX = 256,
	PASSWORD_MAX = 1023,
	REJECTED_LOGINS_MAX = 16,
	SUGGESTIONS_MAX = 32,
	LOW_DIFFICULTY_WARNING_COUNT = 5, /* consecutive */
	JOB_RESEND_SECONDS = 55,          /* cgminer and its forks disconnect after 90 s without a job */
};

static constexpr uint32_t BIP323_VERSION_MASK = 0x1fffffe0;

struct pending_login {
	struct login_request request;
	struct channel *channel;
	char user[WORKER_NAME_MAX + 1], password[PASSWORD_MAX + 1];
	alignas(max_align_t) uint8_t token[];
};

struct pending_share {
	struct share share;
	struct channel *channel;
	bool is_unverified;
	struct payee payee;
	struct digest merkle_root;
	alignas(max_align_t) uint8_t token[];
};

static const struct settings *get_settings(const struct channel *channel)
{
	return channel->group->manager->params->settings;
}

/* Life cycle. */

struct channel *channel_create(struct channel_group *group, const char **refusal, const struct channel_params *params)
{
	struct channel_manager *manager = group->manager;
	bool is_local = group->frontend->is_local;
	struct peer_score score = {};

	if (!is_local && manager->is_refusing_miners) {
		*refusal = "there is no work to give";
		return nullptr;
	}
	if (!share_limiter_add_peer(&manager->limiter, &score, &params->address,
				    is_local ? UINT_MAX : manager->params->settings->limits.connections_per_source)) {
		*refusal = "it has too many connections; raise \"limits.connections_per_source\"";
		return nullptr;
	}
	struct channel *channel = allocate_array(1, sizeof *channel);

	*channel = (struct channel){.group = group,
				    .context = params->context,
				    .score = score,
				    .has_fixed_extranonce = params->has_fixed_extranonce,
				    .has_fixed_firmware = params->firmware,
				    .firmware = params->firmware ? params->firmware : firmware_find(""),
				    .version_mask = UINT32_MAX,
				    .difficulty_settings = params->difficulty,
				    .address = params->address,
				    .peer_address = params->peer_address};
	LIST_INSERT_HEAD(&manager->channels, channel, link);
	return channel;
}

static void unblock_channel(struct channel *channel)
{
	if (channel->is_blocked)
		TAILQ_REMOVE(&channel->group->blocked, channel, blocked_link);
	channel->is_blocked = false;
}

void channel_free(struct channel *channel)
{
	struct channel_manager *manager = channel->group->manager;

	unblock_channel(channel);
	LIST_REMOVE(channel, link);
	share_limiter_remove_peer(&manager->limiter, &channel->score);
	extranonce_release(&manager->extranonces, channel->extranonce_number);
	for (size_t i = channel->worker_count; i-- > 0;) {
		LIST_REMOVE(channel->workers[i], link);
		manager->params->release_worker(manager->params->context, channel->workers[i]->worker);
		free(channel->workers[i]);
	}
	free((void *)channel->workers);
	free(channel->job_params.entries);
	free(channel->password);
	free(channel);
}

void channel_close(struct channel *channel, const char *reason)
{
	if (channel->is_closed || channel->group->frontend->is_local)
		return;
	if (reason)
		log_warning_limited(&channel->group->manager->close_log, "dropped %s%s%s: %s",
				    channel->worker_count ? channel->workers[0]->worker->name : "",
				    channel->worker_count ? " at " : "", channel->peer_address, reason);
	channel->is_closed = true;
	unblock_channel(channel);
	if (channel->login && channel->login->request.cancel) {
		channel->login->request.cancel(channel->login->request.cancel_context);
		free(channel->login);
		channel->login = nullptr;
	}
	channel->group->frontend->report_closed(channel->context);
}

void channel_report_error(struct channel *channel, const char *format, ...)
{
	char message[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);
	worker_report_error(channel->workers[0]->worker, channel->peer_address, message);
}

static void ban_if_abusive(struct channel *channel)
{
	struct share_limiter *limiter = &channel->group->manager->limiter;
	double ban_seconds = get_settings(channel)->limits.ban_seconds;

	if (channel->is_closed || channel->group->frontend->is_local ||
	    !share_limiter_should_ban(limiter, &channel->score))
		return;
	if (!channel->worker_count) {
		channel_close(channel, "too many of its requests were refused");
		return;
	}
	for (size_t i = 0; i < channel->worker_count; i++)
		share_limiter_ban_login(limiter, channel->peer_address, channel->workers[i]->user, channel->user_agent,
					get_monotonic_time() + ban_seconds);
	channel_report_error(channel, "banned for %s after a flood of bad shares or requests%s",
			     format_duration(ban_seconds).text,
			     channel->low_difficulty_count ? "; check the miner's algorithm" : "");
	channel_close(channel, "it is banned");
}

void channel_penalize(struct channel *channel, const char *reason)
{
	if (reason)
		log_warning_limited(&channel->group->manager->request_log, "refused a request from %s: %s",
				    channel->peer_address, reason);
	channel->score.ban_score++;
	ban_if_abusive(channel);
}

void channel_report_refusal(const struct channel *channel, const char *reason)
{
	channel_manager_report_refusal(channel->group->manager, channel->peer_address, reason);
}

void channel_tick(struct channel *channel, bool is_paused, double now)
{
	struct channel_manager *manager = channel->group->manager;
	bool can_submit = !is_paused && !channel->score.in_flight_count;

	share_limiter_tick_peer(&manager->limiter, &channel->score);
	if (!manager->job || channel->sent_difficulty == 0)
		vardiff_restart_sample(&channel->vardiff, &channel->vardiff.range, now);
	else if ((can_submit && vardiff_tick(&channel->vardiff, now)) || now - channel->job_time > JOB_RESEND_SECONDS)
		channel->needs_job = true;
}

bool channel_is_closed(const struct channel *channel)
{
	return channel->is_closed;
}

bool channel_is_idle(const struct channel *channel)
{
	return !channel->score.in_flight_count && !channel->login;
}

bool channel_has_pending_login(const struct channel *channel)
{
	return channel->login;
}

bool channel_is_authorized(const struct channel *channel)
{
	return channel->worker_count;
}

bool channel_is_subscribed(const struct channel *channel)
{
	return channel->is_subscribed;
}

/* Difficulty. */

static double get_firmware_min_difficulty(const struct channel *channel)
{
	double min_difficulty = channel->firmware->truncates_difficulty;

	return get_settings(channel)->coin->algorithm->has_firmware_minimum
		       ? fmax(min_difficulty, channel->firmware->min_sha256d_difficulty)
		       : min_difficulty;
}

static struct difficulty_settings get_difficulty_range(const struct channel *channel)
{
	return vardiff_resolve_range(channel->difficulty_settings, get_settings(channel)->coin->algorithm);
}

double channel_get_max_difficulty(const struct channel *channel)
{
	return get_difficulty_range(channel).max;
}

/* With a `difficulty` of 0, keeps the current one and applies the current limits to it. */
static void set_difficulty(struct channel *channel, double difficulty)
{
	struct difficulty_settings range = get_difficulty_range(channel);
	double requested_min = fmax(channel->min_difficulty, channel->login_difficulty);

	if (channel->firmware->truncates_difficulty)
		requested_min = ceil(requested_min);
	range.min = fmin(fmax(range.min, fmax(requested_min, get_firmware_min_difficulty(channel))), range.max);
	if (difficulty == 0 && channel->vardiff.difficulty > 0)
		vardiff_restart_sample(&channel->vardiff, &range, get_monotonic_time());
	else
		vardiff_start(&channel->vardiff, &range, difficulty > 0 ? difficulty : range.start,
			      get_monotonic_time());
	channel->needs_job = true;
}

/* NerdMiner repeats its suggestion as a keepalive, which must not restart vardiff. */
void channel_suggest_difficulty(struct channel *channel, double difficulty)
{
	if (difficulty == channel->suggested_difficulty || channel->suggestion_count == SUGGESTIONS_MAX)
		return;
	channel->suggestion_count++;
	channel->suggested_difficulty = difficulty;
	set_difficulty(channel, difficulty);
}

void channel_suggest_hashrate(struct channel *channel, double hashes_per_second)
{
	double hashes_per_difficulty = difficulty_to_hashes(1, get_settings(channel)->coin->algorithm->share_scale);

	set_difficulty(channel,
		       hashes_per_second * channel->difficulty_settings->share_seconds / hashes_per_difficulty);
}

void channel_set_min_difficulty(struct channel *channel, double difficulty)
{
	channel->min_difficulty = difficulty;
	set_difficulty(channel, 0);
}

void channel_set_difficulty_settings(struct channel *channel, const struct difficulty_settings *settings)
{
	channel->difficulty_settings = settings;
	set_difficulty(channel, 0);
}

static double compute_job_difficulty(const struct channel *channel)
{
	const struct job *job = channel->group->manager->job;
	bool is_integer = channel->firmware->truncates_difficulty;
	double max_difficulty =
		fmax(channel->group->manager->max_difficulty, fmax(channel->difficulty_settings->min, is_integer));
	double difficulty = fmin(channel->vardiff.difficulty, max_difficulty);

	/* An upstream credits each share with its own difficulty, so the listener's minimum must not exceed that. */
	if (job->max_difficulty > 0)
		difficulty = fmin(difficulty, job->max_difficulty);
	return is_integer && difficulty > 1 ? floor(difficulty) : difficulty;
}

double channel_get_difficulty(const struct channel *channel)
{
	return channel->group->manager->job ? compute_job_difficulty(channel) : channel->vardiff.difficulty;
}

/* Closes a channel whose firmware cannot report every share that the source of `job` credits. */
static bool check_upstream_difficulty(struct channel *channel, const struct job *job)
{
	double min_difficulty = get_firmware_min_difficulty(channel);

	if (job->max_difficulty <= 0 || job->max_difficulty >= min_difficulty)
		return true;
	channel_report_error(
		channel,
		"%s needs a difficulty of at least %g, so the upstream pool, at %g, would not credit all of its "
		"work; use an upstream port or password that sets a higher difficulty",
		channel->firmware->name, min_difficulty, job->max_difficulty);
	channel_close(channel, "the upstream pool's difficulty is too low for its firmware");
	return false;
}

/* Extranonce and version rolling. */

bool channel_allocate_extranonce(struct channel *channel)
{
	struct channel_manager *manager = channel->group->manager;

	channel->extranonce_number = extranonce_allocate(&manager->extranonces, manager->extranonce1_size);
	if (!channel->extranonce_number)
		channel_close(channel, "every extranonce1 that the upstream allows is in use");
	return channel->extranonce_number;
}

void channel_set_firmware(struct channel *channel, const struct firmware *firmware, bool has_fixed_extranonce)
{
	channel->firmware = firmware;
	channel->has_fixed_firmware = true;
	channel->has_fixed_extranonce = has_fixed_extranonce;
}

bool channel_subscribe(struct channel *channel, const char *user_agent)
{
	if (channel->is_subscribed)
		return true;
	if (!channel->group->frontend->is_local && !channel_allocate_extranonce(channel))
		return false;
	if (user_agent) {
		snprintf(channel->user_agent, sizeof channel->user_agent, "%s", user_agent);
		if (!channel->has_fixed_firmware)
			channel->firmware = firmware_find(user_agent);
		set_difficulty(channel, 0);
	}
	channel->is_subscribed = true;
	return true;
}

struct channel_extranonce channel_get_extranonce(const struct channel *channel)
{
	const struct channel_manager *manager = channel->group->manager;
	size_t tag_size = extranonce_get_tag_size(manager->extranonce1_size);
	struct channel_extranonce result = {.extranonce1_size = manager->extranonce1_size - tag_size,
					    .extranonce2_size = manager->extranonce2_size,
					    .number = channel->extranonce_number};
	uint8_t tagged[EXTRANONCE_MAX];

	extranonce_write(tagged, manager->extranonce1_size, 0, channel->extranonce_number);
	memcpy(result.extranonce1, tagged + tag_size, result.extranonce1_size);
	return result;
}

void channel_allow_extranonce_change(struct channel *channel)
{
	channel->allows_extranonce_change = true;
}

uint32_t channel_offer_version_mask(struct channel *channel, uint32_t mask)
{
	channel->version_mask = mask;
	return mask & channel->group->manager->version_mask;
}

/* Logins. */

static const struct authorized_worker *find_worker(const struct channel *channel, const char *user, size_t user_size)
{
	for (size_t i = 0; user && i < channel->worker_count; i++)
		if (channel->workers[i]->user_size == user_size &&
		    memcmp(channel->workers[i]->user, user, user_size) == 0)
			return channel->workers[i];
	return nullptr;
}

const char *channel_skip_pool_password(const struct settings *settings, const char *password)
{
	char padded[PASSWORD_MAX + 1] = {};

	if (!settings->access.password)
		return password;
	size_t size = strlen(settings->access.password);

	memcpy(padded, password, strnlen(password, PASSWORD_MAX));
	if (size > PASSWORD_MAX || CRYPTO_memcmp(padded, settings->access.password, size) != 0 ||
	    !strchr(PASSWORD_SEPARATORS, padded[size]))
		return nullptr;
	return password + size + strspn(password + size, PASSWORD_SEPARATORS);
}

/* Reads d=N or diff=N. Returns 0 if there is neither. */
static double parse_difficulty_option(const char *password)
{
	size_t length;
	const char *value = find_password_option(password, "d", &length);

	if (!value)
		value = find_password_option(password, "diff", &length);
	double difficulty = value ? strtod(value, nullptr) : 0;

	return isfinite(difficulty) && difficulty > 0 ? difficulty : 0;
}

[[nodiscard]] static bool check_login(const struct channel *channel, const char *user, const char *password,
				      struct error *error)
{
	const char *password_hint = channel->group->frontend->password_hint;

	if (strlen(user) > WORKER_NAME_MAX)
		return fail(error, "the user name is longer than %d bytes", WORKER_NAME_MAX);
	if (strlen(password) > PASSWORD_MAX)
		return fail(error, "the password is longer than %d bytes", PASSWORD_MAX);
	if (!channel_skip_pool_password(get_settings(channel), password))
		return fail(error, "the password is not the pool's%s", password_hint ? password_hint : "");
	if (channel->worker_count == WORKERS_PER_CHANNEL_MAX)
		return fail(error, "one connection can carry only %d workers", WORKERS_PER_CHANNEL_MAX);
	double remaining_seconds = share_limiter_get_ban_expiry(&channel->group->manager->limiter,
								channel->peer_address, user, channel->user_agent) -
				   get_monotonic_time();

	return remaining_seconds <= 0 || fail(error, "banned for another %s after a flood of bad shares or requests",
					      format_duration(ceil(remaining_seconds)).text);
}

static void reject_login(struct channel *channel, const void *token, const char *reason)
{
	channel->group->frontend->report_login(channel->context, token, reason);
	channel_penalize(channel, nullptr);
	if (++channel->rejected_login_count == REJECTED_LOGINS_MAX)
		channel_close(channel, "too many of its logins were refused");
}

static void request_authorization(struct channel *channel, const void *token, const char *user, const char *password)
{
	const struct frontend *frontend = channel->group->frontend;
	const struct channel_manager_params *params = channel->group->manager->params;
	struct pending_login *login = channel->login = allocate_array(1, sizeof *login + frontend->token_size);

	login->channel = channel;
	memcpy(login->token, token, frontend->token_size);
	snprintf(login->user, sizeof login->user, "%s", user);
	snprintf(login->password, sizeof login->password, "%s", password);
	login->request = (struct login_request){
		.user = login->user,
		.password = frontend->is_local ? login->password
					       : channel_skip_pool_password(params->settings, login->password),
		.peer_address = channel->peer_address,
		.user_agent = channel->user_agent,
		.first_worker = channel->worker_count ? channel->workers[0]->worker : nullptr,
		.is_local = frontend->is_local};
	params->authorize(params->context, &login->request);
}

void channel_login(struct channel *channel, const void *token, const char *user, const char *password)
{
	struct error error;

	if (!user) {
		reject_login(channel, token, "The user name is missing");
	} else if (find_worker(channel, user, strlen(user))) {
		channel->group->frontend->report_login(channel->context, token, nullptr);
	} else if (channel->group->frontend->is_local || check_login(channel, user, password, &error)) {
		request_authorization(channel, token, user, password);
	} else {
		workers_report_rejected_login(channel->group->manager->params->workers, user, "", channel->peer_address,
					      error.text);
		reject_login(channel, token, error.text);
	}
}

static void apply_first_login(struct channel *channel, const struct pending_login *login)
{
	double difficulty = fmax(parse_difficulty_option(login->request.password), login->request.difficulty);

	channel->password = check_allocation(strdup(login->password));
	channel->login_difficulty = difficulty;
	set_difficulty(channel, difficulty);
	if (channel->has_fixed_extranonce)
		channel_subscribe(channel, nullptr);
}

static void add_worker(struct channel *channel, struct worker *worker, const char *user)
{
	size_t user_size = strlen(user);
	struct authorized_worker *authorized = allocate_array(1, sizeof *authorized + user_size + 1);

	*authorized = (struct authorized_worker){worker, channel, .user_size = user_size};
	memcpy(authorized->user, user, user_size + 1);
	LIST_INSERT_HEAD(&worker->channel_logins, authorized, link);
	worker->protocol = channel->group->frontend->is_local ? "local" : channel->group->frontend->protocol;
	channel->workers = (struct authorized_worker **)resize_array(
		(void *)channel->workers, channel->worker_count + 1, sizeof(struct authorized_worker *));
	channel->workers[channel->worker_count++] = authorized;
}

void channel_accept_login(struct login_request *request, struct worker *worker)
{
	struct pending_login *login = CONTAINER_OF(request, struct pending_login, request);
	struct channel *channel = login->channel;

	channel->login = nullptr;
	add_worker(channel, worker, login->user);
	if (channel->worker_count == 1)
		apply_first_login(channel, login);
	channel->group->frontend->report_login(channel->context, login->token, nullptr);
	free(login);
}

void channel_reject_login(struct login_request *request, const char *reason)
{
	struct pending_login *login = CONTAINER_OF(request, struct pending_login, request);

	login->channel->login = nullptr;
	reject_login(login->channel, login->token, reason);
	free(login);
}

/* Jobs. */

static const struct payee *bind_payee(struct channel *channel, const struct job *job, double difficulty)
{
	if (job->serial != channel->payee_serial || difficulty != channel->payee_difficulty) {
		channel->payee = channel->workers[0]->worker->payee;
		channel->payee_serial = job->serial;
		channel->payee_difficulty = difficulty;
		job_bind_payee(job, &channel->payee, channel->firmware->max_coinbase_size, difficulty);
	}
	return &channel->payee;
}

/* An unknown miner is not reported: its limit is only a guess. */
static void check_coinbase_size(struct channel *channel, const struct job *job)
{
	size_t size = job_get_coinbase_size(job, &channel->payee), max_size = channel->firmware->max_coinbase_size;
	bool was_reported = channel->has_oversized_coinbase;

	channel->has_oversized_coinbase = size > max_size && *channel->firmware->user_agent_part;
	if (channel->has_oversized_coinbase && !was_reported)
		channel_report_error(channel, "the coinbase has %zu bytes, and %s takes only about %zu; %s", size,
				     channel->firmware->name, max_size,
				     job_get_context(job)->source_type == SOURCE_UPSTREAM
					     ? "use another upstream pool"
					     : "shorten \"payout.tag\", or use shorter address types");
}

static void write_job_identity(const struct channel *channel, struct job_assignment *assignment)
{
	const struct job *job = assignment->job;
	uint8_t tag = job_params_get_tag(&channel->job_params);
	size_t tag_size = extranonce_get_tag_size(job->extranonce1_size);

	assignment->job_id = job_id_encode(job->serial, tag);
	extranonce_write(assignment->extranonce, job->extranonce1_size, tag, channel->extranonce_number);
	assignment->coinb1_extranonce_size =
		channel->has_fixed_extranonce ? job->extranonce1_size + job->extranonce2_size : tag_size;
	assignment->ntime = job->ntime;
	/* Without a tag in the coinbase, only a later ntime makes a resent job new work. */
	if (!tag_size && job->ntime + channel->resend_count <= job->max_ntime)
		assignment->ntime += channel->resend_count;
}

bool channel_assign_job(struct channel *channel, struct job_assignment *assignment)
{
	const struct channel_manager *manager = channel->group->manager;
	bool is_resend = channel->job_generation == manager->job_generation;

	if ((is_resend && !channel->needs_job) || !manager->job || !channel->is_subscribed || !channel->worker_count ||
	    channel->is_closed || !check_upstream_difficulty(channel, manager->job))
		return false;
	double difficulty = compute_job_difficulty(channel), now = get_monotonic_time();
	bool has_new_params = difficulty != channel->sent_difficulty || channel->has_new_extranonce;

	channel->needs_job = false;
	if (is_resend && !has_new_params && now - channel->job_time <= JOB_RESEND_SECONDS)
		return false;
	*assignment = (struct job_assignment){.job = manager->job,
					      .payee = bind_payee(channel, manager->job, difficulty),
					      .version_mask = manager->version_mask & channel->version_mask,
					      .difficulty = difficulty,
					      .is_clean = channel->job_generation < manager->clean_generation ||
							  channel->sent_difficulty == 0,
					      .has_new_difficulty = difficulty != channel->sent_difficulty,
					      .has_new_extranonce = channel->has_new_extranonce};
	if (is_resend || has_new_params)
		job_params_push(&channel->job_params, (struct job_params){difficulty, channel->extranonce_number, 0});
	job_params_get_current(&channel->job_params)->last_serial = manager->job->serial;
	for (size_t i = 0; assignment->has_new_difficulty && i < channel->worker_count; i++)
		worker_record_difficulty(channel->workers[i]->worker, difficulty);
	if (assignment->is_clean)
		channel->score.stale_invalid_count = 0;
	channel->resend_count = is_resend ? channel->resend_count + 1 : 0;
	channel->job_generation = manager->job_generation;
	channel->job_time = now;
	channel->sent_difficulty = difficulty;
	channel->has_new_extranonce = false;
	write_job_identity(channel, assignment);
	check_coinbase_size(channel, manager->job);
	return true;
}

struct job *channel_find_job(const struct channel *channel, uint32_t job_id)
{
	const struct channel_manager *manager = channel->group->manager;

	return job_table_find(manager->params->jobs, job_id_get_serial(job_id, manager->newest_serial));
}

double channel_get_job_difficulty(const struct channel *channel, uint32_t job_id)
{
	return job_params_find(&channel->job_params, job_id_get_tag(job_id))->difficulty;
}

/* Shares. */

static struct pending_share *get_pending_share(struct share *share)
{
	return CONTAINER_OF(share, struct pending_share, share);
}

static bool has_capacity(const struct channel *channel)
{
	const struct channel_group *group = channel->group;

	return group->frontend->is_local || (group->in_flight_count < SHARES_IN_FLIGHT_MAX &&
					     share_limiter_has_capacity(&group->manager->limiter, &channel->score));
}

static bool is_version_allowed(const struct channel *channel, const struct job *job, const struct share_fields *fields)
{
	const struct coin *coin = get_settings(channel)->coin;
	uint32_t mask = job->version_mask & channel->version_mask;

	if (!fields->is_whole_version)
		return !(fields->version_bits & ~job->version & ~mask);
	if (mask && job_get_context(job)->accepts_whole_version) {
		mask |= BIP323_VERSION_MASK;
	} else if (mask && job_get_context(job)->source_type != SOURCE_UPSTREAM) {
		mask = coin->version_mask;
		if ((mask & BIP320_VERSION_MASK) == BIP320_VERSION_MASK)
			mask |= BIP323_VERSION_MASK & ~(coin->auxpow_version_bit | coin->algorithm_version.mask);
	}
	return !((fields->version_bits ^ job->version) & ~mask);
}

/* Sets share->job if a header can be built at all, since even a rejected share may be a block. Returns the rejection
 * that is known without hashing, or SHARE_ACCEPTED. */
static enum share_result build_share(const struct channel *channel, struct share *share,
				     const struct share_fields *fields)
{
	if (fields->decode_result != SHARE_ACCEPTED)
		return fields->decode_result;
	struct job *job = channel_find_job(channel, fields->job_id);
	uint8_t tag = job_id_get_tag(fields->job_id);
	const struct job_params *params = job_params_find(&channel->job_params, tag);

	if (!job)
		return SHARE_STALE;
	if (!channel->has_fixed_extranonce) {
		if (fields->extranonce2_size != job->extranonce2_size)
			return SHARE_MALFORMED;
		memcpy(share->extranonce + job->extranonce1_size, fields->extranonce2, job->extranonce2_size);
	}
	extranonce_write(share->extranonce, job->extranonce1_size, tag,
			 params ? params->extranonce_number : channel->extranonce_number);
	share->job = job_ref(job);
	share->version = fields->version_bits | (fields->is_whole_version ? 0 : job->version);
	share->ntime = fields->ntime;
	share->nonce = fields->nonce;
	share->difficulty = params ? params->difficulty : channel->vardiff.difficulty;
	/* Some miners apply a new difficulty at once, even to a job that they already have. */
	share->min_difficulty = channel->sent_difficulty > 0 && channel->sent_difficulty < share->difficulty
					? channel->sent_difficulty
					: share->difficulty;

	if (!params || (int32_t)(job->serial - params->last_serial) > 0)
		return SHARE_STALE;
	if (!is_version_allowed(channel, job, fields))
		return SHARE_BAD_VERSION;
	return share->ntime < job->min_ntime || share->ntime > job->max_ntime ? SHARE_BAD_NTIME : SHARE_ACCEPTED;
}

void channel_group_free_spare_shares(struct channel_group *group)
{
	for (struct share *share; (share = group->free_shares); free(get_pending_share(share)))
		group->free_shares = share->next;
}

static struct pending_share *allocate_share(struct channel_group *group)
{
	struct share *share = group->free_shares;

	if (!share)
		return allocate_array(1, sizeof(struct pending_share) + group->frontend->token_size);
	group->free_shares = share->next;
	return get_pending_share(share);
}

bool channel_submit_share(struct channel *channel, const void *token, const struct share_fields *fields)
{
	struct channel_group *group = channel->group;

	if (channel->is_blocked) /* it keeps its position in the queue */
		return false;
	if (!has_capacity(channel)) {
		channel->is_blocked = true;
		TAILQ_INSERT_TAIL(&group->blocked, channel, blocked_link);
		return false;
	}
	const struct authorized_worker *authorized =
		fields->is_first_worker ? channel->workers[0] : find_worker(channel, fields->user, fields->user_size);
	struct pending_share *pending = allocate_share(group);
	struct share *share = &pending->share;

	pending->channel = channel;
	pending->is_unverified = share_limiter_begin_share(&channel->score);
	memcpy(pending->token, token, group->frontend->token_size);
	*share = (struct share){.worker = (authorized ? authorized : channel->workers[0])->worker,
				.payee = &pending->payee};
	share->result = build_share(channel, share, fields);
	if (share->job)
		pending->payee = *bind_payee(channel, share->job, share->difficulty);
	if (fields->merkle_root) {
		pending->merkle_root = *fields->merkle_root;
		share->merkle_root = &pending->merkle_root;
	}
	if (!authorized && share->result != SHARE_MALFORMED)
		share->result = SHARE_UNAUTHORIZED;

	if (!group->queued.count)
		event_active(group->dispatch, EV_TIMEOUT, 0);
	share_list_append(&group->queued, share);
	group->in_flight_count++;
	return true;
}

void channel_group_schedule_resume(struct channel_group *group)
{
	group->may_have_capacity = true;
	if (!TAILQ_EMPTY(&group->blocked))
		event_active(group->dispatch, EV_TIMEOUT, 0);
}

/* Visits each blocked channel once, the longest blocked first. One that blocks again goes to the tail. */
static void resume_blocked_channels(struct channel_group *group)
{
	struct channel *last = TAILQ_LAST(&group->blocked, channel_queue);

	group->may_have_capacity = false;
	for (struct channel *channel = TAILQ_FIRST(&group->blocked), *next;
	     channel && group->in_flight_count < SHARES_IN_FLIGHT_MAX; channel = next) {
		next = channel == last ? nullptr : TAILQ_NEXT(channel, blocked_link);
		if (has_capacity(channel)) {
			unblock_channel(channel);
			group->frontend->resume(channel->context);
		}
		if (next && !next->is_blocked) { /* it was closed meanwhile */
			channel_group_schedule_resume(group);
			return;
		}
	}
}

TIMER_CALLBACK(channel_group_dispatch_shares, context)
{
	struct channel_group *group = context;
	const struct channel_manager *manager = group->manager;

	if (group->may_have_capacity)
		resume_blocked_channels(group);
	if (!group->queued.count)
		return;
	share_processor_submit(group->processor, &group->queued);
	if (manager->job && job_needs_renewal(manager->job))
		manager->params->request_job(manager->params->context);
}

static enum share_outcome classify_share(const struct share *share)
{
	if (share->result == SHARE_ACCEPTED)
		return OUTCOME_VALID;
	if (share->result == SHARE_STALE)
		return share->has_new_work ? OUTCOME_NEUTRAL : OUTCOME_STALE_INVALID;
	return share->result == SHARE_UNSTORED ? OUTCOME_NEUTRAL : OUTCOME_INVALID;
}

static void report_low_difficulty_cause(struct channel *channel, const struct job *job)
{
	if (channel->has_oversized_coinbase)
		channel_report_error(channel,
				     "its shares have low difficulty, because the coinbase is too large for %s",
				     channel->firmware->name);
	else
		channel_report_error(channel,
				     "its shares have low difficulty: check that it mines %s, with no difficulty "
				     "multiplier of its own",
				     job->algorithm->name);
}

static void complete_share(struct channel_group *group, const struct pending_share *pending, double now)
{
	struct channel *channel = pending->channel;
	const struct share *share = &pending->share;

	share_limiter_end_share(&group->manager->limiter, &channel->score, pending->is_unverified,
				classify_share(share));
	/* SHARE_UNSTORED is a ledger write failure. Count it, or vardiff underestimates the hashrate. */
	if (share->result == SHARE_ACCEPTED || share->result == SHARE_UNSTORED)
		channel->needs_job |= vardiff_add_share(&channel->vardiff, share->difficulty, now);
	group->frontend->report_share(channel->context, pending->token, share->result);
	if (share->result == SHARE_ACCEPTED) {
		channel->low_difficulty_count = 0;
		return;
	}
	if (share->result == SHARE_LOW_DIFFICULTY && ++channel->low_difficulty_count == LOW_DIFFICULTY_WARNING_COUNT)
		report_low_difficulty_cause(channel, share->job);
	ban_if_abusive(channel);
}

void channel_group_complete_shares(void *context, struct share *shares)
{
	struct channel_group *group = context;
	double now = get_monotonic_time();
	bool has_freed_capacity = group->in_flight_count >= SHARES_IN_FLIGHT_MAX;

	for (struct share *share = shares, *next; share; share = next) {
		const struct pending_share *pending = get_pending_share(share);
		struct channel *channel = pending->channel;

		next = share->next;
		has_freed_capacity |= pending->is_unverified || channel->is_blocked;
		complete_share(group, pending, now);
		job_unref(share->job);
		share->next = group->free_shares;
		group->free_shares = share;
		group->in_flight_count--;
		if (group->frontend->report_shares_done && (!next || get_pending_share(next)->channel != channel))
			group->frontend->report_shares_done(channel->context);
	}
	if (group->frontend->flush)
		group->frontend->flush(group->context);
	if (has_freed_capacity)
		channel_group_schedule_resume(group);
}
