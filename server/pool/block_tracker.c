#include "pool/block_tracker.h"

#include <stdio.h>
#include <sys/queue.h>

#include "base/amount.h"
#include "base/descriptor_reserve.h"
#include "base/log.h"
#include "base/timer.h"
#include "pool/block_state.h"

enum { RECOVERED_BLOCKS_MAX = 10000, FIRST_WRITE_TIMEOUT_SECONDS = 1, SPOOL_DESCRIPTOR_COUNT = 2 };
constexpr double TIP_VERIFICATION_TIMEOUT_SECONDS = 0.25;

struct tracked_block {
	TAILQ_ENTRY(tracked_block) link;
	struct tracked_chain *chain;
	struct block_state state;

	struct found_block found; /* a spool thread reads it during a write */
	int64_t reward;
	double mature_time; /* 0 until it is known */
	char name[160];
	bool is_recovered;  /* found by an earlier run */
	bool has_balances;  /* a payment has a carried amount */
	bool is_unverified; /* chain_is_verifying_tip waits for its query */

	struct submission *submission;
	double submitted_at; /* monotonic seconds */
	char reject_reason[256];
	struct rpc_call *precious_call; /* to the node that is queried */

	struct event *write_timer;
	bool is_being_written, has_logged_write_error;
	struct ledger_request *save_request;
	bool is_status_known_to_ledger, has_stored_payments;
};

/* The payload of a file with damaged metadata. It is submitted, but cannot be tracked. */
struct untracked_block {
	SLIST_ENTRY(untracked_block) link;
	char *params;
	struct submission *submission;
};

struct tracked_chain {
	struct block_tracker *tracker;
	struct chain_params params;
	TAILQ_HEAD(, tracked_block) blocks;
	size_t accepted_count; /* without recovered blocks */

	struct rpc *node;
	struct digest tip;
	uint32_t tip_height;
	bool is_verifying_tip; /* a block is_unverified */
	struct event *verification_timer;
	struct rpc_call *query;
	struct tracked_block *queried_block;
	struct block_event mature_event; /* of queried_block, while its mature_time is requested */
	struct log_limit query_log_limit;
};

struct block_tracker {
	struct event_base *base;
	struct ledger *ledger;
	const struct event_handler *event_handler;
	struct block_tracker_hooks hooks;
	struct tracked_chain chains[1 + AUXILIARY_MAX];
	size_t chain_count;
	unsigned quota;

	const char *spool_directory;
	struct block_spool *spool; /* NULL if it is disabled, and once the tracker has stopped */
	SLIST_HEAD(, untracked_block) untracked_blocks;
	size_t first_write_count; /* blocks in PAYLOAD_FIRST_WRITE */
	struct log_limit save_log_limit;
};

#define EACH_CHAIN(chain, tracker)                                      \
	for (typeof (&(tracker)->chains[0])(chain) = (tracker)->chains; \
	     (chain) < (tracker)->chains + (tracker)->chain_count; (chain)++)

/* Applies `event` to `block`, performs the actions except BLOCK_ACTION_STOP_TRACKING, and returns all of them. The
 * state is updated first, because an action that completes synchronously dispatches another event. */
static unsigned dispatch_event(struct tracked_block *block, struct block_event event);

static unsigned dispatch_event_type(struct tracked_block *block, enum block_event_type type)
{
	return dispatch_event(block, (struct block_event){.type = type});
}

static void query_next_block(struct tracked_chain *chain);

/* Stops waiting for the queries of the blocks at heights `min_height` to `max_height`. */
static void mark_verified(struct tracked_chain *chain, uint32_t min_height, uint32_t max_height)
{
	const struct block_tracker_hooks *hooks = &chain->tracker->hooks;
	struct tracked_block *block;
	bool is_waiting = false;

	TAILQ_FOREACH (block, &chain->blocks, link) {
		block->is_unverified &= block->found.height < min_height || block->found.height > max_height;
		is_waiting |= block->is_unverified;
	}
	if (is_waiting || !chain->is_verifying_tip)
		return;
	chain->is_verifying_tip = false;
	event_del(chain->verification_timer);
	if (hooks->handle_tip_verified)
		hooks->handle_tip_verified(hooks->context);
}

