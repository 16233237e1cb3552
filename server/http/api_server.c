#include "http/api_server.h"

#include <event2/bufferevent.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/queue.h>

#include "base/background.h"
#include "base/log.h"
#include "base/timer.h"
#include "http/api.h"
#include "http/audit_stream.h"
#include "http/http_listener.h"
#include "http/http_response.h"
#include "http/json.h"
#include "http/public_json.h"
#include "http/worker_list.h"
#include "pool/auth.h"

#define JSON_TYPE "application/json"

static constexpr double SWEEP_INTERVAL_SECONDS = 0.25;

/* A client that has only shut down its sending side cannot be told from one that has gone, so it gets this long. */
static constexpr double HALF_CLOSE_SECONDS = 0.5;

/* If the node has not validated a query's address by then, the text is matched literally. */
static constexpr double RESOLVE_TIMEOUT_SECONDS = 2;

enum exchange_state {
	EXCHANGE_RESOLVING, /* waiting for the node to validate the query's address */
	EXCHANGE_QUEUED,    /* waiting for its executor */
	EXCHANGE_RUNNING,   /* its executor or the encoder refers to it, so it cannot be dropped */
	EXCHANGE_STREAMING, /* waiting for the client to read */
};

/* Each executor but the first runs one query at a time, so that the others can be dropped without any cost. */
enum executor { EXECUTOR_MEMORY, EXECUTOR_WORKER_LIST, EXECUTOR_LEDGER, EXECUTOR_COUNT };

/* A pending request. If a write fails, libevent frees the connection, and leaves `request` to be freed here. */
struct api_exchange {
	TAILQ_ENTRY(api_exchange) link;
	struct api_server *server;
	struct evhttp_request *request;
	const struct api_resource *resource;
	struct api_query query;
	enum exchange_state state;
	double start_time; /* monotonic */

	struct payee_lookup *lookup;           /* while it is pending */
	struct ledger_request *ledger_request; /* likewise */
	json_t *document;                      /* until it is encoded into `body` */
	struct worker_page *page;
	struct audit_stream *audit;
	bool has_sent_headers;
	struct evbuffer *body;
	bool failed;
};

/* One of the two functions is set. */
struct api_resource {
	const char *name;
	json_t *(*serialize)(const struct pool *pool, const struct api_query *query);
	void (*start_query)(struct api_exchange *exchange);
	enum executor executor;
	const char *const *public_keys; /* what a member may see of it; NULL if it is the operator's alone */
};

struct api_server {
	const struct pool *pool;
	bool is_public;
	struct auditor *auditor;
	struct worker_list *worker_list;
	struct background *encoder;
	TAILQ_HEAD(, api_exchange) exchanges; /* oldest first */
	size_t exchange_count;
	bool is_busy[EXECUTOR_COUNT];
	struct event *dispatch_timer, *sweep_timer;
	struct log_limit failure_log;
};

/* Exchanges */

static void free_exchange(struct api_exchange *exchange)
{
	TAILQ_REMOVE(&exchange->server->exchanges, exchange, link);
	exchange->server->exchange_count--;
	auth_cancel_lookup(exchange->lookup);
	ledger_cancel_request(exchange->ledger_request);
	evbuffer_free(exchange->body);
	audit_stream_free(exchange->audit);
	free(exchange->page);
	free(exchange);
}

static void refuse_exchange(struct api_exchange *exchange, int status_code, const char *message)
{
	http_send_text(exchange->request, status_code, message);
	free_exchange(exchange);
}

static void drop_exchange(struct api_exchange *exchange)
{
	struct evhttp_connection *connection = evhttp_request_get_connection(exchange->request);

	if (connection)
		evhttp_connection_free(connection);
	else
		evhttp_request_free(exchange->request);
	free_exchange(exchange);
}

/* libevent does not read from a connection whose response is pending, so it does not notice a disconnection. */
static bool has_client_disconnected(const struct api_exchange *exchange, double half_close_seconds)
{
	struct evhttp_connection *connection = evhttp_request_get_connection(exchange->request);

	if (!connection)
		return true;
	bool drops_half_closed = exchange->state != EXCHANGE_STREAMING &&
				 get_monotonic_time() >= exchange->start_time + half_close_seconds;
	struct pollfd client = {.fd = bufferevent_getfd(evhttp_connection_get_bufferevent(connection)),
				.events = drops_half_closed ? POLLRDHUP : 0};

	return poll(&client, 1, 0) == 1;
}

