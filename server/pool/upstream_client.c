#include "pool/upstream_client.h"

#include "base/log.h"
#include "base/rate_limit.h"
#include "base/timer.h"
#include "pool/acceptance.h"
#include "pool/upstream_endpoint.h"

enum { INITIAL_DEMOTION_SECONDS = 600, DEMOTION_SECONDS_MAX = 3600 };

struct upstream_entry {
	struct upstream_client *client;
	const struct upstream_settings *settings;
	size_t position; /* in the settings; SIZE_MAX once it is removed */
	struct upstream_endpoint *endpoint;
	struct acceptance_monitor monitor;
	double demotion_time;    /* monotonic; 0 unless it is demoted */
	unsigned demotion_count; /* since it last accepted a share */
	struct error demotion_reason;
	struct error warning; /* as of the last tick */
	bool is_overdue;
};

struct upstream_client {
	struct upstream_hooks hooks;
	struct event *tick;
	struct upstream_entry *selected; /* or NULL */
	bool connects_all;
	struct upstream_endpoint_params endpoint_params; /* what all endpoints share */
	struct upstream_entry *listed[UPSTREAMS_MAX];    /* in the settings' order */
	size_t listed_count;
	struct upstream_entry **entries; /* by upstream_index, with the removed ones */
	size_t entry_count;
};

static const char *get_url(const struct upstream_entry *entry)
{
	struct upstream_status status;

	upstream_endpoint_get_status(entry->endpoint, &status);
	return status.url;
}

/* Orders by preference. Of two demoted upstreams, the one that failed earlier is more likely to have recovered. */
static int compare_entries(const void *left_pointer, const void *right_pointer)
{
	const struct upstream_entry *left = *(struct upstream_entry *const *)left_pointer;
	const struct upstream_entry *right = *(struct upstream_entry *const *)right_pointer;

	if (left->demotion_time != right->demotion_time)
		return left->demotion_time < right->demotion_time ? -1 : 1;
	return (left->position > right->position) - (left->position < right->position);
}

/* Enables the endpoints that are needed, and returns the most preferred entry that has a job, or NULL. */
static struct upstream_entry *enable_endpoints(struct upstream_client *client)
{
	struct upstream_entry *ranked[UPSTREAMS_MAX], *best = nullptr;
	const struct upstream_job *identity;
	bool is_needed = true;

	memcpy((void *)ranked, (const void *)client->listed, sizeof ranked);
	qsort((void *)ranked, client->listed_count, sizeof(struct upstream_entry *), compare_entries);
	for (size_t i = 0; i < client->listed_count; i++) {
		struct upstream_endpoint *endpoint = ranked[i]->endpoint;

		if (!best && upstream_endpoint_get_job(endpoint, &identity))
			best = ranked[i];
		upstream_endpoint_set_enabled(endpoint, is_needed || best == ranked[i] || client->connects_all);
		is_needed &= upstream_endpoint_is_failing(endpoint);
	}
	return best;
}

static void update_selection(struct upstream_client *client)
{
	struct upstream_entry *best = enable_endpoints(client);
	const struct upstream_job *identity;

	if (best == client->selected)
		return;
	client->selected = best;
	if (!best) {
		client->hooks.handle_disconnect(client->hooks.context);
		return;
	}
	struct job *job = upstream_endpoint_get_job(best->endpoint, &identity);

	log_info("working for %s", get_url(best));
	client->hooks.handle_job(client->hooks.context, job_ref(job), identity, true);
}

static void demote_entry(struct upstream_entry *entry, double now)
{
	bool was_demoted = entry->demotion_time > 0;

	entry->demotion_reason = entry->warning;
	entry->monitor.shares = (struct unaccepted_shares){};
	entry->demotion_time = now;
	entry->demotion_count++;
	if (was_demoted)
		upstream_endpoint_reconnect(entry->endpoint); /* the fault may be in the session */
	else
		log_warning("%s; any other upstream is now preferred", entry->demotion_reason.text);
}

static TIMER_CALLBACK(handle_tick, context)
{
	struct upstream_client *client = context;
	double now = get_monotonic_time();

	for (size_t i = 0; i < client->entry_count; i++) {
		struct upstream_entry *entry = client->entries[i];

		entry->is_overdue = acceptance_is_overdue(&entry->monitor, now);
		acceptance_get_warning(&entry->monitor, &entry->warning, get_url(entry), now);
		if (acceptance_has_failed(&entry->monitor, now))
			demote_entry(entry, now);
		if (now > entry->demotion_time + backoff_get_seconds(entry->demotion_count, INITIAL_DEMOTION_SECONDS,
								     DEMOTION_SECONDS_MAX))
			entry->demotion_time = 0;
		upstream_endpoint_tick(entry->endpoint);
	}
	update_selection(client);
}

static void handle_job(void *context, struct job *job, const struct upstream_job *identity, bool is_clean)
{
	const struct upstream_entry *entry = context;
	struct upstream_client *client = entry->client;

	if (entry == client->selected) {
		client->hooks.handle_job(client->hooks.context, job, identity, is_clean);
		return;
	}
	job_unref(job);
	update_selection(client);
}