static TIMER_CALLBACK(handle_verification_timeout, chain)
{
	mark_verified(chain, 0, UINT32_MAX);
}

static struct block_event parse_query_reply(const struct rpc_reply *reply)
{
	const json_t *value = json_object_get(reply->result, "confirmations");
	json_int_t confirmations = json_integer_value(value);

	if (confirmations > 0)
		return (struct block_event){BLOCK_EVENT_IN_CHAIN,
					    .confirmations =
						    (int)(confirmations < INT32_MAX ? confirmations : INT32_MAX)};
	return (struct block_event){.type = json_is_integer(value)        ? BLOCK_EVENT_SIDE_CHAIN
					    : rpc_is_block_unknown(reply) ? BLOCK_EVENT_UNKNOWN
									  : BLOCK_EVENT_QUERY_FAILED};
}

static void apply_query_result(struct tracked_chain *chain, struct block_event event, const struct rpc_reply *reply)
{
	struct tracked_block *block = chain->queried_block;
	bool is_outdated = block->state.chain.query == QUERY_DUE; /* the tip has changed since the request */
	bool was_in_chain = block_is_in_chain(&block->state);

	chain->queried_block = nullptr;
	if (is_outdated && event.type != BLOCK_EVENT_IN_CHAIN) /* it does not match the tip's height */
		event.type = BLOCK_EVENT_QUERY_FAILED;
	else if (event.type == BLOCK_EVENT_QUERY_FAILED && reply->outcome == RPC_ERROR)
		log_warning_limited(&chain->query_log_limit, "the status of %s is unchanged, because %s", block->name,
				    reply->error.text);
	if (dispatch_event(block, event) & BLOCK_ACTION_SUBMIT)
		log_warning("the node does not have %s, so it is being sent again", block->name);
	if (!is_outdated) { /* the blocks below one that is still in the chain are unaffected too */
		bool is_unaffected = was_in_chain && event.type == BLOCK_EVENT_IN_CHAIN;

		block->is_unverified = false;
		mark_verified(chain, 0, is_unaffected ? block->found.height - 1 : 0);
	}
	if (rpc_has_answer(reply)) /* otherwise the next tick continues */
		query_next_block(chain);
}

/* The pool may have been stopped since, so the present time is used only if the node does not give the header. */
static void handle_maturing_header(void *context, struct rpc_reply *reply)
{
	struct tracked_chain *chain = context;
	double time = json_number_value(json_object_get(reply->result, "time"));

	chain->queried_block->mature_time = time > 0 ? time : get_wall_time();
	apply_query_result(chain, chain->mature_event, reply);
}

static void handle_maturing_hash(void *context, struct rpc_reply *reply)
{
	struct tracked_chain *chain = context;

	if (json_is_string(reply->result))
		rpc_call(chain->node, &chain->query,
			 &(struct rpc_request){"getblockheader", json_pack("[Ob]", reply->result, true),
					       .done = handle_maturing_header, .context = chain});
	else
		handle_maturing_header(chain, reply);
}

static void handle_query_reply(void *context, struct rpc_reply *reply)
{
	struct tracked_chain *chain = context;
	struct block_event event = parse_query_reply(reply);
	json_int_t maturing_height = (json_int_t)chain->queried_block->found.height + chain->params.maturity - 1;

	if (event.type != BLOCK_EVENT_IN_CHAIN || (unsigned)event.confirmations < chain->params.maturity ||
	    chain->queried_block->mature_time > 0) {
		apply_query_result(chain, event, reply);
		return;
	}
	chain->mature_event = event;
	rpc_call(chain->node, &chain->query,
		 &(struct rpc_request){"getblockhash", json_pack("[I]", maturing_height), .done = handle_maturing_hash,
				       .context = chain});
}

