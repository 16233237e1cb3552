#include "node/node.h"

#include <math.h>

#include "base/timer.h"

#include "node/template_fetch.h"
#include "node/zmq_subscriber.h"

constexpr double POLL_SECONDS = 0.5;      /* getbestblockhash interval while a long poll is open */
constexpr double FAST_POLL_SECONDS = 0.1; /* and while none is */

enum {
	RETRY_SECONDS = 1,
	REFRESH_SECONDS = 30, /* maximum template age, so that new transactions are included */
	POLICY_REFRESH_SECONDS = 2,
	CHAIN_RECHECK_SECONDS = 10,
	LONG_POLL_INTERVAL_SECONDS = 1, /* limits the request rate if the node replies to long polls immediately */
	RPC_INFO_INTERVAL_SECONDS = 2,
	LONG_POLL_GRACE_SECONDS = 5, /* a long poll that is unanswered this long after a new tip is cancelled */
};

/* A long poll occupies one of the node's RPC threads until the tip changes, even if its client has disconnected. Four
 * orphaned ones, left by restarts or dropped connections, would block every call, including submitblock. So one is
 * opened only when none can be orphaned: the last was answered, the tip has changed, or getrpcinfo lists none. */
struct long_poll {
	struct fetch *fetch;
	struct rpc_call *rpc_info_call;
	bool is_safe_to_open;
	double next_request_at, reply_deadline; /* monotonic seconds; reply_deadline is 0 until the tip changes */
};

struct node {
	struct rpc *rpc;
	struct background *background;
	struct health health;
	void (*changed)(void *context);
	void *context;
	bool closing;

	/* Either one of these four has a request in flight, or request_timer is pending. */
	struct chain_check *chain_check;
	struct method_probe *method_probe;
	struct fetch *fetch;
	struct rpc_call *poll;
	struct event *request_timer;

	struct long_poll long_poll;
	struct zmq_subscriber *subscriber;
	struct spare_buffer spare_buffer;

	struct chain_check_result chain;
	bool is_chain_checked, needs_template;
	struct template *template;
	double fetched_at, tip_changed_at, chain_checked_at;
	unsigned poll_failure_count; /* consecutive */
};

static void notify_owner(struct node *node)
{
	if (!node->closing)
		node->changed(node->context);
}

static void handle_request_failure(struct node *node, enum rpc_outcome outcome, const struct error *error)
{
	node->needs_template = true;
	method_probe_invalidate(node->method_probe);
	timer_start(node->request_timer, node->health.state == HEALTH_OK ? POLL_SECONDS : RETRY_SECONDS);
	if (health_record_failure(&node->health, outcome, error))
		return;
	if (outcome == RPC_UNREACHABLE) /* a different node may start at this URL */
		node->is_chain_checked = false;
	notify_owner(node);
}

static void start_fetch(struct node *node, struct fetch *fetch, const char *long_poll_id)
{
	fetch_start(fetch, long_poll_id, !chain_is_main(&node->chain) && !chain_is_regtest(&node->chain));
}

static void schedule_next_request(struct node *node)
{
	timer_start(node->request_timer, node->needs_template                   ? 0
					 : fetch_is_busy(node->long_poll.fetch) ? POLL_SECONDS
										: FAST_POLL_SECONDS);
}

/* A node that does not implement getrpcinfo is assumed to have no orphaned long poll. With one that forbids it, the
 * long poll waits for the next tip. */
static void handle_rpc_info(void *context, struct rpc_reply *reply)
{
	struct long_poll *poll = context;
	const json_t *command;
	size_t i;

	json_array_foreach (json_object_get(reply->result, "active_commands"), i, command) {
		const char *method = json_string_value(json_object_get(command, "method"));

		if (method && strcmp(method, "getblocktemplate") == 0)
			return;
	}
	if (rpc_is_refused(reply) && !rpc_has_answer(reply))
		poll->next_request_at = HUGE_VAL;
	if (reply->outcome != RPC_OK && reply->code != RPC_CODE_METHOD_NOT_FOUND)
		return;
	poll->is_safe_to_open = true;
	poll->next_request_at = 0;
}

