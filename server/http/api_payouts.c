#include <math.h>

#include "http/api.h"
#include "http/json.h"

static void append_output(void *outputs, const struct output_status *output)
{
	json_array_append_new(outputs, serialize_object((struct json_member[]){
					       {"role", json_string(output_role_to_string(output->role))},
					       {"address", serialize_text(output->address)},
					       {"amount", json_integer(output->amount)},
					       {"script", serialize_hex(output->script, output->script_size)},
					       {},
				       }));
}

json_t *api_serialize_coinbase(const struct pool *pool, const struct api_query *query)
{
	json_t *outputs = json_array();

	if (!*query->member.address ||
	    pool_get_default_variant(pool)) /* a split does not depend on the miner's address */
		pool_visit_outputs(pool, nullptr, append_output, outputs);
	else if (!*query->address_error_message)
		pool_visit_outputs(pool, query->member.address, append_output, outputs);
	return outputs;
}

/* The rows of a list of payments that the query's offset and limit select. */
struct payment_page {
	size_t skip_count, row_limit;
	json_t *rows;
};

/* Returns false once the page is full. */
static bool append_payment(void *context, const struct payment *payment, enum omission_reason reason)
{
	struct payment_page *page = context;
	bool is_omitted = reason != OMISSION_NONE;

	if (json_array_size(page->rows) >= page->row_limit)
		return false;
	if (page->skip_count) {
		page->skip_count--;
		return true;
	}
	json_array_append_new(page->rows,
			      serialize_object((struct json_member[]){
				      {"address", serialize_text(payment->address)},
				      {"work", serialize_number(payment->work)},
				      {"amount", json_integer(payment->amount)},
				      {"owed", json_integer(payment->balance)},
				      {"carried", json_integer(payment->carried)},
				      {"omission", json_string(is_omitted ? omission_reason_to_string(reason) : "")},
				      {"reason", json_string(is_omitted ? omission_reason_describe(reason) : "")},
				      {},
			      }));
	return true;
}

static bool find_queried_payment(struct payment *payment, const struct split_variant *variant,
				 const struct api_query *query)
{
	if (query->member.script.size)
		return split_variant_find_payment(variant, payment, &query->member.script);
	for (size_t i = 0; i < split_get_summary(variant->split)->member_count; i++) {
		*payment = split_variant_get_payment(variant, i);
		if (strcmp(payment->address, query->member.address) == 0)
			return true;
	}
	return false;
}

static json_t *serialize_payments(const struct split_variant *variant, const struct api_query *query, bool omitted_only)
{
	struct payment_page page = {query->offset, api_get_row_limit(query), json_array()};
	struct payment payment;

	if (*query->member.address) {
		if (find_queried_payment(&payment, variant, query) &&
		    (!omitted_only || split_variant_get_omission(variant, &payment) != OMISSION_NONE))
			append_payment(&page, &payment, split_variant_get_omission(variant, &payment));
	} else if (omitted_only) {
		split_variant_visit_omitted(variant, append_payment, &page);
	} else {
		page.skip_count = 0;
		for (size_t i = query->offset; i < split_get_summary(variant->split)->member_count; i++) {
			payment = split_variant_get_payment(variant, i);
			if (!append_payment(&page, &payment, split_variant_get_omission(variant, &payment)))
				break;
		}
	}
	return page.rows;
}

json_t *api_serialize_window(const struct pool *pool, const struct api_query *query)
{
	const struct split_variant *variant = pool_get_default_variant(pool);

	if (!variant)
		return json_null();
	const struct split_summary *summary = split_get_summary(variant->split);

	return serialize_object((struct json_member[]){
		{"size", serialize_number(summary->mark.size)},
		{"work", serialize_number(summary->window_work)},
		{"addresses", serialize_count(summary->member_count)},
		{"paid_addresses", serialize_count(variant->output_count)},
		{"payments", serialize_payments(variant, query, false)},
		{},
	});
}