/* Returns the newest unverified block that is due, or else the oldest that is due, or NULL. */
static struct tracked_block *find_due_block(const struct tracked_chain *chain)
{
	struct tracked_block *block, *selected = nullptr;

	TAILQ_FOREACH (block, &chain->blocks, link)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that TAILQ_REMOVE changes the head */
		if (block->state.chain.query == QUERY_DUE && !block->precious_call &&
		    (!selected || block->is_unverified))
			selected = block;
	return selected;
}

/* One query is in flight per chain, so that a long list of blocks does not fill the node's RPC queue. */
static void query_next_block(struct tracked_chain *chain)
{
	struct tracked_block *block = chain->node && !chain->query ? find_due_block(chain) : nullptr;

	if (!block)
		return;
	dispatch_event_type(block, BLOCK_EVENT_QUERY_SENT);
	chain->queried_block = block;
	rpc_call(chain->node, &chain->query,
		 &(struct rpc_request){"getblockheader", json_pack("[sb]", digest_format(&block->found.id).text, true),
				       .done = handle_query_reply, .context = chain});
}

static void handle_precious_reply(void *block, struct rpc_reply *)
{
	if (block)
		query_next_block(((struct tracked_block *)block)->chain);
}

/* Makes `node` build on `block` and not on its competitor, unless the pool found that one too. */
static void request_precious_block(struct tracked_block *block, struct rpc *node)
{
	bool delays_query = node == block->chain->node && !block->precious_call;
	const struct tracked_block *other;

	TAILQ_FOREACH (other, &block->chain->blocks, link)
		if (other != block && other->found.height == block->found.height &&
		    (block_is_in_chain(&other->state) || block_is_unanswered(&other->state)))
			return;
	rpc_call(node, delays_query ? &block->precious_call : nullptr,
		 &(struct rpc_request){"preciousblock", json_pack("[s]", digest_format(&block->found.id).text),
				       .done = handle_precious_reply, .context = delays_query ? block : nullptr});
}

static void set_reject_reason(void *context, const char *reason)
{
	struct tracked_block *block = context;

	snprintf(block->reject_reason, sizeof block->reject_reason, "%s", reason);
}

static void handle_submission_result(void *context, struct rpc *node, enum submission_result result, const char *reason)
{
	struct tracked_block *block = context;
	const struct block_tracker_hooks *hooks = &block->chain->tracker->hooks;

	if (result == SUBMISSION_ACCEPTED) {
		dispatch_event_type(block, BLOCK_EVENT_ACCEPTED);
	} else if (result == SUBMISSION_INCONCLUSIVE) {
		dispatch_event_type(block, BLOCK_EVENT_INCONCLUSIVE);
		request_precious_block(block, node);
		if (node == block->chain->node)
			dispatch_event_type(block, BLOCK_EVENT_NEW_TIP);
	} else {
		set_reject_reason(block, reason);
		dispatch_event_type(block, submission_is_finished(block->submission) ? BLOCK_EVENT_REJECTED_LAST
										     : BLOCK_EVENT_REJECTED);
		if (block->state.chain.delivery != DELIVERY_REJECTED)
			log_warning("the node at %s rejected %s: %s", rpc_get_url(node), block->name, reason);
	}
	query_next_block(block->chain);
	hooks->handle_submission_result(hooks->context);
}

static void submit_block(struct tracked_block *block)
{
	const struct chain_params *params = &block->chain->params;

	submission_free(block->submission);
	block->submitted_at = get_monotonic_time();
	block->submission = submission_create(
		block->chain->tracker->base,
		&(struct submission_request){params->nodes, params->node_count, block->name,
					     payload_get_method(block->found.params), block->found.params,
					     handle_submission_result, block, set_reject_reason, params->filter});
}

