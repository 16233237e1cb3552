#include "tests/unit/support/check.h"

#include "base/memory.h"
#include "pool/block_state.h"

enum { MATURITY = 20, RELEASE_FILE = BLOCK_ACTION_REMOVE_FILE | BLOCK_ACTION_MARK_FILE_REJECTED };

static bool is_writing(enum block_payload payload)
{
	return payload == PAYLOAD_FIRST_WRITE || payload == PAYLOAD_REWRITE;
}

static bool is_query_result(enum block_event_type type)
{
	return type == BLOCK_EVENT_IN_CHAIN || type == BLOCK_EVENT_SIDE_CHAIN || type == BLOCK_EVENT_UNKNOWN;
}

/* Returns whether no node can need the payload again. */
static bool is_settled(const struct block_state *state, int64_t depth)
{
	return state->chain.status == BLOCK_REJECTED || state->chain.status == BLOCK_MATURE ||
	       (state->chain.status == BLOCK_ORPHANED ? depth : state->chain.confirmations) >= BURIED_DEPTH;
}

/* Applies `event` to `state`, checks the invariants that hold for every transition, and returns the actions. */
static unsigned apply_and_check(struct block_state *state, const struct block_event *event)
{
	const struct block_state old = *state;
	const unsigned actions = block_apply_event(state, event);
	const bool has_new_status = state->chain.status != old.chain.status;

	if (actions & (RELEASE_FILE | BLOCK_ACTION_FREE_PAYLOAD | BLOCK_ACTION_STOP_TRACKING)) {
		assert_int_equal(old.storage.row, ROW_SAVED);
		assert_false(is_writing(old.storage.payload));
		assert_int_equal(state->storage.payload, PAYLOAD_NONE);
		assert_true(event->type == BLOCK_EVENT_TICK && is_settled(&old, event->depth));
	}
	if (actions & RELEASE_FILE)
		assert_int_equal(actions & RELEASE_FILE, old.chain.status == BLOCK_REJECTED
								 ? BLOCK_ACTION_MARK_FILE_REJECTED
								 : BLOCK_ACTION_REMOVE_FILE);
	if (actions & BLOCK_ACTION_STOP_TRACKING)
		assert_true(old.chain.status != BLOCK_PENDING && old.chain.status != BLOCK_ACCEPTED);
	if (actions & (BLOCK_ACTION_SUBMIT | BLOCK_ACTION_WRITE_FILE))
		assert_int_not_equal(state->storage.payload, PAYLOAD_NONE);
	assert_int_equal(!!(actions & BLOCK_ACTION_FREE_PAYLOAD),
			 old.storage.payload != PAYLOAD_NONE && state->storage.payload == PAYLOAD_NONE);

	assert_int_equal(!!(actions & BLOCK_ACTION_REPORT_STATUS), has_new_status);
	if (has_new_status) {
		assert_int_not_equal(state->chain.status, BLOCK_PENDING);
		assert_true(is_query_result(event->type));
	}
	if (has_new_status || state->chain.confirmations != old.chain.confirmations)
		assert_int_equal(state->storage.row, actions & BLOCK_ACTION_SAVE_ROW ? ROW_SAVING : ROW_DIRTY);
	if (state->storage.row == ROW_SAVED && old.storage.row != ROW_SAVED)
		assert_true(old.storage.row == ROW_SAVING && event->type == BLOCK_EVENT_SAVE_SUCCEEDED);

	if (has_new_status && old.storage.payload != PAYLOAD_FIRST_WRITE)
		assert_true(actions & BLOCK_ACTION_SAVE_ROW);
	if (is_query_result(event->type) && event->type != BLOCK_EVENT_IN_CHAIN && event->depth > 1)
		assert_true(state->chain.status == BLOCK_ORPHANED || state->chain.status == BLOCK_REJECTED);
	if (event->type == BLOCK_EVENT_QUERY_FAILED)
		assert_true(!actions && state->chain.query != QUERY_IDLE);
	if (event->type == BLOCK_EVENT_NEW_TIP && old.chain.status != BLOCK_REJECTED &&
	    old.chain.status != BLOCK_MATURE)
		assert_int_equal(state->chain.query, QUERY_DUE);
	if (event->type == BLOCK_EVENT_WRITE_TIMED_OUT && is_writing(old.storage.payload))
		assert_int_equal(state->storage.payload, PAYLOAD_REWRITE);

	if (event->type == BLOCK_EVENT_FOUND)
		assert_true(actions & BLOCK_ACTION_SUBMIT);
	if (event->type == BLOCK_EVENT_IN_CHAIN)
		assert_true(block_is_in_chain(state));
	if (event->type == BLOCK_EVENT_TICK && event->is_spool_enabled && old.storage.payload == PAYLOAD_WRITE_FAILED)
		assert_int_equal(actions, BLOCK_ACTION_WRITE_FILE);
	if (event->type == BLOCK_EVENT_FLUSH && old.storage.row == ROW_DIRTY)
		assert_int_equal(actions, BLOCK_ACTION_SAVE_ROW);
	return actions;
}