json_t *api_serialize_omitted(const struct pool *pool, const struct api_query *query)
{
	json_t *coinbases = json_array();
	struct pool_status status;
	struct coinbase_status coinbase;

	pool_get_status(pool, &status);
	for (size_t i = 0; i < status.coinbase_count; i++) {
		pool_get_coinbase_status(pool, &coinbase, i);
		if (coinbase.variant)
			json_array_append_new(coinbases,
					      serialize_object((struct json_member[]){
						      {"size", serialize_count(coinbase.size)},
						      {"size_limit", serialize_count(coinbase.size_limit)},
						      {"default", json_boolean(coinbase.is_default)},
						      {"paid_addresses", serialize_count(coinbase.paid_count)},
						      {"omitted_addresses", serialize_count(coinbase.omitted_count)},
						      {"payments", serialize_payments(coinbase.variant, query, true)},
						      {},
					      }));
	}
	return coinbases;
}

static json_t *serialize_block(const struct ledger_block *block)
{
	return serialize_object((struct json_member[]){
		{"chain", serialize_text(block->chain)},
		{"height", json_integer(block->height)},
		{"hash", json_string(digest_format(&block->id).text)},
		{"status", json_string(block_status_to_string(block->status))},
		{"reason", serialize_text(block->reason)},
		{"confirmations", json_integer(block->confirmations)},
		{"time", serialize_time(block->time)},
		{"worker", serialize_text(block->worker)},
		{"reward", json_integer(block->reward)},
		{},
	});
}

json_t *api_serialize_blocks(const struct listed_block *blocks, size_t block_count)
{
	json_t *entries = json_array();

	for (size_t i = 0; i < block_count; i++) {
		json_t *entry = serialize_block(&blocks[i].block);
		enum block_status status = blocks[i].block.status;

		json_object_set_new(entry, "effort", serialize_number(blocks[i].effort));
		if (blocks[i].paid) {
			bool is_in_chain = status == BLOCK_ACCEPTED || status == BLOCK_MATURE;

			json_object_set_new(entry, "amount", json_integer(blocks[i].paid));
			json_object_set_new(entry, "paid", json_integer(is_in_chain ? blocks[i].paid : 0));
		}
		json_array_append_new(entries, entry);
	}
	return entries;
}

json_t *api_serialize_adjustments(const struct pool *pool, const struct api_query *query)
{
	const struct member_filter *member = api_get_member(query);
	size_t count, skip_count = query->offset;
	const struct adjustment *adjustments = ledger_get_adjustments(pool_get_ledger(pool), &count);
	json_t *rows = json_array();

	while (count && json_array_size(rows) < api_get_row_limit(query)) {
		const struct adjustment *row = &adjustments[--count];
		bool is_source = member && member_filter_matches(member, row->from_address, &row->from_script);

		if (member && !is_source && !member_filter_matches(member, row->to_address, &row->to_script))
			continue;
		if (skip_count) {
			skip_count--;
			continue;
		}
		json_array_append_new(rows, serialize_object((struct json_member[]){
						    {"time", serialize_time(row->time)},
						    {"kind", json_string(adjustment_kind_to_string(row->kind))},
						    {"chain", serialize_text(row->chain)},
						    {"from", serialize_text(row->from_address)},
						    {"to", serialize_text(row->to_address)},
						    {"amount", json_integer(row->amount)},
						    {"outgoing", json_boolean(is_source)},
						    {"note", serialize_text(row->note)},
						    {},
					    }));
	}
	return rows;
}

/* What the next block of one chain would do for one member. */
struct member_outlook {
	const struct script *script; /* on the parent chain */
	const char *address, *pending_address;
	bool has_block, pays_finder;
	int64_t amount, balance;
	enum omission_reason omission;
};

static void add_member_output(void *context, const struct output_status *output)
{
	struct member_outlook *outlook = context;
	const struct script *script = outlook->script;

	if (output->role == OUTPUT_FINDER ||
	    (output->script_size == script->size && memcmp(output->script, script->bytes, script->size) == 0))
		outlook->amount += output->amount;
}

static struct member_outlook get_parent_outlook(const struct pool *pool, const struct member_filter *member)
{
	const struct split_variant *variant = pool_get_default_variant(pool);
	struct payouts *payouts = ledger_get_payouts(pool_get_ledger(pool));
	struct member_outlook outlook = {
		&member->script, member->address, .pays_finder = !variant,
		.balance = payouts_get_member_balance(payouts, payouts_get_chain(payouts, nullptr), &member->script)};
	struct payment payment;

