#include "node/rpc.h"

#include <errno.h>
#include <event2/http.h>
#include <stdio.h>
#include <sys/queue.h>

#include "base/task_group.h"
#include "base/timer.h"
#include "node/reply_json.h"

enum {
	COOKIE_BYTES_MAX = 512,
	COOKIE_TIMEOUT_SECONDS = 2,
	PLAIN_TEXT_BYTES_MAX = 1024,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	CODE_NO_PEERS = -9,
	CODE_SYNCING = -10,
	CODE_WARMING_UP = -28,
};

struct rpc_call {
	LIST_ENTRY(rpc_call) link;
	struct rpc *rpc;
	struct rpc_call **slot;
	struct http_request *http_request; /* NULL while the call waits for the cookie */
	struct evbuffer *unsent_body;      /* only while it waits */
	unsigned credentials_version;      /* with which it was last sent */
	bool has_waited_for_cookie;
	struct rpc_request request; /* of a batch too, except for `done` */
	void (*batch_done)(void *context, struct rpc_reply *replies, size_t reply_count);
	size_t batch_size; /* 0 for a single call */
};

struct rpc {
	const struct node_settings *settings;
	struct http_client *http_client;
	char *authorization;
	unsigned credentials_version; /* incremented when `authorization` changes */
	LIST_HEAD(, rpc_call) calls;

	struct task_group *cookie_tasks; /* NULL without a cookie file */
	struct event *cookie_timer;      /* pending while a call waits for the cookie */
	bool is_reading_cookie;
	int cookie_errno; /* from the last read */
};

struct cookie_read {
	struct rpc *rpc;
	char *path;
	char text[COOKIE_BYTES_MAX];
	int error_number;
};

static void set_credentials(struct rpc *rpc, const char *credentials)
{
	char *authorization = http_format_basic_authorization(credentials);

	rpc->credentials_version += !rpc->authorization || strcmp(authorization, rpc->authorization) != 0;
	free(rpc->authorization);
	rpc->authorization = authorization;
}

static void read_cookie_file(void *context)
{
	struct cookie_read *cookie = context;
	FILE *file = fopen(cookie->path, "re");

	cookie->error_number = file ? 0 : errno;
	if (!file)
		return;
	if (!fgets(cookie->text, sizeof cookie->text, file))
		cookie->error_number = ferror(file) ? errno : ENODATA;
	fclose(file);
}

/* After a read error the previous credentials stay in use, so that a failing disk does not prevent a submission. */
static void apply_cookie(struct cookie_read *cookie)
{
	cookie->rpc->cookie_errno = cookie->error_number;
	if (!cookie->error_number)
		set_credentials(cookie->rpc, strsep(&(char *){cookie->text}, "\r\n"));
}

static void free_cookie_read(void *context)
{
	struct cookie_read *cookie = context;

	free(cookie->path);
	free(cookie);
}

static void finish_cookie_read(void *context)
{
	struct cookie_read *cookie = context;

	apply_cookie(cookie);
	cookie->rpc->is_reading_cookie = false;
	timer_start(cookie->rpc->cookie_timer, 0);
	free_cookie_read(cookie);
}

static void start_cookie_read(struct rpc *rpc)
{
	static const struct task_functions functions = {read_cookie_file, finish_cookie_read, free_cookie_read};

	if (!rpc->cookie_tasks || rpc->is_reading_cookie)
		return;
	struct cookie_read *cookie = allocate_array(1, sizeof *cookie);

	*cookie = (struct cookie_read){.rpc = rpc, .path = check_allocation(strdup(rpc->settings->cookie))};
	rpc->is_reading_cookie = task_group_run(rpc->cookie_tasks, &functions, cookie);
	if (!rpc->is_reading_cookie)
		free_cookie_read(cookie);
}

