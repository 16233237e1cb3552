#include "pool/node_job.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/target.h"
#include "chain/block.h"
#include "chain/coinbase.h"
#include "hashes/sha256d/merkle.h"
#include "ledger/audit_claims.h"
#include "mining/firmware.h"
#include "mining/job_table.h"
#include "mining/workers.h"
#include "payout/fee.h"

/* A job is outdated once this fraction of the window's work is missing from its split. */
static constexpr double MAX_WINDOW_LAG = 0.02;

static const size_t coinbase_size_limits[COINBASE_VARIANTS_MAX] = {COINBASE_SIZE_NERDMINER,  COINBASE_SIZE_NICEHASH,
								   COINBASE_SIZE_DEFAULT,    COINBASE_SIZE_S21,
								   COINBASE_SIZE_WHATSMINER, COINBASE_SIZE_UNLIMITED};

/* The coinbase's outputs are the finder's or the split's, then the fee if there is one, then the template's. */
struct node_job {
	struct job_context base;
	const struct coin *coin;
	struct tracked_chain *chain;
	struct template *template;
	struct payment fee;
	struct split_variant
		*splits[COINBASE_VARIANTS_MAX]; /* for each of job.variants; NULL if the job pays the finder */
	struct aux_work *aux_work;              /* or NULL */

	struct ledger *ledger;
	struct audit_terms terms;

	/* The state that a PPLNS job's outputs were computed from. */
	const struct payout_chain *payout_chain;
	uint64_t payouts_revision;
	double pool_work;
};

static struct node_job *get_node_job(const struct job *job)
{
	return CONTAINER_OF(job_get_context(job), struct node_job, base);
}

void aux_work_unref(struct aux_work *work)
{
	if (work && !--work->reference_count)
		work->free(work);
}

static void free_node_job(struct job_context *base)
{
	struct node_job *job = CONTAINER_OF(base, struct node_job, base);

	template_unref(job->template);
	for (size_t i = 0; i < COINBASE_VARIANTS_MAX; i++)
		split_variant_free(job->splits[i]);
	aux_work_unref(job->aux_work);
	free(job);
}

static struct payment make_payment(const char *address, const struct script *script, int64_t amount)
{
	struct payment payment = {.script = *script, .amount = amount};

	snprintf(payment.address, sizeof payment.address, "%s", address);
	return payment;
}

static void copy_payments(const struct node_job *job, struct found_block *found, const struct payee *payee)
{
	const struct split_variant *split = job->splits[payee->variant_index];

	found->payment_count = 1;
	found->payments = split ? split_variant_copy_payments(split, &found->payment_count) : nullptr;
	found->payments = resize_array(found->payments, found->payment_count + 1, sizeof *found->payments);
	if (split)
		found->mark = split_get_summary(split->split)->mark;
	else
		found->payments[0] =
			make_payment(payee->address, &payee->script, job->template->reward - job->fee.amount);
	if (job->fee.amount)
		found->payments[found->payment_count++] = job->fee;
}

struct found_block node_job_describe_block(const struct job *job, const struct payee *payee, const struct digest *id,
					   const char *worker_name)
{
	const struct node_job *node_job = get_node_job(job);
	const struct template *template = node_job->template;
	struct found_block found = {.worker = check_allocation(strdup(worker_name)),
				    .id = *id,
				    .prevhash = template->prevhash,
				    .height = template->height,
				    .time = get_wall_time(),
				    .difficulty =
					    target_to_difficulty(&template->target, template->algorithm->share_scale)};

	copy_payments(node_job, &found, payee);
	return found;
}

static void save_claims(const struct node_job *job, const struct solution *solution, const struct digest *id)
{
	struct block_claims claims = {.id = *id,
				      .height = job->template->height,
				      .header = solution->header,
				      .share = solution->share,
				      .reward = job->template->reward,
				      .fee = &job->fee,
				      .split = job->splits[solution->share->payee->variant_index]};
	char *text = format_block_claims(job->coin, &job->terms, &claims);

	ledger_add_claims(job->ledger, id, text);
	free(text);
}

static void submit_block(const struct node_job *job, const struct solution *solution,
			 const struct auxpow_parent *parent)
{
	const struct share *share = solution->share;
	struct digest id = block_compute_id(job->coin, solution->header, solution->digest);

	if (!chain_needs_block(job->chain, &id, &job->template->prevhash))
		return;
	struct found_block found = node_job_describe_block(share->job, share->payee, &id, share->worker->name);

	found.params = block_serialize_hex("[\"", job->template, solution->header, parent->coinbase,
					   parent->coinbase_size, "\"]");
	sha256d(&found.coinbase_txid, parent->coinbase, parent->coinbase_size);
	chain_submit_block(job->chain, &found);
	save_claims(job, solution, &id);
}