static void handle_job_expiry(void *context)
{
	struct upstream_entry *entry = context;

	acceptance_record_expiry(&entry->monitor, get_monotonic_time());
}

static void handle_disconnect(void *context)
{
	struct upstream_entry *entry = context;

	acceptance_record_disconnect(&entry->monitor, get_monotonic_time());
	update_selection(entry->client);
}

static void handle_share_result(void *context, const struct upstream_result *result)
{
	struct upstream_entry *entry = context;
	const struct upstream_client *client = entry->client;

	acceptance_record_result(&entry->monitor, result);
	/* A late response from an upstream that has been replaced must not move the miners back. */
	if (!result->rejection_reason && entry == client->selected) {
		if (entry->demotion_time > 0)
			log_info("%s accepts shares again", get_url(entry));
		entry->demotion_time = 0;
		entry->demotion_count = 0;
	}
	client->hooks.handle_share_result(client->hooks.context, result);
}

static struct upstream_entry *add_entry(struct upstream_client *client, const struct upstream_settings *settings)
{
	struct upstream_entry *entry = allocate_array(1, sizeof *entry);
	struct upstream_endpoint_params params = client->endpoint_params;

	params.settings = settings;
	params.upstream_index = client->entry_count;
	params.hooks.context = entry;
	*entry = (struct upstream_entry){.client = client, .settings = settings};
	entry->endpoint = upstream_endpoint_create(&params);
	client->entries = (struct upstream_entry **)resize_array((void *)client->entries, client->entry_count + 1,
								 sizeof(struct upstream_entry *));
	return client->entries[client->entry_count++] = entry;
}

void upstream_client_reload(struct upstream_client *client, const struct upstream_settings *upstreams,
			    size_t upstream_count)
{
	for (size_t i = 0; i < client->listed_count; i++)
		client->listed[i]->position = SIZE_MAX;
	for (size_t i = 0; i < upstream_count; i++) {
		struct upstream_entry *entry = nullptr;

		for (size_t j = 0; !entry && j < client->entry_count; j++)
			if (client->entries[j]->position == SIZE_MAX &&
			    upstream_settings_equal(client->entries[j]->settings, &upstreams[i]))
				entry = client->entries[j];
		client->listed[i] = entry ? entry : add_entry(client, &upstreams[i]);
		client->listed[i]->position = i;
	}
	client->listed_count = upstream_count;
	for (size_t i = 0; i < client->entry_count; i++)
		if (client->entries[i]->position == SIZE_MAX)
			upstream_endpoint_set_enabled(client->entries[i]->endpoint, false);
	update_selection(client);
}

struct upstream_client *upstream_client_create(struct event_base *base, const struct algorithm *algorithm,
					       const struct upstream_settings *upstreams, size_t upstream_count,
					       size_t min_extranonce2_size, bool is_proxy,
					       const struct upstream_hooks *hooks)
{
	struct upstream_client *client = allocate_array(1, sizeof *client);

	client->hooks = *hooks;
	client->tick = timer_create_periodic(base, 1, handle_tick, client);
	client->endpoint_params = (struct upstream_endpoint_params){
		.base = base,
		.algorithm = algorithm,
		.min_extranonce2_size = min_extranonce2_size,
		.is_proxy = is_proxy,
		.hooks = {nullptr, handle_job, handle_disconnect, handle_share_result},
		.handle_job_expiry = handle_job_expiry};
	upstream_client_reload(client, upstreams, upstream_count);
	return client;
}

void upstream_client_free(struct upstream_client *client)
{
	if (!client)
		return;
	for (size_t i = 0; i < client->entry_count; i++) {
		upstream_endpoint_free(client->entries[i]->endpoint);
		free(client->entries[i]);
	}
	free((void *)client->entries);
	event_free(client->tick);
	free(client);
}

void upstream_client_submit_share(struct upstream_client *client, const struct upstream_share *share)
{
	struct upstream_entry *entry = client->entries[share->job.upstream_index];

	if (upstream_endpoint_submit_share(entry->endpoint, share))
		acceptance_record_share(&entry->monitor, upstream_endpoint_get_batch_size(entry->endpoint),
					get_monotonic_time());
}

bool upstream_client_is_submitting_block(const struct upstream_client *client)
{
	for (size_t i = 0; i < client->entry_count; i++)
		if (upstream_endpoint_is_submitting_block(client->entries[i]->endpoint))
			return true;
	return false;
}

void upstream_client_connect_all(struct upstream_client *client)
{
	client->connects_all = true;
	update_selection(client);
}

size_t upstream_client_get_selected_index(const struct upstream_client *client)
{
	return client->selected ? client->selected->position : 0;
}

void upstream_client_get_status(const struct upstream_client *client, struct upstream_status *status, size_t index)
{
	const struct upstream_entry *entry = client->listed[index];

	upstream_endpoint_get_status(entry->endpoint, status);
	status->is_selected = entry == client->selected;
	if (status->is_selected)
		status->warning_message = entry->warning.text;
	status->accepts_no_shares = (status->is_selected && entry->is_overdue) || entry->demotion_time > 0;
	if (!*status->error_message && entry->demotion_time > 0)
		status->error_message = entry->demotion_reason.text;
}