/* Removes and returns the lowest digit, in base `radix`, of a mixed-radix number. */
static unsigned pop_digit(unsigned *number, size_t radix)
{
	unsigned digit = (unsigned)(*number % radix);

	*number = (unsigned)(*number / radix);
	return digit;
}

/* The two decoders enumerate every combination of member values. They return false for an `index` past the last. */
static bool decode_state(struct block_state *state, unsigned index)
{
	state->chain.status = pop_digit(&index, BLOCK_MATURE + 1);
	state->chain.confirmations = BURIED_DEPTH - (int)pop_digit(&index, 2);
	state->chain.delivery = pop_digit(&index, DELIVERY_REJECTED + 1);
	state->chain.query = pop_digit(&index, QUERY_DUE + 1);
	state->storage.payload = pop_digit(&index, PAYLOAD_SPOOLED + 1);
	state->storage.row = pop_digit(&index, ROW_SAVED + 1);
	return index == 0;
}

static bool decode_event(struct block_event *event, unsigned index)
{
	static const int depths[] = {0, 1, BURIED_DEPTH - 1, BURIED_DEPTH, MATURITY + 1};
	static const double seconds[] = {0, RESUBMIT_SECONDS + 1, REJECTED_RETENTION_SECONDS + 1};

	event->type = pop_digit(&index, BLOCK_EVENT_TICK + 1);
	event->depth = depths[pop_digit(&index, COUNT_OF(depths))];
	event->confirmations = event->depth ? (int)event->depth : 1;
	event->maturity = MATURITY;
	event->seconds_since_submission = seconds[pop_digit(&index, COUNT_OF(seconds))];
	event->has_reject_reason = pop_digit(&index, 2);
	event->is_spool_enabled = pop_digit(&index, 2);
	return index == 0;
}

TEST(every_state_and_event_pair_keeps_the_invariants)
{
	struct block_state initial;
	struct block_event event;
	unsigned all_actions = 0;

	for (unsigned state_index = 0; decode_state(&initial, state_index); state_index++) {
		for (unsigned event_index = 0; decode_event(&event, event_index); event_index++) {
			struct block_state block = initial;

			all_actions |= apply_and_check(&block, &event);
		}
	}
	assert_int_equal(all_actions, 2 * BLOCK_ACTION_STOP_TRACKING - 1);
}