static void submit_solution(struct job_context *base, const struct solution *solution)
{
	if (solution->is_duplicate)
		return;
	const struct node_job *job = CONTAINER_OF(base, struct node_job, base);
	const struct share *share = solution->share;
	uint8_t coinbase[COINBASE_MAX];
	const uint8_t *end = job_write_coinbase(share->job, coinbase, share->payee, share->extranonce);
	struct auxpow_parent parent = {solution->header, coinbase, (size_t)(end - coinbase), share->job->merkle_branch,
				       share->job->merkle_branch_length};

	if (meets_target(solution->digest, &job->template->target))
		submit_block(job, solution, &parent);
	if (job->aux_work)
		job->aux_work->submit_solution(job->aux_work, solution, &parent);
}

static void bind_aux_commitment(const struct job *job, struct payee *payee)
{
	const struct aux_work *work = get_node_job(job)->aux_work;

	work->bind_payee(work, payee);
}

static struct output make_output(const struct script *script, int64_t amount)
{
	return (struct output){amount, script->bytes, script->size};
}

static struct payment compute_fee(const struct node_job_params *params)
{
	struct payment fee = make_payment(
		params->fee_address->text, &params->fee_address->script,
		compute_fee_amount(params->template->reward, params->settings->payout.fee_percent, params->coin->dust));

	fee.is_fee = true;
	if (params->auxiliary) {
		snprintf(fee.aux_address, sizeof fee.aux_address, "%s", params->auxiliary->fee_address->text);
		fee.aux_script = params->auxiliary->fee_address->script;
	}
	return fee;
}

/* No miner receives an auxiliary block's coinbase. */
static size_t get_size_setting(const struct node_job_params *params)
{
	return params->auxiliary ? COINBASE_MAX : params->settings->payout.coinbase_bytes;
}

/* Returns the bytes that a coinbase of at most size_limit bytes has for the members' outputs. */
static size_t compute_output_bytes(const struct node_job_params *params, size_t base_size, size_t size_limit)
{
	size_t block_limit = params->template->max_coinbase_size;

	size_limit = MIN(size_limit, get_size_setting(params));
	size_limit = MIN(size_limit, block_limit - MIN(block_limit, SCRIPT_MAX));
	return size_limit - MIN(size_limit, base_size);
}

/* Builds the job from its first variant, or adds a later one. Frees the job on failure. */
static struct job *add_variant(struct job *job, const struct node_job *node_job, struct coinbase_params coinbase,
			       const struct split_variant *split, size_t size_limit, struct error *error)
{
	struct output *outputs = allocate_array(split->output_count + 1, sizeof *outputs);

	for (size_t i = 0; i < split->output_count; i++)
		outputs[i] = make_output(split->outputs[i].script, split->outputs[i].amount);
	outputs[split->output_count] = *coinbase.outputs; /* the fee */
	coinbase.pays_finder = false;
	coinbase.outputs = outputs;
	coinbase.output_count += split->output_count;
	if (!job) {
		job = job_create_from_template(node_job->template, node_job->coin, &coinbase, get_monotonic_time(),
					       error);
	} else if (!job_add_variant(job, node_job->template, &coinbase, size_limit, error)) {
		job_unref(job);
		job = nullptr;
	}
	free(outputs);
	return job;
}

/* A size gets a variant only if that differs from the next smaller one, so a small pool's job has one or two. */
static struct job *build_variants(struct node_job *node_job, const struct node_job_params *params,
				  const struct coinbase_params *coinbase, struct split *split, size_t base_size,
				  struct error *error)
{
	size_t first_index = params->auxiliary ? COUNT_OF(coinbase_size_limits) - 1 : 0;
	struct job *job = nullptr;

	for (size_t i = first_index, count = 0; i < COUNT_OF(coinbase_size_limits); i++) {
		struct split_variant *variant =
			split_variant_create(split, compute_output_bytes(params, base_size, coinbase_size_limits[i]));

		if (count && split_variant_equal(variant, node_job->splits[count - 1])) {
			split_variant_free(variant);
			continue;
		}
		node_job->splits[count++] = variant;
		job = add_variant(job, node_job, *coinbase, variant, coinbase_size_limits[i], error);
		if (!job)
			return nullptr;
	}
	job->variants[0].size_limit = coinbase_size_limits[0];
	return job;
}

static double get_pool_work(const struct ledger *ledger)
{
	const struct ledger_totals *totals = ledger_get_totals(ledger);

	return totals->work - totals->upstream_work;
}