/* Dispatches `type`, which ends the first write if that is in progress. */
static void end_write(struct tracked_block *block, enum block_event_type type)
{
	struct block_tracker *tracker = block->chain->tracker;
	bool is_first = block->state.storage.payload == PAYLOAD_FIRST_WRITE;

	event_del(block->write_timer);
	dispatch_event_type(block, type);
	if (is_first && --tracker->first_write_count == 0)
		tracker->hooks.handle_spooled(tracker->hooks.context);
}

static void handle_write_result(void *context, const struct error *error)
{
	struct tracked_block *block = context;

	if (error && !block->has_logged_write_error)
		log_error("%s; the block is submitted regardless, and is kept in memory", error->text);
	block->has_logged_write_error |= error != nullptr;
	block->is_being_written = false;
	end_write(block, error ? BLOCK_EVENT_WRITE_FAILED : BLOCK_EVENT_WRITE_SUCCEEDED);
}

static TIMER_CALLBACK(handle_write_timeout, context)
{
	struct tracked_block *block = context;

	log_warning("the file of %s is not synced after %d s; shares no longer wait for it", block->name,
		    FIRST_WRITE_TIMEOUT_SECONDS);
	end_write(block, BLOCK_EVENT_WRITE_TIMED_OUT);
}

static void write_file(struct tracked_block *block)
{
	struct block_tracker *tracker = block->chain->tracker;

	if (block->state.storage.payload == PAYLOAD_FIRST_WRITE) {
		tracker->first_write_count++;
		timer_start(block->write_timer, FIRST_WRITE_TIMEOUT_SECONDS);
	}
	block->is_being_written = true;
	block_spool_write(tracker->spool, &block->found, handle_write_result, block);
}

static struct ledger_block make_row(const struct tracked_block *block)
{
	struct ledger_block row = found_block_make_row(&block->found);

	row.reward = block->reward; /* free_payload drops payments */
	row.status = block->state.chain.status;
	row.reason = block->reject_reason;
	row.confirmations = block->state.chain.confirmations;
	row.mature_time = block->mature_time;
	return row;
}

static void append_record(const struct tracked_block *block)
{
	struct block_spool *spool = block->chain->tracker->spool;
	struct ledger_block row = make_row(block);

	if (spool)
		block_spool_append_record(spool, &row,
					  block->found.payment_count ? payment_get_output_address(block->found.payments)
								     : nullptr);
}

static void report_status(struct tracked_block *block)
{
	const struct event_handler *handler = block->chain->tracker->event_handler;
	enum block_status status = block->state.chain.status;
	struct digest_text id = digest_format(&block->found.id);

	block->is_status_known_to_ledger = false;
	append_record(block);
	if (status == BLOCK_REJECTED) {
		emit_event(handler, EVENT_BLOCK_REJECTED, id.text, "%s was rejected: %s", block->name,
			   block->reject_reason);
		return;
	}
	block->reject_reason[0] = '\0';
	if (status == BLOCK_MATURE)
		emit_event(handler, EVENT_BLOCK_MATURED, id.text, "%s is mature: its reward can be spent", block->name);
	else if (status == BLOCK_ORPHANED)
		emit_event(handler, EVENT_BLOCK_ORPHANED, id.text, "%s is orphaned: it is not in the main chain",
			   block->name);
	else
		log_info("%s accepted", block->name);
}

static void handle_save_result(void *context, const struct error *error)
{
	struct tracked_block *block = context;

	block->save_request = nullptr;
	block->has_stored_payments |= !error;
	if (error)
		log_warning_limited(&block->chain->tracker->save_log_limit,
				    "cannot save block %s to the ledger, will retry: %s",
				    digest_format(&block->found.id).text, error->text);
	dispatch_event_type(block, error ? BLOCK_EVENT_SAVE_FAILED : BLOCK_EVENT_SAVE_SUCCEEDED);
}

static void save_row(struct tracked_block *block)
{
	struct ledger_block row = make_row(block);
	size_t payment_count = block->has_stored_payments ? 0 : block->found.payment_count;

	block->is_status_known_to_ledger = true;
	ledger_cancel_request(block->save_request); /* its result would describe an older row */
	block->save_request = ledger_save_block(block->chain->tracker->ledger, &row, block->found.payments,
						payment_count, handle_save_result, block);
}

