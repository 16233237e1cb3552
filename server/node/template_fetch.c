#include "node/template_fetch.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"

enum { TEMPLATE_TIMEOUT_SECONDS = 30, LONG_POLL_TIMEOUT_SECONDS = 3600 };

struct resolved_address {
	char text[ADDRESS_MAX + 1];
	struct script script;
};

struct fetch {
	struct rpc *rpc;
	const struct coin *coin;
	struct background *background;
	struct spare_buffer *spare;
	void (*done)(void *context, const struct fetch_result *result);
	void *context;

	struct rpc_call *call;
	double requested_at;
	bool needs_parent_time;
	struct resolved_address addresses[ADDRESS_PAYEES_MAX]; /* of the last template's address payees */

	bool parsing; /* the background thread owns the members below */
	struct transaction_list transactions;
	struct rpc_reply reply;
	struct template *template;
};

static void deliver_result(struct fetch *fetch)
{
	struct template *template = fetch->template;
	struct error error = fetch->reply.error;

	fetch->template = nullptr;
	transaction_list_clear(&fetch->transactions);
	fetch->done(fetch->context,
		    &(struct fetch_result){template, fetch->reply.outcome, &error, fetch->requested_at});
	template_unref(template);
}

static void discard_template(struct fetch *fetch, enum rpc_outcome outcome)
{
	template_unref(fetch->template);
	fetch->template = nullptr;
	fetch->reply.outcome = outcome;
}

bool parse_hash_program(struct hash_program *program, const struct coin *coin, const struct rpc *rpc,
			const struct rpc_reply *reply, struct error *error)
{
	const json_t *entry = json_is_array(reply->result) ? json_array_get(reply->result, 0) : reply->result;
	const char *text = json_string_value(json_object_get(entry, "program"));

	if (reply->outcome != RPC_OK)
		return fail(error, "%s%s", reply->error.text,
			    reply->outcome == RPC_ERROR ? "; check that it is this coin's node" : "");
	if (!text)
		return fail(error, "the node at %s answered %s with no program", rpc_get_url(rpc), coin->program_call);
	program->start_time = (uint32_t)json_integer_value(json_object_get(entry, "start_time"));
	program->algorithm = coin->algorithm->load_program(text, error);
	return program->algorithm ||
	       fail(error, "the node at %s returned an invalid hash program: %s", rpc_get_url(rpc), error->text);
}

/* The program is requested after the template, so it can start later than the template's ntime but is never outdated.
 */
static void handle_program_reply(void *context, struct rpc_reply *reply)
{
	struct fetch *fetch = context;
	struct hash_program program;

	if (!parse_hash_program(&program, fetch->coin, fetch->rpc, reply, &fetch->reply.error)) {
		discard_template(fetch, reply->outcome == RPC_OK ? RPC_ERROR : reply->outcome);
	} else if (program.start_time > fetch->template->ntime) {
		error_set(&fetch->reply.error, "the node at %s is changing its hash program", rpc_get_url(fetch->rpc));
		discard_template(fetch, RPC_NOT_READY);
	} else {
		fetch->template->algorithm = program.algorithm;
	}
	deliver_result(fetch);
}

static void complete_template(struct fetch *fetch);

/* `key` is the member of the result that is missing if the call succeeded. */
static void deliver_lookup_failure(struct fetch *fetch, const struct rpc_reply *reply, const char *key,
				   const char *subject)
{
	if (reply->outcome == RPC_OK)
		error_set(&fetch->reply.error, "the node at %s returned no \"%s\" for %s, which its template names",
			  rpc_get_url(fetch->rpc), key, subject);
	else
		fetch->reply.error = reply->error;
	discard_template(fetch, reply->outcome == RPC_OK ? RPC_ERROR : reply->outcome);
	deliver_result(fetch);
}

static void handle_address_reply(void *context, struct rpc_reply *reply)
{
	struct fetch *fetch = context;
	size_t index = fetch->template->address_payee_count - 1;
	const char *address = fetch->template->address_payees[index].address;
	struct script script;

	if (!script_parse(&script, json_string_value(json_object_get(reply->result, "scriptPubKey"))) || !script.size) {
		deliver_lookup_failure(fetch, reply, "scriptPubKey", address);
		return;
	}
	snprintf(fetch->addresses[index].text, sizeof fetch->addresses[index].text, "%s", address);
	fetch->addresses[index].script = script;
	complete_template(fetch);
}

static void handle_parent_reply(void *context, struct rpc_reply *reply)
{
	struct fetch *fetch = context;
	const json_t *time = json_object_get(reply->result, "time");

	if (!json_is_integer(time)) {
		deliver_lookup_failure(fetch, reply, "time", "the parent block");
		return;
	}
	template_limit_ntime(fetch->template, fetch->coin, (uint32_t)json_integer_value(time));
	fetch->needs_parent_time = false;
	complete_template(fetch);
}

/* Sends the next request that fetch->template needs, or delivers it. */
static void complete_template(struct fetch *fetch)
{
	struct template *template = fetch->template;
	struct rpc_request request = {fetch->coin->program_call, .done = handle_program_reply};
	size_t count = template->address_payee_count;

	for (; count && fetch->addresses[count - 1].script.size &&
	       strcmp(fetch->addresses[count - 1].text, template->address_payees[count - 1].address) == 0;
	     count--)
		template_resolve_payee(template, &fetch->addresses[count - 1].script);
	if (count)
		request = (struct rpc_request){"validateaddress",
					       json_pack("[s]", template->address_payees[count - 1].address),
					       .done = handle_address_reply};
	else if (fetch->needs_parent_time)
		request = (struct rpc_request){"getblockheader",
					       json_pack("[sb]", digest_format(&template->prevhash).text, true),
					       .done = handle_parent_reply};
	request.context = fetch;
	if (request.method)
		rpc_call(fetch->rpc, &fetch->call, &request);
	else
		deliver_result(fetch);
}

