#include "node/address_cache.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/string_map.h"

enum {
	BATCH_ATTEMPTS_MAX = 2, /* later attempts go alone, in case the node or a proxy cannot answer a batch */
	ERROR_COUNT_MAX = 3,
};

static constexpr double RETRY_SECONDS = 0.25;

TAILQ_HEAD(address_list, address_entry);

struct address_entry {
	struct address address; /* must be first: string_map reads the key from the start of an item */
	struct address_cache *owner;
	unsigned reference_count;
	LIST_HEAD(, address_waiter) waiters;

	/* An unknown address is in a list or in a lookup. A known one is in `unused` while it has no references. */
	struct address_list *list;
	TAILQ_ENTRY(address_entry) link;
	struct address_entry **lookup_slot;

	unsigned attempt_count, error_count;
	char *error_message; /* the node's last, or NULL */
	char text[];
};

/* One RPC request. It is never cancelled, because the node would still be working on it. */
struct address_lookup {
	struct address_cache *cache;
	struct rpc_call *call;
	struct address_entry *entries[LOOKUP_BATCH_MAX]; /* NULL for one that has been released */
	size_t entry_count;                              /* 0 if the lookup is free */
};

struct address_cache {
	struct string_map table;
	struct address_list queued, failed, unused;
	size_t unused_count;
	struct address_lookup lookups[CONCURRENT_LOOKUPS_MAX];
	struct rpc *rpc;
	double retry_time; /* monotonic */
	struct log_limit log;
};

static void append_entry(struct address_list *list, struct address_entry *entry)
{
	entry->list = list;
	TAILQ_INSERT_TAIL(list, entry, link);
}

static void detach_entry(struct address_entry *entry)
{
	if (entry->list)
		TAILQ_REMOVE(entry->list, entry, link);
	if (entry->lookup_slot)
		*entry->lookup_slot = nullptr;
	entry->list = nullptr;
	entry->lookup_slot = nullptr;
}

static void record_failure(struct address_entry *entry, const struct rpc_reply *reply)
{
	struct address_cache *cache = entry->owner;

	if (TAILQ_EMPTY(&cache->failed))
		cache->retry_time = get_monotonic_time() + RETRY_SECONDS;
	append_entry(&cache->failed, entry);
	if (!rpc_has_answer(reply)) /* the node's health reports that */
		return;
	free(entry->error_message);
	entry->error_message =
		check_allocation(strdup(reply->outcome == RPC_OK ? "its reply has no \"isvalid\"" : reply->message));
	if (++entry->error_count == ERROR_COUNT_MAX)
		log_warning_limited(&cache->log, "validateaddress has failed %d times for one address: %s",
				    ERROR_COUNT_MAX, entry->error_message);
}

static void apply_reply(struct address_entry *entry, const struct rpc_reply *reply)
{
	const json_t *is_valid = json_object_get(reply->result, "isvalid");

	detach_entry(entry);
	if (reply->outcome != RPC_OK || !json_is_boolean(is_valid)) {
		record_failure(entry, reply);
		return;
	}
	const char *script_hex = json_string_value(json_object_get(reply->result, "scriptPubKey"));

	entry->address.state = json_is_true(is_valid) && script_parse(&entry->address.script, script_hex)
				       ? ADDRESS_VALID
				       : ADDRESS_INVALID;
	entry->reference_count++;
	for (struct address_waiter *waiter; (waiter = LIST_FIRST(&entry->waiters));) {
		LIST_REMOVE(waiter, link);
		waiter->resolved(waiter);
	}
	address_release(&entry->address);
}

static void start_lookups(struct address_cache *cache);

static void handle_replies(void *context, struct rpc_reply *replies, size_t reply_count)
{
	struct address_lookup *lookup = context;

	for (size_t i = 0; i < reply_count; i++)
		if (lookup->entries[i])
			apply_reply(lookup->entries[i], &replies[i]);
	lookup->entry_count = 0;
	start_lookups(lookup->cache);
}

static void handle_reply(void *context, struct rpc_reply *reply)
{
	handle_replies(context, reply, 1);
}

