#include "audit/block_check.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/target.h"
#include "chain/output.h"
#include "hashes/scratch.h"
#include "hashes/sha256d/merkle.h"
#include "payout/fee.h"
#include "payout/split.h"

enum { OP_1 = 0x51, HEIGHT_SIZE_MAX = 5 };

static constexpr double ROUNDING_TOLERANCE = 1e-14;

/* The input script starts with the height (BIP34): a small number's opcode, or a push. */
static bool has_height(const struct audited_block *block)
{
	if (block->coinbase.size <= INPUT_SCRIPT_OFFSET + HEIGHT_SIZE_MAX)
		return false;
	const uint8_t *script = block->coinbase.data + INPUT_SCRIPT_OFFSET;
	int64_t height = 0;

	if (*script > HEIGHT_SIZE_MAX)
		return block->height == *script - (OP_1 - 1);
	for (size_t i = *script; i; i--)
		height = height << 8 | script[i];
	return block->height == height;
}

static void check_header(struct audit *audit)
{
	const struct audited_block *block = audit->block;
	struct merkle_leaf leaf = {block->coinbase.data, block->coinbase.size,
				   (const struct digest *)block->merkle_branch.data,
				   block->merkle_branch.size / sizeof(struct digest)};
	struct digest digest, id, root, target;
	struct scratch scratch = {};

	scratch_hash_headers(&scratch, block->algorithm, &digest, &block->header, 1);
	scratch_clear(&scratch);
	sha256d(&id, &block->header, sizeof block->header);
	merkle_compute_roots(&root, &leaf, 1);
	if (!digest_equal(&block->id, &id) && !digest_equal(&block->id, &digest))
		audit_add_failure(audit, "the block's header does not have the block's hash");
	if (memcmp(block->header.bytes + HEADER_MERKLE_ROOT, &root, sizeof root) != 0)
		audit_add_failure(audit, "the coinbase is not the block's: it gives another merkle root");
	if (!has_height(block))
		audit_add_failure(audit, "the coinbase is not of height %" PRId64, block->height);
	if (!target_from_nbits(&target, load_le32(block->header.bytes + HEADER_NBITS)) ||
	    !meets_target(&digest, &target)) {
		audit_add_failure(audit, "the block's %s hash does not meet its nbits", block->algorithm->name);
		return;
	}
	double window_size = audit->window * target_to_difficulty(&target, block->algorithm->share_scale);

	if (audit->window_work > 0 && fabs(window_size - audit->window_size) > ROUNDING_TOLERANCE * window_size)
		audit_add_failure(audit, "the window size is %.10g; %.10g times the block's difficulty is %.10g",
				  audit->window_size, audit->window, window_size);
}

static void mark_mispaid(struct audited_member *member)
{
	if (member->result == MEMBER_AGREES)
		member->result = MEMBER_MISPAID;
}

/* Work is a double in the file, which cannot decide ties between remainders, so each member's earnings are accepted if
 * they are its proportion rounded either way. Returns false if no split can be computed. */
static bool check_earnings(struct audit *audit, int64_t reward)
{
	void *const *members = member_map_get_items(&audit->members);
	__int128 earned = 0, balance = 0, absolute_balance = 0;
	long double recent_work = 0;

	for (size_t i = 0; i < audit->members.count; i++) {
		struct audited_member *member = members[i];
		long double expected = audit->window_work > 0
					       ? (long double)reward * member->claimed_work / audit->window_work
					       : (long double)reward;

		if (fabsl((long double)member->earned - expected) >= 1 + ROUNDING_TOLERANCE * expected) {
			mark_mispaid(member);
			audit_add_failure(audit, "%s earns %" PRId64 " satoshis; its credit gives %.0Lf",
					  member->address, member->earned, expected);
		}
		earned += member->earned;
		balance += member->balance;
		absolute_balance += llabs(member->balance);
		recent_work += (long double)member->recent_work;
	}
	if (earned != reward || (audit->window_work > 0 && !audit->is_pplns))
		audit_add_failure(audit,
				  "the members' earnings are not the reward of %" PRId64
				  " satoshis, divided as the mode requires",
				  reward);
	else if (balance || absolute_balance > INT64_MAX / 4)
		audit_add_failure(audit, "the members' balances do not sum to 0");
	else if (recent_work > 0x1p125L)
		audit_add_failure(audit, "the members' recent work exceeds any window");
	else
		return true;
	return false;
}

