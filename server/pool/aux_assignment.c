#include "pool/aux_assignment.h"

#include <strings.h>

#include "base/clock.h"

enum { TIMEOUT_SECONDS = 15 };

static struct aux_chain *find_chain(const struct aux_chain_set *set, const char *name, struct error *error)
{
	for (size_t i = 0; i < set->count; i++)
		if (name ? strcasecmp(aux_chain_get_settings(set->chains[i])->name, name) == 0 : set->count == 1)
			return set->chains[i];
	error_set(error, "the pool has %zu auxiliary chains; expected --chain with the name of one", set->count);
	return nullptr;
}

static bool is_printable(const char *text)
{
	while (*text > ' ' && *text <= '~')
		text++;
	return !*text;
}

[[nodiscard]] static bool start_lookup(struct aux_assignment *assignment, const struct aux_chain_set *set,
				       const struct aux_chain *chain, struct error *error)
{
	const struct member *operator = payouts_get_default_payee(ledger_get_payouts(set->params.ledger));

	if (operator && script_equal(&operator->script, &assignment->member))
		return fail(error, "that is payout.address, which is paid at the \"address\" under \"auxiliary\"");
	if (strlen(assignment->address_text) > ADDRESS_MAX || !is_printable(assignment->address_text))
		return fail(error, "AUX_ADDRESS is not an address: expected at most %d printable ASCII characters",
			    ADDRESS_MAX);
	assignment->address =
		address_acquire(aux_node_get_addresses(aux_chain_get_node(chain)), assignment->address_text);
	assignment->deadline = get_monotonic_time() + TIMEOUT_SECONDS;
	return true;
}

enum assignment_result aux_assignment_advance(struct aux_assignment *assignment, const struct aux_chain_set *set,
					      struct error *message)
{
	struct aux_chain *chain = find_chain(set, assignment->chain_name, message);

	if (!chain || (!assignment->address && !start_lookup(assignment, set, chain, message)))
		return ASSIGNMENT_FAILED;
	struct aux_addresses *addresses = &aux_chain_get_payouts(chain)->addresses;
	const struct address *address = assignment->address;
	const char *name = aux_chain_get_settings(chain)->name;

	if (!assignment->revision && aux_chain_can_check_payee(chain, address)) {
		if (!aux_chain_check_payee(chain, address, message)) {
			error_set(message, "%s %s", address->text, message->text);
			return ASSIGNMENT_FAILED;
		}
		aux_addresses_set(addresses, &assignment->member, address->text, &address->script);
		assignment->revision = addresses->revision;
	}
	if (assignment->revision && addresses->saved_revision >= assignment->revision) {
		error_set(message, "the member's %s rewards and balance are now paid to %s", name, address->text);
		return ASSIGNMENT_STORED;
	}
	if (assignment->revision)
		error_set(message, "the address is in effect, but the ledger has not stored it yet; see the log");
	else
		error_set(message, "the %s node has not checked the address in %d s", name, TIMEOUT_SECONDS);
	return get_monotonic_time() < assignment->deadline ? ASSIGNMENT_PENDING : ASSIGNMENT_FAILED;
}