static void start_lookup(struct address_lookup *lookup)
{
	struct address_cache *cache = lookup->cache;
	json_t *params_list = json_array();

	for (struct address_entry *entry;
	     lookup->entry_count < LOOKUP_BATCH_MAX && (entry = TAILQ_FIRST(&cache->queued));) {
		bool is_sent_alone = entry->attempt_count >= BATCH_ATTEMPTS_MAX;

		if (is_sent_alone && lookup->entry_count)
			break;
		detach_entry(entry);
		entry->attempt_count++;
		entry->lookup_slot = &lookup->entries[lookup->entry_count++];
		*entry->lookup_slot = entry;
		json_array_append_new(params_list, check_allocation(json_pack("[s]", entry->text)));
		if (is_sent_alone)
			break;
	}
	if (lookup->entry_count > 1) {
		rpc_call_batch(cache->rpc, &lookup->call,
			       &(struct rpc_batch_request){"validateaddress", params_list, handle_replies, lookup});
		return;
	}
	rpc_call(cache->rpc, &lookup->call,
		 &(struct rpc_request){"validateaddress", json_incref(json_array_get(params_list, 0)),
				       .done = handle_reply, .context = lookup});
	json_decref(params_list);
}

static void start_lookups(struct address_cache *cache)
{
	for (size_t i = 0; i < CONCURRENT_LOOKUPS_MAX; i++)
		if (cache->rpc && !cache->lookups[i].entry_count && !TAILQ_EMPTY(&cache->queued))
			start_lookup(&cache->lookups[i]);
}

struct address_cache *address_cache_create(void)
{
	struct address_cache *cache = allocate_array(1, sizeof *cache);

	TAILQ_INIT(&cache->queued);
	TAILQ_INIT(&cache->failed);
	TAILQ_INIT(&cache->unused);
	for (size_t i = 0; i < CONCURRENT_LOOKUPS_MAX; i++)
		cache->lookups[i].cache = cache;
	return cache;
}

static void entry_free(void *item)
{
	struct address_entry *entry = item;

	free(entry->error_message);
	free(entry);
}

void address_cache_free(struct address_cache *cache)
{
	if (!cache)
		return;
	for (size_t i = 0; i < CONCURRENT_LOOKUPS_MAX; i++)
		rpc_cancel(&cache->lookups[i].call);
	string_map_clear(&cache->table, entry_free);
	free(cache);
}

void address_cache_set_node(struct address_cache *cache, struct rpc *rpc)
{
	cache->rpc = rpc;
	for (struct address_entry *entry;
	     (entry = TAILQ_FIRST(&cache->failed)) && get_monotonic_time() >= cache->retry_time;) {
		detach_entry(entry);
		append_entry(&cache->queued, entry);
	}
	start_lookups(cache);
}

struct address *address_acquire(struct address_cache *cache, const char *text)
{
	struct address_entry *entry = string_map_find(&cache->table, text);

	if (entry && entry->reference_count++ == 0) {
		detach_entry(entry);
		cache->unused_count--;
	}
	if (entry)
		return &entry->address;
	size_t size = strlen(text) + 1;

	entry = allocate_array(1, sizeof *entry + size);
	entry->address.text = memcpy(entry->text, text, size);
	entry->owner = cache;
	entry->reference_count = 1;
	string_map_add(&cache->table, entry);
	append_entry(&cache->queued, entry);
	start_lookups(cache);
	return &entry->address;
}

static void remove_entry(struct address_entry *entry)
{
	detach_entry(entry);
	string_map_remove(&entry->owner->table, entry);
	entry_free(entry);
}

void address_release(struct address *address)
{
	struct address_entry *entry = (struct address_entry *)address;

	if (!entry || --entry->reference_count)
		return;
	struct address_cache *cache = entry->owner;

	if (address->state == ADDRESS_UNKNOWN) {
		remove_entry(entry);
		return;
	}
	append_entry(&cache->unused, entry);
	if (cache->unused_count < UNUSED_ADDRESSES_MAX)
		cache->unused_count++;
	else
		remove_entry(TAILQ_FIRST(&cache->unused));
}

const struct address *address_find(const struct address_cache *cache, const char *text)
{
	return string_map_find(&cache->table, text);
}

bool address_check_lookup(const struct address *address, struct error *error)
{
	const struct address_entry *entry = (const struct address_entry *)address;

	return address->state != ADDRESS_UNKNOWN || entry->error_count < ERROR_COUNT_MAX ||
	       fail(error, "the pool's node cannot check the address: validateaddress fails (%s)",
		    entry->error_message);
}

void address_wait(struct address *address, struct address_waiter *waiter)
{
	LIST_INSERT_HEAD(&((struct address_entry *)address)->waiters, waiter, link);
}

void address_cancel_wait(struct address_waiter *waiter)
{
	LIST_REMOVE(waiter, link);
}