static void free_payload(struct tracked_block *block)
{
	submission_free(block->submission);
	block->submission = nullptr;
	free(block->found.params);
	block->found.params = nullptr;
	if (block->found.payment_count > 1) { /* the ledger has them, and the record needs only the first */
		block->found.payment_count = 1;
		block->found.payments = resize_array(block->found.payments, 1, sizeof *block->found.payments);
	}
}

static void free_block(struct tracked_block *block)
{
	TAILQ_REMOVE(&block->chain->blocks, block, link);
	ledger_cancel_request(block->save_request);
	submission_free(block->submission);
	rpc_cancel(&block->precious_call);
	event_free(block->write_timer);
	if (block->is_being_written) /* by a thread that was abandoned at shutdown */
		return;
	found_block_clear(&block->found);
	free(block);
}

static unsigned dispatch_event(struct tracked_block *block, struct block_event event)
{
	struct tracked_chain *chain = block->chain;
	struct block_tracker *tracker = chain->tracker;
	bool was_in_chain = block_is_in_chain(&block->state);

	event.depth = (int64_t)chain->tip_height + 1 - block->found.height;
	if (event.type == BLOCK_EVENT_UNKNOWN && digest_equal(&chain->tip, &block->found.id))
		event.depth = 0; /* the node has lost its own tip, as in a crash */
	event.maturity = chain->params.maturity;
	event.seconds_since_submission = get_monotonic_time() - block->submitted_at;
	event.has_reject_reason = block->reject_reason[0];
	event.is_spool_enabled = tracker->spool;
	unsigned actions = block_apply_event(&block->state, &event);

	if (!block->is_recovered)
		chain->accepted_count += (size_t)(block_is_in_chain(&block->state) - was_in_chain);
	if (actions & BLOCK_ACTION_SUBMIT)
		submit_block(block);
	if (actions & BLOCK_ACTION_WRITE_FILE)
		write_file(block);
	if (actions & BLOCK_ACTION_REPORT_STATUS)
		report_status(block);
	if (actions & BLOCK_ACTION_SAVE_ROW)
		save_row(block);
	if (actions & BLOCK_ACTION_REMOVE_FILE)
		block_spool_remove(tracker->spool, &block->found.id);
	if (actions & BLOCK_ACTION_MARK_FILE_REJECTED)
		block_spool_mark_rejected(tracker->spool, &block->found.id);
	if (actions & BLOCK_ACTION_FREE_PAYLOAD)
		free_payload(block);
	return actions;
}

/* Moves the contents of `found` into `block`. */
static void set_found_block(struct tracked_block *block, struct found_block *found)
{
	found_block_clear(&block->found);
	block->found = *found;
	block->reward = found_block_make_row(found).reward;
	for (size_t i = 0; i < found->payment_count; i++)
		block->has_balances |= found->payments[i].carried || found->payments[i].plain_carried;
	*found = (struct found_block){};
}

/* Moves the contents of `found` into a new block. */
static struct tracked_block *create_block(struct tracked_chain *chain, struct found_block *found)
{
	struct tracked_block *block = allocate_array(1, sizeof *block);

	block->chain = chain;
	block->write_timer = timer_create_oneshot(chain->tracker->base, handle_write_timeout, block);
	snprintf(block->name, sizeof block->name, "%.64s block %u %s", chain->params.name, found->height,
		 digest_format(&found->id).text);
	set_found_block(block, found);
	TAILQ_INSERT_TAIL(&chain->blocks, block, link);
	return block;
}

static struct tracked_block *find_block(const struct tracked_chain *chain, const struct digest *id)
{
	struct tracked_block *block = TAILQ_FIRST(&chain->blocks);

	while (block && !digest_equal(&block->found.id, id))
		block = TAILQ_NEXT(block, link);
	return block;
}

