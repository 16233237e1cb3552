#include "node/submission.h"

#include <math.h>

#include "base/log.h"
#include "base/timer.h"

constexpr double FIRST_RETRY_SECONDS = 0.1;
constexpr double MAX_RETRY_SECONDS = 2;
constexpr double MAX_DELAY_SECONDS = 0.5; /* between two tests of a premature block */

struct submission_delivery {
	struct submission *submission;
	struct rpc *rpc;
	struct rpc_call *call;
	struct event *retry;
	unsigned failure_count, delay_count;
};

struct submission {
	struct submission_request request;
	size_t result_count;
	struct submission_delivery deliveries[];
};

/* These rejections end when the node receives the parent block or its clock advances. */
static bool is_transient_rejection(const char *reason)
{
	return strstr(reason, "prev-blk-not-found") || strstr(reason, "bad-prevblk") || strstr(reason, "time-too-new");
}

static bool parse_reject_reason(enum submission_result *result, const char *reason)
{
	static const char bcoin_prefix[] = "rejected: ";

	if (strncmp(reason, bcoin_prefix, sizeof bcoin_prefix - 1) == 0)
		reason += sizeof bcoin_prefix - 1;
	*result = strcmp(reason, "duplicate") == 0 ? SUBMISSION_ACCEPTED
		  : strstr(reason, "inconclusive") ? SUBMISSION_INCONCLUSIVE
						   : SUBMISSION_REJECTED;
	return !is_transient_rejection(reason);
}

/* Returns false if `reply` is not final, so that the block must be sent again. */
static bool parse_result(enum submission_result *result, const char **reason, const struct rpc_reply *reply)
{
	*result = SUBMISSION_REJECTED;
	if (reply->outcome != RPC_OK) {
		*reason = reply->outcome == RPC_ERROR ? reply->message : reply->error.text;
		return reply->outcome == RPC_ERROR &&
		       (reply->code == RPC_CODE_DESERIALIZATION || reply->code == RPC_CODE_BAD_PARAMETER);
	}
	*reason = json_is_string(reply->result) ? json_string_value(reply->result) : "no reason given";
	if (json_is_string(reply->result))
		return parse_reject_reason(result, *reason);
	if (json_is_null(reply->result) || json_is_true(reply->result))
		*result = SUBMISSION_ACCEPTED;
	return true;
}

static void handle_reply(void *context, struct rpc_reply *reply)
{
	struct submission_delivery *delivery = context;
	const struct submission_request *request = &delivery->submission->request;
	enum submission_result result;
	const char *reason;

	if (parse_result(&result, &reason, reply)) {
		delivery->submission->result_count++;
		request->handle_result(request->context, delivery->rpc, result, reason);
		return;
	}
	if (reply->outcome == RPC_OK && strstr(reason, "time-too-new") && request->handle_transient_rejection)
		request->handle_transient_rejection(request->context, reason);
	if (delivery->failure_count == 0)
		log_warning("%s is kept, and will be resubmitted to %s until that node returns a result: %s",
			    request->name, rpc_get_url(delivery->rpc), reason);
	timer_start(delivery->retry, fmin(FIRST_RETRY_SECONDS * ++delivery->failure_count, MAX_RETRY_SECONDS));
}

static bool is_premature(const struct submission_request *request, const struct rpc *node)
{
	const char *hex = request->params + strspn(request->params, "[\"");
	struct header header;

	return request->filter.is_premature && strnlen(hex, 2 * sizeof header) == 2 * sizeof header &&
	       hex_decode(&header, sizeof header, hex) &&
	       request->filter.is_premature(request->filter.context, node, &header);
}

static void send_block(struct submission_delivery *delivery)
{
	const struct submission_request *request = &delivery->submission->request;

	if (is_premature(request, delivery->rpc)) {
		if (delivery->delay_count == 0)
			log_info("%s is kept until the real-time target of %s has eased to its hash", request->name,
				 rpc_get_url(delivery->rpc));
		timer_start(delivery->retry, fmin(FIRST_RETRY_SECONDS * ++delivery->delay_count, MAX_DELAY_SECONDS));
		return;
	}

	/* The first timeout is short, to detect a lost connection; later ones allow for a slow node. */
	rpc_call(delivery->rpc, &delivery->call,
		 &(struct rpc_request){request->method, .params_text = request->params,
				       .timeout_seconds =
					       delivery->failure_count ? RPC_LONG_TIMEOUT_SECONDS : RPC_TIMEOUT_SECONDS,
				       .is_urgent = true, .done = handle_reply, .context = delivery});
}

static TIMER_CALLBACK(handle_retry_timer, context)
{
	send_block(context);
}

struct submission *submission_create(struct event_base *base, const struct submission_request *request)
{
	struct submission *submission =
		allocate_array(1, sizeof *submission + request->node_count * sizeof(struct submission_delivery));

	submission->request = *request;
	for (size_t i = 0; i < request->node_count; i++) {
		struct submission_delivery *delivery = &submission->deliveries[i];

		*delivery =
			(struct submission_delivery){submission, request->nodes[i],
						     .retry = timer_create_oneshot(base, handle_retry_timer, delivery)};
		send_block(delivery);
	}
	return submission;
}

void submission_free(struct submission *submission)
{
	if (!submission)
		return;
	for (size_t i = 0; i < submission->request.node_count; i++) {
		rpc_cancel(&submission->deliveries[i].call);
		event_free(submission->deliveries[i].retry);
	}
	free(submission);
}

bool submission_is_finished(const struct submission *submission)
{
	return submission->result_count == submission->request.node_count;
}
