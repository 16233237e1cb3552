/* Runs seeded histories against a model that keeps every share and block, and recomputes everything from them. It
 * shares no code with server/payout/, and checks the guarantees in docs/payouts.md instead of repeating the algorithm.
 */
#include "support/check.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/memory.h"
#include "payout/payouts.h"
#include "support/scratch_ledger.h"

enum {
	MEMBERS_MAX = 16,
	PLAIN = MEMBERS_MAX, /* the owner of work and balances under a plain name */
	OWNER_COUNT,
	CHAIN_COUNT = 3,
	STEP_COUNT = 40,
	SHARES_PER_STEP_MAX = 2 * MEMBERS_MAX,
	OUTPUT_SIZE_MAX = 43,
	OUTPUT_BYTES_MAX = (MEMBERS_MAX + 1) * OUTPUT_SIZE_MAX,
};

typedef unsigned __int128 uint128;

static const char *const chain_names[CHAIN_COUNT] = {"litecoin", "dogecoin", "pepecoin"};

/* Whose auxiliary address a login names, or a member is paid at. */
enum model_payee { PAYEE_NONE, PAYEE_OWN, PAYEE_STRANGER, PAYEE_OPERATOR };

struct model_share {
	unsigned owner;
	uint64_t work, slice; /* work is in units of 2^-64 difficulty */
};

struct model_block {
	struct ledger_block record;
	struct payment payments[MEMBERS_MAX + 1];
	size_t payment_count;
	int64_t earned[OWNER_COUNT], paid[OWNER_COUNT];
};

/* A balance of at least the dust limit that has not been paid yet. */
struct model_wait {
	size_t creditor_count; /* when the wait began; 0 if the member is not waiting */
	size_t turn_count;     /* the turns that the blocks since then guarantee */
};

struct model_chain {
	const char *name, *aux_name; /* aux_name is nullptr on the parent chain */
	int64_t reward, dust;
	uint32_t height;
	struct model_wait waits[MEMBERS_MAX];

	enum model_payee login_payees[MEMBERS_MAX], confirmed_payees[MEMBERS_MAX];
	uint64_t named_work[MEMBERS_MAX][PAYEE_OPERATOR];
};

struct history_model {
	struct scratch_ledger *scratch; /* nullptr if `payouts` is used directly */
	struct payouts *payouts;
	unsigned history_index;

	unsigned member_count, default_member, work_shift, output_count_max;
	uint64_t hashrates[OWNER_COUNT]; /* 0 after a departure */
	uint64_t window_size, slice_work;
	bool withholds_balances;
	struct model_chain chains[CHAIN_COUNT], *chain; /* `chain` is that of the current step */
	unsigned chain_count;

	struct model_share shares[(STEP_COUNT + 1) * SHARES_PER_STEP_MAX];
	struct model_block blocks[STEP_COUNT];
	size_t share_count, block_count;
};

/* What the model expects of one job, by member. Index PLAIN has the part of the default member's values. */
struct expected_job {
	uint64_t work[OWNER_COUNT];
	int64_t earned[OWNER_COUNT], balance[OWNER_COUNT];
	bool is_active[OWNER_COUNT];
};

/* Shows that the histories reach the cases that the assertions are about. */
static struct {
	size_t omissions[OMISSION_NO_ADDRESS + 1];
	size_t departed_payments, waits_at_bound, exact_blocks, shared_plain_payments, orphaned_blocks;
	size_t late_confirmations, operator_excesses;
} coverage;