static void drop_disconnected_exchanges(struct api_server *server, double half_close_seconds)
{
	for (struct api_exchange *exchange = TAILQ_FIRST(&server->exchanges), *next; exchange; exchange = next) {
		next = TAILQ_NEXT(exchange, link);
		if (exchange->state != EXCHANGE_RUNNING && has_client_disconnected(exchange, half_close_seconds))
			drop_exchange(exchange);
	}
}

static void enqueue_exchange(struct api_exchange *exchange)
{
	auth_cancel_lookup(exchange->lookup);
	exchange->lookup = nullptr;
	exchange->state = EXCHANGE_QUEUED;
	timer_start(exchange->server->dispatch_timer, 0);
}

static TIMER_CALLBACK(handle_sweep_timer, context)
{
	struct api_server *server = context;
	struct api_exchange *exchange;

	drop_disconnected_exchanges(server, HALF_CLOSE_SECONDS);
	TAILQ_FOREACH (exchange, &server->exchanges, link)
		if (exchange->state == EXCHANGE_RESOLVING &&
		    get_monotonic_time() > exchange->start_time + RESOLVE_TIMEOUT_SECONDS)
			enqueue_exchange(exchange);
}

static void release_executor(const struct api_exchange *exchange)
{
	exchange->server->is_busy[exchange->resource->executor] = false;
	timer_start(exchange->server->dispatch_timer, 0);
}

static const char *const *get_public_keys(const struct api_exchange *exchange)
{
	return exchange->server->is_public ? exchange->resource->public_keys : nullptr;
}

static void add_count_header(const struct api_exchange *exchange, uint64_t count)
{
	char value[24];

	sprintf(value, "%" PRIu64, count);
	http_add_header(exchange->request, "X-Total-Count", value);
}

/* Documents of bounded size */

static void send_body(void *context)
{
	struct api_exchange *exchange = context;

	if (exchange->failed) {
		http_send_text(exchange->request, HTTP_SERVUNAVAIL, "the ledger query failed; see the server's log");
	} else {
		evbuffer_add_buffer(evhttp_request_get_output_buffer(exchange->request), exchange->body);
		http_send_response(exchange->request, HTTP_OK, JSON_TYPE);
	}
	free_exchange(exchange);
}

/* Runs on the encoder thread. */
static void encode_document(void *context)
{
	struct api_exchange *exchange = context;

	if (!exchange->failed)
		append_json(exchange->body, make_json_public(exchange->document, get_public_keys(exchange)));
}

/* Takes ownership of `document`, which is NULL after a failure. The exchange ends in a later loop iteration. */
static void send_document(struct api_exchange *exchange, json_t *document)
{
	exchange->document = document;
	background_run(exchange->server->encoder, encode_document, send_body, exchange);
}

/* Returns false if the query failed. The ledger may call back before it returns, so this must not free `exchange`. */
static bool complete_ledger_query(struct api_exchange *exchange, const struct error *error)
{
	exchange->ledger_request = nullptr;
	exchange->failed = error != nullptr;
	if (error)
		log_warning_limited(&exchange->server->failure_log, "an API request failed: %s", error->text);
	release_executor(exchange);
	return !error;
}

static void handle_blocks(void *exchange, const struct listed_block *blocks, size_t block_count, uint64_t match_count,
			  const struct error *error)
{
	if (!error)
		add_count_header(exchange, match_count);
	send_document(exchange,
		      complete_ledger_query(exchange, error) ? api_serialize_blocks(blocks, block_count) : nullptr);
}

static void handle_history(void *context, const struct history *history, const struct error *error)
{
	struct api_exchange *exchange = context;
	const struct pool *pool = exchange->server->pool;

	send_document(exchange, complete_ledger_query(exchange, error)
					? api_serialize_history(pool, &exchange->query, history)
					: nullptr);
}

static void handle_chain_totals(void *context, const struct chain_totals *chains, size_t chain_count,
				const struct error *error)
{
	struct api_exchange *exchange = context;

	send_document(exchange,
		      complete_ledger_query(exchange, error)
			      ? api_serialize_chains(exchange->server->pool, &exchange->query, chains, chain_count)
			      : nullptr);
}

static const char *get_queried_address(const struct api_query *query)
{
	return *query->member.address ? query->member.address : nullptr;
}

static const struct script *get_queried_script(const struct api_query *query)
{
	return query->member.script.size ? &query->member.script : nullptr;
}

