#include "pool/aux_login.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

/* A login's part of one chain. */
struct aux_claim {
	struct aux_chain_set *set;
	struct address *named; /* or NULL */
	struct address_waiter waiter;
	bool is_waiting, has_voted;

	struct member *payee; /* `named` once it is checked; with none, the member's confirmed address; or NULL */
	uint64_t first_revision;

	struct aux_address *entry; /* the member's; NULL until the first share */
	double unchecked_work;
};

struct aux_login {
	struct aux_chain_set *set;
	struct commitment_cache cache;
	unsigned unknown_slots;         /* a bit mask of the chains that its other addresses may be for */
	struct aux_claim *later_claims; /* by slot, for those from claim_count on; or NULL */
	size_t claim_count;
	struct aux_claim claims[]; /* by slot */
};

static struct aux_claim *get_claim(struct aux_login *login, size_t chain_index)
{
	size_t slot_index = login->set->slot_indices[chain_index];

	if (slot_index < login->claim_count)
		return &login->claims[slot_index];
	if (!login->later_claims)
		login->later_claims = allocate_array(AUXILIARY_MAX, sizeof *login->later_claims);
	return &login->later_claims[slot_index];
}

char *aux_login_format_addresses(const struct aux_chain_set *set, const char *const addresses[])
{
	char *text = check_allocation(strdup(""));

	for (size_t i = 0; i < set->count; i++) {
		if (!addresses[i])
			continue;
		char *extended = format_string("%s%s%s=%s", text, *text ? "," : "",
					       aux_chain_get_settings(set->chains[i])->name, addresses[i]);

		free(text);
		text = extended;
	}
	return text;
}

static void handle_address_resolved(struct address_waiter *waiter)
{
	struct aux_claim *claim = CONTAINER_OF(waiter, struct aux_claim, waiter);

	claim->is_waiting = false;
	claim->set->params.payees_changed(claim->set->params.context);
}

struct aux_login *aux_login_create(struct aux_chain_set *set, const char *addresses)
{
	struct aux_login *login = allocate_array(1, sizeof *login + set->slot_count * sizeof *login->claims);

	login->set = set;
	login->claim_count = set->slot_count;
	for (size_t i = 0, length; i < set->count; i++) {
		const char *value =
			find_password_option(addresses, aux_chain_get_settings(set->chains[i])->name, &length);
		struct aux_claim *claim = get_claim(login, i);
		char text[ADDRESS_MAX + 1];

		if (!value)
			continue;
		snprintf(text, sizeof text, "%.*s", (int)length, value);
		*claim = (struct aux_claim){
			set, address_acquire(aux_node_get_addresses(aux_chain_get_node(set->chains[i])), text),
			.waiter.resolved = handle_address_resolved};
		claim->is_waiting = claim->named->state == ADDRESS_UNKNOWN;
		if (claim->is_waiting)
			address_wait(claim->named, &claim->waiter);
	}
	return login;
}

void aux_login_mark_unused_address(struct aux_login *login)
{
	login->unknown_slots = ~0U;
	for (size_t i = 0; i < login->set->count; i++)
		login->unknown_slots &= ~(1U << login->set->slot_indices[i]);
}

void aux_login_free(struct aux_login *login)
{
	if (!login)
		return;
	for (size_t i = 0; login->later_claims && i < AUXILIARY_MAX; i++)
		member_unref(login->later_claims[i].payee);
	free(login->later_claims);
	for (size_t i = 0; i < login->claim_count; i++) {
		if (login->claims[i].is_waiting)
			address_cancel_wait(&login->claims[i].waiter);
		address_release(login->claims[i].named);
		member_unref(login->claims[i].payee);
	}
	free(login);
}

/* Takes over the caller's reference to `payee`. */
static void set_payee(struct aux_login *login, struct aux_claim *claim, struct member *payee)
{
	struct aux_chain_set *set = login->set;

	claim->payee = payee;
	if (!login->cache.revision)
		return;
	claim->first_revision = ++set->revision;
	set->params.changed(set->params.context);
}

/* Its addresses are in the settings. */
static bool is_operator(const struct aux_chain_set *set, const struct script *member)
{
	const struct member *payee = payouts_get_default_payee(ledger_get_payouts(set->params.ledger));

	return payee && script_equal(member, &payee->script);
}

