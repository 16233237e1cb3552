#include "node/failover.h"

#include <stdio.h>

#include "base/timer.h"

enum { STARTUP_GRACE_SECONDS = 3, MAX_LAG_SECONDS = 10 };

struct failover_entry {
	const struct node_settings *settings;
	struct node *node;
	struct chain_member member;
	struct error network_error; /* or empty */
	double synced_at;           /* monotonic seconds at which it last had the highest template */
	bool is_suspect;
};

struct failover {
	struct event_base *base;
	struct failover_entry *entries[NODES_MAX], *active;
	size_t count;
	struct rpc **removed_rpcs; /* a block or a lookup may still use one */
	size_t removed_count;
	char network[32]; /* empty until failover_set_network */
	double started_at;
	struct chain_comparison *comparison;
	struct event *selection_timer;
	void (*changed)(void *context);
	void *context;
};

static bool is_usable(const struct failover_entry *entry)
{
	return chain_member_is_usable(&entry->member);
}

/* Before failover_set_network, the expected network is that of the first node that has reported one. */
static void check_networks(struct failover *failover)
{
	const char *expected = failover->network;

	for (size_t i = 0; i < failover->count; i++) {
		struct failover_entry *entry = failover->entries[i];
		const char *network = node_get_network(entry->node);

		if (!*expected)
			expected = network;
		if (!*network || strcmp(network, expected) == 0) {
			entry->network_error.text[0] = '\0';
		} else if (!entry->network_error.text[0]) {
			error_set(&entry->network_error,
				  "the node at %s is on the network \"%s\" and the pool on \"%s\"; "
				  "configure nodes of one network only",
				  rpc_get_url(node_get_rpc(entry->node)), network, expected);
			log_warning("%s", entry->network_error.text);
		}
	}
}

static void compare_chains(struct failover *failover)
{
	struct chain_member *members[NODES_MAX];

	for (size_t i = 0; i < failover->count; i++) {
		struct failover_entry *entry = failover->entries[i];

		members[i] = &entry->member;
		entry->member.is_healthy =
			node_get_health(entry->node)->state == HEALTH_OK && !entry->network_error.text[0];
	}
	chain_comparison_update(failover->comparison, members, failover->count);
}

static void update_sync_times(struct failover *failover, double now)
{
	uint32_t max_height = 0;

	for (size_t i = 0; i < failover->count; i++) {
		const struct failover_entry *entry = failover->entries[i];

		if (is_usable(entry) && node_get_template(entry->node)->height > max_height)
			max_height = node_get_template(entry->node)->height;
	}
	for (size_t i = 0; i < failover->count; i++) {
		struct failover_entry *entry = failover->entries[i];

		if (is_usable(entry) && node_get_template(entry->node)->height == max_height)
			entry->synced_at = now;
	}
}

/* 0 is unusable. A node that is not suspect outranks one that is; lag breaks ties. */
static int compute_rank(const struct failover_entry *entry, double now)
{
	return is_usable(entry) ? 1 + 2 * !entry->is_suspect + (now < entry->synced_at + MAX_LAG_SECONDS) : 0;
}

/* A backup node that replies sooner than the primary must not select the network or supply the first job. */
static bool is_awaiting_first_reply(const struct failover *failover, const struct failover_entry *entry, double now)
{
	return node_get_health(entry->node)->state == HEALTH_UNKNOWN &&
	       now < failover->started_at + STARTUP_GRACE_SECONDS;
}

static void select_node(void *context)
{
	struct failover *failover = context;
	struct failover_entry *best = nullptr;
	double now = get_monotonic_time();

	check_networks(failover);
	compare_chains(failover);
	update_sync_times(failover, now);
	for (size_t i = 0; i < failover->count; i++)
		failover->entries[i]->is_suspect &=
			node_get_health(failover->entries[i]->node)->state != HEALTH_UNREACHABLE;
	for (size_t i = 0; i < failover->count && !is_awaiting_first_reply(failover, failover->entries[i], now); i++) {
		struct failover_entry *entry = failover->entries[i];

		if (compute_rank(entry, now) > (best ? compute_rank(best, now) : 0))
			best = entry;
	}
	if (best && best != failover->active && failover->count > 1)
		log_info("taking work from the node at %s", rpc_get_url(node_get_rpc(best->node)));
	failover->active = best;
	failover->changed(failover->context);
}

static TIMER_CALLBACK(handle_selection_timer, context)
{
	select_node(context);
}

static void remove_entry(struct failover *failover, struct failover_entry *entry)
{
	failover->removed_rpcs = (struct rpc **)resize_array((void *)failover->removed_rpcs,
							     failover->removed_count + 1, sizeof(struct rpc *));
	chain_member_clear(&entry->member);
	failover->removed_rpcs[failover->removed_count++] = node_free_except_rpc(entry->node);
	free(entry);
}