	outlook.has_block = pool_visit_outputs(pool, nullptr, add_member_output, &outlook);
	if (variant && split_variant_find_payment(variant, &payment, &member->script))
		outlook.omission = split_variant_get_omission(variant, &payment);
	return outlook;
}

static struct member_outlook get_auxiliary_outlook(const struct pool *pool, const struct member_filter *member,
						   const struct auxiliary_status *chain, size_t chain_index)
{
	struct aux_member_status status;

	pool_get_aux_member_status(pool, &status, chain_index, &member->script);
	int64_t finder_amount = *status.address ? chain->reward : 0;

	return (struct member_outlook){.script = &member->script,
				       .address = status.address,
				       .pending_address = status.pending_address,
				       .has_block = chain->node.healthy,
				       .pays_finder = !chain->variant,
				       .amount = chain->variant ? status.next_amount : finder_amount,
				       .balance = status.balance,
				       .omission = status.omission};
}

static json_t *serialize_outlook(const struct pool *pool, const struct member_outlook *outlook)
{
	const struct split_variant *variant = pool_get_default_variant(pool);
	struct payment payment;
	bool is_in_window = variant && split_variant_find_payment(variant, &payment, outlook->script);
	bool is_omitted = outlook->omission != OMISSION_NONE;

	return serialize_object((struct json_member[]){
		{"address", serialize_text(outlook->address)},
		{"pending_address", serialize_text(outlook->pending_address)},
		{"window_share",
		 serialize_number(is_in_window ? payment.work / split_get_summary(variant->split)->window_work : 0)},
		{"pays_finder", json_boolean(outlook->pays_finder)},
		{"next_payment", outlook->has_block ? json_integer(outlook->amount) : json_null()},
		{"balance", json_integer(outlook->balance)},
		{"omission", json_string(is_omitted ? omission_reason_to_string(outlook->omission) : "")},
		{"reason", json_string(is_omitted ? omission_reason_describe(outlook->omission) : "")},
		{},
	});
}

static json_t *serialize_chain(const struct pool *pool, const struct coin *coin, double difficulty,
			       const struct chain_totals *totals)
{
	const struct ledger_totals *shares = ledger_get_totals(pool_get_ledger(pool));
	double round_work = shares->work - shares->upstream_work - totals->round_start_work;

	return serialize_object((struct json_member[]){
		{"name", serialize_text(totals->chain)},
		{"ticker", serialize_text(coin->ticker)},
		{"decimals", json_integer(coin->decimals)},
		{"maturity", json_integer(coin->maturity)},
		{"round_start", serialize_time(totals->round_start_time)},
		{"round_work", serialize_number(round_work)},
		{"effort", serialize_number(difficulty > 0 ? round_work / difficulty : NAN)},
		{"mature", json_integer(totals->amounts[BLOCK_MATURE])},
		{"immature", json_integer(totals->amounts[BLOCK_ACCEPTED])},
		{},
	});
}

json_t *api_serialize_chains(const struct pool *pool, const struct api_query *query, const struct chain_totals *chains,
			     size_t chain_count)
{
	const struct member_filter *member = query->member.script.size ? &query->member : nullptr;
	json_t *rows = json_array();
	struct pool_status status;

	pool_get_status(pool, &status);
	for (size_t i = 0; i < chain_count; i++) {
		struct auxiliary_status auxiliary = {};

		if (i && (i > status.settings->auxiliary_count ||
			  strcmp(status.settings->auxiliary[i - 1].name, chains[i].chain) != 0))
			continue; /* a reload has changed the chains since the query */
		if (i)
			pool_get_auxiliary_status(pool, &auxiliary, i - 1);
		json_t *row = serialize_chain(pool, i ? status.settings->auxiliary[i - 1].coin : status.settings->coin,
					      i ? auxiliary.difficulty : status.network_difficulty, &chains[i]);

		if (member) {
			struct member_outlook outlook = i ? get_auxiliary_outlook(pool, member, &auxiliary, i - 1)
							  : get_parent_outlook(pool, member);

			outlook.has_block &= status.source == SOURCE_NODE;
			json_object_set_new(row, "member", serialize_outlook(pool, &outlook));
		}
		json_array_append_new(rows, row);
	}
	return rows;
}
