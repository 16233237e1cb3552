#include "payout/split.h"

#include <sys/param.h>

#include "base/memory.h"
#include "chain/output.h"
#include "payout/ranking.h"

/* Every job keeps one of these for each member, so it has only what a payment needs. */
struct split_member {
	struct member *member;
	int64_t earned, balance;
	double work;
};

/* A member that some variant may pay. */
struct split_candidate {
	work_units recent_work;
	size_t member_index;
	size_t queue_index; /* SIZE_MAX if it is not in split->queue */
};

/* The default payee's part of one member. */
struct plain_part {
	work_units work, member_work;
	const struct split_member *member; /* nullptr if there is no such part */
	int64_t earned, balance;
};

struct split {
	unsigned reference_count;
	struct split_summary summary;
	int64_t reward, dust; /* 1 <= dust <= reward */
	size_t max_output_bytes;
	struct split_member *members; /* in script order */
	struct member **payees;       /* what each member's output pays, or nullptr; nullptr if each pays its member */
	bool is_auxiliary;
	size_t claimant_count; /* members for which has_claim is true */
	struct plain_part plain;

	/* Each list is cut off after the most outputs that a variant can have. */
	struct split_candidate *queue;  /* members whose balance is at least `dust`, the longest waiting first */
	struct split_candidate *by_due; /* members that are due at least `dust`, the most first */
	size_t queue_count, by_due_count;
	struct split_candidate reserve; /* the member for which every variant reserves an output */
};

struct paid_member {
	size_t member_index, output_index;
};

struct variant_storage {
	struct split_variant variant;
	bool is_reward_spent;
	struct paid_member *paid; /* by ascending member_index */
	struct split_output outputs[];
};

static int64_t get_due(const struct split_member *member)
{
	return member->earned + member->balance;
}

static bool has_claim(double work, int64_t balance)
{
	return work > 0 || balance > 0;
}

/* Returns what the member's output pays, or nullptr if it can have none. */
static const struct member *get_payee(const struct split *split, size_t member_index)
{
	return split->payees ? split->payees[member_index] : split->members[member_index].member;
}

static size_t get_output_size(const struct split *split, const struct split_candidate *candidate)
{
	return OUTPUT_OVERHEAD + get_payee(split, candidate->member_index)->script.size;
}

/* Splits */

static void compute_earnings(struct split *split, const struct payee_weight *weights, struct rank *ranks)
{
	size_t count = split->summary.member_count;
	int64_t *earnings = allocate_array(count, sizeof *earnings);

	for (size_t i = 0; i < count; i++)
		ranks[i] = (struct rank){weights[i].work, i};
	apportion_amount(earnings, split->reward, ranks, count);
	split->members = resize_array(nullptr, count, sizeof *split->members);
	for (size_t i = 0; i < count; i++) {
		split->members[i] =
			(struct split_member){member_ref(get_weight_prefetching(weights, i, count)->member),
					      earnings[i], weights[i].balance, units_to_difficulty(weights[i].work)};
		split->claimant_count += has_claim(split->members[i].work, weights[i].balance);
	}
	free(earnings);
}

static void copy_payees(struct split *split, const struct payee_weight *weights)
{
	split->payees = (struct member **)allocate_array(split->summary.member_count, sizeof *split->payees);
	for (size_t i = 0; i < split->summary.member_count; i++) {
		struct member *payee = split->is_auxiliary ? weights[i].aux_payee : weights[i].member;

		split->payees[i] = payee && !weights[i].is_unsafe ? member_ref(payee) : nullptr;
	}
	split->summary.retained_bytes += split->summary.member_count * sizeof *split->payees;
}

static int compare_script_with_member(const void *script, const void *member)
{
	return compare_scripts(script, &((const struct split_member *)member)->member->script);
}

static const struct split_member *find_member(const struct split *split, const struct script *script)
{
	return bsearch(script, split->members, split->summary.member_count, sizeof *split->members,
		       compare_script_with_member);
}