static void describe_authentication_failure(const struct rpc *rpc, struct error *error)
{
	const struct node_settings *settings = rpc->settings;

	if (rpc->is_reading_cookie)
		error_set(error, "the node at %s requires a password, and reading its cookie %s has not finished",
			  rpc_get_url(rpc), settings->cookie);
	else if (rpc->cookie_errno)
		error_set(error,
			  "the node at %s requires a password, and its cookie %s cannot be read (%s); set \"cookie\" "
			  "to the node's .cookie file and grant read access, or set \"user\" and \"password\"",
			  rpc_get_url(rpc), settings->cookie, strerror(rpc->cookie_errno));
	else if (settings->cookie)
		error_set(error,
			  "the node at %s refused the password in the cookie %s; set \"cookie\" to the .cookie file in "
			  "that node's data directory",
			  rpc_get_url(rpc), settings->cookie);
	else
		error_set(error,
			  "the node at %s refused the user name or password; use the values of its rpcuser and "
			  "rpcpassword, or of its rpcauth",
			  rpc_get_url(rpc));
}

/* Bitcoin Core reports a full work queue in plain text, with status 503, or 500 in older versions and their forks. */
static bool is_overloaded(const struct http_response *response)
{
	static const char text[] = "Work queue depth exceeded";

	return response->status == HTTP_SERVUNAVAIL ||
	       (response->status == HTTP_INTERNAL && evbuffer_get_length(response->body) <= PLAIN_TEXT_BYTES_MAX &&
		evbuffer_search(response->body, text, sizeof text - 1, nullptr).pos >= 0);
}

static size_t get_reply_bytes_max(const struct rpc_request *request)
{
	return request->defer_parsing ? RPC_LARGE_REPLY_BYTES_MAX : RPC_REPLY_BYTES_MAX;
}

/* Returns true, with the outcome and error set in `reply`, if `response` has no JSON-RPC body to parse. */
static bool detect_http_failure(const struct rpc *rpc, struct rpc_reply *reply, const struct http_response *response,
				const struct rpc_request *request)
{
	const char *method = request->method;

	reply->outcome = RPC_UNREACHABLE;
	if (response->timed_out) {
		reply->outcome = RPC_TIMED_OUT;
		error_set(&reply->error,
			  "the node at %s did not answer %s in time; check that it is not stuck or overloaded",
			  rpc_get_url(rpc), method);
	} else if (!response->status) {
		error_set(&reply->error,
			  "cannot reach the node at %s (%s); check that it is running with server=1 and that "
			  "the URL has its RPC port",
			  rpc_get_url(rpc), response->error_message);
	} else if (response->status == HTTP_UNAUTHORIZED) {
		describe_authentication_failure(rpc, &reply->error);
	} else if (response->status == HTTP_FORBIDDEN) {
		error_set(&reply->error,
			  "the node at %s forbids %s from this machine; check its rpcallowip and rpcwhitelist",
			  rpc_get_url(rpc), method);
	} else if (is_overloaded(response)) {
		reply->outcome = RPC_NOT_READY;
		error_set(&reply->error,
			  "the node at %s is too busy to answer (HTTP %d); if this persists, increase its rpcworkqueue",
			  rpc_get_url(rpc), response->status);
	} else if (response->is_truncated) {
		error_set(&reply->error, "the reply of %s to %s is longer than %zu bytes, or has invalid chunks",
			  rpc_get_url(rpc), method, get_reply_bytes_max(request));
	} else {
		return false;
	}
	return true;
}

static void parse_error(const struct rpc *rpc, struct rpc_reply *reply, const json_t *error, const char *method)
{
	const char *message = json_string_value(json_is_object(error) ? json_object_get(error, "message") : error);

	reply->code = (int)json_integer_value(json_object_get(error, "code"));
	snprintf(reply->message, sizeof reply->message, "%s", message ? message : "no reason given");
	const char *state = reply->code == CODE_WARMING_UP ? "is warming up"
			    : reply->code == CODE_SYNCING  ? "is still syncing"
			    : reply->code == CODE_NO_PEERS ? "has no peers"
							   : nullptr;

	reply->outcome = state ? RPC_NOT_READY : RPC_ERROR;
	if (state)
		error_set(&reply->error, "the node at %s %s (%s); waiting for it", rpc_get_url(rpc), state,
			  reply->message);
	else
		error_set(&reply->error, "the node at %s refused %s: %s (code %d)", rpc_get_url(rpc), method,
			  reply->message, reply->code);
}