TEST(query_results_give_the_documented_status)
{
	static const struct {
		enum block_delivery delivery;
		enum block_payload payload;
		struct block_event event;
		enum block_status expected_status;
		bool expects_submission;
	} cases[] = {
		{DELIVERY_REJECTED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_IN_CHAIN, .confirmations = MATURITY},
		 BLOCK_ACCEPTED,
		 false},
		{DELIVERY_STORED,
		 PAYLOAD_NONE,
		 {BLOCK_EVENT_IN_CHAIN, .confirmations = MATURITY + 1},
		 BLOCK_MATURE,
		 false},
		{DELIVERY_ACCEPTED, PAYLOAD_SPOOLED, {BLOCK_EVENT_SIDE_CHAIN, .depth = 0}, BLOCK_PENDING, false},
		{DELIVERY_ACCEPTED, PAYLOAD_SPOOLED, {BLOCK_EVENT_SIDE_CHAIN, .depth = 1}, BLOCK_ORPHANED, false},
		{DELIVERY_ACCEPTED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_SIDE_CHAIN, .seconds_since_submission = RESUBMIT_SECONDS + 1},
		 BLOCK_ORPHANED,
		 false},
		{DELIVERY_REJECTED, PAYLOAD_SPOOLED, {BLOCK_EVENT_UNKNOWN, .depth = 0}, BLOCK_REJECTED, false},
		{DELIVERY_UNCONFIRMED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_UNKNOWN, .has_reject_reason = true},
		 BLOCK_PENDING,
		 false},
		{DELIVERY_UNCONFIRMED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_UNKNOWN, .depth = 1, .has_reject_reason = true},
		 BLOCK_REJECTED,
		 false},
		{DELIVERY_STORED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_SIDE_CHAIN, .depth = 1, .has_reject_reason = true},
		 BLOCK_ORPHANED,
		 false},
		{DELIVERY_UNCONFIRMED, PAYLOAD_SPOOLED, {BLOCK_EVENT_SIDE_CHAIN, .depth = 1}, BLOCK_PENDING, false},
		{DELIVERY_UNCONFIRMED, PAYLOAD_SPOOLED, {BLOCK_EVENT_SIDE_CHAIN, .depth = 2}, BLOCK_ORPHANED, false},
		{DELIVERY_UNCONFIRMED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_UNKNOWN, .depth = 1, .seconds_since_submission = RESUBMIT_SECONDS + 1},
		 BLOCK_ORPHANED,
		 false},
		{DELIVERY_STORED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_UNKNOWN, .depth = 1, .seconds_since_submission = RESUBMIT_SECONDS + 1},
		 BLOCK_ORPHANED,
		 true},
		{DELIVERY_UNCONFIRMED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_UNKNOWN, .depth = MATURITY + 1},
		 BLOCK_ORPHANED,
		 false},
		{DELIVERY_UNCONFIRMED, PAYLOAD_NONE, {BLOCK_EVENT_UNKNOWN, .depth = 0}, BLOCK_PENDING, false},
		{DELIVERY_UNCONFIRMED, PAYLOAD_NONE, {BLOCK_EVENT_UNKNOWN, .depth = 1}, BLOCK_ORPHANED, false},
		{DELIVERY_STORED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_UNKNOWN, .seconds_since_submission = RESUBMIT_SECONDS},
		 BLOCK_PENDING,
		 false},
		{DELIVERY_STORED,
		 PAYLOAD_SPOOLED,
		 {BLOCK_EVENT_UNKNOWN, .seconds_since_submission = RESUBMIT_SECONDS + 1},
		 BLOCK_PENDING,
		 true},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct block_state block = {.chain.delivery = cases[i].delivery, .storage.payload = cases[i].payload};
		struct block_event event = cases[i].event;

		event.maturity = MATURITY;
		unsigned actions = apply_and_check(&block, &event);

		assert_int_equal(block.chain.status, cases[i].expected_status);
		assert_int_equal(!!(actions & BLOCK_ACTION_SUBMIT), cases[i].expects_submission);
		if (block.chain.status == BLOCK_PENDING && !cases[i].expects_submission)
			assert_int_equal(block.chain.query, QUERY_NEXT_TICK);
	}
}

TEST(rejection_counts_only_if_no_node_stored_the_block)
{
	static const struct {
		enum block_event_type results[2];
		enum block_delivery expected_delivery;
		enum block_query expected_query;
	} cases[] = {
		{{BLOCK_EVENT_ACCEPTED, BLOCK_EVENT_REJECTED_LAST}, DELIVERY_ACCEPTED, QUERY_DUE},
		{{BLOCK_EVENT_INCONCLUSIVE, BLOCK_EVENT_REJECTED_LAST}, DELIVERY_STORED, QUERY_NEXT_TICK},
		{{BLOCK_EVENT_REJECTED, BLOCK_EVENT_ACCEPTED}, DELIVERY_ACCEPTED, QUERY_DUE},
		{{BLOCK_EVENT_REJECTED, BLOCK_EVENT_REJECTED}, DELIVERY_UNCONFIRMED, QUERY_NEXT_TICK},
		{{BLOCK_EVENT_REJECTED, BLOCK_EVENT_REJECTED_LAST}, DELIVERY_REJECTED, QUERY_DUE},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct block_state block = {};

		apply_and_check(&block, &(struct block_event){.type = BLOCK_EVENT_FOUND});
		for (size_t node = 0; node < COUNT_OF(cases[i].results); node++)
			apply_and_check(&block, &(struct block_event){.type = cases[i].results[node]});
		assert_int_equal(block.chain.delivery, cases[i].expected_delivery);
		assert_int_equal(block.chain.query, cases[i].expected_query);
	}
}