static int64_t scale_amount(int64_t amount, work_units numerator, work_units denominator)
{
	work_units unused;

	return (int64_t)scale_units((work_units)amount, numerator, denominator, &unused);
}

static void set_plain_part(struct split *split, const struct payee_weight *weights, const struct payee_weight *plain)
{
	const struct split_member *member = find_member(split, plain->script);

	if (!member)
		return;
	work_units member_work = weights[member - split->members].work;

	split->plain = (struct plain_part){
		.work = plain->work,
		.member_work = member_work,
		.member = member,
		.earned = member_work ? scale_amount(member->earned, plain->work, member_work) : 0,
		.balance = plain->balance,
	};
}

/* The reserve takes what the other outputs leave. So it must be active, and able to repay, or due the whole reward.
 * If no such member has an address that can be paid, the default payee is the reserve. */
static size_t select_reserve(const struct split *split, const struct payee_weight *weights)
{
	const struct split_member *best = nullptr;

	for (size_t i = 0; i < split->summary.member_count; i++) {
		int64_t due = get_due(&split->members[i]);

		if ((weights[i].recent_work || due >= split->reward) && get_payee(split, i) &&
		    (!best || due > get_due(best)))
			best = &split->members[i];
	}
	best = best ? best : split->plain.member;
	return best ? (size_t)(best - split->members) : 0;
}

/* `queue_numbers` has each member's queue_index plus 1, or 0. */
static struct split_candidate make_candidate(const struct payee_weight *weights, const size_t *queue_numbers,
					     size_t member_index)
{
	return (struct split_candidate){weights[member_index].recent_work, member_index,
					queue_numbers[member_index] - 1};
}

static struct split_candidate *make_candidates(const struct payee_weight *weights, const size_t *queue_numbers,
					       const struct rank *ranks, size_t count)
{
	struct split_candidate *candidates = allocate_array(count, sizeof *candidates);

	for (size_t i = 0; i < count; i++)
		candidates[i] = make_candidate(weights, queue_numbers, ranks[i].index);
	return candidates;
}

static void rank_candidates(struct split *split, const struct payee_weight *weights, struct rank *ranks)
{
	size_t member_count = split->summary.member_count, rank_count = 0;
	size_t min_script_size = split->is_auxiliary ? 0 : weights[0].script->size;
	size_t limit = split->max_output_bytes / (OUTPUT_OVERHEAD + min_script_size) + 1;
	size_t *queue_numbers = allocate_array(member_count, sizeof *queue_numbers);

	for (size_t i = 0; i < member_count; i++)
		if (weights[i].balance >= split->dust && get_payee(split, i))
			ranks[rank_count++] = (struct rank){(work_units)(UINT32_MAX - weights[i].queue_height) << 64 |
								    (uint64_t)weights[i].balance,
							    i};
	split->queue_count = sort_first_ranks(ranks, rank_count, limit);
	for (size_t i = 0; i < split->queue_count; i++)
		queue_numbers[ranks[i].index] = i + 1;
	split->queue = make_candidates(weights, queue_numbers, ranks, split->queue_count);

	rank_count = 0;
	for (size_t i = 0; i < member_count; i++)
		if (get_due(&split->members[i]) >= split->dust && get_payee(split, i))
			ranks[rank_count++] = (struct rank){(work_units)get_due(&split->members[i]), i};
	split->by_due_count = sort_first_ranks(ranks, rank_count, limit);
	split->by_due = make_candidates(weights, queue_numbers, ranks, split->by_due_count);

	split->reserve = make_candidate(weights, queue_numbers, select_reserve(split, weights));
	free(queue_numbers);
}

