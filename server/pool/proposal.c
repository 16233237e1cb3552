#include "pool/proposal.h"

#include <stdio.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "chain/block.h"
#include "node/template_fetch.h"

enum { SCRIPT_CLASSES_MAX = 16, RETRY_SECONDS = 5 };

/* Scripts with the same length and first byte give coinbases with the same layout, so one stands for all. */
struct script_class {
	struct payee payee;
	bool needs_proposal, is_unproven;
	char rejection[256]; /* the node's reason, or empty */
};

/* A default version mask is a guess, so the proposal has its bits set. If that fails and the same block passes without
 * them, the chain does not allow version rolling. */
enum version_rolling { ROLLING_ASSUMED, ROLLING_SUSPECTED, ROLLING_REJECTED };

struct proposal_subject {
	struct job *job; /* a reference, or NULL */
	const struct template *template;
	struct rpc *node;
};

struct proposer {
	const struct coin *coin;
	const struct event_handler *events;
	void (*completed)(void *context, const struct rpc *deciding_node);
	void *context;
	struct background *background;
	struct proposal_status status;
	struct error reason;
	double retry_time;                /* monotonic; 0 for none */
	const struct rpc *rejecting_node; /* the last to reject a job, and so known to support proposals */
	enum version_rolling rolling;
	bool is_closing;

	struct proposal_subject latest;
	struct script_class classes[SCRIPT_CLASSES_MAX]; /* the first is payout.address's */
	size_t class_count;

	/* The proposal in flight. The background thread reads these while it serializes the block. */
	struct proposal_subject proposed;
	struct script_class *proposed_class;
	unsigned variant_index;
	struct header header;
	uint8_t *coinbase;
	size_t coinbase_size;
	char *params;
	struct rpc_call *call;
};

enum proposal_result {
	RESULT_VALID,
	RESULT_INVALID,
	RESULT_TIP_CHANGED,
	RESULT_NO_REPLY,
	RESULT_UNSUPPORTED,
	RESULT_UNKNOWN_FIELDS, /* unsupported, so nothing shows that a block may ignore the template's unknown fields */
};

const char *proposal_state_to_string(enum proposal_state state)
{
	static const char *const names[] = {
		[PROPOSAL_PENDING] = "pending",
		[PROPOSAL_PROVEN] = "proven",
		[PROPOSAL_UNPROVEN] = "unproven",
		[PROPOSAL_FAILED] = "failed",
	};

	return names[state];
}

static enum proposal_result classify_reply(const char **reason, const struct rpc_reply *reply)
{
	*reason = json_is_string(reply->result) ? json_string_value(reply->result) : reply->message;
	if (reply->outcome == RPC_ERROR)
		return reply->code == RPC_CODE_DESERIALIZATION || reply->code == RPC_CODE_VERIFY ? RESULT_INVALID
												 : RESULT_UNSUPPORTED;
	if (reply->outcome != RPC_OK)
		return RESULT_NO_REPLY;
	if (json_is_null(reply->result) || json_is_true(reply->result))
		return RESULT_VALID;
	if (json_is_object(reply->result)) /* it ignored "mode" and returned a template */
		return RESULT_UNSUPPORTED;
	return strstr(*reason, "inconclusive") || strstr(*reason, "prevblk") ? RESULT_TIP_CHANGED : RESULT_INVALID;
}

/* Returns true if the state or the reason changed. */
static bool set_state(struct proposer *proposer, enum proposal_state state, const char *reason)
{
	bool has_changed = state != proposer->status.state || strcmp(reason, proposer->reason.text) != 0;

	error_set(&proposer->reason, "%s", reason);
	proposer->status = (struct proposal_status){state, proposer->reason.text, get_wall_time(),
						    proposer->proposed.template->height};
	return has_changed;
}

static void update_status(struct proposer *proposer, enum proposal_result result, const char *reason,
			  const struct rpc_reply *reply)
{
	const char *url = rpc_get_url(proposer->proposed.node);
	struct error message;

	proposer->retry_time =
		result == RESULT_VALID || result == RESULT_UNSUPPORTED ? 0 : get_monotonic_time() + RETRY_SECONDS;
	if (result == RESULT_VALID) {
		if (set_state(proposer, PROPOSAL_PROVEN, ""))
			log_info("proven: the node at %s would accept a block from this work", url);
	} else if (result == RESULT_INVALID || result == RESULT_UNKNOWN_FIELDS) {
		if (result == RESULT_INVALID) {
			proposer->rejecting_node = proposer->proposed.node;
			error_set(&message, "the node at %s says that a block from this work would be invalid: %s", url,
				  reason);
		} else {
			error_set(&message,
				  "the node at %s does not support block proposals, and the template has the field %s, "
				  "which the %s profile does not know; list it in \"known_fields\" if a block may "
				  "ignore it",
				  url, proposer->proposed.template->ignored_fields, proposer->coin->name);
		}
		if (set_state(proposer, PROPOSAL_FAILED, message.text))
			emit_event(proposer->events, EVENT_PROPOSAL_FAILED, url, "%s. That work is not sent to miners",
				   message.text);
	} else if (result == RESULT_TIP_CHANGED) {
		error_set(&message, "the tip changed before the node at %s could check the work", url);
		if (proposer->status.state == PROPOSAL_PENDING)
			set_state(proposer, PROPOSAL_UNPROVEN, message.text);
	} else if (result == RESULT_UNSUPPORTED || proposer->status.state != PROPOSAL_FAILED) {
		message = reply->error;
		if (result == RESULT_UNSUPPORTED)
			error_set(&message, "the node at %s does not support block proposals", url);
		if (set_state(proposer, PROPOSAL_UNPROVEN, message.text))
			log_warning("the work is unproven: %s", message.text);
	}
}