static struct block_filter make_block_filter(const struct api_query *query)
{
	struct block_filter filter = {
		.script = query->member.script, .offset = query->offset, .limit = api_get_row_limit(query)};

	memcpy(filter.address, query->member.address, sizeof filter.address);
	return filter;
}

static void query_blocks(struct api_exchange *exchange)
{
	struct block_filter filter = make_block_filter(&exchange->query);

	exchange->ledger_request =
		ledger_query_blocks(pool_get_ledger(exchange->server->pool), &filter, handle_blocks, exchange);
}

static void query_chains(struct api_exchange *exchange)
{
	const struct pool *pool = exchange->server->pool;
	struct block_filter filter = make_block_filter(&exchange->query);
	struct chain_totals chains[1 + AUXILIARY_MAX] = {};
	struct pool_status status;

	pool_get_status(pool, &status);
	size_t chain_count = 1 + status.settings->auxiliary_count;

	for (size_t i = 0; i < chain_count; i++)
		snprintf(chains[i].chain, sizeof chains[i].chain, "%s",
			 i ? status.settings->auxiliary[i - 1].name : status.settings->coin->name);
	exchange->ledger_request = ledger_query_chain_totals(pool_get_ledger(pool), &filter, chains, chain_count,
							     handle_chain_totals, exchange);
}

static void query_history(struct api_exchange *exchange)
{
	const struct api_query *query = &exchange->query;

	exchange->ledger_request = ledger_query_member_history(pool_get_ledger(exchange->server->pool), query->span,
							       get_queried_address(query), get_queried_script(query),
							       handle_history, exchange);
}

/* The workers document */

/* libevent calls this when the socket has accepted the previous part. */
static void stream_next_part(struct evhttp_connection *, void *context)
{
	struct api_exchange *exchange = context;

	if (worker_page_serialize_part(exchange->page, exchange->body, exchange->server->pool,
				       get_public_keys(exchange))) {
		evhttp_send_reply_chunk_with_cb(exchange->request, exchange->body, stream_next_part, exchange);
		return;
	}
	evhttp_send_reply_chunk(exchange->request, exchange->body);
	evhttp_send_reply_end(exchange->request);
	free_exchange(exchange);
}

static void handle_workers(void *context, struct worker_page *page)
{
	struct api_exchange *exchange = context;
	struct evhttp_request *request = exchange->request;
	char value[32];

	release_executor(exchange);
	exchange->page = page;
	add_count_header(exchange, page->match_count);
	sprintf(value, "%g", page->hashes_per_second);
	http_add_header(request, "X-Total-Hashrate", value);
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD ||
	    !worker_page_serialize_part(page, exchange->body, exchange->server->pool, get_public_keys(exchange))) {
		send_body(exchange);
		return;
	}
	exchange->state = EXCHANGE_STREAMING;
	http_start_stream(request, JSON_TYPE);
	evhttp_send_reply_chunk_with_cb(request, exchange->body, stream_next_part, exchange);
}

static void query_workers(struct api_exchange *exchange)
{
	worker_list_query(exchange->server->worker_list, &exchange->query, handle_workers, exchange);
}

/* The audit file */

static void request_audit_part(struct evhttp_connection *, void *context)
{
	audit_stream_resume(((struct api_exchange *)context)->audit);
}

static void handle_audit_part(void *context, struct evbuffer *part)
{
	struct api_exchange *exchange = context;
	struct evhttp_request *request = exchange->request;

	if (!part) {
		if (exchange->has_sent_headers)
			evhttp_send_reply_end(request);
		else if (audit_stream_is_absent(exchange->audit))
			http_send_text(request, HTTP_NOTFOUND,
				       "there is no such audit file; the pool's log has the cause");
		else
			http_send_text(request, HTTP_SERVUNAVAIL, "the ledger cannot be read; see the pool's log");
		free_exchange(exchange);
		return;
	}
	if (!exchange->has_sent_headers) {
		http_add_header(request, "Content-Disposition", "attachment; filename=\"audit.jsonl\"");
		http_start_stream(request, "application/jsonl");
		exchange->has_sent_headers = true;
	}
	evhttp_send_reply_chunk_with_cb(request, part, request_audit_part, exchange);
}