struct split *split_create(const struct payee_weight *weights, size_t weight_count, const struct payee_weight *plain,
			   const struct split_params *params, uint64_t last_share)
{
	work_units work = 0;
	bool has_unsafe = false;

	for (size_t i = 0; i < weight_count; i++) {
		work += weights[i].work;
		has_unsafe |= weights[i].is_unsafe;
	}
	if (!work || params->reward <= 0)
		return nullptr;
	struct split *split = allocate_array(1, sizeof *split);
	struct rank *ranks = resize_array(nullptr, weight_count, sizeof *ranks);

	*split = (struct split){
		.reference_count = 1,
		.summary = {.mark = {last_share, params->window_work},
			    .window_work = units_to_difficulty(work),
			    .member_count = weight_count},
		.reward = params->reward,
		.dust = params->dust < 1 ? 1 : MIN(params->dust, params->reward),
		.max_output_bytes = params->output_bytes,
		.is_auxiliary = params->aux_chain,
	};
	compute_earnings(split, weights, ranks);
	if (split->is_auxiliary || has_unsafe)
		copy_payees(split, weights);
	if (plain)
		set_plain_part(split, weights, plain);
	rank_candidates(split, weights, ranks);
	split->summary.retained_bytes += sizeof *split + weight_count * sizeof *split->members +
					 (split->queue_count + split->by_due_count) * sizeof *split->queue;
	free(ranks);
	return split;
}

void split_unref(struct split *split)
{
	if (!split || --split->reference_count)
		return;
	for (size_t i = 0; i < split->summary.member_count; i++) {
		member_unref(split->members[i].member);
		member_unref(split->payees ? split->payees[i] : nullptr);
	}
	free(split->members);
	free((void *)split->payees);
	free(split->queue);
	free(split->by_due);
	free(split);
}

const struct split_summary *split_get_summary(const struct split *split)
{
	return &split->summary;
}

struct payee_weight *split_copy_weights(const struct split *split)
{
	struct payee_weight *weights = resize_array(nullptr, split->summary.member_count, sizeof *weights);

	for (size_t i = 0; i < split->summary.member_count; i++) {
		weights[i] = make_weight(split->members[i].member);
		weights[i].work = (work_units)split->members[i].earned;
		weights[i].balance = split->members[i].balance;
		weights[i].queue_height = (uint32_t)split->queue_count;
		weights[i].is_unsafe = !get_payee(split, i);
	}
	for (size_t i = 0; i < split->queue_count; i++) {
		weights[split->queue[i].member_index].recent_work = split->queue[i].recent_work;
		weights[split->queue[i].member_index].queue_height = (uint32_t)i;
	}
	for (size_t i = 0; i < split->by_due_count; i++)
		weights[split->by_due[i].member_index].recent_work = split->by_due[i].recent_work;
	weights[split->reserve.member_index].recent_work = split->reserve.recent_work;
	return weights;
}

/* Choosing a variant's members and amounts */

struct chosen_member {
	const struct split_candidate *candidate;
	int64_t base_amount, unpaid_due;
};

struct member_selection {
	const struct split *split;
	size_t max_bytes, used_bytes; /* used_bytes always includes the reserve's output */
	int64_t remaining_reward, unpaid_due;
	struct chosen_member *chosen;
	size_t count;
};

static bool is_reserve(const struct split *split, const struct split_candidate *candidate)
{
	return candidate->member_index == split->reserve.member_index;
}

/* Assigns the member its balance, or at least the dust limit, as far as the reward lasts. Returns false, and assigns
 * nothing, if there is no space or reward for another output. */
static bool choose_member(struct member_selection *selection, const struct split_candidate *candidate)
{
	const struct split *split = selection->split;
	const struct split_member *member = &split->members[candidate->member_index];
	size_t added_bytes = is_reserve(split, candidate) ? 0 : get_output_size(split, candidate);

	if (selection->remaining_reward < split->dust ||
	    (added_bytes && selection->used_bytes + added_bytes > selection->max_bytes))
		return false;
	int64_t base_amount = MAX(member->balance, split->dust);

	base_amount = MIN(base_amount, selection->remaining_reward);
	int64_t unpaid_due = MAX(get_due(member) - base_amount, 0);

	selection->chosen[selection->count++] = (struct chosen_member){candidate, base_amount, unpaid_due};
	selection->used_bytes += added_bytes;
	selection->remaining_reward -= base_amount;
	selection->unpaid_due += unpaid_due;
	return true;
}