static uint32_t get_proposed_version_bits(const struct proposer *proposer)
{
	bool is_rolled = !proposer->coin->has_version_mask && proposer->rolling == ROLLING_ASSUMED;

	return is_rolled ? proposer->proposed.job->version_mask : 0;
}

/* Returns true if the same variant must be proposed again, without rolled bits. */
static bool update_version_rolling(struct proposer *proposer, enum proposal_result result)
{
	if (result == RESULT_INVALID && get_proposed_version_bits(proposer)) {
		proposer->rolling = ROLLING_SUSPECTED;
		return true;
	}
	if (proposer->rolling != ROLLING_SUSPECTED)
		return false;
	proposer->rolling = result == RESULT_VALID ? ROLLING_REJECTED : ROLLING_ASSUMED;
	if (result == RESULT_VALID)
		log_warning("the node at %s rejects a block with a rolled version, so version rolling is off",
			    rpc_get_url(proposer->proposed.node));
	return false;
}

static void propose_variant(struct proposer *proposer, unsigned variant_index);
static void start_next_proposal(struct proposer *proposer);

static void handle_reply(void *context, struct rpc_reply *reply)
{
	struct proposer *proposer = context;
	struct script_class *class = proposer->proposed_class;
	const char *reason;
	enum proposal_result result = classify_reply(&reason, reply);
	bool is_decided = result == RESULT_VALID || result == RESULT_INVALID, is_default = class == proposer->classes;

	if (update_version_rolling(proposer, result)) {
		propose_variant(proposer, proposer->variant_index);
		return;
	}
	if (result == RESULT_VALID && proposer->variant_index + 1 < proposer->proposed.job->variant_count) {
		propose_variant(proposer, proposer->variant_index + 1);
		return;
	}
	if (result == RESULT_UNSUPPORTED && proposer->proposed.node == proposer->rejecting_node)
		result = RESULT_NO_REPLY;
	if (result == RESULT_UNSUPPORTED && *proposer->proposed.template->ignored_fields) {
		result = RESULT_UNKNOWN_FIELDS;
		is_decided = true;
	}
	class->is_unproven = !is_decided;
	if (is_default)
		update_status(proposer, result, reason, reply);
	else if (result == RESULT_VALID)
		class->rejection[0] = '\0';
	else if (result == RESULT_INVALID)
		snprintf(class->rejection, sizeof class->rejection, "%s", *reason ? reason : "invalid");
	job_unref(proposer->proposed.job);
	proposer->proposed.job = nullptr;
	proposer->completed(proposer->context, is_default && is_decided ? proposer->proposed.node : nullptr);
	start_next_proposal(proposer);
}

/* Background thread. */
static void serialize_params(void *context)
{
	struct proposer *proposer = context;
	json_t *request = create_template_request(proposer->coin);
	char *rules = check_allocation(json_dumps(json_object_get(request, "rules"), JSON_COMPACT));
	char *prefix = format_string("[{\"mode\":\"proposal\",\"rules\":%s,\"data\":\"", rules);

	proposer->params = block_serialize_hex(prefix, proposer->proposed.template, &proposer->header,
					       proposer->coinbase, proposer->coinbase_size, "\"}]");
	free(prefix);
	free(rules);
	json_decref(request);
}

static void send_proposal(void *context)
{
	struct proposer *proposer = context;

	if (!proposer->is_closing)
		rpc_call(proposer->proposed.node, &proposer->call,
			 &(struct rpc_request){"getblocktemplate", .params_text = proposer->params,
					       .done = handle_reply, .context = proposer});
	free(proposer->params);
	free(proposer->coinbase);
}