/* Sets the outcome of `reply` from a JSON-RPC response object, which may be NULL. */
static void read_response_object(const struct rpc *rpc, struct rpc_reply *reply, const json_t *object,
				 const char *method)
{
	const json_t *error = json_object_get(object, "error");

	if (error && !json_is_null(error)) {
		parse_error(rpc, reply, error, method);
	} else if (json_object_get(object, "result")) {
		reply->outcome = RPC_OK;
		reply->result = json_incref(json_object_get(object, "result"));
	} else {
		reply->outcome = RPC_UNREACHABLE;
		error_set(&reply->error,
			  "%s answered %s with HTTP %d and no JSON-RPC reply; check that the URL has the "
			  "node's RPC port",
			  rpc_get_url(rpc), method, reply->status);
	}
}

/* Frees reply->unparsed_body. Returns NULL, with the outcome and error set in `reply`, if that is not JSON. */
static json_t *parse_body(const struct rpc *rpc, struct rpc_reply *reply, const char *method,
			  struct transaction_list *transactions)
{
	size_t size = evbuffer_get_length(reply->unparsed_body);
	const char *text = (const char *)evbuffer_pullup(reply->unparsed_body, -1);
	struct error reason;
	json_t *root = reply_json_parse(transactions, text, size,
					transactions ? RPC_LARGE_REPLY_VALUES_MAX : RPC_REPLY_VALUES_MAX, &reason);

	if (!root && size && (*text == '{' || *text == '[')) {
		reply->outcome = RPC_UNREACHABLE;
		error_set(&reply->error, "cannot parse the reply of %s to %s: %s", rpc_get_url(rpc), method,
			  reason.text);
	} else if (!root) {
		read_response_object(rpc, reply, nullptr, method);
	}
	evbuffer_free(reply->unparsed_body);
	reply->unparsed_body = nullptr;
	return root;
}

static void parse_reply(const struct rpc *rpc, struct rpc_reply *reply, const char *method,
			struct transaction_list *transactions)
{
	json_t *root = parse_body(rpc, reply, method, transactions);

	if (root)
		read_response_object(rpc, reply, root, method);
	json_decref(root);
}

void rpc_parse_reply(const struct rpc *rpc, struct rpc_reply *reply, const char *method)
{
	parse_reply(rpc, reply, method, nullptr);
}

void rpc_parse_template_reply(const struct rpc *rpc, struct rpc_reply *reply, struct transaction_list *transactions)
{
	parse_reply(rpc, reply, "getblocktemplate", transactions);
}

/* bcoin uses its general error code. */
bool rpc_is_block_unknown(const struct rpc_reply *reply)
{
	return reply->outcome == RPC_ERROR &&
	       (reply->code == RPC_CODE_NOT_FOUND || strstr(reply->message, "Block not found"));
}

bool rpc_is_refused(const struct rpc_reply *reply)
{
	if (rpc_has_answer(reply))
		return reply->outcome == RPC_ERROR && reply->code == RPC_CODE_METHOD_NOT_FOUND;
	return reply->status == HTTP_FORBIDDEN || reply->status == HTTP_BADMETHOD;
}

void rpc_reply_clear(struct rpc_reply *reply)
{
	json_decref(reply->result);
	if (reply->unparsed_body)
		evbuffer_free(reply->unparsed_body);
	reply->result = nullptr;
	reply->unparsed_body = nullptr;
}

static void call_free(struct rpc_call *call)
{
	if (call->slot)
		*call->slot = nullptr;
	if (call->unsent_body)
		evbuffer_free(call->unsent_body);
	LIST_REMOVE(call, link);
	free(call);
}

