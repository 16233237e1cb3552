#include "payout/aux_addresses.h"

#include <math.h>

#include "base/memory.h"

static void free_entry(void *item)
{
	struct aux_address *entry = item;

	member_unref(entry->member);
	member_unref(entry->payee);
	free(entry);
}

void aux_addresses_clear(struct aux_addresses *addresses)
{
	member_map_clear(&addresses->entries, free_entry);
	member_unref(addresses->operator_payee);
	*addresses = (struct aux_addresses){};
}

struct aux_address *aux_addresses_find(const struct aux_addresses *addresses, const struct script *member)
{
	return member_map_find(&addresses->entries, "", member);
}

struct aux_address *aux_addresses_find_or_create(struct aux_addresses *addresses, const struct script *member)
{
	struct aux_address *entry = aux_addresses_find(addresses, member);

	if (!entry) {
		entry = allocate_array(1, sizeof *entry);
		entry->member = member_create("", member);
		member_map_add(&addresses->entries, entry);
	}
	return entry;
}

/* Takes over the caller's reference to `payee`. */
static void replace_payee(struct member **field, struct member *payee)
{
	member_unref(*field);
	*field = payee;
}

void aux_addresses_name_work(struct aux_addresses *addresses, struct aux_address *entry, struct member *named,
			     double work)
{
	bool is_candidate = entry->payee && script_equal(&entry->payee->script, &named->script);

	entry->named_work += is_candidate ? work : -work;
	if (entry->named_work < 0) {
		entry->named_work = -entry->named_work;
		replace_payee(&entry->payee, member_ref(named));
	}
	entry->is_unsaved = true;
	entry->is_confirmed = aux_address_get_missing_work(entry) < 0;
	addresses->revision += entry->is_confirmed;
}

void aux_addresses_add_work(struct aux_addresses *addresses, struct aux_address *entry, struct member *named,
			    double work)
{
	if (entry->is_confirmed)
		return;
	entry->is_unsaved = true;
	entry->total_work += work;
	if (named)
		aux_addresses_name_work(addresses, entry, named, work);
}

void aux_addresses_cover_work(struct aux_addresses *addresses, const struct payee_weight *weights, size_t weight_count)
{
	for (const struct payee_weight *weight = weights; weight < weights + weight_count; weight++) {
		if (!weight->script->size)
			continue;
		struct aux_address *entry = aux_addresses_find_or_create(addresses, weight->script);

		aux_addresses_add_work(addresses, entry, nullptr,
				       fmax(units_to_difficulty(weight->work) - entry->total_work, 0));
	}
}

void aux_addresses_set(struct aux_addresses *addresses, const struct script *member, const char *address,
		       const struct script *script)
{
	struct aux_address *entry = aux_addresses_find_or_create(addresses, member);

	replace_payee(&entry->payee, member_create(address, script));
	entry->is_confirmed = entry->is_unsaved = true;
	addresses->revision++;
}

void aux_addresses_set_operator(struct aux_addresses *addresses, const char *address, const struct script *script)
{
	if (addresses->operator_payee && script_equal(&addresses->operator_payee->script, script))
		return;
	replace_payee(&addresses->operator_payee, member_create(address, script));
	addresses->revision++;
}

void aux_addresses_assign(struct aux_addresses *addresses, struct payee_weight *weights, size_t weight_count)
{
	void *const *entries = member_map_get_items(&addresses->entries);

	for (size_t i = 0, j = 0; i < weight_count && j < addresses->entries.count;) {
		const struct aux_address *entry = get_item_prefetching(entries, j, addresses->entries.count);
		int order = compare_scripts(weights[i].script, &entry->member->script);

		if (!order && entry->is_confirmed)
			weights[i].aux_payee = entry->payee;
		i += order <= 0;
		j += order >= 0;
	}
}