/* Builds the block with the functions that a real share uses, so that the proposal proves them. */
static void propose_variant(struct proposer *proposer, unsigned variant_index)
{
	struct job *job = proposer->proposed.job;
	struct payee payee = proposer->proposed_class->payee;
	struct share share = {.job = job,
			      .payee = &payee,
			      .version = job->version | get_proposed_version_bits(proposer),
			      .ntime = job->ntime};

	proposer->variant_index = variant_index;
	job_bind_payee(job, &payee, job->variants[variant_index].size_limit, 1);
	shares_build_headers(&proposer->header, &(struct share *){&share}, 1);
	proposer->coinbase_size = job_get_coinbase_size(job, &payee);
	proposer->coinbase = allocate_array(proposer->coinbase_size, 1);
	job_write_coinbase(job, proposer->coinbase, &payee, share.extranonce);
	background_run(proposer->background, serialize_params, send_proposal, proposer);
}

static void start_proposal(struct proposer *proposer, struct script_class *class)
{
	class->needs_proposal = false;
	job_ref(proposer->latest.job);
	proposer->proposed = proposer->latest;
	proposer->proposed_class = class;
	propose_variant(proposer, 0);
}

static void start_next_proposal(struct proposer *proposer)
{
	const struct job *job = proposer->latest.job;

	if (!job)
		return;
	size_t class_count = job->has_payee && proposer->status.state == PROPOSAL_PROVEN ? proposer->class_count : 1;

	for (size_t i = 0; !proposer->proposed.job && i < class_count; i++)
		if (proposer->classes[i].needs_proposal)
			start_proposal(proposer, &proposer->classes[i]);
}

static bool has_same_layout(const struct job *left, const struct job *right)
{
	bool is_same = left->has_payee == right->has_payee && left->version == right->version &&
		       left->coinb1.size == right->coinb1.size && left->extranonce2_size == right->extranonce2_size &&
		       left->variant_count == right->variant_count;

	for (unsigned i = 0; is_same && i < left->variant_count; i++)
		is_same = left->variants[i].coinb2_suffix.size == right->variants[i].coinb2_suffix.size;
	return is_same;
}

void proposer_set_job(struct proposer *proposer, struct job *job, const struct template *template, struct rpc *node,
		      const struct script *default_script)
{
	struct job *previous = proposer->latest.job;
	bool is_new_tip =
		!previous || node != proposer->latest.node || !digest_equal(&previous->prevhash, &job->prevhash);
	bool is_retry = proposer->retry_time > 0 && !proposer->proposed.job &&
			(job != previous || get_monotonic_time() > proposer->retry_time);

	proposer->classes[0].payee.script = *default_script;
	proposer->classes[0].needs_proposal |= is_new_tip || is_retry || !has_same_layout(previous, job);
	for (size_t i = 1; job != previous && i < proposer->class_count; i++) {
		struct script_class *class = &proposer->classes[i];

		class->needs_proposal |= class->is_unproven || (is_new_tip && class->rejection[0]);
	}
	proposer->latest = (struct proposal_subject){job_ref(job), template, node};
	job_unref(previous);
	start_next_proposal(proposer);
}

bool proposer_check_script(struct proposer *proposer, const struct script *script, struct error *error)
{
	for (size_t i = 0; i < proposer->class_count; i++) {
		const struct script_class *class = &proposer->classes[i];

		if (class->payee.script.size == script->size && class->payee.script.bytes[0] == script->bytes[0])
			return !class->rejection[0] || fail(error,
							    "is of a type that the node rejects in a coinbase (%s); "
							    "use another type of address",
							    class->rejection);
	}
	if (proposer->class_count < SCRIPT_CLASSES_MAX)
		proposer->classes[proposer->class_count++] =
			(struct script_class){.payee.script = *script, .needs_proposal = true};
	start_next_proposal(proposer);
	return true;
}

bool proposer_has_rejected_script(const struct proposer *proposer)
{
	for (size_t i = 0; i < proposer->class_count; i++)
		if (proposer->classes[i].rejection[0])
			return true;
	return false;
}

bool proposer_has_rejected_rolling(const struct proposer *proposer)
{
	return proposer->rolling == ROLLING_REJECTED;
}

const struct proposal_status *proposer_get_status(const struct proposer *proposer)
{
	return &proposer->status;
}

struct proposer *proposer_create(struct event_base *base, const struct coin *coin, const struct event_handler *events,
				 void (*completed)(void *context, const struct rpc *deciding_node), void *context)
{
	struct proposer *proposer = allocate_array(1, sizeof *proposer);

	*proposer = (struct proposer){.coin = coin,
				      .events = events,
				      .completed = completed,
				      .context = context,
				      .background = background_create(base),
				      .status.reason = proposer->reason.text,
				      .class_count = 1};
	return proposer;
}

void proposer_free(struct proposer *proposer)
{
	proposer->is_closing = true;
	background_free(proposer->background);
	rpc_cancel(&proposer->call);
	job_unref(proposer->proposed.job);
	job_unref(proposer->latest.job);
	free(proposer);
}