/* A block, and a model of the nodes, spool and ledger that its actions affect. */
struct block_simulation {
	struct block_state state;
	int depth;
	bool is_spool_enabled, is_tracked, has_payload, has_file;
	bool is_write_pending, is_save_pending, is_query_pending, has_row;
	unsigned pending_result_count;
	struct block_state saving,
		saved; /* the state at the start of the pending save, and of the last successful one */
};

static void simulate_event(struct block_simulation *model, enum block_event_type type)
{
	unsigned actions =
		apply_and_check(&model->state, &(struct block_event){type, model->depth, model->depth, MATURITY,
								     (double)get_random_below(2 * RESUBMIT_SECONDS),
								     .has_reject_reason = get_random_below(16) == 0,
								     .is_spool_enabled = model->is_spool_enabled});

	if (actions & BLOCK_ACTION_SUBMIT) {
		assert_true(model->has_payload);
		model->pending_result_count = 2;
	}
	if (actions & BLOCK_ACTION_WRITE_FILE) {
		assert_true(model->has_payload && !model->is_write_pending);
		model->is_write_pending = true;
	}
	if (actions & BLOCK_ACTION_SAVE_ROW) {
		model->is_save_pending = true;
		model->saving = model->state;
	}
	if (actions & (RELEASE_FILE | BLOCK_ACTION_FREE_PAYLOAD | BLOCK_ACTION_STOP_TRACKING)) {
		assert_true(model->has_row && !model->is_write_pending);
		assert_int_equal(model->saved.chain.status, model->state.chain.status);
		assert_true(is_settled(&model->saved, model->depth));
	}
	if (actions & RELEASE_FILE) {
		assert_true(model->has_file);
		model->has_file = false;
	}
	if (actions & BLOCK_ACTION_FREE_PAYLOAD) {
		model->has_payload = false;
		model->pending_result_count = 0;
	}
	if (actions & BLOCK_ACTION_STOP_TRACKING && !model->is_query_pending)
		model->is_tracked = false;
}

/* A crash loses everything but the file and the row. The tracker does not read mature or rejected rows. */
static void simulate_restart(struct block_simulation *model)
{
	enum block_status status = model->saved.chain.status;
	bool is_row_read = model->has_row && status != BLOCK_MATURE && status != BLOCK_REJECTED;

	model->is_write_pending = model->is_save_pending = model->is_query_pending = false;
	model->pending_result_count = 0;
	model->has_payload = model->has_file;
	model->is_tracked = is_row_read || model->has_file;
	model->state =
		is_row_read ? block_restore_state(status, model->saved.chain.confirmations) : (struct block_state){};
	if (!model->has_file)
		return;
	simulate_event(model, BLOCK_EVENT_LOADED);
	assert_true(model->pending_result_count || model->state.chain.query != QUERY_IDLE);
}

static void simulate_submission_result(struct block_simulation *model)
{
	bool is_last = --model->pending_result_count == 0;
	const enum block_event_type results[] = {BLOCK_EVENT_ACCEPTED, BLOCK_EVENT_INCONCLUSIVE,
						 is_last ? BLOCK_EVENT_REJECTED_LAST : BLOCK_EVENT_REJECTED};

	simulate_event(model, results[get_random_below(COUNT_OF(results))]);
}