#define assert_in_history(model, condition)                                                                  \
	do {                                                                                                 \
		if (!(condition))                                                                            \
			fail_test("history %u, block %zu: %s", (model)->history_index, (model)->block_count, \
				  #condition);                                                               \
	} while (0)

/* Script order is the order of `member`. */
static struct script make_script(unsigned member)
{
	return (struct script){member < 6 ? 22 : member < 11 ? 25 : 34, {0, 20, (uint8_t)member}};
}

/* Its size differs from that of the member's own script. */
static struct script make_aux_script(unsigned member, enum model_payee payee)
{
	return (struct script){member % 2 ? 23 : 33,
			       {1, (uint8_t)payee, payee == PAYEE_OPERATOR ? 0 : (uint8_t)member}};
}

/* Returns what the member's output pays on the current chain; it is empty if there can be none. */
static struct script get_output_script(const struct history_model *model, unsigned member)
{
	enum model_payee payee = model->chain->confirmed_payees[member];

	if (!model->chain->aux_name)
		return make_script(member);
	if (member == model->default_member)
		return make_aux_script(0, PAYEE_OPERATOR);
	return payee ? make_aux_script(member, payee) : (struct script){};
}

/* Returns either of two spellings. Valid until the next call. */
static const char *make_address(unsigned member)
{
	static char address[32];

	snprintf(address, sizeof address, get_random_below(4) ? "address%02u" : "ADDRESS%02u", member);
	return address;
}

static double to_difficulty(uint64_t work)
{
	return ldexp((double)work, -64);
}

/* The system under test */

static void apply_settings(struct history_model *model)
{
	struct script script = make_script(model->default_member);

	if (model->scratch) {
		model->payouts = ledger_get_payouts(model->scratch->ledger);
		ledger_set_window_size(model->scratch->ledger, to_difficulty(model->window_size));
	} else {
		window_set_size(payouts_get_window(model->payouts), to_difficulty(model->window_size));
	}
	payouts_set_default_payee(model->payouts, make_address(model->default_member), &script);
	script = make_aux_script(0, PAYEE_OPERATOR);
	for (unsigned i = 0; i < model->chain_count; i++) {
		struct payout_chain *chain = payouts_get_chain(model->payouts, model->chains[i].aux_name);

		payouts_withhold_chain_balances(chain, model->withholds_balances);
		if (i)
			aux_addresses_set_operator(&chain->addresses, "operator", &script);
	}
}

static void store_account(void *context, struct account *account, const struct error *error)
{
	if (error)
		fail_test("%s", error->text);
	*(struct account **)context = account;
}

static void submit_share(struct history_model *model, unsigned owner, uint64_t work)
{
	unsigned member = owner == PLAIN ? model->default_member : owner;
	struct script script = make_script(member);
	const char *address = make_address(member);

	if (model->scratch) {
		struct ledger *ledger = model->scratch->ledger;
		struct account *account = nullptr;
		struct error error;

		(owner == PLAIN ? ledger_load_plain_account : ledger_load_account)(
			ledger, owner == PLAIN ? "rig" : address, address, &script, store_account, &account);
		ledger_add_share(ledger, &(struct ledger_share){.account = account,
								.header = &(struct header){},
								.difficulty = to_difficulty(work)});
		assert_success(ledger_commit(ledger, &error));
		ledger_release_account(ledger, account);
		return;
	}
	struct pplns_window *window = payouts_get_window(model->payouts);
	struct window_cursor cursor = window_get_cursor(window);
	struct window_entry *entry = owner == PLAIN ? window_acquire_entry(window, "", &(struct script){})
						    : window_acquire_entry(window, address, &script);

	window_add_work(window, entry, window_advance_cursor(window, &cursor, work), work);
	window_release_entry(window, entry);
}

static void save_block(struct history_model *model, const struct model_block *block)
{
	if (model->scratch)
		assert_true(scratch_save_block(model->scratch, &block->record, block->payments, block->payment_count));
	else
		balances_record_block(payouts_get_chain_balances(model->payouts, block->record.chain),
				      &block->record.id, block->record.height, block->record.status, block->payments,
				      block->payment_count);
}

static struct payouts *create_payouts(void)
{
	struct payouts *payouts = payouts_create();

	payouts_set_parent_name(payouts, chain_names[0]);
	return payouts;
}

static void restart_pool(struct history_model *model)
{
	if (model->scratch) {
		scratch_reopen(model->scratch);
	} else {
		struct payouts *previous = model->payouts;
		size_t row_count;
		struct slice_row *rows = window_get_rows(payouts_get_window(previous), &row_count);

		model->payouts = create_payouts();
		for (size_t i = 0; i < row_count; i++)
			window_add_row(payouts_get_window(model->payouts), &rows[i]);
		for (size_t i = model->block_count; i--;)
			save_block(model, &model->blocks[i]);
		for (struct payout_chain *chain = payouts_get_chain(previous, nullptr)->next; chain;
		     chain = chain->next) {
			payouts_get_chain(model->payouts, chain->name)->addresses = chain->addresses;
			chain->addresses = (struct aux_addresses){};
		}
		free(rows);
		payouts_free(previous);
	}
	apply_settings(model);
}

/* The model */

static bool is_on_chain(const struct history_model *model, const struct model_block *block)
{
	return block->record.chain == model->chain->name && block->record.status != BLOCK_ORPHANED &&
	       block->record.status != BLOCK_REJECTED;
}

static void compute_expected_work(const struct history_model *model, struct expected_job *job)
{
	uint64_t newer_work = 0;

	for (size_t end = model->share_count, start = end; end && newer_work < model->window_size; end = start) {
		uint64_t slice_work = 0, owner_work[OWNER_COUNT] = {};

		for (; start && model->shares[start - 1].slice == model->shares[end - 1].slice; start--) {
			slice_work += model->shares[start - 1].work;
			owner_work[model->shares[start - 1].owner] += model->shares[start - 1].work;
		}
		uint64_t counted_work = MIN(slice_work, model->window_size - newer_work);

		for (unsigned owner = 0; owner < OWNER_COUNT; owner++) {
			if (!owner_work[owner])
				continue;
			job->work[owner] += (uint64_t)((uint128)owner_work[owner] * counted_work / slice_work);
			job->is_active[owner] |= 4 * newer_work < model->window_size;
		}
		newer_work += slice_work;
	}
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		job->is_active[owner] &= job->work[owner] > 0;
	job->work[model->default_member] += job->work[PLAIN];
	job->is_active[model->default_member] |= job->is_active[PLAIN];
}

static void compute_expected_earnings(const struct history_model *model, struct expected_job *job)
{
	uint64_t total_work = 0, remainders[MEMBERS_MAX];
	int64_t unassigned = model->chain->reward;

	for (unsigned member = 0; member < MEMBERS_MAX; member++)
		total_work += job->work[member];
	for (unsigned member = 0; member < MEMBERS_MAX; member++) {
		uint128 product = (uint128)model->chain->reward * job->work[member];

		job->earned[member] = (int64_t)(product / total_work);
		remainders[member] = (uint64_t)(product % total_work);
		unassigned -= job->earned[member];
	}
	for (; unassigned; unassigned--) {
		unsigned largest = 0;

		for (unsigned member = 1; member < MEMBERS_MAX; member++)
			if (remainders[member] > remainders[largest])
				largest = member;
		job->earned[largest]++;
		remainders[largest] = 0;
	}
	if (job->work[PLAIN])
		job->earned[PLAIN] = (int64_t)((uint128)job->earned[model->default_member] * job->work[PLAIN] /
					       job->work[model->default_member]);
}

/* What each member is owed is everything that it has earned, less everything that it has been paid. */
static void compute_expected_balances(const struct history_model *model, int64_t balances[OWNER_COUNT])
{
	for (const struct model_block *block = model->blocks; block < model->blocks + model->block_count; block++)
		for (unsigned owner = 0; is_on_chain(model, block) && owner < OWNER_COUNT; owner++)
			balances[owner] += block->earned[owner] - block->paid[owner];
	balances[model->default_member] += balances[PLAIN];
}

static void check_outstanding(const struct history_model *model)
{
	int64_t balances[OWNER_COUNT] = {}, sum = 0;
	struct outstanding_balances expected = {};
	struct outstanding_balances actual =
		payouts_get_chain_outstanding(model->payouts, payouts_get_chain(model->payouts, model->chain->name));

	compute_expected_balances(model, balances);
	for (unsigned member = 0; member < MEMBERS_MAX; member++) {
		sum += balances[member];
		expected.total += MAX(balances[member], 0);
		expected.member_count += balances[member] > 0;
	}
	assert_in_history(model, sum == 0 && actual.total == expected.total);
	assert_in_history(model, actual.member_count == expected.member_count);
}

static void check_outputs(const struct history_model *model, const struct split_variant *variant, size_t output_bytes,
			  int64_t paid[MEMBERS_MAX])
{
	int64_t total = 0;
	size_t size = 0;

	for (const struct split_output *output = variant->outputs; output < variant->outputs + variant->output_count;
	     output++) {
		unsigned member = output->member->script.bytes[2];
		struct script script = get_output_script(model, member);

		assert_in_history(model, script_equal(output->script, &script));
		assert_in_history(model, output->amount >= MIN(model->chain->dust, model->chain->reward));
		assert_in_history(model, !paid[member]);
		paid[member] = output->amount;
		total += output->amount;
		size += 9U + output->script->size;
	}
	assert_in_history(model, total == model->chain->reward && (size <= output_bytes || variant->output_count == 1));
}

static void check_amounts(const struct history_model *model, const struct expected_job *job, size_t output_bytes,
			  const int64_t paid[MEMBERS_MAX])
{
	bool must_be_exact = true, is_active_member_due = false, can_pay_active_member = false;
	size_t size = 0;

	for (unsigned member = 0; member < MEMBERS_MAX; member++) {
		size_t script_size = get_output_script(model, member).size;

		size += job->work[member] ? 9U + script_size : 0;
		can_pay_active_member |= job->is_active[member] && script_size;
		must_be_exact &= script_size || !job->work[member];
		must_be_exact &=
			!job->balance[member] && (!job->work[member] || job->earned[member] >= model->chain->dust);
		is_active_member_due |= job->is_active[member] && script_size &&
					job->earned[member] + job->balance[member] >= model->chain->dust;
	}
	must_be_exact &= size <= output_bytes;
	coverage.exact_blocks += must_be_exact;
	for (unsigned member = 0; member < MEMBERS_MAX; member++) {
		int64_t due = job->earned[member] + job->balance[member];

		assert_in_history(model, !must_be_exact || paid[member] == job->earned[member]);
		if (!paid[member])
			continue;
		bool takes_excess = member == model->default_member && !can_pay_active_member;

		coverage.operator_excesses += takes_excess;
		assert_in_history(model,
				  job->is_active[member] || takes_excess || paid[member] - due < model->chain->dust);
		assert_in_history(model, due >= MIN(model->chain->dust, model->chain->reward) || !is_active_member_due);
		coverage.departed_payments += !job->work[member];
	}
}

/* A member that waits behind fewer than M others has its turn before blocks have guaranteed M turns. */
static void check_payment_bound(struct history_model *model, const struct expected_job *job, size_t output_bytes,
				const int64_t paid[MEMBERS_MAX])
{
	size_t creditor_count = 0;
	int64_t largest_balance = 1;

	for (unsigned member = 0; member < MEMBERS_MAX; member++) {
		creditor_count += job->balance[member] > 0;
		largest_balance = MAX(largest_balance, job->balance[member]);
	}
	size_t affordable_count = (size_t)MAX(model->chain->reward / largest_balance, 1);
	size_t turn_count = MIN(output_bytes / OUTPUT_SIZE_MAX / 2, affordable_count);

	for (unsigned member = 0; member < MEMBERS_MAX; member++) {
		struct model_wait *wait = &model->chain->waits[member];

		if (job->balance[member] < model->chain->dust || !get_output_script(model, member).size ||
		    paid[member] >= MIN(job->balance[member], model->chain->reward)) {
			*wait = (struct model_wait){};
			continue;
		}
		if (!wait->creditor_count)
			wait->creditor_count = creditor_count;
		wait->turn_count += turn_count;
		assert_in_history(model, wait->turn_count < wait->creditor_count);
		coverage.waits_at_bound += wait->turn_count > 2 && wait->turn_count + 1 == wait->creditor_count;
	}
}

static void check_plain_carried(const struct history_model *model, const struct expected_job *job,
				const struct payment *payment)
{
	unsigned member = payment->script.bytes[2];

	if (member == model->default_member && model->chain->aux_name && !job->work[member] && payment->amount &&
	    payment->amount >= payment->balance) {
		assert_in_history(model,
				  job->balance[PLAIN] + payment->plain_carried == payment->balance + payment->carried);
	} else if (member != model->default_member || (!job->work[PLAIN] && !job->balance[PLAIN])) {
		assert_in_history(model, payment->plain_carried == 0);
	} else if (!payment->amount) {
		assert_in_history(model, payment->plain_carried == job->earned[PLAIN]);
	} else if (job->work[PLAIN] == job->work[member] && job->balance[PLAIN] == job->balance[member]) {
		assert_in_history(model, payment->plain_carried == payment->carried);
	} else {
		int64_t balance = payment->balance + payment->carried;
		int64_t plain_balance = job->balance[PLAIN] + payment->plain_carried;

		assert_in_history(model, plain_balance >= MIN(balance, 0) && plain_balance <= MAX(balance, 0));
		coverage.shared_plain_payments++;
	}
}

static bool count_omission(void *context, const struct payment *, enum omission_reason reason)
{
	++*(size_t *)context;
	coverage.omissions[reason]++;
	return true;
}

/* Fills block->payments, and adds the default payee's part to block->paid. */
static void check_payments(const struct history_model *model, const struct expected_job *job,
			   const struct split_variant *variant, struct model_block *block)
{
	struct payment *payments = split_variant_copy_payments(variant, &block->payment_count);
	size_t expected_omitted_count = 0, visited_count = 0;
	bool is_listed[MEMBERS_MAX] = {};

	for (size_t i = 0; i < block->payment_count; i++) {
		const struct payment *payment = &payments[i];
		unsigned member = payment->script.bytes[2];
		struct payment found, indexed = split_variant_get_payment(variant, i);

		assert_in_history(model, !is_listed[member] && (payment->amount > 0) == (i < variant->output_count));
		assert_in_history(model, payment->amount == block->paid[member]);
		assert_in_history(model, payment->amount + payment->carried == job->earned[member]);
		assert_in_history(model, payment->balance == job->balance[member]);
		assert_in_history(model, split_variant_find_payment(variant, &found, &payment->script));
		assert_in_history(model,
				  found.amount == payment->amount && script_equal(&indexed.script, &found.script));
		struct script script = get_output_script(model, member);

		assert_in_history(
			model, script_equal(model->chain->aux_name ? &payment->aux_script : &payment->script, &script));
		check_plain_carried(model, job, payment);
		is_listed[member] = true;
		expected_omitted_count += !payment->amount && (job->work[member] || job->balance[member] > 0);
		if (member == model->default_member) {
			block->paid[PLAIN] = job->earned[PLAIN] - payment->plain_carried;
			block->paid[member] -= block->paid[PLAIN];
		}
		block->payments[i] = *payment;
	}
	for (unsigned member = 0; member < MEMBERS_MAX; member++)
		assert_in_history(model, is_listed[member] || (!job->work[member] && !job->balance[member]));
	split_variant_visit_omitted(variant, count_omission, &visited_count);
	assert_in_history(model, visited_count == expected_omitted_count && variant->omitted_count == visited_count);
	free(payments);
}

/* Events */

/* An address must have named over half of the work to be confirmed, and is confirmed once it has that majority net of
 * the work that names another. Afterwards it never changes. */
static void count_vote(struct history_model *model, struct model_chain *chain, unsigned member, uint64_t work)
{
	enum model_payee named = get_random_below(16) ? chain->login_payees[member] : PAYEE_STRANGER;
	struct script member_script = make_script(member), named_script = make_aux_script(member, named);
	struct aux_addresses *addresses = &payouts_get_chain(model->payouts, chain->name)->addresses;
	struct aux_address *entry = aux_addresses_find_or_create(addresses, &member_script);
	struct member *payee = named ? member_create("aux", &named_script) : nullptr;
	uint64_t *votes = chain->named_work[member];

	aux_addresses_add_work(addresses, entry, payee, to_difficulty(work));
	member_unref(payee);
	enum model_payee actual = entry->is_confirmed ? entry->payee->script.bytes[1] : PAYEE_NONE;

	if (chain->confirmed_payees[member]) {
		assert_in_history(model, actual == chain->confirmed_payees[member]);
		return;
	}
	votes[named] += work >> model->work_shift;
	uint64_t total = votes[PAYEE_NONE] + votes[PAYEE_OWN] + votes[PAYEE_STRANGER];

	assert_in_history(model, actual ? 2 * votes[actual] > total
					: 2 * votes[PAYEE_OWN] <= total + 2 * votes[PAYEE_STRANGER]);
	chain->confirmed_payees[member] = actual;
	coverage.late_confirmations += actual && votes[PAYEE_NONE];
}

static void add_share(struct history_model *model, unsigned owner)
{
	uint64_t work = (model->hashrates[owner] * (1 + get_random_below(2))) << model->work_shift;
	uint64_t slice = model->share_count ? model->shares[model->share_count - 1].slice : 1;

	if (model->slice_work && model->slice_work + work > model->window_size / 1000) {
		slice++;
		model->slice_work = 0;
	}
	model->slice_work += work;
	model->shares[model->share_count++] = (struct model_share){owner, work, slice};
	submit_share(model, owner, work);
	for (unsigned i = 1; i < model->chain_count && owner != PLAIN; i++)
		count_vote(model, &model->chains[i], owner, work);
}

static void add_shares(struct history_model *model)
{
	for (uint64_t i = get_random_below(2 * model->member_count); i; i--) {
		unsigned owner = (unsigned)get_random_below(model->member_count + 1);

		if (owner == model->member_count)
			owner = PLAIN;
		if (model->hashrates[owner])
			add_share(model, owner);
	}
}

static void find_block(struct history_model *model, enum block_status status)
{
	struct expected_job job = {};
	struct model_block *block = &model->blocks[model->block_count];
	size_t output_bytes = get_random_below((model->output_count_max + 1) * OUTPUT_SIZE_MAX);
	struct split *split = payouts_create_split(
		model->payouts,
		&(struct split_params){model->chain->reward, to_difficulty(model->window_size), OUTPUT_BYTES_MAX,
				       .dust = model->chain->dust, .aux_chain = model->chain->aux_name},
		model->share_count);
	struct split_variant *variant = split_variant_create(split, output_bytes);

	split_unref(split);
	compute_expected_work(model, &job);
	compute_expected_earnings(model, &job);
	if (!model->withholds_balances)
		compute_expected_balances(model, job.balance);
	*block = (struct model_block){
		.record = {.chain = model->chain->name, .worker = "rig", .height = ++model->chain->height}};
	fill_random_bytes(&block->record.id, sizeof block->record.id);
	memcpy(block->earned, job.earned, sizeof block->earned);
	block->earned[model->default_member] -= job.earned[PLAIN];

	check_outputs(model, variant, output_bytes, block->paid);
	check_amounts(model, &job, output_bytes, block->paid);
	if (status == BLOCK_ACCEPTED)
		check_payment_bound(model, &job, output_bytes, block->paid);
	check_payments(model, &job, variant, block);
	split_variant_free(variant);

	/* A fee to a member's address must affect neither its balance nor its position in the queue. */
	block->payments[block->payment_count++] =
		(struct payment){"address00", make_script(0), .amount = model->chain->reward / 50};
	model->block_count++;
	save_block(model, block);
	block->record.status = status;
	save_block(model, block);
}

static void reorganize_chain(struct history_model *model)
{
	uint64_t depth = 1 + get_random_below(3);

	for (size_t i = model->block_count; i-- && depth;) {
		struct model_block *block = &model->blocks[i];
		const struct payout_chain *chain = payouts_get_chain(model->payouts, model->chain->name);
		uint64_t revision = payouts_get_chain_revision(model->payouts, chain);

		if (!is_on_chain(model, block))
			continue;
		depth--;
		model->chain->height = block->record.height - 1;
		block->record.status = BLOCK_ORPHANED;
		save_block(model, block);
		if (memcmp(block->earned, block->paid, sizeof block->earned) != 0)
			assert_in_history(model, payouts_get_chain_revision(model->payouts, chain) != revision);
		coverage.orphaned_blocks++;
	}
	memset(model->chain->waits, 0, sizeof model->chain->waits);
}

static uint64_t make_hashrate(void)
{
	return 1 + get_random_below(UINT64_C(1) << 4 * get_random_below(4));
}

/* Each share's work is below 2^13 << work_shift. */
static void change_window_size(struct history_model *model)
{
	model->window_size = (1 + get_random_below(UINT64_C(1) << (4 + get_random_below(20)))) << model->work_shift;
	apply_settings(model);
}

static void change_payout_settings(struct history_model *model)
{
	model->default_member = (unsigned)get_random_below(model->member_count);
	model->withholds_balances = get_random_below(8) == 0;
	for (unsigned i = 0; i < model->chain_count; i++)
		memset(model->chains[i].waits, 0, sizeof model->chains[i].waits);
	apply_settings(model);
}

/* Another pool's block. The next template has different fees, or a halved subsidy. */
static void add_foreign_block(struct history_model *model)
{
	model->chain->height++;
	if (get_random_below(8) == 0 && model->chain->reward / 2 >= model->chain->dust)
		model->chain->reward /= 2;
	else
		model->chain->reward += (int64_t)get_random_below(1 + (uint64_t)model->chain->reward / 10);
}

static void run_step(struct history_model *model)
{
	uint64_t event = get_random_below(100);

	model->chain = &model->chains[get_random_below(model->chain_count)];
	if (get_random_below(2))
		model->chain->login_payees[get_random_below(model->member_count)] = PAYEE_OWN;
	add_shares(model);
	if (event < 65)
		find_block(model, event < 60 ? BLOCK_ACCEPTED : event % 2 ? BLOCK_REJECTED : BLOCK_ORPHANED);
	else if (event < 68)
		reorganize_chain(model);
	else if (event < 78)
		model->hashrates[get_random_below(OWNER_COUNT)] = event < 76 ? 0 : make_hashrate();
	else if (event < 83)
		change_window_size(model);
	else if (event < 85)
		change_payout_settings(model);
	else if (event < 90)
		restart_pool(model);
	else
		add_foreign_block(model);
	if (event >= 60)
		check_outstanding(model);
}

static void init_chain(struct model_chain *chain, unsigned index)
{
	chain->name = chain_names[index];
	chain->aux_name = index ? chain->name : nullptr;
	chain->reward = 100 + (int64_t)get_random_below(UINT64_C(1) << (8 + get_random_below(48)));
	chain->dust = 1 + (int64_t)get_random_below(1 + ((uint64_t)chain->reward >> (1 + get_random_below(14))));
	for (unsigned member = 0; member < MEMBERS_MAX; member++)
		chain->login_payees[member] = get_random_below(3) ? PAYEE_OWN : PAYEE_NONE;
}

static void run_history(struct scratch_ledger *scratch, unsigned history_index)
{
	static struct history_model model;
	uint64_t common_hashrate = get_random_below(3) ? 0 : make_hashrate();

	model = (struct history_model){.scratch = scratch, .history_index = history_index};
	model.payouts = scratch ? nullptr : create_payouts();
	model.member_count = 1 + (unsigned)get_random_below(MEMBERS_MAX);
	model.output_count_max = 2 + (unsigned)get_random_below(get_random_below(2) ? 3 : MEMBERS_MAX - 1);
	model.work_shift = 12 + (unsigned)get_random_below(24);
	model.chain_count = 1 + history_index % CHAIN_COUNT;
	for (unsigned i = 0; i < model.chain_count; i++)
		init_chain(&model.chains[i], i);
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		model.hashrates[owner] = common_hashrate ? common_hashrate : make_hashrate();
	change_window_size(&model);
	add_share(&model, 0);
	for (unsigned step = 0; step < STEP_COUNT; step++)
		run_step(&model);
	if (!scratch)
		payouts_free(model.payouts);
}

TEST(paid_plus_owed_equals_earnings_and_waits_are_bounded)
{
	for (unsigned history_index = 0; history_index < 2000; history_index++)
		run_history(nullptr, history_index);
	for (enum omission_reason reason = OMISSION_DUST; reason <= OMISSION_NO_ADDRESS; reason++)
		assert_true(coverage.omissions[reason] > 0);
	assert_true(coverage.departed_payments > 100 && coverage.waits_at_bound > 0 && coverage.exact_blocks > 100);
	assert_true(coverage.shared_plain_payments > 100 && coverage.orphaned_blocks > 100);
	assert_true(coverage.late_confirmations > 100 && coverage.operator_excesses > 100);
}

TEST(ledger_matches_model_across_restarts)
{
	for (unsigned history_index = 0; history_index < 16; history_index++) {
		void *scratch;

		assert_int_equal(scratch_set_up(&scratch), 0);
		run_history(scratch, history_index);
		assert_int_equal(scratch_tear_down(&scratch), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paid_plus_owed_equals_earnings_and_waits_are_bounded),
		cmocka_unit_test(ledger_matches_model_across_restarts),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