static void cast_vote(struct aux_claim *claim, struct aux_chain *chain, const char *member_address)
{
	if (!claim->entry || claim->entry->is_confirmed || !claim->payee ||
	    is_operator(claim->set, &claim->entry->member->script))
		return;
	const char *name = aux_chain_get_settings(chain)->name;

	aux_addresses_name_work(&aux_chain_get_payouts(chain)->addresses, claim->entry, claim->payee,
				claim->unchecked_work);
	claim->unchecked_work = 0;
	if (claim->entry->is_confirmed)
		log_info("the %s address of %s is now %s", name, member_address, claim->payee->address);
	else if (!claim->has_voted)
		log_warning_limited(&claim->set->unconfirmed_log,
				    "the %s earnings of %s are carried, because most of its work has not named %s; if "
				    "the member confirms that address to you, set it with \"assay admin set-address\"",
				    name, member_address, claim->payee->address);
	claim->has_voted = true;
}

[[nodiscard]] static bool check_claim(struct aux_login *login, size_t index, const struct address *member,
				      enum payout_mode mode, struct error *error)
{
	struct aux_claim *claim = get_claim(login, index);
	struct aux_chain *chain = login->set->chains[index];
	const struct payouts *payouts = ledger_get_payouts(login->set->params.ledger);
	const char *name = aux_chain_get_settings(chain)->name;
	struct member *confirmed =
		member && member->state == ADDRESS_VALID
			? payouts_get_aux_payee(payouts, aux_chain_get_payouts(chain), &member->script)
			: nullptr;
	bool pays_finder = mode == PAYOUT_SOLO && !aux_node_get_template(aux_chain_get_node(chain))->is_built_by_node;

	if (!claim->named && confirmed && is_operator(login->set, &member->script))
		return true; /* with no payee of its own, it follows the settings through a reload */
	if (!claim->named && !claim->payee && confirmed)
		set_payee(login, claim, member_ref(confirmed));
	if (!claim->named && claim->payee && pays_finder &&
	    (!confirmed || !script_equal(&confirmed->script, &claim->payee->script)))
		return fail(error, "this member's %s address has changed; connect again", name);
	if (!claim->named || !aux_chain_can_check_payee(chain, claim->named))
		return true;
	if (!aux_chain_check_payee(chain, claim->named, error))
		return fail(error, "the login's %s address %s", name, error->text);
	if (!pays_finder && confirmed && !script_equal(&confirmed->script, &claim->named->script))
		return is_operator(login->set, &member->script)
			       ? fail(error,
				      "this login mines for the operator, who would also get its %s; start the user "
				      "name with an address of your own",
				      name)
			       : fail(error,
				      "the %s address of %s is already %s; remove the other from the login, or ask the "
				      "pool's operator to change it",
				      name, member->text, confirmed->address);
	if (!claim->payee) {
		set_payee(login, claim, member_create(claim->named->text, &claim->named->script));
		cast_vote(claim, chain, member ? member->text : "");
	}
	return true;
}

bool aux_login_check(struct aux_login *login, const struct address *member, enum payout_mode mode, struct error *error)
{
	for (size_t i = 0; login && i < login->set->count; i++)
		if (!check_claim(login, i, member, mode, error))
			return false;
	return true;
}

void aux_login_count_share(const struct share *share)
{
	struct aux_login *login = share->payee->aux_login;

	for (size_t i = 0; i < login->set->count; i++) {
		struct aux_claim *claim = get_claim(login, i);

		if (claim->entry && claim->entry->is_confirmed)
			continue;
		struct aux_addresses *addresses = &aux_chain_get_payouts(login->set->chains[i])->addresses;

		if (!claim->entry)
			claim->entry = aux_addresses_find_or_create(addresses, &share->payee->script);
		aux_addresses_add_work(addresses, claim->entry, nullptr, share->difficulty);
		claim->unchecked_work += share->difficulty;
		if (claim->named)
			cast_vote(claim, login->set->chains[i], share->payee->address);
	}
}

bool aux_login_get_payee(const struct aux_login *login, const struct member **payee, size_t slot_index,
			 uint64_t revision)
{
	const struct aux_claim *claim = &(struct aux_claim){};

	if (login && slot_index < login->claim_count)
		claim = &login->claims[slot_index];
	else if (login && login->later_claims)
		claim = &login->later_claims[slot_index];
	*payee = revision >= claim->first_revision ? claim->payee : nullptr;
	return *payee || !(claim->named || (login && login->unknown_slots >> slot_index & 1));
}

struct commitment_cache *aux_login_get_cache(struct aux_login *login)
{
	return &login->cache;
}
