/* A block template: a validated getblocktemplate result (BIP22, BIP145) in binary form. Units and byte order are those
 * of chain/job.h.
 *
 * Any thread may parse a template or read a borrowed one. Once shared, its reference count changes only on the event
 * loop thread. */
#ifndef ASSAY_CHAIN_TEMPLATE_H
#define ASSAY_CHAIN_TEMPLATE_H

#include <jansson.h>

#include "chain/job.h"
#include "chain/required_outputs.h"
#include "chain/transaction_list.h"
#include "config/coin.h"

struct template
{
	unsigned reference_count;
	const struct algorithm *algorithm; /* the coin's, or the hash program that the node reports */
	double received_at;                /* seconds on the monotonic clock */

	uint32_t version, nbits, height;
	uint32_t version_mask;                /* the bits that miners may roll; `version` has none of them */
	uint32_t ntime, min_ntime, max_ntime; /* "curtime", and the range for which nbits is valid, in Unix seconds */
	uint32_t node_time;                   /* the node's clock at received_at; at most `ntime` */
	struct digest prevhash, target;
	bool segwit, taproot; /* whether the rule is active */

	/* The node parks a block above this target, which eases towards `target` by the second. The owner may update
	 * it. */
	struct digest real_time_target;
	bool has_policy_rules; /* that target or "coinbasetxn": what the node requires may change within a tip */

	int64_t reward;                /* satoshis for miners: "coinbasevalue" minus the listed payees */
	struct bytes required_outputs; /* serialized outputs that follow the miners'; the witness commitment is last */
	size_t required_output_count;
	struct address_payee address_payees[ADDRESS_PAYEES_MAX]; /* counted, but not yet in required_outputs */
	size_t address_payee_count;
	uint32_t coinbase_version;
	bool has_witness_commitment;
	struct bytes payload;     /* Dash's, which makes the coinbase a special transaction */
	size_t max_coinbase_size; /* bytes, within the block's size, weight and sigop limits */

	struct bytes body;        /* the serialized block after the coinbase: transactions, MWEB data, block_suffix */
	size_t transaction_count; /* without the coinbase */
	struct digest merkle_branch[MERKLE_BRANCH_MAX];
	size_t merkle_branch_length;

	/* For template_free_space: as in struct transaction_list, or empty if no transaction may be removed. */
	struct bytes ids, records;
	size_t sigop_coinbase_size; /* max_coinbase_size by the sigop limit alone */
	size_t excess_size;         /* bytes to remove before any coinbase fits */

	char *long_poll_id;       /* or NULL */
	char ignored_fields[128]; /* the quoted keys of unknown fields, or empty */
};

/* Returns a template with one reference, or NULL with `error` naming the invalid field. Before sharing it, the caller
 * must resolve its address payees, and limit its ntime on a test network. */
struct template *template_parse(const json_t *json, const struct coin *coin, struct error *error);

/* The same, but if transactions->is_scanned, they replace json's own. Always clears `transactions`. */
struct template *template_create(const json_t *json, struct transaction_list *transactions, const struct coin *coin,
				 struct error *error);

/* Moves the last of address_payees to required_outputs. `script` is that of its address. */
void template_resolve_payee(struct template *template, const struct script *script);

/* Narrows the ntime range to the interval between coin->test_difficulty_steps that contains template->ntime. */
void template_limit_ntime(struct template *template, const struct coin *coin, uint32_t parent_ntime);

/* Returns whether the node's clock has passed max_ntime at `now`, in seconds on the monotonic clock. */
bool template_is_expired(const struct template *template, double now);

/* Returns a new template with one reference, without as many of the last transactions as a coinbase of coinbase_size
 * bytes needs. Returns NULL if that frees no space, or if the template's rules do not allow it. Hashes every
 * transaction. */
struct template *template_free_space(const struct template *template, size_t coinbase_size);

struct template *template_ref(struct template *template);
void template_unref(struct template *template); /* `template` may be NULL */

/* Returns whether `a` and `b` produce the same blocks, apart from ntime. */
bool template_has_same_work(const struct template *a, const struct template *b);

/* Returns the standard types that anyone could spend under the active rules, for script_is_in_types. If `template` is
 * NULL, the profile's `rules` and `active_rules` are taken as active. */
unsigned template_get_unsafe_types(const struct template *template, const struct coin *coin);

/* Fails unless only its owner could spend an output to `script`, which is that of `address`, under the active rules.
 * `error` is a predicate that the caller prefixes with the address. `template` may be NULL, as above. */
[[nodiscard]] bool template_check_payee(const struct template *template, const struct coin *coin, const char *address,
					const struct script *script, struct error *error);

#endif