/* The queue has the first half of the space, which bounds each member's wait. The rest goes to the members that are due
 * most, which leaves the least to overpay. */
static void choose_members(struct member_selection *selection)
{
	const struct split *split = selection->split;
	const struct split_candidate *reserve = &split->reserve;
	size_t queued_count = 0;

	for (size_t queue_bytes = 0; queued_count < split->queue_count; queued_count++) {
		queue_bytes += get_output_size(split, &split->queue[queued_count]);
		if (queue_bytes > selection->max_bytes / 2 || !choose_member(selection, &split->queue[queued_count]))
			break;
	}
	bool is_reserve_due = get_due(&split->members[reserve->member_index]) >= split->dust;

	if (is_reserve_due && reserve->queue_index >= queued_count)
		choose_member(selection, reserve);
	for (const struct split_candidate *candidate = split->by_due; candidate < split->by_due + split->by_due_count;
	     candidate++)
		if (candidate->queue_index >= queued_count && !is_reserve(split, candidate) &&
		    !choose_member(selection, candidate))
			break;
	if (!is_reserve_due && selection->remaining_reward - selection->unpaid_due >= split->dust)
		choose_member(selection, reserve);
}

static int compare_chosen_members(const void *left, const void *right)
{
	size_t a = ((const struct chosen_member *)left)->candidate->member_index,
	       b = ((const struct chosen_member *)right)->candidate->member_index;

	return (a > b) - (a < b);
}

/* Sets amounts[i] for selection->chosen[i]. `ranks` is scratch space. */
static void compute_amounts(const struct member_selection *selection, int64_t *amounts, struct rank *ranks)
{
	int64_t overpayment = selection->remaining_reward - selection->unpaid_due;
	size_t excess_index = 0;
	bool has_weight = false;

	for (size_t i = 0; i < selection->count; i++) {
		const struct chosen_member *chosen = &selection->chosen[i];

		amounts[i] = chosen->base_amount + (overpayment >= 0 ? chosen->unpaid_due : 0);
		ranks[i] = (struct rank){
			overpayment >= 0 ? chosen->candidate->recent_work : (work_units)chosen->unpaid_due, i};
		has_weight |= ranks[i].key > 0;
		if (is_reserve(selection->split, chosen->candidate))
			excess_index = i;
	}
	if (has_weight)
		apportion_amount(amounts, overpayment >= 0 ? overpayment : selection->remaining_reward, ranks,
				 selection->count);
	else
		amounts[excess_index] += overpayment; /* less than the dust limit if the reserve was not chosen */
}

static struct variant_storage *create_outputs(const struct member_selection *selection)
{
	size_t count = selection->count, omitted_count = selection->split->claimant_count;
	size_t size = sizeof(struct variant_storage) + count * sizeof(struct split_output);
	struct variant_storage *storage = allocate_array(1, size);
	int64_t *amounts = allocate_array(count, sizeof *amounts);
	struct rank *ranks = allocate_array(count, sizeof *ranks);

	compute_amounts(selection, amounts, ranks);
	for (size_t i = 0; i < count; i++)
		ranks[i] = (struct rank){(work_units)amounts[i], i};
	sort_first_ranks(ranks, count, count);
	storage->paid = allocate_array(count, sizeof *storage->paid);
	for (size_t i = 0; i < count; i++) {
		size_t member_index = selection->chosen[ranks[i].index].candidate->member_index;
		const struct split_member *member = &selection->split->members[member_index];
		const struct member *payee = get_payee(selection->split, member_index);

		omitted_count -= has_claim(member->work, member->balance);
		storage->outputs[i] =
			(struct split_output){payee->address, &payee->script, amounts[ranks[i].index], member->member};
		storage->paid[ranks[i].index] = (struct paid_member){member_index, i};
	}
	storage->is_reward_spent = selection->remaining_reward < selection->split->dust &&
				   selection->used_bytes + OUTPUT_OVERHEAD + PAYEE_SCRIPT_MAX <= selection->max_bytes;
	storage->variant = (struct split_variant){
		.outputs = storage->outputs,
		.output_count = count,
		.output_bytes = selection->max_bytes,
		.omitted_count = omitted_count,
		.retained_bytes = size + count * sizeof *storage->paid,
	};
	free(ranks);
	free(amounts);
	return storage;
}

