#include "pool/block_state.h"

bool block_is_in_chain(const struct block_state *state)
{
	return state->chain.status == BLOCK_ACCEPTED || state->chain.status == BLOCK_MATURE;
}

bool block_is_unanswered(const struct block_state *state)
{
	return state->chain.status == BLOCK_PENDING &&
	       (state->chain.delivery == DELIVERY_UNCONFIRMED || state->chain.delivery == DELIVERY_ACCEPTED) &&
	       state->storage.payload != PAYLOAD_NONE;
}

struct block_state block_restore_state(enum block_status status, int confirmations)
{
	return (struct block_state){{status, confirmations,
				     status == BLOCK_PENDING ? DELIVERY_UNCONFIRMED : DELIVERY_STORED, QUERY_NEXT_TICK},
				    {PAYLOAD_NONE, ROW_SAVED}};
}

static bool is_stored(const struct block_state *state)
{
	return state->chain.delivery == DELIVERY_STORED || state->chain.delivery == DELIVERY_ACCEPTED;
}

static bool is_writing(const struct block_state *state)
{
	return state->storage.payload == PAYLOAD_FIRST_WRITE || state->storage.payload == PAYLOAD_REWRITE;
}

static unsigned start_write(struct block_state *state, const struct block_event *event)
{
	enum block_payload payload = state->storage.payload;

	if (!event->is_spool_enabled || (payload != PAYLOAD_IN_MEMORY && payload != PAYLOAD_WRITE_FAILED))
		return 0;
	state->storage.payload = payload == PAYLOAD_IN_MEMORY ? PAYLOAD_FIRST_WRITE : PAYLOAD_REWRITE;
	return BLOCK_ACTION_WRITE_FILE;
}

static unsigned start_save(struct block_state *state)
{
	if (state->storage.row != ROW_DIRTY)
		return 0;
	state->storage.row = ROW_SAVING;
	return BLOCK_ACTION_SAVE_ROW;
}

static unsigned finish_write(struct block_state *state, enum block_payload result)
{
	bool is_first = state->storage.payload == PAYLOAD_FIRST_WRITE;

	if (is_writing(state))
		state->storage.payload = result;
	return is_first ? start_save(state) : 0;
}

static bool can_release_payload(const struct block_state *state)
{
	return !is_writing(state) && state->storage.row == ROW_SAVED;
}

static unsigned release_payload(struct block_state *state)
{
	unsigned actions = state->storage.payload == PAYLOAD_NONE ? 0 : BLOCK_ACTION_FREE_PAYLOAD;

	if (state->storage.payload == PAYLOAD_SPOOLED)
		actions |= state->chain.status == BLOCK_REJECTED ? BLOCK_ACTION_MARK_FILE_REJECTED
								 : BLOCK_ACTION_REMOVE_FILE;
	state->storage.payload = PAYLOAD_NONE;
	return actions;
}

/* The save waits for the first spool write, so that the two do not compete for the disk. */
static unsigned set_status(struct block_state *state, enum block_status status)
{
	if (status == state->chain.status)
		return 0;
	state->chain.status = status;
	state->storage.row = ROW_DIRTY;
	return BLOCK_ACTION_REPORT_STATUS | (state->storage.payload == PAYLOAD_FIRST_WRITE ? 0 : start_save(state));
}

static void set_confirmations(struct block_state *state, int confirmations)
{
	if (confirmations != state->chain.confirmations)
		state->storage.row = ROW_DIRTY;
	state->chain.confirmations = confirmations;
}

static void schedule_query(struct block_state *state, enum block_query query)
{
	if (query > state->chain.query)
		state->chain.query = query;
}

static unsigned start_submission(struct block_state *state)
{
	state->chain.delivery = DELIVERY_UNCONFIRMED;
	return BLOCK_ACTION_SUBMIT;
}

/* A result needs a query to confirm it. A node may accept a block and then park it, and after a restart an auxiliary
 * node rejects a block that it had accepted. */
static void apply_submission_result(struct block_state *state, enum block_event_type type)
{
	if (type == BLOCK_EVENT_ACCEPTED)
		state->chain.delivery = DELIVERY_ACCEPTED;
	else if (type == BLOCK_EVENT_INCONCLUSIVE && !is_stored(state))
		state->chain.delivery = DELIVERY_STORED;
	else if (type == BLOCK_EVENT_REJECTED_LAST && !is_stored(state))
		state->chain.delivery = DELIVERY_REJECTED;
	bool is_due = type == BLOCK_EVENT_ACCEPTED || state->chain.delivery == DELIVERY_REJECTED;

	schedule_query(state, is_due ? QUERY_DUE : QUERY_NEXT_TICK);
}

static unsigned apply_in_chain(struct block_state *state, const struct block_event *event)
{
	set_confirmations(state, event->confirmations);
	if (state->chain.delivery == DELIVERY_REJECTED)
		state->chain.delivery = DELIVERY_UNCONFIRMED;
	return set_status(state, (unsigned)event->confirmations > event->maturity ? BLOCK_MATURE : BLOCK_ACCEPTED);
}

