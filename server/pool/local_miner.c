#include "pool/local_miner.h"

#include <math.h>

#include "base/target.h"
#include "base/timer.h"

enum {
	SHARE_INTERVAL_SECONDS = 4,
	TIP_TIMEOUT_SECONDS = 3, /* if a block has not moved the tip by then, mining resumes on the old one */
};

static const char WORKER_NAME[] = "local";

struct local_miner {
	struct local_miner_params params;
	struct channel_group *group;
	struct channel *channel;
	struct difficulty_settings difficulty; /* min == max: the measured hashrate replaces vardiff */
	bool is_stopped;

	struct job *solved_job; /* a reference while the workers pause after a block; otherwise NULL */
	double resume_time;     /* monotonic */
	struct event *resume_timer;
	struct work work; /* its `serial` is the channel's job id */
};

double local_miner_get_hashrate(const struct local_miner *miner)
{
	struct device_status device;
	double hashes_per_second = 0;

	for (size_t i = 0; i < engine_get_device_count(miner->params.engine); i++) {
		engine_get_device_status(miner->params.engine, &device, i);
		hashes_per_second += device.hashes_per_second;
	}
	return hashes_per_second;
}

static struct job *get_job(const struct local_miner *miner)
{
	return miner->is_stopped ? nullptr : channel_group_get_job(miner->group);
}

/* A power of two. A rig that mines only for an upstream has no use for shares below the upstream's difficulty. */
static double compute_difficulty(const struct local_miner *miner, const struct job *job)
{
	double hashrate = local_miner_get_hashrate(miner), scale = job->algorithm->share_scale;
	double difficulty = hashrate > 0 ? exp2(round(log2(hashrate * SHARE_INTERVAL_SECONDS * scale / 0x1p32)))
					 : job->algorithm->start_difficulty;

	if (job->max_difficulty > 0 && (difficulty > job->max_difficulty || miner->params.is_only_miner))
		return job->max_difficulty;
	return fmin(difficulty, target_to_difficulty(&job->block_target, scale));
}

static void update_work(struct local_miner *miner)
{
	const struct job *job = get_job(miner);
	struct job_assignment assignment;

	if (!job || miner->solved_job || !channel_is_authorized(miner->channel)) {
		engine_set_work(miner->params.engine, nullptr);
		return;
	}
	miner->difficulty.min = miner->difficulty.max = compute_difficulty(miner, job);
	channel_set_difficulty_settings(miner->channel, &miner->difficulty);
	if (channel_assign_job(miner->channel, &assignment)) {
		work_init(&miner->work, job, assignment.payee, assignment.extranonce, assignment.difficulty);
		miner->work.serial = assignment.job_id;
	}
	engine_set_work(miner->params.engine, &miner->work);
}

/* On the parent chain or an auxiliary one, since solved_job. */
static bool has_tip_changed(const struct local_miner *miner)
{
	const struct job *job = get_job(miner), *solved = miner->solved_job;

	return job && (!digest_equal(&job->prevhash, &solved->prevhash) ||
		       (!bytes_equal(&job->commitments, &solved->commitments) &&
			!block_tracker_count_unanswered(miner->params.blocks)));
}

static void broadcast_job(void *context)
{
	struct local_miner *miner = context;

	if (!miner->solved_job)
		update_work(miner);
	else if (has_tip_changed(miner))
		timer_start(miner->resume_timer, fmax(0, miner->resume_time - get_monotonic_time()));
}

static TIMER_CALLBACK(resume_mining, context)
{
	struct local_miner *miner = context;

	job_unref(miner->solved_job);
	miner->solved_job = nullptr;
	update_work(miner);
}

/* The engine pauses by itself after a block, but may have been given newer work since it found this one. */
static void pause_mining(struct local_miner *miner, struct job *solved_job)
{
	double seconds = miner->params.pause_seconds;

	if (miner->solved_job)
		return;
	miner->solved_job = job_ref(solved_job);
	miner->resume_time = get_monotonic_time() + seconds;
	update_work(miner);
	timer_start(miner->resume_timer, has_tip_changed(miner) ? seconds : fmax(seconds, TIP_TIMEOUT_SECONDS));
}

void local_miner_submit_nonce(struct local_miner *miner, const struct found_nonce *found)
{
	struct job *job = channel_find_job(miner->channel, found->serial);
	struct share_fields fields = {.user = WORKER_NAME,
				      .user_size = strlen(WORKER_NAME),
				      .job_id = found->serial,
				      .ntime = found->ntime,
				      .nonce = found->nonce,
				      .version_bits = found->version};

	if (job) {
		fields.extranonce2_size = job->extranonce2_size;
		memcpy(fields.extranonce2, found->extranonce + job->extranonce1_size, job->extranonce2_size);
	}
	if (job && found->is_block)
		pause_mining(miner, job);
	(void)channel_submit_share(miner->channel, "", &fields); /* a local channel always has capacity */
}

static void report_share(void *context, const void *, enum share_result)
{
	engine_release_nonce(((struct local_miner *)context)->params.engine);
}

static void report_login(void *context, const void *, const char *)
{
	update_work(context);
}

static const struct frontend local_frontend = {
	.is_local = true,
	.broadcast_job = broadcast_job,
	.report_login = report_login,
	.report_share = report_share,
};

void local_miner_tick(struct local_miner *miner)
{
	const struct job *job = get_job(miner);

	if (!miner->is_stopped && !channel_is_authorized(miner->channel) && !channel_has_pending_login(miner->channel))
		channel_login(miner->channel, "", WORKER_NAME, "");
	else if (job && !miner->solved_job && fabs(log2(compute_difficulty(miner, job) / miner->difficulty.min)) > 1.5)
		update_work(miner);
}

struct local_miner *local_miner_create(const struct local_miner_params *params)
{
	struct local_miner *miner = allocate_array(1, sizeof *miner);
	const char *refusal;

	miner->params = *params;
	miner->resume_timer = timer_create_oneshot(params->base, resume_mining, miner);
	miner->group = channel_group_create(params->channels, &local_frontend, miner);
	miner->channel = channel_create(miner->group, &refusal,
					&(struct channel_params){.context = miner,
								 .peer_address = "this machine",
								 .difficulty = &miner->difficulty});
	channel_subscribe(miner->channel, "assay/" ASSAY_VERSION);

	channel_login(miner->channel, "", WORKER_NAME, "");
	return miner;
}

void local_miner_stop(struct local_miner *miner)
{
	miner->is_stopped = true;
	update_work(miner);
}

void local_miner_free(struct local_miner *miner)
{
	channel_free(miner->channel);
	channel_group_free(miner->group);
	event_free(miner->resume_timer);
	job_unref(miner->solved_job);
	free(miner);
}