bool chain_needs_block(const struct tracked_chain *chain, const struct digest *id, const struct digest *prevhash)
{
	size_t candidate_count = 0, sibling_count = 0, quota_used = chain->accepted_count;
	unsigned quota = chain == chain->tracker->chains ? chain->tracker->quota : 0;
	const struct tracked_block *block;

	TAILQ_FOREACH (block, &chain->blocks, link) {
		bool is_sibling = digest_equal(&block->found.prevhash, prevhash);

		sibling_count += is_sibling;
		candidate_count += is_sibling && block->state.chain.status != BLOCK_REJECTED &&
				   block->state.chain.delivery != DELIVERY_REJECTED;
		quota_used += !block->is_recovered && block_is_unanswered(&block->state);
	}
	return candidate_count < COMPETING_BLOCKS_MAX && sibling_count < SUBMISSIONS_PER_PREVHASH_MAX &&
	       (!quota || quota_used < quota) && !find_block(chain, id);
}

void chain_submit_block(struct tracked_chain *chain, struct found_block *found)
{
	found->chain = check_allocation(strdup(chain->params.name));
	struct tracked_block *block = create_block(chain, found);
	const struct payment *payments = block->found.payments;

	dispatch_event_type(block, BLOCK_EVENT_FOUND);
	append_record(block);
	emit_event(chain->tracker->event_handler, EVENT_BLOCK_FOUND, digest_format(&block->found.id).text,
		   "%s found by %s: %s %s to %s%s", block->name, quote_name(block->found.worker).text,
		   amount_format(block->reward, chain->params.coin->decimals).text, chain->params.coin->ticker,
		   payment_get_output_address(payments),
		   block->found.payment_count > 1 && payments[1].amount ? " and others" : "");
}

static bool may_lose_balances(const struct tracked_block *block)
{
	return block->has_balances && block->state.chain.confirmations < BURIED_DEPTH &&
	       (block_is_in_chain(&block->state) ||
		(block->state.chain.status == BLOCK_PENDING && block->found.height <= block->chain->tip_height));
}

void chain_set_tip(struct tracked_chain *chain, struct rpc *node, const struct digest *tip, uint32_t tip_height)
{
	struct tracked_block *block;

	if (node == chain->node && digest_equal(tip, &chain->tip))
		return;
	if (node != chain->node) { /* the previous node may be hung */
		rpc_cancel(&chain->query);
		chain->queried_block = nullptr;
	}
	chain->node = node;
	chain->tip = *tip;
	chain->tip_height = tip_height;
	block_tracker_update_ledger(chain->tracker); /* before the tip is scanned or becomes the ledger's checkpoint */
	const struct tracked_block *tip_block = find_block(chain, tip);
	bool is_own_tip = tip_block && tip_block->state.chain.status != BLOCK_ORPHANED;

	TAILQ_FOREACH (block, &chain->blocks, link) {
		dispatch_event_type(block, BLOCK_EVENT_NEW_TIP);
		/* The pool's own block was built on a verified tip, so it displaces only its competitors. */
		if (!node || block == tip_block || (is_own_tip && block->found.height < tip_height) ||
		    !may_lose_balances(block))
			continue;
		if (!chain->is_verifying_tip)
			timer_start(chain->verification_timer, TIP_VERIFICATION_TIMEOUT_SECONDS);
		chain->is_verifying_tip = block->is_unverified = true;
	}
	query_next_block(chain);
}

bool chain_is_verifying_tip(const struct tracked_chain *chain)
{
	return chain->is_verifying_tip;
}

/* Unless `saves_confirmations`, it skips the rows whose only change is their confirmations. */
static void flush_rows(struct block_tracker *tracker, bool saves_confirmations)
{
	struct tracked_block *block;

	EACH_CHAIN (chain, tracker)
		TAILQ_FOREACH (block, &chain->blocks, link)
			if (saves_confirmations || !block->is_status_known_to_ledger)
				dispatch_event_type(block, BLOCK_EVENT_FLUSH);
}

