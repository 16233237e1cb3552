#include "net/http_client.h"

#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <math.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

#include "base/descriptor_reserve.h"
#include "base/text.h"
#include "base/timer.h"
#include "net/resolver.h"
#include "net/transport.h"

enum { HEADER_BYTES_MAX = 65536, WRITE_BYTES_MAX = 1 << 20, READ_BYTES_MAX = 1 << 20, LOOKUP_INTERVAL_SECONDS = 60 };

/* Contiguous memory for a response body of known length. */
struct body_buffer {
	size_t capacity, size;
	char data[];
};

/* The last large buffer is reused, because page faults in new memory double the time to download a full template. */
enum { REUSED_BYTES_MIN = 1 << 18, REUSED_BYTES_MAX = 32 << 20 };
static _Atomic(struct body_buffer *) reusable_buffer;

struct http_request {
	LIST_ENTRY(http_request) link;
	struct http_client *client;
	char *content_type, *authorization;
	struct evbuffer *body;
	size_t response_bytes_max;
	bool is_urgent;
	void (*handle_response)(void *context, struct http_response *response);
	void (*handle_partial_body)(void *context, const char *data, size_t size);
	void *context;

	struct evhttp_connection *connection; /* NULL until the host has an address */
	size_t address_index, attempt_count;
	bool connect_failed;
	double deadline;         /* monotonic seconds */
	struct event *end_timer; /* fires at the deadline, or when an attempt ends */
	struct http_response response;
	int header_status; /* 0 until the headers have arrived */
	uint64_t content_length;
	struct body_buffer *buffer; /* only while the body is read directly from the socket */
};

struct http_client {
	struct event_base *base;
	char *host, *path, *authority;
	uint16_t port;
	bool tls;
	struct resolver *resolver;
	struct resolver_result resolved; /* kept if a lookup fails: a block must not wait for DNS */
	size_t address_index;
	double lookup_time;
	bool lookup_pending;
	LIST_HEAD(, http_request) requests;
};

/* libevent is still using the connection during its callbacks, so the attempt ends in a later loop iteration. */
static void schedule_attempt_end(struct http_request *request, const char *error_message)
{
	if (!request->response.error_message)
		request->response.error_message = error_message;
	timer_start(request->end_timer, 0);
}

/* A TLS error, if there is one, replaces `error_message`. */
static void fail_attempt(struct http_request *request, const char *error_message)
{
	struct bufferevent *stream = evhttp_connection_get_bufferevent(request->connection);
	const SSL *ssl = bufferevent_openssl_get_ssl(stream);
	const char *tls_error = ssl ? tls_get_verify_error(ssl) : nullptr;

	for (unsigned long code; ssl && !tls_error && (code = bufferevent_get_openssl_error(stream));)
		if (ERR_GET_LIB(code) == ERR_LIB_SSL)
			tls_error = ERR_reason_error_string(code);
	schedule_attempt_end(request, tls_error ? tls_error : error_message);
}

static struct body_buffer *acquire_buffer(size_t capacity)
{
	struct body_buffer *buffer =
		capacity >= REUSED_BYTES_MIN ? atomic_exchange(&reusable_buffer, nullptr) : nullptr;

	if (!buffer || buffer->capacity < capacity) {
		buffer = resize_array(buffer, sizeof *buffer + capacity + capacity / 4, 1);
		buffer->capacity = capacity + capacity / 4;
	}
	buffer->size = 0;
	return buffer;
}

/* An evbuffer_ref_cleanup_cb, so any thread may call it. `context` may be NULL. */
static void release_buffer(const void *, size_t, void *context)
{
	struct body_buffer *buffer = context;

	if (buffer && buffer->capacity >= REUSED_BYTES_MIN && buffer->capacity <= REUSED_BYTES_MAX)
		buffer = atomic_exchange(&reusable_buffer, buffer);
	free(buffer);
}

static void complete_attempt(struct http_request *request)
{
	request->response.status = request->header_status;
	schedule_attempt_end(request, "");
}

static void handle_library_error(enum evhttp_request_error error, void *context)
{
	struct http_request *request = context;

	if (request->response.status)
		return;
	request->response.is_truncated = error == EVREQ_HTTP_DATA_TOO_LONG;
	if (request->response.is_truncated)
		complete_attempt(request);
	else
		fail_attempt(request, error == EVREQ_HTTP_INVALID_HEADER ? "the response is not HTTP"
									 : "the connection closed without a response");
}

