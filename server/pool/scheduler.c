#include "pool/scheduler.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "mining/job_table.h"

enum { FALLBACK_DELAY_SECONDS = 3 };

struct scheduler {
	struct scheduler_params params;
	struct work_source *active; /* or NULL */
	double job_time;
	double nodes_ready_time, any_ready_time; /* the last time that they were; monotonic */
	bool is_refusing_miners;
};

static void broadcast_next_job(struct scheduler *scheduler, struct work_source *source)
{
	struct job_table *jobs = scheduler->params.jobs;
	bool is_clean;
	struct job *job = source->get_job(source, &is_clean, source == scheduler->active);

	if (!job)
		return;
	const struct job *previous = job_table_get_current(jobs);

	is_clean |= !previous || source != scheduler->active || job->algorithm != previous->algorithm ||
		    !digest_equal(&job->prevhash, &previous->prevhash);
	if (is_clean)
		job_table_mark_all_stale(jobs);
	job_table_add(jobs, job);
	scheduler->active = source;
	scheduler->job_time = get_wall_time();
	scheduler->is_refusing_miners = false;
	channel_manager_broadcast_job(scheduler->params.channels, job, is_clean);
	job_unref(job);
}

static void withdraw_jobs(struct scheduler *scheduler)
{
	if (!scheduler->active)
		return;
	scheduler->active = nullptr;
	job_table_mark_all_stale(scheduler->params.jobs);
	channel_manager_broadcast_job(scheduler->params.channels, nullptr, true);
}

static void refuse_miners(struct scheduler *scheduler, const struct settings *settings, const char *reason)
{
	withdraw_jobs(scheduler);
	if (scheduler->is_refusing_miners)
		return;
	scheduler->is_refusing_miners = true;
	if (settings->listener_count)
		log_warning("%s, so miners are being disconnected for their backup pools to take over", reason);
	channel_manager_refuse_miners(scheduler->params.channels);
}

static enum source_state update_source(const struct scheduler *scheduler, struct work_source *source)
{
	return source ? source->update_state(source, source == scheduler->active) : SOURCE_UNAVAILABLE;
}

void scheduler_update(struct scheduler *scheduler, const struct settings *settings)
{
	struct work_source *nodes = scheduler->params.nodes, *upstream = scheduler->params.upstream;
	enum source_state state = update_source(scheduler, nodes), upstream_state = update_source(scheduler, upstream);
	double now = get_monotonic_time();

	if (state == SOURCE_READY && !scheduler->params.verify_payees(scheduler->params.context))
		state = SOURCE_PENDING;
	bool is_invalid = state == SOURCE_INVALID || state == SOURCE_MISCONFIGURED;
	bool may_fall_back =
		is_invalid || !settings->node_count || now > scheduler->nodes_ready_time + FALLBACK_DELAY_SECONDS;

	if (state == SOURCE_READY) {
		scheduler->nodes_ready_time = scheduler->any_ready_time = now;
	} else if (may_fall_back && upstream_state == SOURCE_READY) {
		scheduler->any_ready_time = now;
		broadcast_next_job(scheduler, upstream);
	} else if (is_invalid) {
		refuse_miners(scheduler, settings, "there is no valid work");
	} else if (now > scheduler->any_ready_time + settings->limits.no_work_seconds) {
		refuse_miners(scheduler, settings, "there has been no work for \"limits.no_work_seconds\"");
	} else if (scheduler->active != nodes || state == SOURCE_RECOVERING) {
		withdraw_jobs(scheduler);
	}
	if (state == SOURCE_READY || scheduler->active == nodes)
		broadcast_next_job(scheduler, nodes);
}

struct scheduler *scheduler_create(const struct scheduler_params *params)
{
	struct scheduler *scheduler = allocate_array(1, sizeof *scheduler);

	scheduler->params = *params;
	scheduler->nodes_ready_time = scheduler->any_ready_time = get_monotonic_time();
	return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
	free(scheduler);
}

void scheduler_set_upstream(struct scheduler *scheduler, struct work_source *upstream)
{
	scheduler->params.upstream = upstream;
}

enum source_type scheduler_get_source_type(const struct scheduler *scheduler)
{
	return scheduler->active ? scheduler->active->type : SOURCE_NONE;
}

double scheduler_get_job_time(const struct scheduler *scheduler)
{
	return scheduler->job_time;
}