static struct job *build_job(struct node_job *node_job, const struct node_job_params *params, struct error *error)
{
	const struct payout_settings *payout = &params->settings->payout;
	const struct auxiliary_params *auxiliary = params->auxiliary;
	const struct template *template = params->template, *parent = auxiliary ? auxiliary->parent_template : template;
	const char *aux_chain = auxiliary ? auxiliary->chain_name : nullptr;
	struct payouts *payouts = ledger_get_payouts(params->ledger);
	double window_size = payout->window * target_to_difficulty(&parent->target, parent->algorithm->share_scale);
	struct output fee = make_output(payment_get_output_script(&node_job->fee), node_job->fee.amount);
	struct coinbase_params coinbase = {.salt = params->salt,
					   .extranonce1_size = params->extranonce1_size,
					   .extranonce2_size = params->extranonce2_size,
					   .tag = payout->tag ? payout->tag : "",
					   .commitments =
						   params->aux_work ? &params->aux_work->commitment : &(struct bytes){},
					   .pays_finder = true,
					   .finder_amount = template->reward - fee.amount,
					   .outputs = &fee,
					   .output_count = fee.amount > 0};
	size_t base_size = coinbase_get_base_size(template, &coinbase);
	struct split *split = nullptr;

	ledger_set_window_size(params->ledger, window_size);
	payouts_set_default_payee(payouts, params->payout_address->text, &params->payout_address->script);
	payouts_get_chain(payouts, aux_chain)->unsafe_types = template_get_unsafe_types(
		auxiliary && auxiliary->pays_only_operator ? nullptr : template, params->coin);
	node_job->ledger = params->ledger;
	node_job->terms = get_audit_terms(payout, payouts);
	if (payout->mode == PAYOUT_PPLNS) {
		node_job->payout_chain = payouts_get_chain(payouts, aux_chain);
		node_job->payouts_revision = payouts_get_chain_revision(payouts, node_job->payout_chain);
		node_job->pool_work = get_pool_work(params->ledger);
		split = payouts_create_split(
			payouts,
			&(struct split_params){.reward = coinbase.finder_amount,
					       .window_work = window_size,
					       .output_bytes =
						       compute_output_bytes(params, base_size, COINBASE_SIZE_UNLIMITED),
					       .dust = params->coin->dust,
					       .aux_chain = aux_chain,
					       .pays_only_operator = auxiliary && auxiliary->pays_only_operator},
			ledger_get_totals(params->ledger)->accepted);
	}
	struct job *job =
		split ? build_variants(node_job, params, &coinbase, split, base_size, error)
		      : job_create_from_template(template, node_job->coin, &coinbase, get_monotonic_time(), error);

	split_unref(split);
	return job;
}

static size_t count_retained_bytes(const struct node_job *node_job, const struct job *job)
{
	size_t byte_count = sizeof *job + job->commitments.capacity;

	for (unsigned i = 0; i < job->variant_count; i++)
		byte_count += job->variants[i].coinb2_suffix.capacity +
			      (node_job->splits[i] ? node_job->splits[i]->retained_bytes : 0);
	return byte_count + (node_job->splits[0] ? split_get_summary(node_job->splits[0]->split)->retained_bytes : 0);
}

static struct job *create_job(const struct node_job_params *params, struct error *error)
{
	struct node_job *node_job = allocate_array(1, sizeof *node_job);
	struct aux_work *aux_work = params->aux_work;

	*node_job = (struct node_job){.base = {.submit_solution = submit_solution,
					       .free = free_node_job,
					       .source_type = SOURCE_NODE,
					       .retained_bytes = params->template->body.capacity +
								 params->template->ids.capacity +
								 params->template->records.capacity},
				      .coin = params->coin,
				      .chain = params->chain,
				      .template = template_ref(params->template),
				      .fee = compute_fee(params),
				      .aux_work = aux_work};
	if (aux_work)
		aux_work->reference_count++;
	struct job *job = build_job(node_job, params, error);

	if (!job) {
		free_node_job(&node_job->base);
		return nullptr;
	}
	node_job->base.retained_bytes += count_retained_bytes(node_job, job);
	if (aux_work) {
		node_job->base.retained_bytes += aux_work->retained_bytes;
		node_job->base.count_share = aux_work->count_share;
		job->bind_aux_commitment = bind_aux_commitment;
		if (meets_target(&job->block_target, &aux_work->target))
			job->block_target = aux_work->target;
	}
	job_set_context(job, &node_job->base);
	return job;
}

static bool add_omitted_output(void *context, const struct payment *payment, enum omission_reason reason)
{
	size_t *size = context;

	if (reason == OMISSION_COINBASE_SIZE)
		*size += OUTPUT_OVERHEAD + payment->script.size;
	return *size < COINBASE_MAX;
}

/* Returns the max_coinbase_size with which the largest variant would omit nobody for lack of space, or 0 if it omits
 * nobody now. */