static void handle_library_response(struct evhttp_request *library_request, void *context)
{
	struct http_request *request = context;

	if (library_request && request->header_status) {
		complete_attempt(request);
	} else if (!request->response.status) {
		request->connect_failed = true;
		fail_attempt(request, "the connection could not be established");
	}
}

/* A delay is a number of seconds or an HTTP date. */
static double parse_retry_after(const struct evkeyvalq *headers)
{
	const char *value = evhttp_find_header(headers, "Retry-After");
	const char *remaining_count = evhttp_find_header(headers, "X-RateLimit-Remaining");
	struct tm date = {};

	if (!value && remaining_count && strcmp(remaining_count, "0") == 0)
		value = evhttp_find_header(headers, "X-RateLimit-Reset-After");
	if (value && strptime(value, "%a, %d %b %Y %H:%M:%S GMT", &date))
		return fmax((double)timegm(&date) - get_wall_time(), 0);
	return value ? fmax(strtod(value, nullptr), 0) : 0;
}

static int handle_headers(struct evhttp_request *library_request, void *context)
{
	struct http_request *request = context;
	const struct evkeyvalq *headers = evhttp_request_get_input_headers(library_request);
	const char *length = evhttp_find_header(headers, "Content-Length");

	request->header_status = evhttp_request_get_response_code(library_request);
	request->response.retry_after_seconds = parse_retry_after(headers);
	if (length && !request->client->tls && !evhttp_find_header(headers, "Transfer-Encoding") &&
	    parse_unsigned(&request->content_length, length, request->response_bytes_max) && request->content_length)
		request->buffer = acquire_buffer(request->content_length);
	if (request->handle_partial_body)
		request->handle_partial_body(request->context, "", 0);
	return 0;
}

/* libevent 2.1 reads 4 kB per loop iteration, which takes three times as long for a full template. It has passed on all
 * that it has read, so reading the socket here keeps the order; only its count of the remaining bytes becomes wrong. */
static void read_body_directly(struct http_request *request, struct evbuffer *first_data)
{
	struct bufferevent *stream = evhttp_connection_get_bufferevent(request->connection);
	struct body_buffer *buffer = request->buffer;
	int copied_size =
		evbuffer_remove(first_data, buffer->data + buffer->size, request->content_length - buffer->size);

	buffer->size += copied_size > 0 ? (size_t)copied_size : 0;
	size_t remaining_size = request->content_length - buffer->size;
	ssize_t read_size =
		remaining_size ? recv(bufferevent_getfd(stream), buffer->data + buffer->size,
				      remaining_size < READ_BYTES_MAX ? remaining_size : READ_BYTES_MAX, MSG_DONTWAIT)
			       : 0;

	buffer->size += read_size > 0 ? (size_t)read_size : 0;
	if (buffer->size < request->content_length) {
		if (request->handle_partial_body)
			request->handle_partial_body(request->context, buffer->data, buffer->size);
		return;
	}
	request->buffer = nullptr;
	evbuffer_add_reference(request->response.body, buffer->data, buffer->size, release_buffer, buffer);
	bufferevent_disable(stream, EV_READ);
	complete_attempt(request);
}

static void handle_body_data(struct evhttp_request *library_request, void *context)
{
	struct http_request *request = context;
	struct evbuffer *data = evhttp_request_get_input_buffer(library_request);

	if (request->buffer)
		read_body_directly(request, data);
	else if (!request->response.status)
		evbuffer_add(request->response.body, evbuffer_pullup(data, -1), evbuffer_get_length(data));
}

/* libevent 2.1 takes an interim response, such as 103 Early Hints, for the final one. The low watermark of `stream`
 * hides an incomplete interim response from libevent. */
static void skip_interim_responses(struct evbuffer *input, const struct evbuffer_cb_info *change, void *stream)
{
	char start[sizeof "HTTP/1.1 1" - 1];

	while (change->n_added && evbuffer_copyout(input, start, sizeof start) == sizeof start) {
		size_t size = evbuffer_get_length(input);
		bool is_interim = memcmp(start, "HTTP/1.1 1", sizeof start) == 0;
		struct evbuffer_ptr end = evbuffer_search(input, "\r\n\r\n", 4, nullptr);

		if (!is_interim || (end.pos < 0 && size > HEADER_BYTES_MAX)) {
			evbuffer_remove_cb(input, skip_interim_responses, stream);
			bufferevent_setwatermark(stream, EV_READ, 0, 0);
			return;
		}
		bufferevent_setwatermark(stream, EV_READ, end.pos < 0 ? size + 1 : 0, 0);
		if (end.pos < 0)
			return;

		evbuffer_drain(input, (size_t)end.pos + 4);
	}
}

