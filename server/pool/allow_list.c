#include "pool/allow_list.h"

#include <ctype.h>

#include "base/log.h"
#include "base/string_map.h"
#include "base/timer.h"

struct allow_list_key {
	const char *key;
	char text[];
};

struct allow_list_lookup {
	struct allow_list *list;
	struct address *address; /* NULL if the lookup is free */
	struct address_waiter waiter;
};

struct allow_list {
	struct allow_list_params params;
	struct string_map spellings, scripts; /* scripts in hex */
	const char **entries;                 /* the keys of `spellings` */
	size_t entry_count, started_count, resolved_count;

	/* No more than one batch, so that a login's own lookup never waits behind the whole list. */
	struct allow_list_lookup lookups[LOOKUP_BATCH_MAX];
	struct event *step;
	struct log_limit log;
};

/* Returns the map's copy of `text`, or NULL if it had one before. */
static const char *add_key(struct string_map *map, const char *text)
{
	if (string_map_find(map, text))
		return nullptr;
	size_t size = strlen(text) + 1;
	struct allow_list_key *item = allocate_array(1, sizeof *item + size);

	item->key = memcpy(item->text, text, size);
	string_map_add(map, item);
	return item->key;
}

static void finish_lookup(struct allow_list_lookup *lookup)
{
	struct allow_list *list = lookup->list;
	const struct address *address = lookup->address;
	char script_hex[2 * SCRIPT_MAX + 1];

	hex_encode(script_hex, address->script.bytes, address->script.size);
	if (address->state == ADDRESS_VALID)
		add_key(&list->scripts, script_hex);
	else
		log_warning_limited(&list->log, "\"access.addresses\" has %s, which is not a valid %s address",
				    address->text, list->params.syntax->chains[PARENT_CHAIN].name);
	address_release(lookup->address);
	lookup->address = nullptr;
	list->resolved_count++;
	timer_start(list->step, 0);
}

static void handle_address_resolved(struct address_waiter *waiter)
{
	finish_lookup(CONTAINER_OF(waiter, struct allow_list_lookup, waiter));
}

/* An entry may have any form that a user name may. */
static struct address *acquire_entry(const struct allow_list *list, const char *text)
{
	struct login_fields fields;
	bool is_address =
		login_parse(&fields, list->params.syntax, text, "", &(struct error){}) && fields.address_count;
	struct address *address = address_acquire(list->params.cache, is_address ? fields.addresses->text : text);

	login_fields_clear(&fields);
	return address;
}

static TIMER_CALLBACK(start_lookups, context)
{
	struct allow_list *list = context;

	if (allow_list_is_complete(list)) {
		list->params.completed(list->params.context);
		return;
	}
	for (size_t i = 0; i < LOOKUP_BATCH_MAX && list->started_count < list->entry_count; i++) {
		struct allow_list_lookup *lookup = &list->lookups[i];

		if (lookup->address)
			continue;
		*lookup =
			(struct allow_list_lookup){.list = list,
						   .address = acquire_entry(list, list->entries[list->started_count++]),
						   .waiter.resolved = handle_address_resolved};
		if (lookup->address->state == ADDRESS_UNKNOWN)
			address_wait(lookup->address, &lookup->waiter);
		else
			finish_lookup(lookup);
	}
}

/* An address in capitals can only be bech32 or CashAddr, which a login has in lower case. */
static void add_entry(struct allow_list *list, const char *text)
{
	char spelling[ADDRESS_MAX + 1] = {};
	bool is_in_capitals = !strpbrk(text, "abcdefghijklmnopqrstuvwxyz");

	for (size_t i = 0; i < ADDRESS_MAX && text[i]; i++)
		spelling[i] = (char)(is_in_capitals ? tolower((unsigned char)text[i]) : text[i]);
	const char *key = add_key(&list->spellings, spelling);

	if (key)
		list->entries[list->entry_count++] = key;
}

struct allow_list *allow_list_create(const struct allow_list_params *params, const struct string_list *addresses)
{
	struct allow_list *list = allocate_array(1, sizeof *list);

	list->params = *params;
	list->entries = (const char **)allocate_array(addresses->count + 1, sizeof *list->entries);
	list->step = timer_create_oneshot(params->base, start_lookups, list);
	for (size_t i = 0; i < addresses->count; i++)
		add_entry(list, addresses->items[i]);
	if (!allow_list_is_complete(list))
		timer_start(list->step, 0);
	return list;
}

void allow_list_free(struct allow_list *list)
{
	if (!list)
		return;
	for (size_t i = 0; i < LOOKUP_BATCH_MAX; i++) {
		if (list->lookups[i].address)
			address_cancel_wait(&list->lookups[i].waiter);
		address_release(list->lookups[i].address);
	}
	string_map_clear(&list->spellings, free);
	string_map_clear(&list->scripts, free);
	event_free(list->step);
	free((void *)list->entries);
	free(list);
}

bool allow_list_contains(const struct allow_list *list, const char *address, const struct script *script)
{
	char script_hex[2 * SCRIPT_MAX + 1];

	if (!list->entry_count || string_map_find(&list->spellings, address))
		return true;
	if (script)
		hex_encode(script_hex, script->bytes, script->size);
	return script && string_map_find(&list->scripts, script_hex);
}

bool allow_list_is_complete(const struct allow_list *list)
{
	return !list->params.cache || list->resolved_count == list->entry_count;
}
