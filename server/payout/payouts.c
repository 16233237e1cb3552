#include "payout/payouts.h"

#include "base/memory.h"
#include "chain/output.h"

struct payouts {
	struct pplns_window *window;
	struct payout_chain *parent;
	struct member *default_payee; /* or nullptr */
	uint64_t default_payee_revision;
};

struct weight_array {
	struct payee_weight *weights; /* in script order */
	size_t count;
};

static struct payout_chain *create_chain(const char *name)
{
	struct payout_chain *chain = allocate_array(1, sizeof *chain);

	*chain = (struct payout_chain){.name = check_allocation(strdup(name)), .balances = balances_create()};
	return chain;
}

struct payouts *payouts_create(void)
{
	struct payouts *payouts = allocate_array(1, sizeof *payouts);

	*payouts = (struct payouts){.window = window_create(), .parent = create_chain("")};
	return payouts;
}

void payouts_free(struct payouts *payouts)
{
	if (!payouts)
		return;
	window_free(payouts->window);
	for (struct payout_chain *chain = payouts->parent, *next; chain; chain = next) {
		next = chain->next;
		balances_free(chain->balances);
		aux_addresses_clear(&chain->addresses);
		free(chain->name);
		free(chain);
	}
	member_unref(payouts->default_payee);
	free(payouts);
}

void payouts_set_parent_name(struct payouts *payouts, const char *name)
{
	free(payouts->parent->name);
	payouts->parent->name = check_allocation(strdup(name));
}

struct payout_chain *payouts_get_chain(struct payouts *payouts, const char *name)
{
	struct payout_chain **link = &payouts->parent;

	while (name && *link && strcmp((*link)->name, name) != 0)
		link = &(*link)->next;
	if (name && !*link)
		*link = create_chain(name);
	return *link;
}

struct pplns_window *payouts_get_window(struct payouts *payouts)
{
	return payouts->window;
}

struct balances *payouts_get_balances(struct payouts *payouts)
{
	return payouts->parent->balances;
}

struct balances *payouts_get_chain_balances(struct payouts *payouts, const char *name)
{
	return payouts_get_chain(payouts, name)->balances;
}

const struct member *payouts_get_default_payee(const struct payouts *payouts)
{
	return payouts->default_payee;
}

void payouts_set_default_payee(struct payouts *payouts, const char *address, const struct script *script)
{
	struct member *previous = payouts->default_payee;

	if (previous && script_equal(&previous->script, script) && strcmp(previous->address, address) == 0)
		return;
	payouts->default_payee = member_create(address, script);
	payouts->default_payee_revision++;
	member_unref(previous);
}

void payouts_withhold_chain_balances(struct payout_chain *chain, bool withhold)
{
	chain->withholding_revision += withhold != chain->withholds_balances;
	chain->withholds_balances = withhold;
}

void payouts_withhold_balances(struct payouts *payouts, bool withhold)
{
	payouts_withhold_chain_balances(payouts->parent, withhold);
}

uint64_t payouts_get_chain_revision(const struct payouts *payouts, const struct payout_chain *chain)
{
	return balances_get_revision(chain->balances) + chain->withholding_revision + chain->addresses.revision +
	       payouts->default_payee_revision;
}

uint64_t payouts_get_revision(const struct payouts *payouts)
{
	return payouts_get_chain_revision(payouts, payouts->parent);
}

/* Replaces `array` with its sum with `addends`, which is in script order too. */
static void merge_weights(struct weight_array *array, const struct payee_weight *addends, size_t addend_count)
{
	if (!addend_count)
		return;
	struct weight_array merged = {resize_array(nullptr, array->count + addend_count, sizeof *merged.weights), 0};

	for (size_t i = 0, j = 0; i < array->count || j < addend_count;) {
		bool takes_addend =
			i == array->count ||
			(j < addend_count && compare_scripts(addends[j].script, array->weights[i].script) < 0);

		append_weight(merged.weights, &merged.count,
			      takes_addend ? get_weight_prefetching(addends, j++, addend_count)
					   : get_weight_prefetching(array->weights, i++, array->count));
	}
	free(array->weights);
	*array = merged;
}

static bool has_plain_weight(const struct weight_array *array)
{
	return array->count && !array->weights[0].script->size;
}

/* Moves the weight of the empty script to the default payee's, and copies it to `plain`. Returns false if there is no
 * such weight, or no default payee, in which case the weight is only removed. */
static bool assign_plain_weight(struct payouts *payouts, struct balances *balances, struct weight_array *array,
				struct payee_weight *plain)
{
	if (!has_plain_weight(array))
		return false;
	struct payee_weight unassigned = array->weights[0];

