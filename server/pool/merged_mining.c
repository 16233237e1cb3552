#include "pool/merged_mining.h"

#include "base/memory.h"
#include "base/target.h"

/* The blocks that jobs commit to. Immutable. */
struct committed_blocks {
	struct aux_work base;
	uint64_t revision;                       /* of the struct aux_chain_set */
	struct aux_block *offers[AUXILIARY_MAX]; /* by chain index; a reference, or NULL */

	/* The offers whose chain IDs are distinct. */
	struct auxpow_tree tree;
	struct auxpow_leaf leaves[AUXILIARY_MAX];
	size_t chain_indices[AUXILIARY_MAX], leaf_count;
	size_t slot_indices[AUXILIARY_MAX]; /* by chain index */
	bool pays_finder;                   /* in any block */
};

struct merged_mining {
	struct aux_chain_set set;
	struct committed_blocks *current; /* NULL if there are no chains */
	struct log_limit log;
};

/* Sets the leaves that the miners of `login` commit to, and the address that each pays if it pays the finder. The ID of
 * a block that is left out is 0. */
static void compute_leaves(struct auxpow_leaf *leaves, const struct member **payees,
			   const struct committed_blocks *blocks, const struct aux_login *login)
{
	for (size_t i = 0; i < blocks->leaf_count; i++) {
		const struct aux_block *block = blocks->offers[blocks->chain_indices[i]];
		bool is_checked = aux_login_get_payee(login, &payees[i], blocks->slot_indices[blocks->chain_indices[i]],
						      blocks->revision);

		leaves[i] = (struct auxpow_leaf){
			block->source.chain_id,
			is_checked || !block->pays_finder ? aux_block_compute_id(block, payees[i]) : (struct digest){}};
	}
}

static void bind_payee(const struct aux_work *work, struct payee *payee)
{
	const struct committed_blocks *blocks = CONTAINER_OF(work, struct committed_blocks, base);

	if (!blocks->pays_finder || !payee->aux_login)
		return;
	struct commitment_cache *cache = aux_login_get_cache(payee->aux_login);

	if (cache->revision != blocks->revision) {
		struct auxpow_leaf leaves[AUXILIARY_MAX];
		const struct member *payees[AUXILIARY_MAX];
		struct bytes commitment = {};

		compute_leaves(leaves, payees, blocks, payee->aux_login);
		auxpow_write_commitment(&commitment, &blocks->tree, leaves, blocks->leaf_count);
		memcpy(cache->commitment, commitment.data, sizeof cache->commitment);
		cache->revision = blocks->revision;
		bytes_clear(&commitment);
	}
	memcpy(payee->aux_commitment, cache->commitment, sizeof payee->aux_commitment);
}

static void submit_solution(const struct aux_work *work, const struct solution *solution,
			    const struct auxpow_parent *parent)
{
	const struct committed_blocks *blocks = CONTAINER_OF(work, struct committed_blocks, base);
	struct auxpow_leaf leaves[AUXILIARY_MAX];
	const struct member *payees[AUXILIARY_MAX];

	compute_leaves(leaves, payees, blocks, solution->share->payee->aux_login);
	for (size_t i = 0; i < blocks->leaf_count; i++) {
		const struct aux_block *block = blocks->offers[blocks->chain_indices[i]];
		struct bytes proof = {};

		if (digest_equal(&leaves[i].id, &(struct digest){}) ||
		    !meets_target(solution->digest, &block->source.target))
			continue;
		auxpow_write_proof(&proof, &blocks->tree, leaves, blocks->leaf_count, i, parent);
		aux_block_submit(block, payees[i], solution, &proof);
		bytes_clear(&proof);
	}
}

static void free_blocks(struct aux_work *work)
{
	struct committed_blocks *blocks = CONTAINER_OF(work, struct committed_blocks, base);

	for (size_t i = 0; i < COUNT_OF(blocks->offers); i++)
		aux_block_unref(blocks->offers[i]);
	bytes_clear(&work->commitment);
	free(blocks);
}