void block_tracker_update_ledger(struct block_tracker *tracker)
{
	flush_rows(tracker, false);
}

void block_tracker_tick(struct block_tracker *tracker)
{
	descriptor_reserve_refill();
	if (tracker->spool)
		block_spool_tick(tracker->spool);
	if (block_tracker_is_spooled(tracker))
		flush_rows(tracker, true);
	EACH_CHAIN (chain, tracker) {
		for (struct tracked_block *block = TAILQ_FIRST(&chain->blocks), *next; block; block = next) {
			next = TAILQ_NEXT(block, link);
			if (dispatch_event_type(block, BLOCK_EVENT_TICK) & BLOCK_ACTION_STOP_TRACKING &&
			    block != chain->queried_block)
				free_block(block);
		}
		query_next_block(chain);
	}
}

static struct tracked_chain *find_chain(struct block_tracker *tracker, const char *name)
{
	EACH_CHAIN (chain, tracker)
		if (strcmp(chain->params.name, name) == 0)
			return chain;
	return nullptr;
}

static void recover_from_ledger(void *context, const struct ledger_block *row)
{
	struct tracked_chain *chain = find_chain(context, row->chain);

	if (!chain)
		return;
	struct tracked_block *block =
		create_block(chain, &(struct found_block){check_allocation(strdup(row->chain)),
							  check_allocation(strdup(row->worker)), row->id,
							  .height = row->height, .time = row->time});

	block->is_recovered = block->is_status_known_to_ledger = true;
	block->reward = row->reward;
	block->state = block_restore_state(row->status, row->confirmations);
}

static void log_untracked_result(void *, struct rpc *node, enum submission_result result, const char *reason)
{
	log_info("the block of a damaged file was submitted to %s: %s", rpc_get_url(node),
		 result == SUBMISSION_ACCEPTED ? "accepted" : reason);
}

static void submit_untracked_block(struct tracked_chain *chain, const char *payload)
{
	struct untracked_block *block = allocate_array(1, sizeof *block);

	block->params = check_allocation(strdup(payload));
	block->submission = submission_create(
		chain->tracker->base,
		&(struct submission_request){chain->params.nodes, chain->params.node_count,
					     "the block of a damaged file", payload_get_method(payload), block->params,
					     .handle_result = log_untracked_result});
	SLIST_INSERT_HEAD(&chain->tracker->untracked_blocks, block, link);
}

static void recover_from_spool(void *context, struct found_block *found)
{
	if (!found->chain) {
		EACH_CHAIN (chain, (struct block_tracker *)context) /* the other chains reject it */
			submit_untracked_block(chain, found->params);
		return;
	}
	struct tracked_chain *chain = find_chain(context, found->chain);

	if (!chain) {
		log_warning("%s block %s is in the spool, but the settings name no node for that chain", found->chain,
			    digest_format(&found->id).text);
		return;
	}
	struct tracked_block *block = find_block(chain, &found->id);

	if (block && block->found.params) /* a second file of the same block */
		return;
	if (block)
		set_found_block(block, found);
	else
		block = create_block(chain, found);
	block->is_recovered = true;
	if (block->found.params && dispatch_event_type(block, BLOCK_EVENT_LOADED) & BLOCK_ACTION_SUBMIT)
		log_info("%s is still pending from an earlier run; submitting it", block->name);
}

static void reserve_descriptors(const struct block_tracker *tracker)
{
	size_t descriptor_count = SPOOL_DESCRIPTOR_COUNT;

	EACH_CHAIN (chain, tracker)
		descriptor_count += chain->params.node_count;
	if (tracker->spool)
		descriptor_reserve_set_size(descriptor_count);
}