static void fill_spare_buffer(void *context)
{
	struct spare_buffer *spare = context;

	bytes_extend(&spare->memory, 2 * spare->expected_size); /* address space, for a larger template */
	memset(spare->memory.data, 1, spare->expected_size);
	spare->memory.size = 0;
}

static void finish_spare_buffer(void *context)
{
	((struct spare_buffer *)context)->is_filling = false;
}

void spare_buffer_prepare(struct spare_buffer *spare, struct background *background, size_t expected_size)
{
	if (spare->is_filling || spare->memory.data)
		return;
	spare->is_filling = true;
	spare->expected_size = expected_size;
	background_run(background, fill_spare_buffer, finish_spare_buffer, spare);
}

/* The loop would otherwise wait for the node to send more, and the text is still in the cache. */
static void handle_partial_body(void *context, const char *data, size_t size)
{
	struct fetch *fetch = context;

	if (size) {
		transaction_list_scan_prefix(&fetch->transactions, data, size);
		return;
	}
	transaction_list_clear(&fetch->transactions);
	if (fetch->spare->is_filling)
		return;
	fetch->transactions.data = fetch->spare->memory;
	fetch->spare->memory = (struct bytes){};
}

static void parse_reply(void *context)
{
	struct fetch *fetch = context;
	struct rpc_reply *reply = &fetch->reply;

	rpc_parse_template_reply(fetch->rpc, reply, &fetch->transactions);
	if (reply->outcome == RPC_OK)
		fetch->template = template_create(reply->result, &fetch->transactions, fetch->coin, &reply->error);
	if (reply->outcome == RPC_OK && !fetch->template) {
		reply->outcome = RPC_ERROR;
		error_set(&reply->error, "the node at %s returned an unusable template: %s", rpc_get_url(fetch->rpc),
			  reply->error.text);
	} else if (reply->outcome == RPC_ERROR && reply->code == RPC_CODE_BAD_PARAMETER) {
		error_set(&reply->error, "%s; check that it is a %s node", reply->error.text, fetch->coin->name);
	}
	rpc_reply_clear(reply);
}

static void handle_parsed_reply(void *context)
{
	struct fetch *fetch = context;

	fetch->parsing = false;
	if (fetch->template)
		complete_template(fetch);
	else
		deliver_result(fetch);
}

static void handle_reply(void *context, struct rpc_reply *reply)
{
	struct fetch *fetch = context;

	fetch->reply = *reply;
	if (!reply->unparsed_body) {
		deliver_result(fetch);
		return;
	}
	reply->unparsed_body = nullptr;
	fetch->parsing = true;
	background_run(fetch->background, parse_reply, handle_parsed_reply, fetch);
}

json_t *create_template_request(const struct coin *coin)
{
	json_t *rules = check_allocation(json_array());

	for (size_t i = 0; i < coin->rules.count; i++)
		json_array_append_new(rules, json_string(coin->rules.items[i]));
	return check_allocation(
		json_pack("{s:o, s:[sss]}", "rules", rules, "capabilities", "coinbasevalue", "longpoll", "proposal"));
}

void fetch_start(struct fetch *fetch, const char *long_poll_id, bool is_test_network)
{
	const struct coin *coin = fetch->coin;
	json_t *request = create_template_request(coin), *params = check_allocation(json_pack("[o]", request));

	if (long_poll_id)
		json_object_set_new(request, "longpollid", json_string(long_poll_id));
	for (size_t i = 0; i < coin->template_arguments.count; i++)
		json_array_append_new(params, json_string(coin->template_arguments.items[i]));
	fetch->needs_parent_time = is_test_network && coin->test_difficulty_steps.count;
	fetch->requested_at = get_monotonic_time();
	rpc_call(fetch->rpc, &fetch->call,
		 &(struct rpc_request){"getblocktemplate", params,
				       .timeout_seconds =
					       long_poll_id ? LONG_POLL_TIMEOUT_SECONDS : TEMPLATE_TIMEOUT_SECONDS,
				       .defer_parsing = true, .done = handle_reply, .context = fetch,
				       .handle_partial_body = handle_partial_body});
}

bool fetch_is_busy(const struct fetch *fetch)
{
	return fetch->call || fetch->parsing;
}

void fetch_cancel(struct fetch *fetch)
{
	if (fetch->parsing)
		return;
	rpc_cancel(&fetch->call);
	transaction_list_clear(&fetch->transactions);
	discard_template(fetch, RPC_TIMED_OUT);
}

struct fetch *fetch_create(struct rpc *rpc, const struct coin *coin, struct background *background,
			   struct spare_buffer *spare, void (*done)(void *context, const struct fetch_result *result),
			   void *context)
{
	struct fetch *fetch = allocate_array(1, sizeof *fetch);

	*fetch = (struct fetch){rpc, coin, background, spare, done, context, .call = nullptr};
	return fetch;
}

void fetch_free(struct fetch *fetch)
{
	fetch_cancel(fetch);
	free(fetch);
}
