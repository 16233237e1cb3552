#include "ledger/request_queue.h"

#include "base/background.h"
#include "base/clock.h"
#include "base/memory.h"

void request_queue_start(struct request_queue *queue, struct event_base *base)
{
	if (!queue->background)
		queue->background = background_create(base);
}

void request_queue_stop(struct request_queue *queue)
{
	struct background *background = queue->background;

	/* background_free joins the thread before it runs any completion, so a request from one can use the store. */
	queue->background = nullptr;
	background_free(background);
}

/* One sync serves consecutive writes, such as the confirmations of many blocks. */
static bool finish_write(struct request_queue *queue, struct error *error)
{
	return queue->pending_write_count > 1 ? STORE_CALL(queue->store, check, error)
					      : STORE_CALL(queue->store, sync, error);
}

static void execute_request(void *context)
{
	struct ledger_request *request = context;
	struct request_queue *queue = request->queue;
	struct error *error = &request->error;

	queue->start_time = get_monotonic_time();
	if (request->cancelled && !request->is_write)
		error_set(error, "the request was cancelled");
	else if (request->execute(request, queue->store, error) && (!request->is_write || finish_write(queue, error)))
		request->succeeded = true;
	else
		error_set(error, "cannot %s %s: %s", request->is_write ? "write" : "read", queue->location,
			  error->text);
	queue->pending_write_count -= request->is_write;
	queue->start_time = 0;
}

static void complete_request(void *context)
{
	struct ledger_request *request = context;

	request->complete(request, request->succeeded ? nullptr : &request->error);
}

struct ledger_request *request_queue_submit(struct request_queue *queue, struct ledger_request *request)
{
	request->queue = queue;
	queue->pending_write_count += request->is_write;
	if (queue->background) {
		background_run(queue->background, execute_request, complete_request, request);
		return request;
	}
	execute_request(request);
	complete_request(request);
	return nullptr;
}

/* Blocks */

static struct ledger_block copy_block(const struct ledger_block *block)
{
	struct ledger_block copy = *block;

	copy.chain = check_allocation(strdup(block->chain));
	copy.worker = check_allocation(strdup(block->worker));
	copy.reason = check_allocation(strdup(block->reason ? block->reason : ""));
	return copy;
}

static void free_block_strings(const struct ledger_block *block)
{
	free((char *)block->chain);
	free((char *)block->worker);
	free((char *)block->reason);
}

static void append_block(void *context, const struct ledger_block *block)
{
	struct block_array *array = context;

	RESERVE_ARRAY(array->blocks, array->capacity, array->count + 1);
	array->blocks[array->count++] = (struct listed_block){.block = copy_block(block)};
}

bool block_array_read(struct block_array *array, struct store *store, bool unsettled_only, size_t limit,
		      struct error *error)
{
	return STORE_CALL(store, read_blocks, unsettled_only, limit, append_block, array, error);
}

void block_array_clear(struct block_array *array)
{
	for (size_t i = 0; i < array->count; i++)
		free_block_strings(&array->blocks[i].block);
	free(array->blocks);
	*array = (struct block_array){};
}

struct payment_array {
	struct payment *payments;
	size_t count, capacity;
};

static void append_payment(void *context, const struct payment *payment)
{
	struct payment_array *array = context;

	RESERVE_ARRAY(array->payments, array->capacity, array->count + 1);
	array->payments[array->count++] = *payment;
}

bool load_balances(struct payouts *payouts, struct store *store, struct error *error)
{
	struct block_array blocks = {};
	struct payment_array array = {};
	bool ok = block_array_read(&blocks, store, false, SIZE_MAX, error);

	for (size_t i = 0; ok && i < blocks.count; i++) {
		const struct ledger_block *block = &blocks.blocks[i].block;

		array.count = 0;
		ok = STORE_CALL(store, read_payments, &block->id, nullptr, append_payment, &array, error);
		balances_record_block(payouts_get_chain_balances(payouts, block->chain), &block->id, block->height,
				      block->status, array.payments, array.count);
	}
	free(array.payments);
	block_array_clear(&blocks);
	return ok;
}

struct block_write {
	struct ledger_request request;
	ledger_save_fn *callback;
	struct ledger_block block;
	size_t payment_count;
	struct payment payments[];
};

static bool execute_block_write(struct ledger_request *request, struct store *store, struct error *error)
{
	const struct block_write *write = CONTAINER_OF(request, struct block_write, request);

	return STORE_CALL(store, write_block, &write->block, write->payments, write->payment_count, error);
}

static void complete_block_write(struct ledger_request *request, const struct error *error)
{
	struct block_write *write = CONTAINER_OF(request, struct block_write, request);

	if (!request->cancelled)
		write->callback(request->context, error);
	free_block_strings(&write->block);
	free(write);
}