static unsigned apply_not_in_chain(struct block_state *state, const struct block_event *event)
{
	bool has_payload = state->storage.payload != PAYLOAD_NONE;
	bool is_side_chain = event->type == BLOCK_EVENT_SIDE_CHAIN, is_height_taken = event->depth > 0;

	set_confirmations(state, 0);
	/* Once the height is taken, acceptance by a node that has not replied yet would change nothing. */
	if (state->chain.delivery == DELIVERY_REJECTED ||
	    (!is_stored(state) && event->has_reject_reason && is_height_taken))
		return set_status(state, BLOCK_REJECTED);
	bool is_recent = event->seconds_since_submission <= RESUBMIT_SECONDS;
	bool can_win_tie = event->depth == 1 && has_payload && !is_stored(state) && is_recent;
	bool is_lost_by_node = is_stored(state) && !is_side_chain && has_payload;
	bool may_be_validating =
		state->chain.delivery == DELIVERY_ACCEPTED && state->chain.status == BLOCK_PENDING && is_recent;
	bool is_orphaned =
		(is_stored(state) && is_side_chain && !may_be_validating) || (is_height_taken && !can_win_tie);

	if (!is_orphaned || (is_lost_by_node && is_recent))
		schedule_query(state, QUERY_NEXT_TICK);
	return (is_lost_by_node && !is_recent ? start_submission(state) : 0) |
	       (is_orphaned ? set_status(state, BLOCK_ORPHANED) : 0);
}

static unsigned apply_tick(struct block_state *state, const struct block_event *event)
{
	bool is_rejected = state->chain.status == BLOCK_REJECTED, is_mature = state->chain.status == BLOCK_MATURE;
	bool is_orphaned = state->chain.status == BLOCK_ORPHANED;
	bool is_buried = (is_orphaned ? event->depth : state->chain.confirmations) >= BURIED_DEPTH;
	bool is_final =
		is_mature || (is_orphaned && event->depth > event->maturity) ||
		(is_rejected && (event->depth > 0 || event->seconds_since_submission > REJECTED_RETENTION_SECONDS));
	unsigned actions = start_write(state, event);

	if (is_rejected || is_mature)
		state->chain.query = state->chain.query == QUERY_IDLE ? QUERY_IDLE : QUERY_NEXT_TICK;
	else if (state->chain.query != QUERY_IDLE)
		state->chain.query = QUERY_DUE;
	if ((is_buried || is_rejected || is_final) && can_release_payload(state))
		actions |= release_payload(state) | (is_final ? BLOCK_ACTION_STOP_TRACKING : 0);
	return actions;
}

unsigned block_apply_event(struct block_state *state, const struct block_event *event)
{
	switch (event->type) {
	case BLOCK_EVENT_FOUND:
		state->storage.payload = PAYLOAD_IN_MEMORY;
		return start_submission(state) | start_write(state, event);
	case BLOCK_EVENT_LOADED: /* a block with another status is submitted only if a query does not find it */
		state->storage.payload = PAYLOAD_SPOOLED;
		return state->chain.status == BLOCK_PENDING ? start_submission(state) : 0;
	case BLOCK_EVENT_ACCEPTED:
	case BLOCK_EVENT_INCONCLUSIVE:
	case BLOCK_EVENT_REJECTED:
	case BLOCK_EVENT_REJECTED_LAST:
		apply_submission_result(state, event->type);
		break;
	case BLOCK_EVENT_NEW_TIP:
		if (state->chain.status != BLOCK_REJECTED && state->chain.status != BLOCK_MATURE)
			state->chain.query = QUERY_DUE;
		break;
	case BLOCK_EVENT_QUERY_FAILED:
		schedule_query(state, QUERY_NEXT_TICK);
		break;
	case BLOCK_EVENT_QUERY_SENT:
		state->chain.query = QUERY_IDLE;
		break;
	case BLOCK_EVENT_IN_CHAIN:
		return apply_in_chain(state, event);
	case BLOCK_EVENT_SIDE_CHAIN:
	case BLOCK_EVENT_UNKNOWN:
		return apply_not_in_chain(state, event);
	case BLOCK_EVENT_WRITE_SUCCEEDED:
		return finish_write(state, PAYLOAD_SPOOLED);
	case BLOCK_EVENT_WRITE_FAILED:
		return finish_write(state, PAYLOAD_WRITE_FAILED);
	case BLOCK_EVENT_WRITE_TIMED_OUT:
		return finish_write(state, PAYLOAD_REWRITE);
	case BLOCK_EVENT_FLUSH:
		return start_save(state);
	case BLOCK_EVENT_SAVE_SUCCEEDED:
	case BLOCK_EVENT_SAVE_FAILED: /* a row that changed during the save is already ROW_DIRTY */
		if (state->storage.row == ROW_SAVING)
			state->storage.row = event->type == BLOCK_EVENT_SAVE_SUCCEEDED ? ROW_SAVED : ROW_DIRTY;
		break;
	case BLOCK_EVENT_TICK:
		return apply_tick(state, event);
	}
	return 0;
}