static struct evhttp_request *create_library_request(struct http_request *request)
{
	struct evhttp_request *library_request = check_allocation(evhttp_request_new(handle_library_response, request));
	struct evkeyvalq *headers = evhttp_request_get_output_headers(library_request);

	evhttp_request_set_error_cb(library_request, handle_library_error);
	evhttp_request_set_header_cb(library_request, handle_headers);
	evhttp_request_set_chunked_cb(library_request, handle_body_data);
	evhttp_add_header(headers, "Host", request->client->authority);
	evhttp_add_header(headers, "User-Agent", "assay/" ASSAY_VERSION);
	evhttp_add_header(headers, "Connection", "close");
	evhttp_add_header(headers, "Content-Type", request->content_type);
	if (request->authorization)
		evhttp_add_header(headers, "Authorization", request->authorization);
	evbuffer_add_buffer_reference(evhttp_request_get_output_buffer(library_request), request->body);
	return library_request;
}

static struct bufferevent *create_stream(const struct http_client *client)
{
	constexpr int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;

	if (!client->tls)
		return check_allocation(bufferevent_socket_new(client->base, -1, options));
	struct bufferevent *stream = check_allocation(bufferevent_openssl_socket_new(
		client->base, -1, tls_create_client(client->host), BUFFEREVENT_SSL_CONNECTING, options));

	bufferevent_openssl_set_allow_dirty_shutdown(stream, 1);
	return stream;
}

static void start_attempt(struct http_request *request)
{
	struct http_client *client = request->client;
	struct bufferevent *stream = create_stream(client);
	struct timeval library_timeout = {86400, 0}; /* only the request's own deadline applies */

	request->attempt_count++;
	request->address_index = client->address_index % client->resolved.count;
	request->connection = check_allocation(evhttp_connection_base_bufferevent_new(
		client->base, nullptr, stream, client->resolved.addresses[request->address_index], client->port));
	evhttp_connection_set_timeout_tv(request->connection, &library_timeout);
	evhttp_connection_set_max_headers_size(request->connection, HEADER_BYTES_MAX);
	evhttp_connection_set_max_body_size(request->connection, (ev_ssize_t)request->response_bytes_max);
	bufferevent_set_max_single_write(stream, WRITE_BYTES_MAX);
	evbuffer_add_cb(bufferevent_get_input(stream), skip_interim_responses, stream);
	if (request->is_urgent)
		descriptor_reserve_make_available();
	if (evhttp_make_request(request->connection, create_library_request(request), EVHTTP_REQ_POST, client->path) !=
	    0)
		schedule_attempt_end(request, "no socket could be opened");
}

static void restart_attempt(struct http_request *request)
{
	evhttp_connection_free(request->connection);
	evbuffer_drain(request->response.body, evbuffer_get_length(request->response.body));
	request->connect_failed = false;
	request->response.error_message = nullptr;
	request->header_status = 0;
	release_buffer(nullptr, 0, request->buffer);
	request->buffer = nullptr;
	timer_start(request->end_timer, fmax(request->deadline - get_monotonic_time(), 0));
	start_attempt(request);
}

static bool has_address(const struct resolver_result *result, const char *address)
{
	for (size_t i = 0; i < result->count; i++)
		if (strcmp(result->addresses[i], address) == 0)
			return true;
	return false;
}

/* A host that has left its address may not even refuse the connection, which would then last until the deadline. */
static bool is_connecting_to_old_address(const struct http_request *request)
{
	int fd = bufferevent_getfd(evhttp_connection_get_bufferevent(request->connection));
	struct sockaddr_storage peer;
	char *address;

	evhttp_connection_get_peer(request->connection, &address, &(uint16_t){});
	return !request->response.error_message && !has_address(&request->client->resolved, address) &&
	       getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0;
}