static void maintain_long_poll(struct node *node)
{
	struct long_poll *poll = &node->long_poll;
	const char *id = node->template->long_poll_id;
	double now = get_monotonic_time();

	if (poll->reply_deadline > 0 && now > poll->reply_deadline)
		fetch_cancel(poll->fetch);
	if (!id || fetch_is_busy(poll->fetch) || poll->rpc_info_call || now < poll->next_request_at)
		return;
	poll->reply_deadline = 0;
	poll->next_request_at = now + (poll->is_safe_to_open ? LONG_POLL_INTERVAL_SECONDS : RPC_INFO_INTERVAL_SECONDS);
	if (poll->is_safe_to_open)
		start_fetch(node, poll->fetch, id);
	else
		rpc_call(node->rpc, &poll->rpc_info_call,
			 &(struct rpc_request){"getrpcinfo", .done = handle_rpc_info, .context = poll});
}

static void update_template(struct node *node, const struct fetch_result *result)
{
	struct template *old = node->template, *received = result->template;
	bool new_tip = !old || !digest_equal(&old->prevhash, &received->prevhash);
	bool is_unchanged = old && template_has_same_work(old, received) &&
			    received->received_at < old->received_at + REFRESH_SECONDS / 2.0 &&
			    (old->max_ntime == received->max_ntime || !template_is_expired(old, received->received_at));

	if (old && new_tip && received->height <= old->height && result->requested_at < old->received_at) {
		node_refresh(node); /* either the replies were reordered or the chain was reorganized */
		return;
	}
	node->fetched_at = received->received_at;
	if (new_tip)
		node->tip_changed_at = received->received_at;
	if (is_unchanged) {
		old->real_time_target = received->real_time_target;
	} else {
		node->template = template_ref(received);
		template_unref(old);
	}
	if (old && new_tip) {
		node->long_poll.is_safe_to_open = true;
		node->long_poll.next_request_at = 0;
		node->long_poll.reply_deadline = get_monotonic_time() + LONG_POLL_GRACE_SECONDS;
	}
	health_record_success(&node->health);
	notify_owner(node);
	maintain_long_poll(node);
}

static void handle_template(void *context, const struct fetch_result *result)
{
	struct node *node = context;

	if (!result->template) {
		handle_request_failure(node, result->outcome, result->error);
		return;
	}
	update_template(node, result);
	schedule_next_request(node);
}

/* A failure does not affect the node's health, because proxies close idle requests. */
static void handle_long_poll(void *context, const struct fetch_result *result)
{
	struct node *node = context;

	node->long_poll.is_safe_to_open = result->template;
	if (result->template && node->health.state == HEALTH_OK) /* only the other requests restore the health */
		update_template(node, result);
}

static void handle_best_block_hash(void *context, struct rpc_reply *reply)
{
	struct node *node = context;
	struct digest tip;

	/* If templates still arrive between the failures, the health never reports them. */
	node->poll_failure_count = reply->outcome == RPC_OK ? 0 : node->poll_failure_count + 1;
	if (node->poll_failure_count == 2 && !node->health.silent)
		log_warning_limited(&node->health.log, "%s", reply->error.text);
	if (reply->outcome != RPC_OK) {
		handle_request_failure(node, reply->outcome, &reply->error);
		return;
	}
	bool moved =
		!digest_parse(&tip, json_string_value(reply->result)) || !digest_equal(&tip, &node->template->prevhash);

	node->health.answered_monotonic_time = get_monotonic_time();
	node->needs_template |= moved || template_is_expired(node->template, node->health.answered_monotonic_time);
	if (!node->needs_template)
		spare_buffer_prepare(&node->spare_buffer, node->background, node->template->body.size);
	maintain_long_poll(node);
	schedule_next_request(node);
}

static void handle_chain_check(void *context, const struct chain_check_result *result)
{
	struct node *node = context;

	node->needs_template |= !node->is_chain_checked;
	node->is_chain_checked = result->outcome == RPC_OK;
	if (!node->is_chain_checked) {
		handle_request_failure(node, result->outcome, &result->error);
		return;
	}
	node->chain = *result;
	node->chain_checked_at = get_monotonic_time();
	timer_start(node->request_timer, 0);
}