/* Returns nullptr if the reward is 0. */
static struct split_variant *compute_split(struct audit *audit, int64_t reward)
{
	void *const *members = member_map_get_items(&audit->members);
	struct payee_weight *weights = allocate_array(audit->members.count, sizeof *weights);
	const struct audited_member *default_payee = member_map_find(&audit->members, "", &audit->default_script);
	bool can_omit_unsafe = default_payee && default_payee->is_claimed; /* it takes what nobody else can */
	size_t weight_count = 0;

	for (size_t i = 0; i < audit->members.count; i++) {
		const struct audited_member *member = members[i];
		struct payee_weight weight = make_weight(member->key);

		weight.work = (work_units)member->earned;
		weight.recent_work = member->recent_work;
		weight.balance = member->balance;
		weight.queue_height = (uint32_t)member->queue_index;
		weight.is_unsafe = member->is_unsafe && can_omit_unsafe && member != default_payee;
		if (member->is_claimed)
			weights[weight_count++] = weight;
	}
	struct split_params params = {
		.reward = reward, .output_bytes = (size_t)audit->block->output_bytes, .dust = audit->block->dust};
	struct split *split = split_create(weights, weight_count,
					   &(struct payee_weight){.script = &audit->default_script}, &params, 0);
	struct split_variant *variant = split ? split_variant_create(split, params.output_bytes) : nullptr;

	split_unref(split);
	free(weights);
	return variant;
}

struct output_comparison {
	struct audit *audit;
	const struct split_variant *split; /* nullptr if there is none to compare with */
	size_t member_output_count, index;
};

static void compare_member_output(struct audit *audit, const struct split_output *expected, const struct script *script,
				  int64_t amount, size_t index)
{
	if (script_equal(expected->script, script) && expected->amount == amount)
		return;
	struct audited_member *member = audit_get_member(audit, "", expected->script);

	mark_mispaid(member);
	audit_add_failure(audit,
			  "output %zu of the coinbase should pay %" PRId64 " satoshis to %s; it pays %" PRId64 "%s",
			  index, expected->amount, member->address, amount,
			  script_equal(expected->script, script) ? "" : " to another script");
}

static void compare_output(void *context, const struct output *output)
{
	struct output_comparison *comparison = context;
	struct audit *audit = comparison->audit;
	struct audited_block *block = audit->block;
	struct script script = {.size = (uint8_t)(output->script_size <= SCRIPT_MAX ? output->script_size : 0)};
	int64_t amount = output->amount >= 0 && output->amount <= INT64_MAX / COINBASE_MAX * 8 ? output->amount : -1;
	size_t index = comparison->index++;

	memcpy(script.bytes, output->script, script.size);
	struct audited_member *member = member_map_find(&audit->members, "", &script);

	if (amount < 0) {
		audit_add_failure(audit, "output %zu of the coinbase has an invalid amount", index);
	} else if (index < comparison->member_output_count) {
		if (member)
			member->paid += amount;
		if (comparison->split)
			compare_member_output(audit, &comparison->split->outputs[index], &script, amount, index);
	} else if (index > comparison->member_output_count || !block->fee) {
		block->other_amount += amount;
	} else if (amount != block->fee || !script.size || !script_equal(&script, &block->fee_script)) {
		audit_add_failure(audit,
				  "output %zu of the coinbase should pay the fee of %" PRId64 " satoshis to \"%s\"",
				  index, block->fee, block->fee_address);
	}
}

void audit_check_block(struct audit *audit, const struct coin *coin)
{
	struct audited_block *block = audit->block;

	check_header(audit);
	block->fee = compute_fee_amount(block->reward, audit->fee_percent, block->dust);
	bool has_split = check_earnings(audit, block->reward - block->fee);
	struct split_variant *split = has_split ? compute_split(audit, block->reward - block->fee) : nullptr;
	struct output_comparison comparison = {audit, split, split ? split->output_count : has_split ? 1 : SIZE_MAX, 0};

	if (!decode_coinbase_outputs(block->coinbase.data, block->coinbase.size, compare_output, &comparison) ||
	    (has_split && comparison.index < comparison.member_output_count + (block->fee > 0)))
		audit_add_failure(audit, "the coinbase lacks outputs that the split has");
	if (block->other_amount && coin && !coin->payee_lists.count && !coin->fixed_output_count)
		audit_add_failure(audit, "the coinbase pays %" PRId64 " satoshis to outputs that %s does not require",
				  block->other_amount, coin->name);
	split_variant_free(split);
}