static void handle_lookup_result(void *context, const struct resolver_result *result)
{
	struct http_client *client = context;
	struct http_request *request;

	client->lookup_pending = false;
	if (result->count)
		client->resolved = *result;
	LIST_FOREACH (request, &client->requests, link) {
		if (!request->connection && client->resolved.count)
			start_attempt(request);
		else if (!request->connection)
			schedule_attempt_end(request, result->error_message);
		else if (is_connecting_to_old_address(request))
			restart_attempt(request);
	}
}

static void start_lookup(struct http_client *client)
{
	if (client->lookup_pending)
		return;
	client->lookup_pending = true;
	client->lookup_time = get_monotonic_time();
	resolver_look_up(client->resolver, client->host, handle_lookup_result, client);
}

static void close_request(struct http_request *request)
{
	LIST_REMOVE(request, link);
	if (request->connection)
		evhttp_connection_free(request->connection);
	event_free(request->end_timer);
	release_buffer(nullptr, 0, request->buffer);
	free(request->content_type);
	free(request->authorization);
	descriptor_reserve_refill();
}

static void free_request(struct http_request *request)
{
	evbuffer_free(request->body);
	evbuffer_free(request->response.body);
	free(request);
}

void http_request_cancel(struct http_request *request)
{
	close_request(request);
	free_request(request);
}

static TIMER_CALLBACK(finish_attempt, context)
{
	struct http_request *request = context;
	double remaining_seconds = request->deadline - get_monotonic_time();

	if (!request->response.status)
		request->client->address_index = request->address_index + 1;
	if (request->connect_failed && request->attempt_count < request->client->resolved.count &&
	    remaining_seconds > 0) {
		restart_attempt(request);
		return;
	}
	request->response.timed_out = !request->response.error_message;
	if (request->response.timed_out)
		request->response.error_message = "the request timed out";
	close_request(request);
	if (!request->response.status && request->client->resolved.count)
		start_lookup(request->client);
	request->response.request_body = request->body;
	request->handle_response(request->context, &request->response);
	free_request(request);
}

struct http_request *http_client_post(struct http_client *client, const struct http_request_params *params)
{
	struct http_request *request = allocate_array(1, sizeof *request);
	double now = get_monotonic_time();

	*request = (struct http_request){
		.client = client,
		.content_type = check_allocation(strdup(params->content_type)),
		.authorization = params->authorization ? check_allocation(strdup(params->authorization)) : nullptr,
		.body = check_allocation(evbuffer_new()),
		.response_bytes_max = params->response_bytes_max,
		.is_urgent = params->is_urgent,
		.handle_response = params->handle_response,
		.handle_partial_body = params->handle_partial_body,
		.context = params->context,
		.deadline = now + params->timeout_seconds,
		.end_timer = timer_create_oneshot(client->base, finish_attempt, request),
		.response.body = check_allocation(evbuffer_new()),
	};
	evbuffer_add_buffer(request->body, params->body);
	LIST_INSERT_HEAD(&client->requests, request, link);
	timer_start(request->end_timer, params->timeout_seconds);
	if (client->resolved.count)
		start_attempt(request);
	if (!client->resolved.count || params->is_urgent || now > client->lookup_time + LOOKUP_INTERVAL_SECONDS)
		start_lookup(client);
	return request;
}

char *http_format_basic_authorization(const char *credentials)
{
	size_t size = strlen(credentials);
	unsigned char *encoded = allocate_array(4 * (size / 3 + 1) + 1, 1);

	EVP_EncodeBlock(encoded, (const unsigned char *)credentials, (int)size);
	char *authorization = format_string("Basic %s", encoded);

	free(encoded);
	return authorization;
}

struct http_client *http_client_create(struct event_base *base, const struct url *url)
{
	struct http_client *client = allocate_array(1, sizeof *client);
	uint16_t default_port = url->tls ? 443 : 80; /* omitted from the Host header */

	*client = (struct http_client){
		.base = base,
		.host = check_allocation(strdup(url->host)),
		.path = check_allocation(strdup(url->path)),
		.authority = format_host_port(url->host, url->port == default_port ? 0 : url->port),
		.port = url->port,
		.tls = url->tls,
		.resolver = resolver_create(base),
	};
	return client;
}

void http_client_free(struct http_client *client)
{
	if (!client)
		return;
	for (struct http_request *request = LIST_FIRST(&client->requests), *next; request; request = next) {
		next = LIST_NEXT(request, link);
		http_request_cancel(request);
	}
	resolver_free(client->resolver);
	free(client->host);
	free(client->path);
	free(client->authority);
	free(client);
}