	memmove(array->weights, array->weights + 1, --array->count * sizeof *array->weights);
	if (!payouts->default_payee)
		return false;
	*plain = make_weight(payouts->default_payee);
	plain->work = unassigned.work;
	plain->recent_work = unassigned.recent_work;
	plain->balance = unassigned.balance;
	plain->queue_height = balances_get_queue_height(balances, plain->script);
	merge_weights(array, plain, 1);
	return true;
}

static struct weight_array get_member_balances(struct payouts *payouts, struct payout_chain *chain)
{
	struct weight_array array = {};

	array.weights = balances_get_weights(chain->balances, &array.count);
	if (payouts->default_payee)
		assign_plain_weight(payouts, chain->balances, &array, &(struct payee_weight){});
	return array;
}

struct outstanding_balances payouts_get_chain_outstanding(struct payouts *payouts, struct payout_chain *chain)
{
	struct outstanding_balances outstanding = {};
	struct weight_array array = get_member_balances(payouts, chain);

	for (size_t i = 0; i < array.count; i++) {
		if (array.weights[i].balance > 0) {
			outstanding.total += array.weights[i].balance;
			outstanding.member_count++;
		}
	}
	free(array.weights);
	return outstanding;
}

struct outstanding_balances payouts_get_outstanding(struct payouts *payouts)
{
	return payouts_get_chain_outstanding(payouts, payouts->parent);
}

static int compare_script_with_weight(const void *script, const void *weight)
{
	return compare_scripts(script, ((const struct payee_weight *)weight)->script);
}

static struct payee_weight *find_weight(const struct weight_array *array, const struct script *script)
{
	return bsearch(script, array->weights, array->count, sizeof *array->weights, compare_script_with_weight);
}

int64_t payouts_get_member_balance(struct payouts *payouts, struct payout_chain *chain, const struct script *script)
{
	struct weight_array array = get_member_balances(payouts, chain);
	const struct payee_weight *weight = find_weight(&array, script);
	int64_t balance = weight ? weight->balance : 0;

	free(array.weights);
	return balance;
}

static bool is_unsafe(const struct payout_chain *chain, const struct member *payee)
{
	return script_is_in_types(&payee->script, payee->address, chain->unsafe_types);
}

struct member *payouts_get_aux_payee(const struct payouts *payouts, const struct payout_chain *chain,
				     const struct script *script)
{
	if (payouts->default_payee && script_equal(script, &payouts->default_payee->script))
		return chain->addresses.operator_payee;
	const struct aux_address *entry = aux_addresses_find(&chain->addresses, script);

	return entry && entry->is_confirmed && !is_unsafe(chain, entry->payee) ? entry->payee : nullptr;
}

/* The default payee is added, with no work if it has none, because it takes the reward if no other member can. */
static void add_plain_weight(struct weight_array *array)
{
	static struct member plain = {.address = ""};
	struct payee_weight weight = make_weight(&plain);

	if (!has_plain_weight(array))
		merge_weights(array, &weight, 1);
}

/* Returns whether any member is unsafe. */
static bool mark_unsafe_members(const struct payout_chain *chain, struct weight_array *array)
{
	bool has_unsafe = false;

	for (size_t i = 0; chain->unsafe_types && i < array->count; i++) {
		array->weights[i].is_unsafe =
			is_unsafe(chain, get_weight_prefetching(array->weights, i, array->count)->member);
		has_unsafe |= array->weights[i].is_unsafe;
	}
	return has_unsafe;
}

static void assign_aux_payees(struct payout_chain *chain, struct weight_array *array)
{
	aux_addresses_assign(&chain->addresses, array->weights, array->count);
	for (size_t i = 0; i < array->count; i++)
		if (array->weights[i].aux_payee && is_unsafe(chain, array->weights[i].aux_payee))
			array->weights[i].aux_payee = nullptr;
}

struct split *payouts_create_split(struct payouts *payouts, const struct split_params *params, uint64_t last_share)
{
	struct payout_chain *chain = payouts_get_chain(payouts, params->aux_chain);
	struct weight_array array = {}, balances = {};
	struct payee_weight plain;

	array.weights = window_compute_weights(payouts->window, &array.count);
	if (!chain->withholds_balances)
		balances.weights = balances_get_weights(chain->balances, &balances.count);
	merge_weights(&array, balances.weights, balances.count);
	free(balances.weights);
	if (params->aux_chain || mark_unsafe_members(chain, &array))
		add_plain_weight(&array);
	bool has_plain = assign_plain_weight(payouts, chain->balances, &array, &plain);

	if (params->aux_chain && !params->pays_only_operator)
		assign_aux_payees(chain, &array);
	if (params->aux_chain && has_plain)
		find_weight(&array, plain.script)->aux_payee = chain->addresses.operator_payee;
	struct split *split =
		split_create(array.weights, array.count, has_plain ? &plain : nullptr, params, last_share);

	free(array.weights);
	return split;
}