/* Returns false if an earlier leaf has the block's chain ID. */
static bool add_leaf(struct committed_blocks *blocks, size_t chain_index)
{
	const struct aux_block *block = blocks->offers[chain_index];
	struct auxpow_tree tree;

	blocks->leaves[blocks->leaf_count] = (struct auxpow_leaf){block->source.chain_id, block->id};
	if (!auxpow_plan_tree(&tree, blocks->leaves, blocks->leaf_count + 1))
		return false;
	blocks->tree = tree;
	blocks->chain_indices[blocks->leaf_count++] = chain_index;
	blocks->pays_finder |= block->pays_finder;
	blocks->base.retained_bytes += job_get_context(block->job)->retained_bytes;
	if (meets_target(&blocks->base.target, &block->source.target))
		blocks->base.target = block->source.target;
	return true;
}

static void commit_blocks(struct merged_mining *merged, struct aux_block *const offers[static AUXILIARY_MAX])
{
	struct committed_blocks *blocks = allocate_array(1, sizeof *blocks);

	blocks->base = (struct aux_work){.reference_count = 1,
					 .bind_payee = bind_payee,
					 .submit_solution = submit_solution,
					 .count_share = aux_login_count_share,
					 .free = free_blocks};
	blocks->revision = ++merged->set.revision;
	memcpy(blocks->slot_indices, merged->set.slot_indices, sizeof blocks->slot_indices);
	for (size_t i = 0; i < merged->set.count; i++) {
		blocks->offers[i] = offers[i] ? aux_block_ref(offers[i]) : nullptr;
		if (offers[i] && !add_leaf(blocks, i))
			log_warning_limited(&merged->log, "%s is omitted: another auxiliary chain has its chain id, %u",
					    aux_chain_get_settings(merged->set.chains[i])->name,
					    offers[i]->source.chain_id);
	}
	auxpow_write_commitment(&blocks->base.commitment, &blocks->tree, blocks->leaves, blocks->leaf_count);
	aux_work_unref(merged_mining_get_work(merged));
	merged->current = blocks;
}

void merged_mining_update(struct merged_mining *merged, const struct node_job_params *parent, const char *network)
{
	struct aux_block *offers[AUXILIARY_MAX] = {};

	for (size_t i = 0; i < merged->set.count; i++)
		offers[i] = aux_chain_update(merged->set.chains[i], parent, network);
	if (merged->current &&
	    (merged->current->revision != merged->set.revision ||
	     memcmp((const void *)offers, (const void *)merged->current->offers, sizeof offers) != 0))
		commit_blocks(merged, offers);
}

struct aux_work *merged_mining_get_work(const struct merged_mining *merged)
{
	return merged->current ? &merged->current->base : nullptr;
}

static size_t find_slot(const struct aux_chain_set *set, const char *name)
{
	size_t index = 0;

	while (index < set->slot_count && strcmp(aux_chain_get_settings(set->slots[index])->name, name) != 0)
		index++;
	return index;
}

static bool fill_slot(struct aux_chain_set *set, size_t index, const struct auxiliary_settings *settings,
		      struct error *error)
{
	if (index < set->slot_count)
		return coin_equal(aux_chain_get_settings(set->slots[index])->coin, settings->coin)
			       ? aux_chain_reload(set->slots[index], settings, error)
			       : fail(error, "a change to its profile takes effect only at a restart");
	if (index == AUXILIARY_MAX)
		return fail(error, "more than %d chains since the start need a restart", AUXILIARY_MAX);
	set->slots[index] = aux_chain_create(settings, &set->params, error);
	set->slot_count += set->slots[index] != nullptr;
	return set->slots[index];
}

static void append_chain(struct aux_chain_set *set, size_t slot_index)
{
	set->slot_indices[set->count] = slot_index;
	set->chains[set->count++] = set->slots[slot_index];
}

static bool is_slot_in_use(const struct aux_chain_set *set, size_t slot_index)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->slot_indices[i] == slot_index)
			return true;
	return false;
}

