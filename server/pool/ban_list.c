#include "pool/ban_list.h"

#include "base/clock.h"
#include "config/field_types.h"

struct miner_selector miner_selector_make(const char *text, const struct script *script)
{
	struct miner_selector selector = {.text = text, .script = *script};

	selector.is_subnet = subnet_parse(&selector.subnet, text);
	return selector;
}

static bool has_script(const struct miner_selector *selector, const struct script *script)
{
	return script && script->size && script_equal(&selector->script, script);
}

bool miner_selector_matches(const struct miner_selector *selector, const char *worker_name, const struct script *script)
{
	size_t length = strlen(selector->text);

	return !selector->is_subnet &&
	       (has_script(selector, script) || (strncmp(worker_name, selector->text, length) == 0 &&
						 (!worker_name[length] || worker_name[length] == '.')));
}

static bool contains_address(const struct miner_selector *selector, const struct in6_addr *address)
{
	struct subnet subnet = selector->subnet;

	return selector->is_subnet && subnets_contain(&(struct subnets){&subnet, 1}, address);
}

static bool is_same_subject(const struct miner_selector *a, const struct miner_selector *b)
{
	if (a->is_subnet && b->is_subnet)
		return a->subnet.prefix_bits == b->subnet.prefix_bits && contains_address(a, &b->subnet.address);
	return has_script(a, &b->script) || strcmp(a->text, b->text) == 0;
}

bool ban_list_set(struct ban_list *list, json_t *records)
{
	struct miner_selector *selectors = allocate_array(json_array_size(records), sizeof *selectors);
	bool is_valid = json_is_array(records);

	for (size_t i = 0; is_valid && i < json_array_size(records); i++) {
		const char *subject, *hex;
		struct script script;

		is_valid =
			json_unpack(json_array_get(records, i), "{ss ss}", "subject", &subject, "script", &hex) == 0 &&
			script_parse(&script, hex);
		if (is_valid)
			selectors[i] = miner_selector_make(subject, &script);
	}
	if (!is_valid) {
		free(selectors);
		return false;
	}
	ban_list_clear(list);
	*list = (struct ban_list){json_incref(records), selectors};
	return true;
}

void ban_list_clear(struct ban_list *list)
{
	json_decref(list->records);
	free(list->selectors);
	*list = (struct ban_list){};
}

json_t *ban_list_copy_without(const struct ban_list *list, const struct miner_selector *selector)
{
	json_t *records = check_allocation(json_array());

	for (size_t i = 0; i < json_array_size(list->records); i++)
		if (!is_same_subject(&list->selectors[i], selector))
			json_array_append(records, json_array_get(list->records, i));
	return records;
}

json_t *ban_list_copy_with(const struct ban_list *list, const struct miner_selector *selector, const char *note)
{
	json_t *records = ban_list_copy_without(list, selector);
	char script[2 * SCRIPT_MAX + 1];

	hex_encode(script, selector->script.bytes, selector->script.size);
	json_array_append_new(records,
			      check_allocation(json_pack("{ss ss sI ss}", "subject", selector->text, "script", script,
							 "time", (json_int_t)get_wall_time(), "note", note)));
	return records;
}

bool ban_list_check(const struct ban_list *list, const char *peer_address, const char *worker_name,
		    const struct script *script, struct error *error)
{
	size_t ban_count = list ? json_array_size(list->records) : 0;
	struct subnet peer;
	bool has_peer = ban_count && subnet_parse(&peer, peer_address);

	for (size_t i = 0; i < ban_count; i++) {
		if (has_peer && contains_address(&list->selectors[i], &peer.address))
			return fail(error, "this IP address is banned by the pool's operator");
		if (miner_selector_matches(&list->selectors[i], worker_name, script))
			return fail(error, "this user name is banned by the pool's operator");
	}
	return true;
}