static bool contains_entry(struct failover_entry *const *entries, size_t count, const struct failover_entry *entry)
{
	while (count && entries[count - 1] != entry)
		count--;
	return count;
}

/* Returns the entry for settings->nodes[index]: a current one that `taken` lacks, or a new one; NULL on failure. */
static struct failover_entry *acquire_entry(struct failover *failover, struct failover_entry *const *taken,
					    const struct settings *settings, size_t index, struct error *error)
{
	const struct node_settings *node_settings = &settings->nodes[index];

	for (size_t i = 0; i < failover->count; i++)
		if (node_settings_equal(failover->entries[i]->settings, node_settings) &&
		    !contains_entry(taken, index, failover->entries[i]))
			return failover->entries[i];
	struct node *node = node_create(failover->base, node_settings, settings->coin, select_node, failover, error);

	if (!node)
		return nullptr;
	struct failover_entry *entry = allocate_array(1, sizeof *entry);

	*entry = (struct failover_entry){
		.settings = node_settings, .node = node, .member.node = node, .synced_at = get_monotonic_time()};
	return entry;
}

static bool replace_entries(struct failover *failover, const struct settings *settings, struct error *error)
{
	struct failover_entry *entries[NODES_MAX] = {}, *discarded[NODES_MAX];
	size_t count = 0, discarded_count = failover->count;

	while (count < settings->node_count &&
	       (entries[count] = acquire_entry(failover, entries, settings, count, error)))
		count++;
	bool ok = count == settings->node_count;

	memcpy((void *)discarded, (const void *)(ok ? failover->entries : entries), sizeof discarded);
	if (ok) {
		memcpy((void *)failover->entries, (const void *)entries, sizeof entries);
		failover->count = count;
	} else {
		discarded_count = count;
	}
	if (!contains_entry(failover->entries, failover->count, failover->active))
		failover->active = nullptr;
	for (size_t i = 0; i < discarded_count; i++)
		if (!contains_entry(failover->entries, failover->count, discarded[i]))
			remove_entry(failover, discarded[i]);
	return ok;
}

bool failover_reload(struct failover *failover, const struct settings *settings, struct error *error)
{
	if (!replace_entries(failover, settings, error))
		return false;
	select_node(failover);
	return true;
}

struct failover *failover_create(struct event_base *base, const struct settings *settings,
				 void (*changed)(void *context), void *context, struct error *error)
{
	struct failover *failover = allocate_array(1, sizeof *failover);

	failover->base = base;
	failover->started_at = get_monotonic_time();
	failover->changed = changed;
	failover->context = context;
	failover->comparison = chain_comparison_create(select_node, failover);
	failover->selection_timer = timer_create_periodic(base, 1, handle_selection_timer, failover);
	if (replace_entries(failover, settings, error))
		return failover;
	failover_free(failover);
	return nullptr;
}

void failover_free(struct failover *failover)
{
	if (!failover)
		return;
	while (failover->count)
		remove_entry(failover, failover->entries[--failover->count]);
	while (failover->removed_count)
		rpc_free(failover->removed_rpcs[--failover->removed_count]);
	free((void *)failover->removed_rpcs);
	chain_comparison_free(failover->comparison);
	event_free(failover->selection_timer);
	free(failover);
}

size_t failover_get_node_count(const struct failover *failover)
{
	return failover->count;
}

struct node *failover_get_node(const struct failover *failover, size_t index)
{
	return failover->entries[index]->node;
}

struct node *failover_get_active_node(const struct failover *failover)
{
	return failover->active ? failover->active->node : nullptr;
}

const char *failover_get_node_error(const struct failover *failover, size_t index)
{
	const struct failover_entry *entry = failover->entries[index];

	if (entry->network_error.text[0])
		return entry->network_error.text;
	return entry->member.error.text[0] ? entry->member.error.text : node_get_health(entry->node)->error.text;
}

enum chain_agreement failover_get_agreement(const struct failover *failover, size_t index)
{
	return failover->entries[index]->member.agreement;
}

void failover_set_network(struct failover *failover, const char *network)
{
	snprintf(failover->network, sizeof failover->network, "%s", network);
}

const char *failover_get_network(const struct failover *failover)
{
	return failover->network;
}

void failover_set_suspect(struct failover *failover, const struct rpc *rpc, bool is_suspect)
{
	for (size_t i = 0; i < failover->count; i++) {
		struct failover_entry *entry = failover->entries[i];

		if (node_get_rpc(entry->node) == rpc)
			entry->is_suspect = is_suspect;
	}
	select_node(failover);
}

bool failover_is_active_node_suspect(const struct failover *failover)
{
	return failover->active && failover->active->is_suspect;
}