void chain_set_nodes(struct tracked_chain *chain, struct rpc *const *nodes, size_t node_count, unsigned maturity)
{
	size_t size = node_count * sizeof(struct rpc *);
	bool has_changed = node_count != chain->params.node_count ||
			   memcmp((const void *)nodes, (const void *)chain->params.nodes, size) != 0;
	struct tracked_block *block;

	memcpy((void *)chain->params.nodes, (const void *)nodes, size);
	chain->params.node_count = node_count;
	chain->params.maturity = maturity;
	reserve_descriptors(chain->tracker);
	TAILQ_FOREACH (block, &chain->blocks, link)
		if (has_changed && block->submission && !submission_is_finished(block->submission))
			submit_block(block);
}

bool block_tracker_recover(struct block_tracker *tracker, struct error *error)
{
	if (!ledger_read_unsettled_blocks(tracker->ledger, RECOVERED_BLOCKS_MAX, recover_from_ledger, tracker, error) ||
	    (tracker->spool_directory &&
	     !block_spool_load(tracker->spool_directory, recover_from_spool, tracker, error)))
		return false;
	block_tracker_update_ledger(tracker);
	if (!tracker->spool_directory)
		return true;
	tracker->spool = block_spool_create(tracker->base, tracker->spool_directory);
	reserve_descriptors(tracker);
	return true;
}

struct tracked_chain *block_tracker_add_chain(struct block_tracker *tracker, const struct chain_params *params)
{
	struct tracked_chain *chain = &tracker->chains[tracker->chain_count++];

	*chain = (struct tracked_chain){.tracker = tracker, .params = *params};
	chain->verification_timer = timer_create_oneshot(tracker->base, handle_verification_timeout, chain);
	TAILQ_INIT(&chain->blocks);
	return chain;
}

struct block_tracker *block_tracker_create(struct event_base *base, struct ledger *ledger, const char *spool_directory,
					   const struct event_handler *event_handler,
					   const struct block_tracker_hooks *hooks)
{
	struct block_tracker *tracker = allocate_array(1, sizeof *tracker);

	tracker->base = base;
	tracker->ledger = ledger;
	tracker->event_handler = event_handler;
	tracker->hooks = *hooks;
	tracker->spool_directory = spool_directory;
	return tracker;
}

void block_tracker_stop(struct block_tracker *tracker)
{
	const struct tracked_block *block;

	block_spool_free(tracker->spool);
	tracker->spool = nullptr;
	flush_rows(tracker, true);
	EACH_CHAIN (chain, tracker)
		TAILQ_FOREACH (block, &chain->blocks, link)
			if (block_is_unanswered(&block->state))
				log_warning("%s is still pending; %s", block->name,
					    block->state.storage.payload == PAYLOAD_SPOOLED
						    ? "it is on disk, and will be submitted at the next start"
						    : "it could not be written to disk");
}

void block_tracker_free(struct block_tracker *tracker)
{
	if (!tracker)
		return;
	block_spool_free(tracker->spool);
	descriptor_reserve_set_size(0);
	EACH_CHAIN (chain, tracker) {
		rpc_cancel(&chain->query);
		event_free(chain->verification_timer);
		for (struct tracked_block *block = TAILQ_FIRST(&chain->blocks), *next; block; block = next) {
			next = TAILQ_NEXT(block, link);
			free_block(block);
		}
	}
	for (struct untracked_block *block = SLIST_FIRST(&tracker->untracked_blocks), *next; block; block = next) {
		next = SLIST_NEXT(block, link);
		submission_free(block->submission);
		free(block->params);
		free(block);
	}
	free(tracker);
}

void block_tracker_set_quota(struct block_tracker *tracker, unsigned quota)
{
	tracker->quota = quota;
}

bool block_tracker_is_spooled(const struct block_tracker *tracker)
{
	return !tracker->first_write_count;
}

size_t block_tracker_count_unanswered(const struct block_tracker *tracker)
{
	const struct tracked_block *block;
	size_t count = 0;

	EACH_CHAIN (chain, tracker)
		TAILQ_FOREACH (block, &chain->blocks, link)
			count += block_is_unanswered(&block->state);
	return count;
}

size_t block_tracker_count_accepted(const struct block_tracker *tracker)
{
	return tracker->chains[0].accepted_count;
}