static void start_audit(struct api_exchange *exchange)
{
	const struct api_query *query = &exchange->query;

	if (evhttp_request_get_command(exchange->request) == EVHTTP_REQ_HEAD) {
		refuse_exchange(exchange, HTTP_BADMETHOD, "an audit file is written on demand; use GET");
		return;
	}
	exchange->state = EXCHANGE_STREAMING;
	exchange->audit =
		audit_stream_create(exchange->server->auditor, exchange->server->pool,
				    query->has_block_id ? &query->block_id : nullptr, handle_audit_part, exchange);
	if (!exchange->audit)
		refuse_exchange(exchange, HTTP_SERVUNAVAIL, "other audit files are being sent; try again later");
}

/* Requests */

#define KEYS(...) ((const char *const[]){__VA_ARGS__ __VA_OPT__(, ) nullptr})

/* The page says why its address is refused; the status code is for programs. */
static void send_member_page(struct api_exchange *exchange)
{
	enum payee_status status = exchange->query.member_status;

	http_send_asset(exchange->request, status == PAYEE_INVALID ? HTTP_NOTFOUND : HTTP_OK, "member.html");
	free_exchange(exchange);
}

static const struct api_resource member_page = {"", .start_query = send_member_page};

static const struct api_resource resources[] = {
	{"status", .serialize = api_serialize_status,
	 .public_keys =
		 KEYS("version", "time", "started", "hashrate", "authority_key", "health", "checks", "topic",
		      "severity", "summary", "advice", "workers", "states", "mining", "starting", "stalled", "quiet",
		      "rejected", "refused", "offline", "failing", "accepted", "best_difficulty", "last_share", "coin",
		      "name", "ticker", "algorithm", "network", "maturity", "decimals", "work", "source", "height",
		      "transactions", "difficulty", "seconds_to_block", "proof", "state", "payout", "mode", "window",
		      "fee_percent", "stratum", "listeners", "port", "tls", "protocol", "needs_password")},
	{"address", .serialize = api_serialize_address,
	 .public_keys = KEYS("address", "script", "status", "active", "problem")},
	{"coinbase", .serialize = api_serialize_coinbase},
	{"window", .serialize = api_serialize_window},
	{"omitted", .serialize = api_serialize_omitted},
	{"adjustments", .serialize = api_serialize_adjustments,
	 .public_keys = KEYS("time", "kind", "chain", "amount", "outgoing")},
	{"workers", .start_query = query_workers, .executor = EXECUTOR_WORKER_LIST,
	 .public_keys = KEYS("name", "label", "address", "state", "connections", "hashrate", "difficulty",
			     "share_interval", "accepted", "rejected", "work", "upstream_work", "best_difficulty",
			     "last_share", "refusal", "refusal_time", "agent", "protocol", "auxiliary_addresses")},
	{"blocks", .start_query = query_blocks, .executor = EXECUTOR_LEDGER,
	 .public_keys = KEYS("chain", "height", "hash", "status", "reason", "confirmations", "time", "reward", "effort",
			     "amount", "paid")},
	{"chains", .start_query = query_chains, .executor = EXECUTOR_LEDGER,
	 .public_keys = KEYS("name", "ticker", "decimals", "maturity", "round_start", "round_work", "effort", "mature",
			     "immature", "member", "address", "pending_address", "window_share", "pays_finder",
			     "next_payment", "balance", "omission", "reason")},
	{"history", .start_query = query_history, .executor = EXECUTOR_LEDGER,
	 .public_keys = KEYS("start", "end", "since", "period", "hashrates", "average")},
	{"audit", .start_query = start_audit, .public_keys = KEYS()},
};

/* On the members' listener, text that is not an address must not select anybody's workers by name. */
static bool needs_valid_address(const struct api_exchange *exchange)
{
	const struct api_resource *resource = exchange->resource;

	return exchange->server->is_public && resource != &member_page && resource->serialize != api_serialize_address;
}

/* Starts one exchange in each loop iteration, because serializing a document can take milliseconds. */
static TIMER_CALLBACK(start_next_exchange, context)
{
	struct api_server *server = context;
	struct api_exchange *exchange;

	TAILQ_FOREACH (exchange, &server->exchanges, link)
		if (exchange->state == EXCHANGE_QUEUED && !server->is_busy[exchange->resource->executor])
			break;
	if (!exchange)
		return;
	const struct api_resource *resource = exchange->resource;

	timer_start(server->dispatch_timer, 0);
	if (needs_valid_address(exchange) && exchange->query.member_status == PAYEE_INVALID) {
		refuse_exchange(exchange, HTTP_NOTFOUND, exchange->query.address_error_message);
		return;
	}
	exchange->state = EXCHANGE_RUNNING;
	server->is_busy[resource->executor] = resource->executor != EXECUTOR_MEMORY;
	if (resource->serialize)
		send_document(exchange, resource->serialize(server->pool, &exchange->query));
	else
		resource->start_query(exchange);
}