/* Completes one pending operation or advances time. `has_faults` allows failures, reorganizations and crashes. */
static void simulate_step(struct block_simulation *model, bool has_faults)
{
	enum { STEP_SUBMISSION, STEP_WRITE, STEP_SAVE, STEP_QUERY, STEP_TICK, STEP_NEW_TIP, STEP_COUNT };
	uint64_t step = get_random_below(STEP_COUNT);
	bool fails = has_faults && get_random_below(3) == 0;

	if (step == STEP_SUBMISSION && model->pending_result_count) {
		simulate_submission_result(model);
	} else if (step == STEP_WRITE && model->is_write_pending && fails && get_random_below(2)) {
		simulate_event(model, BLOCK_EVENT_WRITE_TIMED_OUT);
	} else if (step == STEP_WRITE && model->is_write_pending) {
		model->is_write_pending = false;
		model->has_file = !fails;
		simulate_event(model, fails ? BLOCK_EVENT_WRITE_FAILED : BLOCK_EVENT_WRITE_SUCCEEDED);
	} else if (step == STEP_SAVE && model->is_save_pending) {
		model->is_save_pending = false;
		model->has_row |= !fails;
		model->saved = fails ? model->saved : model->saving;
		simulate_event(model, fails ? BLOCK_EVENT_SAVE_FAILED : BLOCK_EVENT_SAVE_SUCCEEDED);
	} else if (step == STEP_QUERY && model->is_query_pending) {
		model->is_query_pending = false;
		simulate_event(model, !fails && model->depth         ? BLOCK_EVENT_IN_CHAIN
				      : fails && get_random_below(2) ? BLOCK_EVENT_QUERY_FAILED
				      : get_random_below(2)          ? BLOCK_EVENT_SIDE_CHAIN
								     : BLOCK_EVENT_UNKNOWN);
	} else if (step == STEP_QUERY && model->state.chain.query == QUERY_DUE) {
		model->is_query_pending = true;
		simulate_event(model, BLOCK_EVENT_QUERY_SENT);
	} else if (step == STEP_TICK) {
		simulate_event(model, BLOCK_EVENT_FLUSH);
		simulate_event(model, BLOCK_EVENT_TICK);
	} else if (step == STEP_NEW_TIP) {
		model->depth += fails && model->depth ? -1 : 1;
		simulate_event(model, BLOCK_EVENT_NEW_TIP);
		if (fails && get_random_below(8) == 0)
			simulate_restart(model);
	}
}

TEST(random_event_sequences_keep_the_file_until_a_final_status_is_saved)
{
	enum { SEQUENCE_COUNT = 5000, FAULTY_STEPS_MAX = 400, STEPS_MAX = 5000 };
	unsigned final_status_counts[BLOCK_MATURE + 1] = {};

	for (int sequence = 0; sequence < SEQUENCE_COUNT; sequence++) {
		struct block_simulation model = {
			.is_spool_enabled = get_random_below(8) != 0, .is_tracked = true, .has_payload = true};
		uint64_t faulty_step_count = get_random_below(FAULTY_STEPS_MAX);
		bool was_stored = false;

		simulate_event(&model, BLOCK_EVENT_FOUND);
		for (uint64_t step = 0; model.is_tracked; step++) {
			assert_true(step < STEPS_MAX); /* once the faults stop, every block reaches a final status */
			simulate_step(&model, step < faulty_step_count);
			was_stored |= model.has_file || model.has_row;
		}
		if (!was_stored) /* a crash preceded the first write */
			continue;
		assert_true(model.has_row && !model.has_file);
		final_status_counts[model.saved.chain.status]++;
	}
	assert_int_equal(final_status_counts[BLOCK_PENDING] + final_status_counts[BLOCK_ACCEPTED], 0);
	assert_true(final_status_counts[BLOCK_REJECTED] && final_status_counts[BLOCK_ORPHANED] &&
		    final_status_counts[BLOCK_MATURE]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_state_and_event_pair_keeps_the_invariants),
		cmocka_unit_test(query_results_give_the_documented_status),
		cmocka_unit_test(rejection_counts_only_if_no_node_stored_the_block),
		cmocka_unit_test(random_event_sequences_keep_the_file_until_a_final_status_is_saved),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