static void handle_method_probe(void *context, const struct error *refusal)
{
	struct node *node = context;

	if (refusal)
		handle_request_failure(node, RPC_ERROR, refusal);
	else
		timer_start(node->request_timer, 0);
}

/* An eCash node selects the staker that a block must pay in the seconds after a tip, and that ends no long poll. */
static bool is_refresh_due(const struct node *node)
{
	bool may_change = node->template && node->template->has_policy_rules &&
			  node->fetched_at < node->tip_changed_at + REFRESH_SECONDS;

	return get_monotonic_time() > node->fetched_at + (may_change ? POLICY_REFRESH_SECONDS : REFRESH_SECONDS);
}

static TIMER_CALLBACK(start_next_request, context)
{
	struct node *node = context;

	if (!node->is_chain_checked || get_monotonic_time() > node->chain_checked_at + CHAIN_RECHECK_SECONDS) {
		chain_check_start(node->chain_check, node->is_chain_checked);
	} else if (method_probe_is_due(node->method_probe)) {
		method_probe_start(node->method_probe);
	} else if (node->needs_template || is_refresh_due(node)) {
		node->needs_template = false;
		start_fetch(node, node->fetch, nullptr);
	} else {
		rpc_call(node->rpc, &node->poll,
			 &(struct rpc_request){"getbestblockhash", .done = handle_best_block_hash, .context = node});
	}
}

void node_refresh(struct node *node)
{
	node->needs_template = true;
	if (evtimer_pending(node->request_timer, nullptr))
		timer_start(node->request_timer, 0);
}

static void handle_hashblock(void *context)
{
	node_refresh(context);
}

struct node *node_create(struct event_base *base, const struct node_settings *settings, const struct coin *coin,
			 void (*changed)(void *context), void *context, struct error *error)
{
	struct node *node = allocate_array(1, sizeof *node);

	node->rpc = rpc_create(base, settings);
	node->background = background_create(base);
	node->changed = changed;
	node->context = context;
	node->chain_check = chain_check_create(node->rpc, coin, node->background, handle_chain_check, node);
	node->method_probe = method_probe_create(node->rpc, false, handle_method_probe, node);
	node->fetch = fetch_create(node->rpc, coin, node->background, &node->spare_buffer, handle_template, node);
	node->long_poll.fetch =
		fetch_create(node->rpc, coin, node->background, &node->spare_buffer, handle_long_poll, node);
	node->request_timer = timer_create_oneshot(base, start_next_request, node);
	timer_start(node->request_timer, 0);
	if (!settings->zmq)
		return node;
	node->subscriber = zmq_subscriber_create(base, settings->zmq, handle_hashblock, node, error);
	if (node->subscriber)
		return node;
	node_free(node);
	return nullptr;
}

struct rpc *node_free_except_rpc(struct node *node)
{
	struct rpc *rpc = node->rpc;

	node->closing = node->health.silent = true;
	zmq_subscriber_free(node->subscriber);
	background_free(node->background);
	bytes_clear(&node->spare_buffer.memory);
	chain_check_free(node->chain_check);
	method_probe_free(node->method_probe);
	fetch_free(node->fetch);
	fetch_free(node->long_poll.fetch);
	rpc_cancel(&node->long_poll.rpc_info_call);
	rpc_cancel(&node->poll);
	event_free(node->request_timer);
	template_unref(node->template);
	free(node);
	return rpc;
}

void node_free(struct node *node)
{
	if (node)
		rpc_free(node_free_except_rpc(node));
}

struct rpc *node_get_rpc(const struct node *node)
{
	return node->rpc;
}

struct health *node_get_health(struct node *node)
{
	return &node->health;
}

struct template *node_get_template(const struct node *node)
{
	return node->template;
}

const char *node_get_network(const struct node *node)
{
	return node->chain.network;
}

const struct method_report *node_get_method_report(const struct node *node)
{
	return method_probe_get_report(node->method_probe);
}

const struct chain_check_result *node_get_chain(const struct node *node)
{
	return &node->chain;
}
