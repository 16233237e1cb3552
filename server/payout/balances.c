#include "payout/balances.h"

#include <search.h>
#include <sys/param.h>

#include "base/memory.h"

struct member_balance {
	struct member *member; /* the member_map key */
	int64_t amount;
	uint32_t queue_height;                        /* the greatest height among the payable `requeuing_blocks` */
	uint32_t min_queue_height;                    /* from balances_transfer */
	const struct block_deltas **requeuing_blocks; /* that move the member to the back of the queue */
	size_t requeuing_count, requeuing_capacity;
};

struct balance_delta {
	struct member_balance *balance;
	int64_t amount; /* 0 if the block requeues the member instead */
};

struct block_deltas {
	struct digest id; /* the tree key */
	uint32_t height;
	enum block_status status;
	struct balance_delta *deltas;
	size_t delta_count;
};

struct balances {
	void *blocks; /* tsearch tree of struct block_deltas */
	uint64_t block_counts[BLOCK_STATUS_COUNT];
	struct member_map members;
	uint64_t revision;
};

const char *block_status_to_string(enum block_status status)
{
	static const char *const names[] = {
		[BLOCK_PENDING] = "pending",   [BLOCK_ACCEPTED] = "accepted", [BLOCK_REJECTED] = "rejected",
		[BLOCK_ORPHANED] = "orphaned", [BLOCK_MATURE] = "mature",
	};

	return names[status];
}

bool block_status_is_payable(enum block_status status)
{
	return status != BLOCK_REJECTED && status != BLOCK_ORPHANED;
}

struct balances *balances_create(void)
{
	return allocate_array(1, sizeof(struct balances));
}

static void free_member_balance(void *item)
{
	struct member_balance *balance = item;

	member_unref(balance->member);
	free(balance->requeuing_blocks);
	free(balance);
}

static void free_block(void *item)
{
	free(((struct block_deltas *)item)->deltas);
	free(item);
}

void balances_free(struct balances *balances)
{
	if (!balances)
		return;
	tdestroy(balances->blocks, free_block);
	member_map_clear(&balances->members, free_member_balance);
	free(balances);
}

static struct member_balance *get_member_balance(struct balances *balances, const char *address,
						 const struct script *script)
{
	struct member_balance *balance = member_map_find(&balances->members, address, script);

	if (!balance) {
		balance = allocate_array(1, sizeof *balance);
		balance->member = member_create(address, script);
		member_map_add(&balances->members, balance);
	}
	return balance;
}

static int compare_block_ids(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct digest));
}

/* The fee and a solo finder's payment have neither work nor a balance. */
static int64_t sum_member_amounts(const struct payment *payments, size_t payment_count)
{
	int64_t reward = 0;

	for (size_t i = 0; i < payment_count; i++)
		if (payments[i].work > 0 || payments[i].balance)
			reward += payments[i].amount;
	return reward;
}

/* A member goes to the back of the queue when it starts to be owed, and when it is paid its balance or a whole reward.
 */
static bool is_requeued(const struct payment *payment, int64_t reward)
{
	if (payment->balance <= 0)
		return payment->carried > 0;
	return payment->amount >= payment->balance || (payment->amount && payment->amount == reward);
}

static void add_deltas(struct balances *balances, struct block_deltas *block, const struct payment *payment,
		       int64_t reward)
{
	int64_t named_carried = payment->carried - payment->plain_carried;
	bool requeued = is_requeued(payment, reward);

	if (payment->plain_carried)
		block->deltas[block->delta_count++] = (struct balance_delta){
			get_member_balance(balances, "", &(struct script){}), payment->plain_carried};
	if (!named_carried && !requeued)
		return;
	struct member_balance *balance = get_member_balance(balances, payment->address, &payment->script);

	if (named_carried)
		block->deltas[block->delta_count++] = (struct balance_delta){balance, named_carried};
	if (requeued) {
		block->deltas[block->delta_count++] = (struct balance_delta){balance, 0};
		RESERVE_ARRAY(balance->requeuing_blocks, balance->requeuing_capacity, balance->requeuing_count + 1);
		balance->requeuing_blocks[balance->requeuing_count++] = block;
	}
}