/* Variants */

struct split_variant *split_variant_create(struct split *split, size_t output_bytes)
{
	struct member_selection selection = {
		.split = split,
		.max_bytes = MIN(output_bytes, split->max_output_bytes),
		.used_bytes = get_output_size(split, &split->reserve),
		.remaining_reward = split->reward,
		.chosen = resize_array(nullptr, split->by_due_count + 1, sizeof *selection.chosen),
	};

	choose_members(&selection);
	qsort(selection.chosen, selection.count, sizeof *selection.chosen, compare_chosen_members);
	struct variant_storage *storage = create_outputs(&selection);

	free(selection.chosen);
	split->reference_count++;
	storage->variant.split = split;
	return &storage->variant;
}

static const struct variant_storage *get_storage(const struct split_variant *variant)
{
	return (const struct variant_storage *)variant;
}

void split_variant_free(struct split_variant *variant)
{
	if (!variant)
		return;
	split_unref(variant->split);
	free(get_storage(variant)->paid);
	free(variant);
}

bool split_variant_equal(const struct split_variant *a, const struct split_variant *b)
{
	if (a->output_count != b->output_count)
		return false;
	for (size_t i = 0; i < a->output_count; i++)
		if (a->outputs[i].amount != b->outputs[i].amount ||
		    !script_equal(a->outputs[i].script, b->outputs[i].script))
			return false;
	return true;
}

/* The default payee's part of what the member is left with follows the dues if that is a credit, and the work if it is
 * a debt. An excess that no member can be paid goes to the operator as such, so that debt is all the default payee's.
 */
static int64_t compute_plain_carried(const struct split *split, int64_t amount)
{
	const struct plain_part *plain = &split->plain;
	int64_t due = get_due(plain->member), new_balance = due - amount;
	int64_t plain_due = plain->earned + plain->balance, plain_balance;

	if (!amount)
		return plain->earned;
	if (new_balance > 0)
		plain_balance = scale_amount(new_balance, (work_units)MIN(MAX(plain_due, 0), due), (work_units)due);
	else if (plain->member_work)
		plain_balance = -scale_amount(-new_balance, plain->work, plain->member_work);
	else
		plain_balance = plain_due > 0 || split->payees ? new_balance : 0;
	return plain_balance - plain->balance;
}

static struct payment make_payment(const struct split *split, const struct split_member *member, int64_t amount)
{
	const struct member *aux_payee = split->is_auxiliary ? split->payees[member - split->members] : nullptr;
	struct payment payment = {
		.script = member->member->script,
		.amount = amount,
		.carried = member->earned - amount,
		.work = member->work,
		.balance = member->balance,
		.plain_carried = member == split->plain.member ? compute_plain_carried(split, amount) : 0,
	};

	memcpy(payment.address, member->member->address, strnlen(member->member->address, ADDRESS_MAX));
	if (aux_payee) {
		memcpy(payment.aux_address, aux_payee->address, strnlen(aux_payee->address, ADDRESS_MAX));
		payment.aux_script = aux_payee->script;
	}
	return payment;
}

/* Returns the member at `unpaid_index` among those without an output, and counts the paid members before it. */
static const struct split_member *find_unpaid_member(const struct split_variant *variant, size_t unpaid_index,
						     size_t *paid_index)
{
	const struct paid_member *paid = get_storage(variant)->paid;

	while (*paid_index < variant->output_count && paid[*paid_index].member_index <= unpaid_index + *paid_index)
		++*paid_index;
	return &variant->split->members[unpaid_index + *paid_index];
}