/* JSON-RPC allows the responses in any order. If the node refuses the whole batch, it returns one error object. */
static const json_t *find_batch_response(const json_t *root, size_t id)
{
	size_t count = json_array_size(root);

	for (size_t i = 0; i < count; i++) {
		const json_t *response = json_array_get(root, (id + i) % count);
		const json_t *response_id = json_object_get(response, "id");

		if (json_is_integer(response_id) && json_integer_value(response_id) == (json_int_t)id)
			return response;
	}
	return json_is_null(json_object_get(root, "error")) || !json_object_get(root, "error") ? nullptr : root;
}

static void deliver_batch(const struct rpc_call *call, struct rpc_reply *reply)
{
	struct rpc_reply *replies = allocate_array(call->batch_size, sizeof *replies);
	json_t *root = reply->unparsed_body ? parse_body(call->rpc, reply, call->request.method, nullptr) : nullptr;

	for (size_t i = 0; i < call->batch_size; i++) {
		replies[i] = *reply;
		if (root)
			read_response_object(call->rpc, &replies[i], find_batch_response(root, i),
					     call->request.method);
	}
	json_decref(root);
	call->batch_done(call->request.context, replies, call->batch_size);
	for (size_t i = 0; i < call->batch_size; i++)
		rpc_reply_clear(&replies[i]);
	free(replies);
}

static void finish_call(struct rpc_call *finished, struct http_response *response)
{
	const struct rpc_call call = *finished;
	struct rpc_reply reply = {.status = response->status};

	call_free(finished);
	if (!detect_http_failure(call.rpc, &reply, response, &call.request)) {
		reply.unparsed_body = check_allocation(evbuffer_new());
		evbuffer_add_buffer(reply.unparsed_body, response->body);
	}
	if (call.batch_size) {
		deliver_batch(&call, &reply);
		return;
	}
	if (reply.unparsed_body && !call.request.defer_parsing)
		rpc_parse_reply(call.rpc, &reply, call.request.method);
	call.request.done(call.request.context, &reply);
	rpc_reply_clear(&reply);
}

static void handle_response(void *context, struct http_response *response)
{
	struct rpc_call *call = context;
	struct rpc *rpc = call->rpc;

	if (response->status == HTTP_UNAUTHORIZED && rpc->cookie_tasks && !call->has_waited_for_cookie) {
		call->has_waited_for_cookie = true;
		call->http_request = nullptr;
		call->unsent_body = check_allocation(evbuffer_new());
		evbuffer_add_buffer(call->unsent_body, response->request_body);
		start_cookie_read(rpc);
		if (!evtimer_pending(rpc->cookie_timer, nullptr))
			timer_start(rpc->cookie_timer, COOKIE_TIMEOUT_SECONDS);
		return;
	}
	if (!response->status) /* the node may be restarting, and it delays its reply to a wrong password */
		start_cookie_read(rpc);
	finish_call(call, response);
}

static void handle_partial_body(void *context, const char *data, size_t size)
{
	const struct rpc_request *request = &((struct rpc_call *)context)->request;

	if (request->handle_partial_body)
		request->handle_partial_body(request->context, data, size);
}

static void send_call(struct rpc_call *call)
{
	const struct rpc_request *request = &call->request;

	call->credentials_version = call->rpc->credentials_version;
	call->http_request = http_client_post(
		call->rpc->http_client,
		&(struct http_request_params){.content_type = "application/json",
					      .authorization = call->rpc->authorization,
					      .body = call->unsent_body,
					      .timeout_seconds = request->timeout_seconds > 0 ? request->timeout_seconds
											      : RPC_TIMEOUT_SECONDS,
					      .response_bytes_max = get_reply_bytes_max(request),
					      .is_urgent = request->is_urgent,
					      .handle_response = handle_response,
					      .handle_partial_body = handle_partial_body,
					      .context = call});
	evbuffer_free(call->unsent_body);
	call->unsent_body = nullptr;
}

/* A callback may cancel other calls, so the timer ends one call at a time. */
static TIMER_CALLBACK(resume_waiting_calls, context)
{
	struct rpc *rpc = context;
	struct rpc_call *call;

	LIST_FOREACH (call, &rpc->calls, link) {
		if (call->http_request)
			continue;
		if (call->credentials_version != rpc->credentials_version) {
			send_call(call);
			continue;
		}
		timer_start(rpc->cookie_timer, 0);
		finish_call(call, &(struct http_response){.status = HTTP_UNAUTHORIZED});
		return;
	}
}