void merged_mining_reload(struct merged_mining *merged, struct settings *settings, const struct settings *loaded,
			  json_t *unapplied)
{
	struct aux_chain_set *set = &merged->set, previous = *set;

	struct error error;

	set->count = 0;
	for (size_t i = 0; i < loaded->auxiliary_count; i++) {
		const struct auxiliary_settings *chain = &loaded->auxiliary[i];
		size_t index = find_slot(set, chain->name);
		bool is_filled = fill_slot(set, index, chain, &error);

		if (!is_filled)
			append_unapplied(unapplied, "the auxiliary chain %s is unchanged: %s", chain->name, error.text);
		if (is_filled || is_slot_in_use(&previous, index)) {
			settings->auxiliary[set->count] = *aux_chain_get_settings(set->slots[index]);
			append_chain(set, index);
		}
	}
	for (size_t i = 0; i < previous.count; i++)
		if (!is_slot_in_use(set, previous.slot_indices[i]))
			aux_chain_suspend(previous.chains[i]);
	settings->auxiliary_count = set->count;
	if (set->count != previous.count ||
	    memcmp(set->slot_indices, previous.slot_indices, sizeof set->slot_indices) != 0)
		commit_blocks(merged, (struct aux_block *[AUXILIARY_MAX]){});
}

struct merged_mining *merged_mining_create(const struct settings *settings, const struct aux_chain_params *params,
					   struct error *error)
{
	struct merged_mining *merged = allocate_array(1, sizeof *merged);
	struct aux_chain_set *set = &merged->set;

	set->params = *params;
	for (size_t i = 0; i < settings->auxiliary_count; i++) {
		if (!fill_slot(set, i, &settings->auxiliary[i], error)) {
			merged_mining_free(merged);
			return nullptr;
		}
		append_chain(set, i);
	}
	if (set->count)
		commit_blocks(merged, (struct aux_block *[AUXILIARY_MAX]){});
	return merged;
}

void merged_mining_free(struct merged_mining *merged)
{
	if (!merged)
		return;
	aux_work_unref(merged_mining_get_work(merged));
	for (size_t i = 0; i < merged->set.slot_count; i++)
		aux_chain_free(merged->set.slots[i]);
	free(merged);
}

struct aux_chain_set *merged_mining_get_chains(struct merged_mining *merged)
{
	return &merged->set;
}

void merged_mining_refresh(struct merged_mining *merged)
{
	for (size_t i = 0; i < merged->set.count; i++)
		aux_node_refresh(aux_chain_get_node(merged->set.chains[i]));
}

void merged_mining_invalidate(struct merged_mining *merged)
{
	for (size_t i = 0; i < merged->set.count; i++)
		aux_chain_invalidate_block(merged->set.chains[i]);
}

struct aux_chain_status merged_mining_get_status(const struct merged_mining *merged, size_t chain_index)
{
	struct aux_chain_status status = aux_chain_get_status(merged->set.chains[chain_index]);
	bool has_leaf = false;

	for (size_t i = 0; i < merged->current->leaf_count; i++)
		has_leaf |= merged->current->chain_indices[i] == chain_index;
	if (status.block && !has_leaf) {
		status.block = nullptr;
		status.error_message = "an earlier auxiliary chain has its chain id; remove one of the two";
	}
	return status;
}

struct aux_member_status merged_mining_get_member_status(const struct merged_mining *merged, size_t chain_index,
							 const struct script *member)
{
	struct payouts *payouts = ledger_get_payouts(merged->set.params.ledger);
	struct payout_chain *chain = aux_chain_get_payouts(merged->set.chains[chain_index]);
	const struct member *payee = payouts_get_aux_payee(payouts, chain, member);
	const struct aux_address *entry = aux_addresses_find(&chain->addresses, member);
	const struct aux_block *block = merged_mining_get_status(merged, chain_index).block;
	const struct split_variant *variant = block ? node_job_get_split(block->job, 0) : nullptr;
	struct aux_member_status status = {.address = payee ? payee->address : "",
					   .pending_address = "",
					   .balance = payouts_get_member_balance(payouts, chain, member)};
	struct payment payment;

	if (!payee && entry && entry->payee && !entry->is_confirmed) {
		status.pending_address = entry->payee->address;
		status.missing_work = aux_address_get_missing_work(entry);
	}
	if (variant && split_variant_find_payment(variant, &payment, member)) {
		status.next_amount = payment.amount;
		status.omission = split_variant_get_omission(variant, &payment);
	}
	return status;
}
