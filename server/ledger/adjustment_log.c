#include "ledger/adjustment_log.h"

#include "base/memory.h"

static void apply_adjustment(const struct adjustment *adjustment, struct payouts *payouts)
{
	if (adjustment->last_slice)
		window_move_work(payouts_get_window(payouts), &adjustment->from_script, adjustment->to_address,
				 &adjustment->to_script, adjustment->last_slice);
	/* An amount of 0 changes the revision too, and so renews the job. */
	balances_transfer(payouts_get_chain_balances(payouts, adjustment->chain), adjustment->from_address,
			  &adjustment->from_script, adjustment->to_address, &adjustment->to_script,
			  adjustment->is_discarded ? 0 : adjustment->amount, adjustment->queue_height);
}

static void add_adjustment(void *context, const struct adjustment *adjustment)
{
	struct adjustment_log *log = context;

	apply_adjustment(adjustment, log->payouts);

	RESERVE_ARRAY(log->adjustments, log->capacity, log->count + 1);
	log->adjustments[log->count++] = *adjustment;
}

bool adjustment_log_load(struct adjustment_log *log, struct store *store, struct error *error)
{
	return STORE_CALL(store, read_adjustments, add_adjustment, log, error);
}

struct adjustment_write {
	struct ledger_request request;
	struct adjustment_log *log;
	ledger_save_fn *callback;
	size_t count;
	struct adjustment adjustments[];
};

static bool execute_write(struct ledger_request *request, struct store *store, struct error *error)
{
	const struct adjustment_write *write = CONTAINER_OF(request, struct adjustment_write, request);

	return STORE_CALL(store, write_adjustments, write->adjustments, write->count, error);
}

static void complete_write(struct ledger_request *request, const struct error *error)
{
	struct adjustment_write *write = CONTAINER_OF(request, struct adjustment_write, request);

	for (size_t i = 0; !error && i < write->count; i++)
		add_adjustment(write->log, &write->adjustments[i]);
	if (!request->cancelled)
		write->callback(request->context, error);
	free(write);
}

/* A write that fails only in its sync may be stored. The next one has the same numbers, and so replaces it. */
struct ledger_request *adjustment_log_append(struct adjustment_log *log, struct request_queue *queue,
					     const struct adjustment *adjustments, size_t adjustment_count,
					     ledger_save_fn *callback, void *context)
{
	struct adjustment_write *write = allocate_array(1, sizeof *write + adjustment_count * sizeof *adjustments);
	uint64_t number = log->count ? log->adjustments[log->count - 1].number : 0;

	write->request = (struct ledger_request){
		.execute = execute_write, .complete = complete_write, .context = context, .is_write = true};
	write->log = log;
	write->callback = callback;
	write->count = adjustment_count;
	for (size_t i = 0; i < adjustment_count; i++) {
		write->adjustments[i] = adjustments[i];
		write->adjustments[i].number = ++number;
	}
	return request_queue_submit(queue, &write->request);
}