struct ledger_request *submit_block_write(struct request_queue *queue, const struct ledger_block *block,
					  const struct payment *payments, size_t payment_count,
					  ledger_save_fn *callback, void *context)
{
	struct block_write *write = allocate_array(1, sizeof *write + payment_count * sizeof *payments);

	write->request = (struct ledger_request){
		.execute = execute_block_write, .complete = complete_block_write, .context = context, .is_write = true};
	write->callback = callback;
	write->block = copy_block(block);
	write->payment_count = payment_count;
	if (payment_count)
		memcpy(write->payments, payments, payment_count * sizeof *payments);
	return request_queue_submit(queue, &write->request);
}

struct blocks_query {
	struct ledger_request request;
	ledger_blocks_fn *callback;
	struct block_filter filter;
	struct block_array result;
	uint64_t match_count;
};

static void append_listed_block(void *context, const struct listed_block *listed)
{
	struct block_array *array = context;

	append_block(array, &listed->block);
	array->blocks[array->count - 1].paid = listed->paid;
	array->blocks[array->count - 1].effort = listed->effort;
}

static bool execute_blocks_query(struct ledger_request *request, struct store *store, struct error *error)
{
	struct blocks_query *query = CONTAINER_OF(request, struct blocks_query, request);

	return STORE_CALL(store, read_block_page, &query->filter, &query->match_count, append_listed_block,
			  &query->result, error);
}

static void complete_blocks_query(struct ledger_request *request, const struct error *error)
{
	struct blocks_query *query = CONTAINER_OF(request, struct blocks_query, request);

	if (!request->cancelled)
		query->callback(request->context, query->result.blocks, error ? 0 : query->result.count,
				query->match_count, error);
	block_array_clear(&query->result);
	free(query);
}

struct ledger_request *submit_blocks_query(struct request_queue *queue, const struct block_filter *filter,
					   ledger_blocks_fn *callback, void *context)
{
	struct blocks_query *query = allocate_array(1, sizeof *query);

	*query = (struct blocks_query){
		.request = {.execute = execute_blocks_query, .complete = complete_blocks_query, .context = context},
		.callback = callback,
		.filter = *filter,
	};
	return request_queue_submit(queue, &query->request);
}

struct totals_query {
	struct ledger_request request;
	ledger_totals_fn *callback;
	struct block_filter filter;
	size_t chain_count;
	struct chain_totals chains[];
};

static bool execute_totals_query(struct ledger_request *request, struct store *store, struct error *error)
{
	struct totals_query *query = CONTAINER_OF(request, struct totals_query, request);

	return STORE_CALL(store, read_chain_totals, &query->filter, query->chains, query->chain_count, error);
}

static void complete_totals_query(struct ledger_request *request, const struct error *error)
{
	struct totals_query *query = CONTAINER_OF(request, struct totals_query, request);

	if (!request->cancelled)
		query->callback(request->context, query->chains, query->chain_count, error);
	free(query);
}

struct ledger_request *submit_totals_query(struct request_queue *queue, const struct block_filter *filter,
					   const struct chain_totals *chains, size_t chain_count,
					   ledger_totals_fn *callback, void *context)
{
	struct totals_query *query = allocate_array(1, sizeof *query + chain_count * sizeof *chains);

	query->request = (struct ledger_request){
		.execute = execute_totals_query, .complete = complete_totals_query, .context = context};
	query->callback = callback;
	query->filter = *filter;
	query->chain_count = chain_count;
	memcpy(query->chains, chains, chain_count * sizeof *chains);
	return request_queue_submit(queue, &query->request);
}

/* History */

struct history_query {
	struct ledger_request request;
	ledger_history_fn *callback;
	char *address;        /* empty for the pool */
	struct script script; /* empty to match `address` as text */
	struct history history;
};

static bool execute_history_query(struct ledger_request *request, struct store *store, struct error *error)
{
	struct history_query *query = CONTAINER_OF(request, struct history_query, request);

	return STORE_CALL(store, read_history, &query->history, query->address,
			  query->script.size ? &query->script : nullptr, error);
}

static void complete_history_query(struct ledger_request *request, const struct error *error)
{
	struct history_query *query = CONTAINER_OF(request, struct history_query, request);

	if (!request->cancelled)
		query->callback(request->context, &query->history, error);
	free(query->address);
	free(query);
}

struct ledger_request *submit_history_query(struct request_queue *queue, const struct history *empty_history,
					    const char *address, const struct script *script,
					    ledger_history_fn *callback, void *context)
{
	struct history_query *query = allocate_array(1, sizeof *query);

	*query = (struct history_query){
		.request = {.execute = execute_history_query, .complete = complete_history_query, .context = context},
		.callback = callback,
		.address = check_allocation(strdup(address ? address : "")),
		.script = script ? *script : (struct script){},
		.history = *empty_history,
	};
	return request_queue_submit(queue, &query->request);
}