/* Text that is not known to be an address is matched literally. */
static void handle_address(void *context, const struct payee_result *result)
{
	struct api_exchange *exchange = context;

	exchange->lookup = nullptr;
	if (result->status != PAYEE_UNVERIFIED)
		snprintf(exchange->query.address_error_message, sizeof exchange->query.address_error_message, "%s",
			 result->reason);
	exchange->query.member_status = result->status;
	if (result->script)
		exchange->query.member.script = *result->script;
	if (result->status != PAYEE_INVALID && *result->address)
		snprintf(exchange->query.member.address, sizeof exchange->query.member.address, "%s", result->address);
	enqueue_exchange(exchange);
}

static void begin_exchange(struct api_server *server, struct evhttp_request *request,
			   const struct api_resource *resource, const struct api_query *query)
{
	if (server->exchange_count >= HTTP_CONNECTIONS_MAX)
		drop_disconnected_exchanges(server, 0);
	if (server->exchange_count >= HTTP_CONNECTIONS_MAX) {
		http_send_text(request, HTTP_SERVUNAVAIL, "too many requests are pending");
		return;
	}
	struct api_exchange *exchange = allocate_array(1, sizeof *exchange);

	*exchange = (struct api_exchange){.server = server,
					  .request = request,
					  .resource = resource,
					  .query = *query,
					  .start_time = get_monotonic_time(),
					  .body = check_allocation(evbuffer_new())};
	TAILQ_INSERT_TAIL(&server->exchanges, exchange, link);
	server->exchange_count++;
	if (*query->member.address)
		exchange->lookup = auth_resolve_address(pool_get_auth(server->pool), query->member.address,
							handle_address, exchange);
	else
		enqueue_exchange(exchange);
}

/* Sets `error` to the list of resources if there is none called `name`. */
static const struct api_resource *find_resource(const struct api_server *server, const char *name, struct error *error)
{
	error_set(error, "unknown resource; the API has");
	for (size_t i = 0; i < COUNT_OF(resources); i++) {
		if (server->is_public && !resources[i].public_keys)
			continue;
		if (strcmp(resources[i].name, name) == 0)
			return &resources[i];
		error_set(error, "%s%s %s", error->text, i ? "," : "", resources[i].name);
	}
	return nullptr;
}

void api_server_handle_request(struct api_server *server, struct evhttp_request *request, const char *resource_name)
{
	struct error error;
	const struct api_resource *resource = find_resource(server, resource_name, &error);
	struct api_query query;

	if (!resource)
		http_send_text(request, HTTP_NOTFOUND, error.text);
	else if (!api_parse_query(&query, evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request)), &error))
		http_send_text(request, HTTP_BADREQUEST, error.text);
	else if (server->is_public && !api_get_member(&query))
		http_send_text(request, HTTP_BADREQUEST, "address is required");
	else
		begin_exchange(server, request, resource, &query);
}

void api_server_handle_member_page(struct api_server *server, struct evhttp_request *request, const char *address)
{
	struct api_query query = {.member_status = PAYEE_UNVERIFIED};

	snprintf(query.member.address, sizeof query.member.address, "%s", address);
	begin_exchange(server, request, &member_page, &query);
}

struct api_server *api_server_create(struct event_base *base, const struct pool *pool, bool is_public)
{
	struct api_server *server = allocate_array(1, sizeof *server);

	server->pool = pool;
	server->is_public = is_public;
	server->auditor = auditor_create(base);
	server->worker_list = worker_list_create(base, pool);
	server->encoder = background_create(base);
	server->dispatch_timer = timer_create_oneshot(base, start_next_exchange, server);
	server->sweep_timer = timer_create_periodic(base, SWEEP_INTERVAL_SECONDS, handle_sweep_timer, server);
	TAILQ_INIT(&server->exchanges);
	return server;
}

void api_server_free(struct api_server *server)
{
	if (!server)
		return;
	worker_list_free(server->worker_list);
	background_free(server->encoder);
	for (struct api_exchange *exchange = TAILQ_FIRST(&server->exchanges), *next; exchange; exchange = next) {
		next = TAILQ_NEXT(exchange, link);
		drop_exchange(exchange);
	}
	auditor_free(server->auditor);
	event_free(server->dispatch_timer);
	event_free(server->sweep_timer);
	free(server);
}