static size_t compute_needed_size(const struct job *job, const struct node_job_params *params)
{
	const struct payee payee = {.variant_index = job->variant_count - 1};
	const struct split_variant *split = node_job_get_split(job, payee.variant_index);
	size_t omitted_size = 0;

	if (split && params->template->records.size)
		split_variant_visit_omitted(split, add_omitted_output, &omitted_size);
	size_t size = job_get_coinbase_size(job, &payee) + omitted_size + OUTPUT_OVERHEAD + PAYEE_SCRIPT_MAX;

	return omitted_size ? MIN(size, get_size_setting(params)) + SCRIPT_MAX : 0;
}

/* A node leaves about 2,000 bytes of a full block for the coinbase. Members' outputs take precedence over the last
 * transactions, which have the lowest fee rates. */
struct job *node_job_create(const struct node_job_params *params, struct error *error)
{
	struct job *job = create_job(params, error);
	struct node_job_params reduced = *params;

	reduced.template = job ? template_free_space(params->template, compute_needed_size(job, params)) : nullptr;
	if (!reduced.template)
		return job;
	job_unref(job);
	job = create_job(&reduced, error);
	template_unref(reduced.template);
	return job;
}

const struct template *node_job_get_template(const struct job *job)
{
	return get_node_job(job)->template;
}

const struct aux_work *node_job_get_aux_work(const struct job *job)
{
	return get_node_job(job)->aux_work;
}

const struct split_variant *node_job_get_split(const struct job *job, unsigned variant_index)
{
	return get_node_job(job)->splits[variant_index];
}

bool node_job_has_old_balances(const struct job *job)
{
	const struct node_job *node_job = get_node_job(job);

	return node_job->terms.mode == PAYOUT_PPLNS &&
	       payouts_get_chain_revision(ledger_get_payouts(node_job->ledger), node_job->payout_chain) !=
		       node_job->payouts_revision;
}

bool node_job_has_old_window(const struct job *job)
{
	const struct node_job *node_job = get_node_job(job);
	double split_work = node_job->splits[0] ? split_get_summary(node_job->splits[0]->split)->window_work : 0;

	return node_job->terms.mode == PAYOUT_PPLNS &&
	       get_pool_work(node_job->ledger) - node_job->pool_work > MAX_WINDOW_LAG * split_work;
}

const char *output_role_to_string(enum output_role role)
{
	static const char *const names[] = {[OUTPUT_FINDER] = "finder",
					    [OUTPUT_WINDOW] = "window",
					    [OUTPUT_FEE] = "fee",
					    [OUTPUT_REQUIRED] = "required",
					    [OUTPUT_COMMITMENT] = "commitment"};

	return names[role];
}

struct output_visitor {
	const struct node_job *job;
	const struct payee *payee;
	size_t index;
	void (*visit)(void *context, const struct output_status *output);
	void *context;
};

static void describe_output(void *context, const struct output *output)
{
	struct output_visitor *visitor = context;
	const struct node_job *job = visitor->job;
	const struct split_variant *split = job->splits[visitor->payee->variant_index];
	size_t index = visitor->index++, member_count = split ? split->output_count : 1;
	size_t payment_count = member_count + (job->fee.amount > 0);
	bool is_last = index + 1 == payment_count + job->template->required_output_count;
	struct output_status status = {is_last && job->template->has_witness_commitment ? OUTPUT_COMMITMENT
											: OUTPUT_REQUIRED,
				       "", output->amount, output->script, output->script_size};

	if (index < payment_count) {
		struct split_output expected = {visitor->payee->address, &visitor->payee->script, .amount = 0};

		if (index == member_count)
			expected = (struct split_output){payment_get_output_address(&job->fee),
							 payment_get_output_script(&job->fee), .amount = 0};
		else if (split)
			expected = split->outputs[index];
		status.role = index == member_count ? OUTPUT_FEE : split ? OUTPUT_WINDOW : OUTPUT_FINDER;
		if (expected.script->size == output->script_size &&
		    memcmp(expected.script->bytes, output->script, output->script_size) == 0)
			status.address = expected.address;
	}
	visitor->visit(visitor->context, &status);
}

void node_job_visit_outputs(const struct job *job, const struct payee *payee,
			    void (*visit)(void *context, const struct output_status *output), void *context)
{
	struct output_visitor visitor = {get_node_job(job), payee, 0, visit, context};
	uint8_t coinbase[COINBASE_MAX];
	const uint8_t *end = job_write_coinbase(job, coinbase, payee, (uint8_t[EXTRANONCE_MAX]){});

	decode_coinbase_outputs(coinbase, (size_t)(end - coinbase), describe_output, &visitor);
}