static struct block_deltas *add_block(struct balances *balances, const struct digest *id, uint32_t height,
				      const struct payment *payments, size_t payment_count)
{
	enum { DELTAS_PER_PAYMENT_MAX = 3 };
	struct block_deltas *block = allocate_array(1, sizeof *block);
	int64_t reward = sum_member_amounts(payments, payment_count);

	*block = (struct block_deltas){.id = *id, .height = height};
	block->deltas = allocate_array(DELTAS_PER_PAYMENT_MAX * payment_count, sizeof *block->deltas);
	for (size_t i = 0; i < payment_count; i++)
		add_deltas(balances, block, &payments[i], reward);
	block->deltas = resize_array(block->deltas, block->delta_count, sizeof *block->deltas);
	check_allocation(tsearch(block, &balances->blocks, compare_block_ids));
	return block;
}

static void raise_queue_height(struct member_balance *balance, const struct block_deltas *block)
{
	if (block_status_is_payable(block->status) && block->height > balance->queue_height)
		balance->queue_height = block->height;
}

/* `sign` is 1 if the block has become payable, and -1 if it no longer is. */
static void apply_deltas(const struct block_deltas *block, int sign)
{
	for (size_t i = 0; i < block->delta_count; i++) {
		struct member_balance *balance = block->deltas[i].balance;

		if (block->deltas[i].amount) {
			balance->amount += sign * block->deltas[i].amount;
		} else if (sign > 0) {
			raise_queue_height(balance, block);
		} else {
			balance->queue_height = balance->min_queue_height;
			for (size_t j = 0; j < balance->requeuing_count; j++)
				raise_queue_height(balance, balance->requeuing_blocks[j]);
		}
	}
}

void balances_record_block(struct balances *balances, const struct digest *id, uint32_t height,
			   enum block_status status, const struct payment *payments, size_t payment_count)
{
	struct block_deltas **found = tfind(id, &balances->blocks, compare_block_ids);

	if (found && status == BLOCK_PENDING)
		return;
	struct block_deltas *block = found ? *found : add_block(balances, id, height, payments, payment_count);
	int sign = block_status_is_payable(status) - (found && block_status_is_payable(block->status));

	if (found)
		balances->block_counts[block->status]--;
	balances->block_counts[status]++;
	block->status = status;
	if (sign && block->delta_count) {
		apply_deltas(block, sign);
		balances->revision++;
	}
}

void balances_transfer(struct balances *balances, const char *from_address, const struct script *from_script,
		       const char *to_address, const struct script *to_script, int64_t amount, uint32_t queue_height)
{
	struct member_balance *receiver = get_member_balance(balances, to_address, to_script);

	get_member_balance(balances, from_address, from_script)->amount -= amount;
	receiver->amount += amount;
	receiver->min_queue_height = MAX(receiver->min_queue_height, queue_height);
	receiver->queue_height = MAX(receiver->queue_height, queue_height);
	balances->revision++;
}

bool balances_has_block(const struct balances *balances, const struct digest *id)
{
	return tfind(id, &balances->blocks, compare_block_ids);
}

uint64_t balances_count_blocks(const struct balances *balances, enum block_status status)
{
	return balances->block_counts[status];
}

uint64_t balances_get_revision(const struct balances *balances)
{
	return balances->revision;
}

struct payee_weight *balances_get_weights(struct balances *balances, size_t *weight_count)
{
	struct payee_weight *weights = resize_array(nullptr, balances->members.count, sizeof *weights);
	void *const *items = member_map_get_items(&balances->members);
	size_t script_count = 0;

	for (size_t i = 0; i < balances->members.count; i++) {
		const struct member_balance *balance = get_item_prefetching(items, i, balances->members.count);
		struct payee_weight weight = make_weight(balance->member);

		weight.balance = balance->amount;
		weight.queue_height = balance->queue_height;
		append_weight(weights, &script_count, &weight);
	}
	*weight_count = 0;
	for (size_t i = 0; i < script_count; i++)
		if (weights[i].balance)
			weights[(*weight_count)++] = weights[i];
	return weights;
}

uint32_t balances_get_queue_height(struct balances *balances, const struct script *script)
{
	void *const *items = member_map_get_items(&balances->members);
	uint32_t queue_height = 0;

	for (size_t i = 0; i < balances->members.count; i++) {
		const struct member_balance *balance = get_item_prefetching(items, i, balances->members.count);

		if (balance->queue_height > queue_height && script_equal(&balance->member->script, script))
			queue_height = balance->queue_height;
	}
	return queue_height;
}