/* `paid_index` is 0, or is left by a call with a lower `index`. */
static struct payment get_payment(const struct split_variant *variant, size_t index, size_t *paid_index)
{
	const struct split *split = variant->split;

	if (index < variant->output_count)
		return make_payment(split, find_member(split, &variant->outputs[index].member->script),
				    variant->outputs[index].amount);
	return make_payment(split, find_unpaid_member(variant, index - variant->output_count, paid_index), 0);
}

struct payment split_variant_get_payment(const struct split_variant *variant, size_t index)
{
	return get_payment(variant, index, &(size_t){0});
}

struct payment *split_variant_copy_payments(const struct split_variant *variant, size_t *payment_count)
{
	struct payment *payments = resize_array(nullptr, variant->split->summary.member_count, sizeof *payments);
	size_t paid_index = 0;

	*payment_count = variant->split->summary.member_count;
	for (size_t i = 0; i < *payment_count; i++)
		payments[i] = get_payment(variant, i, &paid_index);
	return payments;
}

bool split_variant_find_payment(const struct split_variant *variant, struct payment *payment,
				const struct script *script)
{
	const struct split_member *member = find_member(variant->split, script);
	const struct paid_member *paid = get_storage(variant)->paid;
	int64_t amount = 0;

	if (!member)
		return false;
	for (size_t i = 0; i < variant->output_count; i++)
		if (&variant->split->members[paid[i].member_index] == member)
			amount = variant->outputs[paid[i].output_index].amount;
	*payment = make_payment(variant->split, member, amount);
	return true;
}

/* Omitted members */

static const struct {
	const char *name, *description;
} omission_reasons[] = {
	[OMISSION_NONE] = {"none", "it is not omitted"},
	[OMISSION_DUST] = {"dust", "its amount is below the dust limit"},
	[OMISSION_COINBASE_SIZE] = {"coinbase_size", "its output does not fit in the coinbase"},
	[OMISSION_REPAYMENT] = {"repayment", "its earnings repay an earlier overpayment"},
	[OMISSION_REWARD_SPENT] = {"reward_spent", "other members' balances take the whole reward"},
	[OMISSION_NO_ADDRESS] = {"no_address", "it has no address on this chain that the coinbase can pay"},
	[OMISSION_UNSAFE_ADDRESS] = {"unsafe_address", "others could spend its address on this chain"},
};

const char *omission_reason_to_string(enum omission_reason reason)
{
	return omission_reasons[reason].name;
}

const char *omission_reason_describe(enum omission_reason reason)
{
	return omission_reasons[reason].description;
}

enum omission_reason split_variant_get_omission(const struct split_variant *variant, const struct payment *payment)
{
	const struct split *split = variant->split;
	int64_t due = payment->balance + payment->carried;

	if (payment->amount || !has_claim(payment->work, payment->balance))
		return OMISSION_NONE;
	if (split->is_auxiliary && !*payment->aux_address)
		return OMISSION_NO_ADDRESS;
	if (!split->is_auxiliary && split->payees &&
	    !split->payees[find_member(split, &payment->script) - split->members])
		return OMISSION_UNSAFE_ADDRESS;
	if (due < split->dust)
		return payment->balance < 0 ? OMISSION_REPAYMENT : OMISSION_DUST;
	return get_storage(variant)->is_reward_spent ? OMISSION_REWARD_SPENT : OMISSION_COINBASE_SIZE;
}

void split_variant_visit_omitted(const struct split_variant *variant,
				 bool (*visit)(void *context, const struct payment *payment,
					       enum omission_reason reason),
				 void *context)
{
	size_t paid_index = 0;

	for (size_t i = variant->output_count; i < variant->split->summary.member_count; i++) {
		struct payment payment = get_payment(variant, i, &paid_index);
		enum omission_reason reason = split_variant_get_omission(variant, &payment);

		if (reason != OMISSION_NONE && !visit(context, &payment, reason))
			return;
	}
}