/* Uses `params_text` if `params` is NULL. */
static void append_request_object(struct evbuffer *body, size_t id, const char *method, const json_t *params,
				  const char *params_text)
{
	char *serialized = params ? check_allocation(json_dumps(params, JSON_COMPACT)) : nullptr;
	const char *text = serialized ? serialized : params_text ? params_text : "[]";

	evbuffer_add_printf(body, "{\"jsonrpc\":\"1.0\",\"id\":%zu,\"method\":\"%s\",\"params\":", id, method);
	evbuffer_add(body, text, strlen(text));
	evbuffer_add(body, "}", 1);
	free(serialized);
}

/* Copies `prototype`, and takes ownership of `body`. */
static void start_call(const struct rpc_call *prototype, struct evbuffer *body)
{
	struct rpc_call *call = allocate_array(1, sizeof *call);

	*call = *prototype;
	call->unsent_body = body;
	LIST_INSERT_HEAD(&call->rpc->calls, call, link);
	if (call->slot)
		*call->slot = call;
	send_call(call);
}

void rpc_call(struct rpc *rpc, struct rpc_call **slot, const struct rpc_request *request)
{
	struct evbuffer *body = check_allocation(evbuffer_new());

	append_request_object(body, 1, request->method, request->params, request->params_text);
	json_decref(request->params);
	start_call(&(struct rpc_call){.rpc = rpc, .slot = slot, .request = *request}, body);
}

void rpc_call_batch(struct rpc *rpc, struct rpc_call **slot, const struct rpc_batch_request *request)
{
	struct evbuffer *body = check_allocation(evbuffer_new());
	size_t count = json_array_size(request->params_list);

	for (size_t i = 0; i < count; i++) {
		evbuffer_add(body, i ? "," : "[", 1);
		append_request_object(body, i, request->method, json_array_get(request->params_list, i), nullptr);
	}
	evbuffer_add(body, "]", 1);
	json_decref(request->params_list);
	start_call(&(struct rpc_call){.rpc = rpc,
				      .slot = slot,
				      .request = {request->method, .context = request->context},
				      .batch_done = request->done,
				      .batch_size = count},
		   body);
}

void rpc_cancel(struct rpc_call **slot)
{
	if (!*slot)
		return;
	if ((*slot)->http_request)
		http_request_cancel((*slot)->http_request);
	call_free(*slot);
}

struct rpc *rpc_create(struct event_base *base, const struct node_settings *settings)
{
	struct rpc *rpc = allocate_array(1, sizeof *rpc);

	rpc->settings = settings;
	rpc->http_client = http_client_create(base, &settings->url);
	rpc->cookie_timer = timer_create_oneshot(base, resume_waiting_calls, rpc);
	if (settings->cookie) {
		struct cookie_read cookie = {.rpc = rpc, .path = settings->cookie};

		if (!settings->defers_cookie_read) { /* otherwise the first refusal starts a read */
			read_cookie_file(&cookie);
			apply_cookie(&cookie);
		}
		rpc->cookie_tasks = task_group_create(base);
	} else {
		char *credentials = format_string("%s:%s", settings->user, settings->password);

		set_credentials(rpc, credentials);
		free(credentials);
	}
	return rpc;
}

void rpc_free(struct rpc *rpc)
{
	if (!rpc)
		return;
	task_group_free(rpc->cookie_tasks);
	event_free(rpc->cookie_timer);
	http_client_free(rpc->http_client);
	for (struct rpc_call *call = LIST_FIRST(&rpc->calls), *next; call; call = next) {
		next = LIST_NEXT(call, link);
		call_free(call);
	}
	free(rpc->authorization);
	free(rpc);
}

const char *rpc_get_url(const struct rpc *rpc)
{
	return rpc->settings->url.display_name;
}
