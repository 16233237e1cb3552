/* The groups and the manager of mining/channel.h: what applies to all channels at once. */
#include <math.h>

#include "base/target.h"
#include "mining/channel.h"
#include "mining/channel_state.h"
#include "mining/workers.h"

struct channel_group *channel_group_create(struct channel_manager *manager, const struct frontend *frontend,
					   void *group_context)
{
	struct channel_group *group = allocate_array(1, sizeof *group);

	*group = (struct channel_group){
		.manager = manager,
		.frontend = frontend,
		.context = group_context,
		.processor = share_processor_create(&manager->params->processor, channel_group_complete_shares, group),
		.dispatch = timer_create_oneshot(manager->params->base, channel_group_dispatch_shares, group)};
	share_list_init(&group->queued);
	TAILQ_INIT(&group->blocked);
	LIST_INSERT_HEAD(&manager->groups, group, link);
	return group;
}

void channel_group_free(struct channel_group *group)
{
	LIST_REMOVE(group, link);
	channel_group_free_spare_shares(group);
	share_processor_free(group->processor);
	event_free(group->dispatch);
	free(group);
}

struct job *channel_group_get_job(const struct channel_group *group)
{
	return group->manager->job;
}

static void resize_extranonces(struct channel_manager *manager, const struct job *job)
{
	struct channel *channel;

	manager->extranonce1_size = job->extranonce1_size;
	manager->extranonce2_size = job->extranonce2_size;
	memset(manager->extranonces.in_use_bits, 0, sizeof manager->extranonces.in_use_bits);
	LIST_FOREACH (channel, &manager->channels, link) {
		if (!channel->extranonce_number)
			continue;
		channel->extranonce_number = 0;
		if (!channel->allows_extranonce_change && !channel->has_fixed_extranonce)
			channel_close(channel,
				      "the extranonce has changed, which it can learn only by connecting again");
		else if (!channel->is_closed)
			channel->has_new_extranonce = channel_allocate_extranonce(channel);
	}
}

static void apply_job(struct channel_manager *manager, const struct job *job, bool is_clean)
{
	if (job->extranonce1_size != manager->extranonce1_size || job->extranonce2_size != manager->extranonce2_size) {
		resize_extranonces(manager, job);
		is_clean = true;
	}
	manager->is_refusing_miners = false;
	manager->newest_serial = job->serial;
	manager->version_mask = job->version_mask;
	manager->max_difficulty = target_to_difficulty(&job->block_target, job->algorithm->share_scale);
	if (job->max_difficulty > 0)
		manager->max_difficulty = fmin(manager->max_difficulty, job->max_difficulty);
	manager->job_generation++;
	if (is_clean)
		manager->clean_generation = manager->job_generation;
}

void channel_manager_broadcast_job(struct channel_manager *manager, struct job *job, bool is_clean)
{
	struct channel_group *group;

	job_unref(manager->job);
	manager->job = job ? job_ref(job) : nullptr;
	if (job)
		apply_job(manager, job, is_clean);
	LIST_FOREACH (group, &manager->groups, link)
		group->frontend->broadcast_job(group->context);
}

void channel_manager_refuse_miners(struct channel_manager *manager)
{
	struct channel *channel;

	manager->is_refusing_miners = true;
	LIST_FOREACH (channel, &manager->channels, link)
		channel_close(channel, nullptr);
}

void channel_manager_close_worker(const struct worker *worker, const char *reason)
{
	const struct authorized_worker *authorized;

	LIST_FOREACH (authorized, &worker->channel_logins, link)
		channel_close(authorized->channel, reason);
}

size_t channel_manager_close_subnets(struct channel_manager *manager, const struct subnets *subnets, const char *reason)
{
	struct channel *channel;
	size_t closed_count = 0;

	LIST_FOREACH (channel, &manager->channels, link) {
		if (!channel->is_closed && subnets_contain(subnets, &channel->address)) {
			channel_close(channel, reason);
			closed_count += channel->is_closed;
		}
	}
	return closed_count;
}

void channel_manager_report_refusal(struct channel_manager *manager, const char *peer_address, const char *reason)
{
	workers_report_refused_connection(manager->params->workers, peer_address, reason);
}

static void exclude_channel(struct channel *channel, const char *reason)
{
	for (size_t i = 0; !channel->is_closed && !channel->group->frontend->is_local && i < channel->worker_count; i++)
		worker_report_error(channel->workers[i]->worker, channel->peer_address, reason);
	channel_close(channel, reason);
}

void channel_manager_reload(struct channel_manager *manager, const struct settings *settings)
{
	struct channel *channel;

	manager->params->settings = settings;
	LIST_FOREACH (channel, &manager->channels, link) {
		if (!subnets_contain(&settings->access.allow, &channel->address))
			exclude_channel(channel, "\"access.allow\" no longer has its address");
		else if (channel->password && !channel_skip_pool_password(settings, channel->password))
			exclude_channel(channel, "its password is no longer the pool's");
	}
}

void channel_manager_resume(struct channel_manager *manager)
{
	struct channel_group *group;

	LIST_FOREACH (group, &manager->groups, link)
		share_processor_resume(group->processor);
}

bool channel_manager_is_idle(const struct channel_manager *manager)
{
	const struct channel_group *group;

	LIST_FOREACH (group, &manager->groups, link)
		if (group->in_flight_count)
			return false;
	return true;
}

static TIMER_CALLBACK(handle_tick, context)
{
	struct channel_manager *manager = context;
	struct channel_group *group;

	share_limiter_tick(&manager->limiter);
	LIST_FOREACH (group, &manager->groups, link)
		channel_group_schedule_resume(group);
}

struct channel_manager *channel_manager_create(const struct channel_manager_params *params)
{
	struct channel_manager *manager = allocate_array(1, sizeof *manager);

	manager->params = allocate_array(1, sizeof *params);
	*manager->params = *params;
	manager->tick = timer_create_periodic(params->base, 1, handle_tick, manager);
	manager->version_mask = params->settings->coin->version_mask;
	manager->extranonce1_size = EXTRANONCE1_SIZE;
	manager->extranonce2_size = EXTRANONCE2_SIZE;
	manager->extranonces.next_number = arc4random();
	share_limiter_init(&manager->limiter, params->settings->coin->algorithm);
	return manager;
}

void channel_manager_free(struct channel_manager *manager)
{
	if (!manager)
		return;
	job_unref(manager->job);
	share_limiter_clear(&manager->limiter);
	event_free(manager->tick);
	free(manager->params);
	free(manager);
}
